local finlua = require "finlua"
local host = require "finlua.host"

finlua.register("example.com/account", {
  resource = "configmaps",
  all = true,
  finalize = function(obj)
    obj.data.balance = tostring(host.close_account(obj:get_name()))
    return true
  end,
})
