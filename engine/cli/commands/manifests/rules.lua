-- For finlua manifests: the rights that keys need, and the admission policy that adds them.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"

local rules = {}

local COORDINATION = "coordination.k8s.io"
local EVENTS = { group = "events.k8s.io", resource = "events", namespaced = true }
local ON_OBJECTS, ON_EVENTS = { "get", "list", "patch", "watch" }, { "create", "get", "patch" }

---@param group string
---@param resource string
---@param verbs string[]
---@param names string[]?
---@return table
local function rule(group, resource, verbs, names)
  return { apiGroups = { group }, resources = { resource }, verbs = verbs, resourceNames = names }
end

---@class finlua.RuleKind
---@field group string
---@field resource string
---@field namespaced? boolean
---@field has_status? boolean

---@type userdata?
local built_ins

---@param name string
---@return finlua.RuleKind?
local function find_built_in(name)
  built_ins = built_ins or native.connect { memory = true }
  return (native.kinds(built_ins, name))
end

---@type table<string, finlua.RuleKind>
local guessed = {}

---Without a cluster, a custom resource is known only by its name.
---@param name string
---@return finlua.RuleKind
function rules.kind_of(name)
  local kind = command.is_connected and kinds.find(name) or find_built_in(name) or guessed[name]
  local plural, group = name:gsub("%.v%d%w*%.(.*%.)", ".%1", 1):match "^([%l%d-]+s)%.(.+%..+)$"
  if kind then
    return kind
  elseif not plural then
    local advice = "write it as PLURAL.GROUP, or give --kubeconfig"
    command.refuse("the group of %q is not known: %s", name, advice)
  elseif #command.namespaces > 0 then
    command.warn("%s is taken to be in a namespace; if it is not, give --kubeconfig", name)
  end
  guessed[name] = { group = group, resource = plural, namespaced = true, has_status = true }
  return guessed[name]
end

---Such as "deployments.apps". That of a custom resource also names its CRD.
---@param kind finlua.RuleKind
---@return string
function rules.name_of(kind)
  return kind.group == "" and kind.resource or kind.resource .. "." .. kind.group
end

---@param kind finlua.RuleKind
---@return boolean
function rules.is_custom(kind)
  return kind.group:find "%." ~= nil and not find_built_in(rules.name_of(kind))
end

