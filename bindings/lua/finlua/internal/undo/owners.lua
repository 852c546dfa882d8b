-- For finlua restore: owner references, of the restored objects and to them.

---@type finlua.native
local native = ...
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"

local owners = {}

---An object that had a reference to a deleted one.
---@alias finlua.Dependent { resource: string, namespace: string, name: string, uid: string, reference: finlua.OwnerReference }

---@param kind finlua.Kind
---@param obj finlua.Object
---@param fields table
---@return finlua.BatchRequest
function owners.request(kind, obj, fields)
  fields.resource, fields.namespace = kinds.full_name(kind), obj.metadata.namespace
  fields.name = fields.verb ~= "create" and obj.metadata.name or nil
  return fields
end

---By the UID that a reference has: the deleted object that this run restores; or else the UID of the living
---owner, which is another if an earlier run has restored it; or false for one that is gone.
---@type table<string, finlua.Deleted|string|false>
local fates = {}

---@param wanted { item: finlua.Deleted, reference: finlua.OwnerReference }[]
local function look_up(wanted)
  batch.each(wanted, function(entry)
    local reference = entry.reference
    local group = reference.apiVersion:match "^(.*)/" or ""
    local resource = native.resource_name { group = group, resource = reference.kind }
    local kind = kinds.find(resource)
    local namespace = (not kind or kind.namespaced) and entry.item.obj.metadata.namespace or nil
    return { resource = resource, namespace = namespace, name = reference.name, metadata_only = true }
  end, function(entry, owner, failure)
    local uid = entry.reference.uid
    local is_same = owner ~= nil
      and (
        owner.metadata.uid == uid
        or list.has((native.origins(owner) or {}).from, uid)
        or native.identity(owner, {}, "").id == uid
      )
    if failure and not failure.is_absent and failure.reason ~= "UnknownResource" then
      fates[uid] = nil
    else
      fates[uid] = is_same and not owner.metadata.deletionTimestamp and owner.metadata.uid
    end
  end)
end

---@param item finlua.Deleted
---@param left table<string, true> The UIDs of the deleted objects that this run leaves as they are.
local function judge_references(item, left)
  for _, reference in ipairs(item.obj:get_owner_references()) do
    local fate, label = fates[reference.uid], reference.kind .. " " .. reference.name
    if fate == nil then
      item.action, item.why = nil, ("its owner %s cannot be read"):format(label)
    elseif fate == reference.uid and reference.controller and not item.operand then
      item.action, item.is_apart = nil, true
      item.why = ("its controller %s lives, and may make its own; name it to restore it"):format(
        label
      )
    elseif not fate and left[reference.uid] and not item.operand then
      item.action = nil
      item.why = ("restore its owner %s first, or name it to drop that reference"):format(label)
    elseif not fate then
      table.insert(item.notes, ("its owner %s is gone, so that reference is dropped"):format(label))
    end
  end
end

