-- For finlua restore: turns held objects into tombstones. Each step is safe to repeat, and none loses
-- anything if the command ends before the next.

---@type finlua.native
local native = ...
local Site = require "finlua.internal.undo.site"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local judge = require "finlua.internal.undo.judge"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"
local namespaces = require "finlua.internal.undo.namespaces"
local owners = require "finlua.internal.undo.owners"
local saving = require "finlua.internal.undo.saving"
local time = require "finlua.time"
local volumes = require "finlua.internal.undo.volumes"

local PROTECTED_SECONDS = 5 -- for the engine to let go of what no object needs any more
local MOST_TRIES = 16 -- to let go of an object that somebody keeps changing
local LEAST_LISTED = 16 -- objects, for which one list is cheaper than their reads

---@param items finlua.Deleted[]
---@return finlua.Deleted[]
local function still_held(items)
  return list.filter(items, function(item)
    return item.held and not item.why
  end)
end

---Brings `held` up to date, as a whole object; it is nil once that has gone.
---@param items finlua.Deleted[]
local function read(items)
  batch.each(items, function(item)
    return owners.request(item.kind, item.obj, {})
  end, function(item, reply, failure)
    if failure and failure.code ~= 404 and not failure.is_absent then
      item.why = "it cannot be read: " .. failure.message
    end
    item.held = reply and reply.metadata.uid == item.obj:get_uid() and native.object(reply) or nil
  end)
end

---The same, but by a list where the items are most of their collection. What that misses is read alone.
---@param items finlua.Deleted[]
---@param counts table<string, integer>
local function read_many(items, counts)
  local groups, unread = {}, {}
  for _, item in ipairs(items) do
    local collection = Site.collection(item.kind, item.obj)
    groups[collection] = list.extend(groups[collection] or {}, { item })
    unread[item.obj:get_uid()] = item
  end
  local function list_whole(first)
    for obj in kinds.client(first.kind, first.obj:get_namespace(), true):each() do
      local item = unread[obj:get_uid()]
      if item then
        item.held, unread[obj:get_uid()] = obj, nil
      end
    end
  end
  batch.map(check.sorted_keys(groups), function(collection)
    local group = groups[collection]
    if #group >= math.max(LEAST_LISTED, (counts[collection] or math.huge) / 2) then
      pcall(list_whole, group[1])
    end
  end)
  read(list.filter(items, function(item)
    return unread[item.obj:get_uid()]
  end))
end

---The server checks all else before it finds the name taken. A Service still has its addresses.
---@param items finlua.Deleted[]
local function try_creating(items)
  batch.each(items, function(item)
    local obj = native.revived(item.held, item.id, {})
    if item.kind.name == "services" and obj.spec and obj.spec.clusterIP ~= "None" then
      obj.spec.clusterIP, obj.spec.clusterIPs, obj.spec.healthCheckNodePort = nil, nil, nil
      for _, port in ipairs(obj.spec.ports or {}) do
        port.nodePort = nil
      end
    end
    local can_tell = not namespaces.is_going(item.obj:get_namespace())
    return can_tell
        and owners.request(item.kind, item.obj, { verb = "create", body = obj, dry_run = true })
      or nil
  end, function(item, _, failure)
    if
      failure
      and failure.reason ~= "AlreadyExists"
      and not failure.message:find(judge.CRD_IS_GOING)
    then
      item.why = "it is left as it is, since the server would not create it: " .. failure.message
    end
  end)
end

---From here on the engine starts nothing on it, whatever becomes of its hold.
---@param site finlua.Site
---@param items finlua.Deleted[]
---@param mark finlua.Mark
local function put_marks(site, items, mark)
  batch.guarded(items, function(item)
    local annotations = {}
    for _, key in ipairs(item.held and item.held:get_finalizers() or {}) do
      local serving = list.has(item.keys, key) and judge.keeper(site, item, key)
      if serving then
        local why = judge.apart(item.held, serving.names)
          or not judge.is_kept(site, serving, item.held) and "its hold has ended"
        item.why = item.why or not item.operand and why or nil
        annotations = check.merged(annotations, judge.marking(item.held, serving.names, mark))
      end
    end
    if item.why or not next(annotations) then
      return nil
    end
    local metadata =
      { resourceVersion = item.held:get_resource_version(), annotations = annotations }
    return owners.request(item.kind, item.obj, { verb = "patch", body = { metadata = metadata } })
  end, function(item, reply, failure)
    item.held = reply and native.object(reply) or not failure.is_absent and item.held or nil
    item.why = failure and not failure.is_absent and "it cannot be marked: " .. failure.message
      or nil
  end, read)
end

