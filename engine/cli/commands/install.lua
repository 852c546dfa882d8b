-- finlua install: applies what finlua manifests prints.

local command = require "finlua.internal.command"
local engine = require "commands.manifests.engine"
local kinds = require "finlua.internal.kinds"
local kube = require "finlua.kube"

-- It does not force, so it cannot change what Helm, Argo CD or Flux has applied.
local APPLY = { type = "apply", field_manager = "finlua-install" }

---@param obj table
---@return finlua.Client
local function client_for(obj)
  local group, version = obj.apiVersion:match "^(.-)/?([^/]+)$"
  local kind = kinds.find(("%s.%s.%s"):format(obj.kind, version, group))
  if not kind then
    command.fail("the cluster has no %s in %s, so nothing was installed", obj.kind, obj.apiVersion)
  end
  return kinds.client(kind, obj.metadata.namespace, true)
end

---A namespace that exists is left as it is, and takes no right to change it.
---@param name string
local function make_namespace(name)
  local namespaces = kube.metadata "namespaces.v1."
  if not namespaces:get(name) then
    kube.resource("namespaces.v1."):create { metadata = { name = name } }
    print("Namespace " .. name .. " created")
  end
end

return function()
  if not command.options.name then
    command.refuse "name the engine with --name; installing under that name again upgrades it"
  end
  local bundle, clients = engine(), {}
  for i, obj in ipairs(bundle.objects) do
    clients[i] = client_for(obj)
  end
  make_namespace(bundle.home)
  for i, obj in ipairs(bundle.objects) do
    local namespace, name = obj.metadata.namespace, obj.metadata.name
    local label = ("%s %s%s"):format(obj.kind, namespace and namespace .. "/" or "", name)
    local ok, err = pcall(clients[i].patch, clients[i], name, obj, APPLY)
    if not ok then
      local is_others = type(err) == "table" and err.code == 409
      local advice = is_others and "Change it with the tool that owns it"
        or "Mend that, and run this again"
      command.fail(
        "%s was not applied, nor was what follows it: %s. %s",
        label,
        tostring(err),
        advice
      )
    end
    print(label .. " applied")
  end
  local follow = "kubectl -n %s get deployments -l app.kubernetes.io/name=finlua"
  print(("The engine %s is starting; see " .. follow):format(bundle.name, bundle.home))
end
