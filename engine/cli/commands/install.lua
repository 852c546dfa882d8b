-- finlua install: applies what finlua manifests prints.

local check = require "finlua.internal.check"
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

---A namespace that exists is left as it is, and takes no right to read or change it.
---@param name string
local function make_namespace(name)
  local namespaces = kube.metadata "namespaces.v1."
  local ok, found = pcall(namespaces.get, namespaces, name)
  local err = found --[[@as finlua.Error]]
  if not ok and err.code ~= 403 then
    error(err, 0)
  elseif not found then
    kube.resource("namespaces.v1."):create { metadata = { name = name } }
    print("Namespace " .. name .. " created")
  end
end

---@param obj table
---@return string
local function label_of(obj)
  local namespace = obj.metadata.namespace
  return ("%s %s%s"):format(obj.kind, namespace and namespace .. "/" or "", obj.metadata.name)
end

---Somebody else's ServiceAccount of the same name would get the engine's rights.
---@param client finlua.Client
---@param obj table
local function check_unowned(client, obj)
  local there = client:get(obj.metadata.name)
  if there and there:get_labels()["app.kubernetes.io/name"] ~= "finlua" then
    local text = "%s exists and is not finlua's, so nothing was installed. Choose another --name"
    command.fail(text, label_of(obj))
  elseif there then
    local dry_run = check.merged(APPLY, { dry_run = true })
    local ok, err = pcall(client.patch, client, obj.metadata.name, obj, dry_run)
    if not ok and type(err) == "table" and err.code == 409 then
      local text =
        "%s would conflict, so nothing was installed: %s. Change it with the tool that owns it"
      command.fail(text, label_of(obj), tostring(err))
    end
  end
end

return function()
  if not command.options.name then
    command.refuse "name the engine with --name; installing under that name again upgrades it"
  end
  local bundle, clients = engine(), {}
  for i, obj in ipairs(bundle.objects) do
    clients[i] = client_for(obj)
    check_unowned(clients[i], obj)
  end
  make_namespace(bundle.home)
  for i, obj in ipairs(bundle.objects) do
    local ok, err = pcall(clients[i].patch, clients[i], obj.metadata.name, obj, APPLY)
    if not ok then
      local text = "%s was not applied, nor was what follows it: %s. Mend that, and run this again"
      command.fail(text, label_of(obj), tostring(err))
    end
    print(label_of(obj) .. " applied")
  end
  local follow = "kubectl -n %s get deployments -l app.kubernetes.io/name=finlua"
  print(("The engine %s is starting; see " .. follow):format(bundle.name, bundle.home))
end
