-- The hosts of examples/embed, on the library that ./dev has installed.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"
local uv = require "luv"

local PREFIX = support.build .. "/prefix"
local ENV = { LD_LIBRARY_PATH = PREFIX .. "/lib" }
local on_cluster = cluster.suite(it, pending)

local examples, hosts = uv.cwd() .. "/examples/", support.build .. "/examples/embed/"
local go_host = os.getenv "FINLUA_TEST_GO_HOST"

describe("the host #installed", function()
  after_each(support.cleanup)

  it("minimal.c needs nothing, and is short", function()
    local result = support.run(hosts .. "minimal", {}, { cwd = support.folder(), env = ENV })
    assert.equal(0, result.status, result.stderr)
    assert.matches("^goodbye, world\ncleaned up\nreleased", result.stdout)
    assert.is_true(support.count(support.read(examples .. "embed/minimal.c"), "\n") < 60)
  end)

  it("on SQLite removes each file before its row, whenever it is killed", function()
    local folder, script = support.folder(), support.read(examples .. "embed/sqlite/uploads.lua")
    local slow = script:gsub(
      "host.remove_file%b()",
      'require("finlua.time").sleep(math.random() / 5) %0 require("finlua.time").sleep(0.01)'
    )
    support.write(folder .. "/slow.lua", slow)
    local function start(path, stdin)
      return support.spawn(hosts .. "uploads", { path }, { cwd = folder, stdin = stdin, env = ENV })
    end
    local function lines(verb, from, to)
      local text = ""
      for i = from, to do
        text = text .. verb .. " file-" .. i .. "\n"
      end
      return text
    end
    local function rows(condition)
      local sql = "SELECT name FROM uploads WHERE " .. condition
      return "\n" .. support.run("sqlite3", { folder .. "/uploads.db", sql }).stdout
    end
    local function check_files()
      local names, count = rows "true", 0
      for name in uv.fs_scandir_next, uv.fs_scandir(folder .. "/files") do
        support.contains(names, "\n" .. name .. "\n")
        count = count + 1
      end
      return count
    end

    assert.equal(0, start("slow.lua", lines("add", 1, 200)):wait().status)
    for _ = 1, 5 do
      local host = start("slow.lua", lines("delete", 11, 200))
      support.eventually(function()
        return support.count(host:text "stdout", "removed") >= 5
      end)
      host:signal "sigkill"
      host:wait()
      check_files()
    end
    assert.not_equal("\n", rows "deleted_at IS NOT NULL")
    local path = examples .. "embed/sqlite/uploads.lua"
    assert.equal(0, start(path):wait().status)
    assert.equal("\n", rows "deleted_at IS NOT NULL")
    assert.equal(0, start(path, lines("delete", 11, 200)):wait().status)
    assert.same({ 10, 11 }, { check_files(), support.count(rows "true", "\n") })
  end)

  on_cluster("on libev runs a cluster, answers later, and stops after its attempts", function()
    local stage = Stage.new()
    local body = 'print "resting" assert(require("finlua.host").rest(0.5) == "rested") '
      .. Stage.CALL:gsub("finlua.config.url", ("%q"):format(stage.service.url))
      .. "return true"
    local host = support.spawn(
      hosts .. "libev_host",
      { cluster.kubeconfig, stage.namespace, stage:save("s.lua", { body = body }) },
      { env = ENV }
    )
    stage:create "a"
    stage:has_keys("a", { Stage.KEY })
    stage.objects:delete "a"
    host:logs "resting"
    host:signal "sigterm"
    assert.equal(0, host:wait().status, host:log())
    assert.same({ 1 }, { #stage.service.requests, stage:keys "a" })
  end)

  local with_go = go_host and on_cluster or pending
  with_go("in Go reconciles with controller-runtime", function()
    local stage = Stage.new "services"
    stage.service:answer(function(request)
      request:reply(#stage.service.requests < 3 and 503 or 204)
    end)
    local args = {
      "-kubeconfig",
      cluster.kubeconfig,
      "-namespace",
      stage.namespace,
      "-script",
      examples .. "dns-record.lua",
      "-dns-url",
      stage.service.url,
    }
    local host = support.spawn(go_host, args, { env = ENV })
    local spec = { type = "ExternalName", externalName = "example.com" }
    stage:create(
      "web",
      { Stage.FOREIGN },
      { metadata = { labels = { dns = "managed" } }, spec = spec }
    )
    stage:has_keys("web", { Stage.FOREIGN, "example.com/dns-record" })
    stage.objects:delete "web"
    stage:has_keys("web", { Stage.FOREIGN })
    host:logs("status 503", 2)
    assert.equal("/records/" .. stage.objects:get("web"):get_uid(), stage.service.requests[3].path)
    host:signal "sigterm"
    assert.equal(0, host:wait().status, host:log())
  end)

  local function plain_lua(...)
    local result = support.run(
      "lua5.4",
      { examples .. "embed/host.lua", ... },
      { env = { LUA_CPATH = PREFIX .. "/lib/lua/5.4/?.so" } }
    )
    assert.equal(0, result.status, result.stderr)
    assert.matches(
      "^the registry added\texample.com/goodbye\n.*goodbye, world\n.*world\treleased\n",
      result.stdout
    )
    return result.stdout
  end

  it("in plain Lua finalizes one object", function()
    support.contains(plain_lua(), "keys left\t0")
  end)

  on_cluster("in plain Lua reads the cluster's pause, and approves an object past it", function()
    local stage = Stage.new()
    local function host()
      local engine = require("finlua.engine").new {
        namespaces = { stage.namespace },
        own_namespace = stage.namespace,
      }
      support.defer(function()
        engine:close()
      end)
      engine:load(stage:save("s.lua", { body = "return true" }))
      engine:connect { kubeconfig = cluster.kubeconfig }
      return engine
    end
    local first, second = host(), host()
    first:start()
    assert.is_nil(first:paused(Stage.KEY))
    first:pause(Stage.KEY, "why")
    for _, name in ipairs { "a", "b" } do
      stage:create(name, { Stage.KEY })
      stage.objects:delete(name)
    end
    stage:create("live", { Stage.KEY })
    local resource = stage.objects:get("a").kind
    local function approve(name)
      first:approve_stored(Stage.KEY, resource, name)
    end
    support.raises("must be NAMESPACE/NAME", approve, "a")
    support.raises("not being deleted", approve, stage.namespace .. "/live")
    approve(stage.namespace .. "/a")
    support.eventually(function()
      first:step(0.01)
      return not stage:keys "a"
    end)
    assert.same({ Stage.KEY }, stage:keys "b")
    first:stop()
    support.eventually(function()
      return not first:step(0.01)
    end)

    support.raises("has not read the cluster's pauses", second.paused, second, Stage.KEY)
    second:start()
    assert.equal("why", assert(second:paused(Stage.KEY)).reason)
  end)

  on_cluster("in plain Lua runs a cluster", function()
    local stage = Stage.new()
    support.contains(plain_lua(cluster.kubeconfig, stage.namespace), "world\tadded")
    assert.is_nil(stage:keys "world")
  end)
end)
