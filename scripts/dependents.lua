-- Deletes what carries the object's UID in a label: in any namespace, or at cluster scope.

local finlua = require "finlua"
local kube = require "finlua.kube"
local ready = require "finlua.internal.ready"

---@class finlua.DependentsOptions: finlua.ReadyOptions
---@field dependents finlua.Resource|finlua.Resource[] Deleted in this order, each kind until it is gone.
---@field optional? finlua.Resource|finlua.Resource[] Those of them that may be uninstalled.
---@field label? string "finlua/owner-uid".

local dependents = { RULES = { dependents = "list", label = "text", optional = "list" } }

---@param key string
---@param options finlua.DependentsOptions
function dependents.register(key, options)
  local registration, own = ready.options(options, dependents.RULES, "dependents")
  local label = own.label or "finlua/owner-uid"
  for _, resource in ipairs(own.dependents) do
    ready.use(registration, resource, { "get", "list", "delete" })
  end
  local if_installed = ready.if_installed(own.dependents, own.optional)

  registration.metadata_only = true
  function registration.finalize(obj)
    local selector = { matchLabels = { [label] = ready.uid(obj) } }
    for _, resource in ipairs(own.dependents) do
      local client, others = kube.metadata(resource), {}
      if_installed(resource, function()
        for other in client:each { selector = selector } do
          if other:get_uid() ~= obj:get_uid() then
            others[#others + 1] = ready.handle(other)
          end
        end
      end)
      client:delete_and_wait(others, { propagation = "Background" })
    end
    return true
  end
  finlua.register(key, registration)
end

return dependents
