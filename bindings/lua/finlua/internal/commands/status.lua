-- finlua status

local World = require "finlua.internal.commands.status.world"
local backends = require "finlua.internal.commands.status.backends"
local check = require "finlua.internal.check"
local evidence = require "finlua.internal.commands.status.evidence"
local holders = require "finlua.internal.commands.status.holders"
local json = require "finlua.json"
local log = require "finlua.log"
local node = require "finlua.internal.commands.status.node"
local pauses = require "finlua.internal.commands.pauses"
local print_table = require "finlua.internal.commands.status.table"
local render = require "finlua.internal.commands.status.render"
local shared = require "finlua.internal.commands.shared"
local time = require "finlua.time"
local tree = require "finlua.internal.commands.status.tree"

local MOST_WITH_EVENTS = 50 -- of a namespace's contents
local WATCH_SECONDS = 2

---Adds to a Namespace's entry what is left in it, and what its controller says.
---@param world finlua.World
---@param namespace finlua.Target
local function look_inside(world, namespace)
  local entry = world:entry(namespace)
  local contents = assert(world:contents(entry.name, true))
  entry.contents, entry.conditions, entry.others = json.array(), json.array(), 0
  for i, target in ipairs(contents.targets) do
    entry.contents[i] = world:entry(target)
    if i <= MOST_WITH_EVENTS and world.command.options.output then
      holders.add_events(entry.contents[i], world:events(target))
    end
  end
  for _, count in pairs(contents.others) do
    entry.others = entry.others + count
  end
  for _, condition in ipairs(evidence.conditions(world:whole(namespace).status)) do
    entry.conditions[#entry.conditions + 1] = condition.status == "True" and condition.message or nil
  end
end

---@param world finlua.World
---@param may_be_gone boolean
---@return table[] entries
---@return finlua.Node[] roots
local function explain(world, may_be_gone)
  local entries, roots = json.array(), {}
  for _, operand in ipairs(world.command.operands) do
    local obj, kind = shared.get(world.command, operand)
    if obj then
      local target = { obj = obj, kind = kind }
      entries[#entries + 1] = world:entry(target)
      holders.add_events(world:entry(target), world:events(target))
      if kind.name == "namespaces" and obj:is_deleting() then
        look_inside(world, target)
      end
      local keys = table.concat(obj:get_finalizers(), ", ")
      roots[#roots + 1] = obj:is_deleting() and world.follow(target)
        or node.of(target, {
          cause = "live",
          message = "it is not being deleted" .. (keys ~= "" and "; it has " .. keys or ""),
        })
    elseif not may_be_gone then
      shared.refuse("there is no %s, and no such script", operand)
    end
  end
  return entries, roots
end

---@param command finlua.Command
---@return finlua.Kind[]
local function kinds_of_scripts(command)
  local kinds, seen = {}, {}
  for _, finalizer in ipairs(command.finalizers) do
    for _, name in ipairs(finalizer.resources) do
      local kind = shared.find(name)
      if not kind then
        table.insert(command.unread, name)
      elseif not seen[kind.name] then
        kinds[#kinds + 1], seen[kind.name] = kind, true
      end
    end
  end
  return kinds
end

---@param world finlua.World
---@return table[] entries
---@return finlua.Node[] roots
local function survey(world)
  local command, deleted, entries, nodes = world.command, {}, json.array(), {}

  ---@param target finlua.Target
  local function visit(target)
    deleted[#deleted + 1] = target.obj.metadata.deletionTimestamp and { target, world:entry(target) }
      or nil
  end
  local unread = command.finalizers[1]
      and world:read_all(kinds_of_scripts(command), command.namespaces, true, visit)
    or world:survey(visit)
  table.sort(deleted, function(a, b)
    return a[2].seconds > b[2].seconds or a[2].seconds == b[2].seconds and a[2].uid < b[2].uid
  end)

  -- Nobody asked about the Namespaces of -n, so it is no problem if they may not be read.
  for _, name in ipairs(command.finalizers[1] and {} or command.namespaces) do
    local namespace = world:get("namespaces", nil, name)
    command.problems.namespaces = nil
    nodes[#nodes + 1] = namespace and namespace.obj:is_deleting() and world.follow(namespace) or nil
  end
  for i, pair in ipairs(deleted) do
    entries[i], nodes[#nodes + 1] = pair[2], world.follow(pair[1])
  end
  local roots = tree.roots(nodes)
  for _, kind in ipairs(roots[1] and {} or unread) do
    roots[#roots + 1] = backends.dead_conversion(world, kind)
  end
  return entries, roots
end

---The pauses that are on, each with how many of these objects wait for it.
---@param world finlua.World
---@param entries table[]
---@return table[]
local function find_pauses(world, entries)
  local active = pauses.active(world:pauses()) --[[@as table[] ]]
  for _, pause in ipairs(active) do
    local is_own = {}
    for _, name in ipairs(pauses.names(world:pauses(), pause.key)) do
      is_own[name] = true
    end
    pause.waiting = 0
    for _, outer in ipairs(entries) do
      for _, entry in ipairs(outer.contents or { outer }) do
        local waits = false
        for _, holder in ipairs(entry.deleting and entry.finalizers or {}) do
          waits = waits or is_own[holder.key]
        end
        pause.waiting = pause.waiting + (waits and 1 or 0)
      end
    end
  end
  return active
end

---@param command finlua.Command
---@param may_be_gone boolean
---@return table # as its JSON has it
local function look(command, may_be_gone)
  local world = World.new(command)
  command.unread = json.array()
  tree.attach(world)
  local entries, roots = (command.options.extra == "objects" and explain or survey)(
    world,
    may_be_gone
  )
  return {
    objects = entries,
    tree = tree.shape(world, roots),
    pauses = find_pauses(world, entries),
    unread = command.unread,
    problems = check.merged(command.problems),
  }
end

---@param command finlua.Command
---@param report table
local function show(command, report)
  local format = command.options.output or "tree"
  if format == "json" then
    print(json.encode(report, { indent = 2 }))
    return
  end
  for _, line in ipairs(render(command, report.pauses, format == "tree" and report.tree or {})) do
    print(line)
  end
  if format == "table" and report.objects[1] then
    print_table(report.objects)
  elseif format == "table" or not report.tree[1] then
    log.info(
      report.unread[1] and "nothing that could be read is being deleted"
        or "nothing is being deleted"
    )
  end
end

---Shows it again whenever more than the times has changed, until the named objects are gone. It looks less
---often where a look takes long.
---@param command finlua.Command
local function watch(command)
  local last
  repeat
    local started = time.now()
    local report = look(command, last ~= nil)
    local shown =
      table.concat(render(command, report.pauses, report.tree), "\n"):gsub("%d+[smhd]%f[%W]", "")
    if shown ~= last or command.options.terminal then
      if command.options.terminal or last and command.options.output ~= "json" then
        print(command.options.terminal and "\27[H\27[2J" or "")
      end
      show(command, report)
      shared.tell_problems(command)
    end
    last = shown
    local is_over = command.options.extra == "objects" and not report.objects[1]
    time.sleep(is_over and 0 or math.max(WATCH_SECONDS, 4 * (time.now() - started)))
  until is_over
end

---@param command finlua.Command
return function(command)
  if command.options.watch then
    return watch(command)
  end
  show(command, look(command, false))
  shared.check_read(command)
end
