-- finlua status on deletions that are really stuck, under kube-controller-manager. Each test finds the
-- root cause, runs the command that is suggested for it, and sees the deletion finish.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"
local time = require "finlua.time"

local K, F = Stage.KEY, Stage.FOREIGN
local contains, eventually, lacks = support.contains, support.eventually, support.lacks
local THEIRS = { field_manager = "their-operator" }
local CONTROLLERS =
  "garbagecollector,namespace,deployment,replicaset,podgc,pvc-protection,pv-protection,persistentvolume-binder"

cluster.suite(describe, pending)("finlua status", function()
  local stage

  local function api(resource)
    return cluster.admin.resource(resource):namespace(stage.namespace)
  end

  local function apply(text, values)
    values = values or {}
    values.NAMESPACE = stage.namespace
    cluster.kubectl(
      { "apply", "-n", stage.namespace, "-f", "-" },
      { stdin = "---\n" .. support.fill(text, values) } -- or an old kubectl takes it for JSON
    )
  end

  -- With keys that somebody else has added.
  local function doom(resource, name, keys)
    api(resource):create({ metadata = { name = name, finalizers = keys } }, THEIRS)
    api(resource):delete(name)
  end

  local function status(...)
    return stage:finlua { "status", ... }
  end

  -- Each chain of the tree, as "Kind cause > Kind cause", with the reason at its end.
  local function chains(nodes, above, found)
    for _, at in ipairs(nodes) do
      for _, reason in ipairs(at.reasons) do
        local chain = above .. at.kind .. " " .. reason.cause
        assert(reason.blockers[1] or reason.next[1], chain .. " has no next step")
        found[chain] = not reason.blockers[1] and reason or nil
        chains(reason.blockers, chain .. " > ", found)
      end
    end
    return found
  end

  -- Waits until status has that chain, and gives its leaf.
  local function leaf(chain, ...)
    local args = { "-o", "json", ... }
    support.recent_log = function()
      return status(table.unpack(args, 3)).stdout
    end
    return eventually(function()
      return chains(json.decode(status(table.unpack(args)).stdout).tree, "", {})[chain]
    end, 45)
  end

  local function run(step)
    local result = support.run(
      "bash",
      { "-c", step.command },
      { env = { PATH = support.build .. ":" .. os.getenv "PATH" } }
    )
    assert.equal(0, result.status, step.command .. "\n" .. result.stderr)
  end

  local function run_last(reason)
    local step = reason.next[#reason.next]
    assert(step.mayLeak or step.destroys)
    run(step)
  end

  -- The namespace controller looks again at once when the Namespace changes, and else after a long backoff.
  local function is_gone(client, name)
    eventually(function()
      pcall(
        client.patch,
        client,
        name,
        { metadata = { annotations = { poke = tostring(support.now()) } } }
      )
      Stage.pass(0.3)
      return not client:get(name)
    end, 120)
  end

  local function delete_namespace()
    cluster.admin.resource("namespaces"):delete(stage.namespace)
  end

  local function namespace_is_gone()
    is_gone(cluster.admin.resource "namespaces", stage.namespace)
  end

  local function add_node(ready)
    local name, nodes = cluster.unique "n", cluster.admin.resource "nodes"
    local condition =
      { type = "Ready", status = ready, lastTransitionTime = time.format(os.time() - 3 * 3600) }
    nodes:create { metadata = { name = name }, status = { conditions = { condition } } }
    return name
  end

  local POD = [[{ apiVersion: v1, kind: Pod, metadata: { name: db-0, finalizers: [$KEYS] }, spec: {
    nodeName: "$NODE", terminationGracePeriodSeconds: $GRACE, containers: [{ name: c, image: i }],
    volumes: [{ name: v, persistentVolumeClaim: { claimName: data } }] } }]]
  local CLAIM = [[{ apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: data }, spec: {
    storageClassName: "$VOLUME", volumeName: "$VOLUME", accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } } }]]

  local function add_webhook(operation, service)
    apply(
      [[{ apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: { name: $NAMESPACE },
        webhooks: [{ name: $NAMESPACE.example.com, sideEffects: None, admissionReviewVersions: [v1], timeoutSeconds: 1,
          namespaceSelector: { matchExpressions: [{ key: test, operator: In, values: [$NAMESPACE] }] },
          rules: [{ apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [$OPERATION] }],
          clientConfig: { service: { namespace: default, name: $SERVICE } } }] }]],
      { OPERATION = operation, SERVICE = service }
    )
    cluster.admin
      .resource("namespaces")
      :patch(stage.namespace, { metadata = { labels = { test = stage.namespace } } })
  end

  setup(function()
    cluster.own()
    cluster.controllers(CONTROLLERS)
  end)
  teardown(support.cleanup)
  before_each(function()
    stage = Stage.new()
  end)

  it("follows a Deployment to a key from its template", function()
    apply [[{ apiVersion: apps/v1, kind: Deployment, metadata: { name: web }, spec: { replicas: 3, selector: { matchLabels: { a: b } },
      template: { metadata: { labels: { a: b }, finalizers: [other.io/f] }, spec: { containers: [{ name: c, image: i }] } } } }]]
    eventually(function()
      return #api("pods"):list() == 3
    end, 60)
    cluster.kubectl {
      "delete",
      "deployment/web",
      "-n",
      stage.namespace,
      "--cascade=foreground",
      "--wait=false",
    }
    eventually(function()
      return status("deployment/web").stdout:find "and 2 more alike: other.io/f: it comes from the template of Deployment web"
    end, 60)
    run_last(
      leaf("Deployment dependents > ReplicaSet dependents > Pod template-key", "deployment/web")
    )
    is_gone(api "deployments", "web")
  end)

  it("follows a namespace through a claim and a Pod to a dead Node", function()
    local machine = add_node "Unknown"
    apply(CLAIM, { VOLUME = "" })
    apply(POD, { NODE = machine, GRACE = 1, KEYS = "" })
    api("pvc"):delete "data"
    delete_namespace()
    local reason = leaf(
      "Namespace contents > PersistentVolumeClaim claim-in-use > Pod kubelet > Node node-not-ready",
      "ns/" .. stage.namespace
    )
    local shown = status().stdout
    contains(
      shown,
      ("\n  PersistentVolumeClaim data: kubernetes.io/pvc-protection\n    Pod db-0: waits for its kubelet\n      Node %s: not ready for 3h\n"):format(
        machine
      )
    )
    contains(shown, "If the machine is gone: kubectl delete node " .. machine)
    run_last(reason)
    run_last(
      leaf(
        "Namespace contents > PersistentVolumeClaim claim-in-use > Pod kubelet > Node node-missing"
      )
    )
    namespace_is_gone()
  end)

  it("tells a Pod's grace period from a kubelet that does not finish", function()
    apply(POD, { NODE = add_node "True", GRACE = 590, KEYS = "" })
    api("pods"):delete "db-0"
    contains(leaf("Pod grace-period", "pod/db-0").message, "ends in 9m")
    cluster.kubectl { "delete", "pod/db-0", "-n", stage.namespace, "--grace-period=1", "--wait=false" }
    run_last(leaf("Pod kubelet", "pod/db-0"))
    is_gone(api "pods", "db-0")
  end)

  it("follows a volume to a claim that nobody has deleted", function()
    apply [[{ apiVersion: v1, kind: PersistentVolume, metadata: { name: $NAMESPACE }, spec: {
      storageClassName: $NAMESPACE, capacity: { storage: 1Gi }, accessModes: [ReadWriteOnce], hostPath: { path: /none } } }]]
    apply(CLAIM, { VOLUME = stage.namespace })
    local volumes = cluster.admin.resource "pv"
    eventually(function()
      return volumes:get(stage.namespace).status.phase == "Bound"
    end, 60)
    volumes:delete(stage.namespace)
    run(
      leaf("PersistentVolume volume-bound > PersistentVolumeClaim in-use", "pv/" .. stage.namespace).next[1]
    )
    is_gone(volumes, stage.namespace)
  end)

  it("follows a namespace to a webhook whose Service is missing", function()
    stage:create "a"
    add_webhook("DELETE", "missing")
    delete_namespace()
    run_last(
      leaf "Namespace contents > ValidatingWebhookConfiguration admission-webhook > Service service-missing"
    )
    namespace_is_gone()
  end)

  it("sees that a webhook with no endpoints keeps any key from going", function()
    doom("cm", "a", { F })
    local service = { type = "ClusterIP", clusterIP = "None", ports = { { port = 443 } } }
    cluster.admin
      .resource("services")
      :namespace("default")
      :create { metadata = { name = stage.namespace }, spec = service }
    add_webhook("UPDATE", stage.namespace)
    run_last(
      leaf(
        "ConfigMap writes-fail > ValidatingWebhookConfiguration admission-webhook > Service no-endpoints",
        "cm/a"
      )
    )
    Stage.pass(1)
    run_last(leaf("ConfigMap foreign-key", "cm/a"))
    stage:is_gone "a"
  end)

  it("follows a namespace to a dead aggregated API", function()
    cluster.dead_api(stage.namespace)
    local chain = "Namespace contents > APIService aggregated-api > Service service-missing"
    eventually(function()
      return json
        .encode(cluster.admin.resource("apiservices"):get(("v1.%s.example.com"):format(stage.namespace)))
        :find "ServiceNotFound"
    end)
    delete_namespace()
    run_last(leaf(chain))
    namespace_is_gone()
  end)

  it("follows a namespace to a dead conversion webhook", function()
    local name = cluster.crd()
    api(name):create({ metadata = { name = "w", finalizers = { F } } }, THEIRS)
    local crds = cluster.admin.resource "crd"
    local spec = crds:get(name).spec
    spec.versions[2] = json.decode(json.encode(spec.versions[1]))
    spec.versions[2].name, spec.versions[2].storage = "v2", false
    spec.conversion = {
      strategy = "Webhook",
      webhook = {
        conversionReviewVersions = { "v1" },
        clientConfig = { service = { namespace = "default", name = "missing" } },
      },
    }
    crds:patch(name, { spec = spec })
    delete_namespace()
    run_last(
      leaf "Namespace contents > CustomResourceDefinition conversion-webhook > Service service-missing"
    )
    run_last(leaf "Namespace contents > Widget foreign-key")
    namespace_is_gone()
  end)

  it("follows a CRD to its objects, and guesses at their controller", function()
    local name = cluster.crd()
    apply [[{ apiVersion: apps/v1, kind: Deployment, metadata: { name: acme-operator }, spec: { replicas: 0, selector: { matchLabels: { a: b } },
      template: { metadata: { labels: { a: b } }, spec: { containers: [{ name: c, image: i }] } } } }]]
    local widget = api(name):create(
      { metadata = { name = "w", finalizers = { "acme.io/f" } } },
      { field_manager = "acme-manager" }
    )
    api(name):patch(
      widget:get_name(),
      { status = { conditions = { { type = "Ready", status = "False", message = "no quota" } } } },
      { subresource = "status" }
    )
    cluster.admin.resource("crd"):delete(name)
    local reason =
      leaf("CustomResourceDefinition custom-objects > Widget foreign-key", "crd/" .. name)
    assert.same({
      "added by acme-manager",
      { text = "condition Ready is False: no quota", guess = false },
      {
        text = ("by its name alone, its controller is the Deployment %s/acme-operator, with 0 of 0 ready"):format(
          stage.namespace
        ),
        guess = true,
        weak = true,
      },
    }, { reason.message, table.unpack(reason.evidence) })
    run(reason.next[1])
    run_last(reason)
    is_gone(cluster.admin.resource "crd", name)
  end)

  for key, chain in pairs {
    ["batch.kubernetes.io/job-tracking"] = "Pod job-tracking",
    ["service.kubernetes.io/load-balancer-cleanup"] = "Service load-balancer",
  } do
    it("knows " .. key, function()
      local resource = chain:match("%a+"):lower()
      local spec = resource == "pod" and { containers = { { name = "c", image = "i" } } }
        or { type = "LoadBalancer", ports = { { port = 80 } } }
      api(resource):create { metadata = { name = "a", finalizers = { key } }, spec = spec }
      api(resource):delete "a"
      run_last(leaf(chain, resource .. "/a"))
      is_gone(api(resource), "a")
    end)
  end

  it("follows an orphaning to the webhook that keeps a dependent from being detached", function()
    local owner = api("secrets"):create { metadata = { name = "owner" } }
    local reference = { apiVersion = "v1", kind = "Secret", name = "owner", uid = owner:get_uid() }
    stage:create("a", nil, { metadata = { ownerReferences = { reference } } })
    add_webhook("UPDATE", "missing")
    eventually(function()
      return not pcall(
        stage.objects.patch,
        stage.objects,
        "a",
        { data = { a = tostring(support.now()) } }
      )
    end)
    cluster.kubectl {
      "delete",
      "secret/owner",
      "-n",
      stage.namespace,
      "--cascade=orphan",
      "--wait=false",
    }
    run_last(
      leaf(
        "Secret orphaning > ValidatingWebhookConfiguration admission-webhook > Service service-missing",
        "secret/owner"
      )
    )
    is_gone(api "secrets", "owner")
  end)

  cluster.since(30, it, pending)(
    "blames a policy, and not the healthy engine that it refuses",
    function()
      stage:create("a", { K })
      stage:forbid "false"
      local engine = stage:start { extra = "retry = { max = 0.5 }" }
      stage.objects:delete "a"
      local reason = leaf "ConfigMap no-attempt > ValidatingAdmissionPolicy admission-policy"
      lacks(status("-o", "table").stdout, "is its engine running")
      run(reason.next[#reason.next])
      stage:is_gone "a"
      engine.stop()
    end
  )

  it("names the right that a running engine has lost, and an engine that has stopped", function()
    local home = cluster.namespace()
    stage:save "main.lua"
    local kubeconfig = cluster.install(
      support.program,
      home,
      { stage.folder, "-n", stage.namespace, "--no-rights-policy" }
    )
    local engine = stage:launch(kubeconfig, "--leader-elect", "--name=e", "--own-namespace=" .. home)
    stage:catch_up()
    api("rolebindings"):delete(home .. ":e")
    api("roles"):delete(home .. ":e")
    Stage.pass(0.5)
    stage:doom "a"
    eventually(function()
      return status().stdout:find 'cannot get resource "configmaps"'
        or status().stdout:find "lacks its rights on configmaps"
    end)
    leaf "ConfigMap right"
    engine.stop()
    stage:doom "b"
    contains(leaf("ConfigMap engine-stopped", "cm/b").message, home .. "/e is not running")
    cluster.admin.resource("leases"):namespace(home):delete "e"
  end)

  it("reports a cycle, and how to break it", function()
    local protects = 'protects = { %s = function(obj) return { "a" } end }'
    local engine = stage:start {
      extra = protects:format "secrets",
      body = 'return kube.metadata("secrets"):namespace(obj:get_namespace()):get "a" and finlua.wait(1, "waits for Secret " .. obj:get_namespace() .. "/a") or true',
    }
    api("secrets"):create { metadata = { name = "a" } }
    stage:create "a"
    eventually(function()
      return api("secrets"):get("a"):has_finalizer("protected." .. K)
    end)
    api("secrets"):delete "a"
    stage.objects:delete "a"
    run_last(leaf("ConfigMap cleanup-waits > Secret cleanup-waits > ConfigMap cycle", "cm/a"))
    contains(engine:log(), "needed by ConfigMap")
    is_gone(api "secrets", "a")
    engine.stop()
  end)

  it("has one line for many with one cause, and lifts a pause", function()
    local engine = stage:start { extra = "brake = { max = 1, per = 600 }, delay = 2" }
    for i = 1, 30 do
      stage:doom("m" .. i)
    end
    eventually(function()
      return status().stdout:find " and 29 more alike, deleted %d+s ago: example.com/k: the key is paused\n"
    end)
    local steps = leaf("ConfigMap pause").next
    assert.same({ "restore", "safe" }, { steps[1].step, steps[1].risk })
    assert.same({ "resume", "destroys" }, { steps[#steps].step, steps[#steps].risk })
    run { command = steps[#steps].command .. " --yes" }
    stage:is_empty()
    engine.stop()
  end)

  it("quotes any name, and never writes", function()
    local name, proxy = "-a b'$(touch x)\27[2J`\"", cluster.proxy()
    doom("roles", name, { F })
    lacks(stage:finlua({ "status" }, proxy.kubeconfig).stdout, "\27")
    assert.same(
      {},
      proxy:matching(function(request)
        return request.method ~= "GET"
      end)
    )
    run_last(leaf "Role foreign-key")
    is_gone(api "roles", name)
  end)

  it("reads only what lies on one object's chain", function()
    local proxy = cluster.proxy()
    apply(CLAIM, { VOLUME = "" })
    apply(POD, { NODE = add_node "False", GRACE = 1, KEYS = "" })
    api("pvc"):delete "data"
    api("pods"):delete "db-0"
    contains(stage:finlua({ "status", "pvc/data" }, proxy.kubeconfig).stdout, "not ready for 3h")
    assert(#proxy.requests < 15, #proxy.requests)
  end)

  it(
    "draws lines on a terminal, in colour unless NO_COLOR says not, also as a kubectl plugin",
    function()
      doom("cm", "a", { F, "second.io/f" })
      local function on_terminal(prefix)
        local line = ("%s kubectl finlua status cm/a -n %s"):format(prefix, stage.namespace)
        local env = {
          PATH = support.build .. ":" .. os.getenv "PATH",
          KUBECONFIG = cluster.kubeconfig,
          TERM = "xterm",
        }
        return support.run("script", { "-qec", line, "/dev/null" }, { env = env }).stdout
      end
      contains(on_terminal "", "\27[1mConfigMap ")
      local plain = on_terminal "NO_COLOR=1"
      contains(plain, "\n├─ other.io/f: added by")
      contains(plain, "kubectl finlua retire second.io/f configmap/a")
      lacks(plain, "\27[1m")
      lacks(status("cm/a").stdout, "─")
      contains(
        support.finlua({ "status", "-A", "--kubeconfig", cluster.kubeconfig }).stdout,
        "second.io/f"
      )
    end
  )

  it("follows with --watch until the object is gone", function()
    doom("cm", "a", { F, "second.io/f" })
    local watcher = support.spawn(
      support.program,
      { "status", "cm/a", "-w", "-n", stage.namespace, "--kubeconfig", cluster.kubeconfig }
    )
    local function shows(text)
      eventually(function()
        return watcher:text("stdout"):find(text)
      end)
    end
    shows "second.io/f"
    stage.objects:patch("a", { metadata = { finalizers = { F } } }, THEIRS)
    shows "ago: other.io/f: added by"
    stage:set_keys("a", {})
    assert.equal(0, watcher:wait().status)
  end)
end)
