-- finlua retire

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local Leases = require "commands.leases"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local lapse_guard = require("commands.uninstall.guard").lapse
local list = require "finlua.internal.list"
local log = require "finlua.log"
local names_of = require "commands.retire.names"
local targets = require "commands.targets"
local time = require "finlua.time"

local PUT_BACK = "the key is being put back: stop its engine or admission policy, and run this again"
local SAMPLE = 20 -- live objects that are looked at again

local APPROVED = "it is approved for its cleanup; name it to retire it all the same"

---What has become of one key on one object.
---@class finlua.Retired
---@field target finlua.Target
---@field key string
---@field entry table For `-o json`.
---@field heir? string
---@field is_spared? boolean

---Whether its cleanup may be under way by an approval, which no later pause has overruled.
---@param leases finlua.Leases
---@param obj finlua.Object
---@param names string[]
---@return boolean
local function is_approved(leases, obj, names)
  local approval = native.marked(obj, names, "approved")
  local is_overruled = approval
    and (native.held(obj, names) or {}).hold == "pause"
    and list.find(leases:active(names, leases.given), function(pause)
      return pause.atMs >= approval.atMs
    end)
  return approval ~= nil and not is_overruled
end

---Tells the engine that the cleanup is skipped on purpose. Without that it reports it as lost, which is
---no reason to keep the key.
---@param target finlua.Target
---@param names string[]
---@param mark finlua.Mark
---@param is_spared fun(obj: finlua.Object): boolean
---@return finlua.Object? # nil if it has come to be spared meanwhile
local function put_mark(target, names, mark, is_spared)
  local spared = false
  local ok, marked = pcall(targets.annotate, target, names, function(obj)
    spared = is_spared(obj)
    return not spared and native.mark(obj, names, mark) or nil
  end)
  if not ok then
    log.debug(check.label(target.obj), "cannot be marked as retired:", tostring(marked))
  end
  return not spared and (ok and marked or target.obj) or nil
end

---All the names go in one write, so that no engine sees the object with only some of them.
---@param target finlua.Target
---@param obj finlua.Object As it was seen last.
---@param names string[]
---@param mark finlua.Mark? For a deleted object whose cleanup is skipped.
local function remove(target, obj, names, mark)
  local key = command.operands[1]
  if target.tombstone then
    return Home.remove({ target.tombstone }, function(_, message)
      error(message, 0)
    end)
  end
  local is_off, failure = native.retire(kinds.full_name(target.kind), obj, names)
  if not is_off then
    error(failure and failure.message or PUT_BACK, 0)
  elseif mark then
    local note = ("%s was removed by finlua retire, with no cleanup"):format(key)
      .. (mark.by ~= "" and ", by " .. mark.by or "")
      .. (mark.reason ~= "" and ": " .. mark.reason or "")
    native.event(nil, target.obj, "CleanupSkipped", note, true)
  end
end

---@param sample finlua.Retired[]
---@return boolean
local function comes_back(sample)
  local deadline = time.now() + native.mover_seconds() + 2
  while sample[1] and time.now() < deadline do
    time.sleep(0.5)
    local has_key = batch.map(sample, function(removed)
      local now = targets.reread(removed.target)
      return now ~= nil and now:has_finalizer(removed.key)
    end)
    if list.has(has_key, true) then
      return true
    end
  end
  return false
end

