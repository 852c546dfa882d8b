-- finlua retry

---@type finlua.native
local native = ...
local annotations = require "finlua.internal.commands.annotations"
local json = require "finlua.json"
local log = require "finlua.log"
local shared = require "finlua.internal.commands.shared"
local targets = require "finlua.internal.commands.targets"
local time = require "finlua.time"

---The engine notices any change of this annotation. The version makes each request differ.
---@param obj finlua.Object
---@param names string[]
---@return table<string, string>
local function request_for(obj, names)
  local request = { v = 1, at = time.format(time.now()), version = obj:get_resource_version() }
  return { [annotations.name("retry.finlua.", names)] = json.encode(request) }
end

---Adds the journal without those steps to the annotations, and gives the steps that it had.
---@param obj finlua.Object
---@param names string[]
---@param steps string[]
---@param wanted table<string, string>
---@return string[]
local function forget(obj, names, steps, wanted)
  local copy, forgotten = obj:deep_copy(), json.array()
  for _, step in ipairs(steps) do
    local journal, annotation, text = native.journal(copy, names, step)
    if not journal then
      error(annotation.message, 0)
    elseif text then
      wanted[annotation], copy.metadata.annotations[annotation] = text, text
      forgotten[#forgotten + 1] = step
    end
  end
  return forgotten
end

---@param command finlua.Command
---@param entries table[]
local function report(command, entries)
  if command.options.output == "json" then
    print(json.encode({ objects = entries, unread = json.array(command.unread) }, { indent = 2 }))
  elseif #entries > 0 then
    local rows = { { "OBJECT", "RETRY", "FORGOTTEN" } }
    for i, entry in ipairs(entries) do
      rows[i + 1] = {
        shared.label { kind = entry.kind, metadata = entry },
        entry.error or "asked for",
        table.concat(entry.forgotten, ", "),
      }
    end
    shared.print_table(rows)
  end
end

---@param command finlua.Command
return function(command)
  local key, steps = targets.key(command), shared.values(command, "forget")
  local entries, failed = json.array(), 0
  local missed = targets.each(command, function(obj, kind, is_named)
    local entry = { kind = obj.kind, namespace = obj.metadata.namespace, name = obj:get_name() }
    local ok, result = pcall(targets.annotate, kind, obj, function(seen)
      local names = annotations.holding(seen, key)
      local wanted = names and request_for(seen, names)
      entry.forgotten = names and wanted and forget(seen, names, steps, wanted)
      return entry.forgotten and (#steps == 0 or #entry.forgotten > 0) and wanted or nil
    end)
    if not ok then
      entry.error = tostring(result)
    elseif not result and is_named then
      entry.error = entry.forgotten and "its journal has no such step"
        or "it is not being deleted and held by this key"
    elseif not result then
      return
    end
    entry.forgotten = not entry.error and entry.forgotten or json.array()
    entries[#entries + 1], failed = entry, failed + (entry.error and 1 or 0)
  end)
  report(command, entries)
  if failed + missed > 0 then
    error(("%d objects were not retried"):format(failed + missed), 0)
  elseif #entries == 0 and #steps > 0 then
    error(("no object that %s holds has such a step; finlua status shows theirs"):format(key), 0)
  elseif #entries == 0 then
    log.info(key, "holds no object")
  end
  shared.check_read(command)
end
