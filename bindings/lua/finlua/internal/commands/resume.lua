-- finlua resume

local annotations = require "finlua.internal.commands.annotations"
local json = require "finlua.json"
local log = require "finlua.log"
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"
local targets = require "finlua.internal.commands.targets"
local time = require "finlua.time"

---@param command finlua.Command
---@param names string[]
---@return table[]
local function find_waiting(command, names)
  local entries = json.array()
  targets.each(command, function(obj)
    local holding = annotations.holding(obj, table.unpack(names))
    entries[#entries + 1] = holding
      and {
        kind = obj.kind,
        namespace = obj.metadata.namespace,
        name = obj:get_name(),
        seconds = math.floor(time.deletion_age(obj) or 0),
        hold = annotations.held(obj, holding).hold,
      }
  end)
  return entries
end

---@param command finlua.Command
return function(command)
  local key, all = targets.lone_key(command), pauses.read(command)
  local names = pauses.names(all, key)
  local active, entries = pauses.active(all, names), find_waiting(command, names)

  -- A brake holds even if its pause cannot be written, and then only the objects say so.
  local is_paused, rows = #active > 0, { { "WOULD BE CLEANED UP", "DELETED" } }
  for i, entry in ipairs(entries) do
    is_paused = is_paused or entry.hold == "pause"
    rows[i + 1] =
      { shared.label { kind = entry.kind, metadata = entry }, shared.age(entry.seconds) .. " ago" }
  end
  local lifts = is_paused and command.options.yes ~= nil
  if not is_paused and all.problem then
    error(all.problem, 0)
  end
  for _, home in ipairs(lifts and pauses.homes(all, names) or {}) do
    pauses.write(home, names, { paused = false, by = shared.user() })
  end

  if command.options.output == "json" then
    local report =
      { pauses = active, resumed = lifts, objects = entries, unread = json.array(command.unread) }
    print(json.encode(report, { indent = 2 }))
  elseif is_paused and #entries > 0 then
    rows[1][1] = lifts and "TO BE CLEANED UP" or rows[1][1]
    shared.print_table(rows)
  end
  if lifts then
    log.info(key, "is resumed, with", shared.count(#entries, "object"), "to clean up")
  elseif is_paused then
    log.info(
      ("%s is paused%s. --yes lifts that, and cleans up after %s"):format(
        key,
        active[1] and pauses.describe(active[1]) or "",
        shared.count(#entries, "object")
      )
    )
    shared.check_read(command)
  else
    log.info(key, "is not paused")
  end
end
