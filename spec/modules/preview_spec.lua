local cluster = require "spec.support.cluster"
local databases = require "spec.support.databases"
local previews = require "spec.support.previews"
local support = require "spec.support.init"

cluster.suite(databases.or_pending(describe, pending), pending)("the preview job", function()
  after_each(support.cleanup)

  it("tears down 12 namespaces while each server restarts", function()
    previews(12)
  end)

  it("tears down 100 #long", function()
    print(("\n100 previews gone after %.0f s"):format(previews(100)))
  end)
end)
