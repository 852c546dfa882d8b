-- A PersistentVolume stays while a claim is bound to it.

local evidence = require "finlua.internal.commands.status.evidence"
local node = require "finlua.internal.commands.status.node"

---@type finlua.StatusRule
return {
  keys = { "kubernetes.io/pv-protection" },
  explain = function(world, volume, holder)
    local reference = world:whole(volume).spec.claimRef or {}
    local claim = world:get("persistentvolumeclaims", reference.namespace, reference.name)
    if claim and (reference.uid or claim.obj:get_uid()) == claim.obj:get_uid() then
      return {
        cause = "volume-bound",
        message = "",
        blockers = { node.blocker(world, claim, "it is bound to the volume") },
      }
    end
    local reason = evidence.blame_controller(
      world,
      { cause = "volume-bound", message = "no claim was found that is bound to it" }
    )
    node.suggest(reason, node.skip(world, volume, holder.key, "the disk behind it"))
    return reason
  end,
}
