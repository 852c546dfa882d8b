-- ./dev test bench/commands_spec.lua: the commands that take many objects, over a link of 100 ms.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local server = require "spec.support.server"
local support = require "spec.support.init"
local uv = require "luv"

local K, ROUND_TRIP_MS = Stage.KEY, 100

-- With FINLUA_BENCH_DIRECT set there is no link, and the figures show what the server's own work costs.
local IS_DIRECT = os.getenv "FINLUA_BENCH_DIRECT" ~= nil
local FEW, MANY = 10, tonumber(os.getenv "FINLUA_BENCH_OBJECTS" or 1000)

-- A kubeconfig of the real server, whose bytes take half a round trip each way.
local function slow_link()
  local port, track
  local function pump(from, to)
    from:read_start(function(_, data)
      local timer = track(uv.new_timer())
      timer:start(ROUND_TRIP_MS / 2, 0, function()
        server.close(timer)
        if not data then
          server.close(to)
        elseif not server.is_closed(to) then
          to:write(data)
        end
      end)
    end)
  end
  port, track = server.listen(function(client)
    local upstream = track(uv.new_tcp())
    upstream:connect("127.0.0.1", cluster.port, function()
      upstream:nodelay(true)
      pump(client, upstream)
      pump(upstream, client)
    end)
  end)
  return cluster.config {
    server = "https://127.0.0.1:" .. port,
    ["certificate-authority"] = cluster.ca,
  }
end

cluster.suite(describe, pending)("over a slow link", function()
  after_each(support.cleanup)

  local stage, home, count, link, seconds

  local function time(work, command, ...)
    local args = { command, "--kubeconfig", link, "--own-namespace", home, ... }
    args[#args + 1] = stage.namespace and "--namespace=" .. stage.namespace
    local started = support.now()
    local result = support.spawn(support.program, args):wait(1000)
    assert.equal(0, result.status, result.stdout:sub(-500) .. result.stderr:sub(-2000))
    seconds[work] = seconds[work] or {}
    seconds[work][count] = support.now() - started
    if count == MANY then
      local few, many = seconds[work][FEW], seconds[work][MANY]
      local trips = 1000 / ROUND_TRIP_MS
      local text = "%-28s %d: %5.1f s  %d: %5.1f s  round trips each: %.3f, each further: %.3f"
      print(
        text:format(
          work,
          FEW,
          few,
          MANY,
          many,
          trips * many / MANY,
          trips * (many - few) / (MANY - FEW)
        )
      )
    end
  end

  local function create(metadata_for)
    local names = {}
    for i = 1, count do
      local metadata = metadata_for and metadata_for(i) or {}
      metadata.name, metadata.labels, metadata.finalizers = "o" .. i, { managed = "yes" }, { K }
      stage.objects:create { metadata = metadata, data = { text = ("x"):rep(1000) } }
      names[i] = "configmap/o" .. i
    end
    return names
  end

  local function delete_all()
    for i = 1, count do
      stage.objects:delete("o" .. i)
    end
  end

  local function start(extra)
    return stage:start({ extra = extra }, nil, "--own-namespace", home, "--name=e")
  end

  local function work(name, act)
    it(name, function()
      link, seconds = IS_DIRECT and cluster.kubeconfig or slow_link(), {}
      for _, size in ipairs { FEW, MANY } do
        stage, home, count = Stage.new(), cluster.namespace(), size
        act()
      end
    end)
  end

  work("approve, retry, resume and retire", function()
    local names = create()
    delete_all()
    time("approve", "approve", K, table.unpack(names))
    time("retry", "retry", K, "configmaps")
    stage:finlua { "pause", K, "--own-namespace", home, "--timeout=1" }
    time("resume", "resume", K, "--yes")
    time("retire, deleted objects", "retire", K, "configmaps", "--yes")
    create()
    time("retire, live objects", "retire", K, "configmaps", "--yes")
  end)

  work("uninstall", function()
    create()
    stage:save "main.lua"
    time("uninstall", "uninstall", stage.folder, "--yes")
  end)

  work("restore", function()
    create()
    local engine = start "soft_delete = 3600"
    delete_all()
    stage:is_empty(300)
    time("restore, tombstones", "restore", "--yes")
    engine.stop()
    engine = start "delay = 3600"
    delete_all()
    time("restore, held objects", "restore", "--yes")
    engine.stop()
  end)

  work("restore, each into a namespace that has gone", function()
    local namespaces, places = cluster.admin.resource "namespaces", {}
    stage:save(
      "main.lua",
      { extra = "soft_delete = 3600", select = ('selector = "of=%s"'):format(home) }
    )
    local engine =
      support.daemon { stage.folder, "--kubeconfig", cluster.kubeconfig, "--own-namespace", home }
    for i = 1, count do
      places[i] = cluster.admin.resource("configmaps"):namespace(home .. "-" .. i)
      namespaces:create { metadata = { name = home .. "-" .. i } }
      places[i]:create { metadata = { name = "o", labels = { of = home }, finalizers = { K } } }
      places[i]:delete "o"
    end
    engine:logs("saved as a tombstone", count, 300)
    for i = 1, count do
      local emptied = namespaces:delete(home .. "-" .. i) and namespaces:get(home .. "-" .. i)
      emptied.spec.finalizers = json.array()
      namespaces:update(emptied, { subresource = "finalize" })
    end
    stage.namespace = nil
    time("restore, with namespaces", "restore", "--yes")
    engine.stop()
  end)

  work("adopt", function()
    create(function(i)
      local id = ("%08x-0000-4000-8000-%012x"):format(count, i)
      return { annotations = { ["id.finlua/ConfigMap"] = id } }
    end)
    local engine = start()
    time("adopt", "adopt", "--yes")
    engine.stop()
  end)

  work("sweep", function()
    local orphans = {}
    for i = 1, count do
      local object = support.configmap("o" .. i)
      object.metadata.namespace, object.metadata.uid = stage.namespace, "u" .. i
      orphans[i] = { key = K, object = object }
    end
    local uid = cluster.admin.metadata("namespaces"):get("kube-system"):get_uid()
    local list = support.file("list.json", json.encode { v = 1, cluster = uid, orphans = orphans })
    stage:save "main.lua"
    time("sweep", "sweep", stage.folder, "--set=url=" .. stage.service.url, "-f", list, "--yes")
  end)
end)
