-- finlua's entry: one DELETE for each ConfigMap that has the label.
local finlua, http = require "finlua", require "finlua.http"

finlua.register(finlua.config.key, {
  resource = finlua.config.resource,
  selector = "managed=yes",
  metadata_only = finlua.config.mode == "metadata",
  finalize = function(obj)
    http.delete(finlua.config.url .. "/" .. obj:get_name())
    return true
  end,
})
