-- ./dev test bench/store_spec.lua: a C host on PostgreSQL, from its start until it has nothing left to do.
local postgres_host = require "spec.support.postgres_host"
local support = require "spec.support.init"

describe("100,000 rows in PostgreSQL", function()
  after_each(support.cleanup)

  it("are listed whole, and with those left out that need no work", function()
    local run = postgres_host()
    for _ = 1, 3 do
      print(("every row: %.2f s, longest step %.1f ms"):format(run(100000, "all")))
      print(("those that need work: %.2f s, longest step %.1f ms"):format(run(100000)))
    end
  end)
end)
