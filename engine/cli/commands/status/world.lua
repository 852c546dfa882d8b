-- For finlua status: one look at the cluster. It reads only what a rule asks for, and each thing once. What
-- cannot be read is noted in the cluster's problems, and stops nothing.

local Leases = require "commands.leases"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local holders = require "commands.status.holders"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"

local MOST_SCANS = 10 -- of every kind in one namespace
local MOST_GETS = 10 -- of Pods in one namespace, before they are listed

---What a scan has kept: the objects that are being deleted or have a finalizer or an owner.
---@class finlua.Contents
---@field targets finlua.Target[]
---@field others integer How many are neither being deleted nor have a finalizer.
---@field samples table<finlua.Kind, finlua.Target> One of those of each kind.
---@field unread finlua.Kind[]

---@class finlua.World
---@field follow fun(target: finlua.Target): finlua.Node Explains a deleted object; tree.lua sets it.
---@field nodes table<string, finlua.Node> What that has given, by UID.
local world = {}

local cache, entries, scan_count
local scans ---@type table<string, finlua.Contents> By namespace; "" is all that is in none.
local dependents ---@type table<string, finlua.Target[]> By the UID of their owner.
local everywhere ---@type finlua.Kind[]? Those that could not be read, once all kinds are scanned in all namespaces.

---Begins a look, and forgets the last.
function world.begin()
  world.nodes, cluster.unread = {}, json.array()
  cache, entries, scans, scan_count, dependents, everywhere = {}, {}, {}, 0, {}, nil
end

---Gives what `make` does with the further arguments, and calls that once for each id.
---@param id string
---@param make function
---@param ... any
---@return any ...
function world.once(id, make, ...)
  cache[id] = cache[id] or table.pack(make(...))
  return table.unpack(cache[id], 1, cache[id].n)
end

---The whole object; nil and true if it is known not to exist.
---@param resource string|finlua.Kind
---@param namespace string?
---@param name any
---@return finlua.Target?
---@return boolean? is_absent
function world.get(resource, namespace, name)
  local kind = type(resource) == "string" and kinds.find(resource) or resource
  local is_name = type(name) == "string" and name:find "^[^/%%]+$"
  if type(kind) ~= "table" or not is_name or kind.namespaced and (namespace or "") == "" then
    return nil
  end
  local id = ("get %s %s %s"):format(kind.name, kind.namespaced and namespace or "", name)
  return world.once(id, function()
    local client = kinds.client(kind, namespace, true)
    local ok, obj = pcall(client.get, client, name)
    if not ok then
      cluster.note_problem(kind.name, obj)
    end
    return ok and obj and { obj = obj, kind = kind, is_whole = true } or nil, ok and not obj
  end)
end

---@param target finlua.Target
---@return table # with an empty spec and status where it has none, or cannot be read
function world.whole(target)
  local found = target.is_whole and target
    or world.get(target.kind, target.obj:get_namespace(), target.obj:get_name())
  local obj = found and found.obj --[[@as table]] or {}
  return {
    spec = type(obj.spec) == "table" and obj.spec or {},
    status = type(obj.status) == "table" and obj.status or {},
  }
end

---nil if it cannot be read.
---@param resource string|finlua.Kind
---@param namespace string? All.
---@param is_whole boolean?
---@param options? finlua.SelectOptions
---@return finlua.Target[]?
function world.list(resource, namespace, is_whole, options)
  local kind = type(resource) == "string" and kinds.find(resource) or resource
  if type(kind) ~= "table" then
    return nil
  end
  local id = ("list %s %s %s %s"):format(kind.name, namespace, is_whole, json.encode(options or {}))
  return world.once(id, function()
    local client, found = kinds.client(kind, namespace, is_whole), {}
    command.progress("reading %s", kind.name)
    local ok, items = pcall(client.list, client, options)
    for i, obj in ipairs(ok and items or {}) do
      found[i] = { obj = obj, kind = kind, is_whole = is_whole }
    end
    if not ok then
      cluster.note_problem(kind.name, items)
    end
    return ok and found or nil
  end)
end

---As `world.whole`, but many Pods of a namespace cost one list.
---@param pod finlua.Target
---@return table
function world.whole_pod(pod)
  local namespace = pod.obj:get_namespace()
  local asked = world.once("pods asked " .. namespace, function()
    return { count = 0, by_uid = {} }
  end)
  asked.count = asked.count + 1
  for _, other in ipairs(asked.count == MOST_GETS and world.list("pods", namespace, true) or {}) do
    asked.by_uid[other.obj:get_uid()] = other
  end
  return world.whole(asked.by_uid[pod.obj:get_uid()] or pod)
end

---The kind that an owner reference or a message names.
---@param name any Such as "ReplicaSet".
---@param api_version any
---@return finlua.Kind?
function world.kind_named(name, api_version)
  local group = type(api_version) == "string" and (api_version:match "^(.*)/" or "")
  return list.find(world.once("kinds", cluster.kinds), function(kind)
    return kind.kind == name and kind.group == (group or kind.group)
  end)
