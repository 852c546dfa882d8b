-- For finlua status: an object in its tree.

local Reason = require "commands.status.reason"
local storage = require "commands.status.storage"
local world = require "commands.status.world"

local node = {}

---@class finlua.Node
---@field kind string
---@field namespace? string
---@field name string
---@field uid? string
---@field target? finlua.Target
---@field seconds? integer Since it was deleted.
---@field deselectedSeconds? integer Since it was deselected, if it lives.
---@field reasons finlua.Reason[]
---@field is_common? boolean Objects that wait for different ones have different causes.
---@field has_parent? boolean
---@field signature? string

---A rule explains one key of a deleted object, or else the object as a whole.
---@alias finlua.StatusRule fun(target: finlua.Target, holder: table): finlua.Reason?

---With a reason, it is a node for what is in the way, and is not itself followed.
---@param target finlua.Target
---@param reason? finlua.Reason
---@param is_common? boolean
---@return finlua.Node
function node.of(target, reason, is_common)
  local metadata = target.obj.metadata
  return {
    kind = target.kind.kind,
    namespace = metadata.namespace,
    name = metadata.name,
    uid = metadata.uid,
    target = target,
    reasons = { reason },
    is_common = is_common,
  }
end

---What is in the way of another object: followed if it is being deleted, and else a leaf.
---@param target finlua.Target
---@param message string Such as "it uses the claim".
---@return finlua.Node
function node.blocker(target, message)
  if target.obj:is_deleting() then
    return world.follow(target)
  end
  local reason = Reason.new("in-use", message .. ", and is not being deleted")
  local owner = target.obj:get_controller()
  if owner then
    reason:seen("it belongs to %s %s, which may make it again", owner.kind, owner.name)
  end
  for _, fact in ipairs(storage.DATA[target.kind.name] and storage.facts(target) or {}) do
    reason:seen("%s", fact)
  end
  local what = storage.DATA[target.kind.name]
    or "that object, what it owns, and whatever its keys clean up"
  reason:suggest("delete", { target = target, what = what })
  return node.of(target, reason)
end

---Those of the nodes that are not below another.
---@param nodes finlua.Node[]
---@return finlua.Node[]
function node.roots(nodes)
  local roots = {}
  for _, at in ipairs(nodes) do
    roots[#roots + 1] = not at.has_parent and at or nil
  end
  return roots
end

return node
