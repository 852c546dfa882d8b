-- A nil, a hole or an empty selector raises wherever it would widen or cut short what is deleted.
local support = require "spec.support.init"

local SECRETS = 'kube.resource("secrets"):namespace "default"'

describe("a slip", function()
  after_each(support.cleanup)

  for body, why in pairs {
    ['secrets:delete_collection { selector = { matchLabels = { owner = nil } }, field_selector = "type=Opaque" }'] = "give a selector that is not empty",
    ['secrets:delete_collection { selector = "app=a", field_selector = "" }'] = "give a field_selector that is not empty",
    ['secrets:delete_collection { selector = { matchLabels = { app = "a" }, matchExpressions = { nil } } }'] = "matchExpressions is empty",
    ['secrets:delete_and_wait(secrets:list { selector = { matchLabels = { owner = nil }, matchExpressions = { { key = "app", operator = "Exists" } } } })'] = "matchLabels is empty",
    ['secrets:delete_and_wait(secrets:list { selector = " " })'] = "give a selector that is not empty",
    ['secrets:delete("s", { preconditions = { uid = nil } })'] = "preconditions is empty",
    ['http.delete("http://a.test/", { query = { id = { "a", nil, "c" } } })'] = "id must be a list with no nil in it, and item 2 is nil",
    ['http.delete("http://a.test/", { query = { id = { nil, "b" } } })'] = "item 1 is nil",
    ['http.post("http://a.test/", { form = { id = { "a", nil, "c" } } })'] = "item 2 is nil",
    ['http.delete("http://a.test/", { query = { id = nil } })'] = "the query is empty",
  } do
    it("raises in " .. body, function()
      local t = support.harness(
        support.register("a", "", ("local secrets = %s %s return true"):format(SECRETS, body))
      )
      local secret =
        t:create "{ apiVersion: v1, kind: Secret, type: Opaque, metadata: { name: s, labels: { app: a } } }"
      local map = t:create(support.configmap "a")
      t:reply(204)
      t:delete(map)
      t:assert_failed(map, { message = why })
      assert.same({ 0, "s" }, { #t.requests, t:get(secret):get_name() })
    end)
  end

  for options, why in pairs {
    ['dependents").register("a.io/a", { dependents = { "pods", nil, "secrets" }'] = "dependents must be a list with no nil",
    ['in_use").register("a.io/a", { users = "pods", paths = { "a.b", nil, "a.c" }'] = "paths must be a list with no nil",
    ['in_use").register("a.io/a", { users = "pods", paths = "a", optional = "pod"'] = 'did you mean "pods"',
  } do
    it("is a load error: " .. why, function()
      local script = ('require("finlua.scripts.%s, resource = "cm", all = true })'):format(options)
      support.raises(why, support.harness, script)
    end)
  end

  it("in an engine's namespaces raises", function()
    support.raises("item 2 is nil", require("finlua.engine").new, { namespaces = { "a", nil, "c" } })
  end)
end)

describe("a reply that is larger than max_body", function()
  after_each(support.cleanup)
  local BODY = 'http.get("http://a.test/", { max_body = 3 }) return true'

  it("fails under finlua.testing, as it does for real", function()
    local t = support.harness(support.register("a", "", BODY))
    local map = t:create(support.configmap "a")
    t:reply { body = "four" }
    t:delete(map)
    t:assert_failed(map, { message = "larger than the limit of 3 bytes" })
  end)

  it("fails under try", function()
    local result =
      support.attempt(BODY, "--reply", support.file("r.yaml", "{ status: 200, body: four }"))
    support.contains(result.message, "larger than the limit of 3 bytes")
  end)
end)
