-- Whoever owns a key must write the object to take it off, and a dead admission webhook refuses that.

local admission = require "finlua.internal.commands.status.admission"

---@type finlua.StatusRule
return {
  explain = function(world, target)
    local dead = target.obj.metadata.finalizers and admission.dead_webhooks(world, target, "UPDATE")
      or {}
    return dead[1]
      and { cause = "writes-fail", message = "no key can be taken off it", blockers = dead }
  end,
}
