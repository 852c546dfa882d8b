-- For finlua restore: from a marked tombstone to an object that owns its id. The tombstone goes last, so a
-- run that is cut short leaves it for the next.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local batch = require "finlua.internal.batch"
local json = require "finlua.json"
local judge = require "finlua.internal.undo.judge"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"
local owners = require "finlua.internal.undo.owners"
local volumes = require "finlua.internal.undo.volumes"

---@param items finlua.Deleted[]
---@return finlua.Deleted[]
local function going_on(items)
  return list.filter(items, function(item)
    return not item.why
  end)
end

---@param items finlua.Deleted[]
---@return finlua.Deleted[]
local function recreated(items)
  return list.filter(items, function(item)
    return item.action == "create" or item.action == "finish"
  end)
end

---@param obj table?
---@return number
local function version_of(obj)
  return obj and (tonumber(obj.metadata.resourceVersion or "") or 0) or -1
end

---Gives each item the latest state of the object that was `saved`, and the dependents that any of its tombstones records.
---@param items finlua.Deleted[]
local function open(items)
  local entries = {}
  for _, item in ipairs(items) do
    item.dependents = {}
    for _, tombstone in ipairs(item.action ~= "cancel" and item.tombstones or {}) do
      entries[#entries + 1] = { item = item, tombstone = tombstone }
    end
  end
  batch.each(entries, function(entry)
    return Home.request(entry.tombstone)
  end, function(entry, secret, failure)
    local item, ok, contents = entry.item, pcall(native.tombstone_contents, secret)
    if not ok then
      item.why = failure and "its tombstone cannot be read: " .. failure.message
        or tostring(contents)
      return
    end
    item.saved = version_of(contents.object) > version_of(item.saved) and contents.object
      or item.saved
    item.dependents = item.dependents[1] and item.dependents or contents.dependents or {}
  end)
end

---It is created at the version that it was saved in, and the server converts it.
---@param item finlua.Deleted
---@param fields table
---@return finlua.BatchRequest
local function as_saved(item, fields)
  local kind = item.kind
  local version = item.saved.apiVersion:match "[^/]*$"
  local resource =
    native.resource_name { group = kind.group, version = version, resource = kind.resource }
  return owners.request(kinds.find(resource) or kind, item.obj, fields)
end

---@param items finlua.Deleted[]
local function create(items)
  batch.each(items, function(item)
    if item.action ~= "create" then
      item.created = item.namesake
      return nil
    end
    local origins =
      { from = list.include({ item.obj:get_uid() }, item.origins or {}), tombstones = {} }
    for i, tombstone in ipairs(item.tombstones) do
      origins.tombstones[i] = tombstone.token
    end
    local obj = native.revived(item.saved, item.keys[1] and item.id or "", origins)
    obj.metadata.finalizers = item.keys[1] and item.keys
    item.why = owners.repoint(obj)
    return not item.why and as_saved(item, { verb = "create", body = obj, metadata_only = true })
      or nil
  end, function(item, reply, failure)
    item.created = reply and native.object(reply)
    if failure and (failure.code == 404 or failure.message:find(judge.CRD_IS_GOING)) then
      item.why = "its tombstone stays; once its CRD has gone, apply that and run this again"
    elseif failure then
      item.why = "the server refuses to create it, so its tombstone stays: " .. failure.message
    end
  end)
end

---The server drops the status of a new object, and gives all of its fields to whoever created it. A
---controller that has written the status since has the newer one.
---@param fresh finlua.Deleted[]
local function complete(fresh)
  local function has_status(item)
    return item.kind.has_status
      and type(item.saved.status) == "table"
      and next(item.saved.status)
      and item.kind.name ~= "namespaces"
  end
  batch.each(fresh, function(item)
    local is_newer = list.find(item.created:get_managed_fields(), function(entry)
      return entry.subresource == "status"
    end)
    local patch = { metadata = { uid = item.created:get_uid() }, status = item.saved.status }
    return has_status(item)
        and not is_newer
        and as_saved(
          item,
          { verb = "patch", subresource = "status", body = patch, metadata_only = true }
        )
      or nil
  end, function(item, _, failure)
    if failure and (failure.code == 422 or failure.code == 400) then
      table.insert(item.notes, "its status is refused: " .. failure.message)
    elseif failure then
      item.why = "its status cannot be written: " .. failure.message
    end
  end)
  batch.each(going_on(fresh), function(item)
    local fields = item.saved.metadata.managedFields
    local is_applied = list.find(fields, function(entry)
      return entry.operation == "Apply"
    end)
    local patch = { metadata = { uid = item.created:get_uid(), managedFields = fields } }
    return is_applied and as_saved(item, { verb = "patch", body = patch, metadata_only = true })
  end, function(item, _, failure)
    item.notes[#item.notes + 1] = failure and "its field managers are lost: " .. failure.message
  end)
end

---A namesake gets the keys too, since nothing else may clean up after the id.
---@param items finlua.Deleted[]
local function give_id(items)
  batch.each(items, function(item)
    local obj = item.created
    if not obj or item.action ~= "onto" then
      return nil
    end
    local name = native.id_annotation(obj)
    local metadata = {
      resourceVersion = obj:get_resource_version(),
      annotations = name and { [name] = item.id },
      finalizers = list.include(obj:get_finalizers(), item.keys),
    }
    return owners.request(
      item.kind,
      obj,
      { verb = "patch", body = { metadata = metadata }, metadata_only = true }
    )
  end, function(item, _, failure)
    item.why = failure and "the id cannot be written; run this again: " .. failure.message
  end)
end

---@param site finlua.Site
---@param items finlua.Deleted[]
---@param mark finlua.Mark
local function adopt(site, items, mark)
  local by_home = {}
  for _, item in ipairs(items) do
    local keys = list.include(json.array(), item.keys)
    local homes = site:homes_of(
      list.include(keys, item.created:get_finalizers()),
      item.kind,
      item.obj:get_namespace()
    )
    for _, home in
      ipairs(
        not item.is_copy and item.keys[1] and list.include(homes, judge.homes(site, item)) or {}
      )
    do
      by_home[home] =
        list.extend(by_home[home] or {}, { { obj = item.created, id = item.id, item = item } })
    end
  end
  for home, adopters in pairs(by_home) do
    home:adopt(adopters, mark, function(adopter, message)
      adopter.item.why = message
    end)
  end
end

---@param items finlua.Deleted[]
local function remove_tombstones(items)
  local tombstones, item_of = Home.gather(items, "tombstones")
  Home.remove(tombstones, function(tombstone, message)
    local item = item_of[tombstone]
    item.why = message
  end)
end

---Each item ends as `is_done`, or says `why` not.
---@param site finlua.Site
---@param items finlua.Deleted[]
---@param mark finlua.Mark
return function(site, items, mark)
  local function restoring()
    return list.filter(items, function(item)
      return not item.why and item.action ~= "cancel"
    end)
  end
  open(going_on(items))
  volumes.reserve(recreated(restoring()))
  create(restoring())
  complete(recreated(restoring()))
  volumes.give_back(recreated(restoring()))
  give_id(restoring())
  adopt(site, restoring(), mark)
  owners.give_back(restoring())
  remove_tombstones(going_on(items))
  for _, item in ipairs(items) do
    item.is_done, item.saved, item.dependents = not item.why, nil, nil
  end
end
