-- A Namespace stays until Kubernetes has emptied it, and has been able to see that it is empty.

local admission = require "finlua.internal.commands.status.admission"
local backends = require "finlua.internal.commands.status.backends"
local evidence = require "finlua.internal.commands.status.evidence"
local node = require "finlua.internal.commands.status.node"
local shared = require "finlua.internal.commands.shared"
local shell = require "finlua.internal.commands.status.shell"

---@param found finlua.Node[]
---@param more finlua.Node[]
local function add(found, more)
  table.move(more, 1, #more, #found + 1, found)
end

---What is being deleted in it, but for what another of those waits for.
---@param world finlua.World
---@param contents finlua.Contents
---@return finlua.Node[]
local function held_objects(world, contents)
  local all, tops = {}, {}
  for _, target in ipairs(contents.targets) do
    all[#all + 1] = target.obj:is_deleting() and world.follow(target) or nil
  end
  for _, held in ipairs(all) do
    tops[#tops + 1] = not held.has_parent and held or nil
  end
  return tops[1] and tops or all
end

---What keeps Kubernetes from finding or deleting the rest.
---@param world finlua.World
---@param contents finlua.Contents
---@param status table
---@return finlua.Node[]
local function obstacles(world, contents, status)
  local found, failure = {}, evidence.condition(status, "NamespaceDeletionContentFailure")
  add(found, backends.dead_apis(world))
  for _, kind in ipairs(contents.unread) do
    add(found, { backends.dead_conversion(world, kind) })
  end
  for _, target in pairs(contents.samples) do
    add(found, admission.dead_webhooks(world, target, "DELETE"))
  end
  for _, target in ipairs(contents.targets) do
    add(found, target.obj:is_deleting() and {} or admission.dead_webhooks(world, target, "DELETE"))
  end

  -- The policy that keeps an engine's rights lets go by itself, once no finalizer is left.
  for part in (failure.status == "True" and failure.message or ""):gmatch "[^,]+" do
    add(found, {
      not part:find "finlua keeps its rights"
          and not part:find "Policy 'rights%."
          and admission.named_in(world, part)
        or nil,
    })
  end
  return found
end

---@param world finlua.World
---@param namespace finlua.Target
---@param reason finlua.Reason
---@param contents finlua.Contents?
local function explain_idleness(world, namespace, reason, contents)
  local left = contents and #contents.targets or 0
  for _, count in pairs(contents and contents.others or {}) do
    left = left + count
  end
  reason.message = not contents and "it was not looked into"
    or left > 0 and ("Kubernetes has yet to delete %s in it"):format(shared.count(left, "object"))
    or "it is empty, and Kubernetes has yet to see that"
  for _, condition in ipairs(evidence.conditions(world:whole(namespace).status)) do
    if condition.status == "True" then
      node.seen(reason, "Kubernetes says: %s", condition.message)
    end
  end
  if contents then
    evidence.blame_controller(world, reason)
  else
    node.suggest(reason, {
      text = "To look",
      command = shell.finlua(world.command, nil, "status", "namespace/" .. namespace.obj:get_name()),
    })
  end
end

---@type finlua.StatusRule
return {
  explain = function(world, namespace)
    local whole = namespace.kind.name == "namespaces" and world:whole(namespace)
    if not whole or whole.status.phase and not whole.spec.finalizers then
      return nil
    end
    local contents = world:contents(namespace.obj:get_name())
    local reason = {
      cause = "contents",
      message = "",
      blockers = contents and held_objects(world, contents) or {},
    }
    add(reason.blockers, contents and obstacles(world, contents, whole.status) or {})
    for _, key in ipairs(whole.spec.finalizers or {}) do
      if key ~= "kubernetes" then
        node.seen(
          reason,
          "its spec.finalizers has %s too, which only its own controller removes",
          key
        )
      end
    end
    if not reason.blockers[1] then
      explain_idleness(world, namespace, reason, contents)
    end
    return reason
  end,
}
