-- For finlua manifests --admission-policy: the policies that add a key when an object is created.
--
-- No hook can change a policy and be sure to change it back. So a policy has two parameters, and adds its key
-- if either asks for that: a Secret of the manifests, unless `finlua uninstall` has noted the key there; and
-- the guard's, while an engine adds the key.

---@type finlua.native
local native = ...
local command = require "finlua.internal.command"
local guard = require "commands.manifests.guard"
local rules = require "commands.manifests.rules"

local admission = {}

admission.LABEL, admission.RECORD = "finlua/record", "admission"

---An annotation of the Secret. Its words are the format's version, and then the keys.
admission.NOTE, admission.VERSION = "finlua/uninstalled", "v1"

local LACKS_KEY = "!has(object.metadata.finalizers) || !($KEY in object.metadata.finalizers)"

-- The conditions are all judged before the first parameter's patch, so the second must look again.
local PATCH = [[
  !has(object.metadata.finalizers) ? [JSONPatch{op: "add", path: "/metadata/finalizers", value: [$KEY]}]
  : $KEY in object.metadata.finalizers ? []
  : [JSONPatch{op: "add", path: "/metadata/finalizers/-", value: $KEY}] ]]

local IS_WANTED = [[
  [has(params.metadata.annotations) ? params.metadata.annotations : {}].all(notes,
  params.metadata.name == $SECRET ? !($NOTE in notes && $KEY in notes[$NOTE].split(" "))
  : params.metadata.name == $GUARD && [has(request.namespace) ? request.namespace : ""].all(place,
  notes.exists(name, name.startsWith("guard.finlua/") && [notes[name].split(" ")].all(words,
  words[0] == $VERSION && words[1] == $KEY && ("+*" in words || "+" + place in words) && !("-" + place in words)))))]]

---The spec of a policy that selects what the key does, or nil if none can.
---@param finalizer finlua.Registration
---@param home string
---@param values table<string, string?>
---@return table?
local function spec_of(finalizer, home, values)
  local of = {}
  for i, resource in ipairs(finalizer.resources) do
    of[i] = rules.kind_of(resource)
  end
  local constraints = not finalizer.has_when and rules.constraints(finalizer, of, home, "CREATE")
  if not constraints then
    command.warn("%s gets no admission policy, which cannot select by when, < or >", finalizer.key)
    return nil
  end
  return {
    matchConstraints = constraints,
    paramKind = values.SECRET and { apiVersion = "v1", kind = "Secret" },
    matchConditions = {
      { name = "lacks-the-key", expression = guard.cel(LACKS_KEY, values) },
      values.SECRET and { name = "is-wanted", expression = guard.cel(IS_WANTED, values) },
    },
    mutations = {
      { patchType = "JSONPatch", jsonPatch = { expression = guard.cel(PATCH, values) } },
    },
    failurePolicy = "Ignore",
    reinvocationPolicy = "IfNeeded",
  }
end

---Without a home there are no parameters, since tenants could write those, and a policy always adds its key.
---@param bundle finlua.Bundle
---@param version string
---@param is_home boolean
function admission.add(bundle, version, is_home)
  local secret, terms = is_home and "finlua-admission-" .. bundle.name or nil, {}
  if secret then
    local labels = bundle:labels()
    labels[admission.LABEL] = admission.RECORD
    bundle:add("v1", "Secret", { name = secret, namespace = bundle.home, labels = labels }, {})
    local both = { key = admission.LABEL, operator = "In", values = { admission.RECORD, "guard" } }
    terms.paramRef = {
      namespace = bundle.home,
      selector = { matchExpressions = { both } },
      parameterNotFoundAction = "Allow",
    }
  end
  for number, finalizer in ipairs(command.finalizers) do
    local spec = spec_of(finalizer, bundle.home, {
      GUARD = guard.parameter(bundle).name,
      KEY = finalizer.key,
      NOTE = admission.NOTE,
      SECRET = secret,
      VERSION = native.guard_version,
    })

    -- Not by its key, or the policy for a key's old name would outlive a rename.
    local name = bundle:policy_name(tostring(number))
    if spec then
      bundle:add_policy(version, "MutatingAdmissionPolicy", name, spec, terms)
    end
  end
end

return admission
