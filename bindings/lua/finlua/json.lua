---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

local json = {}

json.null = native.null

---Raises on what JSON cannot hold. Keys are sorted.
---@param value any
---@param options? { indent: integer? }
---@return string
function json.encode(value, options)
  local indent = check.options(options, { indent = "count" }).indent
  if indent and indent > 16 then
    check.raise "indent must be at most 16"
  end
  return native.encode(value, indent)
end

---Raises on anything but one JSON value.
---@type fun(text: string): any
json.decode = native.decode

---Marks a table as a list, so that it is `[]` when empty.
---@generic T: table
---@param list? T
---@return T
function json.array(list)
  return setmetatable(list or {}, native.array_metatable)
end

return json
