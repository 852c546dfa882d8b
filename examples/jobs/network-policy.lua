-- Keeps a NetworkPolicy in force while its namespace is being deleted and still has Pods.
local finlua = require "finlua"
local kube = require "finlua.kube"

finlua.register("example.com/outlive-pods", {
  resource = "networkpolicies",
  all = true,
  metadata_only = true,
  uses = {
    { resource = "namespaces", verbs = { "get" } },
    { resource = "pods", verbs = { "list" } },
  },
  finalize = function(policy)
    local name = policy:get_namespace()
    local namespace = kube.metadata("namespaces"):get(name)
    if namespace and namespace:is_deleting() then
      local pod = kube.metadata("pods"):namespace(name):list({ limit = 1 })[1]
      if pod then
        return finlua.wait(5, "the namespace still has the Pod " .. pod:get_name())
      end
    end
    return true
  end,
})
