-- ./dev test bench/hosts_spec.lua: a host's call and a host's SQL table, in each language that has them.
local json = require "finlua.json"
local measure = require "bench.measure"
local support = require "spec.support.init"
local uv = require "luv"

local GO_SERVICE, VENV = os.getenv "FINLUA_TEST_GO_SERVICE", os.getenv "FINLUA_TEST_VENV"
local HOSTS, EXAMPLE = uv.cwd() .. "/bench/hosts/", uv.cwd() .. "/examples/embed/sqlite/"
local LIBRARY = support.build .. "/prefix/lib"
local ENV = { LD_LIBRARY_PATH = LIBRARY, LUA_CPATH = support.build .. "/lua/?.so" }

describe("a host", function()
  after_each(support.cleanup)

  it("calls the engine", function()
    local folder = support.folder()
    assert(
      os.execute(
        support.fill(
          [[export PKG_CONFIG_PATH="$LIBRARY/pkgconfig" CGO_ENABLED=1 &&
      cc -O2 -o "$FOLDER/c" "$HOSTS"call.c $(pkg-config --cflags --libs finlua) &&
      go build -C "$EXAMPLE"go -buildvcs=false -o "$FOLDER/go" "$HOSTS"call.go]],
          { LIBRARY = LIBRARY, FOLDER = folder, HOSTS = HOSTS, EXAMPLE = EXAMPLE }
        )
      )
    )
    for fields, times in pairs { [20] = 3000, [2000] = 200 } do
      local obj, of_c = support.configmap("a", { "example.com/k" }), nil
      obj.metadata.deletionTimestamp, obj.data = "2026-01-01T00:00:00Z", {}
      for i = 1, fields do
        obj.data["field-" .. i] = ("x"):rep(40)
      end
      local file = support.file("o.json", json.encode(obj))
      for _, host in ipairs {
        { "C", folder .. "/c" },
        { "Go", folder .. "/go" },
        { "Python", VENV .. "/bin/python", HOSTS .. "call.py" },
        { "Lua", "lua5.4", HOSTS .. "call.lua" },
      } do
        local function command(count)
          local args = { HOSTS .. "script.lua", file, tostring(count) }
          return table.move(args, 1, 3, #host, { env = ENV, table.unpack(host, 2) })
        end
        local none, many = measure(command(0), command(times))
        local each = 1e6 * (many.cpu - none.cpu) / times
        of_c = of_c or each
        print(
          ("%-6s a call, %4d fields: %6.0f us of CPU  ratio to C %.1f"):format(
            host[1],
            fields,
            each,
            each / of_c
          )
        )
      end
    end
  end)

  it("hands over a table", function()
    for language, command in pairs {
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
        local service = support.spawn(command[1], { command[2] }, { cwd = folder, env = ENV })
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
