-- A CustomResourceDefinition stays until the API server has deleted all of its objects.

local admission = require "finlua.internal.commands.status.admission"
local backends = require "finlua.internal.commands.status.backends"
local evidence = require "finlua.internal.commands.status.evidence"
local node = require "finlua.internal.commands.status.node"
local shared = require "finlua.internal.commands.shared"
local shell = require "finlua.internal.commands.status.shell"

---@type finlua.StatusRule
return {
  keys = { "customresourcecleanup.apiextensions.k8s.io" },
  explain = function(world, crd, holder)
    local reason = { cause = "custom-objects", message = "its objects go first", blockers = {} }
    local kind = shared.find(crd.obj:get_name())
    local objects = kind and world:list(kind)
    reason.blockers[1] = kind and not objects and backends.dead_conversion(world, kind) or nil
    for _, target in ipairs(objects or {}) do
      local found = target.obj:is_deleting() and { world.follow(target) }
        or admission.dead_webhooks(world, target, "DELETE")
      table.move(found, 1, #found, #reason.blockers + 1, reason.blockers)
    end
    if not reason.blockers[1] then
      node.seen(
        reason,
        objects and "none of its %d objects is being deleted" or "they cannot be read",
        #(objects or {})
      )
      node.guess(reason, "the API server is busy with other CRDs whose objects are held")
      node.suggest(
        reason,
        { text = "To see those", command = shell.finlua(world.command, nil, "status") }
      )
      node.suggest(
        reason,
        node.skip(world, crd, holder.key, "its objects, which stay in etcd and get no cleanup")
      )
      function reason.look()
        evidence.add_history(world, crd, reason)
      end
    end
    return reason
  end,
}
