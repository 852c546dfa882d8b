-- A Job's Pod stays until the Job controller has counted how it ended.

local evidence = require "finlua.internal.commands.status.evidence"
local node = require "finlua.internal.commands.status.node"

---@type finlua.StatusRule
return {
  keys = { "batch.kubernetes.io/job-tracking" },
  explain = function(world, pod, holder)
    local reason = { cause = "job-tracking", message = "the Job controller has yet to count it" }
    function reason.look()
      local owner = pod.obj:get_controller()
      local job, is_absent = world:get("jobs.batch", pod.obj:get_namespace(), owner and owner.name)
      local manager = job and world:whole(job).spec.managedBy
      if not owner or is_absent then
        node.seen(reason, "its Job does not exist")
      elseif manager then
        node.seen(reason, "its Job is managed by %s", manager)
      end
    end
    evidence.blame_controller(world, reason)
    node.suggest(
      reason,
      node.skip(world, pod, holder.key, "nothing, but its Job may miscount its Pods")
    )
    return reason
  end,
}
