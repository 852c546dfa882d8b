-- finlua sweep

local clean = require "finlua.internal.commands.sweep.clean"
local entries = require "finlua.internal.commands.sweep.entries"
local json = require "finlua.json"
local kube = require "finlua.kube"
local log = require "finlua.log"
local shared = require "finlua.internal.commands.shared"

---@param command finlua.Command
---@return string # the UID of kube-system, which lasts as long as the cluster does
local function identify_cluster(command)
  if command.is_offline then
    return "offline"
  end
  local namespace = kube.metadata("namespaces"):get "kube-system"
  return namespace and namespace:get_uid()
    or error("the cluster has no kube-system to tell it by", 0)
end

---@param obj finlua.Object
---@return string
local function place_of(obj)
  return obj:get_namespace() .. "/" .. obj:get_name()
end

---With `-n`, those in its namespaces; and each only once.
---@param command finlua.Command
---@param all finlua.SweepEntry[]
---@return finlua.SweepEntry[]
local function in_reach(command, all)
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

---The objects are listed after the inventory, so one that is made meanwhile is never taken for gone. Nor is
---one whose UID exists under another name, as after a slip in editing the list.
---@param command finlua.Command
---@param all finlua.SweepEntry[]
---@return finlua.SweepEntry[] orphans
---@return table[] namesakes
local function compare(command, all)
  local kinds, uids, orphans, namesakes = {}, {}, {}, json.array()
  local is_live = {}
  for _, entry in ipairs(all) do
    kinds[#kinds + 1] = not uids[entry.kind.name] and entry.kind or nil
    uids[entry.kind.name] = uids[entry.kind.name] or {}
    uids[entry.kind.name][place_of(entry.object)] = false
    is_live[entry.object:get_uid()] = false
  end
  for _, kind in ipairs(kinds) do
    local wanted, count = uids[kind.name], 0
    for _, namespace in
      ipairs(kind.namespaced and command.namespaces[1] and command.namespaces or { "" })
    do
      for obj in shared.client(kind, namespace):each() do
        wanted[place_of(obj)], count =
          wanted[place_of(obj)] ~= nil and obj:get_uid() or nil, count + 1
        is_live[obj:get_uid()] = is_live[obj:get_uid()] ~= nil or nil
        shared.progress(command, "reading %s: %d", kind.name, count)
      end
    end
  end
  for _, entry in ipairs(all) do
    local uid = uids[entry.kind.name][place_of(entry.object)]
    if not uid and is_live[entry.object:get_uid()] then
      log.warn(
        shared.label(entry.object),
        "is left out: its UID is that of an object with another name"
      )
    elseif not uid then
      orphans[#orphans + 1] = entry
    elseif (entry.object.metadata.uid or uid) ~= uid then
      namesakes[#namesakes + 1] = { key = entry.key, object = entry.object, uid = uid }
    end
  end
  return orphans, namesakes
end

---@param command finlua.Command
---@param orphans table[] With their outcomes, if they were swept.
---@param namesakes table[]
local function report(command, orphans, namesakes)
  local rows, listed = { { "OBJECT", "KEY", "OUTCOME", "MESSAGE" } }, json.array()
  for i, entry in ipairs(orphans) do
    rows[i + 1] =
      { shared.label(entry.object), entry.key, entry.outcome or "orphan", entry.message or "" }
    listed[i] = {
      key = entry.key,
      object = entry.object,
      outcome = entry.outcome,
      message = entry.message,
      attempts = entry.attempts,
    }
  end
  for _, entry in ipairs(namesakes) do
    local why = "an object of that name exists, with another UID, so it is never cleaned up"
    rows[#rows + 1] = { shared.label(entry.object), entry.key, "namesake", why }
  end
  if command.options.output == "json" then
    local plan =
      { v = 1, cluster = identify_cluster(command), orphans = listed, namesakes = namesakes }
    print(json.encode(plan, { indent = 2 }))
  elseif #rows > 1 then
    shared.print_table(rows)
  end
end

---@param command finlua.Command
local function check_usage(command)
  local options = command.options
  if options.filename and options.from then
    shared.refuse "--from finds orphans and -f takes those that were found, so give only one"
  elseif options.yes and not options.filename and not command.is_offline then
    shared.refuse "--yes needs -f FILE: save what -o json prints, and look at it first"
  end
  shared.timeout(command, 300)
end

---@param command finlua.Command
---@param orphans finlua.SweepEntry[]
---@param namesakes table[]
local function sweep(command, orphans, namesakes)
  local all, problem = clean(command, orphans)
  local cleaned, left = 0, 0
  for _, work in ipairs(all) do
    cleaned = cleaned + (work.outcome == "cleaned" and 1 or 0)
    left = left + (work.outcome ~= "cleaned" and work.outcome ~= "exists" and 1 or 0)
  end
  report(command, all, namesakes)
  log.info("cleaned up after", shared.count(cleaned, "orphan"))
  if problem or left > 0 then
    error(problem or shared.count(left, "orphan") .. " not cleaned up; run this again to go on", 0)
  end
end

---@param command finlua.Command
return function(command)
  local options = command.options
  check_usage(command)
  local all = in_reach(
    command,
    options.filename and entries.of_plans(command, identify_cluster(command))
      or options.from and entries.of_sources(command)
      or entries.of_inventories(command)
  )
  local orphans, namesakes = compare(command, all)
  if options.filename and #orphans + #namesakes < #all then
    log.info(("left out: %d whose object exists now"):format(#all - #orphans - #namesakes))
  end
  if options.yes then
    return sweep(command, orphans, namesakes)
  end
  report(command, orphans, namesakes)
  if #orphans > 0 then
    local next_step = options.filename and "--yes cleans up"
      or "to clean up, save what -o json prints, and give that with -f FILE --yes"
    error(("%s among %d; %s"):format(shared.count(#orphans, "orphan"), #all, next_step), 0)
  end
  log.info(("no orphans among %d"):format(#all))
end