---The namespaces of `-n`, but for the engine's own.
---@param home string
---@return string[]
function rules.visited(home)
  local others = {}
  for _, name in ipairs(command.namespaces) do
    others[#others + 1] = name ~= home and name or nil
  end
  return others
end

---The rules that the keys need in each namespace, and under "" for the cluster.
---@param home string The engine's own namespace.
---@return table<string, table[]>
function rules.needed(home)
  local grants = {}

  ---@param kind finlua.RuleKind
  ---@param subresource string
  ---@param verbs string[]
  ---@param namespaces string[]
  local function grant(kind, subresource, verbs, namespaces)
    local id = kind.group .. " " .. kind.resource .. (subresource == "" and "" or "/" .. subresource)
    for _, namespace in ipairs(kinds.scopes(kind, namespaces)) do
      grants[namespace] = grants[namespace] or {}
      grants[namespace][id] = grants[namespace][id] or {}
      for _, verb in ipairs(verbs) do
        grants[namespace][id][verb] = true
      end
    end
  end

  for _, finalizer in ipairs(command.finalizers) do
    if finalizer.namespaces and #command.namespaces == 0 then
      local advice = "its namespaces option does not narrow them, and -n does"
      command.warn("%s gets rights in every namespace; %s", finalizer.key, advice)
    end
    for _, name in ipairs(finalizer.resources) do
      local kind = rules.kind_of(name)
      grant(kind, "", ON_OBJECTS, command.namespaces)
      if kind.has_status then
        grant(kind, "status", { "patch" }, command.namespaces)
      end
    end
    for _, name in ipairs(finalizer.protects or {}) do
      grant(rules.kind_of(name), "", ON_OBJECTS, command.namespaces)
    end
    for _, use in ipairs(finalizer.uses or {}) do
      grant(
        rules.kind_of(use.resource),
        use.subresource,
        use.verbs,
        use.namespaces or command.namespaces
      )
    end
  end

  -- Events about what has no namespace, or one that is being deleted, go to "default".
  local events = { table.unpack(command.namespaces) }
  if #events > 0 and (grants[""] or #rules.visited(home) > 0) then
    events[#events + 1] = "default"
  end
  if #command.finalizers > 0 then
    grant(EVENTS, "", ON_EVENTS, events)
  end

  local all = {}
  for namespace, resources in pairs(grants) do
    all[namespace] = {}
    for i, id in ipairs(check.sorted_keys(resources)) do
      local group, resource = id:match "^(.*) (.*)$"
      all[namespace][i] = rule(group, resource, check.sorted_keys(resources[id]))
    end
  end
  return all
end

---What the engine needs in its own namespace: its Leases, that of pauses, and to see other engines'.
---@param leases string[]
---@return table[]
function rules.own(leases)
  return {
    rule(COORDINATION, "leases", { "create", "list", "watch" }),
    rule(COORDINATION, "leases", { "get", "update" }, leases),
    rule(COORDINATION, "leases", { "get", "patch" }, { native.pauses_lease }),
  }
end

---@param names string[]
---@return table[]
function rules.read_namespaces(names)
  return { rule("", "namespaces", { "get" }, names) }
end

---A tombstone has no namesake once its CRD is known to be gone.
---@return table[]
function rules.read_definitions()
  local names = {}
  for _, finalizer in ipairs(command.finalizers) do
    for _, name in ipairs(finalizer.soft_delete > 0 and finalizer.resources or {}) do
      local kind = rules.kind_of(name)
      list.include(names, { rules.is_custom(kind) and rules.name_of(kind) or nil })
    end
  end
  return names[1] and { rule("apiextensions.k8s.io", "customresourcedefinitions", { "get" }, names) }
    or {}
end

---What it needs in a home: its tombstones, which are Secrets; adoptions, which are Leases; and the home's UID.
---@param home string
---@return table[]
function rules.home(home)
  return list.extend({
    rule("", "secrets", { "create", "delete", table.unpack(ON_OBJECTS) }),
    rule(COORDINATION, "leases", { "get" }),
  }, rules.read_namespaces { home })
end

---What it needs to see the engines in other namespaces, and whether those have the label `finlua/engines`.
rules.RIVALS =
  { rule(COORDINATION, "leases", { "list", "watch" }), rule("", "namespaces", { "get" }) }

---What it needs in its own namespace for --scripts-from. It creates the copies of the scripts that serve.
rules.SCRIPTS_FROM = {
  rule("", "configmaps", { "create", table.unpack(ON_OBJECTS) }),
  rule(EVENTS.group, "events", ON_EVENTS),
}

---What it needs there to follow the Secrets of a ConfigMap's settings.
---@param names string[]
---@return table[]
function rules.secrets(names)
  return { rule("", "secrets", { "get", "list", "watch" }, names) }
end

---One of a policy's `resourceRules`.
---@param kind finlua.RuleKind
---@param operation string
---@return table
function rules.operation_on(kind, operation)
  return {
    apiGroups = { kind.group },
    apiVersions = { "*" },
    resources = { kind.resource },
    operations = { operation },
  }
end

---The `matchConstraints` that select what the key does, leaving `when` aside; nil if none can.
---@param finalizer finlua.Registration
---@param of finlua.RuleKind[]
---@param home string
---@param operation string
---@return table?
function rules.constraints(finalizer, of, home, operation)
  local labels = native.expressions(finalizer.selector)
  local name, resources, is_narrowed = "kubernetes.io/metadata.name", {}, false
  for i, kind in ipairs(of) do
    resources[i] = rules.operation_on(kind, operation)
    is_narrowed = is_narrowed or kind.namespaced == true and #command.namespaces > 0
  end
  local namespaces = {
    {
      key = name,
      operator = finalizer.namespaces and "In" or "NotIn",
      values = finalizer.namespaces or list.extend(native.system_namespaces(), { home }),
    },
    is_narrowed and { key = name, operator = "In", values = command.namespaces } or nil,
  }
  return labels
    and {
      resourceRules = resources,
      namespaceSelector = { matchExpressions = namespaces },
      objectSelector = labels[1] and { matchExpressions = labels },
    }
end

local KEEPS_RIGHTS = "finlua keeps its rights here until no finalizer is left"

-- Kubernetes empties a deleted namespace in passes, and notes in its conditions what each has left. It counts
-- no finalizers of a kind that it could not find or delete, so every failure must be such a policy's refusal.
local IS_CLEAN = "has(namespaceObject.status.conditions)"
  .. ' && namespaceObject.status.conditions.exists(c, c.type == "NamespaceDeletionContentFailure"'
  .. " && has(c.message) && c.message.contains(%s)"
  .. (' && c.message.contains(", " + string(size(c.message.split(%q)) - 1) + " remaining: "))'):format(
    KEEPS_RIGHTS
  )
  .. ' && !namespaceObject.status.conditions.exists(c, c.type == "NamespaceDeletionDiscoveryFailure"'
  .. ' && c.status == "True")'
  .. ' && namespaceObject.status.conditions.exists(c, c.type == "NamespaceFinalizersRemaining"'
  .. ' && c.status == "False")'

---The spec of a ValidatingAdmissionPolicy that keeps the engine's Role and RoleBinding in a deleted
---namespace, until a whole pass that it has refused has found no finalizer left. A key on them would
---not do: the write that takes the last one off needs the right that it removes, and none could be taken
---off once the engine is removed. It refuses only the deletion of a whole collection, so `kubectl delete`
---always works.
---@param policy string Its name.
---@param role string The name of the Role and the RoleBinding.
---@param namespaces string[]
---@return table
function rules.rights_policy(policy, role, namespaces)
  local here = { key = "kubernetes.io/metadata.name", operator = "In", values = namespaces }
  local deletions = {
    apiGroups = { "rbac.authorization.k8s.io" },
    apiVersions = { "*" },
    resources = { "roles", "rolebindings" },
    operations = { "DELETE" },
  }
  return {
    failurePolicy = "Ignore",
    matchConstraints = {
      resourceRules = { deletions },
      namespaceSelector = { matchExpressions = { here } },
    },
    matchConditions = {
      { name = "whole-collection", expression = '!has(request.name) || request.name == ""' },
      { name = "ours", expression = "oldObject.metadata.name == " .. native.encode(role) },
    },
    validations = {
      {
        expression = 'namespaceObject.status.phase != "Terminating" || '
          .. IS_CLEAN:format(native.encode(policy)),
        message = KEEPS_RIGHTS,
      },
    },
  }
end

return rules
