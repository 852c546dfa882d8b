-- The real API server that ./dev test started, and a proxy that can spoil its requests.
local assert = require "luassert"
local json = require "finlua.json"
local kube = require "finlua.kube"
local server = require "spec.support.server"
local support = require "spec.support.init"
local uv = require "luv"

local cluster = {}

local function use(dir)
  cluster.dir = dir
  cluster.kubeconfig = dir .. "/kubeconfig"
  cluster.ca = dir .. "/certs/apiserver.crt"
  cluster.url = support.read(dir .. "/server"):match "%S+"
  cluster.port = tonumber(cluster.url:match "%d+$")
  cluster.minor = tonumber(support.read(dir .. "/minor"))
  cluster.admin = kube.connect { kubeconfig = cluster.kubeconfig }
end

if os.getenv "FINLUA_TEST_CLUSTER" then
  use(os.getenv "FINLUA_TEST_CLUSTER")

  -- The Lease of an engine that was killed would make it a rival of the next test's, and every later
  -- status would show a pause.
  function support.after_cleanup()
    local leases = cluster.admin.resource "leases"
    for _, options in ipairs {
      { selector = "finlua/engine" },
      { field_selector = "metadata.name=finlua-pauses" },
    } do
      for lease in leases:each(options) do
        leases:namespace(lease:get_namespace()):delete(lease:get_name())
      end
    end
  end
end

-- `describe`, or without a server `pending`.
function cluster.suite(describe, pending)
  return cluster.dir and describe or pending
end

-- `it`, or before Kubernetes 1.MINOR `pending`.
function cluster.since(minor, it, pending)
  return cluster.minor >= minor and it
    or function(name)
      pending(("%s (needs Kubernetes 1.%d)"):format(name, minor))
    end
end

-- Until the test ends, the cluster is a new one. Gives a function that runs a command of cluster.sh.
function cluster.own()
  local shared, dir = cluster.dir, support.folder() .. "/cluster"
  local function control(command)
    local result = support.spawn("spec/support/cluster.sh", { command, dir }):wait(200)
    assert.equal(0, result.status, result.stderr)
  end
  support.defer(function()
    use(shared)
    control "down"
  end)
  control "up"
  use(dir)
  return control
end

-- Sends a request to the test server's own etcd, such as "kv/compaction".
function cluster.etcd(method, body)
  local port = support.read(cluster.dir .. "/ports"):match "%d+"
  require("finlua.http").post(("http://127.0.0.1:%s/v3/%s"):format(port, method), { json = body })
end

function cluster.token(user)
  return support.read(("%s/%s.token"):format(cluster.dir, user)):match "%S+"
end

-- One server serves several runs, so names must differ between them too.
function cluster.unique(prefix)
  return ("%s-%08x"):format(prefix, math.random(0, 0xFFFFFFFF))
end

function cluster.namespace(api, labels)
  local metadata = { name = cluster.unique "t", labels = labels }
  return (api or cluster.admin).resource("namespaces"):create({ metadata = metadata }):get_name()
end

function cluster.kubectl(args, options)
  local result =
    support.run("kubectl", { "--kubeconfig", cluster.kubeconfig, table.unpack(args) }, options)
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

