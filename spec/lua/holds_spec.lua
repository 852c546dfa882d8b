-- delay, rate, brake, approval and pauses, on the engine in memory and through a host's call.
local finlua = require "finlua"
local support = require "spec.support.init"
local time = require "finlua.time"

local contains, raises = support.contains, support.raises
local K = "example.com/a"
local CALL = 'http.delete("http://a.test/" .. obj:get_name()) return true'

local function start(options, body)
  local t = support.harness(support.register("a", options, body or CALL))
  t:reply(204)
  return t
end

-- Creates that many objects, and deletes them one after another.
local function doom(t, count, prefix)
  local maps = {}
  for i = 1, count do
    maps[i] = t:create(support.configmap((prefix or "m") .. i))
    t:delete(maps[i])
  end
  return maps
end

describe("a hold", function()
  after_each(support.cleanup)

  it("by delay counts from the delete, through a restart", function()
    local t = start "delay = 60"
    local map = doom(t, 1)[1]
    t:advance(40)
    t:restart()
    t:advance(19)
    t:assert_waiting(map, { message = "the key has a delay of 60s", attempts = 0 })
    t:advance(1)
    t:assert_released(map)
  end)

  it("by approval lets only the approved object go, also past a delay", function()
    local t = start "approval = true, delay = 600"
    local maps = doom(t, 2)
    t:approve(K, maps[1])
    t:assert_released(maps[1])
    t:advance(86400)
    t:assert_waiting(maps[2], { message = "it needs an approval" })
    raises("is not being deleted", t.approve, t, K, t:create(support.configmap "live"))
  end)

  it("by a pause still adds keys, lasts through a restart, and ends with a resume", function()
    local t = start ""
    t:pause(K, "a drill")
    local map = doom(t, 1)[1]
    t:restart()
    t:advance(3600)
    t:assert_waiting(map, { message = "the key is paused; see finlua resume " .. K })
    assert.equal(0, #t.requests)
    t:resume(K)
    t:assert_released(map)
    raises('no script here has the key "example.com/b"', t.pause, t, "example.com/b")
  end)

  it("by a pause is passed by a later approval, and voids an earlier one", function()
    local t = start("", "return finlua.wait(10)")
    t:pause(K)
    local map = doom(t, 1)[1]
    t:approve(K, map)
    t:assert_waiting(map, { attempts = 1 })
    t:pause(K)
    t:advance(100)
    t:assert_waiting(map, { attempts = 1, message = "paused" })
  end)

  it("stops a running attempt before its next step, past any pcall", function()
    local t = start(
      "",
      [[ctx:step("one", function() time.sleep(5) return true end)
        pcall(ctx.step, ctx, "two", function(step) http.post("http://a.test/" .. tostring(step.repeated)) return true end)
        return true]]
    )
    local map = doom(t, 1)[1]
    t:pause(K)
    t:advance(60)
    t:assert_waiting(map, { message = "paused" })
    assert.equal(0, #t.requests)
    t:resume(K)
    t:assert_released(map)
    assert.same({ "http://a.test/false", { "one", "two" } }, { t.requests[1].url, t.audit[1].steps })
  end)

  it("stops a step that had begun from running again", function()
    local t = start(
      "",
      'time.sleep(5) ctx:step("one", function() http.post("http://a.test/") return finlua.wait(1) end)'
    )
    doom(t, 1)
    t:advance(7)
    t:pause(K)
    t:advance(60)
    assert.equal(1, #t.requests)
  end)

  it("does not count towards give_up_after", function()
    local t = start("give_up_after = 100, delay = 200", "time.sleep(1) error 'down'")
    local map = doom(t, 1)[1]
    t:advance(290)
    t:assert_failed(map)
    t:pause(K)
    t:advance(1000)
    t:resume(K)
    t:advance(95)
    t:assert_failed(map)
    t:advance(10)
    t:assert_released(map, { message = "gave up" })
  end)
end)

describe("a rate", function()
  after_each(support.cleanup)

  it("starts no more than so many attempts in any such time, retries too", function()
    local t = start("rate = { max = 3, per = 10 }", "log.info(time.now()) return ctx.attempt > 1")
    local maps = doom(t, 6)
    t:advance(30)
    local times = {}
    for _, line in ipairs(t.logs) do
      times[#times + 1] = tonumber(line.message)
    end
    assert.equal(12, #times)
    for i = 4, #times do
      assert(times[i] - times[i - 3] >= 10 - 1e-3, i)
    end
    t:assert_released(maps[6])
  end)
end)

describe("a brake", function()
  after_each(support.cleanup)

  it("lets its number through, and holds the rest until a resume", function()
    local t = start "brake = { max = 3, per = 60 }"
    local maps = doom(t, 10)
    t:advance(3600)
    assert.equal(3, #t.requests)
    t:assert_waiting(maps[4], { message = "paused" })
    local events = t.kube.resource("events.events.k8s.io"):namespace("default"):list()
    assert.same({ 1, "BrakeTripped" }, { #events, events[1].reason })
    contains(events[1].note, "more than 3 objects were deleted within 60s")
    t:resume(K)
    assert.equal(10, #t.requests)
  end)

  it("does not count again what a resume has let go, and trips on what follows", function()
    local t = start("brake = { max = 3, per = 60 }", "log.info 'ran' return finlua.wait(600)")
    doom(t, 5)
    t:resume(K)
    local maps = doom(t, 4, "n")
    t:assert_waiting(maps[3], { attempts = 1 })
    t:assert_waiting(maps[4], { attempts = 0, message = "paused" })
  end)

  it("never trips on deletions that are spread out", function()
    local t = start "brake = { max = 2, per = 60 }"
    for i = 1, 50 do
      doom(t, 1, "m" .. i)
      t:advance(30)
    end
    assert.equal(50, #t.requests)
  end)

  it("lets none through with a delay as long", function()
    local t = start "brake = { max = 3, per = 60 }, delay = 60"
    doom(t, 3)
    t:advance(59)
    doom(t, 1, "n")
    t:advance(600)
    assert.equal(0, #t.requests)
  end)
end)

describe("the options of brakes", function()
  after_each(support.cleanup)

  for options, message in pairs {
    ["dealy = 5"] = 'did you mean "delay"',
    ["delay = -1"] = "delay must be a number of seconds from 0 to 30 days",
    ["approval = 'yes'"] = "approval must be true or false",
    ["brake = 10"] = "brake must be a table such as { max = 10, per = 60 }",
    ["brake = { max = 10, pre = 60 }"] = 'unknown brake field "pre"',
    ["brake = { max = 10, per = 0.5 }"] = "brake.per must be at least 1",
    ["rate = { max = 0, per = 1 }"] = "rate.max must be a whole number from 1",
    ["rate = { max = 1 }"] = "rate.per must be a number of seconds",
    ["inventory = {}"] = "inventory must be a function",
  } do
    it("refuse " .. options, function()
      raises(message, start, options)
    end)
  end
end)

describe("a host's call", function()
  after_each(support.cleanup)

  local function engine_with(options)
    local engine = require("finlua.engine").new()
    engine:load("s.lua", support.PRELUDE .. support.register("a", options, "return true"))
    return engine,
      function(name)
        local map = finlua.object(support.configmap(name, { K }))
        map.metadata.deletionTimestamp = time.format(time.now())
        local result = engine:finalize(map)
        return result.outcomes[K].outcome, result.outcomes[K].message, result.retry_after
      end
  end

  it("heeds the host's pause and resume", function()
    local engine, call = engine_with ""
    engine:pause(K, "a drill")
    assert.same({ "waiting", "the key is paused; see finlua resume " .. K, 10 }, { call "a" })
    engine:resume(K)
    assert.equal("released", (call "a"))
  end)

  it("heeds a brake, a rate and a delay", function()
    local _, braked = engine_with "brake = { max = 2, per = 600 }"
    assert.same({ "released", "released", "waiting" }, { (braked "a"), (braked "b"), (braked "c") })
    local _, rated = engine_with "rate = { max = 1, per = 600 }"
    rated "a"
    contains(select(2, rated "b"), "under the key's rate")
    local _, delayed = engine_with "delay = 600"
    assert.near(600, select(3, delayed "a"), 30)
  end)
end)
