local finlua = require "finlua"
local json = require "finlua.json"
local support = require "spec.support.init"

local raises = support.raises
local NOW = "2026-12-25T09:00:00Z"
local OWNER = { apiVersion = "v1", kind = "Pod", name = "p", uid = "u1", controller = true }

-- accessor, JSON key, a value, what absent reads as, a value of the wrong type
local FIELDS = {
  { "namespace", "namespace", "ns", "", 1 },
  { "name", "name", "a\0é", "", {} },
  { "generate_name", "generateName", "g-", "", true },
  { "uid", "uid", "u", "", 1 },
  { "resource_version", "resourceVersion", "007", "", 7 },
  { "generation", "generation", math.maxinteger, 0, 1.5 },
  { "self_link", "selfLink", "/x", "", 1 },
  { "creation_timestamp", "creationTimestamp", NOW, nil, "yesterday" },
  { "deletion_timestamp", "deletionTimestamp", NOW, nil, 5 },
  { "deletion_grace_period_seconds", "deletionGracePeriodSeconds", 0, nil, "30" },
  { "labels", "labels", { a = "b" }, {}, { a = 1 } },
  { "annotations", "annotations", { a = "" }, {}, { "a" } },
  { "finalizers", "finalizers", { "a/b", "c/d" }, {}, { 1 } },
  { "owner_references", "ownerReferences", { OWNER }, {}, { { uid = 1 } } },
  {
    "managed_fields",
    "managedFields",
    { { manager = "m", fieldsV1 = { ["f:a"] = {} } } },
    {},
    { "m" },
  },
  { "continue", "continue", "token", "", 1 },
  { "remaining_item_count", "remainingItemCount", 0, nil, "1" },
}

describe("an object", function()
  for _, field in ipairs(FIELDS) do
    local name, key, value, absent, wrong = table.unpack(field, 1, 5)
    it("gets, sets, checks and clears " .. name, function()
      local obj = finlua.object {}
      local get, set = obj["get_" .. name], obj["set_" .. name]
      assert.same(absent, get(obj))
      set(obj, value)
      assert.same({ metadata = { [key] = value } }, obj)
      raises(key, set, obj, wrong)
      assert.same(value, get(obj))
      set(obj, nil)
      assert.same({ metadata = {} }, obj)
    end)
  end

  it("is a plain table whose methods follow direct changes", function()
    local obj =
      finlua.object "kind: Pod\nmetadata: { name: a, creationTimestamp: null }\nspec: { size: 3 }"
    obj.metadata.name = "b"
    assert.same({ "b", 3 }, { obj:get_name(), obj.spec.size })
    assert.is_nil(obj:get_creation_timestamp())
    assert.equal(finlua.null, obj.metadata.creationTimestamp)
  end)

  it("has a group, version and kind", function()
    local obj = finlua.object { apiVersion = "v1", kind = "Pod" }
    assert.same({ group = "", version = "v1", kind = "Pod" }, obj:get_gvk())
    obj:set_gvk { group = "apps", version = "v1", kind = "Deployment" }
    assert.same({ "apps/v1", "Deployment" }, { obj:get_api_version(), obj:get_kind() })
    obj:set_api_version "batch/v2"
    obj:set_kind "Job"
    assert.same({ group = "batch", version = "v2", kind = "Job" }, obj:get_gvk())
    raises('unknown field "Kind"', obj.set_gvk, obj, { Kind = "x" })
  end)

  it("keeps timestamps in UTC", function()
    local obj = finlua.object {}
    obj:set_creation_timestamp "2026-12-25T10:00:00+01:00"
    assert.equal(NOW, obj:get_creation_timestamp())
  end)

  it("says whether adding or removing a finalizer changed it", function()
    local obj = finlua.object { metadata = { finalizers = { "a/k", "b/f", "a/k" } } }
    assert.is_false(obj:add_finalizer "a/k")
    assert.is_true(obj:remove_finalizer "a/k")
    assert.is_false(obj:remove_finalizer "a/k")
    assert.is_false(obj:has_finalizer "a/k")
    assert.is_true(obj:add_finalizer "c/n")
    assert.same({ "b/f", "c/n" }, obj.metadata.finalizers)
  end)

  it("takes no new finalizer while it is being deleted", function()
    local obj =
      finlua.object { metadata = { deletionTimestamp = NOW, finalizers = { "a/k", "b/f" } } }
    assert.is_true(obj:is_deleting())
    raises("the object is being deleted", obj.add_finalizer, obj, "c/n")
    raises("the object is being deleted", obj.set_finalizers, obj, { "c/n" })
    obj:set_finalizers { "b/f" }
    assert.same({ "b/f" }, obj:get_finalizers())
  end)

  it("has at most one controller, and knows its owners by UID", function()
    local obj = finlua.object {}
    assert.is_nil(obj:get_controller())
    obj:set_owner_references { { uid = "u0", name = "other" }, OWNER }
    assert.same(OWNER, obj:get_controller())
    assert.is_true(obj:is_owned_by { metadata = { uid = "u0" } })
    assert.is_false(obj:is_owned_by { metadata = { uid = "u2", name = "p" } })
    assert.is_false(obj:is_owned_by { metadata = { name = "p" } })
    raises("only one can be the controller", obj.set_owner_references, obj, { OWNER, OWNER })
  end)

  it("copies deeply and exactly", function()
    local text = '{"kind":"X","spec":{"big":9007199254740993,"list":[],"map":{},"none":null}}'
    local obj = finlua.object(text)
    local copy = obj:deep_copy()
    obj.spec.big = 1
    assert.equal(text, json.encode(copy))
    assert.equal("X", copy:get_kind())
  end)

  it("is refused when it is not one", function()
    for _, source in ipairs { 42, true, "[1]", "text", "", { 1, 2 }, { foo = "bar" } } do
      raises("not a Kubernetes object", finlua.object, source)
    end
    raises("metadata must be a map", finlua.object, { metadata = "x" })
    raises(
      'metadata.labels: "a" must be a string',
      finlua.object,
      { metadata = { labels = { a = 1 } } }
    )
    raises("with a colon", finlua.object({}).get_name)
  end)
end)
