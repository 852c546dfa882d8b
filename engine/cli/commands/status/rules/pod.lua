-- A Pod stays for its grace period, and then until its kubelet says that it has stopped.

local Reason = require "commands.status.reason"
local command = require "finlua.internal.command"
local evidence = require "commands.status.evidence"
local node = require "commands.status.node"
local world = require "commands.status.world"

---@param pod finlua.Target
---@param name string
---@return finlua.Node?
local function dead_node(pod, name)
  local machine, is_absent = world.get("nodes", nil, name)
  if is_absent then
    local reason =
      Reason.new("node-missing", "it does not exist, so Kubernetes should soon drop its Pods")
    evidence.blame_controller(reason)
    reason:suggest("force", { target = pod })
    return { kind = "Node", name = name, reasons = { reason }, is_common = true }
  end
  local ready = machine and evidence.condition(world.whole(machine).status, "Ready")
  if not machine or not ready or ready.status == "True" then
    return nil
  end
  local since = evidence.since(ready.lastTransitionTime)
  local reason =
    Reason.new("node-not-ready", since and "not ready for " .. command.age(since) or "not ready")
  reason:suggest("describe", { target = machine, to = "Bring its kubelet back; to see its state" })
  reason:suggest("drop_node", { target = machine })
  return node.of(machine, reason, true)
end

---@type finlua.StatusRule
return function(pod)
  local grace = pod.kind.name == "pods" and pod.obj:get_deletion_grace_period_seconds() or 0
  if grace == 0 then
    return nil
  end
  local name, left = world.whole_pod(pod).spec.nodeName, grace - world.entry(pod).seconds
  local reason = Reason.new("kubelet", "waits for its kubelet", { name and dead_node(pod, name) })
  if reason.blockers[1] then
    return reason
  elseif left > 0 then
    reason.cause, reason.message =
      "grace-period", "it is stopping, and its grace period ends in " .. command.age(left)
    reason:suggest("wait", { target = pod, seconds = left + 30 })
  else
    reason:guess("a container or a volume on the Node %s cannot be stopped", name or "?")
    reason:suggest("describe", { target = pod, to = "To see what the kubelet says" })
    function reason.look()
      evidence.add_history(pod, reason)
    end
  end
  reason:suggest("force", { target = pod })
  return reason
end
