-- on_deselect, on the engine in memory.
local json = require "finlua.json"
local support = require "spec.support.init"

local contains, raises = support.contains, support.raises
local K, RECORD = "example.com/a", "selection.finlua.example.com/a"
local SELECTOR = 'selector = "dns=managed"'
local FINALIZE = 'on_deselect = "finalize", brake = { max = 3, per = 60 }'
local CALL = 'http.delete("http://a.test/" .. tostring(ctx.deselected)) return true'
local STEP = [[
  ctx:step("one", function(step) http.delete("http://a.test/" .. step.id) return true end)
  return obj:get_labels().wait and finlua.wait(10, "later") or true]]

local function script(options, body, name)
  return (support.register(name or "a", options, body or CALL):gsub("all = true, ", ""))
end

local function start(options, body, selection)
  local t = support.harness(script((selection or SELECTOR) .. ", " .. options, body))
  t:reply(204)
  return t
end

local function create(t, name)
  local map = support.configmap(name or "m")
  map.metadata.labels = { dns = "managed" }
  return t:create(map)
end

local function patch(t, map, metadata)
  t.kube.resource("cm"):namespace("default"):patch(map:get_name(), { metadata = metadata })
  t:advance()
end

local function label(t, map, value)
  patch(t, map, { labels = { dns = value or json.null } })
end

local function has_key(t, map)
  return assert(t:get(map)):has_finalizer(K)
end

