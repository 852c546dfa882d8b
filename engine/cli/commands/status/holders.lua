-- For finlua status: what an object says of each key that holds it. These are the entries of its JSON.

---@type finlua.native
local native = ...
local command = require "finlua.internal.command"
local json = require "finlua.json"
local list = require "finlua.internal.list"
local time = require "finlua.time"

local holders = {}

local OVERDUE_SECONDS = 120

---@param obj finlua.Object
---@param key string
---@return string?
function holders.manager_of(obj, key)
  local field = "v:" .. json.encode(key)
  local found = list.find(obj.metadata.managedFields, function(entry)
    local metadata = type(entry.fieldsV1) == "table" and entry.fieldsV1["f:metadata"]
    local keys = metadata and metadata["f:finalizers"]
    return keys and keys[field]
  end)
  return found and found.manager
end

---The steps in the key's journal, in their order; or what is wrong with it.
---@param records table
---@param names string[]
---@return { name: string, state: string, why: string? }[]?
---@return string? problem
local function steps_of(records, names)
  local journal, steps = native.journal(records, names), {}
  if type(journal) == "string" then
    return nil, journal
  end
  for _, step in ipairs(journal and journal.steps or {}) do
    if step.state ~= "forgotten" then
      local why = type(step.why) == "string" and step.why or nil
      table.insert(steps, { name = step.name, state = step.state, why = why })
    end
  end
  return steps[1] and steps
end

---Whether there may be any record of a key. Their names all have "finlua", and the id is none of them.
---@param annotations table<string, string>?
---@return boolean
local function has_records(annotations)
  for name in pairs(annotations or {}) do
    if name:find("finlua", 1, true) and not name:find "^id%.finlua" then
      return true
    end
  end
  return false
end

---@param obj finlua.Object
---@param records table As much of the object as its records need.
---@param key string
---@return table holder
---@return string[] names
local function describe_key(obj, records, key)
  local registration = command.registrations[key]
  local manager = holders.manager_of(obj, key)
  if not has_records(records.metadata.annotations) then
    return { key = key, manager = manager, ours = registration ~= nil or manager == "finlua" }, {
      key,
    }
  end
  local names = native.recorded_names(records, registration and registration.key or key)
  local held = native.held(records, list.extend(names, { key })) or {}
  local holder = { key = key, manager = manager }
  for _, field in ipairs { "outcome", "cause", "hold", "message", "attempts", "at", "next" } do
    holder[field] = held[field]
  end
  holder.steps, holder.journalProblem = steps_of(records, names)
  local since = native.deselected_at(obj, names)
  holder.deselectedSeconds = since and math.max(0, math.floor(native.cluster_now() - since))
  holder.ours = (holder.outcome or holder.steps or registration or since) ~= nil
    or holder.manager == "finlua"
  return holder, names
end

---Whether the object lives, and waits for a key whose selection it has left.
---@param obj finlua.Object
---@return boolean
function holders.is_deselected(obj)
  local metadata = obj.metadata
  return metadata.finalizers ~= nil
    and metadata.annotations ~= nil
    and list.find(metadata.finalizers, function(key)
        return native.deselected_at(obj, native.recorded_names(obj, key))
      end)
      ~= nil
end

---A host may keep a finalizer of its own, and then only its annotation shows a key.
---@param obj finlua.Object
---@return table
function holders.describe(obj)
  local records = { metadata = { uid = obj.metadata.uid, annotations = obj.metadata.annotations } }
  local found, keys, covered = json.array(), {}, {}
  for _, key in ipairs(obj:get_finalizers()) do
    if not list.has(keys, key) then
      local holder, names = describe_key(obj, records, key)
      found[#found + 1], keys[#keys + 1] = holder, key
      list.extend(covered, names)
    end
  end
  for _, key in ipairs(obj:is_deleting() and native.held_keys(records) or {}) do
    if not list.has(covered, key) then
      local holder = describe_key(obj, records, key)
      holder.listed, found[#found + 1] = false, holder.outcome and holder
    end
  end
  local deselected = list.find(found, function(holder)
    return holder.deselectedSeconds
  end)
  return {
    apiVersion = obj.apiVersion,
    kind = obj.kind,
    namespace = obj.metadata.namespace,
    name = obj:get_name(),
    uid = obj:get_uid(),
    deleting = obj:is_deleting(),
    seconds = obj:is_deleting() and math.floor(time.deletion_age(obj) or 0) or nil,
    deselectedSeconds = deselected and deselected.deselectedSeconds,
    finalizers = found,
  }
end

---@param holder table
---@return string
---@return boolean is_overdue
function holders.next_try(holder)
  local seconds = holder.next and time.parse(holder.next) - native.cluster_now()
  if not seconds then
    return "", false
  elseif seconds < -OVERDUE_SECONDS then
    return command.age(-seconds) .. " overdue", true
  end
  return seconds < 1 and "now" or "in " .. command.age(seconds), false
end

---Such as: steps: snapshot (done), delete (in hand)
---@param holder table
---@return string?
function holders.progress(holder)
  local parts = {}
  for i, step in ipairs(holder.steps or {}) do
    parts[i] = ("%s (%s)"):format(step.name, step.state == "begun" and "in hand" or step.state)
  end
  return parts[1] and "steps: " .. table.concat(parts, ", ")
    or holder.cause ~= "journal" and holder.journalProblem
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
