-- finlua sweep

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local compare = require "finlua.internal.sweep.compare"
local entries = require "finlua.internal.sweep.entries"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local kube = require "finlua.kube"

---@return string # the UID of kube-system, which lasts as long as the cluster does
local function identify_cluster()
  if command.is_offline then
    return "offline"
  end
  local namespace = kube.metadata("namespaces"):get "kube-system"
  return namespace and namespace:get_uid()
    or error("the cluster has no kube-system to tell it by", 0)
end

---@param orphans table[] With their outcomes, if they were swept.
---@param namesakes table[]
local function report(orphans, namesakes)
  local rows = { { "OBJECT", "KEY", "OUTCOME", "MESSAGE" } }
  for i, entry in ipairs(orphans) do
    rows[i + 1] =
      { check.label(entry.object), entry.key, entry.outcome or "orphan", entry.message or "" }
    entry.kind = nil
  end
  for _, entry in ipairs(namesakes) do
    local why = "an object of that name exists, with another UID, so it is never cleaned up"
    rows[#rows + 1] = { check.label(entry.object), entry.key, "namesake", why }
  end
  local plan = { v = 1, orphans = json.array(orphans), namesakes = namesakes }
  plan.cluster = command.options.output == "json" and identify_cluster() or nil
  command.report(plan, rows)
end

---Step ids come from the UID, so entries that have none and differ only in their data each get their own.
---@param of_object table[]
local function tell_apart(of_object)
  local counts = {}
  for _, entry in ipairs(of_object) do
    counts[entry.key] = (counts[entry.key] or 0) + 1
  end
  for _, entry in ipairs(of_object) do
    if counts[entry.key] > 1 and not entry.object.metadata.uid then
      entry.uid = entry.uid .. " " .. json.encode(entry.object)
    end
  end
end

---Has the engine clean up, and gives each entry its `outcome`, `message` and `attempts`.
---@param orphans table[]
---@return string? problem What has ended the sweep early.
local function clean(orphans)
  local objects, by_identity = json.array(), {}
  for i, entry in ipairs(orphans) do
    local identity = entry.kind.name .. " " .. check.label(entry.object)
    if not by_identity[identity] then
      by_identity[identity] = {}
      objects[#objects + 1] = by_identity[identity]
    end
    table.insert(by_identity[identity], {
      index = i,
      key = entry.key,
      resource = kinds.full_name(entry.kind),
      object = entry.object,
      uid = entry.object.metadata.uid or identity,
    })
  end
  for _, of_object in ipairs(objects) do
    tell_apart(of_object)
  end
  local results, problem = native.sweep(objects, command.timeout or 300)
  for _, of_object in ipairs(results) do
    for _, result in ipairs(of_object) do
      local entry = orphans[result.index]
      entry.outcome, entry.attempts = result.outcome or "waiting", result.attempts or 0
      entry.message = result.message or "the time ran out before its turn"
    end
  end
  return problem
end

---@param orphans table[]
---@param namesakes table[]
local function sweep(orphans, namesakes)
  local problem = clean(orphans)
  local cleaned, left = 0, 0
  for _, entry in ipairs(orphans) do
    cleaned = cleaned + (entry.outcome == "cleaned" and 1 or 0)
    left = left
      + (
        entry.outcome ~= "cleaned"
          and entry.outcome ~= "exists"
          and entry.outcome ~= "retained"
          and 1
        or 0
      )
  end
  report(orphans, namesakes)
  command.info("cleaned up after %s", command.count(cleaned, "orphan"))
  if problem or left > 0 then
    error(problem or command.count(left, "orphan") .. " not cleaned up; run this again to go on", 0)
  end
end

return function()
  local options = command.options
  if options.filename and options.from then
    command.refuse "--from finds orphans and -f takes those that were found, so give only one"
  elseif options.yes and not options.filename and not command.is_offline then
    command.refuse "--yes needs -f FILE: save what -o json prints, and look at it first"
  end
  local all, damaged
  if options.from then
    all, damaged = entries.of_sources()
  else
    all, damaged =
      options.filename and entries.of_plans(identify_cluster()) or entries.of_inventories(), 0
  end
  all = compare.in_reach(all)
  local orphans, namesakes = compare.orphans(all)
  if options.filename and #orphans + #namesakes < #all then
    command.info("left out: %d whose object exists now", #all - #orphans - #namesakes)
  end
  if options.yes then
    return sweep(orphans, namesakes)
  end
  report(orphans, namesakes)
  if #orphans > 0 then
    local next_step = options.filename and "--yes cleans up"
      or "to clean up, save what -o json prints, and give that with -f FILE --yes"
    command.fail("%s among %d; %s", command.count(#orphans, "orphan"), #all, next_step)
  elseif damaged > 0 then
    command.fail("%s could not be read, so an orphan may be missing", command.count(damaged, "line"))
  end
  command.info("no orphans among %d", #all)
end
