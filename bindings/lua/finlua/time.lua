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

local UNITS = { ns = 1e-9, us = 1e-6, ["µs"] = 1e-6, ms = 1e-3, s = 1, m = 60, h = 3600, d = 86400 }

---Seconds from text such as "90s" or "1h30m": Go's units, and "d" for 24 hours.
---@param text string
---@return number
function time.duration(text)
  check.value("the duration", text, "string")
  local seconds = 0
  local rest, count = text:gsub("([%d.]+)([^%d.]+)", function(number, unit)
    if tonumber(number) and UNITS[unit] then
      seconds = seconds + tonumber(number) * 1.0 * UNITS[unit]
      return ""
    end
  end)
  if text ~= "0" and (rest ~= "" or count == 0) then
    check.raise('%q is not a duration such as "90s" or "1h30m"', text)
  end
  return math.tointeger(seconds) or seconds
end

---Seconds since the object's deletion was asked for, or nil if it was not.
---@param obj table
---@return number?
function time.deletion_age(obj)
  check.value("the object", obj, "table")
  local since = native.deleted_at { metadata = obj.metadata }
  return since and math.max(0, native.cluster_now() - since)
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
