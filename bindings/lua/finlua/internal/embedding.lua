-- What finlua.engine and finlua.testing share: giving an engine its settings and functions.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@class finlua.HostOptions
---@field config? table<string, string|number|boolean> As with `--set`.
---@field secrets? table<string, string> As with `--set-file`.
---@field functions? table<string, function> What scripts find in `finlua.host`. One fails by raising, or by giving nil or false and a reason.

local embedding = {
  core = native.engine or error("this module is for plain Lua programs, and not for scripts", 0),
  RULES = { config = "table", secrets = "table", functions = "table" },
}

local anchors = setmetatable({}, { __mode = "k" })

---Keeps bridges alive for as long as their owner.
---@param owner userdata
---@param ... thread?
function embedding.anchor(owner, ...)
  anchors[owner] = { anchors[owner], ... }
end

---@param ok boolean
---@param message string?
function embedding.expect(ok, message)
  if not ok then
    check.raise("%s", message)
  end
end

---@param engine userdata
---@param options finlua.HostOptions
function embedding.configure(engine, options)
  for _, group in ipairs { "config", "secrets" } do
    for name, value in pairs(options[group] or {}) do
      if type(value) ~= "number" and type(value) ~= "boolean" then
        check.value(group .. "." .. name, value, "string")
      end
      embedding.expect(embedding.core.set(engine, name, tostring(value), group == "secrets"))
    end
  end
  for name, callback in pairs(options.functions or {}) do
    check.value(name, callback, "function")
    local bridge = native.bridge(function(text)
      local argument = native.decode(text)
      local answer, why = callback((argument ~= native.null or nil) and argument)
      if not answer and why ~= nil then
        error(why, 0)
      end
      return answer ~= nil and native.encode(answer) or nil
    end)
    embedding.anchor(engine, bridge)
    embedding.expect(embedding.core.define(engine, name, bridge))
  end
end

return embedding
