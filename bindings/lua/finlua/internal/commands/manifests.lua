-- finlua manifests

---@type finlua.native
local native = ...
local Bundle = require "finlua.internal.commands.manifests.bundle"
local Workload = require "finlua.internal.commands.manifests.workload"
local log = require "finlua.log"
local rules = require "finlua.internal.commands.manifests.rules"
local scripts = require "finlua.internal.commands.manifests.scripts"
local shared = require "finlua.internal.commands.shared"

-- What --scripts-for takes. The rest is for the engine's own manifests.
local FOR_SCRIPTS = " scripts-for name own-namespace namespace all-namespaces no-rights-policy kubeconfig context"
  .. " set set-file log-level script-memory extra terminal colour plugin shows-progress  "

---@param command finlua.Command
---@param home string
---@return finlua.Bundle
local function for_running_engine(command, home)
  local engine = command.options["scripts-for"]
  local bundle, folders, builtins =
    Bundle.new(command, command.name, home, engine), scripts.gather(command)
  for _, argument in ipairs(command.arguments) do
    if not FOR_SCRIPTS:find(" " .. argument[1] .. " ", 1, true) then
      shared.refuse("--%s is for the engine's own manifests, and not for --scripts-for", argument[1])
    end
  end
  if #engine > 40 or not engine:find "^[%l%d][%l%d-]*$" or engine:find "%-$" then
    shared.refuse("--scripts-for needs the --name of an engine, and %q cannot be one", engine)
  elseif engine == command.name then
    shared.refuse "--name names these scripts here, so it must differ from the engine's"
  elseif builtins[1] then
    shared.refuse(
      "%s takes the engine's settings, so a ConfigMap cannot hold it; register it in a script",
      builtins[1]
    )
  elseif command.options.set or command.options["set-file"] then
    log.warn "the settings are not printed: the scripts get those of the engine"
  end
  bundle:add_rights()
  for _, folder in ipairs(folders) do
    local metadata =
      { name = bundle.name .. "-" .. folder.name, namespace = home, labels = bundle:labels() }
    metadata.labels["finlua/scripts-for"] = engine
    bundle:add("v1", "ConfigMap", metadata, scripts.content(folder, scripts.watched_key))
  end
  return bundle
end

---@param command finlua.Command
---@param home string
---@return finlua.Bundle
local function for_new_engine(command, home)
  local bundle, selector = Bundle.new(command, command.name, home), command.options["scripts-from"]
  local workload = Workload.new(bundle)
  local own = rules.own(workload.leases)
  if selector then
    table.move(rules.SCRIPTS_FROM, 1, #rules.SCRIPTS_FROM, #own + 1, own)
    table.insert(workload.args, "--scripts-from=" .. selector)
    workload.follows_configmaps = true
  end
  workload:add_account()
  bundle:add_rights(own)
  workload:add_scripts(scripts.content)
  if next(command.secrets) then
    workload:add_secret()
  end
  workload:mount_existing_secrets()
  workload:add_deployments()
  bundle:add_policies()
  return bundle
end

---@param command finlua.Command
return function(command)
  local options = command.options
  if options.helm and not options["scripts-for"] then
    return require "finlua.internal.commands.manifests.chart"(command)
  end
  local make = options["scripts-for"] and for_running_engine or for_new_engine
  local documents = {}
  for i, obj in ipairs(make(command, options["own-namespace"] or "finlua").objects) do
    documents[i] = native.encode_yaml(obj)
  end
  print((table.concat(documents):sub(1, -2)))
end
