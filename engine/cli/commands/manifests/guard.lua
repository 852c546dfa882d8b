-- For finlua manifests: the guard's policies. They read the parameter of core/records/guard.h.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local list = require "finlua.internal.list"
local rules = require "commands.manifests.rules"

local guard = {}

---@class finlua.GuardPolicy
---@field name string
---@field spec table

---Puts each value into the CEL as a literal, and the CEL on one line.
---@param template string
---@param values table<string, any>
---@return string
local function cel(template, values)
  local line = template:gsub("%s+", " "):match "^ ?(.-) ?$"
  return (line:gsub("%$([%u_]+)", function(name)
    return native.encode(values[name])
  end))
end
guard.cel = cel

local NAMESPACE = 'has(oldObject.metadata.namespace) ? oldObject.metadata.namespace : ""'
local ANNOTATIONS = "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"
local ENTRIES = [[
  has(params.metadata.annotations) && !has(params.metadata.deletionTimestamp)
  ? params.metadata.annotations : {}]]

local IS_LIVE = "!has(oldObject.metadata.deletionTimestamp)"
local LACKS_KEY = [[
  !has(oldObject.metadata.finalizers) || !oldObject.metadata.finalizers.exists(name, name in $NAMES)]]
local IS_NO_RECORD = [[
  !oldObject.metadata.name.startsWith("finlua-") || !has(oldObject.metadata.labels)
  || !("finlua/record" in oldObject.metadata.labels)]]

local IS_ANNOTATED = '$NAME in variables.annotations && variables.annotations[$NAME] != "false"'

-- The id comes with the first key. If a mover's delete were refused until the key is back, its next try
-- would start the cleanup of what it has moved. Other controllers may have put theirs back by then. But
-- where some engine's key is there, that has brought the id, and this key is still to come. Nor
-- was an object stripped whose last key went by on_deselect.
local IS_STRIPPED = [[
  $ID + request.kind.kind in variables.annotations && (!has(oldObject.metadata.finalizers)
  || !oldObject.metadata.finalizers.exists(name, name in $KEYS || has(oldObject.metadata.managedFields)
  && oldObject.metadata.managedFields.exists(entry, has(entry.manager) && entry.manager == "finlua"
  && "f:metadata" in entry.fieldsV1 && "f:finalizers" in entry.fieldsV1["f:metadata"]
  && "v:\"" + name + "\"" in entry.fieldsV1["f:metadata"]["f:finalizers"])))
  && !$KEYS.exists(key, "selection.finlua." + key in variables.annotations
  && variables.annotations["selection.finlua." + key].contains('"state":"released"'))]]

-- The names of the entries that say that the key is added here: one for each shard that does.
local SHARDS = [[
  variables.entries.filter(name, name.startsWith($SELECTION)
  && [variables.entries[name].split(" ")].all(words, words[0] == $VERSION && words[2] == $RESOURCE
  && ("+*" in words || "+" + variables.place in words) && !("-" + variables.place in words)))]]
local IS_SERVED = [=[
  variables.shards.exists(first, first.contains(".0-of-") && [first.split("-of-")[1]].all(count,
  size(variables.shards.filter(name, name.endsWith("-of-" + count))) == int(count)))]=]

-- This holds also while no engine runs to say that it has lost its rights.
local MAY_ADD = [[
  authorizer.serviceAccount($HOME, $ACCOUNT).group($GROUP).resource($PLURAL)
  .namespace(variables.place).check("patch").allowed()]]

-- A refusal there could keep the parameter itself from being deleted.
local IS_HOME_GOING = 'variables.place == $HOME && namespaceObject.status.phase == "Terminating"'

local IS_DEFINITION_SERVED = [[
  variables.entries.exists(name, name.startsWith("guard.finlua/")
  && [variables.entries[name].split(" ")].all(words,
  words[0] == $VERSION && words[2] == oldObject.metadata.name))]]

local NO_KEY_YET = "finlua has yet to add the key %s, so this deletion would miss its cleanup. Try again "
  .. "in a moment. If it is still refused, start the engine %s/%s. %sIf that engine is gone for good, "
  .. "delete the Secret %s there"
local OR_RETAIN = "To delete it with no cleanup, annotate it with finlua/retain=true. "

local IS_IN_USE = "deleting this CRD would delete all of its objects, and the finlua engine %s/%s would "
  .. "clean up after each. If you mean that, annotate the CRD with finlua/allow-delete=true"