---@param items finlua.Deleted[]
---@param deadline number
---@param is_over fun(item: finlua.Deleted): boolean
---@return finlua.Deleted[] # those that are still held, and for which it is not over
local function wait(items, deadline, is_over)
  while true do
    read(items)
    items = list.filter(still_held(items), function(item)
      return not is_over(item)
    end)
    if not items[1] or time.now() > deadline then
      return items
    end
    command.progress("waiting for %s", command.count(#items, "object"))
    time.sleep(command.is_offline and 1 or 0.2)
  end
end

---A second delete makes the garbage collector take the references off, and not delete their objects.
---@param items finlua.Deleted[]
---@param deadline number
local function orphan(items, deadline)
  batch.each(items, function(item)
    local body = { propagationPolicy = "Orphan", preconditions = { uid = item.obj:get_uid() } }
    return owners.request(item.kind, item.obj, { verb = "delete", body = body })
  end, function(item, _, failure)
    item.why = failure
        and not failure.is_absent
        and "its dependents cannot be kept: " .. failure.message
      or nil
  end)
  local late = wait(still_held(items), deadline, function(item)
    return not item.held:has_finalizer "orphan"
  end)
  for _, item in ipairs(late) do
    item.why = "the garbage collector has yet to let its dependents go; run this again"
  end
end

---The objects that may need this one, by a key that `protects` derives.
---@param item finlua.Deleted
---@param key string
---@param holders table<string, finlua.Object[]>
---@return finlua.Object[]
local function holders_of(item, key, holders)
  return holders[item.obj:get_namespace() .. " " .. key:sub(#Site.PROTECTED + 1)] or {}
end

---Takes these keys off, unless the object has changed since it was read. `held` is nil afterwards if that is known
---to have ended the object.
---@param item finlua.Deleted
---@param keys string[]
---@return boolean is_settled
local function take_off(item, keys)
  local held = assert(item.held)
  local goes = (held.metadata.deletionGracePeriodSeconds or 0) == 0
    and not Site.is_namespace(item.obj)
  local left, failure =
    native.retire(kinds.full_name(item.kind), held, json.array(keys), "unchanged")
  if failure then
    item.why = "its keys stay: " .. failure.message
  elseif goes and left == 0 then
    item.held = nil
  end
  return left ~= false
end

---No object goes in another state than its tombstones have, so no edit is lost.
---@param site finlua.Site
---@param items finlua.Deleted[]
---@param mark finlua.Mark
---@param keys_of fun(item: finlua.Deleted): string[]
local function save_and_take_off(site, items, mark, keys_of)
  for _ = 1, MOST_TRIES do
    saving.save(site, list.filter(items, saving.is_outdated), mark)
    local stale = {}
    batch.map(still_held(items), function(item)
      local is_settled = take_off(item, keys_of(item))
      stale[#stale + 1] = not is_settled and item or nil
      command.progress("letting go of %s", check.label(item.obj))
    end)
    read(stale)
    items = still_held(stale)
    if not items[1] then
      return
    end
  end
  for _, item in ipairs(items) do
    item.why = "its keys stay, since somebody keeps changing it or puts them back; run this again"
  end
end

---A key that `protects` derives stays while an object that is not restored may need this one.
---@param site finlua.Site
---@param items finlua.Deleted[]
---@param mark finlua.Mark
---@param holders table<string, finlua.Object[]>
---@param gone table<string, true> The UIDs that were let go.
local function release(site, items, mark, holders, gone)
  local function keys_of(item)
    return list.filter(item.held:get_finalizers(), function(key)
      local is_needed = not list.has(item.keys, key)
        and list.find(holders_of(item, key, holders), function(user)
          return not gone[user:get_uid()] and user:get_uid() ~= item.obj:get_uid()
        end)
      return site:serving(key, item.kind)[1] and not is_needed
    end)
  end
  local function release_all(round)
    save_and_take_off(site, round, mark, keys_of)
    for _, item in ipairs(round) do
      gone[item.obj:get_uid()] = not item.why or nil
    end
  end

  -- Whether an object is needed depends on which of its users have gone, so those go first. The few that
  -- are both go one at a time.
  local is_user = {}
  for _, users in pairs(holders) do
    for _, user in ipairs(users) do
      is_user[user:get_uid()] = true
    end
  end
  local rounds = { {}, {}, {} }
  for _, item in ipairs(items) do
    local may_be_needed = list.find(item.held:get_finalizers(), function(key)
      return not list.has(item.keys, key) and holders_of(item, key, holders)[1]
    end)
    table.insert(rounds[not may_be_needed and 1 or is_user[item.obj:get_uid()] and 2 or 3], item)
  end
  release_all(rounds[1])
  for _, item in ipairs(rounds[2]) do
    release_all { item }
  end
  release_all(rounds[3])
end

---@param item finlua.Deleted
---@return boolean
local function is_protected(item)
  return item.is_protected == true
end

---Afterwards each item has its tombstones, and has gone or says `why` not. A protected object that others
---still need keeps its `held`.
---@param site finlua.Site
---@param found finlua.Found
---@param mark finlua.Mark
---@param deadline number
return function(site, found, mark, deadline)
  local items = list.filter(still_held(found.deleted), function(item)
    return item.action == "create"
  end)
  local gone = {}
  read_many(items, found.counts)
  try_creating(still_held(items))
  put_marks(site, still_held(items), mark)

  local owning = list.filter(still_held(items), function(item)
    return not namespaces.is_going(item.obj:get_namespace()) and not Site.is_namespace(item.obj)
  end)
  local is_complete = owners.find_dependents(owning)
  saving.save(site, still_held(items), mark)
  volumes.retain(still_held(items))
  orphan(
    list.filter(still_held(owning), function(item)
      return not command.is_offline and (item.dependents[1] or not is_complete)
    end),
    deadline
  )

  -- The engine has answered the marks with annotations by now, and one list costs less than many conflicts.
  read_many(still_held(items), found.counts)
  local users = list.filter(items, function(item)
    return not is_protected(item)
  end)
  release(site, still_held(users), mark, found.holders, gone)
  release(site, still_held(list.filter(items, is_protected)), mark, found.holders, gone)
  local function never()
    return false
  end
  wait(still_held(list.filter(items, is_protected)), time.now() + PROTECTED_SECONDS, never)
  for _, item in ipairs(wait(still_held(users), deadline, never)) do
    local keys = table.concat(item.held:get_finalizers(), ", ")
    item.why = ("it has not gone yet%s; run this again"):format(
      keys ~= "" and ", for " .. keys or ""
    )
  end
  for _, item in ipairs(items) do
    item.last_saved = nil
    if not item.why and not item.tombstones[1] then
      item.why = "it has gone meanwhile; run this again, in case the engine has saved it"
    end
  end
end
