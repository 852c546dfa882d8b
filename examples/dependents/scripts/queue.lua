-- Holds a ConfigMap for one second, as a queue that must drain first would.
local finlua = require "finlua"

finlua.register("example.com/drain", {
  resource = "configmaps",
  selector = "example.com/role=queue",
  metadata_only = true,
  finalize = function(_, ctx)
    if ctx.attempt == 1 then
      return finlua.wait(1, "the queue is draining")
    end
    return true
  end,
})
