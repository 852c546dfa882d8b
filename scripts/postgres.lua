-- Drops the object's database and its role. Each must point back at it, by its name or its comment.

local log = require "finlua.log"
local postgres = require "finlua.postgres"
local ready = require "finlua.internal.ready"

---@class finlua.PostgresFinalizerOptions: finlua.ServerOptions
---@field user string
---@field database string|fun(obj: finlua.Object): string? A name with {uid}, {name} or {namespace}; or a function, whose nil keeps it.
---@field role? string|fun(obj: finlua.Object): string? The same.
---@field maintenance_database? string The one to connect to; "postgres".

local KINDS = {
  {
    name = "database",
    find = "SELECT shobj_description(oid, 'pg_database') AS comment FROM pg_database WHERE datname = $1",
    drop = "DROP DATABASE IF EXISTS %s WITH (FORCE)",
  },
  {
    name = "role",
    find = "SELECT shobj_description(oid, 'pg_authid') AS comment FROM pg_roles WHERE rolname = $1",
    drop = "DROP ROLE IF EXISTS %s",
  },
}

local finalizer = {
  RULES = ready.server_rules {
    user = "text",
    database = "any",
    role = "any",
    maintenance_database = "text",
  },
}

---A name that needs no quotes has underscores for the UID's dashes, or nothing.
---@param text string
---@param uid string
---@return boolean
local function holds(text, uid)
  return text:gsub("[-_]", ""):find(uid:gsub("-", ""), 1, true) ~= nil
end

---@param key string
---@param options finlua.PostgresFinalizerOptions
function finalizer.register(key, options)
  local registration, own = ready.options(options, finalizer.RULES, "host", "user", "database")
  local namers = {
    database = ready.namer("database", own.database),
    role = own.role and ready.namer("role", own.role),
  }

  function registration.finalize(obj)
    local uid, doomed = ready.uid(obj), {}
    local db =
      postgres.connect(ready.server(own, { user = own.user, database = own.maintenance_database }))
    for _, kind in ipairs(KINDS) do
      local name = namers[kind.name] and namers[kind.name](obj)
      local quoted = name and db:identifier(name)
      local found = name and db:query(kind.find, name)[1]
      if name and found and not holds(name, uid) and not holds(found.comment or "", uid) then
        local problem = "%s %s has the object's UID, %s, in neither its name nor its comment; add it "
          .. "with COMMENT ON, or annotate the object with finlua/retain=true"
        return nil, problem:format(kind.name, quoted, uid)
      end
      doomed[#doomed + 1] = found and { kind = kind, quoted = quoted } or nil
    end
    for _, target in ipairs(doomed) do
      db:query(target.kind.drop:format(target.quoted))
      log.info(target.kind.name, target.quoted, "dropped")
    end
    return true
  end
  ready.register(key, registration, "its database is kept")
end

return finalizer
