-- A Pod stays for its grace period, and then until its kubelet says that it has stopped.

local evidence = require "finlua.internal.commands.status.evidence"
local node = require "finlua.internal.commands.status.node"
local shared = require "finlua.internal.commands.shared"
local shell = require "finlua.internal.commands.status.shell"

---@param world finlua.World
---@param pod finlua.Target
---@return finlua.NextStep
local function force(world, pod)
  return {
    text = "As a last resort",
    leak = "its containers, which may go on running with their volumes",
    command = shell.kubectl(
      world.command,
      "delete",
      pod,
      "--force",
      "--grace-period=0",
      "--wait=false"
    ),
  }
end

---@param world finlua.World
---@param pod finlua.Target
---@param name string
---@return finlua.Node?
local function dead_node(world, pod, name)
  local machine, is_absent = world:get("nodes", nil, name)
  if is_absent then
    local reason = evidence.blame_controller(world, {
      cause = "node-missing",
      message = "it does not exist, so Kubernetes should soon drop its Pods",
    })
    node.suggest(reason, force(world, pod))
    return { kind = "Node", name = name, reasons = { reason }, is_common = true }
  end
  local ready = machine and evidence.condition(world:whole(machine).status, "Ready")
  if not machine or not ready or ready.status == "True" then
    return nil
  end
  local since = evidence.since(ready.lastTransitionTime)
  local reason = {
    cause = "node-not-ready",
    message = since and "not ready for " .. shared.age(since) or "not ready",
  }
  node.suggest(reason, {
    text = "Bring its kubelet back; to see its state",
    command = shell.kubectl(world.command, "describe", machine),
  })
  node.suggest(reason, {
    text = "If the machine is gone",
    leak = "its containers and their volumes, if it does still run",
    command = shell.kubectl(world.command, "delete", machine),
  })
  return node.of(machine, reason, true)
end

---Of each Pod in a namespace, so that many Pods cost one list.
---@param world finlua.World
---@param pod finlua.Target
---@return string?
local function node_of(world, pod)
  local namespace = pod.obj:get_namespace()
  local asked = world:once("pods asked " .. namespace, function()
    return { count = 0 }
  end)
  asked.count = asked.count + 1
  if asked.count == 10 then
    asked.nodes = {}
    for _, other in ipairs(world:list("pods", namespace, { whole = true }) or {}) do
      asked.nodes[other.obj:get_uid()] = world:whole(other).spec.nodeName
    end
  end
  return asked.nodes and asked.nodes[pod.obj:get_uid()] or world:whole(pod).spec.nodeName
end

---@type finlua.StatusRule
return {
  explain = function(world, pod)
    local grace = pod.kind.name == "pods" and pod.obj:get_deletion_grace_period_seconds() or 0
    if grace == 0 then
      return nil
    end
    local name, left = node_of(world, pod), grace - world:entry(pod).seconds
    local reason = {
      cause = "kubelet",
      message = "waits for its kubelet",
      blockers = { name and dead_node(world, pod, name) },
    }
    if reason.blockers[1] then
      return reason
    elseif left > 0 then
      reason.cause, reason.message =
        "grace-period", "it is stopping, and its grace period ends in " .. shared.age(left)
      node.suggest(reason, {
        text = "Wait",
        command = shell.kubectl(
          world.command,
          "wait",
          pod,
          "--for=delete",
          ("--timeout=%ds"):format(left + 30)
        ),
      })
    else
      node.guess(reason, "a container or a volume on the Node %s cannot be stopped", name or "?")
      node.suggest(reason, {
        text = "To see what the kubelet says",
        command = shell.kubectl(world.command, "describe", pod),
      })
      function reason.look()
        evidence.add_history(world, pod, reason)
      end
    end
    node.suggest(reason, force(world, pod))
    return reason
  end,
}
