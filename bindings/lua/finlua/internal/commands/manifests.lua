-- finlua manifests

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local crypto = require "finlua.crypto"
local log = require "finlua.log"
local rules = require "finlua.internal.commands.rules"
local shared = require "finlua.internal.commands.shared"

local RBAC = "rbac.authorization.k8s.io"
local MOST_BYTES = 1024 * 1024 -- in a ConfigMap or a Secret
local PASSED_ON = {
  ["allow-host"] = true,
  ["attempt-timeout"] = true,
  audit = true,
  burst = true,
  ["log-level"] = true,
  namespace = true,
  qps = true,
  ["script-cpu"] = true,
  ["script-memory"] = true,
  set = true,
}

---What is being put together.
---@class finlua.Bundle
---@field name string
---@field home string
---@field grace integer Seconds for running attempts to finish.
---@field memory integer MiB that the container may use.
---@field objects table[]
---@field args string[]
---@field volumes table[]
---@field mounts table[]

---@param bundle finlua.Bundle
---@param api_version string
---@param kind string
---@param metadata { name: string?, namespace: string? }
---@param rest table
local function add(bundle, api_version, kind, metadata, rest)
  metadata = check.merged({
    name = bundle.name,
    labels = {
      ["app.kubernetes.io/name"] = "finlua",
      ["app.kubernetes.io/instance"] = bundle.name,
    },
  }, metadata)
  table.insert(
    bundle.objects,
    check.merged({ apiVersion = api_version, kind = kind, metadata = metadata }, rest)
  )
end

---@param text string
---@return string
local function short_hash(text)
  return crypto.hex_encode(crypto.sha256(text)):sub(1, 8)
end

---A key of a ConfigMap or Secret for this name, which no other name has.
---@param name string
---@return string
local function data_key(name)
  local is_plain = name:find "^%w[%w_.-]*$" and #name < 200
  return is_plain and name or "_" .. short_hash(name) .. "_" .. name:gsub("[^%w.-]", "_"):sub(-100)
end

---@param what string
---@param size integer
local function check_size(what, size)
  if size > MOST_BYTES then
    shared.refuse("%s take %d bytes, and Kubernetes allows 1 MiB", what, size)
  end
end

---@param bundle finlua.Bundle
---@param name string
---@param source table
---@return string path
local function mount(bundle, name, source)
  table.insert(bundle.volumes, check.merged({ name = name }, source))
  table.insert(bundle.mounts, { name = name, mountPath = "/etc/finlua/" .. name, readOnly = true })
  return "/etc/finlua/" .. name
end

---One ConfigMap for each folder. Without modules it needs no list of items, and a new script then
---arrives in place too.
---@param bundle finlua.Bundle
---@param folder string
---@param number integer
---@param files table<string, string> In base64, by path.
local function add_folder(bundle, folder, number, files)
  local content, items, size, is_flat = {}, {}, 0, true
  for i, path in ipairs(check.sorted_keys(files)) do
    local text, key = crypto.base64_decode(files[path]), data_key(path)
    local field = utf8.len(text) and not text:find "\0" and "data" or "binaryData"
    content[field] = content[field] or {}
    content[field][key] = field == "data" and text or files[path]
    items[i], size, is_flat = { key = key, path = path }, size + #text, is_flat and key == path
  end
  check_size("the scripts of " .. (folder == "" and "." or folder), size)
  local name = "scripts" .. (number > 1 and "-" .. number or "")
  add(
    bundle,
    "v1",
    "ConfigMap",
    { name = bundle.name .. "-" .. name, namespace = bundle.home },
    content
  )
  table.insert(
    bundle.args,
    mount(
      bundle,
      name,
      { configMap = { name = bundle.name .. "-" .. name, items = not is_flat and items or nil } }
    )
  )
end

---@param bundle finlua.Bundle
---@param command finlua.Command
local function add_scripts(bundle, command)
  local folders = {}
  for _, path in ipairs(check.sorted_keys(command.scripts)) do
    local folder, name = path:match "^(.-)([^/]*)$"
    if path:find "^builtin:" then
      table.insert(bundle.args, path)
    else
      -- A folder's scripts are its *.lua, but for hidden files and specs.
      name = name:find "^[^.].*%.lua$" and not name:find "_spec%.lua$" and name
        or "script-" .. short_hash(name) .. ".lua"
      folders[folder] = check.merged(
        folders[folder] or {},
        command.scripts[path].modules,
        { [name] = command.scripts[path].text }
      )
    end
  end
  for number, folder in ipairs(check.sorted_keys(folders)) do
    add_folder(bundle, folder, number, folders[folder])
  end
