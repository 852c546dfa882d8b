-- The objects of one installation, as they are put together, and those of them that grant its rights.

local check = require "finlua.internal.check"
local log = require "finlua.log"
local rules = require "finlua.internal.commands.manifests.rules"
local shared = require "finlua.internal.commands.shared"

local RBAC = "rbac.authorization.k8s.io"

---@class finlua.Bundle
---@field command finlua.Command
---@field name string
---@field home string The engine's own namespace.
---@field account string The engine's ServiceAccount.
---@field role string The name of each Role and its binding.
---@field objects table[]
local Bundle = {}
Bundle.__index = Bundle

---@param command finlua.Command
---@param name string
---@param home string
---@param engine string? Its name, if the bundle is only scripts for it.
---@return finlua.Bundle
function Bundle.new(command, name, home, engine)
  local role = table.concat({ home, engine or name, engine and name }, ":")
  local self = {
    command = command,
    name = name,
    home = home,
    account = engine or name,
    role = role,
    objects = {},
  }
  return setmetatable(self, Bundle)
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
---@return table
function Bundle:add(api_version, kind, metadata, rest)
  metadata = check.merged({ name = self.name, labels = self:labels() }, metadata)
  table.insert(
    self.objects,
    check.merged({ apiVersion = api_version, kind = kind, metadata = metadata }, rest)
  )
  return self.objects[#self.objects]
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

---@param self finlua.Bundle
local function keep_rights(self)
  local command = self.command
  local visited, version = rules.visited(command, self.home), "admissionregistration.k8s.io/v1"
  local name = "rights."
    .. (self.account ~= self.name and self.name .. "." or "")
    .. self.account
    .. "."
    .. self.home
  if #visited < #command.namespaces then
    log.warn(
      ("deleting the namespace %s would delete the engine before its cleanups have run, and then hang."):format(
        self.home
      ),
      "Delete its objects first, or give the engine a namespace of its own with --own-namespace"
    )
  end
  if #visited == 0 or command.options["no-rights-policy"] then
    return
  elseif
    command.is_connected
    and not shared.find "validatingadmissionpolicies.v1.admissionregistration.k8s.io"
  then
    log.warn "before Kubernetes 1.30 the engine loses its rights in a namespace that is deleted; delete the objects first"
    return
  end
  self:add(
    version,
    "ValidatingAdmissionPolicy",
    { name = name },
    { spec = rules.rights_policy(name, self.role, visited) }
  )
  self:add(
    version,
    "ValidatingAdmissionPolicyBinding",
    { name = name },
    { spec = { policyName = name, validationActions = { "Deny" } } }
  )
end

---The rights that the keys need.
---@param own table[]? More rules for the engine's own namespace.
function Bundle:add_rights(own)
  local needed = rules.needed(self.command, self.home)
  for _, rule in ipairs(own or {}) do
    needed[self.home] = needed[self.home] or {}
    table.insert(needed[self.home], rule)
  end
  for _, namespace in ipairs(check.sorted_keys(needed)) do
    self:grant(namespace, self.role, needed[namespace])
  end
  keep_rights(self)
end

---The one that was asked for, or else the cluster's, or else that of Kubernetes 1.34 and 1.35.
---@param command finlua.Command
---@return string
local function policy_version(command)
  local given = command.options["admission-api"]
  if given and given ~= "v1" and given ~= "v1beta1" then
    shared.refuse "--admission-api must be v1 or v1beta1"
  end
  local has_v1 = command.is_connected
    and shared.find "mutatingadmissionpolicies.v1.admissionregistration.k8s.io"
  return given or has_v1 and "v1" or "v1beta1"
end

---With --admission-policy, the policies that add the keys.
function Bundle:add_policies()
  local command = self.command
  if not command.options["admission-policy"] then
    return command.options["admission-api"]
      and shared.refuse "--admission-api is for --admission-policy"
  end
  local api_version = "admissionregistration.k8s.io/" .. policy_version(command)
  for number, finalizer in ipairs(command.finalizers) do
    local spec = rules.policy(command, finalizer, self.home)

    -- Not by its key, or the policy for a key's old name would outlive a rename.
    local name = ("%d.%s.%s"):format(number, self.name, self.home)
    if spec then
      self:add(api_version, "MutatingAdmissionPolicy", { name = name }, { spec = spec })
      self:add(
        api_version,
        "MutatingAdmissionPolicyBinding",
        { name = name },
        { spec = { policyName = name } }
      )
    end
  end
end

return Bundle
