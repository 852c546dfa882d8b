-- Tombstones on the real server: through the commands, failover, shards, and what the server refuses.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, contains, eventually = Stage.KEY, support.contains, support.eventually
local BY_ID = 'http.delete(finlua.config.url .. "/" .. ctx.id) return true'

cluster.suite(describe, pending)("a tombstone", function()
  local stage, home, secrets

  local function start(extra, ...)
    return stage:start({ extra = extra, body = BY_ID }, nil, "--own-namespace", home, ...)
  end

  local function finlua(status, ...)
    local result = stage:finlua { ... }
    assert.equal(status, result.status, result.stdout .. result.stderr)
    return result.stdout .. result.stderr
  end

  local function tombstones()
    return secrets:list { selector = "finlua/record=tombstone" }
  end

  local function has_tombstones(count)
    eventually(function()
      return #tombstones() == count
    end, 60)
  end

  -- Gives its UID.
  local function bury(name, fields)
    local uid = stage:doom(name, nil, fields):get_uid()
    stage:is_gone(name)
    return uid
  end

  local function cleaned()
    local ids = {}
    for i, request in ipairs(stage.service.requests) do
      ids[i] = request.path:sub(2)
    end
    table.sort(ids)
    return ids
  end

  before_each(function()
    stage, home = Stage.new(), cluster.namespace()
    secrets = cluster.admin.resource("secrets"):namespace(home)
    stage.service:answer(204)
  end)
  after_each(support.cleanup)

  it("needs a home that tenants cannot write", function()
    stage:save("main.lua", { extra = "soft_delete = 60" })
    for _, more in ipairs { {}, { "--own-namespace=default" } } do
      local engine = stage:launch(nil, table.unpack(more))
      engine.stopped = true
      contains(engine:wait().stderr, "soft_delete needs")
    end
  end)

  it("is shown by status and the metrics, and ends by approve or retire", function()
    local engine = start("soft_delete = 86400", "--listen=127.0.0.1:0")
    local a = bury "a"
    bury "b"
    contains(finlua(0, "status"), K .. " has 2 tombstones, the first due in 2")
    contains(finlua(0, "status", "cm/a"), "finlua restore configmap/a --uid=" .. a)
    contains(finlua(0, "resume", K), "2 more tombstones of " .. K .. " will be cleaned up when due")
    assert.equal(2, json.decode(stage:finlua({ "status", "-o", "json" }).stdout).tombstones[1].count)
    contains(engine.metrics(), ('finlua_tombstones{key="%s"} 2'):format(K))
    contains(finlua(1, "uninstall", stage.folder, "--own-namespace", home, "--yes"), "2 tombstones")
    finlua(0, "approve", K, "cm/a")
    finlua(0, "retire", K, "cm/b", "--yes")
    has_tombstones(0)
    assert.same({ a }, cleaned())
  end)

  it("says why its cleanup fails, and is retried", function()
    stage.service:answer(500)
    start "soft_delete = 1, retry = { min = 200 }"
    bury "a"
    eventually(function()
      return finlua(0, "status"):find "failed: .*500"
    end)
    contains(finlua(0, "restore"), "its cleanup has begun")
    stage.service:answer(204)
    finlua(0, "retry", K)
    has_tombstones(0)
  end)

  it("waits beside a namesake, and among others of its name is taken by --uid", function()
    start "soft_delete = 2"
    local first = bury "a"
    stage:create "a"
    eventually(function()
      return finlua(0, "status"):find "restore configmap/a .*%-%-onto%-existing"
    end)
    finlua(0, "pause", K)
    stage.objects:delete "a"
    has_tombstones(2)
    contains(finlua(2, "approve", K, "cm/a"), "give --uid")
    contains(finlua(1, "restore", "--yes"), "--uid=" .. first)
    finlua(0, "restore", "--yes", "cm/a", "--uid", first)
    assert.equal(first, stage.objects:get("a"):get_annotations()["id.finlua/ConfigMap"])
    assert.same({ {}, 1 }, { cleaned(), #tombstones() })
  end)

  it("stays when the server refuses its object, and stops no other", function()
    stage = Stage.new "services"
    start "soft_delete = 600"
    local function service(address)
      return { spec = { clusterIP = address, ports = { { port = 80 } } } }
    end
    local address = stage:create("taken", { K }, service()).spec.clusterIP
    stage.objects:delete "taken"
    bury("free", service())
    stage:is_gone "taken"
    eventually(function()
      return pcall(stage.create, stage, "thief", nil, service(address))
    end)
    contains(finlua(1, "restore", "--yes"), "already allocated")
    assert.same({ { K }, 1 }, { stage:keys "free", #tombstones() })
  end)

  it("is saved before the key goes, which stays while that is refused", function()
    local engine = start "soft_delete = 600, retry = { min = 0.2, max = 0.2 }"
    local quotas = cluster.admin.resource("resourcequotas"):namespace(home)
    local full = { hard = { secrets = "0" }, used = { secrets = "0" } }
    quotas:create { metadata = { name = "q" }, spec = { hard = full.hard } }
    quotas:patch("q", { status = full }, { subresource = "status" })
    eventually(function()
      return not pcall(secrets.create, secrets, { metadata = { name = "x" } }, { dry_run = true })
    end)
    stage:doom "a"
    engine:logs "exceeded quota"
    assert.same({ K }, stage:keys "a")
    quotas:delete "q"
    stage:is_gone "a"
    assert.same({ {}, 1 }, { cleaned(), #tombstones() })
  end)

  it("outlives the -n that it was written under, and its namespace", function()
    cluster.controllers "namespace"
    local engine = start "soft_delete = 3"
    local uid = stage:create("a", { K }):get_uid()
    finlua(0, "pause", K)
    cluster.admin.resource("namespaces"):delete(stage.namespace)
    eventually(function()
      return not cluster.admin.resource("namespaces"):get(stage.namespace)
    end, 120)
    engine.stop()
    stage.namespace = cluster.namespace()
    start "soft_delete = 3"
    assert.equal(
      0,
      support.finlua({ "resume", K, "--yes", "--kubeconfig", cluster.kubeconfig }).status
    )
    has_tombstones(0)
    assert.same({ uid }, cleaned())
  end)

  it("is cleaned up once, by the shard that has it, after a failover", function()
    local function shard(number)
      return { "--own-namespace", home, "--leader-elect", "--shard=" .. number .. "/2" }
    end
    stage:save("main.lua", { extra = "soft_delete = 5", body = BY_ID })
    local first = stage:launch(nil, table.unpack(shard(0)))
    first:logs "] watching"
    stage:launch(nil, table.unpack(shard(1))):logs "] watching"
    stage:launch(nil, table.unpack(shard(0)))
    local uids = {}
    for i = 1, 12 do
      uids[i] = bury("m" .. i)
    end
    first.kill()
    has_tombstones(0)
    table.sort(uids)
    assert.same(uids, cleaned())
  end)

  it("is left by the retirement of its alias", function()
    local engine = start "soft_delete = 600"
    bury "a"
    stage:save(
      "main.lua",
      { key = K .. "2", extra = ("soft_delete = 600, aliases = { %q }"):format(K) }
    )
    engine:logs(K .. "2] watching")
    eventually(function()
      return stage:finlua({ "retire", K }).stderr:find "is an alias"
    end)
    contains(finlua(1, "retire", K, "--yes"), "keep the alias")
    assert.equal(1, #tombstones())
  end)

  it("keeps a dependent waiting for its owner, whose name is taken", function()
    start "soft_delete = 600"
    local reference = { apiVersion = "v1", kind = "ConfigMap", name = "a", uid = bury "a" }
    bury("b", { metadata = { ownerReferences = { reference } } })
    local second = stage:create("a", { K })
    contains(finlua(1, "restore", "--yes"), "restore its owner ConfigMap a first")
    finlua(0, "restore", "--yes", "--onto-existing", "cm/a")
    finlua(0, "restore", "--yes")
    assert.equal(second:get_uid(), stage.objects:get("b"):get_owner_references()[1].uid)
  end)

  it("takes a held object through the deletion of its CRD", function()
    local options, crds = {}, cluster.admin.resource "crd"
    stage = Stage.new(cluster.crd(options))
    local engine = start "delay = 600"
    stage:create("a", { K }, { spec = { size = 3 } })
    crds:delete(stage.resource)
    engine:logs "waiting: the key has a delay"
    finlua(1, "restore", "--yes")
    eventually(function()
      return not crds:get(stage.resource)
    end)
    cluster.crd(options)
    finlua(0, "restore", "--yes")
    assert.same({ 3, {} }, { stage.objects:get("a").spec.size, tombstones() })
  end)

  it("takes a held claim through without its volume being reclaimed", function()
    cluster.controllers "persistentvolume-binder,pvc-protection,pv-protection"
    stage = Stage.new "persistentvolumeclaims"
    local engine, volumes = start "delay = 600", cluster.admin.resource "pv"
    local folder, size = support.folder { file = "data" }, { storage = "1Gi" }
    -- The class is this test's own, or a claim that another test has left could take the volume.
    volumes:create {
      metadata = { name = stage.namespace },
      spec = {
        storageClassName = stage.namespace,
        capacity = size,
        accessModes = { "ReadWriteOnce" },
        hostPath = { path = folder },
        persistentVolumeReclaimPolicy = "Delete",
      },
    }
    stage:create("a", nil, {
      spec = {
        accessModes = { "ReadWriteOnce" },
        resources = { requests = size },
        storageClassName = stage.namespace,
        volumeName = stage.namespace,
      },
    })
    local function is_bound()
      return eventually(function()
        local claim = stage.objects:get "a"
        return claim.status.phase == "Bound" and claim:has_finalizer(K) and claim:get_uid()
      end, 60)
    end
    is_bound()
    stage.objects:delete "a"
    engine:logs "waiting: the key has a delay"
    stage:has_keys("a", { K })
    finlua(0, "restore", "--yes")
    local uid, spec = is_bound(), volumes:get(stage.namespace).spec
    assert.same(
      { uid, "Delete", "data" },
      { spec.claimRef.uid, spec.persistentVolumeReclaimPolicy, support.read(folder .. "/file") }
    )
  end)

  for _, holder in ipairs { "another key", "another key after a restart", "somebody else's key" } do
    it("keeps its data if the object is retained later, under " .. holder, function()
      local other = holder:find "else" and Stage.FOREIGN or "example.com/other"
      if other ~= Stage.FOREIGN then
        stage:save("other.lua", { key = other, extra = "approval = true" })
      end
      local engine = start "soft_delete = 600"
      stage:doom("a", { K, other })
      stage:has_keys("a", { other })
      if holder:find "restart" then
        engine.stop()
      end
      stage.objects:patch("a", { metadata = { annotations = { ["finlua/retain"] = "true" } } })
      if holder:find "restart" then
        engine = start "soft_delete = 600"
      elseif other == Stage.FOREIGN then
        stage:set_keys("a", {})
      end
      stage:is_gone "a"
      eventually(function()
        return tombstones()[1]:get_annotations()["finlua/retain"]
      end)
      engine.stop()
      start "soft_delete = 600"
      finlua(0, "approve", K, "cm/a")
      has_tombstones(0)
      assert.same({}, cleaned())
    end)
  end

  it("is held in another home, as after a restore from a backup", function()
    local engine = start "soft_delete = 2"
    finlua(0, "pause", K)
    bury "a"
    engine.stop()
    local saved = tombstones()[1]
    home = cluster.namespace()
    saved.metadata =
      { name = saved:get_name(), labels = saved:get_labels(), annotations = saved:get_annotations() }
    cluster.admin.resource("secrets"):namespace(home):create(saved)
    start("soft_delete = 2"):logs "written in another home"
    Stage.pass(3)
    assert.same({}, cleaned())
  end)

  it("that is damaged is named by the engine and the commands, and left", function()
    local engine = start("soft_delete = 600", "--listen=127.0.0.1:0")
    bury "a"
    local name = tombstones()[1]:get_name()
    bury "b"
    secrets:patch(name, { metadata = { annotations = { ["finlua/tombstone"] = '{"v":2}' } } })
    engine:logs(name)
    contains(engine.metrics(), "finlua_records_unreadable 1")
    contains(finlua(0, "status"), name)
    contains(finlua(1, "restore", "--yes"), "version 2")
    assert.same({ { K }, 1 }, { stage:keys "b", #tombstones() })
  end)

  describe("in the list of resume", function()
    -- Gives the names of those to be cleaned up, and of the others with their holds.
    local function listed()
      local report = json.decode(stage:finlua({ "resume", K, "-o", "json" }).stdout)
      local names, holds = {}, {}
      for i, entry in ipairs(report.objects) do
        names[i] = entry.name
      end
      for i, entry in ipairs(report.held or {}) do
        holds[i] = entry.name .. " " .. entry.hold
      end
      table.sort(names)
      table.sort(holds)
      return { names, holds }
    end

    it("is left out under a hold that the resume does not end", function()
      start "soft_delete = 1"
      finlua(0, "pause", K)
      local due = bury "due"
      bury "taken"
      stage:create("taken", nil, { metadata = {} })
      local id = { ["id.finlua/ConfigMap"] = "11111111-1111-4111-8111-111111111111" }
      bury("copy", { metadata = { annotations = id } })
      eventually(function()
        return support.count(json.encode(tombstones()), "the key is paused") == 3
      end)
      assert.same({ { "due" }, { "copy copy", "taken namesake" } }, listed())
      contains(finlua(0, "resume", K, "--yes"), "other holds keep 2 objects")
      eventually(function()
        return #tombstones() == 2 and not json.encode(tombstones()):find "the key is paused"
      end)
      assert.same({ due }, cleaned())
    end)

    it("is one with its object, after a restore that was interrupted", function()
      local proxy, is_releasing = cluster.proxy(), false
      start "approval = true"
      for _, name in ipairs { "a", "b", "c" } do
        stage:doom(name)
      end
      eventually(function()
        return support.count(json.encode(stage.objects:list()), "it needs an approval") == 3
      end)
      function proxy.intercept(request)
        is_releasing = is_releasing or request.method == "PATCH" and request.body:find "finalizers"
        return is_releasing
      end
      local restore = support.spawn(
        support.program,
        { "restore", "--yes", "cm/a", "-n", stage.namespace, "--kubeconfig", proxy.kubeconfig }
      )
      eventually(function()
        return is_releasing
      end)
      restore:signal "sigint"
      assert.equal(128 + 2, restore:wait().status)
      contains(restore:log(), "finlua: interrupted; run the same command again")
      finlua(0, "pause", K)
      assert.same({ {}, { "a restore", "b approval", "c approval" } }, listed())
      finlua(0, "restore", "--yes", "cm/a")
      assert.same({ false, 0 }, { stage.objects:get("a"):is_deleting(), #tombstones() })
    end)

    it("is listed once while its object is still there", function()
      local proxy = cluster.proxy()
      function proxy.intercept(request)
        return request.method == "PATCH" and request.path:find "/configmaps/a$"
      end
      local engine =
        stage:start({ extra = "soft_delete = 1" }, proxy.kubeconfig, "--own-namespace", home)
      finlua(0, "pause", K)
      stage:doom "a"
      eventually(function()
        return json.encode(tombstones()):find "the key is paused"
      end)
      assert.same({ { "a" }, {} }, listed())
      engine.kill()
    end)
  end)

  it("is restored with no word of the keys and pauses of other namespaces", function()
    local other, far = Stage.new(), cluster.namespace()
    local function start_other(key, extra, ...)
      local script = support.file("s.lua", other:script { key = key, extra = extra })
      support
        .daemon({ script, "--kubeconfig", cluster.kubeconfig, "--own-namespace", far, ... })
        :logs "] watching"
    end
    start "soft_delete = 600"
    start_other(K, nil, "--name=same", "-n", other.namespace)
    start_other(K .. "-far", ("namespaces = { %q }"):format(other.namespace), "--name=far")
    start_other(K .. "-near", ("namespaces = { %q }"):format(stage.namespace), "--name=near")
    assert.equal(0, other:finlua({ "pause", K }).status)
    bury("a", { metadata = {} })
    eventually(function()
      return finlua(0, "restore", "--own-namespace", home):find(K .. "-near", 1, true)
    end)
    local said = finlua(0, "restore", "--yes", "--own-namespace", home)
    support.lacks(said, K .. "-far")
    support.lacks(said, "paused")
  end)

  it("is not suggested by status for a claim that a Pod's protection holds", function()
    stage = Stage.new "persistentvolumeclaims"
    start "delay = 600"
    local spec =
      { accessModes = { "ReadWriteOnce" }, resources = { requests = { storage = "1Gi" } } }
    stage:create("a", nil, { spec = spec })
    stage:has_keys("a", { "kubernetes.io/pvc-protection", K })
    stage.objects:delete "a"
    local said = eventually(function()
      return finlua(0, "status", "pvc/a"):match ".*the key has a delay.*"
    end)
    support.lacks(said, "finlua restore")
    contains(said, "cannot be brought back while kubernetes.io/pvc-protection holds it")
    contains(finlua(0, "restore"), "kubernetes.io/pvc-protection holds it")
    stage:set_keys("a", { K })
    contains(finlua(0, "status", "pvc/a"), "finlua restore persistentvolumeclaim/a")
  end)

  it("is restored only in the namespaces of -n, as the preview lists", function()
    local other = Stage.new()
    start("soft_delete = 600", "-n", other.namespace)
    bury "a"
    other:doom "a"
    has_tombstones(2)
    local listed = json.decode(stage:finlua({ "restore", "-o", "json" }).stdout).objects
    assert.same({ 1, stage.namespace, 2 }, { #listed, listed[1].namespace, #tombstones() })
    finlua(0, "restore", "--yes")
    assert.same({ { K }, nil, 1 }, { stage:keys "a", other:keys "a", #tombstones() })
  end)
end)

cluster.suite(describe, pending)("objects that come from a backup", function()
  after_each(support.cleanup)

  it("are held as copies, until they are adopted in the namespaces of -n", function()
    cluster.own() -- adopt reads whatever any engine has served, and refuses to act if it cannot
    local stage, other, home = Stage.new(), Stage.new(), cluster.namespace()
    local ids = { "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222" }
    stage.service:answer(204)
    local engine = stage:start({ body = BY_ID }, nil, "--own-namespace", home, "-n", other.namespace)
    for i, side in ipairs { stage, other } do
      side:doom("a", nil, { metadata = { annotations = { ["id.finlua/ConfigMap"] = ids[i] } } })
    end
    engine:logs("waiting: it is a copy", 2)
    assert.equal(1, #json.decode(stage:finlua({ "adopt", "-o", "json" }).stdout).objects)
    local adopted = stage:finlua { "adopt", "--yes" }
    assert.equal(0, adopted.status, adopted.stdout .. adopted.stderr)
    stage:is_gone "a"
    assert.same(
      { 1, "/" .. ids[1], { K } },
      { #stage.service.requests, stage.service.requests[1].path, other:keys "a" }
    )
  end)
end)