end

---@param bundle finlua.Bundle
---@param secrets table<string, string>
local function add_secrets(bundle, secrets)
  local data, size = {}, 0
  local path = mount(bundle, "secrets", { secret = { secretName = bundle.name } })
  for _, name in ipairs(check.sorted_keys(secrets)) do
    data[data_key(name)], size = secrets[name], size + #crypto.base64_decode(secrets[name])
    table.insert(bundle.args, ("--set-file=%s=%s/%s"):format(name, path, data_key(name)))
  end
  check_size("the values of --set-file", size)
  add(bundle, "v1", "Secret", { namespace = bundle.home }, { data = data })
end

---@param bundle finlua.Bundle
---@param needed table<string, table[]>
local function add_rights(bundle, needed)
  for _, namespace in ipairs(check.sorted_keys(needed)) do
    local kind = namespace == "" and "ClusterRole" or "Role"
    local metadata =
      { name = bundle.home .. ":" .. bundle.name, namespace = namespace ~= "" and namespace or nil }
    add(bundle, RBAC .. "/v1", kind, metadata, { rules = needed[namespace] })
    add(bundle, RBAC .. "/v1", kind .. "Binding", metadata, {
      roleRef = { apiGroup = RBAC, kind = kind, name = metadata.name },
      subjects = { { kind = "ServiceAccount", name = bundle.name, namespace = bundle.home } },
    })
  end
end

