local finlua = require "finlua"
local support = require "spec.support.init"

local A, B, C, D, FOREIGN =
  "example.com/a", "example.com/b", "example.com/c", "example.com/d", "other.io/f"

local function object(deleting, finalizers)
  local metadata = { name = "x", uid = "u", finalizers = finalizers }
  metadata.deletionTimestamp = deleting and "2026-12-25T09:00:00Z" or nil
  return finlua.object { kind = "Widget", metadata = metadata, spec = { size = 1 } }
end

describe("the registry", function()
  local registry, ran

  local function register(key, finalize)
    assert(registry:register(key, function(obj, ctx)
      ran[#ran + 1] = ctx.key
      if finalize then
        return finalize(obj, ctx)
      end
      return true
    end))
  end

  before_each(function()
    registry, ran = finlua.registry(), {}
  end)

  -- deleting, keys before, keys after, cleanups, updated
  local alone = {
    ["adds the key to a live object"] = { false, { FOREIGN }, { FOREIGN, A }, {}, true },
    ["leaves a live object that has the key"] = { false, { A }, { A }, {}, false },
    ["finalizes a deleting object that has the key"] = {
      true,
      { A, FOREIGN, A },
      { FOREIGN },
      { A },
      true,
    },
    ["leaves a deleting object that lacks the key"] = { true, { FOREIGN }, { FOREIGN }, {}, false },
  }
  local several = {
    ["adds every key to a live object, in sorted order"] = { false, {}, { A, B, C }, {}, true },
    ["adds only the keys a live object lacks"] = {
      false,
      { C, FOREIGN },
      { C, FOREIGN, A, B },
      {},
      true,
    },
    ["leaves a live object that has them all"] = { false, { C, B, A }, { C, B, A }, {}, false },
    ["finalizes all of a deleting object's, in sorted order"] = {
      true,
      { C, A, B },
      {},
      { A, B, C },
      true,
    },
    ["finalizes only those a deleting object has"] = {
      true,
      { FOREIGN, B },
      { FOREIGN },
      { B },
      true,
    },
    ["leaves a deleting object that has none"] = { true, { FOREIGN }, { FOREIGN }, {}, false },
  }
  for keys, cases in pairs { [{ A }] = alone, [{ C, A, B }] = several } do
    for name, case in pairs(cases) do
      it(name, function()
        for _, key in ipairs(keys) do
          register(key)
        end
        local obj = object(case[1], case[2])
        local result, err = registry:finalize(obj)
        assert.is_nil(err)
        assert.same(
          { case[3], case[4], case[5], false },
          { obj:get_finalizers(), ran, result.updated, result.status_updated }
        )
      end)
    end
  end

  it("refuses a key that is taken, bare, or Kubernetes' own", function()
    register(A)
    assert.same(
      { nil, 'finalizer for key "example.com/a" already registered' },
      { registry:register(A, print) }
    )
    support.contains(select(2, registry:register("bare", print)), "domain/name")
    support.contains(
      select(2, registry:register("kubernetes.io/pv-protection", print)),
      "belongs to Kubernetes"
    )
  end)

  it("goes on after a failure, gathers the errors, and counts the failed ones' changes", function()
    register(A, function(obj)
      obj.status = { phase = "Stuck" }
      return nil, "first"
    end)
    register(B)
    register(C, function()
      error("second", 0)
    end)
    register(D)
    local obj = object(true, { A, B, C })
    local result, err = registry:finalize(obj)
    assert.equal(
      'finalizer "example.com/a" failed: first; finalizer "example.com/c" failed: second',
      err
    )
    assert.same({ A, C }, obj:get_finalizers())
    assert.same({ "Stuck", true, true }, { obj.status.phase, result.updated, result.status_updated })
    assert.same({
      [A] = { outcome = "failed", message = "first" },
      [B] = { outcome = "released", message = "" },
      [C] = { outcome = "failed", message = "second" },
      [D] = { outcome = "skipped", message = "" },
    }, result.outcomes)
  end)

  it("tells a change of the status from a change of the rest", function()
    register(A, function(obj)
      obj.spec.size = 2
      return false
    end)
    local result = registry:finalize(object(true, { A }))
    assert.same({ true, false }, { result.updated, result.status_updated })
  end)

  it("gives the shortest wait, which is no error", function()
    register(A, function()
      return finlua.wait(30, "slow")
    end)
    register(B, function()
      return finlua.wait(5)
    end)
    local obj = object(true, { A, B })
    local result, err = registry:finalize(obj)
    assert.is_nil(err)
    assert.same({ 5, false, { A, B } }, { result.retry_after, result.updated, obj:get_finalizers() })
    assert.same({ outcome = "waiting", message = "slow" }, result.outcomes[A])
  end)

  for body, why in pairs {
    [""] = "returned nothing",
    ["return nil"] = "returned nil",
    ["return false"] = "returned false",
    ["return 1"] = "returned 1",
    ["return 'true'"] = "returned a string",
    ["return {}"] = "returned a table",
    ["return true, 'but'"] = "second value",
    ["return pcall(function() return nil end)"] = "second value",
    ["finlua.wait(1) return true"] = "without returning it",
    ["pcall(finlua.wait, -1) return true"] = "without returning it",
    ["error { code = 1 }"] = "not a string",
    ["obj:remove_finalizer(ctx.key) return true"] = "may not change the finalizer list",
    ["obj.metadata.finalizers = nil return true"] = "may not change the finalizer list",
    ["obj:set_name 'y' obj.spec.size = 9 return true"] = "may not change the object's name",
    ["obj:set_deletion_timestamp(nil) return true"] = "may not change the object's deletionTimestamp",
    ["obj.spec.size = tostring return true"] = "obj.spec.size is a function",
  } do
    it("keeps the key and the object after: " .. body, function()
      register(
        A,
        assert(load("local finlua = ... return function(obj, ctx) " .. body .. " end"))(finlua)
      )
      local obj = object(true, { A, FOREIGN })
      local result, err = registry:finalize(obj)
      support.contains(err, why)
      assert.same(object(true, { A, FOREIGN }), obj)
      assert.is_false(result.updated)
    end)
  end
end)