---Finds out what has become of the owners of those that are to be created.
---@param deleted finlua.Deleted[]
function owners.judge(deleted)
  local wanted, left = {}, {}
  for _, item in ipairs(deleted) do
    left[item.obj:get_uid()] = not item.action or nil
    fates[item.obj:get_uid()] = item.action and item.action ~= "cancel" and item or nil
  end
  for _, item in ipairs(deleted) do
    for _, reference in ipairs(item.action == "create" and item.obj:get_owner_references() or {}) do
      if fates[reference.uid] == nil then
        fates[reference.uid], wanted[#wanted + 1] = false, { item = item, reference = reference }
      end
    end
  end
  look_up(wanted)
  for _, item in ipairs(deleted) do
    if item.action == "create" then
      judge_references(item, left)
    end
  end
end

---The items in rounds, each after those of its owners. Owners in a circle go together.
---@param items finlua.Deleted[]
---@return finlua.Deleted[][]
function owners.rounds(items)
  local rounds, waiting = {}, {}
  for _, item in ipairs(items) do
    waiting[item] = true
  end
  while items[1] do
    local round, later = {}, {}
    for _, item in ipairs(items) do
      local waits = list.find(item.obj:get_owner_references(), function(reference)
        return waiting[fates[reference.uid] or false]
      end)
      table.insert(waits and later or round, item)
    end
    rounds[#rounds + 1], items = round[1] and round or later, round[1] and later or {}
    for _, item in ipairs(round) do
      waiting[item] = nil
    end
  end
  return rounds
end

---Points the references of an object that is about to be created at the owners as they are now.
---@param obj table
---@return string? why It must wait for an owner.
function owners.repoint(obj)
  local kept = {}
  for _, reference in ipairs(obj.metadata.ownerReferences or {}) do
    local fate = fates[reference.uid]
    if type(fate) == "table" and not fate.created and fate.why then
      return ("its owner %s was not restored"):format(check.label(fate.obj))
    end
    reference.uid = type(fate) == "table" and fate.created and fate.created:get_uid()
      or type(fate) == "string" and fate
      or nil
    kept[#kept + 1] = reference.uid and reference or nil
  end
  obj.metadata.ownerReferences = kept[1] and kept
  return nil
end

---Gives each held object the `dependents` that point at it now.
---@param items finlua.Deleted[]
---@return boolean is_complete Every kind could be read.
function owners.find_dependents(items)
  local by_uid, namespaces, is_everywhere = {}, {}, false
  for _, item in ipairs(items) do
    by_uid[item.obj:get_uid()], item.dependents = item, json.array()
    is_everywhere = is_everywhere or not item.kind.namespaced
    list.include(namespaces, { item.obj.metadata.namespace })
  end
  local wanted = items[1] and cluster.kinds(not is_everywhere or nil) or {}
  local lists, is_complete = {}, true
  for _, kind in ipairs(wanted) do
    for _, namespace in ipairs(is_everywhere and { false } or namespaces) do
      lists[#lists + 1] = { kind = kind, namespace = namespace or nil }
    end
  end
  local function visit(target)
    local metadata = target.obj.metadata
    for _, reference in ipairs(metadata.ownerReferences or {}) do
      table.insert(by_uid[reference.uid] and by_uid[reference.uid].dependents or {}, {
        resource = kinds.full_name(target.kind),
        namespace = metadata.namespace or "",
        name = metadata.name,
        uid = metadata.uid,
        reference = reference,
      })
    end
  end
  batch.map(lists, function(one)
    local unread = cluster.each({ one.kind }, { one.namespace }, visit, true)
    is_complete = is_complete and not unread[1]
  end)
  for _, item in ipairs(items) do
    table.sort(item.dependents, function(a, b)
      return a.uid < b.uid
    end)
  end
  if not is_complete then
    command.warn "dependents of the kinds that cannot be read are kept, but lose their owner"
  end
  return is_complete
end

---@param entries table[]
local function read_dependents(entries)
  batch.each(entries, function(entry)
    local at = entry.dependent
    return { resource = at.resource, namespace = at.namespace, name = at.name, metadata_only = true }
  end, function(entry, reply, failure)
    entry.metadata = reply and reply.metadata.uid == entry.dependent.uid and reply.metadata
    if failure and not failure.is_absent then
      entry.item.why = ("cannot read its dependent %s: %s"):format(
        entry.dependent.name,
        failure.message
      )
    end
  end)
end

---Points the dependents that its tombstone records at what each item has become.
---@param items finlua.Deleted[]
function owners.give_back(items)
  local entries = {}
  for _, item in ipairs(items) do
    for _, dependent in ipairs(item.dependents or {}) do
      entries[#entries + 1] = { item = item, dependent = dependent }
    end
  end
  read_dependents(entries)
  batch.guarded(entries, function(entry)
    local at, metadata, uid = entry.dependent, entry.metadata, entry.item.created:get_uid()
    if not metadata or metadata.deletionTimestamp then
      return nil
    end
    local references = list.filter(metadata.ownerReferences or {}, function(reference)
      return reference.uid ~= uid and reference.uid ~= entry.item.obj:get_uid()
    end)
    local own = check.merged(at.reference, { uid = uid, name = entry.item.created:get_name() })
    if
      own.controller
      and native.object({ metadata = { ownerReferences = json.array(references) } }):get_controller()
    then
      return table.insert(entry.item.notes, ("%s has another controller by now"):format(at.name))
    end
    local patch = { resourceVersion = metadata.resourceVersion }
    patch.ownerReferences = list.extend(references, { own })
    local request =
      { verb = "patch", resource = at.resource, namespace = at.namespace, name = at.name }
    return check.merged(request, { body = { metadata = patch }, metadata_only = true })
  end, function(entry, _, failure)
    if failure and not failure.is_absent then
      local text = "its dependent %s cannot be given back: %s"
      entry.item.why = text:format(entry.dependent.name, failure.message)
    end
  end, read_dependents)
end

return owners
