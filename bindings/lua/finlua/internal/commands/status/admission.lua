-- For finlua status: the admission webhooks and policies that keep an object from being written.

local backends = require "finlua.internal.commands.status.backends"
local json = require "finlua.json"
local node = require "finlua.internal.commands.status.node"
local shell = require "finlua.internal.commands.status.shell"

local admission = {}

local GROUP = ".admissionregistration.k8s.io"

---@param list string[]?
---@param value string?
---@return boolean
local function has(list, value)
  for _, item in ipairs(list or {}) do
    if item == value or item == "*" or item == "*/*" then
      return true
    end
  end
  return false
end

---@param selector table?
---@param labels table<string, string>
---@return boolean
local function selects(selector, labels)
  local is_selected = true
  for name, value in pairs(selector and selector.matchLabels or {}) do
    is_selected = is_selected and labels[name] == value
  end
  for _, term in ipairs(selector and selector.matchExpressions or {}) do
    local value = labels[term.key]
    local holds = value ~= nil and (not term.operator:find "In$" or has(term.values, value))
    is_selected = is_selected and holds == (term.operator == "In" or term.operator == "Exists")
  end
  return is_selected
end

---@param webhook table
---@param kind finlua.Kind
---@param operation string
---@return boolean
local function intercepts(webhook, kind, operation)
  for _, rule in ipairs(webhook.rules or {}) do
    local is_in_scope = (rule.scope or "*") == "*" or kind.namespaced == (rule.scope == "Namespaced")
    if
      is_in_scope
      and has(rule.operations, operation)
      and has(rule.apiGroups, kind.group)
      and has(rule.resources, kind.resource)
    then
      return true
    end
  end
  return false
end

---@class finlua.Webhook
---@field configuration finlua.Target
---@field spec table
---@field index integer From 0.

---Those that refuse a request if they cannot be called.
---@param world finlua.World
---@return finlua.Webhook[]
local function strict_webhooks(world)
  return (
    world:once("webhooks", function()
      local found = {}
      for _, resource in ipairs { "mutatingwebhookconfigurations", "validatingwebhookconfigurations" } do
        for _, configuration in ipairs(world:list(resource .. GROUP, nil, { whole = true }) or {}) do
          for i, spec in ipairs(configuration.obj.webhooks or {}) do
            found[#found + 1] = spec.failurePolicy ~= "Ignore"
                and { configuration = configuration, spec = spec, index = i - 1 }
              or nil
          end
        end
      end
      return found
    end)
  )
end

---@param world finlua.World
---@param webhook finlua.Webhook
---@return finlua.NextStep
local function bypass(world, webhook)
  local path = "/webhooks/" .. webhook.index
  local patch = {
    { op = "test", path = path .. "/name", value = webhook.spec.name },
    { op = "add", path = path .. "/failurePolicy", value = "Ignore" },
  }
  return {
    text = "If it is gone for good",
    leak = "whatever it would have refused or done, in the whole cluster",
    command = shell.kubectl(
      world.command,
      "patch",
      webhook.configuration,
      "--type=json",
      "-p",
      json.encode(patch)
    ),
  }
end

---@param world finlua.World
---@param webhook finlua.Webhook
---@return finlua.Node
local function unreachable(world, webhook)
  local id = ("webhook %s %d"):format(webhook.configuration.obj:get_uid(), webhook.index)
  return (
    world:once(id, function()
      local reason = {
        cause = "admission-webhook",
        message = ("its webhook %s cannot be called"):format(webhook.spec.name),
      }
      return backends.unreachable(
        world,
        webhook.configuration,
        reason,
        webhook.spec.clientConfig.service,
        bypass(world, webhook)
      )
    end)
  )
end

---@param world finlua.World
---@param webhook table
---@param target finlua.Target
---@return boolean
local function selects_object(world, webhook, target)
  local obj = target.obj
  local home = target.kind.name == "namespaces" and target
    or next(webhook.namespaceSelector or {}) and world:get("namespaces", nil, obj:get_namespace())
  return selects(webhook.objectSelector, obj:get_labels())
    and (not home or selects(webhook.namespaceSelector, home.obj:get_labels()))
end

---The webhooks that this request would go through, and whose Service is missing or has no endpoints.
---@param world finlua.World
---@param target finlua.Target
---@param operation "UPDATE"|"DELETE"
---@return finlua.Node[]
function admission.dead_webhooks(world, target, operation)
  local found = {}
  for _, webhook in ipairs(strict_webhooks(world)) do
    if
      intercepts(webhook.spec, target.kind, operation)
      and selects_object(world, webhook.spec, target)
    then
      local dead = unreachable(world, webhook)
      found[#found + 1] = dead.reasons[1].blockers[1] and dead or nil
    end
  end
  return found
end

---@param world finlua.World
---@param target finlua.Target
---@param cause string
---@param message string
---@return finlua.Node
local function refuser(world, target, cause, message)
  local reason = { cause = cause, message = message }
  node.suggest(reason, {
    text = "Change it to allow this; to see it",
    command = shell.kubectl(world.command, "get", target, "-o", "yaml"),
  })
  return node.of(target, reason, true)
end

---The webhook or policy that an error from the server names.
---@param world finlua.World
---@param message string
---@return finlua.Node?
function admission.named_in(world, message)
  local failing, denying =
    message:match 'failed calling webhook "(.-)"', message:match 'admission webhook "(.-)" denied'
  for _, webhook in ipairs((failing or denying) and strict_webhooks(world) or {}) do
    if webhook.spec.name == failing then
      return unreachable(world, webhook)
    elseif webhook.spec.name == denying then
      return refuser(
        world,
        webhook.configuration,
        "admission-refusal",
        ("its webhook %s refuses the write"):format(denying)
      )
    end
  end
  local policy, binding = message:match "ValidatingAdmissionPolicy '(.-)' with binding '(.-)' denied"
  local found = policy and world:get("validatingadmissionpolicies" .. GROUP, nil, policy)
  if not found then
    return nil
  end
  local leaf = refuser(world, found, "admission-policy", "it refuses the write")
  node.suggest(leaf.reasons[1], {
    text = "If it is no longer wanted",
    command = shell.any(
      world.command,
      nil,
      "kubectl",
      "delete",
      "validatingadmissionpolicybinding/" .. binding
    ),
  })
  return leaf
end

return admission
