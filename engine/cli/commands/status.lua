-- finlua status

---@type finlua.native
local native = ...
local Reason = require "commands.status.reason"
local backends = require "commands.status.backends"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local evidence = require "commands.status.evidence"
local find_engines = require "commands.status.engines"
local find_inventories = require "commands.status.inventories"
local holders = require "commands.status.holders"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"
local node = require "commands.status.node"
local print_table = require "commands.status.table"
local render = require "commands.status.render"
local shape_tree = require "commands.status.tree"
local time = require "finlua.time"
local tombstones = require "commands.status.tombstones"
local world = require "commands.status.world"

local MOST_WITH_EVENTS = 50 -- of a namespace's contents
local WATCH_SECONDS = 2

-- Operands that are scripts have been loaded.
local names_objects = command.operands[1] and not command.finalizers[1]

---Adds to a Namespace's entry what is left in it, and what its controller says.
---@param namespace finlua.Target
local function look_inside(namespace)
  local entry = world.entry(namespace)
  local contents = assert(world.contents(entry.name, true))
  entry.contents, entry.conditions, entry.others = json.array(), json.array(), contents.others
  for i, target in ipairs(contents.targets) do
    entry.contents[i] = world.entry(target)
    if i <= MOST_WITH_EVENTS and command.options.output then
      holders.add_events(entry.contents[i], world.events(target))
    end
  end
  for _, condition in ipairs(evidence.conditions(world.whole(namespace).status)) do
    entry.conditions[#entry.conditions + 1] = condition.status == "True" and condition.message or nil
  end
end

---@param may_be_gone boolean
---@return table[] entries
---@return finlua.Node[] roots
local function explain(may_be_gone)
  local entries, roots = json.array(), {}
  for _, operand in ipairs(command.operands) do
    local is_served = kinds.find(operand:match "^[^/]*")
    local target = is_served and cluster.get(operand)
    local has_tombstone = not (target and target.obj:is_deleting())
      and tombstones.add_named(operand, entries, roots)
    if not is_served and not has_tombstone then
      target = cluster.get(operand) -- which says what is wrong with the name
    end
    if target then
      local obj, kind = target.obj, target.kind
      entries[#entries + 1] = world.entry(target)
      holders.add_events(world.entry(target), world.events(target))
      if kind.name == "namespaces" and obj:is_deleting() then
        look_inside(target)
      end
      local keys = table.concat(obj:get_finalizers(), ", ")
      local live = "it is not being deleted" .. (keys ~= "" and "; it has " .. keys or "")
      roots[#roots + 1] = (obj:is_deleting() or holders.is_deselected(obj)) and world.follow(target)
        or node.of(target, Reason.new("live", live))
    elseif not (may_be_gone or has_tombstone) then
      command.refuse("there is no %s, and no such script", operand)
    end
  end
  return entries, roots
end

---@return finlua.Kind[]
local function kinds_of_scripts()
  local resources = {}
  for _, finalizer in ipairs(command.finalizers) do
    list.extend(resources, finalizer.resources)
  end
  return kinds.of(resources, function(name, why)
    table.insert(cluster.unread, name)
    cluster.note_problem(name, why)
  end)
end

---@return table[] entries
---@return finlua.Node[] roots
local function find_deleted()
  local deleted, entries, nodes = {}, json.array(), {}

  ---@param target finlua.Target
  local function visit(target)
    local is_due = target.obj.metadata.deletionTimestamp or holders.is_deselected(target.obj)
    deleted[#deleted + 1] = is_due and { target, world.entry(target) } or nil
  end
  local unread = command.finalizers[1]
      and cluster.each(kinds_of_scripts(), command.namespaces, visit)
    or world.scan_all(visit)
  table.sort(deleted, function(a, b)
    local left, right =
      a[2].seconds or a[2].deselectedSeconds, b[2].seconds or b[2].deselectedSeconds
    return left > right or left == right and a[2].uid < b[2].uid
  end)

  -- Nobody asked about the Namespaces of -n, so it is no problem if they may not be read.
  for _, name in ipairs(command.finalizers[1] and {} or command.namespaces) do
    local namespace = world.get("namespaces", nil, name)
    cluster.problems.namespaces = nil
    nodes[#nodes + 1] = namespace and namespace.obj:is_deleting() and world.follow(namespace) or nil
  end
  for i, pair in ipairs(deleted) do
    entries[i], nodes[#nodes + 1] = pair[2], world.follow(pair[1])
  end
  local roots = node.roots(nodes)
  for _, kind in ipairs(roots[1] and {} or unread) do
    roots[#roots + 1] = backends.dead_conversion(kind)
  end
  return entries, roots
end

---The pauses that are on, each with how many of these objects wait for it.
---@param entries table[]
---@return table[]
local function find_pauses(entries)
  local active = world.leases():active(nil, world.leases().given) --[[@as table[] ]]
  for _, pause in ipairs(active) do
    local names = world.leases():names(pause.key)
    pause.waiting, pause.asked = 0, nil
    for _, outer in ipairs(entries) do
      for _, entry in ipairs(outer.contents or { outer }) do
        local waits = false
        for _, holder in ipairs(entry.finalizers or {}) do
          waits = waits
            or (entry.deleting or holder.deselectedSeconds) and list.has(names, holder.key)
        end
        pause.waiting = pause.waiting + (waits and 1 or 0)
        pause.deselected = waits and not entry.deleting and (pause.deselected or 0) + 1
          or pause.deselected
      end
    end
  end
  return json.array(list.filter(active, function(pause)
    return pause.waiting > 0 or not names_objects
  end))
end

---@param may_be_gone boolean
---@return table # as its JSON has it
local function look(may_be_gone)
  world.begin()
  local find = names_objects and explain or find_deleted --[[@as function]]
  local entries, roots = find(may_be_gone)
  local waiting = names_objects and json.array() or tombstones.add_due(entries, roots)
  return {
    objects = entries,
    tombstones = waiting,
    tree = shape_tree(roots),
    pauses = find_pauses(entries),
    engines = find_engines(world.leases()),
    inventories = names_objects and json.array() or find_inventories(world.leases()),
    unread = cluster.unread,
    problems = check.merged(cluster.problems),
  }
end

---@param report table
local function show(report)
  local format = command.options.output or "tree"
  if format == "json" then
    return command.report(report, {})
  end
  for _, line in ipairs(render(report, format == "tree" and report.tree or {})) do
    print(line)
  end
  if format == "table" and report.objects[1] then
    print_table(report.objects)
  elseif format == "table" or not report.tree[1] then
    command.info("nothing %sis being deleted", report.unread[1] and "that could be read " or "")
  end
end

---Shows it again whenever more than the times has changed, until the named objects are gone. It looks less
---often where a look takes long.
local function watch()
  local last
  repeat
    local started = time.now()
    local report = look(last ~= nil)
    local shown = table.concat(render(report, report.tree), "\n"):gsub("%d+[smhd]%f[%W]", "")
    if shown ~= last or native.is_terminal then
      if native.is_terminal or last and command.options.output ~= "json" then
        print(native.is_terminal and "\27[H\27[2J" or "")
      end
      show(report)
      cluster.tell_problems()
    end
    last = shown
    local is_over = names_objects and not report.objects[1]
    time.sleep(is_over and 0 or math.max(WATCH_SECONDS, 4 * (time.now() - started)))
  until is_over
end

return function()
  if command.options.watch then
    return watch()
  end
  show(look(false))
  cluster.check_read()
end
