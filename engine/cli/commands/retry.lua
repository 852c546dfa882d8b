-- finlua retry

---@type finlua.native
local native = ...
local Leases = require "commands.leases"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local targets = require "commands.targets"

local steps = command.values "forget"

---With `--forget`, it asks only if the journal has one of those steps.
---@param obj finlua.Object
---@param names string[]
---@return table<string, string>? annotations
---@return string[] forgotten
local function request_for(obj, names)
  local request = native.retry_request(obj, names, native.cluster_now())
  if not steps[1] then
    return request, json.array()
  end
  local forgotten = native.forget(obj, names, steps)
  return forgotten.steps[1] and check.merged(request, forgotten.annotations), forgotten.steps
end

return function()
  local key, entries, failed = targets.key(), json.array(), 0
  local rows = { { "OBJECT", "RETRY", "FORGOTTEN" } }
  local missing = targets.each(Leases.read(), function(target, is_named)
    local entry, request = targets.entry(target), nil
    local ok, result = pcall(targets.annotate, target, { key }, function(obj, names)
      request, entry.forgotten = request_for(obj, names)
      return (is_named or not target.tombstone or native.held(obj, names)) and request or nil
    end)
    if not ok then
      entry.error = tostring(result)
    elseif not result and is_named then
      entry.error = entry.forgotten and not request and "its journal has no such step"
        or targets.NOT_HELD
    elseif not result then
      return
    end
    entry.forgotten = not entry.error and entry.forgotten or json.array()
    local forgotten = table.concat(entry.forgotten, ", ")
    return { entry = entry, row = { targets.label(target), entry.error or "asked for", forgotten } }
  end, function(result)
    entries[#entries + 1], rows[#rows + 1] = result.entry, result.row
    failed = failed + (result.entry.error and 1 or 0)
  end)
  command.report({ objects = entries, unread = cluster.unread }, rows)
  if failed + missing > 0 then
    command.fail("%d objects were not retried", failed + missing)
  elseif #entries == 0 and #steps > 0 then
    command.fail("no object that %s holds has such a step; finlua status shows theirs", key)
  elseif #entries == 0 then
    command.info("%s holds no object", key)
  end
  cluster.check_read()
end
