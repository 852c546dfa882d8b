-- What users wrote and stored with each release opens with today's finlua. record.lua made the
-- files beside this one, by running the releases.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"
local time = require "finlua.time"

local K, F = Stage.KEY, Stage.FOREIGN
local contains, eventually, lacks = support.contains, support.eventually, support.lacks
local on_cluster = cluster.suite(describe, pending)

local function replace(text, old, new)
  return (text:gsub(old:gsub("%p", "%%%0"), new))
end

-- A file's text. With a stage, as if it were stored in that namespace, now or `seconds` from now.
local function read(version, name, stage, seconds)
  local folder = "spec/released/" .. version .. "/"
  local text, origin =
    support.read(folder .. name), json.decode(support.read(folder .. "index.json"))[name]
  if not stage then
    return text
  end
  local age = (os.time() + (seconds or 0)) * 1000 - origin.atMs
  text = replace(text, origin.namespace, stage.namespace)
  text = text:gsub('(Ms\\":)([1-9]%d+)', function(field, milliseconds)
    return field .. tonumber(milliseconds) + age
  end)
  text = text:gsub('(\\")(%d+%-[%d-]+T[%d:]+Z)', function(quote, timestamp)
    return quote .. time.format(time.parse(timestamp) + age / 1000)
  end)
  return text
end

local function stored(...)
  return json.decode(read(...))
end

local function in_stage(stage, resource)
  return cluster.admin.resource(resource):namespace(stage.namespace)
end

-- Creates a stored object again. The server gives it another UID, which its annotations then name.
local function restore(client, old)
  local was = old.metadata
  local new = client:create {
    metadata = { name = was.name, labels = was.labels, finalizers = was.finalizers },
    data = old.data,
    spec = old.spec,
  }
  if was.deletionTimestamp then
    client:delete(was.name)
  end
  local annotations = replace(json.encode(was.annotations or {}), was.uid, new:get_uid())
  return client:patch(was.name, { metadata = { annotations = json.decode(annotations) } })
end

-- `finlua try` keeps an object's UID, from which the names of Jobs and the ids of steps come.
local function try(record, ...)
  local object = support.file("object.json", json.encode(record.object))
  return support.finlua { "try", support.file("s.lua", record.script), "-f", object, ... }
end

-- In a string, since stylua cannot parse bit operators.
local shard_of = assert(load [[
  local uid, count = ...
  local hash = 0xCBF29CE484222325
  for _, byte in ipairs { uid:byte(1, -1) } do
    hash = (hash ~ byte) * 0x100000001B3
  end
  return (hash >> 32) % count]])

