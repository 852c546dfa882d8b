-- finlua approve

local annotations = require "finlua.internal.commands.annotations"
local json = require "finlua.json"
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"
local targets = require "finlua.internal.commands.targets"

---@param command finlua.Command
---@param entries table[]
local function report(command, entries)
  if command.options.output == "json" then
    print(json.encode({ objects = entries }, { indent = 2 }))
  elseif #entries > 0 then
    local rows = { { "OBJECT", "APPROVAL" } }
    for i, entry in ipairs(entries) do
      rows[i + 1] = { shared.label { kind = entry.kind, metadata = entry }, entry.error or "given" }
    end
    shared.print_table(rows)
  end
end

---@param command finlua.Command
return function(command)
  local key, entries, failed = targets.key(command), json.array(), 0
  for i = 2, math.max(2, #command.operands) do
    if not (command.operands[i] or ""):find "/" then
      shared.refuse "name each object to approve, as KIND/NAME"
    end
  end
  local mark = { atMs = pauses.time_after(nil), reason = shared.reason(command), by = shared.user() }
  local all = pauses.read(command)
  local known = pauses.names(all, key)
  for _, pause in ipairs(pauses.active(all, known)) do
    mark.atMs = math.max(mark.atMs, pauses.time_after(pause))
  end

  local missed = targets.each(command, function(obj, kind)
    local entry = { kind = obj.kind, namespace = obj.metadata.namespace, name = obj:get_name() }
    local ok, result = pcall(targets.annotate, kind, obj, function(seen)
      local names = annotations.holding(seen, table.unpack(known))
      return names and annotations.mark("approved", seen, names, mark)
    end)
    entry.error = not ok and tostring(result)
      or not result and "it is not being deleted and held by this key"
      or nil
    entries[#entries + 1], failed = entry, failed + (entry.error and 1 or 0)
  end)
  report(command, entries)
  if failed + missed > 0 then
    error(shared.count(failed + missed, "object") .. " could not be approved", 0)
  end
end
