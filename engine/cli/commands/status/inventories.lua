-- For finlua status: the keys whose last inventories have found orphans, or have failed.

---@type finlua.native
local native = ...
local Leases = require "commands.leases"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local list = require "finlua.internal.list"

local STALE_MS = 2 * 86400 * 1000 -- past its time, after which the key no longer has an inventory

---@param record finlua.InventoryRecord
---@return string?
local function describe(record)
  local count = record.count or 0
  local found = count > 0
    and ("%s has %s, such as %s; see finlua sweep"):format(
      record.key,
      command.count(count, "orphan"),
      record.names[1]
    )
  local failed = record.problem ~= ""
    and ("the orphans of %s are not known: %s"):format(record.key, record.problem)
  return found and failed and found .. ". Since then " .. failed or found or failed or nil
end

---@param leases finlua.Leases
---@return table[]
return function(leases)
  local found = json.array()
  for _, home in ipairs(check.sorted_keys(leases.pauses)) do
    local records = home == (leases.given or home) and native.inventories(leases.pauses[home]) or {}
    for _, name in ipairs(check.sorted_keys(records)) do
      local record = records[name]
      local is_asked = list.find(leases:having({ record.key }, home), function(shard)
        return Leases.overlap(shard, { record.key }) ~= "none"
      end)
      local message = is_asked and Leases.now_ms() - STALE_MS < record.dueMs and describe(record)
      found[#found + 1] = message
          and {
            key = record.key,
            home = home,
            atMs = record.atMs,
            orphans = record.count,
            problem = record.problem ~= "" and record.problem or nil,
            message = message,
          }
        or nil
    end
  end
  return found
end
