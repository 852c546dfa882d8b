-- How soon work goes on, on the real API server: ./dev test bench/recovery_spec.lua
-- It prints times, and asserts only that the work gets done.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local server = require "spec.support.server"
local support = require "spec.support.init"

-- With `own`, each run has a server of its own, and `once` is also given its control.
local function measure(name, repeats, once, own)
  local times = {}
  for i = 1, repeats do
    local control = own and cluster.own()
    times[i] = once(Stage.new(), control)
    support.cleanup()
  end
  table.sort(times)
  print(
    ("\n%s: median %.2f s, from %.2f to %.2f s in %d runs"):format(
      name,
      times[math.ceil(repeats / 2)],
      times[1],
      times[repeats],
      repeats
    )
  )
end

-- From the leader's end until the standby has released an object.
local function handover(how)
  return function(stage)
    local leader = stage:start(nil, nil, "--leader-elect")
    stage:launch(nil, "--leader-elect"):logs "standing by"
    local started = support.now()
    leader[how]()
    stage:doom "a"
    stage:is_gone "a"
    return support.now() - started
  end
end

-- Deletes an object, and gives the time until nothing is held.
local function time_to_drain(stage)
  local started = support.now()
  stage:doom "a"
  stage:is_empty(120)
  return support.now() - started
end

-- From the server's being ready, with one release that has failed all through the outage.
local function restart(how, seconds)
  return function(stage, control)
    stage.service:hold()
    stage:start(Stage.PATIENT)
    stage:doom "during"
    stage.service:request(1)
    if how == "restore" then
      control "snapshot"
    end
    control(how)
    stage.service.requests[1]:reply(204)
    stage.service:answer(204)
    Stage.pass(seconds)
    control "start"
    return time_to_drain(stage)
  end
end

cluster.suite(describe, pending)("recovery", function()
  it("after a ConfigMap is fixed", function()
    measure("fixed ConfigMap to release", 9, function(stage)
      local broken = stage:script { body = "return false", extra = "retry = { min = 600 }" }
      stage:create(
        "scripts",
        nil,
        { metadata = { labels = { scripts = "yes" } }, data = { ["a.lua"] = broken } }
      )
      local engine = support.daemon {
        "--scripts-from=scripts=yes",
        "--own-namespace=" .. stage.namespace,
        "--namespace=" .. stage.namespace,
        "--kubeconfig=" .. cluster.kubeconfig,
        "--set=url=" .. stage.service.url,
      }
      stage:doom "a"
      engine:logs "attempt 1 failed"
      local started = support.now()
      stage.objects:patch("scripts", { data = { ["a.lua"] = stage:script() } })
      stage:is_gone "a"
      return support.now() - started
    end)
  end)

  it("after a fix is saved", function()
    measure("saved fix to release", 9, function(stage)
      local engine = stage:start { body = "return false", extra = "retry = { min = 600 }" }
      stage:doom "a"
      engine:logs "attempt 1 failed"
      local started = support.now()
      stage:save "main.lua"
      stage:is_gone "a"
      return support.now() - started
    end)
  end)

  it("after the leader ends", function()
    measure("SIGTERM to release by the standby", 9, handover "stop")
    measure("SIGKILL to release by the standby", 3, handover "kill")
  end)

  it("after an outage of the API server", function()
    measure("ready after SIGTERM and 20 s, to release", 3, restart("stop", 20), true)
    measure("ready after SIGKILL and 20 s, to release", 3, restart("kill", 20), true)
    measure("ready after a restore of etcd, to release", 3, restart("restore", 0), true)
  end)

  it("after connections go silent", function()
    measure("silence under a watch that has just opened, to release", 3, function(stage)
      local relay = cluster.relay()
      stage:start(nil, relay.kubeconfig)
      relay.freeze()
      return time_to_drain(stage)
    end)
    measure("silence under a leader, to release", 3, function(stage)
      local relay = cluster.relay()
      local engine = stage:start(nil, relay.kubeconfig, "--leader-elect")
      relay.freeze()
      local seconds = time_to_drain(stage)
      print(engine:log():find "no longer leading" and "\nit lost the Lease" or "\nit kept the Lease")
      return seconds
    end)
    measure("silence of a script's 8 idle connections, to release", 3, function(stage)
      local relay = server.relay(stage.service.port)
      stage:start { body = ('http.delete "http://127.0.0.1:%d" return true'):format(relay.port) }
      stage:leave_idle_connections(8)
      relay.freeze()
      return time_to_drain(stage)
    end)
  end)

  it("behind 5,000 objects that wait for the key, and a script that hangs", function()
    measure("delete to release", 1, function(stage)
      for i = 1, 5000 do
        stage:create("new" .. i)
      end
      stage:create("a", { Stage.KEY })
      stage:doom("hung", { "example.com/hanging" })
      stage.service:hold()
      stage:save("hanging.lua", { key = "example.com/hanging", select = 'selector = "none"' })
      local engine = stage:start { body = "return true" }
      stage.service:request(1)
      local started = support.now()
      stage.objects:delete "a"
      stage:is_gone "a"
      local seconds = support.now() - started
      print(
        ("\n%d keys were still to be added"):format(5000 - support.count(engine:log(), "key added"))
      )
      return seconds
    end)
  end)
end)
