-- A Service stays until the cloud's controller has deleted its load balancer.

local evidence = require "finlua.internal.commands.status.evidence"
local node = require "finlua.internal.commands.status.node"

---@type finlua.StatusRule
return {
  keys = { "service.kubernetes.io/load-balancer-cleanup" },
  explain = function(world, service, holder)
    local reason = { cause = "load-balancer", message = "its load balancer has yet to be deleted" }
    function reason.look()
      for _, ingress in ipairs((world:whole(service).status.loadBalancer or {}).ingress or {}) do
        node.seen(reason, "the load balancer is at %s", ingress.hostname or ingress.ip)
      end
      evidence.add_history(world, service, reason)
    end
    evidence.blame_controller(world, reason, "cloud-controller-manager")
    node.suggest(
      reason,
      node.skip(
        world,
        service,
        holder.key,
        "the load balancer and its address, which may cost money"
      )
    )
    return reason
  end,
}
