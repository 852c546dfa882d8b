-- For finlua status: what an object says of each key that holds it. These are the entries of its JSON.

---@type finlua.native
local native = ...
local annotations = require "finlua.internal.commands.annotations"
local json = require "finlua.json"
local shared = require "finlua.internal.commands.shared"
local time = require "finlua.time"

local holders = {}

local OVERDUE_SECONDS = 120

---@param obj finlua.Object
---@param key string
---@return string?
local function manager_of(obj, key)
  for _, entry in ipairs(obj:get_managed_fields()) do
    local metadata = type(entry.fieldsV1) == "table" and entry.fieldsV1["f:metadata"]
    local keys = metadata and metadata["f:finalizers"]
    if keys and keys["v:" .. json.encode(key)] then
      return entry.manager
    end
  end
  return nil
end

---@param obj finlua.Object
---@param owners table<string, string> The key of each name that the given scripts have.
---@return table
function holders.describe(obj, owners)
  local found, seen = json.array(), {}
  for _, key in ipairs(obj:get_finalizers()) do
    if not seen[key] then
      local names = annotations.names(obj, owners[key] or key)
      names[#names + 1] = key
      local holder = annotations.held(obj, names)
      holder.steps, holder.journalProblem = annotations.steps(obj, names)
      holder.key, holder.manager = key, manager_of(obj, key)
      holder.ours = (holder.outcome or holder.steps) ~= nil
        or owners[key] ~= nil
        or holder.manager == "finlua"
      found[#found + 1], seen[key] = holder, true
    end
  end
  return {
    apiVersion = obj.apiVersion,
    kind = obj.kind,
    namespace = obj.metadata.namespace,
    name = obj:get_name(),
    uid = obj:get_uid(),
    deleting = obj:is_deleting(),
    seconds = obj:is_deleting() and math.floor(time.deletion_age(obj) or 0) or nil,
    finalizers = found,
  }
end

---@param holder table
---@return string
function holders.next_try(holder)
  local seconds = holder.next and time.parse(holder.next) - native.cluster_now()
  if not seconds then
    return ""
  elseif seconds < -OVERDUE_SECONDS then
    return shared.age(-seconds) .. " overdue"
  end
  return seconds < 1 and "now" or "in " .. shared.age(seconds)
end

---Such as: steps: snapshot (done), delete (in hand)
---@param holder table
---@return string?
function holders.progress(holder)
  local parts = {}
  for i, step in ipairs(holder.steps or {}) do
    parts[i] = ("%s (%s)"):format(step.name, step.state == "begun" and "in hand" or step.state)
  end
  local is_news = holder.journalProblem and not (holder.message or ""):find "the journal"
  return parts[1] and "steps: " .. table.concat(parts, ", ")
    or is_news and holder.journalProblem
    or nil
end

---Gives each key of an entry its last Event. Where the engine may not write the object at all, it has only
---those to say so.
---@param entry table
---@param events table[] The object's, oldest first.
function holders.add_events(entry, events)
  for _, event in ipairs(events) do
    for _, holder in ipairs(entry.finalizers) do
      holder.event = event.reportingInstance == holder.key and event.message or holder.event
    end
  end
end

return holders
