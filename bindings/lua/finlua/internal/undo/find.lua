-- For finlua restore: what has been deleted and could come back. It changes nothing.

local Home = require "finlua.internal.home"
local Site = require "finlua.internal.undo.site"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local list = require "finlua.internal.list"
local time = require "finlua.time"

---One deleted object.
---@class finlua.Deleted
---@field obj finlua.Object Its metadata.
---@field kind finlua.Kind
---@field tombstones finlua.Tombstone[]
---@field held? finlua.Object The object itself, while keys still hold it.
---@field last_saved? finlua.Object What `held` was when its tombstones were written.
---@field namesake? finlua.Object
---@field operand? string The word that names it alone.
---@field is_protected? boolean It is only held for the cleanups of others.
---@field id string
---@field is_copy boolean It comes back as one.
---@field keys string[] Those that it comes back with.
---@field action? "create"|"finish"|"onto"|"cancel" nil if it is left as it is.
---@field why? string Why it is left, or has failed.
---@field is_apart? boolean Leaving it is no failure, unless it is named.
---@field notes string[]
---@field dependents? table[] As its tombstone has them.
---@field created? finlua.Object What has its id now.
---@field is_done? boolean
---@field was_held? boolean When the command began.
---@field stays? boolean It is protected, and has not gone, since others need it.
---@field servings? finlua.Serving[] The engines that have its tombstones.
---@field saved? table The whole object, while it is being created.
---@field origins? string[] For a Namespace, the other UIDs that it has had.

---@class finlua.Found
---@field deleted finlua.Deleted[] By namespace, kind and name.
---@field holders table<string, finlua.Object[]> By namespace and key, the objects that have that key.
---@field counts table<string, integer> By Site.collection, how many objects there are.
---@field missing string[] The words of the command line that name nothing.

---@return number
local function since()
  local given = command.options.since
  local ok, seconds = pcall(time.duration, given or "")
  return not given and math.huge
    or ok and seconds
    or command.refuse("--since needs a time such as 30m, 12h or 2d, and not %q", given)
end

---@param keys string[]
---@return string? key The one that the first derived key is derived from.
local function protector(keys)
  for _, key in ipairs(keys) do
    if key:sub(1, #Site.PROTECTED) == Site.PROTECTED then
      return key:sub(#Site.PROTECTED + 1)
    end
  end
  return nil
end

---@param site finlua.Site
---@param item finlua.Deleted
local function name_keys(site, item)
  local keys = {}
  for _, tombstone in ipairs(item.tombstones) do
    list.include(keys, { tombstone.header.key })
  end
  for _, key in ipairs(item.held and item.held:get_finalizers() or {}) do
    list.include(keys, { site:serving(key, item.kind)[1] and key or nil })
  end
  item.keys = list.filter(keys, function(key)
    return not protector { key }
  end)
  item.is_protected = not item.keys[1] and protector(keys) ~= nil or nil
  return keys
end

---What `protects` holds comes back with the objects of its key and namespace.
---@param all { item: finlua.Deleted, key: string, is_picked: boolean }[]
---@param chosen finlua.Deleted[]
local function add_protected(all, chosen)
  local wanted = {}
  for _, item in ipairs(chosen) do
    for _, key in ipairs(item.keys) do
      wanted[item.obj:get_namespace() .. " " .. key] = true
    end
  end
  for _, entry in ipairs(all) do
    local item = entry.item
    if
      wanted[item.obj:get_namespace() .. " " .. entry.key]
      or item.tombstones[1] and entry.is_picked
    then
      table.insert(chosen, item)
    end
  end
end

---@param site finlua.Site
---@return finlua.Found
return function(site)
  local by_uid, by_place, holders, seen, age = {}, {}, {}, {}, since()
  local counts = {}

  ---@param obj finlua.Object
  ---@param kind finlua.Kind
  ---@return finlua.Deleted
  local function item_for(obj, kind)
    local uid = obj:get_uid()
    by_uid[uid] = by_uid[uid] or { obj = obj, kind = kind, tombstones = {}, notes = {} }
    return by_uid[uid]
  end

  -- The objects come first: one that an engine lets go meanwhile is then among the tombstones.
  cluster.each(site:kinds(true), command.namespaces, function(target)
    local obj, is_ours = target.obj, false
    local collection = Site.collection(target.kind, obj)
    obj.metadata.managedFields, counts[collection] = nil, (counts[collection] or 0) + 1
    by_place[Site.place(target.kind, obj)] = obj
    for _, key in ipairs(obj.metadata.finalizers or {}) do
      local group = obj:get_namespace() .. " " .. key
      holders[group] = list.extend(holders[group] or {}, { obj })
      is_ours = is_ours
        or obj.metadata.deletionTimestamp and site:serving(key, target.kind)[1] ~= nil
    end
    if is_ours then
      item_for(obj, target.kind).held = obj
    end
  end)
  for _, home in ipairs(site.homes) do
    local function is_near(tombstone)
      local namespace = tombstone.obj.metadata.namespace
      return not namespace or not command.namespaces[1] or list.has(command.namespaces, namespace)
    end
    for _, tombstone in ipairs(home:try_tombstones(is_near, site.doubts[home] ~= nil)) do
      local kind = Home.kind_of(tombstone)
      local item = item_for(tombstone.obj, kind)
      item.obj, seen[kind.name] = tombstone.obj, kind
      table.insert(item.tombstones, tombstone)
    end
  end

  local kinds_seen, chosen, protected, found = {}, {}, {}, {}
  for _, kind in pairs(seen) do
    kinds_seen[#kinds_seen + 1] = kind
  end
  Site.check_operands(kinds_seen)
  for _, item in pairs(by_uid) do
    local there = by_place[Site.place(item.kind, item.obj)]
    local is_picked, operand = Site.picks(item.kind, item.obj)
    local keys = name_keys(site, item)
    item.held = there and there:get_uid() == item.obj:get_uid() and there or nil
    item.namesake, item.operand = not item.held and there or nil, operand
    is_picked = is_picked and (time.deletion_age(item.obj) or 0) <= age
    if item.is_protected and not operand then
      table.insert(protected, { item = item, key = protector(keys), is_picked = is_picked })
    elseif is_picked then
      found[operand or ""], chosen[#chosen + 1] = true, item
    end
  end
  add_protected(protected, chosen)

  local order = {}
  for _, item in ipairs(chosen) do
    order[item] =
      table.concat({ item.obj:get_namespace(), check.label(item.obj), item.obj:get_uid() }, " ")
  end
  table.sort(chosen, function(a, b)
    return order[a] < order[b]
  end)
  return { deleted = chosen, holders = holders, counts = counts, missing = Site.unfound(found) }
end