end

---What `holders.describe` gives.
---@param target finlua.Target
---@return table
function world.entry(target)
  local id = target.tombstone and target.tombstone.name or target.obj:get_uid()
  entries[id] = entries[id] or holders.describe(target.obj)
  return entries[id]
end

---@return finlua.Leases
function world.leases()
  return world.once("leases", Leases.read)
end

---The shards that should serve the object's key: those of the running engines, or else of the stopped ones.
---@param target finlua.Target
---@param key string
---@return finlua.EngineLease[]
function world.engines_of(target, key)
  local runs = {}
  local all = list.filter(world.leases():having { key }, function(shard)
    local serves = Leases.covers(shard.claims[key], target.obj:get_namespace())
    runs[Leases.label(shard)] = runs[Leases.label(shard)] or serves and shard.is_live or nil
    return serves
  end)
  return list.filter(all, function(shard)
    return runs[Leases.label(shard)] or not next(runs)
  end)
end

---@param event table
---@return string
local function time_of(event)
  local series = type(event.series) == "table" and event.series or {}
  local at = type(event.lastTimestamp) == "string" and event.lastTimestamp or event.eventTime
  return series.lastObservedTime or type(at) == "string" and at or ""
end

---The object's Events, oldest first.
---@param target finlua.Target
---@return table[]
function world.events(target)
  local found, namespace = {}, target.obj:get_namespace()
  local options = { field_selector = "involvedObject.uid=" .. target.obj:get_uid() }

  -- A terminating namespace takes no more, so theirs are in "default". Few users may read those.
  local known = cluster.problems.events
  for _, place in ipairs { "default", namespace ~= "" and namespace ~= "default" and namespace or nil } do
    cluster.problems.events = known
    for _, event in ipairs(world.list("events", place, true, options) or {}) do
      found[#found + 1] = event.obj
    end
  end
  table.sort(found, function(a, b)
    return time_of(a) < time_of(b)
  end)
  return found
end

---@param namespace string
---@return finlua.Contents
local function scan_of(namespace)
  scans[namespace] = scans[namespace] or { targets = {}, others = 0, samples = {}, unread = {} }
  return scans[namespace]
end

---Reads every object of these kinds, and keeps what the rules need of each.
---@param wanted finlua.Kind[]
---@param namespaces string[] All if empty.
---@param is_asked boolean? Only then does what cannot be read fail the command.
---@param visit? fun(target: finlua.Target)
---@return finlua.Kind[] # those that could not be read
local function scan(wanted, namespaces, is_asked, visit)
  return cluster.each(wanted, namespaces, function(target)
    local metadata, kind = target.obj.metadata, target.kind
    local contents = scan_of(metadata.namespace or "")
    if metadata.deletionTimestamp or metadata.finalizers then
      table.insert(contents.targets, target)
    else
      contents.others, contents.samples[kind] = contents.others + 1, target
      metadata.managedFields, metadata.annotations = nil, nil
    end
    for _, owner in ipairs(metadata.ownerReferences or {}) do
      dependents[owner.uid] = list.extend(dependents[owner.uid] or {}, { target })
    end
    if visit then
      visit(target)
    end
  end, not is_asked)
end

---Reads all that the command's `-n` reaches, so that no rule has to scan again.
---@param visit fun(target: finlua.Target)
---@return finlua.Kind[] # those that could not be read
function world.scan_all(visit)
  cluster.note_hidden_kinds()
  local unread = scan(cluster.kinds_in_reach(), command.namespaces, true, visit)
  for _, namespace in ipairs(command.namespaces) do
    scan_of(namespace).unread = unread
  end
  everywhere = #command.namespaces == 0 and unread or nil
  return unread
end

---What is in a namespace; nil once too many have been scanned.
---@param namespace string
---@param is_asked? boolean
---@return finlua.Contents?
function world.contents(namespace, is_asked)
  if everywhere then
    scan_of(namespace).unread = everywhere
  elseif not scans[namespace] and (is_asked or scan_count < MOST_SCANS) then
    local contents = scan_of(namespace)
    scan_count = scan_count + 1
    contents.unread = scan(cluster.kinds(namespace ~= ""), { namespace }, is_asked)
  end
  return scans[namespace]
end

---The objects that have this owner. It looks in the `likely` resource first, and further only if that has none.
---@param owner finlua.Target
---@param likely string?
---@return finlua.Target[]
function world.dependents_of(owner, likely)
  local uid, namespace = owner.obj:get_uid(), owner.obj:get_namespace()
  if likely and not everywhere and not scans[namespace] then
    local found = {}
    for _, target in ipairs(world.list(likely, namespace) or {}) do
      found[#found + 1] = target.obj:is_owned_by(owner.obj) and target or nil
    end
    if found[1] then
      return found
    end
  end
  if namespace == "" and not everywhere then
    scans, dependents = {}, {}
    everywhere = scan(cluster.kinds(), {})
  end
  world.contents(namespace)
  return dependents[uid] or {}
end

return world
