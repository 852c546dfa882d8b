-- For finlua sweep and a running engine's inventories: which entries are orphans.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local kube = require "finlua.kube"
local list = require "finlua.internal.list"
local log = require "finlua.log"

local compare = {}

---@param obj finlua.Object
---@return string
local function place_of(obj)
  return obj:get_namespace() .. "/" .. obj:get_name()
end

---With `-n`, those in its namespaces; and each only once.
---@param all finlua.SweepEntry[]
---@return finlua.SweepEntry[]
function compare.in_reach(all)
  local found, seen, is_named = {}, {}, {}
  for _, name in ipairs(command.namespaces) do
    is_named[name] = true
  end
  for _, entry in ipairs(all) do
    local obj = entry.object
    local id = entry.key .. " " .. json.encode(obj)
    local is_near = not next(is_named) or not entry.kind.namespaced or is_named[obj:get_namespace()]
    found[#found + 1], seen[id] = is_near and not seen[id] and entry or nil, true
  end
  return found
end

---The names and ids that have a tombstone, in `--own-namespace` or else anywhere. They are read after the
---objects, since an object goes only once its tombstone is saved.
---@return table<string, true>
local function find_kept()
  local home, kept =
    command.is_offline and native.offline_home or command.options["own-namespace"], {}
  if command.is_daemon and not home then
    return kept -- an engine with no home has no tombstones
  end
  local secrets = kube.metadata "secrets.v1."
  local ok, err = pcall(function()
    for secret in
      (home and secrets:namespace(home) or secrets):each { selector = native.tombstone_selector }
    do
      local is_read, tombstone = pcall(Home.open, Home.new(secret:get_namespace()), secret)
      if is_read then
        kept[Home.kind_of(tombstone).name .. " " .. place_of(tombstone.obj):lower()] = true
        kept[tombstone.obj:get_uid()], kept[native.identity(tombstone.obj, {}, "").id] = true, true
      end
    end
  end)
  local is_soft = list.find(command.finalizers, function(finalizer)
    return (finalizer.soft_delete or 0) > 0
  end)
  if not ok and (is_soft or type(err) ~= "table" or err.code ~= 403) then
    command.fail(
      "cannot read the tombstones, which are no orphans; name the engine's home with --own-namespace: %s",
      type(err) == "table" and err.message or err
    )
  end
  return kept
end

---The objects are listed after the inventory, so one that is made meanwhile is never taken for gone. Nor is
---one whose UID exists under another name, as after a slip in editing the list, or whose name exists in
---small letters, since many services ignore case.
---@param all finlua.SweepEntry[]
---@return finlua.SweepEntry[] orphans
---@return table[] namesakes
function compare.orphans(all)
  local wanted, uids, orphans, namesakes = {}, {}, {}, json.array()
  local is_live, id_of = {}, {}
  for _, entry in ipairs(all) do
    wanted[#wanted + 1] = not uids[entry.kind.name] and entry.kind or nil
    uids[entry.kind.name] = uids[entry.kind.name] or {}
    uids[entry.kind.name][place_of(entry.object)] = false
    uids[entry.kind.name][place_of(entry.object):lower()] = false
    is_live[entry.object:get_uid()] = false
  end
  for _, kind in ipairs(wanted) do
    local by_place, count = uids[kind.name], 0
    for _, namespace in ipairs(kinds.scopes(kind, command.namespaces)) do
      for obj in kinds.client(kind, namespace):each() do
        local id = obj.metadata.annotations and native.identity(obj, {}, "").id or obj:get_uid()
        by_place[place_of(obj)] = by_place[place_of(obj)] ~= nil and obj:get_uid() or nil
        id_of[obj:get_uid()] = by_place[place_of(obj)] and id
        is_live[obj:get_uid()] = is_live[obj:get_uid()] ~= nil or nil
        is_live[id] = is_live[id] ~= nil or nil
        count = count + 1
        command.progress("reading %s: %d", kind.name, count)
      end
    end
  end
  local is_kept = all[1] and find_kept() or {}
  for _, entry in ipairs(all) do
    local uid = uids[entry.kind.name][place_of(entry.object)]
    local id = native.identity(entry.object, {}, "").id
    if
      not uid and (is_kept[entry.kind.name .. " " .. place_of(entry.object):lower()] or is_kept[id])
    then
      log.debug(check.label(entry.object), "is left out: it has a tombstone")
    elseif not uid and id ~= entry.object:get_uid() then
      command.warn(
        "%s is left out: it is a copy, whose data may be another's",
        check.label(entry.object)
      )
    elseif not uid and is_live[entry.object:get_uid()] then
      local why = "its UID is that of an object with another name"
      command.warn("%s is left out: %s", check.label(entry.object), why)
    elseif not uid and uids[entry.kind.name][place_of(entry.object):lower()] then
      command.warn("%s is left out: that name exists in small letters", check.label(entry.object))
    elseif not uid then
      orphans[#orphans + 1] = entry
    elseif (entry.object.metadata.uid or uid) ~= uid and id ~= id_of[uid] then
      namesakes[#namesakes + 1] = { key = entry.key, object = entry.object, uid = uid }
    end
  end
  return orphans, namesakes
end

return compare
