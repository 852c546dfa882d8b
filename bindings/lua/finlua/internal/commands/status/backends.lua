-- For finlua status: what the API server calls out to, and whether that is there to answer.

local evidence = require "finlua.internal.commands.status.evidence"
local node = require "finlua.internal.commands.status.node"
local shell = require "finlua.internal.commands.status.shell"

local backends = {}

---nil if that cannot be read.
---@param world finlua.World
---@param service { namespace: string, name: string }
---@return boolean?
local function has_ready_endpoint(world, service)
  local selector = "kubernetes.io/service-name=" .. service.name
  local slices = world:list(
    "endpointslices.discovery.k8s.io",
    service.namespace,
    { whole = true, selector = selector }
  )
  for _, slice in ipairs(slices or {}) do
    local endpoints = slice.obj.endpoints
    for _, endpoint in ipairs(type(endpoints) == "table" and endpoints or {}) do
      if not endpoint.conditions or endpoint.conditions.ready ~= false then
        return true
      end
    end
  end
  return slices and false
end

---The leaf for a Service that is missing or has no endpoints; nil if nothing is seen to be wrong with it.
---@param world finlua.World
---@param service { namespace: string, name: string }?
---@param last finlua.NextStep What to do if it is gone for good.
---@return finlua.Node?
function backends.dead_service(world, service, last)
  if type(service) ~= "table" then
    return nil
  end
  local found, is_absent = world:get("services", service.namespace, service.name)
  local reason
  if is_absent then
    reason = { cause = "service-missing", message = "it does not exist" }
    node.suggest(reason, {
      text = "Install what served it again; to see what is left of that",
      command = shell.any(world.command, service.namespace, "kubectl", "get", "deployments,pods"),
    })
  elseif
    found
    and world:whole(found).spec.type ~= "ExternalName"
    and has_ready_endpoint(world, service) == false
  then
    reason = { cause = "no-endpoints", message = "it has no ready endpoints" }
    node.suggest(reason, {
      text = "Bring its Pods back; to see them",
      command = shell.any(world.command, service.namespace, "kubectl", "get", "deployments,pods"),
    })
  else
    return nil
  end
  node.suggest(reason, last)
  return {
    kind = "Service",
    namespace = service.namespace,
    name = service.name,
    reasons = { reason },
    is_common = true,
  }
end

---A node for something that the server cannot call, with its Service under it where that is the cause.
---@param world finlua.World
---@param target finlua.Target
---@param reason finlua.Reason
---@param service table?
---@param last finlua.NextStep
---@return finlua.Node
function backends.unreachable(world, target, reason, service, last)
  reason.blockers = { backends.dead_service(world, service, last) }
  if not reason.blockers[1] then
    node.suggest(reason, {
      text = "Mend what serves it; to see where that is",
      command = shell.kubectl(world.command, "get", target, "-o", "yaml"),
    })
    node.suggest(reason, last)
  end
  return node.of(target, reason, true)
end

---The aggregated APIs that are down.
---@param world finlua.World
---@return finlua.Node[]
function backends.dead_apis(world)
  return (
    world:once("dead apis", function()
      local found = {}
      for _, api in
        ipairs(world:list("apiservices.apiregistration.k8s.io", nil, { whole = true }) or {})
      do
        local whole = world:whole(api)
        local available = evidence.condition(whole.status, "Available")
        if available.status == "False" then
          local reason = {
            cause = "aggregated-api",
            message = ("it is not available (%s)"):format(available.reason),
          }
          found[#found + 1] = backends.unreachable(world, api, reason, whole.spec.service, {
            text = "If it is gone for good",
            leak = "the objects that this API keeps",
            command = shell.kubectl(world.command, "delete", api),
          })
        end
      end
      return found
    end)
  )
end

---The CRD of a kind that could not be read, if its conversion webhook is the cause.
---@param world finlua.World
---@param kind finlua.Kind
---@return finlua.Node?
function backends.dead_conversion(world, kind)
  local problem = world.command.problems[kind.name] or ""
  local crd = not problem:find "^it is forbidden"
    and kind.group:find "%."
    and world:get("customresourcedefinitions.apiextensions.k8s.io", nil, kind.name)
  local conversion = crd and world:whole(crd).spec.conversion
  if not crd or not conversion or conversion.strategy ~= "Webhook" then
    return nil
  end
  local reason = {
    cause = "conversion-webhook",
    message = "its objects cannot be read without its conversion webhook",
  }
  node.seen(reason, "%s", problem)
  local config = (conversion.webhook or {}).clientConfig or conversion.webhookClientConfig or {}
  return backends.unreachable(world, crd, reason, config.service, {
    text = "If the webhook is gone for good",
    leak = "what their cleanups miss, since they will be read unconverted",
    command = shell.kubectl(
      world.command,
      "patch",
      crd,
      "--type=merge",
      "-p",
      '{"spec":{"conversion":{"strategy":"None","webhook":null}}}'
    ),
  })
end

return backends
