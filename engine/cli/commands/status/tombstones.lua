-- For finlua status: the tombstones. Those whose time is up are explained as held objects are.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local Reason = require "commands.status.reason"
local command = require "finlua.internal.command"
local explain_own = require "commands.status.rules.own"
local json = require "finlua.json"
local judge = require "finlua.internal.undo.judge"
local list = require "finlua.internal.list"
local node = require "commands.status.node"
local world = require "commands.status.world"

local tombstones = {}

---Few users may read a home, and nobody has asked for its tombstones, so one that cannot be read has none.
---@param wanted fun(obj: finlua.Object, kind: finlua.Kind, is_in_reach: boolean): any
---@return finlua.Target[]
local function read(wanted)
  local found = {}
  for _, name in ipairs(world.leases():record_homes()) do
    for _, tombstone in ipairs(Home.new(name):try_tombstones(nil, true)) do
      local obj, kind = tombstone.obj, Home.kind_of(tombstone)
      local namespace = obj.metadata.namespace
      local is_near = not command.namespaces[1] or list.has(command.namespaces, namespace)
      obj.metadata.finalizers = { tombstone.header.key }
      found[#found + 1] = wanted(obj, kind, is_near)
          and { obj = obj, kind = kind, tombstone = tombstone }
        or nil
    end
  end
  return found
end

---@param target finlua.Target
---@return number # negative once its time is up
local function seconds_left(target)
  return world.leases():time_due(assert(target.tombstone)) - native.cluster_now()
end

---@param target finlua.Target
---@return boolean
local function is_marked(target)
  local names = target.obj:get_finalizers()
  return (
    native.marked(target.obj, names, "approved") or native.marked(target.obj, names, "restoring")
  ) ~= nil
end

---@param target finlua.Target
---@return table entry
---@return finlua.Node
local function explain(target)
  local entry, tombstone = world.entry(target), assert(target.tombstone)
  local holder, left = entry.finalizers[1], seconds_left(target)
  local reason
  if native.marked(target.obj, { holder.key }, "restoring") then
    holder.outcome, holder.hold, holder.message = "waiting", "restore", "a restore has begun on it"
  end
  if left > 0 and not holder.outcome and not is_marked(target) then
    reason = Reason.new("soft-deleted", "its cleanup is due in " .. command.age(left))
    if judge.is_repeated(target.kind) then
      reason:suggest(
        "restore",
        { target = target, to = "To bring it back", home = tombstone.home.name }
      )
    end
  else
    reason = assert(explain_own(target, holder))
  end
  reason.key = holder.key
  reason:seen("it has the tombstone %s/%s", tombstone.home.name, tombstone.name)
  entry.tombstone, holder.ours = tombstone.home.name .. "/" .. tombstone.name, true
  local found = node.of(target, reason)
  found.seconds = entry.seconds
  world.nodes[entry.uid] = world.nodes[entry.uid] or found
  return entry, found
end

---Adds the tombstones of the object that KIND/NAME names.
---@param operand string
---@param entries table[]
---@param roots finlua.Node[]
---@return boolean # whether it has any
function tombstones.add_named(operand, entries, roots)
  local word, name = operand:match "^([^/]+)/([^/]+)$"
  local found = word
      and read(function(obj, kind, is_near)
        return obj:get_name() == name
          and (is_near or not kind.namespaced)
          and Home.names_kind(word, kind)
      end)
    or {}
  for _, target in ipairs(found) do
    entries[#entries + 1], roots[#roots + 1] = explain(target)
  end
  return found[1] ~= nil
end

---Adds those whose time is up.
---@param entries table[]
---@param roots finlua.Node[]
---@return { home: string, key: string, count: integer, dueSeconds: integer }[] # the others, by home and key
function tombstones.add_due(entries, roots)
  local waiting, by_key = json.array(), {}
  for _, target in
    ipairs(read(function(obj, _, is_near)
      return is_near
        and (not command.finalizers[1] or command.registrations[obj:get_finalizers()[1]])
    end))
  do
    local left, tombstone = math.ceil(seconds_left(target)), assert(target.tombstone)
    local home, key = tombstone.home.name, tombstone.header.key
    local id = home .. " " .. key
    if left <= 0 or is_marked(target) or native.held(target.obj, { key }) then
      entries[#entries + 1], roots[#roots + 1] = explain(target)
    elseif by_key[id] then
      by_key[id].count, by_key[id].dueSeconds =
        by_key[id].count + 1, math.min(by_key[id].dueSeconds, left)
    else
      by_key[id] = { home = home, key = key, count = 1, dueSeconds = left }
      waiting[#waiting + 1] = by_key[id]
    end
  end
  return waiting
end

return tombstones
