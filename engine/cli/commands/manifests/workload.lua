-- The engine's Pods: their files, their command line and their Deployments.

local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local crypto = require "finlua.crypto"
local list = require "finlua.internal.list"
local scripts = require "commands.manifests.scripts"

-- The options that the engine gets, and whether `finlua uninstall` takes each too.
local PASSED_ON = {
  ["allow-host"] = false,
  ["attempt-timeout"] = false,
  audit = false,
  burst = true,
  ["log-level"] = true,
  namespace = true,
  qps = true,
  ["script-cpu"] = false,
  ["script-memory"] = true,
  set = true,
}

---@class finlua.Workload
---@field bundle finlua.Bundle
---@field leases string[] One for each shard, which also names its Deployment.
---@field args string[] For `run` and `uninstall` alike.
---@field run_args string[]
---@field volumes table[]
---@field mounts table[]
---@field follows_configmaps boolean?
local Workload = {}
Workload.__index = Workload

---@param bundle finlua.Bundle
---@return finlua.Workload
function Workload.new(bundle)
  local self = { bundle = bundle, leases = {}, args = {}, run_args = {}, volumes = {}, mounts = {} }
  local shards = math.tointeger(tonumber(command.options.shards or "1"))
  if not command.options.image then
    return command.refuse "name the engine's image with --image"
  elseif not shards or shards < 1 or shards > 1000 then
    return command.refuse "--shards must be a whole number from 1 to 1000"
  elseif (command.options.audit or "-") ~= "-" then
    command.refuse "--audit must be - here: the engine's Pod has no file that it may write"
  end
  for i = 1, shards do
    self.leases[i] = shards > 1 and ("%s-%d-of-%d"):format(bundle.name, i - 1, shards) or bundle.name
  end
  for _, argument in ipairs(command.arguments) do
    local option, value = argument.name, argument.value
    if (PASSED_ON[option] ~= nil or option == "image") and not utf8.len(value) then
      command.refuse("--%s %s is not UTF-8, which a manifest must be", option, value)
    elseif PASSED_ON[option] ~= nil then
      table.insert(
        PASSED_ON[option] and self.args or self.run_args,
        ("--%s=%s"):format(option, value)
      )
    end
  end
  list.extend(
    self.run_args,
    { "--name=" .. bundle.name, "--leader-elect", "--listen=:8080", "--log-format=json" }
  )
  return setmetatable(self, Workload)
end

function Workload:name_home()
  table.insert(self.run_args, "--own-namespace=" .. self.bundle.home)
end

---@param name string
---@param source table
---@return string path
function Workload:mount(name, source)
  table.insert(self.volumes, check.merged({ name = name }, source))
  table.insert(self.mounts, { name = name, mountPath = "/etc/finlua/" .. name, readOnly = true })
  return "/etc/finlua/" .. name
end

---One ConfigMap for each folder. Without modules it needs no list of items, and a new script then
---arrives in place too.
---@param content fun(folder: finlua.Folder, key_for: fun(path: string): string): table
function Workload:add_scripts(content)
  local bundle = self.bundle
  local folders, paths = scripts.gather()
  for _, folder in ipairs(folders) do
    local name, items, is_flat = bundle.name .. "-" .. folder.name, {}, true
    for i, path in ipairs(check.sorted_keys(folder.files)) do
      items[i] = { key = scripts.data_key(path), path = path }
      is_flat = is_flat and items[i].key == path
    end
    bundle:add(
      "v1",
      "ConfigMap",
      { name = name, namespace = bundle.home },
      content(folder, scripts.data_key)
    )
    table.insert(
      paths,
      self:mount(folder.name, { configMap = { name = name, items = not is_flat and items or nil } })
    )
  end
  self.args = list.extend(paths, self.args)
end

---A Secret with the values of --set-file.
function Workload:add_secret()
  local bundle, secrets, data, size = self.bundle, command.secrets, {}, 0
  local path = self:mount("secrets", { secret = { secretName = bundle.name } })
  for _, name in ipairs(check.sorted_keys(secrets)) do
    local key = scripts.data_key(name)
    data[key], size = secrets[name], size + #crypto.base64_decode(secrets[name])
    table.insert(self.args, ("--set-file=%s=%s/%s"):format(name, path, key))
  end
  scripts.check_size("the values of --set-file", size)
  bundle:add("v1", "Secret", { namespace = bundle.home }, { data = data })
end

