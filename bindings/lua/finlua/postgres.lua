---@type finlua.native
local native = ...
local Connection = require "finlua.internal.connection"
local check = require "finlua.internal.check"

native.load_postgres()

---@class finlua.PostgresOptions: finlua.ConnectOptions
---@field user string
---@field password? string
---@field database? string "postgres".

local RULES = { user = "text", password = "text", database = "text" }
local LONGEST_NAME = 63 -- PostgreSQL cuts a longer one short, which may then be another's

---It ends with its attempt, and the query that it runs is then cancelled.
---@class finlua.Postgres
---@field private connection finlua.Connection
---@field private has_failed? boolean The last statement. PostgreSQL would take a COMMIT as a ROLLBACK.
local Postgres = {}
Postgres.__index = Postgres

---Where the server has given no SQLSTATE, it is that of a connection that failed or was lost.
---@param failure finlua.Failure
---@param is_connecting boolean?
---@return finlua.Failure
local function explain(failure, is_connecting)
  local code, told = failure.message:match ":  (%w%w%w%w%w): ([^\n]*)"
  if failure.reason ~= "" or not (is_connecting and code) then
    code = failure.reason ~= "" and failure.reason or is_connecting and "08001" or "08006"
    told = failure.message:gsub("%s+", " "):gsub(" $", "")
  end
  return { message = ("%s (SQLSTATE %s)"):format(told, code), code = code }
end

---@param what string
---@param text any
---@return string
local function without_nul(what, text)
  check.value(what, text, "string")
  return text:find("\0", 1, true) and check.raise("%s may not hold a NUL", what) or text
end

---@param sql string
---@return "read"|"idempotent"|"write"
local function effect_of(sql)
  local verb = sql:upper():match "%a+"
  if verb == "SELECT" or verb == "SHOW" then
    return "read"
  end
  local may_repeat = verb == "DELETE"
    or verb == "TRUNCATE"
    or verb == "REVOKE"
    or verb == "DROP" and sql:upper():find "IF%s+EXISTS"
  return may_repeat and "idempotent" or "write"
end

---Runs one statement. In its rows, booleans, integers and floats have their Lua type, NULL is nil and
---all else is text. An error is raised, with the SQLSTATE as its `code`.
---@param sql string
---@param ... string|number|boolean|userdata For $1, $2 and so on. NULL is `finlua.null`; nil raises.
---@return table<string, any>[]
function Postgres:query(sql, ...)
  check.value("the SQL", sql, "text")
  local given, parameters, shown = table.pack(...), {}, { without_nul("the SQL", sql) }
  for i = 1, given.n do
    local value, kind = given[i], type(given[i])
    if value ~= native.null and kind ~= "string" and kind ~= "number" and kind ~= "boolean" then
      check.raise("$%d must be a string, number, boolean or finlua.null, not %s", i, kind)
    end
    parameters[i] = value ~= native.null and without_nul("$" .. i, check.scalar(value))
    shown[i + 1] = ("[$%d = %s]"):format(i, parameters[i] or "NULL")
  end
  given.n = nil
  local follows_failure, verb = self.has_failed, sql:upper():match "%a+"
  self.has_failed = true
  local rows = self.connection:call(function()
    return {
      text = native.masked(table.concat(shown, " ")):gsub("%s+", " "),
      effect = effect_of(sql),
      arguments = given[1] ~= nil and given or nil,
    }
  end, function()
    return self.connection:ask(sql, parameters)
  end) or setmetatable({}, native.array_metatable)
  self.has_failed = false
  if follows_failure and (verb == "COMMIT" or verb == "END") then
    self.connection:fail(
      "the transaction was rolled back, since a statement in it had failed",
      "40000"
    )
  end
  return type(rows) == "table" and rows or check.raise "the reply to a query must be a list of rows"
end

---Quotes the name of a database, role, table or the like. Raises on "" and past 63 bytes.
---@param name string
---@return string
function Postgres:identifier(name) -- luacheck: ignore self
  check.value("the name", name, "text")
  if #without_nul("the name", name) > LONGEST_NAME or not utf8.len(name) then
    check.raise("%q cannot be a name in PostgreSQL: at most %d bytes of UTF-8", name, LONGEST_NAME)
  end
  return '"' .. name:gsub('"', '""') .. '"'
end

function Postgres:close()
  self.connection:close()
end
Postgres.__close = Postgres.close

local postgres = {}

---@param options finlua.PostgresOptions
---@return finlua.Postgres
function postgres.connect(options)
  local own =
    check.merged({ port = 5432, database = "postgres" }, Connection.options(options, RULES))
  check.required(own, "connect", "user")
  Postgres:identifier(own.database)
  Postgres:identifier(own.user)
  return setmetatable({ connection = Connection.open("postgres", own, explain) }, Postgres)
end

return postgres
