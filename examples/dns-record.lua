local finlua = require "finlua"
local http = require "finlua.http"

finlua.register("example.com/dns-record", {
  resource = "services",
  selector = "dns=managed",
  finalize = function(obj, ctx)
    local host = obj:get_name() .. "." .. obj:get_namespace()
    http.delete(finlua.config.dns_url .. "/records/" .. http.escape(host), { expect = { 204, 404 } })
    return true
  end,
})