---What --set-secret names, by setting.
---@return table<string, { name: string, key: string }>
function Workload.existing_secrets()
  local found = {}
  for _, value in ipairs(command.values("set-secret")) do
    local setting, name, key = value:match "^([^=]+)=([%l%d][%l%d.-]*)/([%w_.-]+)$"
    if not setting or not utf8.len(setting) then
      command.refuse "--set-secret needs NAME=SECRET/KEY, with the names of a Secret and of one of its keys"
    end
    found[setting] = { name = name, key = key }
  end
  return found
end

function Workload:mount_existing_secrets()
  local existing = Workload.existing_secrets()
  for number, setting in ipairs(check.sorted_keys(existing)) do
    local items = { { key = existing[setting].key, path = "value" } }
    local path = self:mount(
      "secret-" .. number,
      { secret = { secretName = existing[setting].name, items = items } }
    )
    table.insert(self.args, ("--set-file=%s=%s/value"):format(setting, path))
  end
end

---Seconds for the longest attempt, and for its writes.
---@return integer
local function grace_period()
  local longest = tonumber(command.options["attempt-timeout"]) or 60
  for _, finalizer in ipairs(command.finalizers) do
    longest = math.max(longest, finalizer.timeout)
  end
  return math.ceil(longest) + 10
end

---In MiB, as docs/limits.md works it out.
---@param self finlua.Workload
---@return integer
local function memory_limit(self)
  local engine = 256
  for _, finalizer in ipairs(command.finalizers) do
    engine = (finalizer.has_when or finalizer.protects) and 512 or engine
  end
  local count = #check.sorted_keys(command.scripts) + (self.follows_configmaps and 2 or 0)
  return engine + 3 * count * math.ceil(tonumber(command.options["script-memory"]) or 64)
end

---The spec of a Pod that runs this command. It names no user: the image has its own, and OpenShift
---gives another.
---@param name string
---@param more string[] Arguments.
---@return table
function Workload:pod(name, more)
  local args = list.extend({ name, table.unpack(self.args) }, more)
  for i, argument in ipairs(args) do
    args[i] = argument:gsub("%$", "$$") -- or the kubelet would expand $(NAME)
  end
  local container = {
    name = "finlua",
    image = command.options.image,
    args = args,
    resources = {
      requests = { cpu = "10m", memory = "32Mi" },
      limits = { memory = memory_limit(self) .. "Mi" },
    },
    securityContext = {
      allowPrivilegeEscalation = false,
      readOnlyRootFilesystem = true,
      capabilities = { drop = { "ALL" } },
    },
    volumeMounts = self.mounts[1] and self.mounts,
  }
  return {
    serviceAccountName = self.bundle.account,
    securityContext = { runAsNonRoot = true, seccompProfile = { type = "RuntimeDefault" } },
    containers = { container },
    volumes = self.volumes[1] and self.volumes,
  }
end

function Workload:add_deployments()
  local bundle = self.bundle
  for i, name in ipairs(self.leases) do
    local args, labels = check.merged(self.run_args), bundle:labels(name)
    args[#args + 1] = #self.leases > 1 and ("--shard=%d/%d"):format(i - 1, #self.leases) or nil
    local pod = self:pod("run", args)
    local container = pod.containers[1]
    container.ports = { { name = "http", containerPort = 8080 } }
    container.livenessProbe = { httpGet = { path = "/healthz", port = "http" }, timeoutSeconds = 5 }
    container.readinessProbe = { httpGet = { path = "/readyz", port = "http" }, timeoutSeconds = 5 }
    pod.terminationGracePeriodSeconds = grace_period()
    pod.topologySpreadConstraints = {
      {
        labelSelector = { matchLabels = labels },
        maxSkew = 1,
        topologyKey = "kubernetes.io/hostname",
        whenUnsatisfiable = "ScheduleAnyway",
      },
    }
    bundle:add("apps/v1", "Deployment", { name = name, namespace = bundle.home }, {
      spec = {
        replicas = 2,
        selector = { matchLabels = labels },
        template = { metadata = { labels = labels }, spec = pod },
      },
    })
  end
end

function Workload:add_account()
  local annotations
  for _, given in ipairs(command.values("service-account-annotation")) do
    local name, value = given:match "^([%w][%w_./-]*)=(.*)$"
    if not name or not utf8.len(value) then
      command.refuse("--service-account-annotation needs NAME=VALUE, not %q", given)
    end
    annotations = check.merged(annotations or {}, { [name] = value })
  end
  self.bundle:add(
    "v1",
    "ServiceAccount",
    { namespace = self.bundle.home, annotations = annotations },
    {}
  )
end

return Workload