local function describe_scripts(version)
  it("its examples pass their own specs", function()
    local env = { LUA_CPATH = support.build .. "/lua/?.so;;", FINLUA_TEST_BUILD = support.build }
    local result = support.run(
      support.build .. "/spec/lua",
      { arg[0], "examples" },
      { cwd = support.folder(stored(version, "examples.json").files), env = env }
    )
    assert.equal(0, result.status, result.stdout)
    assert.matches("[1-9]%d+ successes / 0 failures / 0 errors / 0 pending", result.stdout)
  end)

  it("its scripts register the same keys, and its reply file answers in the same order", function()
    local examples = stored(version, "examples.json")
    local cwd = support.folder(examples.files)
    assert.equal(4, #examples.runs)
    for _, run in ipairs(examples.runs) do
      local result = support.finlua(run.args, { cwd = cwd })
      local parse = run.args[1] == "check" and json.decode or tostring
      assert.equal(0, result.status, result.stderr)
      assert.same(parse(run.stdout), parse(result.stdout))
    end
  end)

  it("its Job is found, and not started again", function()
    local record = stored(version, "job.json")
    record.job.status = { conditions = { { type = "Complete", status = "True" } } }
    local result = try(record, "--with", support.file("job.json", json.encode(record.job)))
    assert.equal(0, result.status, result.stderr)
    contains(result.stderr, record.job.metadata.name)
    lacks(result.stderr, "create jobs")
  end)
end

local function describe_takeover(version)
  it("its annotation is shown, and goes with the key", function()
    local stage = Stage.new()
    local record = stored(version, "job.json", stage)
    restore(stage.objects, record.object)
    contains(
      stage:finlua({ "status", "configmap/a" }).stdout,
      record.job.metadata.name .. " has not finished"
    )
    stage:start()
    stage:has_keys("a", { F })
    assert.same({}, Stage.annotations(stage.objects:get "a"))
  end)

  it("its Lease keeps today's engine waiting until it is freed", function()
    local stage = Stage.new()
    local record = stored(version, "job.json")
    stage.namespace = record.lease.metadata.namespace -- the Lease's name comes from it too
    cluster.admin.resource("namespaces"):create { metadata = { name = stage.namespace } }
    local leases = in_stage(stage, "leases")
    local name = restore(leases, record.lease):get_name()
    stage:save("main.lua", record.script)
    local engine = stage:launch(nil, "--leader-elect")
    engine:logs "standing by"
    leases:patch(name, { spec = { holderIdentity = "" } })
    engine:logs "leading"
    assert.equal(1, #leases:list())
  end)

  it("its shards have the objects that today's have", function()
    local stage, record, checked = Stage.new(), stored(version, "shards.json"), 0
    for uid, shard in pairs(record.shards) do
      assert.equal(shard, shard_of(uid, record.count))
      checked = checked + 1
    end
    local wanted = {}
    for i = 1, checked do
      wanted["/a" .. i] = shard_of(stage:doom("a" .. i):get_uid(), record.count) == 1 or nil
    end
    stage:save("main.lua")
    local result = stage:finlua {
      "run",
      stage.folder,
      "--once",
      "--shard=1/" .. record.count,
      "--set=url=" .. stage.service.url,
    }
    local cleaned = {}
    for _, request in ipairs(stage.service.requests) do
      cleaned[request.path] = true
    end
    assert.same({ 40, 0, wanted }, { checked, result.status, cleaned })
  end)
end

local function describe_journal(version)
  it("its journal gives a step's value, and the next step has the same id", function()
    local record = stored(version, "steps.json")
    local t = support.harness(record.script, { config = { url = "http://service.test" } })
    t:reply { status = 204 }
    local obj = t:create(record.object)
    t:advance(1)
    t:assert_released(obj)
    assert.equal(1, #t.requests)
    assert.equal("http://service.test/second?first=kept&id=" .. record.id, t.requests[1].url)
  end)
end

local function describe_records(version)
  local stage, leases

  local function names_of(orphans)
    local names = {}
    for i, orphan in ipairs(orphans) do
      names[i] = orphan.object.metadata.name
    end
    table.sort(names)
    return names
  end

  before_each(function()
    stage = Stage.new()
    leases = in_stage(stage, "leases")
    support.defer(function()
      leases:delete "finlua-pauses" -- or every later status would show it
    end)
  end)

  it("its pause holds, its approval lets one object past, and a resume lifts it", function()
    local record = stored(version, "pause.json", stage)
    restore(leases, record.lease)
    restore(stage.objects, record.approved)
    stage:doom("held", { K, F })
    local engine = stage:start()
    stage:has_keys("approved", { F })
    engine:logs "a wrong delete"
    assert.same({ 1, { K, F } }, { #stage.service.requests, stage:keys "held" })
    local result = stage:finlua { "resume", K, "--yes", "--own-namespace=" .. stage.namespace }
    assert.equal(0, result.status, result.stderr)
    stage:has_keys("held", { F })
  end)

  it("its mark of a retirement gives the audit the reason", function()
    local audit = support.file("audit", "")
    stage.service:answer(503)
    local engine = stage:start({}, nil, "--audit", audit)
    restore(stage.objects, stored(version, "pause.json", stage).retired)
    engine:logs "attempt 1 failed"
    stage:set_keys("retired", { F })
    local line = json.decode(eventually(function()
      return support.read(audit):match "(.*)\n"
    end))
    assert.same({ "retired", "done by hand" }, { line.outcome, line.message })
  end)

  it("its stop keeps a running engine from adding the key", function()
    local engine = stage:start()
    stage:catch_up()
    restore(leases, stored(version, "stop.json", stage, 5)) -- it binds only engines that ran before
    engine:logs "has stopped the adding of the key"
    stage:create "unkeyed"
    stage:doom "later"
    stage:is_gone "later"
    assert.same({}, stage:keys "unkeyed")
  end)

  it("its finlua/serves tells uninstall the keys", function()
    restore(stage.objects, stored(version, "serves.json", stage))
    stage:create("a", { K })
    local result = stage:finlua {
      "uninstall",
      "--scripts-from=scripts=yes",
      "--own-namespace=" .. stage.namespace,
      "-o",
      "json",
    }
    assert.equal(0, result.status, result.stderr)
    local key = json.decode(result.stdout).keys[1]
    assert.same({ K, 1 }, { key.key, key.live })
  end)

  it("its audit gives a sweep what was lost or abandoned", function()
    stage:save "main.lua"
    local audit = support.file("audit", read(version, "audit.jsonl", stage))
    local result = stage:finlua { "sweep", stage.folder, "--from", audit, "-o", "json" }
    assert.same({ "abandoned", "lost" }, names_of(json.decode(result.stdout).orphans))
  end)

  it("its sweep's list is cleaned up", function()
    local list = stored(version, "sweep.json", stage)
    list.cluster = cluster.admin.resource("namespaces"):get("kube-system"):get_uid()
    stage:save "main.lua"
    local result = stage:finlua {
      "sweep",
      stage.folder,
      "--yes",
      "-f",
      support.file("list.json", json.encode(list)),
      "--set=url=" .. stage.service.url,
    }
    assert.equal(0, result.status, result.stderr)
    assert.same({ 2, { "abandoned", "lost" } }, { #stage.service.requests, names_of(list.orphans) })
  end)
end

local function describe_home(version)
  local stage, home, record

  -- Records count only in the home whose UID they name, and an adoption only for its object's UID.
  local function put_back(resource, old, uid)
    local text = json.encode(old.metadata.annotations)
    text = replace(text, record.home, cluster.admin.resource("namespaces"):get(home):get_uid())
    text = replace(text, record.copy.metadata.uid, uid or "")
    cluster.admin.resource(resource):namespace(home):create {
      metadata = {
        name = old.metadata.name,
        labels = old.metadata.labels,
        annotations = json.decode(text),
      },
      type = old.type,
      data = old.data,
    }
  end

  before_each(function()
    stage, home, record = Stage.new(), cluster.namespace(), stored(version, "home.json")
  end)

  it("its tombstone is restored, with the object's data and id", function()
    stage.namespace = record.copy.metadata.namespace -- the tombstone has that name inside
    cluster.admin.resource("namespaces"):create { metadata = { name = stage.namespace } }
    put_back("secrets", record.tombstone)
    stage:start({ extra = "soft_delete = 86400" }, nil, "--own-namespace=" .. home)
    local result = stage:finlua { "restore", "--yes", "--into-existing", "--own-namespace=" .. home }
    assert.equal(0, result.status, result.stderr)
    local back = in_stage(stage, "configmaps"):get "a"
    assert.same(
      { "whole", record.id },
      { back.data.kept, back:get_annotations()[Stage.id_name(back)] }
    )
  end)

  it("its adoption lets a copy clean up under its id", function()
    put_back("leases", record.adoption, restore(stage.objects, record.copy):get_uid())
    local body = 'http.delete(finlua.config.url .. "/" .. ctx.id) return true'
    stage:start({ body = body }, nil, "--own-namespace=" .. home)
    stage.objects:delete "copy"
    assert.equal(
      "/" .. record.copy.metadata.annotations["id.finlua/ConfigMap"],
      stage.service:request(1).path
    )
  end)

  it("its record of selection tells a lost label from an edit of the script", function()
    local selected = stored(version, "selection.json")
    selected.object.metadata.labels = nil
    local obj = restore(stage.objects, selected.object)
    stage.objects:patch(
      "a",
      { metadata = { annotations = { [Stage.id_name(obj)] = obj:get_uid() } } }
    )
    stage:start(selected.script)
    stage:has_keys("a", {})
    assert.equal(1, #stage.service.requests)
  end)
end

for _, version in ipairs { "0.1", "0.2", "0.3" } do
  describe("after release " .. version .. ",", function()
    after_each(support.cleanup)
    describe_scripts(version)
    on_cluster("on a cluster", function()
      describe_takeover(version)
    end)
    if version ~= "0.1" then
      describe_journal(version)
      on_cluster("on a cluster", function()
        describe_records(version)
      end)
    end
    if version > "0.2" then
      on_cluster("in a home", function()
        describe_home(version)
      end)
    end
  end)
end
