-- 50 namespaces are deleted at once: ./dev long
-- luacheck: std +busted
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

cluster.suite(describe, pending)("50 namespaces that are deleted at once", function()
  after_each(support.cleanup)

  cluster.since(30, it, pending)(
    "all go, each cleanup with its Secret, through five kills #long",
    function()
      print(("\nall gone after %.0f s"):format(require "spec.support.tenants"(50, 5)))
    end
  )
end)
