-- finlua plan: what it says of finlua's keys, of refusals and of data, and that it changes nothing.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, contains, lacks = Stage.KEY, support.contains, support.lacks

cluster.suite(describe, pending)("finlua plan", function()
  local stage, home

  local function plan(status, ...)
    local result = stage:finlua { "plan", ... }
    assert.equal(status, result.status, result.stdout .. result.stderr)
    return result.stdout .. result.stderr
  end

  local function start(options)
    local engine = stage:start(options, nil, "--own-namespace", home)
    support.eventually(function()
      return json.encode(cluster.admin.resource("leases"):namespace(home):list()):find "claims"
    end)
    return engine
  end

  local function api(resource)
    return cluster.admin.resource(resource):namespace(stage.namespace)
  end

  before_each(function()
    stage, home = Stage.new(), cluster.namespace()
  end)
  after_each(support.cleanup)

  for extra, expected in pairs {
    ["timeout = 5"] = { 0, "its cleanup runs at once" },
    ["delay = 300"] = { 0, "after a delay of 5m" },
    ["soft_delete = 604800"] = { 0, "cleaned up in 7d unless it is restored" },
    ["approval = true"] = { 1, "would hang: its cleanup waits for finlua approve" },
    ["brake = { max = 2, per = 60 }"] = { 1, "3 deletions would trip its brake of 2" },
    ["brake = { max = 3, per = 60 }"] = { 0, "and 2 more alike" },
  } do
    it("knows of " .. extra, function()
      start { extra = extra }
      for i = 1, 3 do
        stage:create("a" .. i, { K })
      end
      contains(plan(expected[1], "ns/" .. stage.namespace), expected[2])
    end)
  end

  it("knows of retaining, copies, a pause, a stopped engine, and one that goes too", function()
    local engine = start()
    stage:create("a", { K })
    stage:create("kept", { K }, { metadata = { annotations = { ["finlua/retain"] = "true" } } })
    stage:create("copy", { K }, { metadata = { annotations = { ["id.finlua/ConfigMap"] = "x" } } })
    contains(plan(0, "cm/kept"), "its data is retained")
    contains(plan(1, "cm/copy"), "it is a copy")
    contains(plan(1, "cm/a", "ns/" .. home), "Namespace " .. home .. " is deleted too")
    assert.equal(0, stage:finlua({ "pause", K }).status)
    contains(plan(1, "cm/a"), "the key is paused")
    engine.stop()
    contains(plan(1, "cm/a"), "is not running")
  end)

  it("shows a script's first call, and no Secret's data, and changes nothing", function()
    stage = Stage.new "secrets"
    local proxy, body =
      cluster.proxy(),
      'http.delete(finlua.config.url .. "/" .. ctx.id .. obj.data.k .. "/" .. kube.resource("secrets"):namespace(obj:get_namespace()):get("b").data.k) return true'
    local script = stage:save("other.lua", { body = body })
    local uid = stage:create("a", { K }, { stringData = { k = "hunter2-hunter2" } }):get_uid()
    stage:create("b", nil, { stringData = { k = "open-sesame" } })
    local args = { "plan", "secret/a", "--script", script, "--set=url=" .. stage.service.url }
    local result = stage:finlua(args, proxy.kubeconfig)
    contains(
      result.stdout,
      ("its script would first send DELETE %s/%s[secret]/[secret]"):format(stage.service.url, uid)
    )
    assert.same({ {}, false }, { stage.service.requests, stage.objects:get("a"):is_deleting() })
    for _, request in ipairs(proxy.requests) do
      assert(
        request.method == "GET" or request.query.dryRun or request.body:find '"dryRun":%["All"%]',
        request.head
      )
    end
  end)

  it("does not log a dry run as a cleanup", function()
    stage:create("a", { K })
    local said = plan(1, "cm/a", "--script", stage:save("other.lua", { body = "return true" }))
    contains(said, "dry run: it would release the key")
    lacks(said, "cleaned up")
  end)

  it("is unsure of a Pod whose Node it may not read", function()
    local containers = { { name = "a", image = "a" } }
    api("serviceaccounts"):create { metadata = { name = "runs" } }
    api("pods"):create {
      metadata = { name = "p" },
      spec = { nodeName = "absent", serviceAccountName = "runs", containers = containers },
    }
    contains(plan(0, "pod/p"), "Pod " .. stage.namespace .. "/p: goes")
    api("roles"):create {
      metadata = { name = "all" },
      rules = { { apiGroups = { "*" }, resources = { "*" }, verbs = { "*" } } },
    }
    api("rolebindings"):create {
      metadata = { name = "all" },
      roleRef = { kind = "Role", name = "all" },
      subjects = { { kind = "User", name = "bob" } },
    }
    local kubeconfig = cluster.config(nil, { token = cluster.token "bob" })
    support.eventually(function()
      return stage:finlua({ "plan", "pod/p" }, kubeconfig).stdout:find "its Node cannot be read"
    end)
  end)

  it("says which disk is destroyed, and what a dry run refuses", function()
    local size, once = { storage = "1Gi" }, { "ReadWriteOnce" }
    local claim = api("pvc"):create {
      metadata = { name = "data" },
      spec = { accessModes = once, resources = { requests = size } },
    }
    local volumes = cluster.admin.resource "pv"
    volumes:create {
      metadata = {
        name = stage.namespace,
        annotations = { ["pv.kubernetes.io/provisioned-by"] = "d.io" },
      },
      spec = {
        capacity = size,
        accessModes = once,
        persistentVolumeReclaimPolicy = "Delete",
        csi = { driver = "d.io", volumeHandle = "vol-7" },
        claimRef = { namespace = stage.namespace, name = "data", uid = claim:get_uid() },
      },
    }
    contains(plan(0, "pvc/data"), "that destroys its disk vol-7")
    volumes:patch(stage.namespace, { spec = { persistentVolumeReclaimPolicy = "Retain" } })
    contains(plan(0, "pvc/data"), "keeps the data")
    volumes:patch(stage.namespace, { spec = { persistentVolumeReclaimPolicy = "Delete" } })
    api("pods"):create {
      metadata = { name = "p", finalizers = { "nobody.io/f" } },
      spec = { containers = { { name = "c", image = "i" } } },
    }
    contains(plan(1, "ns/" .. stage.namespace), "that destroys its disk vol-7")
    cluster.grant(
      "bob",
      stage.namespace,
      { { apiGroups = { "*" }, resources = { "*" }, verbs = { "*" } } }
    )
    local theirs =
      stage:finlua({ "plan", "pvc/data" }, cluster.config(nil, { token = cluster.token "bob" }))
    assert.equal(1, theirs.status)
    contains(theirs.stdout, "if its volume has the policy Delete")
    contains(plan(1, "ns/kube-system"), "Seen: a dry run says: ")
  end)

  cluster.since(30, it, pending)(
    "sees that a key cannot come off, or a dependent be orphaned",
    function()
      start()
      local owner = api("secrets"):create { metadata = { name = "o" } }
      local reference = { apiVersion = "v1", kind = "Secret", name = "o", uid = owner:get_uid() }
      stage:create("a", { K }, { metadata = { ownerReferences = { reference } } })
      local lift = stage:forbid "false"
      contains(plan(1, "cm/a"), "the server would refuse to write it")
      contains(plan(1, "secret/o", "--cascade=orphan"), "would hang")
      lift()
    end
  )

  it(
    "does not take a deleted owner for one that keeps its dependent, or a failing script for one that ends",
    function()
      local references = {}
      for i, keys in ipairs { {}, { Stage.FOREIGN } } do
        local uid = stage:create("o" .. i, keys[1] and keys):get_uid()
        references[i] = { apiVersion = "v1", kind = "ConfigMap", name = "o" .. i, uid = uid }
      end
      api("secrets"):create { metadata = { name = "s", ownerReferences = references } }
      contains(plan(0, "cm/o1"), "it has another owner")
      stage.objects:delete "o2"
      contains(plan(1, "cm/o1"), "Secret s: may go")
      start { body = 'return ctx.orphaned or finlua.wait(5, "busy")' }
      stage:create("a", { K })
      contains(plan(1, "cm/a", "--script", stage.folder), "ends as waiting: busy")
      contains(
        plan(0, "cm/a", "--script", stage.folder, "--cascade=orphan"),
        "would release the key"
      )
    end
  )

  it("reads files and folders as try does, and names a mistake in them", function()
    stage:create "a"
    local text =
      "---\r\n# Source: chart\r\n{ apiVersion: v1, kind: ConfigMap, metadata: { name: a } }\r\n---\r\n{ apiVersion: v1, kind: Secret, metadata: { name: b } }\r\n"
    local shown = plan(0, "-f", support.folder { ["all.yaml"] = "\239\187\191" .. text })
    contains(shown, "/a: goes")
    contains(shown, "there is no Secret b")
    contains(
      plan(2, "-f", support.file("x.yaml", "{ apiVersion: v1, kind: Secret, metadata: {} }")),
      "x.yaml: it has no name"
    )
    contains(plan(2, "cm/a", "--cascade=true"), "--cascade must be")
    contains(plan(2, "cm/none"), "there is no cm/none")
  end)

  it("says what it could not read, with few rights", function()
    stage:create "a"
    cluster.grant(
      "alice",
      stage.namespace,
      { { apiGroups = { "" }, resources = { "configmaps" }, verbs = { "get", "list" } } }
    )
    local result =
      stage:finlua({ "plan", "cm/a" }, cluster.config(nil, { token = cluster.token "alice" }))
    assert.equal(1, result.status)
    contains(result.stdout, "/a: goes")
    contains(result.stderr, "so this may not be all")
    contains(result.stderr, "no dry run has shown")
    lacks(result.stdout, "refuse")
  end)
end)
