---@type finlua.native
local native = ...
local Connection = require "finlua.internal.connection"
local check = require "finlua.internal.check"

native.load_postgres()

---@class finlua.PostgresOptions: finlua.DialOptions
---@field user string
---@field password? string
---@field database? string "postgres".
---@field replica? boolean Takes a standby too, which may lack what the primary has.

local RULES = { user = "text", password = "text", database = "text", replica = "boolean" }
local LONGEST_ATTEMPT = 30 * 86400
local LONGEST_NAME = 63 -- PostgreSQL cuts a longer one short, which may then be another's

---It ends with its attempt, and the query that it runs is then cancelled.
---@class finlua.Postgres
---@field private connection finlua.Connection
---@field private has_failed? boolean The last statement; offline it stands for the transaction.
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

---The next word that is in no comment, in capitals.
---@param sql string
---@param from integer?
---@return string? word
---@return integer? after
local function word_of(sql, from)
  local at, depth = from or 1, 0
  while at <= #sql do
    local pair = sql:sub(at, at + 1)
    if pair == "/*" or pair == "*/" then
      at, depth = at + 2, depth + (pair == "/*" and 1 or -1)
    elseif depth == 0 and pair == "--" then
      at = sql:find("[\r\n]", at) or #sql + 1
    elseif depth == 0 and pair:find "^%a" then
      local word, after = sql:match("(%a+)()", at)
      return word:upper(), after
    else
      at = at + 1
    end
  end
end

---Whether a transaction is open once the statement has succeeded; nil if that stays as it was.
---@param sql string
---@return boolean?
local function leaves_open(sql)
  local verb, at = word_of(sql)
  if verb == "BEGIN" or verb == "START" then
    return true
  elseif verb ~= "COMMIT" and verb ~= "END" and verb ~= "ROLLBACK" and verb ~= "ABORT" then
    return nil
  end
  local word
  repeat
    word, at = word_of(sql, at)
  until word ~= "WORK" and word ~= "TRANSACTION"
  return word == "TO" or word == "AND" and word_of(sql, at) == "CHAIN"
end

---@param sql string
---@return "read"|"idempotent"|"write"
local function effect_of(sql)
  local verb = word_of(sql)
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
  local verb = word_of(sql)
  local tag = self.has_failed and (verb == "COMMIT" or verb == "END") and "ROLLBACK" or nil
  self.has_failed = true
  local rows = self.connection:call(function()
    return {
      text = native.masked(table.concat(shown, " ")):gsub("%s+", " "),
      effect = effect_of(sql),
      arguments = given[1] ~= nil and given or nil,
    }
  end, function()
    local found
    found, tag = self.connection:ask(sql, parameters)
    return found
  end) or setmetatable({}, native.array_metatable)
  self.has_failed = false
  if tag == "ROLLBACK" and verb ~= "ROLLBACK" and verb ~= "ABORT" then
    self.connection:fail(
      "the transaction was rolled back, since a statement in it had failed",
      "40000"
    )
  end
  local is_open = leaves_open(sql)
  if is_open ~= nil then
    self.connection:set_transaction(is_open)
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

---A server that only speaks PostgreSQL's protocol may lack the function, and standbys with it.
---@param connection finlua.Connection
---@return boolean
local function is_standby(connection)
  local sql = "SELECT pg_catalog.pg_is_in_recovery() AS is_standby"
  local ok, answer = pcall(connection.ask, connection, sql, {})
  if not ok and (type(answer) ~= "table" or answer.code ~= "42883") then
    error(answer, 0)
  end
  return ok and answer[1].is_standby
end

local postgres = {}

---Refuses a standby, where what is missing may only not have arrived yet.
---@param options finlua.PostgresOptions
---@return finlua.Postgres
function postgres.connect(options)
  local own =
    check.merged({ port = 5432, database = "postgres" }, Connection.options(options, RULES))
  check.required(own, "connect", "user")
  Postgres:identifier(own.database)
  Postgres:identifier(own.user)

  -- A DROP DATABASE that is cancelled leaves the database invalid, so a query gets all the time.
  own.query_timeout = own.timeout or native.has_deadline() and LONGEST_ATTEMPT or Connection.TIMEOUT
  local connection = Connection.open("postgres", own, explain)
  if not own.replica and native.calls() ~= "answered" and is_standby(connection) then
    connection:abandon "it is a standby, which may lack what the primary has; connect to the primary"
  end
  return setmetatable({ connection = connection }, Postgres)
end

return postgres
