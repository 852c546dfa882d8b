local cluster = require "spec.support.cluster"
local databases = require "spec.support.databases"
local http = require "finlua.http"
local previews = require "spec.support.previews"
local server = require "spec.support.server"
local support = require "spec.support.init"

cluster.suite(databases.or_pending(describe, pending), pending)("the preview job", function()
  after_each(support.cleanup)

  it("tears down 12 namespaces while each server restarts", function()
    previews(12)
  end)

  it("tears down 100 #long", function()
    print(("\n100 previews gone after %.0f s"):format(previews(100)))
  end)
end)

local with_registry = support.program_exists "docker-registry" and describe or pending
databases.or_pending(with_registry, pending)("the preview job, on a real registry,", function()
  local INDEX = "application/vnd.oci.image.index.v1+json"
  local pg, cache, origin

  lazy_setup(function()
    pg, cache = databases.postgres(), databases.redis()
    local address = "127.0.0.1:" .. server.free_ports(1)[1]
    local folder = support.folder {
      config = support.fill(
        [[{ version: 0.1, http: { addr: "$ADDRESS" }, log: { accesslog: { disabled: true } },
        storage: { filesystem: { rootdirectory: data }, delete: { enabled: true } } }]],
        { ADDRESS = address }
      ),
    }
    support.spawn("docker-registry", { "serve", "config" }, { cwd = folder }):logs "listening on"
    origin = "http://" .. address
  end)
  lazy_teardown(support.cleanup)

  local function push(repository, tag)
    http.put(("%s/v2/%s/manifests/%s"):format(origin, repository, tag), {
      body = ('{"schemaVersion":2,"mediaType":"%s","manifests":[]}'):format(INDEX),
      headers = { ["Content-Type"] = INDEX },
      proxy = "",
    })
  end

  local function tags(repository)
    return http.get(("%s/v2/%s/tags/list"):format(origin, repository), { proxy = "" }).json().tags
  end

  -- Route 53 and the chat are a stand-in, which gives these pages first.
  local function tear_down(path, pages)
    local others = server.service(function(request)
      local page = request.method == "GET" and table.remove(pages or {}, 1)
      request:reply(200, ("<R>%s</R>"):format(page or "<ResourceRecordSets/>"))
    end)
    local manifest =
      "{ apiVersion: v1, kind: Namespace, metadata: { name: pr, uid: 1-2, labels: { preview: a } } }"
    local args = {
      "try",
      "examples/jobs/preview.lua",
      "--live",
      "--attempts=1",
      "--allow-host=127.0.0.1",
      "-f",
      support.file("o.yaml", manifest),
    }
    for name, value in pairs {
      db = "127.0.0.1",
      db_port = pg.port,
      cache = "127.0.0.1",
      cache_port = cache.port,
      password = databases.PASSWORD,
      rrset = others.url .. "/rrset",
      repository = origin .. path,
      chat = others.url .. "/chat",
    } do
      args[#args + 1] = ("--set=%s=%s"):format(name, value)
    end
    local result =
      support.finlua(args, { env = { AWS_ACCESS_KEY_ID = "id", AWS_SECRET_ACCESS_KEY = "secret" } })
    local changes = others:matching(function(request)
      return request.method == "POST" and request.path == "/rrset"
    end)
    return result.status == 0 or result.stderr, changes
  end

  it("deletes its own tags, and not another tag of the same image", function()
    for _, tag in ipairs { "1-2_0a", "1-2_1b", "main_0a" } do
      push("shared", tag)
    end
    assert.is_true(tear_down "/v2/shared")
    assert.same({ "main_0a" }, tags "shared")
    local options = { headers = { Accept = INDEX }, proxy = "" }
    assert.same({}, http.get(origin .. "/v2/shared/manifests/main_0a", options).json().manifests)
  end)

  local function records(text)
    local set = "<ResourceRecordSet><Name>pr.preview.example.com.</Name><ResourceRecords><ResourceRecord>"
      .. "<Value>%s</Value></ResourceRecord></ResourceRecords></ResourceRecordSet>"
    return ("<ResourceRecordSets>%s%s</ResourceRecordSets>"):format(
      set:format "192.0.2.1",
      set:format(text)
    )
  end

  it("leaves all that a namesake has", function()
    pg.sql 'CREATE DATABASE preview_pr; CREATE DATABASE "preview_3-4"; CREATE DATABASE "preview_1-2";'
    cache.cli("MSET", "preview:pr:a", "1", "preview:3-4:a", "1", "preview:1-2:a", "1")
    push("namesake", "pr_0a")
    push("namesake", "3-4_0a")
    assert.same({ true, {} }, { tear_down("/v2/namesake", { records '"owner=3-4"' }) })
    local left = "SELECT datname FROM pg_database WHERE datname LIKE 'preview%' ORDER BY 1"
    assert.equal("preview_3-4\npreview_pr", pg.sql(left))
    assert.same({ "2", "0" }, { cache.cli "DBSIZE", cache.cli("EXISTS", "preview:1-2:a") })
    assert.equal(2, #tags "namesake")
  end)

  it("deletes its own records in one batch, and holds the key for those with no owner", function()
    local outcome, changes = tear_down("/v2/never", { records '"owner=1-2"' })
    assert.same({ true, 1, 2 }, { outcome, #changes, support.count(changes[1].body, "<Change>") })
    outcome, changes = tear_down("/v2/never", { records '"other"' })
    support.contains(outcome, "do not say whose they are")
    assert.same({}, changes)
  end)

  it("takes a repository that has no tag left, or was never pushed to", function()
    push("emptied", "1-2_0a")
    assert.is_true(tear_down "/v2/emptied")
    assert.equal(require("finlua").null, tags "emptied")
    assert.is_true(tear_down "/v2/emptied")
    assert.is_true(tear_down "/v2/never")
  end)

  it("holds the key when the URL is wrong", function()
    support.contains(tear_down "/v1/shared", "is the URL right?")
  end)

  it("reads on while the next page of records has the same name", function()
    local pages = {
      "<ResourceRecordSets/><NextRecordName>pr.preview.example.com.</NextRecordName>",
      "<ResourceRecordSets/><NextRecordName>qa.preview.example.com.</NextRecordName>",
      "<Unread/>",
    }
    assert.is_true(tear_down("/v2/never", pages))
    assert.same({ "<Unread/>" }, pages)
  end)
end)
