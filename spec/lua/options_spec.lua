-- after, aliases and give_up_after, on the virtual clock.
local support = require "spec.support.init"

local configmap, register = support.configmap, support.register
local A, B = { key = "example.com/a" }, { key = "example.com/b" }

describe("the option", function()
  after_each(support.cleanup)

  it("after starts a key the moment that the other has gone, under any of its names", function()
    local t = support.harness(
      register("a", 'after = { "example.com/b" }', "return true")
        .. register("b", 'aliases = { "old" }', "return ctx.attempt > 1 or finlua.wait(1000)")
    )
    local a = t:create [[{ apiVersion: v1, kind: ConfigMap, metadata: { name: a,
      deletionTimestamp: "2026-01-01T00:00:00Z", finalizers: [example.com/a, old] } }]]
    t:advance(999)
    t:assert_waiting(a, { key = A.key, message = "example.com/b goes first", attempts = 0 })
    t:advance(1)
    t:assert_released(a, { key = A.key, attempts = 1 })
  end)

  it("after holds a key back even past give_up_after, and only where the other key is", function()
    local t = support.harness(
      register("a", 'after = { "example.com/b" }, give_up_after = 1', "return true")
        .. register("b", 'namespaces = { "other" }', "return false")
    )
    local both, alone = t:create(configmap("both", { B.key })), t:create(configmap "alone")
    t:delete(both, alone)
    t:advance(100)
    t:assert_waiting(both, A)
    t:assert_released(alone, A)
  end)

  it("aliases adds only the key, and one cleanup takes all its names off", function()
    local t =
      support.harness(register("a", 'aliases = { "old", "example.com/older" }', "return true"))
    local a = t:create(configmap("a", { "old", "other.io/f", "example.com/older" }))
    assert.same({ "old", "other.io/f", "example.com/older", A.key }, a:get_finalizers())
    assert.same({ A.key }, t:create(configmap "plain"):get_finalizers())
    t:delete(a)
    t:assert_released(a, { attempts = 1 })
    assert.same({ "other.io/f" }, t:get(a):get_finalizers())
  end)

  for name, body in pairs {
    ["a failure"] = 'error "down"',
    ["a long wait"] = 'return finlua.wait(1e6, "down")',
  } do
    it("give_up_after releases on time after " .. name .. ", loudly", function()
      local t = support.harness(register("a", "give_up_after = 100, retry = { min = 1000 }", body))
      local a = t:create(configmap "a")
      t:advance(500)
      t:delete(a)
      t:advance(99)
      assert.truthy(t:get(a))
      t:advance(2)
      t:assert_released(a, { message = "gave up on example.com/a after 100s", attempts = 2 })
      local event = t.kube.resource("events.events.k8s.io"):list()[1]
      assert.same(
        { "Warning", "CleanupAbandoned", a:get_uid() },
        { event.type, event.reason, event.regarding.uid }
      )
      support.contains(event.note, "down")
    end)
  end

  it("give_up_after never releases without an attempt, nor says so after a success", function()
    local t =
      support.harness(register("a", "give_up_after = 10, retry = { max = 1 }", "return true"))
    local a = t:create(configmap "a")
    local lift = t:refuse { resource = "configmaps", verb = "get" }
    t:delete(a)
    t:advance(100)
    t:assert_failed(a, { message = "cannot read the object", attempts = 0 })
    lift()
    t:advance(1)
    assert.same({ outcome = "released", message = "", attempts = 1 }, t:outcome(a))
  end)
end)
