-- finlua retire

---@type finlua.native
local native = ...
local json = require "finlua.json"
local log = require "finlua.log"
local shared = require "finlua.internal.commands.shared"
local targets = require "finlua.internal.commands.targets"
local time = require "finlua.time"

local PUT_BACK = "the key is being put back: stop its engine or admission policy, and run this again"
local SAMPLE = 20 -- live objects that are looked at again

---@param kind finlua.Kind
---@param obj finlua.Object
---@param key string
local function remove(kind, obj, key)
  local resource =
    native.resource_name { group = kind.group, version = kind.version, resource = kind.resource }
  local is_off, failure = native.retire(resource, obj, key)
  if not is_off then
    error(failure and failure.message or PUT_BACK, 0)
  end
end

---@param sample [finlua.Kind, finlua.Object, string][] With the key that each had.
---@return boolean
local function comes_back(sample)
  for _ = 1, #sample > 0 and 4 or 0 do
    time.sleep(0.5)
    for _, target in ipairs(sample) do
      local now = targets.reread(target[1], target[2])
      if now and now:has_finalizer(target[3]) then
        return true
      end
    end
  end
  return false
end

---@param command finlua.Command
---@param entries table[]
local function report(command, entries)
  if command.options.output == "json" then
    print(json.encode({ objects = entries, unread = json.array(command.unread) }, { indent = 2 }))
  elseif #entries > 0 then
    local rows = { { "OBJECT", "KEY", "NOTE" } }
    for i, entry in ipairs(entries) do
      local state = entry.removed and "removed" or entry.error and "kept" or "would be removed"
      local note = entry.deleting and "it is being deleted, and misses its cleanup" or ""
      if entry.key ~= command.operands[1] then
        note = "its key is " .. entry.key
      end
      rows[i + 1] =
        { shared.label { kind = entry.kind, metadata = entry }, state, entry.error or note }
    end
    shared.print_table(rows)
  end
end

---@param command finlua.Command
return function(command)
  local key, removes = targets.key(command), command.options.yes ~= nil
  local entries, sample, deleting, failed = json.array(), {}, 0, 0

  ---@param obj finlua.Object
  ---@param kind finlua.Kind
  ---@param name string
  local function visit(obj, kind, name)
    if not obj:has_finalizer(name) then
      return
    end
    local entry = {
      key = name,
      kind = obj.kind,
      namespace = obj.metadata.namespace,
      name = obj:get_name(),
      deleting = obj:is_deleting(),
      removed = false,
    }
    entries[#entries + 1], deleting = entry, deleting + (entry.deleting and 1 or 0)
    if removes then
      local ok, err = pcall(remove, kind, obj, name)
      entry.removed, entry.error, failed =
        ok, not ok and tostring(err) or nil, failed + (ok and 0 or 1)
      if ok and not entry.deleting and #sample < SAMPLE then
        sample[#sample + 1] = { kind, obj, name }
      end
      if #entries % 100 == 0 then
        log.info(("removed from %d objects so far"):format(#entries - failed))
      end
    end
  end
  targets.each(command, function(obj, kind)
    visit(obj, kind, key)
    if #command.operands == 1 then
      visit(obj, kind, "protected." .. key)
    end
  end)
  report(command, entries)

  if not removes then
    log.info(
      ("%d objects have %s, and %d of them are being deleted; --yes removes it"):format(
        #entries,
        key,
        deleting
      )
    )
  else
    log.info(("removed %s from %d objects"):format(key, #entries - failed))
  end
  if comes_back(sample) then
    error(PUT_BACK, 0)
  elseif failed > 0 then
    error(("%d objects keep the key"):format(failed), 0)
  end
  shared.check_read(command)
end
