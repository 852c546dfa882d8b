-- ./dev test bench/hosts_spec.lua: a host's calls, its SQL table and its running engine, in each language.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local measure = require "bench.measure"
local support = require "spec.support.init"
local uv = require "luv"

local GO_SERVICE, VENV = os.getenv "FINLUA_TEST_GO_SERVICE", os.getenv "FINLUA_TEST_VENV"
local HOSTS, EXAMPLE = uv.cwd() .. "/bench/hosts/", uv.cwd() .. "/examples/embed/sqlite/"
local LIBRARY = support.build .. "/prefix/lib"
local ENV = { LD_LIBRARY_PATH = LIBRARY, LUA_CPATH = support.build .. "/lua/?.so" }

local K = Stage.KEY

-- Each has its name, and then its command line.
local function build_hosts()
  local folder = support.folder()
  assert(
    os.execute(
      support.fill(
        [[export PKG_CONFIG_PATH="$LIBRARY/pkgconfig" CGO_ENABLED=1 &&
      cc -O2 -o "$FOLDER/c" "$HOSTS"host.c $(pkg-config --cflags --libs finlua) &&
      go build -C "$EXAMPLE"go -buildvcs=false -o "$FOLDER/go" "$HOSTS"host.go]],
        { LIBRARY = LIBRARY, FOLDER = folder, HOSTS = HOSTS, EXAMPLE = EXAMPLE }
      )
    )
  )
  return {
    { "C", folder .. "/c" },
    { "Lua", "lua5.4", HOSTS .. "host.lua" },
    { "Go", folder .. "/go" },
    { "Python", VENV .. "/bin/python", HOSTS .. "timed_host.py" },
  }
end

local function command(host, ...)
  return table.move({ ... }, 1, select("#", ...), #host, { env = ENV, table.unpack(host, 2) })
end

-- Its cleanup calls one function of the host.
local function script(extra)
  return support.file(
    "s.lua",
    ([[local host = require "finlua.host"
    require("finlua").register(%q, { resource = "configmaps", selector = "managed=yes",
      finalize = function(obj) return host.clean(obj:get_name()) end, %s })]]):format(K, extra)
  )
end

local of_c = {}

local function show(host, work, seconds)
  of_c[work] = of_c[work] or seconds
  local text = "%-6s %-36s %8.3f ms of CPU  ratio to C %.1f"
  print(text:format(host[1], work, 1000 * seconds, seconds / of_c[work]))
end

describe("a host", function()
  after_each(support.cleanup)

  it("calls the engine", function()
    local hosts = build_hosts()
    for fields, times in pairs { [20] = 3000, [2000] = 200 } do
      local obj = support.configmap("a", { K })
      obj.metadata.deletionTimestamp, obj.metadata.uid, obj.data = "2026-01-01T00:00:00Z", "u", {}
      for i = 1, fields do
        obj.data["field-" .. i] = ("x"):rep(40)
      end
      local file = support.file("o.json", json.encode(obj))
      for work, path in pairs { call = script "", approve = script "approval = true" } do
        for _, host in ipairs(hosts) do
          local none, many = measure(
            command(host, work, path, file, "0"),
            command(host, work, path, file, times .. "")
          )
          show(host, ("%s, %d fields"):format(work, fields), (many.cpu - none.cpu) / times)
        end
      end
    end
  end)

  it("hands over a table", function()
    for language, line in pairs {
      Go = { GO_SERVICE, EXAMPLE .. "files.lua" },
      Python = { VENV .. "/bin/python", EXAMPLE .. "service.py" },
    } do
      for _, count in ipairs { 200, 20000 } do
        local folder = support.folder()
        local function sql(text)
          local args = { "-bail", "-cmd", ".timeout 30000", "uploads.db" }
          return support.run("sqlite3", args, { cwd = folder, stdin = text }).stdout
        end
        sql(
          support.read(EXAMPLE .. "schema.sql")
            .. ([[INSERT INTO uploads (name, path, deleted_at)
          SELECT value, value, CURRENT_TIMESTAMP FROM generate_series(1, %d)]]):format(
              count
            )
        )
        local started = support.now()
        local service = support.spawn(line[1], { line[2] }, { cwd = folder, env = ENV })
        support.eventually(function()
          uv.sleep(20)
          return assert(not service.status, service:log())
            and sql "SELECT 1 FROM uploads LIMIT 1" == ""
        end, 300)
        local stat = support.read(("/proc/%d/stat"):format(service.pid))
        local user, system = stat:match("%)" .. (" %S+"):rep(11) .. " (%d+) (%d+)")
        local text = "%-6s %5d rows: %5.2f s, and %5.2f s of CPU"
        print(text:format(language, count, support.now() - started, (user + system) / 100))
        service:signal "sigkill"
      end
    end
  end)
end)

cluster.suite(describe, pending)("a host whose engine watches a cluster", function()
  after_each(support.cleanup)

  -- Of all its threads.
  local function cpu(process)
    local folder, seconds = ("/proc/%d/task/"):format(process.pid), 0
    for thread in uv.fs_scandir_next, assert(uv.fs_scandir(folder)) do
      seconds = seconds + support.read(folder .. thread .. "/schedstat"):match "%d+" / 1e9
    end
    return seconds
  end

  local stage, engine, host, count

  -- Starts the host, and gives it objects. It waits until each has an annotation whose name begins so.
  local function serve(extra, annotation)
    stage = Stage.new()
    local path, home = script(extra), cluster.namespace()
    local line = command(host, "serve", path, cluster.kubeconfig, stage.namespace, home)
    engine = support.spawn(table.remove(line, 1), line, { env = ENV })
    function support.recent_log()
      return engine:log()
    end
    engine:logs "watching"
    for i = 1, count do
      stage:create("o" .. i, nil, { data = { text = ("x"):rep(1000) } })
    end
    support.eventually(function()
      Stage.pass(0.2)
      local all = json.encode(cluster.admin.metadata("cm"):namespace(stage.namespace):list())
      return support.count(all, '"' .. annotation) == count
    end, 300)
  end

  -- The work is done when the host has logged that line for each object.
  local function time(work, line, act)
    local before = cpu(engine)
    act()
    engine:logs(line, count, 300)
    show(host, ("%s, each of %d"):format(work, count), (cpu(engine) - before) / count)
  end

  local function time_all()
    serve('on_deselect = "finalize", brake = { max = 100000, per = 60 }', "selection.finlua")
    time("deselection", "key released", function()
      for i = 1, count do
        stage.objects:patch("o" .. i, { metadata = { labels = json.null } })
      end
    end)
    engine:signal "sigkill"

    local approval = { "approve", K }
    serve("soft_delete = 3600", "id.finlua")
    time("soft delete", "saved as a tombstone", function()
      for i = 1, count do
        approval[#approval + 1] = "configmap/o" .. i
        stage.objects:delete("o" .. i)
      end
    end)
    time("a tombstone's cleanup", "tombstone removed", function()
      assert.equal(0, stage:finlua(approval).status)
    end)
    engine:signal "sigkill"
  end

  it("takes objects through deselection and soft delete", function()
    local hosts = build_hosts()
    for _, size in ipairs { 20, 2000 } do
      for _, each in ipairs(hosts) do
        host, count = each, size
        time_all()
      end
    end
  end)
end)
