-- finlua manifests

---@type finlua.native
local native = ...
local Bundle = require "commands.manifests.bundle"
local Workload = require "commands.manifests.workload"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local for_new_engine = require "commands.manifests.engine"
local homes = require "commands.manifests.home"
local rules = require "commands.manifests.rules"
local scripts = require "commands.manifests.scripts"
local write_chart = require "commands.manifests.chart"

-- What --scripts-for takes. The rest is for the engine's own manifests.
local FOR_SCRIPTS = " scripts-for name own-namespace namespace all-namespaces no-rights-policy"
  .. " no-guard"
  .. " kubeconfig context set set-secret log-level script-memory  "

---The settings of the ConfigMap's scripts, which they have just been loaded with.
---@return table<string, string> data
---@return string[] secrets The names of those that it refers to.
local function own_settings()
  local set, references, secrets = {}, {}, {}
  for name, secret in pairs(Workload.existing_secrets()) do
    references[name], secrets[secret.name] = { secret = secret.name, key = secret.key }, true
  end
  for _, given in ipairs(command.values "set") do
    local name, value = given:match "^([^=]*)=(.*)$"
    if references[name] then
      command.refuse("%s is given by both --set and --set-secret", name)
    elseif not utf8.len(given) then
      command.refuse("--set %s is not UTF-8, which a manifest must be", name)
    end
    set[name] = value
  end
  for name in pairs(check.merged(set, references)) do
    if name:find "\n" then
      command.refuse("the setting %q needs a name of one line", name)
    end
  end
  local has_any = next(set) or next(references)
  return has_any and native.settings(set, references) or {}, check.sorted_keys(secrets)
end

---@return finlua.Bundle
local function for_running_engine()
  local home, engine = homes.chosen(), command.options["scripts-for"]
  local bundle, folders, builtins = Bundle.new(command.name, home, engine), scripts.gather()
  for _, argument in ipairs(command.arguments) do
    if argument.name == "set-file" then
      local advice = "put the value into a Secret in %s, and give --set-secret NAME=SECRET/KEY"
      command.refuse("--set-file is not for --scripts-for: " .. advice, home)
    elseif not FOR_SCRIPTS:find(" " .. argument.name .. " ", 1, true) then
      command.refuse(
        "--%s is for the engine's own manifests, and not for --scripts-for",
        argument.name
      )
    end
  end
  if not Bundle.is_name(engine) then
    command.refuse("--scripts-for needs the --name of an engine, and %q cannot be one", engine)
  elseif engine == command.name then
    command.refuse "--name names these scripts here, so it must differ from the engine's"
  elseif builtins[1] then
    local why = "takes the engine's settings, so a ConfigMap cannot hold it"
    command.refuse("%s %s; register it in a script", builtins[1], why)
  end
  local is_home = homes.check(home)
  local settings, secrets = own_settings()
  bundle:add_rights(secrets[1] and rules.secrets(secrets))
  for _, folder in ipairs(folders) do
    local metadata =
      { name = bundle.name .. "-" .. folder.name, namespace = home, labels = bundle:labels() }
    metadata.labels["finlua/scripts-for"] = engine
    local content = scripts.content(folder, scripts.watched_key)
    content.data = next(settings) and check.merged(content.data or {}, settings) or content.data
    bundle:add("v1", "ConfigMap", metadata, content)
  end
  if is_home then
    bundle:add_guard()
  end
  return bundle
end

return function()
  local options = command.options
  if options.helm and not options["scripts-for"] then
    return write_chart()
  end
  local make = options["scripts-for"] and for_running_engine or for_new_engine
  local documents = {}
  for i, obj in ipairs(make().objects) do
    documents[i] = native.encode_yaml(obj)
  end
  print((table.concat(documents):sub(1, -2)))
end
