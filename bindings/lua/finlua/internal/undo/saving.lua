-- For finlua restore: saves held objects as tombstones, and keeps those up to date.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local json = require "finlua.json"
local judge = require "finlua.internal.undo.judge"
local list = require "finlua.internal.list"
local namespaces = require "finlua.internal.undo.namespaces"

local HEADER = "finlua/tombstone"

local saving = {}

---@generic T: { uid: string }
---@param recorded T[]?
---@param found T[]?
---@return T[]
local function merged(recorded, found)
  local all, seen = json.array(), {}
  for _, each in ipairs(list.extend(list.extend({}, recorded or {}), found or {})) do
    all[#all + 1], seen[each.uid] = not seen[each.uid] and each or nil, true
  end
  return all
end

---The patch that gives a tombstone the object as it is now. The owners and dependents that the tombstone has
---stay, since an earlier run may have had them parted from the object.
---@param entry table
---@param secret table
---@return table
local function updating(entry, secret)
  local contents, held = native.tombstone_contents(secret), entry.item.held
  local owners = merged(contents.object.metadata.ownerReferences, held.metadata.ownerReferences)
  local metadata = check.merged(held.metadata, { ownerReferences = owners[1] and owners })
  entry.fields.dependents = merged(contents.dependents, entry.item.dependents)
  local fresh = native.new_tombstone(check.merged(held, { metadata = metadata }), entry.fields)
  local header = json.decode(secret.metadata.annotations[HEADER])
  header.object = json.decode(fresh.metadata.annotations[HEADER]).object
  return { metadata = { annotations = { [HEADER] = json.encode(header) } }, data = fresh.data }
end

---@param entries table[]
local function update(entries)
  batch.each(entries, function(entry)
    return Home.request { home = entry.serving.home, name = entry.secret.metadata.name }
  end, function(entry, secret, failure)
    local ok, patch = pcall(updating, entry, secret)
    if not ok then
      local why = failure and failure.message or tostring(patch)
      entry.item.why = "its tombstone cannot be brought up to date: " .. why
      return
    end
    entry.patch = patch
    entry.tombstone = entry.serving.home:open(secret)
  end)
  batch.each(entries, function(entry)
    return entry.patch and Home.request(entry.tombstone, { verb = "patch", body = entry.patch })
  end, function(entry, secret, failure)
    entry.item.why = entry.item.why
      or failure and "its tombstone cannot be saved: " .. failure.message
    entry.tombstone = secret and entry.serving.home:open(secret)
  end)
end

---@param site finlua.Site
---@param items finlua.Deleted[]
---@param mark finlua.Mark
function saving.save(site, items, mark)
  local entries, existing = {}, {}
  for _, item in ipairs(items) do
    item.last_saved = item.held
    for _, key in ipairs(list.include({}, item.held:get_finalizers())) do
      local serving = judge.keeper(site, item, key)
      entries[#entries + 1] = serving and { item = item, key = key, serving = serving }
    end
  end
  batch.each(entries, function(entry)
    local item, serving = entry.item, entry.serving
    entry.fields = {
      key = list.has(serving.names, entry.key) and serving.names[1] or entry.key,
      names = serving.names,
      resource = item.kind.resource,
      home = serving.home:uid(),
      engine = serving.engine,
      period = serving.soft_delete,
      namespace = namespaces.seen[item.obj:get_namespace()] or nil,
      dependents = item.dependents,
    }
    local ok, secret = pcall(native.new_tombstone, item.held, entry.fields)
    if not ok then
      item.why = "its tombstone cannot be saved: " .. tostring(secret)
      return nil
    end
    local annotations = native.mark(item.held, { entry.fields.key }, mark)
    secret.metadata.annotations = check.merged(secret.metadata.annotations, annotations)
    entry.secret = { metadata = secret.metadata }
    return Home.creating(serving.home, secret)
  end, function(entry, secret, failure)
    entry.tombstone = secret and entry.serving.home:open(secret)
    if failure and failure.reason == "AlreadyExists" then
      existing[#existing + 1] = entry
    elseif failure then
      entry.item.why = "its tombstone cannot be saved: " .. failure.message
    end
  end)
  update(existing)
  for _, entry in ipairs(entries) do
    local tombstone, item = entry.tombstone, entry.item
    item.tombstones = list.filter(item.tombstones, function(known)
      return not tombstone or known.home ~= tombstone.home or known.name ~= tombstone.name
    end)
    item.tombstones[#item.tombstones + 1] = tombstone
  end
end

---What would be created from the object, but for its owners, which the garbage collector may be taking off.
---@param obj finlua.Object
---@return string
local function substance(obj)
  local revived = native.revived(obj, "", {})
  revived.metadata.ownerReferences = nil
  return json.encode(revived)
end

---Whether somebody has changed the held object since it was saved.
---@param item finlua.Deleted
---@return boolean
function saving.is_outdated(item)
  local held, saved = assert(item.held), assert(item.last_saved)
  return held.metadata.resourceVersion ~= saved.metadata.resourceVersion
    and substance(held) ~= substance(saved)
end

return saving
