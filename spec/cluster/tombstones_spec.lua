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
    local stage, other, home = Stage.new(), Stage.new(), cluster.namespace()
    local ids = { "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222" }
    stage.service:answer(204)
    local engine = stage:start({ body = BY_ID }, nil, "--own-namespace", home, "-n", other.namespace)
    for i, side in ipairs { stage, other } do
      side:doom("a", nil, { metadata = { annotations = { ["id.finlua/ConfigMap"] = ids[i] } } })
    end
    engine:logs("waiting: it is a copy", 2)
    assert.equal(1, #json.decode(stage:finlua({ "adopt", "-o", "json" }).stdout).objects)
    assert.equal(0, stage:finlua({ "adopt", "--yes" }).status)
    stage:is_gone "a"
    assert.same(
      { 1, "/" .. ids[1], { K } },
      { #stage.service.requests, stage.service.requests[1].path, other:keys "a" }
    )
  end)
end)