---Any fault of the policy lets the deletion through.
---@param constraints table
---@param conditions table[]
---@param variables table[]
---@param allowed string[] Expressions, of which one must hold.
---@param message string
---@return table
local function spec_of(constraints, conditions, variables, allowed, message)
  return {
    failurePolicy = "Ignore",
    paramKind = { apiVersion = "v1", kind = "Secret" },
    matchConstraints = constraints,
    matchConditions = list.extend({ { name = "is-live", expression = IS_LIVE } }, conditions),
    variables = list.extend({
      { name = "annotations", expression = ANNOTATIONS },
      { name = "entries", expression = cel(ENTRIES, {}) },
    }, variables),
    validations = {
      { expression = table.concat(allowed, " || "), reason = "Forbidden", message = message },
    },
  }
end

---@param bundle finlua.Bundle
---@param finalizer finlua.Registration
---@param kind finlua.RuleKind
---@param selection string
---@return table? # nil if no policy can select what the key does
local function for_objects(bundle, finalizer, kind, selection)
  local constraints = rules.constraints(finalizer, { kind }, bundle.home, "DELETE")
  if not constraints then
    command.warn("%s gets no guard, which cannot select by < or >", finalizer.key)
    return nil
  end
  local values = {
    ACCOUNT = bundle.account,
    GROUP = kind.group,
    HOME = bundle.home,
    ID = kind.group == "" and "id.finlua/" or ("id.finlua.%s/"):format(kind.group),
    KEYS = check.sorted_keys(command.registrations),
    NAME = "finlua/retain",
    NAMES = finalizer.names,
    PLURAL = kind.resource,
    RESOURCE = rules.name_of(kind),
    SELECTION = selection,
    VERSION = native.guard_version,
  }
  return spec_of(
    constraints,
    {
      { name = "lacks-the-key", expression = cel(LACKS_KEY, values) },
      { name = "is-no-record", expression = cel(IS_NO_RECORD, values) },
    },
    {
      { name = "place", expression = NAMESPACE },
      { name = "shards", expression = cel(SHARDS, values) },
    },
    {
      finalizer.retain and cel(IS_ANNOTATED, values) or "false",
      cel(IS_STRIPPED, values),
      cel(IS_HOME_GOING, values),
      "!" .. cel(IS_SERVED, values),
      "!" .. cel(MAY_ADD, values),
    },
    NO_KEY_YET:format(
      finalizer.key,
      bundle.home,
      bundle.account,
      finalizer.retain and OR_RETAIN or "",
      guard.parameter(bundle).name
    )
  )
end

---@param bundle finlua.Bundle
---@param names string[] Of CRDs.
---@return table
local function for_definitions(bundle, names)
  local values = { NAME = "finlua/allow-delete", NAMES = names, VERSION = native.guard_version }
  local crds = { group = "apiextensions.k8s.io", resource = "customresourcedefinitions" }

  -- A rule's resourceNames would miss the deletion of a collection, which has no name.
  return spec_of(
    { resourceRules = { rules.operation_on(crds, "DELETE") } },
    { { name = "is-served", expression = cel("oldObject.metadata.name in $NAMES", values) } },
    {},
    { cel(IS_ANNOTATED, values), "!" .. cel(IS_DEFINITION_SERVED, values) },
    IS_IN_USE:format(bundle.home, bundle.account)
  )
end

---One for each resource of each key that can be guarded, and one for their CRDs.
---@param bundle finlua.Bundle
---@return finlua.GuardPolicy[]
function guard.policies(bundle)
  local policies, definitions = {}, {}
  for _, finalizer in ipairs(command.finalizers) do
    for i, resource in ipairs(finalizer.resources) do
      local kind = rules.kind_of(resource)
      local is_guarded = not finalizer.has_when and rules.name_of(kind) ~= "pods"
      local spec = is_guarded and for_objects(bundle, finalizer, kind, finalizer.selections[i])
      local name = bundle:policy_name("guard." .. #policies + 1)
      policies[#policies + 1] = spec and { name = name, spec = spec } or nil
      list.include(definitions, { rules.is_custom(kind) and rules.name_of(kind) or nil })
    end
  end
  policies[#policies + 1] = definitions[1]
    and { name = bundle:policy_name "guard.crds", spec = for_definitions(bundle, definitions) }
  return policies
end

---What a binding says of the parameter.
---@param bundle finlua.Bundle
---@return table
function guard.parameter(bundle)
  local name = native.guard_prefix .. bundle.account
  return { name = name, namespace = bundle.home, parameterNotFoundAction = "Allow" }
end

return guard