---@param target finlua.Target
---@param entry table
---@param heir string? The key's own name, which stays where only an alias goes.
---@return string[]
local function row_of(target, entry, heir)
  local state = entry.removed and "removed" or entry.error and "kept" or "would be removed"
  local notes = {}
  if #entry.names > 1 or entry.key ~= command.operands[1] then
    notes[1] = "its key is " .. table.concat(entry.names, " and ")
  end
  notes[#notes + 1] = heir and "it keeps " .. heir
    or target.tombstone and "it misses its cleanup, and cannot be restored"
    or entry.deleting and not entry.key:find "^protected%." and "it is being deleted, and misses its cleanup"
    or nil
  return { targets.label(target), state, entry.error or table.concat(notes, "; ") }
end

---Where the key is retired as a whole, its engine is gone, and nothing new will get it.
---@param leases finlua.Leases
---@param key string
local function end_guard(leases, key)
  local resources = {}
  for i = 2, #command.operands do
    local operand = command.operands[i]
    resources[#resources + 1] = not operand:find "/" and cluster.kind(operand).name or nil
  end
  if resources[1] or #command.operands == 1 then
    lapse_guard(leases, { key = key, resources = resources, namespaces = command.namespaces })
  end
end

---@param leases finlua.Leases
---@param key string
---@return string? # the key whose alias that is
local function heir_of(leases, key)
  for _, shard in ipairs(leases:having({ key }, leases.given)) do
    local own = assert(Leases.names_in(shard, key))[1]
    if own ~= key then
      return own
    end
  end
  return nil
end

return function()
  local key, removes, only_deleting = targets.key(), command.options.yes, command.options.deleting
  local mark = { kind = "retired", reason = targets.reason(), by = removes and cluster.user() or "" }
  local entries, rows = json.array(), { { "OBJECT", "KEY", "NOTE" } }
  local sample, deleting, failed, spared = {}, 0, 0, json.array()
  local leases, may_be_alias = Leases.read(), nil
  local heir = heir_of(leases, key)
  mark.atMs = Leases.now_ms()

  ---@param target finlua.Target
  ---@param prefix string
  ---@param is_named boolean?
  ---@return finlua.Retired? # nil if the key is not its concern
  local function retire(target, prefix, is_named)
    local obj = target.obj
    if not obj.metadata.finalizers or only_deleting and not obj:is_deleting() then
      return
    end
    local found = names_of(leases, obj, key, prefix)
    may_be_alias = may_be_alias
      or prefix == ""
        and list.find(obj:get_finalizers(), function(name)
          return not list.has(found and found.all or {}, name) and not native.check_key(name, true)
        end)
    if not found then
      return
    end
    if target.tombstone and heir and not is_named then
      found.doubt = ("its cleanup is that of %s; keep the alias until the tombstone has gone"):format(
        heir
      )
    end
    local function is_spared(seen)
      return only_deleting
        and not is_named
        and not found.heir
        and is_approved(leases, seen, found.all)
    end
    local skips = removes
      and (obj:is_deleting() or native.holding(obj, found.all) ~= nil)
      and prefix == ""
      and not found.heir
      and not found.doubt
    local seen = not is_spared(obj) and obj or nil
    if seen and skips then
      seen = put_mark(target, found.all, mark, is_spared)
    end
    local entry = targets.entry(target)
    local result = { target = target, key = prefix .. key, entry = entry, heir = found.heir }
    if not seen then
      result.is_spared = true
      return result
    end
    entry.key, entry.names, entry.error = found.present[1], found.present, found.doubt
    entry.deleting, entry.removed = obj:is_deleting(), false
    if removes and not found.doubt then
      local ok, err = pcall(remove, target, seen, found.all, skips and mark or nil)
      entry.removed, entry.error = ok, not ok and tostring(err) or nil
    end
    return result
  end

  ---@param result finlua.Retired
  local function note(result)
    local target, entry = result.target, result.entry
    if result.is_spared then
      table.insert(spared, entry)
      return table.insert(rows, { targets.label(target), "kept", APPROVED })
    end
    entries[#entries + 1], deleting = entry, deleting + (entry.deleting and 1 or 0)
    failed = failed + (entry.error and 1 or 0)
    table.insert(rows, row_of(target, entry, result.heir))
    if entry.removed and not entry.deleting and #sample < SAMPLE then
      table.insert(sample, result)
    end
    if entry.removed and #entries % 100 == 0 then
      command.info("removed from %d objects so far", #entries - failed)
    end
  end

  targets.each(leases, function(target, is_named)
    local results = { (retire(target, "", is_named)) }
    -- With --deleting the engine stays, and lets go of what no live object needs.
    if #command.operands == 1 and not only_deleting then
      results[#results + 1] = retire(target, "protected.")
    end
    return results[1] and results
  end, function(results)
    for _, result in ipairs(results) do
      note(result)
    end
  end, not only_deleting)
  command.report({ objects = entries, approved = spared, unread = cluster.unread }, rows)

  if removes then
    command.info("removed %s from %d objects", key, #entries - failed)
  else
    local summary = "%d objects have %s, and %d of them are being deleted; --yes removes it"
    command.info(summary, #entries, key, deleting)
  end
  if heir then
    command.warn("%s is an alias: objects that have %s keep that key, and its cleanup", key, heir)
  end
  if removes and not only_deleting then
    end_guard(leases, key)
  end
  if comes_back(sample) then
    error(PUT_BACK, 0)
  elseif failed > 0 then
    command.fail("%d objects keep the key", failed)
  end
  cluster.check_read()
  if leases.problem and may_be_alias then
    command.fail("the key may have other names, such as %s: %s", may_be_alias, leases.problem)
  end
end
