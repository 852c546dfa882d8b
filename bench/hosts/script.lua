local host = require "finlua.host"

require("finlua").register("example.com/k", {
  resource = "configmaps",
  all = true,
  finalize = function(obj)
    return host.clean(obj:get_name())
  end,
})
