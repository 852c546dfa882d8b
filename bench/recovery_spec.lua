-- How soon work goes on, on the real API server: ./dev test bench/recovery_spec.lua
-- It prints times, and asserts only that the work gets done.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

local function measure(name, repeats, once)
  local times = {}
  for i = 1, repeats do
    times[i] = once(Stage.new())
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

cluster.suite(describe, pending)("recovery", function()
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
end)
