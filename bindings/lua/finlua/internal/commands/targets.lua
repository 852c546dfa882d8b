-- The key and the objects that a command such as `finlua retire KEY [KIND[/NAME]...]` acts on.

---@type finlua.native
local native = ...
local log = require "finlua.log"
local shared = require "finlua.internal.commands.shared"

local targets = {}

local MOST_TRIES = 16 -- of a write on an object that others keep changing

---@param command finlua.Command
---@return string
function targets.key(command)
  local problem = native.check_key(command.operands[1], true)
  return problem and shared.refuse("%s", problem) or command.operands[1]
end

---The same for a command that acts on the whole key.
---@param command finlua.Command
---@return string
function targets.lone_key(command)
  if #command.operands > 1 then
    shared.refuse("this is for a whole key, so it takes one and no %q", command.operands[2])
  end
  return targets.key(command)
end

---Visits the named objects, those of the named kinds, or with neither all.
---@param command finlua.Command
---@param visit fun(obj: finlua.Object, kind: finlua.Kind, is_named: boolean?)
---@return integer # how many named objects do not exist
function targets.each(command, visit)
  local kinds, named, missing = {}, {}, 0
  for i = 2, #command.operands do
    local operand = command.operands[i]
    if operand:find "/" then
      local obj, kind = shared.get(command, operand)
      named[#named + 1] = obj and { obj, kind } or nil
      if not obj then
        log.warn("there is no", operand)
        missing = missing + 1
      end
    else
      kinds[#kinds + 1] = shared.kind(operand)
      if #command.namespaces > 0 and not kinds[#kinds].namespaced then
        shared.refuse(
          "%s are not in a namespace, so -n cannot narrow them; name each as KIND/NAME",
          operand
        )
      end
    end
  end
  for _, target in ipairs(named) do
    visit(target[1], target[2], true)
  end
  shared.each(
    command,
    #command.operands > 1 and kinds or shared.kinds_in_reach(command),
    command.namespaces,
    visit
  )
  return missing
end

---@param kind finlua.Kind
---@param obj finlua.Object
---@return finlua.Object? # the same object now, or nil if it is gone
function targets.reread(kind, obj)
  local now = shared.client(kind, obj:get_namespace()):get(obj:get_name())
  return now and now:get_uid() == obj:get_uid() and now or nil
end

---Sets the annotations that `plan` gives, unless the object has changed since `plan` saw it. Then it
---plans again.
---@param kind finlua.Kind
---@param obj finlua.Object
---@param plan fun(obj: finlua.Object): table<string, string>? nil writes nothing.
---@return finlua.Object? # as it was written
function targets.annotate(kind, obj, plan)
  local client = shared.client(kind, obj:get_namespace())
  ---@type finlua.Object?
  local seen = obj
  for try = 1, MOST_TRIES do
    local annotations = seen and plan(seen)
    if not seen or not annotations then
      break
    end
    local metadata = {
      uid = seen:get_uid(),
      resourceVersion = seen:get_resource_version(),
      annotations = annotations,
    }
    local ok, reply = pcall(client.patch, client, seen:get_name(), { metadata = metadata })
    local err = reply --[[@as finlua.Error]]
    if ok then
      return reply
    elseif type(err) ~= "table" or err.code ~= 409 and err.code ~= 404 or try == MOST_TRIES then
      error(err, 0)
    end
    seen = targets.reread(kind, obj)
  end
  return nil
end

return targets
