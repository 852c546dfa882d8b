-- The token file is read again after a minute: ./dev long
-- luacheck: std +busted
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

cluster.suite(describe, pending)("a token file", function()
  after_each(support.cleanup)

  it("is read again although the old token still works #long", function()
    local stage, path = Stage.new(), support.file("token", cluster.token "admin")
    local engine = stage:start(nil, cluster.config(nil, { tokenFile = path }))
    support.write(path, cluster.token "carol")
    stage:catch_up()
    engine:logs('User "carol" cannot', 1, 120)
  end)
end)