---@param bundle finlua.Bundle
---@param command finlua.Command
local function keep_rights(bundle, command)
  local visited, version = rules.visited(command, bundle.home), "admissionregistration.k8s.io/v1"
  local name = ("rights.%s.%s"):format(bundle.name, bundle.home)
  if #visited < #command.namespaces then
    log.warn(
      ("deleting the namespace %s would delete the engine before its cleanups have run, and then hang."):format(
        bundle.home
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
  local spec = rules.rights_policy(name, bundle.home .. ":" .. bundle.name, visited)
  add(bundle, version, "ValidatingAdmissionPolicy", { name = name }, { spec = spec })
  add(
    bundle,
    version,
    "ValidatingAdmissionPolicyBinding",
    { name = name },
    { spec = { policyName = name, validationActions = { "Deny" } } }
  )
end

---@param bundle finlua.Bundle
---@param name string
---@param image string
---@param shard string?
local function add_deployment(bundle, name, image, shard)
  local args, labels =
    {}, { ["app.kubernetes.io/name"] = "finlua", ["app.kubernetes.io/instance"] = name }
  for i, argument in ipairs(bundle.args) do
    args[i] = argument:gsub("%$", "$$") -- or the kubelet would expand $(NAME)
  end
  args[#args + 1] = shard and "--shard=" .. shard
  local container = {
    name = "finlua",
    image = image,
    args = args,
    ports = { { name = "http", containerPort = 8080 } },
    livenessProbe = { httpGet = { path = "/healthz", port = "http" }, timeoutSeconds = 5 },
    readinessProbe = { httpGet = { path = "/readyz", port = "http" }, timeoutSeconds = 5 },
    resources = {
      requests = { cpu = "10m", memory = "32Mi" },
      limits = { memory = bundle.memory .. "Mi" },
    },
    securityContext = {
      allowPrivilegeEscalation = false,
      readOnlyRootFilesystem = true,
      capabilities = { drop = { "ALL" } },
    },
    volumeMounts = bundle.mounts[1] and bundle.mounts,
  }
  local spread = {
    labelSelector = { matchLabels = labels },
    maxSkew = 1,
    topologyKey = "kubernetes.io/hostname",
    whenUnsatisfiable = "ScheduleAnyway",
  }
  local pod = {
    serviceAccountName = bundle.name,
    terminationGracePeriodSeconds = bundle.grace,
    securityContext = {
      runAsNonRoot = true,
      runAsUser = 65532,
      runAsGroup = 65532,
      seccompProfile = { type = "RuntimeDefault" },
    },
    topologySpreadConstraints = { spread },
    containers = { container },
    volumes = bundle.volumes[1] and bundle.volumes,
  }
  add(bundle, "apps/v1", "Deployment", { name = name, namespace = bundle.home }, {
    spec = {
      replicas = 2,
      selector = { matchLabels = labels },
      template = { metadata = { labels = labels }, spec = pod },
    },
  })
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

---@param bundle finlua.Bundle
---@param command finlua.Command
local function add_policies(bundle, command)
  local api_version = "admissionregistration.k8s.io/" .. policy_version(command)
  for number, finalizer in ipairs(command.finalizers) do
    local spec = rules.policy(command, finalizer, bundle.home)

    -- Not by its key, or the policy for a key's old name would outlive a rename.
    local name = ("%d.%s.%s"):format(number, bundle.name, bundle.home)
    if spec then
      add(bundle, api_version, "MutatingAdmissionPolicy", { name = name }, { spec = spec })
      add(
        bundle,
        api_version,
        "MutatingAdmissionPolicyBinding",
        { name = name },
        { spec = { policyName = name } }
      )
    end
  end
end

---Seconds for the longest attempt, and for its writes.
---@param command finlua.Command
---@return integer
local function grace_period(command)
  local longest = tonumber(command.options["attempt-timeout"]) or 60
  for _, finalizer in ipairs(command.finalizers) do
    longest = math.max(longest, finalizer.timeout)
  end
  return math.ceil(longest) + 10
end

---In MiB, as docs/limits.md works it out.
---@param command finlua.Command
---@return integer
local function memory_limit(command)
  local engine = 256
  for _, finalizer in ipairs(command.finalizers) do
    engine = (finalizer.has_when or finalizer.protects) and 512 or engine
  end
  local scripts = #check.sorted_keys(command.scripts)
  return engine + 3 * scripts * math.ceil(tonumber(command.options["script-memory"]) or 64)
end

---@param command finlua.Command
return function(command)
  local options, name = command.options, command.name
  local bundle = {
    name = name,
    home = options["own-namespace"] or "finlua",
    grace = grace_period(command),
    memory = memory_limit(command),
    objects = {},
    args = { "run" },
    volumes = {},
    mounts = {},
  }
  local shards, leases = math.tointeger(tonumber(options.shards or "1")), {}
  if not shards or shards < 1 or shards > 1000 then
    return shared.refuse "--shards must be a whole number from 1 to 1000"
  end
  for _, argument in ipairs(command.arguments) do
    if (PASSED_ON[argument[1]] or argument[1] == "image") and not utf8.len(argument[2]) then
      shared.refuse("--%s %s is not UTF-8, which a manifest must be", argument[1], argument[2])
    end
  end
  if (options.audit or "-") ~= "-" then
    shared.refuse "--audit must be - here: the engine's Pod has no file that it may write"
  end
  for i = 1, shards do
    leases[i] = shards > 1 and ("%s-%d-of-%d"):format(name, i - 1, shards) or name
  end

  add(bundle, "v1", "ServiceAccount", { namespace = bundle.home }, {})
  add_rights(bundle, rules.needed(command, bundle.home, leases))
  keep_rights(bundle, command)
  add_scripts(bundle, command)
  if next(command.secrets) then
    add_secrets(bundle, command.secrets)
  end
  for _, argument in ipairs(command.arguments) do
    bundle.args[#bundle.args + 1] = PASSED_ON[argument[1]]
        and ("--%s=%s"):format(argument[1], argument[2])
      or nil
  end
  for _, argument in ipairs {
    "--name=" .. name,
    "--leader-elect",
    "--listen=:8080",
    "--log-format=json",
  } do
    table.insert(bundle.args, argument)
  end
  for i, lease in ipairs(leases) do
    add_deployment(
      bundle,
      lease,
      options.image,
      shards > 1 and ("%d/%d"):format(i - 1, shards) or nil
    )
  end
  if options["admission-policy"] then
    add_policies(bundle, command)
  elseif options["admission-api"] then
    shared.refuse "--admission-api is for --admission-policy"
  end

  local documents = {}
  for i, obj in ipairs(bundle.objects) do
    documents[i] = native.encode_yaml(obj)
  end
  print((table.concat(documents):sub(1, -2)))
end
