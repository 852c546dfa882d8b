-- The objects of one installation, as they are put together, and those of them that grant its rights.

local admission = require "commands.manifests.admission"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local guard = require "commands.manifests.guard"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"
local rules = require "commands.manifests.rules"

local RBAC = "rbac.authorization.k8s.io"

---@class finlua.Bundle
---@field name string
---@field home string The engine's own namespace.
---@field account string The engine's ServiceAccount.
---@field role string The name of each Role and its binding.
---@field objects table[]
local Bundle = {}
Bundle.__index = Bundle

---@param name string
---@param home string
---@param engine string? Its name, if the bundle is only scripts for it.
---@return finlua.Bundle
function Bundle.new(name, home, engine)
  local role = table.concat({ home, engine or name, engine and name }, ":")
  local self = { name = name, home = home, account = engine or name, role = role, objects = {} }
  return setmetatable(self, Bundle)
end

---Whether an engine can have this name.
---@param name string
---@return boolean
function Bundle.is_name(name)
  return #name <= 40 and name:find "^[%l%d][%l%d-]*$" ~= nil and not name:find "%-$"
end

---@param name string?
---@return table<string, string>
function Bundle:labels(name)
  return { ["app.kubernetes.io/name"] = "finlua", ["app.kubernetes.io/instance"] = name or self.name }
end

---@param api_version string
---@param kind string
---@param metadata table
---@param rest table
function Bundle:add(api_version, kind, metadata, rest)
  metadata = check.merged({ name = self.name, labels = self:labels() }, metadata)
  if kind == "ConfigMap" then -- or Flux would take a script's ${NAME} for a variable of its own
    metadata.annotations = { ["kustomize.toolkit.fluxcd.io/substitute"] = "disabled" }
  end
  local head = { apiVersion = api_version, kind = kind, metadata = metadata }
  table.insert(self.objects, check.merged(head, rest))
end

---Policies are in no namespace, so their names say whose they are.
---@param purpose string
---@return string
function Bundle:policy_name(purpose)
  local scripts = self.account ~= self.name and self.name .. "." or ""
  return ("%s.%s%s.%s"):format(purpose, scripts, self.account, self.home)
end

---An admission policy, and its binding.
---@param version string
---@param kind string
---@param name string
---@param spec table
---@param terms table? More of the binding's spec.
function Bundle:add_policy(version, kind, name, spec, terms)
  local api_version = "admissionregistration.k8s.io/" .. version
  local binding = check.merged({ policyName = name }, terms or {})
  self:add(api_version, kind, { name = name }, { spec = spec })
  self:add(api_version, kind .. "Binding", { name = name }, { spec = binding })
end

---@param namespace string "" for the cluster.
---@param name string
---@param granted table[]
function Bundle:grant(namespace, name, granted)
  local kind = namespace == "" and "ClusterRole" or "Role"
  local metadata = { name = name, namespace = namespace ~= "" and namespace or nil }
  self:add(RBAC .. "/v1", kind, metadata, { rules = granted })
  self:add(RBAC .. "/v1", kind .. "Binding", metadata, {
    roleRef = { apiGroup = RBAC, kind = kind, name = name },
    subjects = { { kind = "ServiceAccount", name = self.account, namespace = self.home } },
  })
end

---@param resource string
---@return any # whether the cluster is asked, and has it in admissionregistration.k8s.io/v1
local function has_v1(resource)
  return command.is_connected and kinds.find(resource .. ".v1.admissionregistration.k8s.io")
end

---@param self finlua.Bundle
local function keep_rights(self)
  local visited = rules.visited(self.home)
  local name = self:policy_name "rights"
  if #visited < #command.namespaces then
    command.warn(
      "deleting the namespace %s would delete the engine before its cleanups have run, and then hang. "
        .. "Delete its objects first, or give the engine a namespace of its own with --own-namespace",
      self.home
    )
  end
  if #visited == 0 or command.options["no-rights-policy"] then
    return
  elseif command.is_connected and not has_v1 "validatingadmissionpolicies" then
    command.warn "before Kubernetes 1.30 the engine loses its rights in a namespace that is deleted; delete the objects first"
  else
    local spec = rules.rights_policy(name, self.role, visited)
    self:add_policy(
      "v1",
      "ValidatingAdmissionPolicy",
      name,
      spec,
      { validationActions = { "Deny" } }
    )
  end
end

---Lets the engine read the namespaces of `-n`. Only a ClusterRole still does once one has gone, which is
---how the engine learns that a tombstone from there has no namesake.
---@param needed table<string, table[]>
---@param visited string[]
local function add_namespace_rights(needed, visited)
  if command.options["no-rights-policy"] then
    for _, name in ipairs(visited) do
      needed[name] = list.extend(needed[name] or {}, rules.read_namespaces { name })
    end
  elseif visited[1] then
    needed[""] = rules.read_namespaces(visited)
  end
end

---The rights that the keys need.
---@param own table[]? More rules for the engine's own namespace.
function Bundle:add_rights(own)
  local needed = rules.needed(self.home)
  if own then
    needed[self.home] = list.extend(needed[self.home] or {}, own)
  end
  if self.account == self.name and (needed[""] or #command.namespaces == 0) then
    needed[""] = list.extend(needed[""] or {}, rules.RIVALS)
  elseif self.account == self.name then
    add_namespace_rights(needed, rules.visited(self.home))
  end
  local definitions = rules.read_definitions()
  if definitions[1] and (needed[""] or not command.options["no-rights-policy"]) then
    needed[""] = list.extend(needed[""] or {}, definitions)
  end
  for _, namespace in ipairs(check.sorted_keys(needed)) do
    self:grant(namespace, self.role, needed[namespace])
  end
  keep_rights(self)
end

---Unless --no-guard, the policies that refuse a deletion which would miss its cleanup.
function Bundle:add_guard()
  if command.options["no-guard"] then
    return
  elseif command.is_connected and not has_v1 "validatingadmissionpolicies" then
    return command.warn "the guard needs Kubernetes 1.30, and is left out"
  end
  local terms = { validationActions = { "Deny" }, paramRef = guard.parameter(self) }
  for _, policy in ipairs(guard.policies(self)) do
    self:add_policy("v1", "ValidatingAdmissionPolicy", policy.name, policy.spec, terms)
  end
end

---With --admission-policy, the policies that add the keys. Their version is the one that was asked for,
---or else the cluster's, or else that of Kubernetes 1.34 and 1.35.
---@param is_home boolean
function Bundle:add_policies(is_home)
  local given = command.options["admission-api"]
  if not command.options["admission-policy"] then
    return given and command.refuse "--admission-api is for --admission-policy"
  elseif given and given ~= "v1" and given ~= "v1beta1" then
    command.refuse "--admission-api must be v1 or v1beta1"
  end
  local version = given or has_v1 "mutatingadmissionpolicies" and "v1" or "v1beta1"
  admission.add(self, version, is_home)
end

return Bundle
