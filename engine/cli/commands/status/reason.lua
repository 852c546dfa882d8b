-- For finlua status: one thing that an object waits for, with the evidence and what to do next.

---@type finlua.native
local native = ...
local json = require "finlua.json"

---One of steps.lua. Its `values` fill the text and the command in, and may have the `target`. With
---`destroys`, a step that only leaks on most objects destroys that on this one.
---@alias finlua.NextStep { name: string, values: table }

---@class finlua.Reason
---@field cause string A word for programs.
---@field message string
---@field key? string The finalizer.
---@field evidence { text: string, guess: boolean, weak: boolean? }[]
---@field next finlua.NextStep[]
---@field blockers finlua.Node[]
---@field is_calm? boolean It is no trouble.
---@field is_shared? boolean Many nodes have this very table, so it says nothing of any one.
---@field look? fun() Adds what costs requests. It is called only for a reason that is shown.
local Reason = {}
Reason.__index = Reason

---@param cause string
---@param message string
---@param blockers finlua.Node[]?
---@return finlua.Reason
function Reason.new(cause, message, blockers)
  local self = { cause = cause, message = message, evidence = {}, next = {} }
  self.blockers = blockers or {}
  return setmetatable(self, Reason)
end

---@param format string
---@param ... any
function Reason:seen(format, ...)
  table.insert(self.evidence, { text = format:format(...), guess = false })
end

---@param format string
---@param ... any
function Reason:guess(format, ...)
  table.insert(self.evidence, { text = format:format(...), guess = true })
end

---@param format string
---@param ... any
function Reason:guess_weakly(format, ...)
  table.insert(self.evidence, { text = format:format(...), guess = true, weak = true })
end

---@param name string In steps.lua.
---@param values table?
function Reason:suggest(name, values)
  table.insert(self.next, { name = name, values = values or {} })
end

---Suggests taking a key off with no cleanup.
---@param target finlua.Target
---@param key string
---@param what string What that may leak.
function Reason:suggest_skip(target, key, what)
  local destroys = key == "orphan" and "its dependents, which were to be kept"
    or target.kind.name == "persistentvolumeclaims" and "the data in it, unless its volume is retained"
    or nil
  if not native.check_key(key, true) then
    return self:suggest("retire", { target = target, key = key, what = what, destroys = destroys })
  end

  -- Kubernetes' own keys. The tests keep the patch from taking another one, or a namesake's.
  local path
  for i, name in ipairs(target.obj:get_finalizers()) do
    path = path or name == key and "/metadata/finalizers/" .. i - 1 or nil
  end
  local patch = json.encode {
    { op = "test", path = "/metadata/uid", value = target.obj:get_uid() },
    { op = "test", path = path, value = key },
    { op = "remove", path = path },
  }
  self:suggest("strip", { target = target, patch = patch, what = what, destroys = destroys })
end

return Reason
