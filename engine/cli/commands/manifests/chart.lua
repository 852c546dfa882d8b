-- finlua manifests --helm. The templates, in engine/install/chart, are the same for every chart. They
-- read the objects from files/finlua.json, so that nothing of the user's is ever taken for a template.

---@type finlua.native
local native = ...
local Bundle = require "commands.manifests.bundle"
local Workload = require "commands.manifests.workload"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local homes = require "commands.manifests.home"
local json = require "finlua.json"
local list = require "finlua.internal.list"
local rules = require "commands.manifests.rules"
local scripts = require "commands.manifests.scripts"

local HOME = "@FINLUA_NAMESPACE@" -- the templates put the release's in its place

local NO_HOME_FOR_POLICY =
  "helm uninstall can stop an admission policy only in a home, and default is never one"

-- Helm drops the first from what it renders, and its YAML library refuses the others.
local UNSAFE = { "<no value>", "[\0\127]", "\194[\128-\159]", "\239\191[\190\191]", "^\239\187\191" }

---@param text string
---@return boolean
local function survives_helm(text)
  return utf8.len(text) ~= nil
    and not list.find(UNSAFE, function(pattern)
      return text:find(pattern)
    end)
end

---The default name changes with the keys, and an upgrade must not rename the engine.
---@return string
local function name_of()
  local folder = command.options.helm:match "([^/]*)/*$"
  return command.options.name
    or Bundle.is_name(folder) and folder
    or command.refuse("%q cannot name the engine, so give --name", folder)
end

---No value is written into the chart, so each must be in a Secret already.
---@param workload finlua.Workload
---@return table
local function secrets_of(workload)
  local name, secrets = workload.bundle.name, Workload.existing_secrets()
  for _, setting in ipairs(check.sorted_keys(command.secrets)) do
    secrets[setting] = { name = name, key = scripts.data_key(setting) }
    command.warn(
      "the chart holds no secret: put the value of %s into the Secret %s, under the key %s, or name another in the value secrets",
      setting,
      name,
      secrets[setting].key
    )
  end
  return secrets
end

---A chart is written into a folder that is new or empty, or that an earlier run has filled.
---@return string # with a "/" at its end
local function check_folder()
  local folder = command.options.helm:gsub("/$", "") .. "/"
  if native.list(folder) ~= "" and not native.exists(folder .. "files/finlua.json") then
    local refusal = "%s has files, and is no chart of finlua's, so nothing was written"
    command.refuse(refusal, command.options.helm)
  end
  return folder
end

return function()
  local root = check_folder()
  local name, files = name_of(), native.chart()
  local bundle = Bundle.new(name, HOME)
  local workload = Workload.new(bundle)
  if command.options["own-namespace"] then
    command.refuse "a chart's engine runs in the namespace of its release, so --own-namespace is not for --helm"
  end
  workload.follows_configmaps = true
  workload:name_home()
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

  local for_configmaps = Bundle.new(name, HOME)
  for_configmaps:grant(HOME, bundle.role .. ":scripts-from", rules.SCRIPTS_FROM)
  local for_home = Bundle.new(name, HOME)
  for_home:grant(HOME, bundle.role .. ":home", rules.home(HOME))
  for_home:add_policies(true)
  for_home:add_guard()
  local refusal = homes.refusal() or command.options["admission-policy"] and NO_HOME_FOR_POLICY
  files["files/finlua.json"] = json.encode({
    name = name,
    labels = bundle:labels(),
    objects = bundle.objects,
    secrets = secrets_of(workload),
    home = { objects = for_home.objects, refusal = refusal, warning = homes.WARNING },
    scriptsFrom = {
      selector = command.options["scripts-from"] or ("finlua/scripts-for=" .. name),
      objects = for_configmaps.objects,
    },
    uninstall = workload:pod(
      "uninstall",
      { "--yes", "--name=" .. name, "--own-namespace=" .. HOME }
    ),
  }, { indent = 2 }) .. "\n"
  for _, argument in ipairs(workload.args) do
    if not survives_helm(argument) then
      local option = argument:match "^[^=]*=?[^=]*"
      command.refuse("Helm would change %s; give that value with --set-secret", option)
    end
  end
  files["Chart.yaml"] = native.encode_yaml {
    apiVersion = "v2",
    name = name,
    description = "Finalizers that finlua runs",
    version = native.version,
    appVersion = native.version,
  }
  for _, path in ipairs(check.sorted_keys(files)) do
    local is_written = native.save(root .. path, files[path], path ~= "values.yaml")
    if path == "values.yaml" then
      print((is_written and "wrote " or "kept  ") .. root .. path)
    end
  end
  print("The chart is in " .. command.options.helm)
end
