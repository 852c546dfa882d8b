-- finlua manifests --helm. The templates, in engine/install/chart, are the same for every chart. They
-- read the objects from files/finlua.json, so that nothing of the user's is ever taken for a template.

---@type finlua.native
local native = ...
local Bundle = require "finlua.internal.commands.manifests.bundle"
local Workload = require "finlua.internal.commands.manifests.workload"
local check = require "finlua.internal.check"
local json = require "finlua.json"
local log = require "finlua.log"
local rules = require "finlua.internal.commands.manifests.rules"
local scripts = require "finlua.internal.commands.manifests.scripts"
local shared = require "finlua.internal.commands.shared"

local HOME = "@FINLUA_NAMESPACE@" -- the templates put the release's in its place

-- Helm drops the first from what it renders, and its YAML library refuses the others.
local UNSAFE = { "<no value>", "[\0\127]", "\194[\128-\159]", "\239\191[\190\191]", "^\239\187\191" }

---@param text string
---@return boolean
local function survives_helm(text)
  for _, pattern in ipairs(UNSAFE) do
    if text:find(pattern) then
      return false
    end
  end
  return utf8.len(text) ~= nil
end

---The default name changes with the keys, and an upgrade must not rename the engine.
---@param command finlua.Command
---@return string
local function name_of(command)
  local folder = command.options.helm:match "([^/]*)/*$"
  local is_fit = #folder <= 40 and folder:find "^[%l%d][%l%d-]*$" and not folder:find "%-$"
  return command.options.name
    or is_fit and folder
    or shared.refuse("%q cannot name the engine, so give --name", folder)
end

---No value is written into the chart, so each must be in a Secret already.
---@param workload finlua.Workload
---@return table
local function secrets_of(workload)
  local name, secrets = workload.bundle.name, workload:existing_secrets()
  for _, setting in ipairs(check.sorted_keys(workload.bundle.command.secrets)) do
    secrets[setting] = { name = name, key = scripts.data_key(setting) }
    log.warn(
      ("the chart holds no secret: put the value of %s into the Secret %s, under the key %s, or name another in the value secrets"):format(
        setting,
        name,
        secrets[setting].key
      )
    )
  end
  return secrets
end

---@param command finlua.Command
return function(command)
  local name, files = name_of(command), native.files()
  local bundle = Bundle.new(command, name, HOME)
  local workload = Workload.new(bundle)
  if command.options["own-namespace"] then
    shared.refuse "a chart's engine runs in the namespace of its release, so --own-namespace is not for --helm"
  end
  workload.follows_configmaps = true
  workload:add_account()
  bundle:add_rights()
  bundle:grant(HOME, bundle.role .. ":own", rules.own(workload.leases))
  workload:add_scripts(function(folder, key_for)
    local content = {}
    for path, text in pairs(folder.files) do
      local field, file =
        survives_helm(text) and "data" or "binaryData",
        ("files/%s/%s"):format(folder.name, key_for(path))
      content[field] = check.merged(content[field] or {}, { [key_for(path)] = file })
      files[file] = text
    end
    return content
  end)
  workload:add_deployments()
  bundle:add_policies()

  local for_configmaps = Bundle.new(command, name, HOME)
  for_configmaps:grant(HOME, bundle.role .. ":scripts-from", rules.SCRIPTS_FROM)
  files["files/finlua.json"] = json.encode({
    name = name,
    labels = bundle:labels(),
    objects = bundle.objects,
    secrets = secrets_of(workload),
    scriptsFrom = {
      selector = command.options["scripts-from"] or ("finlua/scripts-for=" .. name),
      objects = for_configmaps.objects,
    },
    uninstall = workload:pod("uninstall", { "--yes", "--own-namespace=" .. HOME }),
  }, { indent = 2 }) .. "\n"
  for _, argument in ipairs(workload.args) do
    if not survives_helm(argument) then
      shared.refuse(
        "Helm would change %s; give that value with --set-secret",
        argument:match "^[^=]*=?[^=]*"
      )
    end
  end
  files["Chart.yaml"] = native.encode_yaml {
    apiVersion = "v2",
    name = name,
    description = "Finalizers that finlua runs",
    version = command.options.extra,
    appVersion = command.options.extra,
  }
  for _, path in ipairs(check.sorted_keys(files)) do
    print((path == "values.yaml" and "?" or "=") .. path)
    print(files[path])
  end
end
