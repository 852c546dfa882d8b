local testing = require "finlua.testing"

describe("the network policy job", function()
  local t, namespace, policy, pod

  before_each(function()
    t = testing.new { scripts = "examples/jobs/network-policy.lua" }
    namespace, policy, pod = t:create [[
{ apiVersion: v1, kind: Namespace, metadata: { name: shop, finalizers: [example.com/contents] } }
---
{ apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: { name: deny, namespace: shop } }
---
{ apiVersion: v1, kind: Pod, metadata: { name: web, namespace: shop } }
]]
  end)

  it("lets a policy go that is deleted by itself", function()
    t:delete(policy)
    t:assert_released(policy)
  end)

  it("holds it until a terminating namespace has no Pods", function()
    t:delete(namespace, policy)
    t:advance(3600)
    t:assert_waiting(policy, { message = "still has the Pod web" })
    t:delete(pod)
    t:advance(5)
    t:assert_released(policy)
    t:assert_covered()
  end)
end)
