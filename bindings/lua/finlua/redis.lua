-- One Redis server, in RESP2.

---@type finlua.native
local native = ...
local Connection = require "finlua.internal.connection"
local check = require "finlua.internal.check"

---@class finlua.RedisOptions: finlua.DialOptions
---@field username? string
---@field password? string
---@field database? integer 0.
---@field proxy? string As in `finlua.tcp`.
---@field replica? boolean Takes a replica too, which may lack what the primary has.

local RULES =
  { username = "text", password = "text", database = "count", proxy = "text", replica = "boolean" }
local READS =
  " DBSIZE EXISTS GET HGET HGETALL HSCAN INFO KEYS LLEN LRANGE MGET PING SCAN SMEMBERS SSCAN TTL TYPE ZSCAN "
local IDEMPOTENT = " DEL EXPIREAT FLUSHDB HDEL HSET PERSIST SADD SET SREM UNLINK XDEL ZREM "
local KEYS_AT_A_TIME = 500

local redis = {}

---It ends with its attempt.
---@class finlua.Redis
---@field package connection finlua.Connection
---@field private reader userdata
local Redis = {}
Redis.__index = Redis

---@package
---@param words string[]
---@return any value False for nil.
---@return string? problem The first error in it.
function Redis:exchange(words)
  local connection, bytes = self.connection, ""
  connection:ask(native.redis_command(words))
  while true do
    local size, value, problem = native.redis_read(self.reader, bytes)
    if not size then
      connection:abandon "the reply is not in Redis's protocol; are the port and tls right?"
    end
    connection:check_size(size --[[@as integer]])
    if value ~= nil then
      return value, problem
    end
    bytes = connection:receive()
  end
end

---@package
---@param words string[]
---@return any
function Redis:insist(words)
  local value, problem = self:exchange(words)
  return problem and self.connection:fail(problem, problem:match "^%u+") or value
end

---@private
---@param words string[] A command and its arguments.
---@return any
function Redis:run(words)
  local value = self.connection:call(function()
    local name = " " .. words[1]:upper() .. " "
    local effect = READS:find(name, 1, true) and "read"
      or IDEMPOTENT:find(name, 1, true) and "idempotent"
      or "write"
    return { text = table.concat(words, " "), effect = effect, arguments = words }
  end, function()
    return self:insist(words)
  end)
  return value ~= native.null and value or nil
end

---Gives a string, an integer, a list or nil. Inside a list, nil is `false`. An error from Redis is
---raised, with its first word, such as "NOPERM", as the `code`.
---@param command string
---@param ... string|number
---@return any
function Redis:call(command, ...)
  check.value("the command", command, "text")
  local words = table.pack(command, ...)
  for i = 2, words.n do
    if type(words[i]) ~= "string" and type(words[i]) ~= "number" then
      check.raise(
        "argument %d of %s must be a string or a number, not %s",
        i - 1,
        command,
        type(words[i])
      )
    end
    words[i] = check.scalar(words[i])
  end
  words.n = nil
  local value = self:run(words)

  -- EXEC gives nil if a watched key has changed, and nothing is done then. A bare reply does so too.
  local name = command:upper()
  local has_run = name == "EXEC" and (value or native.calls() == "answered")
  if name == "MULTI" or name == "DISCARD" or name == "RESET" or has_run then
    self.connection:set_transaction(name == "MULTI")
  end
  return value
end

---Gives the keys that match, some at a time.
---@private
---@param pattern string
---@return fun(): string[]?
function Redis:pages(pattern)
  local cursor
  return function()
    while cursor ~= "0" do
      local reply = self:call("SCAN", cursor or "0", "MATCH", pattern, "COUNT", 1000)
        or native.calls() == "answered" and { "0", {} }
      if type(reply) ~= "table" or type(reply[2]) ~= "table" then
        self.connection:fail "the reply to SCAN is not a cursor and a list of keys"
      end
      cursor = tostring(reply[1])
      if reply[2][1] then
        return reply[2]
      end
    end
  end
end

---Gives each key that matches, perhaps more than once. They may be deleted meanwhile.
---@param pattern string Use `redis.escape` for a name in it.
---@return fun(): string?
function Redis:scan(pattern)
  check.value("the pattern", pattern, "text")
  local next_page, keys, at = self:pages(pattern), {}, 0
  return function()
    if at == #keys then
      keys, at = next_page() or {}, 0
    end
    at = math.min(at + 1, #keys)
    return keys[at]
  end
end

---Deletes every key that begins with the prefix, many with each command. Raises on "".
---@param prefix string Plain text, and no pattern.
---@param options? { last: string? } A key under the prefix that goes after all the others.
---@return integer # how many keys it has deleted
function Redis:delete_prefix(prefix, options)
  check.value("the prefix", prefix, "text")
  local last, count = check.options(options, { last = "text" }).last, 0
  if last and last:sub(1, #prefix) ~= prefix then
    check.raise("the last key, %q, does not begin with the prefix", last)
  end
  local words = { "UNLINK" }
  local function unlink()
    count, words = count + (words[2] and self:run(words) or 0), { "UNLINK" }
  end
  for keys in self:pages(redis.escape(prefix) .. "*") do
    for i = last and #keys or 0, 1, -1 do
      if keys[i] == last then
        table.remove(keys, i)
      end
    end
    table.move(keys, 1, #keys, #words + 1, words)
    if #words > KEYS_AT_A_TIME then
      unlink()
    end
  end
  words[#words + 1] = last
  unlink()
  return count
end

function Redis:close()
  self.connection:close()
end
Redis.__close = Redis.close

---Every user may say HELLO, but Redis 5 does not know it.
---@param self finlua.Redis
---@return string mode
---@return boolean is_replica
local function introduce(self)
  local list, facts = self:exchange { "HELLO", "2" }, {}
  for i = 1, type(list) == "table" and #list or 0, 2 do
    facts[list[i]] = list[i + 1]
  end
  if facts.mode then
    return facts.mode, facts.role == "replica" or facts.role == "slave"
  end
  local info = tostring(self:insist { "INFO" })
  return info:find "\ncluster_enabled:1" and "cluster"
    or info:match "\nredis_mode:(%a+)"
    or "standalone",
    info:find "\nrole:slave" ~= nil
end

---Refuses a Redis Cluster, where one server has only some of the keys, a Sentinel and a replica.
---@param options finlua.RedisOptions
---@return finlua.Redis
function redis.connect(options)
  local own = Connection.options(options, RULES)
  local username, password, database = own.username, own.password, own.database
  if username and not password then
    check.raise "a username needs a password"
  end
  own.port, own.database, own.password = own.port or 6379, nil, nil
  local connection = Connection.open("redis", own)
  local self = setmetatable({ connection = connection, reader = native.redis_reader() }, Redis)
  if native.calls() == "answered" then
    return self
  elseif password then
    self:insist(username and { "AUTH", username, password } or { "AUTH", password })
  end
  local mode, is_replica = introduce(self)
  if mode ~= "standalone" then
    connection:abandon(
      "it is in %s mode, so it does not have all the keys; only a single server is supported",
      mode
    )
  elseif is_replica and not own.replica then
    connection:abandon "it is a replica, which may lack what the primary has; connect to the primary"
  elseif (database or 0) ~= 0 then
    self:insist { "SELECT", check.scalar(database) }
  end
  return self
end

---Makes text match only itself in a pattern. Raises on "", before which `*` would match every key.
---@param text string
---@return string
function redis.escape(text)
  check.value("the text", text, "text")
  return (text:gsub("[][*?\\^]", "\\%0"))
end

return redis
