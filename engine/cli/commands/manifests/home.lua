-- For finlua manifests: the engine's namespace, and what it lacks in `default`, which is never a home.

local command = require "finlua.internal.command"
local list = require "finlua.internal.list"

local home = {}

home.NEVER = "default"

home.WARNING = "default is never an engine's home, since tenants may write there. This engine "
  .. "keeps no tombstones, reads no adoptions and has no guard"

---@return string
function home.chosen()
  return command.options["own-namespace"] or "finlua"
end

---Why these scripts cannot do without a home, if they cannot.
---@return string?
function home.refusal()
  local finalizer = list.find(command.finalizers, function(finalizer)
    return finalizer.soft_delete > 0
  end)
  return finalizer
    and ("%s has soft_delete, which needs a home, and default is never one"):format(finalizer.key)
end

---Refuses or warns if the namespace is no home.
---@param namespace string
---@return boolean is_home
function home.check(namespace)
  if namespace == home.NEVER then
    local refusal, advice =
      home.refusal(), "give the engine a namespace of its own with --own-namespace"
    local tell = refusal and command.refuse or command.warn
    tell("%s; %s", refusal or home.WARNING, advice)
  end
  return namespace ~= home.NEVER
end

return home
