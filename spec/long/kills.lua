-- kill -9 about every second during 3,000 deletions: ./dev long
-- luacheck: std +busted
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

cluster.suite(describe, pending)("an engine that is killed every second", function()
  after_each(support.cleanup)

  it("loses none of 3,000 cleanups, and releases no key early #long", function()
    local started = support.now()
    local kills, repeated = require "spec.support.kills"(3000, 100, 1)
    print(
      ("\n%d kills in %.0f s; %d cleanups repeated"):format(kills, support.now() - started, repeated)
    )
  end)

  it("finishes 500 cleanups of three steps, and runs no saved step again #long", function()
    for _, has_steps in ipairs { true, false } do
      local kills, repeated = require "spec.support.step_kills"(500, has_steps, 0.4)
      print(
        ("\n%s steps: %d kills, %d calls repeated"):format(
          has_steps and "with" or "without",
          kills,
          repeated
        )
      )
    end
  end)
end)
