-- The key goes on each ConfigMap that has the label. When one is deleted, finalize runs, and only
-- `return true` lets the object go.
local finlua = require "finlua"
local log = require "finlua.log"

finlua.register("example.com/export", {
  resource = "configmaps",
  selector = "example.com/kind=export",
  finalize = function(obj)
    log.info("goodbye,", obj:get_name())
    return true
  end,
})
