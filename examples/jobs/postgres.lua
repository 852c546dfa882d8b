-- Drops a database and its role, unless another Database names it. Postgres does not speak HTTP, so
-- a Job does the work. The names come from the status, which only the operator can write.
local finlua = require "finlua"
local kube = require "finlua.kube"
local log = require "finlua.log"

local DROP = [[psql -v ON_ERROR_STOP=1 -v db="$DB" -v role="$ROLE" <<'SQL'
DROP DATABASE IF EXISTS :"db" WITH (FORCE);
DROP ROLE IF EXISTS :"role";
SQL]]

finlua.register("example.com/database", {
  resource = "databases.postgres.example.com",
  all = true,
  uses = { { resource = "jobs", verbs = { "get", "create" }, namespaces = { "finlua" } } },
  finalize = function(db, ctx)
    local name = db.status and db.status.database
    if not name or ctx.retained then
      return true -- it was never created, or is to be kept
    end
    for other in kube.resource("databases.postgres.example.com"):each() do -- a failure raises
      if other.spec.database == name and not other:is_deleting() then
        log.info("kept for", other:get_namespace() .. "/" .. other:get_name())
        return true
      end
    end
    local container = {
      name = "drop",
      image = finlua.config.postgres_image,
      command = { "sh", "-c", DROP },
      envFrom = { { secretRef = { name = "postgres-admin" } } },
      env = { { name = "DB", value = name }, { name = "ROLE", value = db.status.role } },
    }
    kube.run_job(db, {
      metadata = { namespace = "finlua", generateName = "drop-" },
      spec = { template = { spec = { containers = { container } } } },
    })
    return true
  end,
})
