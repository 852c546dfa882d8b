-- finlua approve

---@type finlua.native
local native = ...
local Leases = require "commands.leases"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local targets = require "commands.targets"
local time = require "finlua.time"

-- An approval is later than the pauses that it passes. Anybody can write one with a time to come, and an
-- approval that followed that would pass every later pause too.
local MOST_AHEAD_MS = 5000

return function()
  local key, reason = targets.key(), targets.reason()
  for i = 2, math.max(2, #command.operands) do
    if not (command.operands[i] or ""):find "/" then
      command.refuse "name each object to approve, as KIND/NAME"
    end
  end
  local mark = { kind = "approved", reason = reason, by = cluster.user() }
  local leases = Leases.read()
  if leases.is_forbidden then
    time.sleep(1) -- the cluster tells whole seconds, and a pause that cannot be read may be in this one
  end
  local known, now, ahead = leases:names(key), Leases.now_ms(), nil
  mark.atMs = now
  for _, pause in ipairs(leases:active(known)) do
    if pause.atMs <= now + MOST_AHEAD_MS or pause.namespace == leases.given then
      mark.atMs = math.max(mark.atMs, pause.atMs + 1)
    elseif not leases.given then
      ahead = pause.namespace
    end
  end

  local entries, rows, failed = json.array(), { { "OBJECT", "APPROVAL" } }, 0
  local missing = targets.each(leases, function(target)
    local entry = targets.entry(target)
    local ok, result = pcall(targets.annotate, target, known, function(obj, names)
      local restoring = native.marked(obj, names, "restoring")
      local at =
        math.max(mark.atMs, restoring and math.min(restoring.atMs + 1, now + MOST_AHEAD_MS) or 0)
      return native.mark(obj, names, { kind = mark.kind, atMs = at, by = mark.by, reason = reason })
    end)
    entry.error = not ok and tostring(result) or not result and targets.NOT_HELD or nil
    return { entry = entry, row = { targets.label(target), entry.error or "given" } }
  end, function(result)
    entries[#entries + 1], rows[#rows + 1] = result.entry, result.row
    failed = failed + (result.entry.error and 1 or 0)
  end)
  command.report({ objects = entries }, rows)
  cluster.check_read()
  if failed + missing > 0 then
    command.fail("%s could not be approved", command.count(failed + missing, "object"))
  elseif ahead then
    local advice = "if the engine is there, run this again with --own-namespace"
    command.fail(
      "the approval does not pass the pause in %s, whose time is still to come; %s",
      ahead,
      advice
    )
  end
end
