-- For the services in Python and Go: an upload's row goes only once its file has.
local finlua = require "finlua"
local host = require "finlua.host"

finlua.register("example.com/file", {
  resource = "uploads",
  all = true,
  finalize = function(upload)
    host.remove_file(upload.spec.path)
    return true
  end,
})
