-- Plays the kubelet: runs a Pod's container from the files of the image, as the image's user.
local assert = require "luassert"
local cluster = require "spec.support.cluster"
local crypto = require "finlua.crypto"
local json = require "finlua.json"
local support = require "spec.support.init"

local kubelet = { ARCHIVE = support.build .. "/dist/image.tar" }

local function succeeds(program, args)
  local result = support.run(program, args)
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

local function put(path, text)
  succeeds("mkdir", { "-p", path:match "(.*)/" })
  support.write(path, text)
end

-- Gives the folder of the image's files, and its configuration; by default for this machine.
function kubelet.unpack(architecture)
  local folder = support.folder()
  local image = "oci-archive:" .. kubelet.ARCHIVE
  local copy = "oci:" .. folder .. "/layout:x"
  succeeds(
    "skopeo",
    { "--insecure-policy", "copy", image, copy, architecture and "--override-arch=" .. architecture }
  )
  succeeds(
    "umoci",
    { "raw", "unpack", "--rootless", "--image", folder .. "/layout:x", folder .. "/root" }
  )
  return folder .. "/root", json.decode(succeeds("skopeo", { "inspect", "--config", copy })).config
end

local function mount(root, namespace, pod)
  for i, volume in ipairs(pod.volumes or {}) do
    local folder, source =
      root .. pod.containers[1].volumeMounts[i].mountPath, volume.secret or volume.configMap
    local obj = cluster.admin
      .resource(volume.secret and "secrets" or "configmaps")
      :namespace(namespace)
      :get(source.name or source.secretName)
    local files, paths = {}, {}
    for key, value in pairs(obj.data or {}) do
      files[key], paths[key] =
        volume.secret and crypto.base64_decode(value) or value, not source.items and key
    end
    for key, value in pairs(obj.binaryData or {}) do
      files[key], paths[key] = crypto.base64_decode(value), not source.items and key
    end
    for _, item in ipairs(source.items or {}) do
      paths[item.key] = item.path
    end
    for key, path in pairs(paths) do
      if path then
        put(folder .. "/" .. path, assert(files[key], key))
      end
    end
  end
  local account = root .. "/var/run/secrets/kubernetes.io/serviceaccount/"
  put(
    account .. "token",
    cluster.kubectl { "create", "token", "-n", namespace, pod.serviceAccountName }
  )
  put(account .. "ca.crt", support.read(cluster.ca))
  put(account .. "namespace", namespace)
end

-- The namespace's Pod Security level must admit the Pod.
function kubelet.run(namespace, pod)
  local pods = cluster.admin.resource("pods"):namespace(namespace)
  pods:create({ metadata = { name = "p" }, spec = pod }, { dry_run = true })

  local root, config = kubelet.unpack()
  local user, group = config.User:match "^(%d+):(%d+)$"
  local args =
    { "--map-user=" .. user, "--map-group=" .. group, "--root=" .. root, config.Entrypoint[1] }
  local env = { KUBERNETES_SERVICE_HOST = "127.0.0.1", KUBERNETES_SERVICE_PORT = cluster.port }
  mount(root, namespace, pod)
  for _, argument in ipairs(pod.containers[1].args) do
    args[#args + 1] = argument:gsub("%$%$", "$"):gsub("^%-%-listen=.*", "--listen=127.0.0.1:0")
  end
  for _, variable in ipairs(pod.containers[1].env or {}) do
    env[variable.name] = variable.value
  end
  local process = support.spawn("unshare", args, { env = env })
  support.recent_log = function()
    return process:log()
  end
  return process
end

return kubelet
