-- The conditions in an object's status.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local time = require "finlua.time"

---@class finlua.Condition
---@field type string
---@field status "True"|"False"|"Unknown"|boolean
---@field reason string One word in CamelCase.
---@field message? string
---@field lastTransitionTime? string

local conditions = {}

---@param parent any
---@param name string
---@return table?
local function table_at(parent, name)
  return type(parent) == "table" and type(parent[name]) == "table" and parent[name] or nil
end

---The condition of that type in the object's status, or nil.
---@param obj table
---@param type_name string
---@return finlua.Condition?
function conditions.get(obj, type_name)
  check.value("the object", obj, "table")
  check.value("the condition's type", type_name, "text")
  for _, condition in ipairs(table_at(obj.status, "conditions") or {}) do
    if condition.type == type_name then
      return condition
    end
  end
  return nil
end

---Sets a condition in `obj`. Its time moves only when its status does.
---@param obj table
---@param condition finlua.Condition
function conditions.set(obj, condition)
  local new = check.options(
    condition,
    { type = "text", status = "any", reason = "text", message = "string" },
    "condition"
  )
  check.required(new, "a condition", "type", "status", "reason")
  new.status = new.status == true and "True" or new.status or "False"
  check.value("status", new.status, { "True", "False", "Unknown" })

  local kept = conditions.get(obj, new.type)
  if not kept then
    obj.status = table_at(obj, "status") or {}
    obj.status.conditions = table_at(obj.status, "conditions") or {}
    kept = new
    table.insert(obj.status.conditions, kept)
  end
  if kept.status ~= new.status or not kept.lastTransitionTime then
    kept.lastTransitionTime = time.format(native.now())
  end
  kept.status, kept.reason, kept.message = new.status, new.reason, new.message or ""
end

return conditions
