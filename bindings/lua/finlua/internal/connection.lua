-- What finlua.tcp, finlua.redis and finlua.postgres share: connecting, errors, and trials.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@class finlua.DialOptions
---@field host string
---@field port? integer|string
---@field tls? boolean|finlua.Tls Insists on TLS, and verifies the server. If it is left out, PostgreSQL uses what the server offers.
---@field timeout? number Seconds for connecting, and for each wait after that; 30, or for a query in an attempt that attempt's time.
---@field max_reply? integer Bytes of one reply; 16 MiB.

---@class finlua.Call
---@field text string As a trial shows it, and as replies match it.
---@field effect "read"|"idempotent"|"write" Whether it may be repeated, for `try --crash`.
---@field arguments? any[] For finlua.testing.

---@class finlua.Connection
---@field label string Such as "redis://HOST:PORT".
---@field max_reply integer
---@field private handle userdata
---@field private endpoint table
---@field private in_transaction? boolean
---@field private explain? fun(failure: finlua.Failure, is_connecting: boolean?): finlua.Failure
local Connection = { TIMEOUT = 30 }
Connection.__index = Connection

local RULES =
  { host = "text", port = "any", tls = "any", timeout = "seconds", max_reply = "positive" }
local METHODS = { read = "GET", idempotent = "DELETE", write = "POST" }
local LONGEST_CALL = 2000

---@param given any
---@return integer
local function read_port(given)
  local port = type(given) == "string" and tonumber(given:match "^%d+$") or given
  port = type(port) == "number" and math.tointeger(port)
  return port and port >= 1 and port <= 65535 and port
    or check.raise "port must be a number from 1 to 65535"
end

---@param host string
---@return string
local function read_host(host)
  local address = host:match "^%[(.*)%]$" or host
  if address:find "^[%x:.]+$" and address:find ":.*:" then
    return "[" .. address .. "]"
  end
  return not host:find "[^%w._-]" and host
    or check.raise "host must be a name or an address alone, with no scheme, user or port"
end

---Gives the checked options.
---@param options table?
---@param rules table<string, finlua.Rule> Those beside the shared ones.
---@return table
function Connection.options(options, rules)
  local own = check.options(options, check.merged(RULES, rules))
  check.required(own, "connect", "host")
  native.mask(own.password or "")
  return own
end

---@param scheme "tcp"|"redis"|"postgres"
---@param options table From `Connection.options`, with a port.
---@param explain? fun(failure: finlua.Failure, is_connecting: boolean?): finlua.Failure
---@return finlua.Connection
function Connection.open(scheme, options, explain)
  local authority = ("%s:%d"):format(read_host(options.host), read_port(options.port))
  local tls = check.tls(type(options.tls) ~= "boolean" and options.tls or nil)
  local endpoint = check.merged(
    { timeout = Connection.TIMEOUT, max_reply = 16 * 1024 * 1024 },
    options,
    tls,
    {
      url = ("%s://%s/"):format(options.tls and "https" or "http", authority),
      label = native.spared(scheme .. "://" .. authority),
      is_postgres = scheme == "postgres",
      prefers_tls = options.tls == nil,
    }
  )
  local handle, failure = native.dial(endpoint)
  if not handle then
    check.fail(endpoint.label, explain and explain(failure, true) or failure)
  elseif native.calls() then
    native.log_info(endpoint.label, "connect -> ok")
  end
  return setmetatable({
    handle = handle,
    endpoint = endpoint,
    label = endpoint.label,
    max_reply = endpoint.max_reply,
    explain = explain,
  }, Connection)
end

function Connection:close()
  native.hang_up(self.handle)
end

---An attempt does not release its key with a transaction open, nor with one that `close` has cut off.
---@param is_open boolean
function Connection:set_transaction(is_open)
  if is_open ~= (self.in_transaction or false) then
    self.in_transaction = is_open
    native.count_transaction(is_open)
  end
end

---Raises a `finlua.Error`.
---@param message string
---@param code string?
---@return any never
function Connection:fail(message, code)
  return check.fail(self.label, { message = message, code = code or 0 })
end

---The same, for what leaves the two ends out of step.
---@param format string
---@param ... any
---@return any never
function Connection:abandon(format, ...)
  self:close()
  return self:fail(format:format(...))
end

---@param text string? Without it, receives some bytes.
---@param parameters (string|false)[]? For PostgreSQL, which then gives rows and its tag.
---@return any
---@return any
function Connection:ask(text, parameters)
  local result, more = native.ask(self.handle, text, parameters)
  return result or check.fail(self.label, self.explain and self.explain(more) or more), more
end

---@return string # some bytes, and at least one
function Connection:receive()
  local bytes = self:ask()
  return bytes ~= "" and bytes or self:abandon "the server has closed the connection"
end

---@param size integer Of a reply so far.
function Connection:check_size(size)
  if size > self.max_reply then
    self:abandon("the reply is larger than max_reply, %d bytes", self.max_reply)
  end
end

---@private
---@param call finlua.Call
---@param text string
---@return any
function Connection:look_up_reply(call, text)
  local encoded, arguments = pcall(native.encode, call.arguments)
  local status, lines, body = native.http {
    method = METHODS[call.effect],
    url = self.endpoint.url,
    call = text,
    callee = self.label,
    headers = call.arguments and encoded and "Content-Type: application/json\n" or "",
    body = call.arguments and encoded and arguments or nil,
    timeout = self.endpoint.query_timeout or self.endpoint.timeout,
    max_body = self.max_reply,
  }
  if type(lines) == "table" then
    return self:abandon("%s", lines.message)
  end
  ---@cast lines string
  if status >= 300 then
    return self:fail(body ~= "" and body or "status " .. status, lines:match "code: ([^\n]*)")
  elseif lines:find "application/json" then
    return native.decode(body)
  end
  return body ~= "" and body or nil
end

---Makes a call. Offline a reply answers it instead: with its `json`, its `body`, or nil.
---@param describe fun(): finlua.Call
---@param make fun(): any
---@return any
function Connection:call(describe, make)
  local mode = native.calls()
  if not native.is_open(self.handle) then
    return self:fail "the connection is closed, or belongs to another attempt"
  elseif not mode then
    return make()
  end
  local call = describe()
  local whole = native.masked(call.text)
  local text = native.printable(whole:sub(1, LONGEST_CALL))
    .. (#whole > LONGEST_CALL and "..." or "")
  if mode == "answered" then
    return self:look_up_reply(call, text)
  end
  local ok, result = pcall(make)
  native.log_info(self.label, text, ok and "-> ok" or "-> failed")
  if not ok then
    error(result, 0)
  end
  return result
end

return Connection
