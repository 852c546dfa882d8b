-- finlua retire

---@type finlua.native
local native = ...
local annotations = require "finlua.internal.commands.annotations"
local json = require "finlua.json"
local log = require "finlua.log"
local shared = require "finlua.internal.commands.shared"
local targets = require "finlua.internal.commands.targets"
local time = require "finlua.time"

local PUT_BACK = "the key is being put back: stop its engine or admission policy, and run this again"
local SAMPLE = 20 -- live objects that are looked at again

---Tells the engine that the cleanup is skipped on purpose. Without that it reports it as lost, which is
---no reason to keep the key.
---@param kind finlua.Kind
---@param obj finlua.Object
---@param key string
---@param mark finlua.Mark
---@return finlua.Object
local function put_mark(kind, obj, key, mark)
  local ok, marked = pcall(targets.annotate, kind, obj, function(seen)
    local names = annotations.holding(seen, key)
    return names and annotations.mark("retired", seen, names, mark)
  end)
  if not ok then
    log.debug(shared.label(obj), "cannot be marked as retired:", tostring(marked))
  end
  return ok and marked or obj
end

---@param kind finlua.Kind
---@param obj finlua.Object
---@param key string
---@param mark finlua.Mark? For a deleted object whose cleanup is skipped.
local function remove(kind, obj, key, mark)
  local resource =
    native.resource_name { group = kind.group, version = kind.version, resource = kind.resource }
  local is_off, failure =
    native.retire(resource, mark and put_mark(kind, obj, key, mark) or obj, key)
  if not is_off then
    error(failure and failure.message or PUT_BACK, 0)
  elseif mark then
    local note = ("%s was removed by finlua retire, with no cleanup"):format(key)
      .. (mark.by ~= "" and ", by " .. mark.by or "")
      .. (mark.reason ~= "" and ": " .. mark.reason or "")
    native.event(nil, obj, "CleanupSkipped", note, true)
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
  local only_deleting = command.options.deleting ~= nil
  local mark = {
    atMs = math.floor(native.cluster_now() * 1000),
    reason = shared.reason(command),
    by = removes and shared.user() or "",
  }

  ---@param obj finlua.Object
  ---@param kind finlua.Kind
  ---@param name string
  local function visit(obj, kind, name)
    if not obj:has_finalizer(name) or only_deleting and not obj:is_deleting() then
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
      local ok, err = pcall(remove, kind, obj, name, entry.deleting and name == key and mark or nil)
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
    -- With --deleting the engine stays, and lets go of what no live object needs.
    if #command.operands == 1 and not only_deleting then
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
