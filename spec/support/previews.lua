-- Runs examples/jobs/preview.lua on that many namespaces, while PostgreSQL and Redis each restart
-- once. Route 53, the registry and the chat are stand-ins. Gives the seconds that it took.
local assert = require "luassert"
local cluster = require "spec.support.cluster"
local databases = require "spec.support.databases"
local json = require "finlua.json"
local server = require "spec.support.server"
local support = require "spec.support.init"

local SET = "<ResourceRecordSet><Name>%s.preview.example.com.</Name><Type>TXT</Type><ResourceRecords>"
  .. '<ResourceRecord><Value>"owner=%s"</Value></ResourceRecord></ResourceRecords></ResourceRecordSet>'

local function stand_in(records, tags, chats)
  return server.service(function(request)
    if request.path == "/zone/rrset" and request.method == "GET" then
      local name = request.query.name:match "^[^.]*"
      local sets = (records[name] and SET:format(name, records[name]) or "")
        .. SET:format("zzz", "z")
      request:reply(200, ("<R><ResourceRecordSets>%s</ResourceRecordSets></R>"):format(sets))
    elseif request.path == "/zone/rrset" then
      records[request.body:match "<Action>DELETE</Action><ResourceRecordSet><Name>([^.]*)"] = nil
      request:reply(200)
    elseif request.path == "/v2/tags/list" then
      local later = {}
      for tag in pairs(tags) do
        later[#later + 1] = tag > (request.query.last or "") and tag or nil
      end
      table.sort(later)
      local link = later[21] and ('</v2/tags/list?last=%s>; rel="next"'):format(later[20])
      request:reply(
        200,
        json.encode { tags = json.array { table.unpack(later, 1, math.min(20, #later)) } },
        { Link = link }
      )
    elseif request.method == "DELETE" then
      tags[request.path:match "[^/]*$"] = nil
      request:reply(202)
    else
      chats[#chats + 1] = request.body
      request:reply(200)
    end
  end)
end

return function(count)
  local pg, cache, namespaces =
    databases.postgres(), databases.redis(), cluster.admin.resource "namespaces"
  local names, records, tags, chats, sql = {}, { zzz = true }, { main_0a = true }, {}, {}
  for i = 1, count do
    local name = cluster.namespace(nil, { preview = "yes" })
    local id = namespaces:get(name):get_uid()
    names[i], records[name], tags[id .. "_0a"], tags[id .. "_1b"] = name, id, true, true
    sql[i] = ('CREATE DATABASE "preview_%s" STRATEGY file_copy;'):format(id)
    cache.cli("MSET", "preview:" .. id .. ":a", "1", "preview:" .. id .. "-other:a", "1")
  end
  pg.sql(table.concat(sql))
  cache.cli "SAVE"
  local url = stand_in(records, tags, chats).url
  local args =
    { "examples/jobs/preview.lua", "--kubeconfig", cluster.kubeconfig, "--allow-host=127.0.0.1" }
  args[#args + 1] = "--set-file=password=" .. support.file("password", databases.PASSWORD)
  for name, value in pairs {
    db = "127.0.0.1",
    db_port = pg.port,
    cache = "127.0.0.1",
    cache_port = cache.port,
    rrset = url .. "/zone/rrset",
    repository = url .. "/v2",
    chat = url .. "/chat",
  } do
    args[#args + 1] = ("--set=%s=%s"):format(name, value)
  end
  local engine =
    support.daemon(args, { env = { AWS_ACCESS_KEY_ID = "id", AWS_SECRET_ACCESS_KEY = "secret" } })
  engine:logs("key added", count)

  local started = support.now()
  for i, name in ipairs(names) do
    namespaces:delete(name)
    local victim = i == math.floor(count / 3) and pg or i == math.floor(count * 2 / 3) and cache
    if victim then
      engine:logs("key released")
      victim:stop()
      namespaces:delete(names[i + 1])
      engine:logs((victim == pg and "postgres" or "redis") .. "://127.0.0.1")
      victim:start()
    end
  end
  engine:logs("key released", count, 300)
  assert.equal("0", pg.sql "SELECT count(*) FROM pg_database WHERE datname LIKE 'preview%'")
  assert.equal(tostring(count), cache.cli "DBSIZE")
  assert.same({ { zzz = true }, { main_0a = true }, count }, { records, tags, #chats })
  return support.now() - started
end
