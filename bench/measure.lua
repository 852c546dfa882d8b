-- For the benchmarks that are specs: what processes take, as medians of runs that take turns.
local assert = require "luassert"
local json = require "finlua.json"
local support = require "spec.support.init"

local ROUNDS = 5

---@alias bench.Figures { seconds: number, cpu: number, anonymous: number, rss: number }

---@param ... { [integer]: string, before: function?, env: table? } Each is a command line.
---@return bench.Figures ... For each command.
return function(...)
  local commands, runs, medians = { ... }, {}, {}
  for _ = 1, ROUNDS do
    for i, command in ipairs(commands) do
      if command.before then
        command.before()
      end
      local args = { "bench/measure.py", table.unpack(command) }
      local result = support.spawn("python3", args, { env = command.env }):wait(300)
      assert.equal(0, result.status, result.stderr:sub(-2000))
      runs[i] = runs[i] or {}
      table.insert(runs[i], json.decode(result.stdout))
    end
  end
  for i, all in ipairs(runs) do
    medians[i] = {}
    for name in pairs(all[1]) do
      table.sort(all, function(a, b)
        return a[name] < b[name]
      end)
      medians[i][name] = all[math.ceil(ROUNDS / 2)][name]
    end
  end
  return table.unpack(medians)
end
