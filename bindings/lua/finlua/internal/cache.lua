-- finlua.cache: values that expire, each made by one attempt while the others wait for it.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@class finlua.CacheEntry
---@field claim? userdata While it is being made.
---@field value? any
---@field expires number
---@field failure? [any] What making it raised.

---@class finlua.Cache
---@field private entries table<string, finlua.CacheEntry>
---@field private room integer New entries until the expired ones are dropped.
local Cache = {}
Cache.__index = Cache

---@return finlua.Cache
function Cache.new()
  return setmetatable({ entries = {}, room = 0 }, Cache)
end

---@private
function Cache:sweep()
  local now = native.now()
  self.room = 16
  for name, entry in pairs(self.entries) do
    if not entry.claim and entry.expires <= now then
      self.entries[name] = nil
    else
      self.room = self.room + 1
    end
  end
end

---@param make fun(): any, number
---@return any value
---@return number expires
local function call(make)
  local started = native.now()
  local value, seconds = make()
  if value == nil or type(seconds) ~= "number" then
    check.raise "a cache's function must return the value, and the seconds to keep it"
  end
  return value, started + seconds
end

---The value kept under this name, or else what `make` returns. If that raises, so does each attempt
---that waited for it, and nothing is kept.
---@generic T
---@param name string
---@param make fun(): T, number The value, and the seconds to keep it.
---@return T
function Cache:get(name, make)
  check.value("the name", name, "string")
  check.value("the cache's function", make, "function")
  local entry = self.entries[name]
  while entry and entry.claim do
    native.await_claim(entry.claim)
    entry.claim = nil -- its attempt may have been stopped
    if entry.failure then
      error(entry.failure[1], 0)
    elseif entry.value ~= nil then
      return entry.value
    end
    entry = self.entries[name]
  end
  if entry and native.now() < entry.expires then
    return entry.value
  end

  self.room = self.room - 1
  if self.room < 0 then
    self:sweep()
  end
  local claim = native.claim()
  entry = { claim = claim, expires = 0 }
  self.entries[name] = entry
  local ok, value, expires = pcall(call, make)
  entry.claim = nil
  native.unclaim(claim)
  if not ok then
    entry.failure = { value }
    error(value, 0)
  end
  entry.value, entry.expires = value, expires
  return value
end

---Drops a value that has stopped working. A newer one, which another attempt has made, stays.
---@param name string
---@param value any
function Cache:forget(name, value)
  local entry = self.entries[name]
  if entry and not entry.claim and entry.value == value then
    self.entries[name] = nil
  end
end

return Cache
