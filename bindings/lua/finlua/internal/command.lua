-- The command that this Lua state runs: what it was given, and how it answers.

---@type finlua.native
local native = ...
local json = require "finlua.json"

---@class finlua.Registration
---@field key string
---@field names string[]
---@field resources string[]
---@field selections string[] For each of those, how its entries in the guard's parameter begin.
---@field selector string
---@field has_when boolean
---@field has_inventory boolean
---@field timeout number
---@field retain? boolean The engine releases the key for finlua/retain.
---@field soft_delete number 0 for none.
---@field every_ms? integer Of its inventory, in a running engine.
---@field namespaces? string[]
---@field protects? string[]
---@field uses? { resource: string, subresource: string, verbs: string[], namespaces: string[]? }[]

---The texts of scripts and the values of secrets are in base64.
---@class finlua.Command
---@field name string The engine's.
---@field namespaces string[] Those of `-n`.
---@field is_connected boolean
---@field is_offline boolean Its cluster is one in memory.
---@field is_daemon? boolean It runs inside an engine that serves.
---@field finalizers finlua.Registration[]
---@field scripts table<string, { text: string, is_file: boolean }>
---@field secrets table<string, string>
---@field arguments { name: string, value: string, bytes: string }[] An operand's name is "". The bytes are a file's.
local command = native.command

---The last value of each option.
---@type table<string, string>
command.options = {}
for _, argument in ipairs(command.arguments) do
  command.options[argument.name] = argument.value
end

---By each name of their keys.
---@type table<string, finlua.Registration>
command.registrations = {}
for _, finalizer in ipairs(command.finalizers) do
  for _, name in ipairs(finalizer.names) do
    command.registrations[name] = finalizer
  end
end

---Every value of an option that may be given more than once.
---@param option string
---@return string[]
function command.values(option)
  local values = {}
  for _, argument in ipairs(command.arguments) do
    values[#values + 1] = argument.name == option and argument.value or nil
  end
  return values
end

command.operands = command.values ""
command.timeout = tonumber(command.options.timeout)

---@param act fun(text: string)
---@return fun(format: string, ...: any): any
local function formatted(act)
  return function(format, ...)
    act(format:format(...))
  end
end

---Ends the command with the status for bad usage or input.
command.refuse = formatted(native.refuse)

---Raises a message with no position.
command.fail = formatted(function(text)
  error(text, 0)
end)

command.info = formatted(native.log_info)
command.warn = formatted(native.log_warn)

---On a terminal, shows how far a long command has come.
command.progress = formatted(native.progress)

---Prints the value for `-o json`, and else the rows, unless they are only their heading.
---@param value table?
---@param rows string[][]
function command.report(value, rows)
  if command.options.output == "json" then
    print(json.encode(value, { indent = 2 }))
  elseif rows[2] then
    print(native.table(rows):sub(1, -2))
  end
end

---@param count integer
---@param noun string With a regular plural.
---@return string
function command.count(count, noun)
  return ("%d %s%s"):format(count, noun, count == 1 and "" or "s")
end

---@param seconds number
---@return string
function command.age(seconds)
  for _, unit in ipairs { { 86400, "d" }, { 3600, "h" }, { 60, "m" } } do
    if seconds >= 2 * unit[1] then
      return math.floor(seconds / unit[1]) .. unit[2]
    end
  end
  return math.floor(seconds) .. "s"
end

return command
