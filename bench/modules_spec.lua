-- ./dev test bench/modules_spec.lua: steps and the modules, each beside what it is judged by.
local databases = require "spec.support.databases"
local json = require "finlua.json"
local measure = require "bench.measure"
local support = require "spec.support.init"

local OBJECT = "{ apiVersion: v1, kind: ConfigMap, metadata: { name: a } }"

local function compare(work, ours, theirs)
  print(("%-58s %9.3f %9.3f  ratio %.2f"):format(work, ours, theirs, ours / theirs))
end

-- The command line of `finlua try` for the body of a finalize function.
local function try(body, ...)
  local script = support.PRELUDE .. support.register("a", "", body .. " return true")
  local files = { support.file("s.lua", script), "-f", support.file("o.yaml", OBJECT) }
  local limits = { "--attempts=1", "--script-memory=1024", "--script-cpu=100", ... }
  return table.move(limits, 1, #limits, 6, { support.program, "try", table.unpack(files) })
end

describe("steps", function()
  after_each(support.cleanup)

  local function steps(count, ...)
    local body = [[for i = 1, %d do
      ctx:step("s" .. i, function() return http.delete("https://example.com/" .. i).status end)
    end]]
    return try(body:format(count), "--reply=204", ...)
  end

  it("grow in proportion", function()
    local none, few, many, crashes = measure(steps(0), steps(100), steps(500), steps(100, "--crash"))
    compare("CPU of 500 steps and of 100, s", many.cpu, few.cpu)
    compare("The same, less that of a trial with none", many.cpu - none.cpu, few.cpu - none.cpu)
    compare("CPU of 100 steps with --crash and without, s", crashes.cpu, few.cpu)
  end)
end)

databases.or_pending(describe, pending)("databases", function()
  after_each(support.cleanup)

  it("delete a Redis prefix", function()
    local cache = databases.redis()
    local ours = try(
      ([[require("finlua.redis").connect({ host = "127.0.0.1", port = %d, password = %q })
        :delete_prefix "preview:a:"]]):format(cache.port, databases.PASSWORD),
      "--live"
    )
    local cli = "redis-cli -h 127.0.0.1 -p " .. cache.port
    local theirs = {
      "sh",
      "-c",
      ("%s --scan --count 1000 --pattern 'preview:a:*' | xargs %s UNLINK"):format(cli, cli),
      env = { REDISCLI_AUTH = databases.PASSWORD },
    }
    for _, count in ipairs { 2000, 20000, 200000 } do
      local fill = "for i = 1, ARGV[1] do redis.call('SET', 'preview:a:session:' .. i, 1) end"
      function ours.before()
        assert.equal("0", cache.cli "DBSIZE")
        cache.cli("EVAL", fill, "0", tostring(count))
      end
      theirs.before = ours.before
      local a, b = measure(ours, theirs)
      compare(("Time to delete %d keys, beside redis-cli, s"):format(count), a.seconds, b.seconds)
    end
  end)

  it("read rows from PostgreSQL", function()
    local pg = databases.postgres()
    pg.sql [[CREATE TABLE files AS SELECT i AS id, 'tenants/' || md5(i::text) AS path,
      i % 2 = 0 AS is_kept, now() - i * interval '1 s' AS made FROM generate_series(1, 500000) i]]
    for _, case in ipairs {
      { 1000, "*" },
      { 100000, "*" },
      { 100000, "id, right(path, 10)" },
      { 100000, "*, id + 1 AS a, id + 2 AS b, id + 3 AS c, id + 4 AS d, id + 5 AS e" },
      { 500000, "*" },
    } do
      local count, columns = table.unpack(case)
      local sql = ("SELECT %s FROM files LIMIT %d"):format(columns, count)
      local body = [[local db = require("finlua.postgres").connect {
        host = "127.0.0.1", port = %d, user = "admin", password = %q, max_reply = 1e8 }
        assert(#db:query %q == %d)]]
      local a, b = measure(
        try(body:format(pg.port, databases.PASSWORD, sql, count), "--live"),
        { "psql", "-XAt", pg.conninfo .. "postgres", "-c", sql }
      )
      compare(("CPU for %d rows of %.20s, beside psql, s"):format(count, columns), a.cpu, b.cpu)
      compare("  anonymous memory, MiB", a.anonymous, b.anonymous)
      compare("  RSS, MiB", a.rss, b.rss)
    end
  end)
end)

describe("codecs", function()
  after_each(support.cleanup)

  local function pods(count)
    local items = {}
    for i = 1, count do
      local container = {
        name = "app",
        image = "registry.example.com/shop/web:1." .. i,
        args = { "--port=8080", '--greeting="héllo"' },
        ports = { { containerPort = 8080, protocol = "TCP" } },
      }
      items[i] = {
        metadata = {
          name = "web-" .. i,
          namespace = "shop",
          uid = ("%08x-0000-4000-a000-%012x"):format(i, i * 7919),
          generation = i,
          labels = { app = "web", tier = "front" },
        },
        spec = { containers = { container }, hostNetwork = false, weight = i / 8 },
      }
    end
    return json.encode { items = items }
  end

  local function samples(count)
    local items = {}
    for i = 1, count do
      items[i] = { 1800000000 + i, math.sin(i), i * 7 % 10000 / 100 }
    end
    return json.encode(items)
  end

  local function listing(count)
    local items = {}
    for i = 1, count do
      items[i] = ('<Contents class="a"><Key>logs/%d &amp; more.txt</Key><Size>%d</Size>'):format(
        i,
        i
      ) .. "<Owner><ID>75aa57f09aa0c8caeab4f8c24e99d10f</ID></Owner></Contents>"
    end
    return "<List>" .. table.concat(items) .. "</List>"
  end

  for _, case in ipairs {
    { "json", "Pods", pods, 20000 },
    { "json", "samples", samples, 100000 },
    { "xml", "objects", listing, 50000 },
  } do
    local codec, noun, make, most = table.unpack(case)
    it(("%s of %s"):format(codec, noun), function()
      for _, count in ipairs { math.floor(most / 1000), most } do
        local text, times = make(count), math.floor(2 * most / count)
        local module, file = require("finlua." .. codec), support.file("text", text)
        for _, verb in ipairs { "encode", "decode" } do
          local ours, theirs = math.huge, math.huge
          for _ = 1, 3 do
            local input = verb == "encode" and module.decode(text) or text
            collectgarbage()
            local started = os.clock()
            for _ = 1, times do
              module[verb](input)
            end
            ours = math.min(ours, os.clock() - started)
            local args = { "bench/codecs_peer.py", codec, verb, file, tostring(times) }
            theirs = math.min(theirs, tonumber(support.run("python3", args).stdout))
          end
          compare(
            ("CPU of %s.%s, %d %s, beside Python, s"):format(codec, verb, count, noun),
            ours,
            theirs
          )
        end
      end
    end)
  end
end)
