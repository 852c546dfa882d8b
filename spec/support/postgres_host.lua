-- examples/embed/postgres on a real server, for its spec and its benchmark.
local assert = require "luassert"
local databases = require "spec.support.databases"
local support = require "spec.support.init"

local FILL = [[
  TRUNCATE tenants;
  INSERT INTO tenants SELECT 't' || i, jsonb_build_object('spec', jsonb_build_object('plan', 'free'), 'metadata',
    jsonb_strip_nulls(jsonb_build_object('uid', 'u' || i,
      'finalizers', CASE WHEN i % $STEP <> 1 THEN '["example.com/tenant"]'::jsonb END,
      'deletionTimestamp', CASE WHEN i % $STEP = 0 THEN '2026-01-01T00:00:00Z' END)))
  FROM generate_series(1, $COUNT) AS i;
  ANALYZE tenants]]

local SCRIPT = [[
  require("finlua").register("example.com/tenant", { resource = "tenants", all = true, finalize = function(obj, ctx)
    return ctx:step("first", function() return true end)
  end })]]

-- Gives a function that fills the table with rows of which 100 are deleted and 100 lack the key, runs the
-- host, checks the table, and gives the host's seconds and its longest step's milliseconds.
return function()
  local postgres = databases.postgres()
  postgres.sql(support.read "examples/embed/postgres/schema.sql")
  return function(count, ...)
    postgres.sql(support.fill(FILL, { COUNT = count, STEP = math.floor(count / 100) }))
    local result = support.run(
      support.build .. "/examples/embed/tenants",
      { postgres.conninfo .. "postgres", support.file("s.lua", SCRIPT), ... }
    )
    assert.equal(0, result.status, result.stderr)
    assert.equal(
      ("%d|%d|0"):format(count - 100, count - 100),
      postgres.sql "SELECT count(*), count(object #> '{metadata,finalizers}'), count(object #> '{metadata,deletionTimestamp}') FROM tenants"
    )
    local seconds, longest = result.stdout:match "(%S+) s;.- (%S+) ms"
    return tonumber(seconds), tonumber(longest)
  end
end
