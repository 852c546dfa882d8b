-- Deletes the volume claims that a StatefulSet's templates made.

local finlua = require "finlua"
local kube = require "finlua.kube"
local log = require "finlua.log"
local ready = require "finlua.internal.ready"

local volume_claims = { RULES = {} }

-- A set may have no Pods, and an old server gives the revisions their owner back.
local OWNED = { "controllerrevisions", "pods" }

---`kubectl delete --cascade=orphan` is how a set is replaced with its data in place. Its mark on the
---set is soon gone, but it leaves the set's Pods and revisions without an owner.
---@param set finlua.Object
---@return boolean
local function was_orphaned(set)
  if set:has_finalizer "orphan" then
    return true
  end
  for _, resource in ipairs(OWNED) do
    local owned = kube.metadata(resource):namespace(set:get_namespace())
    for obj in owned:each { selector = set.spec.selector } do
      if not obj:get_controller() and not obj:is_deleting() then
        return true
      end
    end
  end
  return false
end

---@param set finlua.Object
---@param claim finlua.Object
---@return boolean
local function belongs_to(set, claim)
  local stem = claim:get_name():match "^(.*)%-%d+$"
  for _, template in ipairs(set.spec.volumeClaimTemplates or {}) do
    if stem == template.metadata.name .. "-" .. set:get_name() then
      return true
    end
  end
  return false
end

---@param key string
---@param options finlua.ReadyOptions
function volume_claims.register(key, options)
  local registration = ready.options(options, volume_claims.RULES)
  registration.resource = registration.resource or "statefulsets.apps"
  ready.use(registration, "persistentvolumeclaims", { "get", "list", "delete" })
  for _, resource in ipairs(OWNED) do
    ready.use(registration, resource, { "list" })
  end

  function registration.finalize(set, ctx)
    if not ctx.selected or ready.is_retained(set) or was_orphaned(set) then
      log.info "its volume claims are kept"
      return true
    end

    -- A claim stays while a Pod uses it, and the Pods stay until this key is gone. So do not wait.
    local claims = kube.metadata("persistentvolumeclaims"):namespace(set:get_namespace())
    local labels, own = set.spec.selector.matchLabels, {}
    for claim in claims:each { selector = labels and next(labels) and { matchLabels = labels } } do
      if belongs_to(set, claim) and not ready.is_retained(claim) then
        own[#own + 1] = ready.handle(claim)
      end
    end
    ready.each(own, function(claim)
      claims:delete(claim)
    end)
    return true
  end
  finlua.register(key, registration)
end

return volume_claims