describe("on_deselect", function()
  after_each(support.cleanup)

  it("keeps the key by default, and writes no record", function()
    local t = start "delay = 0"
    local map = create(t)
    label(t, map)
    assert.same({ true, 0 }, { has_key(t, map), #t.requests })
    assert.is_nil(t:get(map):get_annotations()[RECORD])
  end)

  it("cleans up, leaves the object, and says so in the audit", function()
    local t = start(FINALIZE)
    local map = create(t)
    label(t, map)
    t:assert_released(map)
    assert.same({ false, 1 }, { has_key(t, map), #t.requests })
    assert.equal("http://a.test/true", t.requests[1].url)
    assert.same({ "released", true }, { t.audit[1].outcome, t.audit[1].deselected })

    label(t, map, "managed")
    t:delete(map)
    assert.equal("http://a.test/false", t.requests[2].url)
    assert.is_nil(t.audit[2].deselected)
  end)

  it("releases with no cleanup, past an approval but not past a pause", function()
    local t = start 'on_deselect = "release", approval = true'
    local map = create(t)
    t:pause(K)
    label(t, map)
    t:assert_waiting(map, { message = "paused" })
    t:resume(K)
    t:assert_retained(map, { message = "no longer selected" })
    assert.same({ false, 0 }, { has_key(t, map), #t.requests })
  end)

  it("keeps the data of a retained object", function()
    local t = start(FINALIZE)
    local map = create(t)
    patch(t, map, { annotations = { ["finlua/retain"] = "true" } })
    label(t, map)
    t:assert_retained(map)
    assert.same({ false, 0 }, { has_key(t, map), #t.requests })
  end)

  it("counts a delay from when it saw the last deselection, through a restart", function()
    local t = start(FINALIZE .. ", delay = 60")
    local map = create(t)
    label(t, map)
    t:advance(50)
    label(t, map, "managed")
    t:advance(100)
    assert.same({ true, 0 }, { has_key(t, map), #t.requests })
    label(t, map)
    t:advance(40)
    t:restart()
    t:advance(19)
    t:assert_waiting(map, { message = "delay of 60s", attempts = 0 })
    t:advance(1)
    t:assert_released(map)
  end)

  it("takes an approval for one deselection alone", function()
    local t = start(FINALIZE .. ", approval = true")
    local map = create(t)
    raises("is not being deleted", t.approve, t, K, map)
    label(t, map)
    t:approve(K, map)
    t:assert_released(map)
    label(t, map, "managed")
    t:advance(10)
    label(t, map)
    t:assert_waiting(map, { message = "approval" })
  end)

  it("finishes what has begun, and then adds the key with new step ids", function()
    local t = start(FINALIZE, STEP)
    local map = create(t)
    patch(t, map, { labels = { dns = json.null, wait = "" } })
    t:assert_waiting(map, { message = "later" })
    patch(t, map, { labels = { dns = "managed", wait = json.null } })
    t:restart()
    t:advance(20)
    assert.same({ true, 1, 1 }, { has_key(t, map), #t.requests, #t.audit })
    label(t, map)
    t:advance(20)
    label(t, map, "managed")
    t:advance(20)
    t:delete(map)
    local a, b, c = t.requests[1].url, t.requests[2].url, t.requests[3].url
    assert.is_true(a ~= b and b ~= c and a ~= c)
  end)

  it("gives an object that is deleted meanwhile one cleanup", function()
    local t = start(FINALIZE, STEP)
    local map = create(t)
    patch(t, map, { labels = { dns = json.null, wait = "" } })
    t:delete(map)
    patch(t, map, { labels = { wait = json.null } })
    t:advance(20)
    assert.is_nil(t:get(map))
    assert.same({ 1, 1 }, { #t.requests, #t.audit })
  end)

  it("counts deselections for the brake", function()
    local t = start(FINALIZE)
    local map
    for i = 1, 5 do
      map = create(t, "m" .. i)
      label(t, map)
    end
    t:assert_waiting(map, { message = "paused" })
    assert.equal(3, #t.requests)
  end)

  it("waits only for an earlier key that the object has left too", function()
    local keeps = script(SELECTOR, CALL, "keeps")
    local first = script(SELECTOR .. ", delay = 5, " .. FINALIZE, CALL, "first")
    local after = ', after = { "example.com/keeps", "example.com/first" }, '
    local t = support.harness(keeps .. first .. script(SELECTOR .. after .. FINALIZE))
    t:reply(204)
    local map = create(t)
    label(t, map)
    t:assert_waiting(map, { key = K, message = "example.com/first goes first" })
    t:advance(10)
    assert.same({ "example.com/keeps" }, t:get(map):get_finalizers())
  end)

  it("deselects nothing by a when that raises", function()
    local when = 'when = function(obj) return obj:get_labels().dns:find "managed" end'
    local t = start(FINALIZE, nil, when)
    local map = create(t)
    label(t, map)
    t:advance(60)
    assert.same({ true, 0 }, { has_key(t, map), #t.requests })
    label(t, map, "other")
    t:assert_released(map)
  end)

  it("pauses the key for an object whose earlier selection is not known", function()
    local t = start(FINALIZE)
    local map = t:create(support.configmap("old", { K }))
    t:advance(600)
    t:assert_waiting(map, { message = "paused" })
    t:resume(K)
    t:assert_released(map)
    t:advance(1)
    t:assert_waiting(t:create(support.configmap("older", { K })), { message = "paused" })
  end)

  it("has a ready-made finalizer clean up what it would keep at a deletion", function()
    local t = support.harness(
      ([[
      require("finlua.internal.ready").register(%q, { resource = "cm", %s, %s,
        finalize = function(obj, ctx) %s end }, { retain = true })]]):format(
        K,
        SELECTOR,
        FINALIZE,
        CALL
      )
    )
    t:reply(204)
    label(t, create(t))
    assert.equal(1, #t.requests)
  end)

  it("refuses options that do not go with it", function()
    raises("needs a brake", start, 'on_deselect = "finalize"')
    raises("cannot go with soft_delete", start, FINALIZE .. ", soft_delete = 5")
    raises('must be "keep", "release" or "finalize"', start, 'on_deselect = "finalise"')
  end)

  it("is tried by try --deselect, also with a crash at each point", function()
    local file = support.file("s.lua", support.PRELUDE .. script(SELECTOR .. ", " .. FINALIZE))
    local map = support.configmap "m"
    map.metadata.labels = { dns = "managed" }
    local objects = support.file("m.json", json.encode(map))
    local args = { "try", file, "-f", objects, "--deselect", "--reply=204", "--crash" }
    local result = support.finlua(args)
    assert.equal(0, result.status, result.stderr)
    contains(result.stderr, "http://a.test/true")
    args[#args] = "--restore"
    contains(support.finlua(args).stderr, "--deselect deletes nothing")
  end)
end)
