-- For finlua uninstall and retire: makes a key's guard lapse, which an engine that is gone cannot do.

---@type finlua.native
local native = ...
local command = require "finlua.internal.command"
local json = require "finlua.json"
local kube = require "finlua.kube"
local list = require "finlua.internal.list"

local MOST_TRIES = 16

local guard = {}

---What of a key is to be guarded no longer.
---@class finlua.Lapse
---@field key string
---@field resources? string[] All.
---@field namespaces? string[] All.

---The annotations that a policy's parameter had before they were changed.
---@class finlua.SecretChange
---@field home string
---@field name string
---@field before table<string, any>

---@param home string
---@return finlua.Client
local function secrets_in(home)
  return kube.metadata(native.guard_resource):namespace(home)
end

---Gives each selected Secret the annotations that `edit` returns for it, and adds that to `changes`.
---@param home string
---@param selector string
---@param edit fun(secret: finlua.Object): table<string, any>
---@param changes finlua.SecretChange[]
---@return finlua.Error?
function guard.annotate(home, selector, edit, changes)
  local function write()
    for secret in secrets_in(home):each { selector = selector } do
      local annotations, before = edit(secret), {}
      for name in pairs(annotations) do
        before[name] = secret:get_annotations()[name] or json.null
      end
      if next(annotations) then
        local metadata =
          { resourceVersion = secret:get_resource_version(), annotations = annotations }
        secrets_in(home):patch(secret:get_name(), { metadata = metadata })
        changes[#changes + 1] = { home = home, name = secret:get_name(), before = before }
      end
    end
  end
  for try = 1, home == "default" and 0 or MOST_TRIES do
    local ok, err = pcall(write)
    if ok or type(err) ~= "table" or err.code ~= 409 and err.code ~= 404 or try == MOST_TRIES then
      return not ok and err or nil
    end
  end
end

---For a command that has failed, and whose engine may not be running to do this.
---@param changes finlua.SecretChange[]
function guard.undo(changes)
  for i = #changes, 1, -1 do
    local change, secrets = changes[i], secrets_in(changes[i].home)
    local patch = { metadata = { annotations = change.before } }
    local ok, err = pcall(secrets.patch, secrets, change.name, patch)
    if not ok then
      local text =
        "the Secret %s/%s is not as it was, so its policies are off until the engine runs: %s"
      command.warn(text, change.home, change.name, tostring(err))
    end
  end
end

---Only an elected engine has a guard. Its Lease outlasts it, and shows where its home is.
---@param leases finlua.Leases
---@param lapse finlua.Lapse
---@param changes finlua.SecretChange[]?
function guard.lapse(leases, lapse, changes)
  local homes = {}
  for _, shard in ipairs(leases:ever_having({ lapse.key }, leases.given)) do
    list.include(homes, { not shard.unelected and shard.namespace or nil })
  end
  for _, home in ipairs(list.include({ leases.given }, homes)) do
    local err = guard.annotate(home, native.guard_selector, function(parameter)
      return native.guard_lapse(parameter, lapse)
    end, changes or {})
    if err and (list.has(homes, home) or err.code ~= 403) then
      local text =
        "the guard of %s may still refuse deletions, since its Secret in %s cannot be changed: %s"
      command.fail(text, lapse.key, home, tostring(err))
    end
  end
end

return guard
