local finlua = require "finlua"
local support = require "spec.support.init"

local new, raises = require("finlua.engine").new, support.raises
local DOOMED = [[{ apiVersion: v1, kind: ConfigMap, metadata: { name: a, finalizers: [example.com/a],
  deletionTimestamp: "2026-01-01T00:00:00Z" } }]]

local function script(body)
  return support.PRELUDE .. 'local host = require "finlua.host" ' .. support.register("a", "", body)
end

describe("finlua.engine", function()
  after_each(support.cleanup)

  it("calls this program's functions, and takes their errors as failures", function()
    local lines = {}
    local engine = new {
      secrets = { token = "hunter2" },
      functions = {
        fail = error,
        same = function(value)
          return value
        end,
      },
      on_log = function(line)
        lines[#lines + 1] = line.message
      end,
    }
    collectgarbage()
    engine:load(
      "s.lua",
      script "print(host.same(false), host.same(), host.same { 1 }) host.fail(finlua.config.token)"
    )
    local obj = finlua.object(DOOMED)
    local result, err = engine:finalize(obj)
    assert.equal("false nil [1]", lines[1])
    assert.matches("^attempt 1 failed: .*host.fail: .*%[secret%]", lines[2])
    assert.equal(2, #lines)
    support.contains(err, "host.fail: ")
    assert.matches("%[secret%]$", result.outcomes["example.com/a"].message)
    assert.matches("%[secret%]", result.object.metadata.annotations["finlua.example.com/a"])
    result.object.metadata.annotations = nil
    assert.same(obj, result.object)
  end)

  local function doomed(name, finalizers)
    local obj = finlua.object(DOOMED)
    obj.metadata.name, obj.metadata.uid = name, name
    obj.metadata.deletionTimestamp = os.date "!%Y-%m-%dT%H:%M:%SZ"
    obj.metadata.finalizers = finalizers or obj.metadata.finalizers
    return obj
  end

  local function engine_with(options, body)
    local engine = new {}
    engine:load("s.lua", support.PRELUDE .. support.register("a", options, body))
    return engine
  end

  it("raises in the script when a function gives nil or false and a reason", function()
    local engine = new {
      functions = {
        remove = os.remove,
        refuse = function()
          return false, "why not"
        end,
      },
    }
    local path = support.file("a", "")
    local function finalize(call)
      engine:load("s.lua", script(call:format(path) .. " return true"))
      return engine:finalize(doomed "a").outcomes["example.com/a"]
    end
    assert.equal("released", finalize("host.remove(%q)").outcome)
    support.contains(finalize("host.remove(%q)").message, "No such file")
    support.contains(finalize("host.refuse(%q)").message, "host.refuse: why not")
    raises("config.port must be a string", new, { config = { port = {} } })
  end)

  it("reads a pause, approves past it, and audits without running", function()
    local audit = support.file("audit.jsonl", "")
    local engine = new { audit = audit }
    engine:load("s.lua", script "return true")
    assert.is_nil(engine:paused "example.com/a")
    engine:pause("example.com/a", "why")
    local pause = assert(engine:paused "example.com/a")
    assert.same({ "the host", "why", false }, { pause.by, pause.reason, pause.brake })
    assert.near(os.time(), pause.since, 60)
    assert.equal("waiting", engine:finalize(doomed "a").outcomes["example.com/a"].outcome)
    local approved = engine:approve("example.com/a", doomed "a", "it is junk")
    assert.equal("released", engine:finalize(approved).outcomes["example.com/a"].outcome)
    raises("not being deleted and held", engine.approve, engine, "example.com/a", doomed("b", {}))
    raises("metadata.uid", engine.approve, engine, "example.com/a", DOOMED)
    engine:close()
    support.contains(approved.metadata.annotations["approved.finlua.example.com/a"], "it is junk")
    support.contains(support.read(audit), '"outcome":"cleaned"')
  end)

  it("keeps the limits that it is given", function()
    local url = require("spec.support.server").dead_url()
    for _, case in ipairs {
      { { script_cpu = 0.05 }, "while true do end", "0.05" },
      { { script_memory = 4 * 1024 * 1024 }, 'return #("x"):rep(8 << 20) > 0', "memory" },
      { { attempt_timeout = 0.05 }, "time.sleep(30)", "0.05" },
      { { allow_hosts = { "localhost:1" } }, ("http.get(%q)"):format(url), "allow" },
      {
        { secret_files = { a = support.file("a", "hunter2") } },
        "error(finlua.config.a)",
        "[secret]",
      },
    } do
      local engine = new(case[1])
      engine:load("s.lua", script(case[2]))
      support.contains(engine:finalize(doomed "a").outcomes["example.com/a"].message, case[3])
    end
  end)

  it("remembers an orphan deletion, also in the object that it hands back", function()
    local body = "return finlua.wait(1, tostring(ctx.orphaned))"
    local engine = engine_with("", body)
    local saved = engine:finalize(doomed("a", { "example.com/a", "orphan" })).object
    saved:remove_finalizer "orphan"
    assert.equal("true", engine:finalize(doomed "a").outcomes["example.com/a"].message)
    assert.equal("true", engine_with("", body):finalize(saved).outcomes["example.com/a"].message)
    assert.equal("false", engine:finalize(doomed "b").outcomes["example.com/a"].message)
  end)

  it("remembers an orphan deletion whose release the host has failed to save", function()
    local engine = engine_with("", "assert(ctx.orphaned, 'not orphaned') return true")
    assert.equal(
      "released",
      engine:finalize(doomed("a", { "example.com/a", "orphan" })).outcomes["example.com/a"].outcome
    )
    assert.equal("released", engine:finalize(doomed "a").outcomes["example.com/a"].outcome)
    assert.equal("failed", engine:finalize(doomed "b").outcomes["example.com/a"].outcome)
  end)

  it("keeps a brake's trip on an object through a pause of the host's own", function()
    local engine = engine_with("brake = { max = 1, per = 300 }", "return true")
    engine:finalize(doomed "a")
    local held = engine:finalize(doomed "b").object
    engine = engine_with("", "return true")
    engine:pause("example.com/a", "maintenance")
    held = engine:finalize(held).object
    assert.is_true(
      engine_with("", "return true"):finalize(held).object:has_finalizer "example.com/a"
    )
  end)

  it("keeps what a brake has held through restarts, until a resume", function()
    local objects, engine = {}, nil
    for i = 1, 10 do
      objects[i] = doomed("a" .. i)
    end
    local function pass()
      local held = {}
      for _, obj in ipairs(objects) do
        local after = engine:finalize(obj).object
        held[#held + 1] = after:has_finalizer "example.com/a" and after or nil
      end
      objects = held
      return #held
    end
    for _, options in ipairs {
      "brake = { max = 3, per = 300 }",
      "brake = { max = 3, per = 300 }",
      "",
    } do
      engine = engine_with(options, "return true")
      assert.equal(7, pass())
    end
    engine:resume "example.com/a"
    assert.equal(0, pass())
  end)

  it("fails a key with protects, which only a watch can carry out", function()
    local engine = engine_with("protects = { secrets = function() end }", "return true")
    local result, err = engine:finalize(doomed "a")
    support.contains(err, "protects")
    assert.same({ "example.com/a" }, result.object:get_finalizers())
  end)

  it("reads a file again on load, and keeps the old version on a mistake", function()
    local engine, path = new(), support.file("s.lua", script "return false")
    engine:load(path)
    support.write(path, script "return true")
    engine:load(path)
    support.write(path, "not lua")
    raises("s.lua:1:", engine.load, engine, path)
    raises("s.lua:1:", engine.load, engine, path)
    assert.same({}, engine:finalize(DOOMED).object:get_finalizers())
    engine:unload(path)
    assert.same({}, engine:finalize(DOOMED).outcomes)
  end)

  it("refuses to be used or closed from a callback, and after it is closed", function()
    local engine
    engine = new {
      functions = {
        reenter = function(method)
          engine[method](engine, DOOMED)
        end,
      },
    }
    for _, method in ipairs { "finalize", "close" } do
      engine:load("s.lua", script(("host.reenter %q"):format(method)))
      support.contains(select(2, engine:finalize(DOOMED)), "from inside one of its callbacks")
    end
    engine:close()
    raises("the engine is closed", engine.finalize, engine, DOOMED)
  end)

  it("prints nothing by itself, and warns a program that has asked for that", function()
    local program = [[
      if arg[1] then warn "@on" end
      local engine = require("finlua.engine").new { on_outcome = error }
      engine:load("s.lua", io.read "a")
      engine:finalize "{ apiVersion: v1, kind: ConfigMap, metadata: { name: a } }"]]
    local path, options =
      support.file("p.lua", program),
      { stdin = script "", env = { LUA_CPATH = os.getenv "LUA_CPATH" } }
    assert.same(
      { status = 0, stdout = "", stderr = "" },
      support.run(support.build .. "/spec/lua", { path }, options)
    )
    support.contains(
      support.run(support.build .. "/spec/lua", { path, "on" }, options).stderr,
      "a callback failed"
    )
  end)

  require("spec.support.cluster").suite(it, pending)(
    "runs by steps, and reloads when it is told to",
    function()
      local stage, lines = require("spec.support.stage").new(), ""
      local engine = new {
        namespaces = { stage.namespace },
        on_log = function(line)
          lines = lines .. line.message .. "\n"
        end,
      }
      engine:load(stage:save("s.lua", { body = "return true" }))
      engine:connect { kubeconfig = require("spec.support.cluster").kubeconfig }
      assert.is_number(engine:start())
      stage:doom "a"
      engine:reload()
      support.eventually(function()
        return assert(engine:step(0.1)) and lines:find "key released"
      end)
      support.contains(lines, "reloaded")
      engine:stop()
      support.eventually(function()
        return not engine:step(0.1)
      end)
    end
  )

  it("is not there for scripts, whose host has no functions under the CLI", function()
    support.contains(support.attempt('require "finlua.engine"').message, "not for scripts")
    support.contains(
      support.attempt('require("finlua.host").f()').message,
      "gives scripts no functions"
    )
  end)

  it("shares its functions with finlua.testing", function()
    local t = support.harness(
      script "return host.double(2) == 4",
      { functions = {
        double = function(n)
          return 2 * n
        end,
      } }
    )
    local a = t:create(support.configmap "a")
    t:delete(a)
    t:assert_released(a)
  end)
end)
