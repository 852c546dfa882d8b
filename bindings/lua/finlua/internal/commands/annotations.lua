-- What a key's annotations say about an object that it holds. Whoever may write the object may write
-- them, so each field is checked.

---@type finlua.native
local native = ...
local json = require "finlua.json"
local time = require "finlua.time"

local annotations = {}

---A stored format's fields; none if it is not one.
---@param text string?
---@return table
local function decode(text)
  local ok, value = pcall(json.decode, text or "")
  return ok and type(value) == "table" and math.type(value.v) == "integer" and value or {}
end

annotations.decode = decode

---The name, and then the other names of its key, as far as the object's annotations show them.
---@param obj finlua.Object
---@param name string
---@return string[]
function annotations.names(obj, name)
  local names, seen = {}, {}

  ---@param group any[]
  local function add(group)
    for _, other in ipairs(group) do
      if type(other) == "string" and not seen[other] then
        names[#names + 1], seen[other] = other, true
      end
    end
  end
  add { name }
  for annotation, text in pairs(obj:get_annotations()) do
    local key = annotation:match "^finlua%.(.*/.*)" or annotation:match "^steps%.finlua%.(.*/.*)"
    local stored = key and decode(text) or {}
    local others = stored.aliases or stored.names
    local group = { key, table.unpack(type(others) == "table" and others or {}) }
    for _, member in ipairs(group) do
      if member == name then
        add(group)
      end
    end
  end
  return names
end

---The key's names, if the object is being deleted and it holds that under one of them.
---@param obj finlua.Object
---@param ... string The names that are known.
---@return string[]?
function annotations.holding(obj, ...)
  for _, key in ipairs(obj:is_deleting() and { ... } or {}) do
    local names = annotations.names(obj, key)
    for _, name in ipairs(names) do
      if obj:has_finalizer(name) then
        return names
      end
    end
  end
  return nil
end

---The annotation with this prefix and the first of the names that can have one.
---@param prefix string
---@param names string[]
---@return string
function annotations.name(prefix, names)
  for _, name in ipairs(names) do
    if name:find "/" and #name:match "^[^/]*" <= 253 - #prefix then
      return prefix .. name
    end
  end
  local rule = "this needs a key of the form DOMAIN/NAME, with a domain of at most %d characters"
  error(rule:format(253 - #prefix), 0)
end

---@class finlua.Mark
---@field atMs integer
---@field by string
---@field reason? string

---The annotation that says this of one object, and of no namesake.
---@param what "approved"|"retired"
---@param obj finlua.Object
---@param names string[]
---@param mark finlua.Mark
---@return table<string, string>
function annotations.mark(what, obj, names, mark)
  local stored = { v = 1, uid = obj:get_uid(), atMs = mark.atMs, by = mark.by, reason = mark.reason }
  return { [annotations.name(what .. ".finlua.", names)] = json.encode(stored) }
end

---Why the key is held. Later versions of the annotation only add fields.
---@param obj finlua.Object
---@param names string[]
---@return table
function annotations.held(obj, names)
  local all, stored = obj:get_annotations(), nil
  for _, name in ipairs(names) do
    stored = stored or all["finlua." .. name]
  end
  local annotation = decode(stored)

  ---@param name string
  ---@return string?
  local function text(name)
    return type(annotation[name]) == "string" and annotation[name] or nil
  end
  return {
    outcome = text "outcome",
    message = text "message",
    hold = text "hold",
    attempts = math.type(annotation.attempts) == "integer" and annotation.attempts or nil,
    at = pcall(time.parse, annotation.at) and annotation.at or nil,
    next = pcall(time.parse, annotation.next) and annotation.next or nil,
  }
end

---The steps in the key's journal, in their order; or what is wrong with it.
---@param obj finlua.Object
---@param names string[]
---@return { name: string, state: string, why: string? }[]?
---@return string? problem
function annotations.steps(obj, names)
  local all, stored = obj:get_annotations(), nil
  for _, name in ipairs(names) do
    stored = stored or all["steps.finlua." .. name]
  end
  if not stored then
    return nil
  end
  local journal, failure = native.journal(obj, names)
  local steps = {}
  for _, step in ipairs(journal and journal.steps or {}) do
    steps[#steps + 1] = step.state ~= "forgotten"
        and {
          name = step.name,
          state = step.state,
          why = type(step.why) == "string" and step.why or nil,
        }
      or nil
  end
  return steps[1] and steps, not journal and failure.message or nil
end

return annotations
