-- For finlua manifests and install: all the objects of a new engine.

local Bundle = require "commands.manifests.bundle"
local Workload = require "commands.manifests.workload"
local command = require "finlua.internal.command"
local homes = require "commands.manifests.home"
local list = require "finlua.internal.list"
local rules = require "commands.manifests.rules"
local scripts = require "commands.manifests.scripts"

---@return finlua.Bundle
return function()
  local home = homes.chosen()
  local bundle, selector = Bundle.new(command.name, home), command.options["scripts-from"]
  local workload = Workload.new(bundle)
  local own, is_home = rules.own(workload.leases), homes.check(home)
  if is_home then
    list.extend(own, rules.home(home))
    workload:name_home()
  end
  if selector then
    list.extend(own, rules.SCRIPTS_FROM)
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
  bundle:add_policies(is_home)
  if is_home then
    bundle:add_guard()
  end
  return bundle
end
