---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

local time = {}

---Seconds since 1970, with a fraction. Under `finlua try` the clock is virtual.
---@type fun(): number
time.now = native.now

---Seconds since 1970 from RFC 3339 text.
---@param text string
---@return number
function time.parse(text)
  local seconds = native.parse_time(text)
  if not seconds then
    check.raise("%q is not a time such as 2026-01-31T09:00:00Z", text)
  end
  return seconds + (tonumber(text:match "%.%d+") or 0)
end

---RFC 3339 text in UTC and whole seconds, as Kubernetes writes it.
---@param seconds number
---@return string
function time.format(seconds)
  local whole = type(seconds) == "number" and math.tointeger(math.floor(seconds))
  return whole and native.format_time(whole)
    or check.raise "time.format takes seconds since 1970, within the years 0 to 9999"
end

---Pauses the attempt, which keeps its place and its deadline. To wait long, return `finlua.wait`.
---@param seconds number
function time.sleep(seconds)
  if seconds ~= 0 then
    check.value("the time to sleep", seconds, "seconds")
  end
  native.sleep(seconds)
end

return time
