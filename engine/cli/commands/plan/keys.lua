-- For finlua plan: what each key would do with a deleted object, by the rules of finlua status.

local Reason = require "commands.status.reason"
local admission = require "commands.status.admission"
local backends = require "commands.status.backends"
local census = require "commands.plan.census"
local command = require "finlua.internal.command"
local controllers = require "commands.status.controllers"
local evidence = require "commands.status.evidence"
local forecast = require "commands.plan.forecast"
local foresee_own = require "commands.plan.own"
local list = require "finlua.internal.list"
local storage = require "commands.status.storage"
local world = require "commands.status.world"

local keys = {}

local forecasts = {} ---@type table<finlua.Target, finlua.Forecast[]>

local STUCK_SECONDS = 120
local WAITS_WITHOUT_KEYS = { namespaces = true, pods = true }

-- The cascade decides about these.
local OF_CASCADE = { "orphan", "foregroundDeletion", "customresourcecleanup.apiextensions.k8s.io" }

local OF_KUBERNETES = {
  ["batch.kubernetes.io/job-tracking"] = "the Job controller counts it",
  ["service.kubernetes.io/load-balancer-cleanup"] = "the cloud's controller destroys its load balancer",
}

---@param target finlua.Target
---@param key string Or the name of a driver.
---@param manager string?
---@param result finlua.Forecast
---@return finlua.Forecast
local function by_controller(target, key, manager, result)
  local found = controllers.find(target, key, manager)
  local ready = list.filter(found and found.workloads or {}, function(workload)
    return controllers.replicas(workload) > 0
  end)
  result.fate = (ready[1] or found and not found.workloads[1] and found.runs) and "goes" or "hangs"
  result.needs_alive = ready
  function result.reason.look()
    controllers.explain(found, result.reason)
  end
  return result
end

---@param target finlua.Target
---@param holder table
---@param protection finlua.Protection
---@return finlua.Forecast
local function foresee_storage(target, holder, protection)
  local users = protection.users(target)
  local result = forecast("goes", protection.cause, "it comes off once nothing uses that")
  if protection.program then
    result.needs_gone = users
  else
    result =
      by_controller(target, storage.driver(target) or "snapshot-controller", holder.manager, result)
    result.may_need_gone = protection.cause == "source-in-use" and users or nil
    result.needs_gone = list.filter(protection.cause == "disk" and users or {}, function(user)
      return user.kind.namespaced
    end)
  end
  result.fate = users and result.fate or "unsure"
  return result
end

---@param target finlua.Target
---@param holder table
---@return finlua.Forecast
local function foresee_key(target, holder)
  local protection, seconds =
    storage.protection(target.kind, holder.key), world.entry(target).seconds
  if protection then
    return foresee_storage(target, holder, protection)
  elseif seconds and seconds > STUCK_SECONDS then
    local result = forecast("hangs", "held", "it holds the object already")
    result.reason:seen("that was deleted %s ago", command.age(seconds))
    result.reason:suggest("status", {
      operand = target.kind.name .. "/" .. target.obj:get_name(),
      namespace = target.obj:get_namespace(),
    })
    return result
  elseif OF_KUBERNETES[holder.key] then
    return forecast("goes", "kubernetes", OF_KUBERNETES[holder.key])
  end
  return foresee_own(target, holder)
    or by_controller(
      target,
      holder.key,
      holder.manager,
      forecast("goes", "foreign-key", "its controller is to destroy what it has made")
    )
end

---A Pod that has a Node and has not ended stays until its kubelet has stopped it.
---@param pod finlua.Target
---@return finlua.Forecast?
local function foresee_kubelet(pod)
  local whole = world.whole_pod(pod)
  local is_over = whole.spec.terminationGracePeriodSeconds == 0
    or list.has({ "Succeeded", "Failed" }, whole.status.phase)
  if not whole.spec.containers then
    return forecast("unsure", "kubelet", "it cannot be read, so its Node is not known")
  elseif is_over or not whole.spec.nodeName then
    return nil
  end
  local machine, is_absent = world.get("nodes", nil, whole.spec.nodeName)
  if
    is_absent
    or machine and evidence.condition(world.whole(machine).status, "Ready").status == "True"
  then
    return nil
  elseif not machine then
    return forecast("unsure", "kubelet", "its Node cannot be read, and may not be ready")
  end
  local result = forecast("hangs", "kubelet", "no kubelet would stop it")
  result.reason:seen("the Node %s is not ready", machine.obj:get_name())
  return result
end

---@param namespace finlua.Target
---@return finlua.Forecast[]
local function foresee_namespace(namespace)
  local found, dead = {}, backends.dead_apis()
  for _, key in ipairs(world.whole(namespace).spec.finalizers or {}) do
    if key ~= "kubernetes" then
      found[#found + 1] =
        by_controller(namespace, key, nil, forecast("goes", "spec-key", "it is in spec.finalizers"))
      found[#found].reason.key = key
    end
  end
  for _, kind in ipairs(census.unread) do
    dead = list.extend({ kind.namespaced and backends.dead_conversion(kind) or nil }, dead)
  end
  found[#found + 1] = dead[1]
    and {
      fate = "hangs",
      reason = Reason.new("contents", "Kubernetes could not see that it is empty", dead),
    }
  return found
end

---@param target finlua.Target
---@return finlua.Forecast[]
local function foresee(target)
  local name = target.kind.name
  local found = name == "namespaces" and foresee_namespace(target)
    or { name == "pods" and foresee_kubelet(target) or nil }
  if not target.obj.metadata.finalizers then
    return found
  end
  for _, holder in ipairs(world.entry(target).finalizers) do
    if not list.has(OF_CASCADE, holder.key) and holder.listed ~= false then
      found[#found + 1] = foresee_key(target, holder)
      found[#found].reason.key = holder.key
    end
  end
  local dead, doubtful = admission.dead_webhooks(target, "UPDATE")
  if dead[1] or doubtful[1] then
    local reason = Reason.new("writes-fail", "no key could be taken off it", dead)
    found[#found + 1] = { fate = dead[1] and "hangs" or "unsure", reason = reason }
    for _, webhook in ipairs(doubtful) do
      reason:guess(
        "the webhook %s cannot be called, and its matchConditions may take the write",
        webhook
      )
    end
  end
  return found
end

---@param target finlua.Target
---@return finlua.Forecast[]
function keys.of(target)
  if not target.obj.metadata.finalizers and not WAITS_WITHOUT_KEYS[target.kind.name] then
    return census.NONE
  end
  forecasts[target] = forecasts[target] or foresee(target)
  return forecasts[target]
end

---The volume that is deleted once the claim has gone. That takes a provisioner, or a folder under /tmp.
---@param claim finlua.Target
---@return finlua.Target?
function keys.reclaimed(claim)
  local volume = claim.kind.name == "persistentvolumeclaims" and storage.volume_of(claim)
  if not volume then
    return nil
  end
  local spec = world.whole(volume).spec
  local has_deleter = spec.csi
    or volume.obj:get_annotations()["pv.kubernetes.io/provisioned-by"]
    or ((spec.hostPath or {}).path or ""):find "^/tmp/."
  return spec.persistentVolumeReclaimPolicy == "Delete" and has_deleter and census.add(volume) or nil
end

return keys
