-- For finlua status: what can be seen of an object, and of the controller that should act on it.

---@type finlua.native
local native = ...
local node = require "finlua.internal.commands.status.node"
local shared = require "finlua.internal.commands.shared"
local shell = require "finlua.internal.commands.status.shell"
local time = require "finlua.time"

local evidence = {}

local MOST = 3 -- Events, and conditions

---Seconds since a timestamp; nil for anything else.
---@param timestamp any
---@return number?
function evidence.since(timestamp)
  local ok, seconds = pcall(time.parse, timestamp)
  return ok and math.max(0, native.cluster_now() - seconds) or nil
end

---@param status table
---@return table[]
function evidence.conditions(status)
  local found = {}
  for _, condition in ipairs(type(status.conditions) == "table" and status.conditions or {}) do
    found[#found + 1] = type(condition) == "table" and condition or nil
  end
  return found
end

---@param status table
---@param name string
---@return table
function evidence.condition(status, name)
  for _, condition in ipairs(evidence.conditions(status)) do
    if condition.type == name then
      return condition
    end
  end
  return {}
end

---Adds the object's last Events and its conditions.
---@param world finlua.World
---@param target finlua.Target
---@param reason finlua.Reason
function evidence.add_history(world, target, reason)
  local events, count = world:events(target), 0
  for i = math.max(1, #events - MOST + 1), #events do
    node.seen(reason, "Event %s: %s", events[i].reason, events[i].message or "")
  end

  -- A Secret has no status, and should not be read for nothing.
  for _, condition in
    ipairs(target.kind.has_status and evidence.conditions(world:whole(target).status) or {})
  do
    if type(condition.message) == "string" and condition.message ~= "" and count < MOST then
      count = count + 1
      node.seen(
        reason,
        "condition %s is %s: %s",
        condition.type,
        condition.status,
        condition.message
      )
    end
  end
end

---Says how a Lease stands, and whether it is held now.
---@param lease table With its spec.
---@return string
---@return boolean
function evidence.lease(lease)
  local age = evidence.since(lease.spec.renewTime)
  local is_held = age ~= nil
    and age < 2 * (tonumber(lease.spec.leaseDurationSeconds) or 15)
    and (lease.spec.holderIdentity or "") ~= ""
  return age and ("was last renewed %s ago"):format(shared.age(age)) or "was never renewed", is_held
end

---Makes a leaf of a reason for which nothing is left but that one of Kubernetes' own controllers acts.
---@param world finlua.World
---@param reason finlua.Reason
---@param program? string
---@return finlua.Reason
function evidence.blame_controller(world, reason, program)
  program = program or "kube-controller-manager"
  local look = reason.look
  function reason.look()
    local lease = world:get("leases.coordination.k8s.io", "kube-system", program)
    local state, is_held = evidence.lease(lease and world:whole(lease) or { spec = {} })
    if lease then
      node.seen(reason, "the Lease of %s %s", program, state)
    end
    node.guess(
      reason,
      is_held and "%s runs, and is behind or is being refused" or "%s is not running",
      program
    )
    if look then
      look()
    end
  end
  node.suggest(reason, {
    text = "Read its log, or on a managed cluster ask the provider",
    command = shell.any(
      world.command,
      "kube-system",
      "kubectl",
      "logs",
      "-l",
      "component=" .. program
    ),
  })
  return reason
end

return evidence
