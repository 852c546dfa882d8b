-- Makes a finalize function of the code given to `finlua eval`.

local json = require "finlua.json"

---@param ... any
local function show(...)
  for i = 1, select("#", ...) do
    local value = select(i, ...)
    local is_data = type(value) == "table" and not (getmetatable(value) or {}).__tostring
    local ok, text = pcall(json.encode, value, { indent = 2 })
    print(is_data and ok and text or tostring(value))
  end
end

---@param chunk function
---@return fun(): true
return function(chunk)
  rawset(_G, "finlua", require "finlua")
  for name in ("cloud crypto http json kube log redis tcp time xml"):gmatch "%S+" do
    rawset(_G, name, require("finlua." .. name))
  end
  return function()
    show(chunk())
    return true
  end
end
