-- For finlua uninstall: stops the admission policies that add the keys.

local admission = require "commands.manifests.admission"
local command = require "finlua.internal.command"
local guard = require "commands.uninstall.guard"
local kinds = require "finlua.internal.kinds"
local kube = require "finlua.kube"
local list = require "finlua.internal.list"

local policies = {}

---@param policy table?
---@param names string[]
---@return string? # the first of them that it adds
local function key_of(policy, names)
  for _, mutation in ipairs(policy and policy.spec.mutations or {}) do
    local expression = (mutation.jsonPatch or mutation.applyConfiguration or {}).expression or ""
    for _, name in ipairs(expression:find "finalizers" and names or {}) do
      if expression:find("[\"']" .. name:gsub("%p", "%%%0") .. "[\"']") then
        return name
      end
    end
  end
  return nil
end

---Adds the homes of the bound policies that a note stops, and gives the first that none does.
---@param names string[]
---@param homes string[]
---@return string? binding
---@return string? key
local function find_unstoppable(names, homes)
  local kind = kinds.find "mutatingadmissionpolicies.admissionregistration.k8s.io"
  if not kind then
    return nil
  end
  for binding in kube.resource("mutatingadmissionpolicybindings." .. kind.group):each() do
    local key = key_of(kube.resource(kind.name):get(binding.spec.policyName), names)
    local is_ours = binding:get_labels()["app.kubernetes.io/name"] == "finlua"
    local home = is_ours and (binding.spec.paramRef or {}).namespace
    if key and not home then
      return binding:get_name(), key
    end
    list.include(homes, { key and home })
  end
  return nil
end

---Fails if a policy would go on adding one of the keys.
---@param names string[]
---@return string[] homes Of the policies that `stop` stops.
function policies.check(names)
  local homes = {}
  local ok, binding, key = pcall(find_unstoppable, names, homes)
  if ok and binding then
    local advice = "first run kubectl delete mutatingadmissionpolicybinding"
    command.fail("an admission policy adds %s to new objects; %s %s", key, advice, binding)
  elseif not ok and (type(binding) ~= "table" or binding.code ~= 403) then
    error(binding, 0)
  elseif not ok then
    command.info "the admission policies may not be read, so it is not checked that none adds the keys"
  end
  return homes
end

---@param names string[]
---@param homes string[] Those of `check`.
---@param others string[] Where else there may be a policy's Secret.
---@param changes finlua.SecretChange[]
function policies.stop(names, homes, others, changes)
  for _, home in ipairs(list.include(list.extend({}, homes), others)) do
    local err = guard.annotate(home, admission.LABEL .. "=" .. admission.RECORD, function(secret)
      local words = { admission.VERSION }
      for word in (secret:get_annotations()[admission.NOTE] or ""):gmatch " (%S+)" do
        words[#words + 1] = word
      end
      return { [admission.NOTE] = table.concat(list.include(words, names), " ") }
    end, changes)
    if err and (list.has(homes, home) or err.code ~= 403) then
      local text =
        "an admission policy may go on adding the keys, since its Secret in %s cannot be changed: %s"
      command.fail(text, home, tostring(err))
    end
  end
end

return policies
