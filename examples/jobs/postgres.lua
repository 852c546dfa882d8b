-- Drops a database and its role, unless another Database names it. The names come from the status,
-- which only the operator can write.
local finlua = require "finlua"
local kube = require "finlua.kube"
local postgres = require "finlua.postgres"

local config = finlua.config

finlua.register("example.com/database", {
  resource = "databases.postgres.example.com",
  all = true,
  finalize = function(db)
    local name = db.status and db.status.database
    if not name then
      return true -- it was never created
    end

    -- A list that fails raises an error, so it never looks as if there were no other Database.
    for other in kube.resource("databases.postgres.example.com"):each() do
      if other.spec.database == name and not other:is_deleting() then
        return finlua.retained("kept for " .. other:get_namespace() .. "/" .. other:get_name())
      end
    end

    local server = postgres.connect {
      host = config.host,
      user = "admin",
      password = config.password,
      tls = true,
    }
    server:query("DROP DATABASE IF EXISTS " .. server:identifier(name) .. " WITH (FORCE)")
    server:query("DROP ROLE IF EXISTS " .. server:identifier(db.status.role))
    return true
  end,
})