-- Applies what `manifests` prints, until the test ends. Gives a kubeconfig of its ServiceAccount, and
-- the text.
function cluster.install(program, home, args)
  local command =
    { "manifests", "--image=finlua", "--name=e", "--own-namespace=" .. home, table.unpack(args) }
  command[#command + 1] = cluster.minor < 30 and "--no-guard" or nil
  local printed = support.run(program, command)
  assert.equal(0, printed.status, printed.stderr)
  support.defer(function()
    cluster.kubectl({ "delete", "--ignore-not-found", "-f", "-" }, { stdin = printed.stdout })
  end)
  cluster.kubectl({ "apply", "--server-side", "-f", "-" }, { stdin = printed.stdout })
  local token = cluster.kubectl { "create", "token", "-n", home, "e" }
  return cluster.config(nil, { token = token }), printed.stdout
end

-- Runs these controllers of kube-controller-manager until the test ends.
function cluster.controllers(names)
  local command = 'exec kube-controller-manager --leader-elect=false --secure-port=0 "$@" '
    .. "--kube-api-qps=200 --kube-api-burst=400 --pvclaimbinder-sync-period=2s 2>/dev/null"
  if cluster.minor < 24 then
    command = command .. " --port=0"
  end
  support.spawn(
    "sh",
    { "-c", command, "sh", "--kubeconfig", cluster.kubeconfig, "--controllers", names }
  )
end

-- options: group, kind, scope, status, schema
function cluster.crd_for(options)
  local kind = options.kind or "Widget"
  local plural = kind:lower() .. "s"
  local open = { type = "object", ["x-kubernetes-preserve-unknown-fields"] = true }
  return {
    metadata = {
      name = plural .. "." .. options.group,
      annotations = options.group:find "k8s%.io$" and {
        ["api-approved.kubernetes.io"] = "unapproved",
      } or nil,
    },
    spec = {
      group = options.group,
      scope = options.scope or "Namespaced",
      names = { kind = kind, plural = plural },
      versions = {
        {
          name = "v1",
          served = true,
          storage = true,
          subresources = options.status ~= false and { status = {} } or nil,
          schema = { openAPIV3Schema = options.schema or open },
        },
      },
    },
  }
end

-- Installs a custom kind until the test ends, and gives its resource name once it is served.
function cluster.crd(options, api)
  options, api = options or {}, api or cluster.admin
  options.group = options.group or cluster.unique "g" .. ".example.com"
  local name = api.resource("crd"):create(cluster.crd_for(options)):get_name()
  support.defer(function()
    -- The server has few workers for deleting CRDs, and a held object would occupy one for good.
    pcall(function()
      for obj in api.metadata(name):each() do
        local client = obj:get_namespace() == "" and api.metadata(name)
          or api.metadata(name):namespace(obj:get_namespace())
        pcall(client.patch, client, obj:get_name(), { metadata = { finalizers = json.null } })
      end
    end)
    local crds, allowed = api.resource "crd", { ["finlua/allow-delete"] = "true" }
    pcall(crds.patch, crds, name, { metadata = { annotations = allowed } })
    crds:delete(name)
  end)
  support.eventually(function()
    return pcall(api.metadata(name).list, api.metadata(name))
  end)
  return name
end

-- Registers an aggregated API that has no server, until the test ends. Gives its group.
function cluster.dead_api(namespace)
  local services, group = cluster.admin.resource "apiservices", namespace .. ".example.com"
  local spec = {
    group = group,
    version = "v1",
    groupPriorityMinimum = 100,
    versionPriority = 100,
    insecureSkipTLSVerify = true,
  }
  spec.service = { namespace = namespace, name = "missing" }
  services:create { metadata = { name = "v1." .. group }, spec = spec }
  support.defer(function()
    services:delete("v1." .. group)
  end)
  return group
end

-- Does what the Job controller would once the Job's Pod has succeeded.
function cluster.finish_job(jobs, name)
  local now = require("finlua.time").format(os.time())
  local conditions =
    { { type = "SuccessCriteriaMet", status = "True" }, { type = "Complete", status = "True" } }
  local status = { startTime = now, completionTime = now, succeeded = 1, conditions = conditions }
  jobs:patch(name, { status = status }, { subresource = "status" })
end

function cluster.grant(user, namespace, rules)
  local name = cluster.unique "role"
  local api_group = "rbac.authorization.k8s.io"
  cluster.admin
    .resource("roles")
    :namespace(namespace)
    :create { metadata = { name = name }, rules = rules }
  cluster.admin.resource("rolebindings"):namespace(namespace):create {
    metadata = { name = name },
    roleRef = { apiGroup = api_group, kind = "Role", name = name },
    subjects = { { apiGroup = api_group, kind = "User", name = user } },
  }
end

-- The least that an engine needs in the namespace of its Leases, to start any attempt.
function cluster.let_read_pauses(user, namespace)
  cluster.grant(user, namespace, {
    {
      apiGroups = { "coordination.k8s.io" },
      resources = { "leases" },
      verbs = { "list", "watch" },
    },
  })
end

function cluster.config_text(entry, user)
  return json.encode({
    apiVersion = "v1",
    kind = "Config",
    ["current-context"] = "c",
    contexts = { { name = "c", context = { cluster = "c", user = "u" } } },
    clusters = {
      {
        name = "c",
        cluster = entry or { server = cluster.url, ["certificate-authority"] = cluster.ca },
      },
    },
    users = { { name = "u", user = user or { token = cluster.token "admin" } } },
  }, { indent = 2 })
end

-- A kubeconfig file; by default the real server's, as its administrator.
function cluster.config(entry, user)
  return support.file("kubeconfig", cluster.config_text(entry, user))
end

function cluster.status(code, reason, message, details)
  local status = { kind = "Status", apiVersion = "v1", status = "Failure", details = details }
  status.code, status.reason, status.message = code, reason, message or reason
  return json.encode(status)
end

cluster.JSON = { ["Content-Type"] = "application/json" }

-- A relay in front of the server, with a kubeconfig: TLS and HTTP/2 pass through it.
function cluster.relay()
  local relay = server.relay(cluster.port)
  relay.kubeconfig = cluster.config {
    server = "https://127.0.0.1:" .. relay.port,
    ["certificate-authority"] = cluster.ca,
  }
  return relay
end

function cluster.is_about_leases(request)
  return request.path:find("/leases", 1, true) ~= nil
end

function cluster.is_about_pauses(request)
  return (request.query.fieldSelector or request.path):find "finlua%-pauses$" ~= nil
end

-- Plain HTTP in front of the server, through kubectl proxy. `proxy.intercept(request)` may take a
-- request over by returning true; `proxy.forward(request, spoil)` sends one on, and with `spoil`
-- gives that the whole reply and a function that delivers it.
function cluster.proxy()
  local socket = support.folder() .. "/socket"
  local upstream =
    support.spawn("kubectl", { "--kubeconfig", cluster.kubeconfig, "proxy", "-u", socket })
  support.eventually(function()
    return upstream:text("stdout"):find "Starting to serve"
  end)

  local proxy = server.service()
  function proxy.forward(request, spoil)
    local pipe, client, reply = proxy.track(uv.new_pipe()), request.client, {}
    pipe:connect(socket, function(err)
      if err then
        server.close(client)
        return server.close(pipe)
      end
      pipe:write(request.head .. "Connection: close\r\n\r\n" .. request.body)
      if not spoil then
        return server.pump(pipe, client)
      end
      pipe:read_start(function(_, data)
        reply[#reply + 1] = data
        if not data then
          server.close(pipe)
          spoil(table.concat(reply), function()
            if not server.is_closed(client) then
              client:write(table.concat(reply), function()
                server.close(client)
              end)
            end
          end)
        end
      end)
    end)
  end
  -- Forwards the request after that many seconds, and gives true.
  function proxy.delay(request, seconds)
    local timer = proxy.track(uv.new_timer())
    timer:start(seconds * 1000, 0, function()
      server.close(timer)
      proxy.forward(request)
    end)
    return true
  end
  -- Each leaves out what is about Leases.
  local function about_objects(predicate)
    return proxy:matching(function(request)
      return predicate(request) and not cluster.is_about_leases(request)
    end)
  end
  function proxy.watches()
    return about_objects(function(request)
      return request.query.watch
    end)
  end
  function proxy.lists()
    return about_objects(function(request)
      return request.query.limit == "500"
    end)
  end
  function proxy.patches()
    return about_objects(function(request)
      return request.method == "PATCH"
    end)
  end
  proxy:answer(function(request)
    if not (proxy.intercept and proxy.intercept(request)) then
      proxy.forward(request)
    end
  end)
  proxy.kubeconfig = cluster.config { server = proxy.url }
  return proxy
end

return cluster
