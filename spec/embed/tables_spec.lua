-- The services of examples/embed/sqlite, beside an application that is another process.
local databases = require "spec.support.databases"
local support = require "spec.support.init"
local uv = require "luv"

local EXAMPLES = uv.cwd() .. "/examples/embed/sqlite/"
local GO_SERVICE, VENV = os.getenv "FINLUA_TEST_GO_SERVICE", os.getenv "FINLUA_TEST_VENV"
local DELETED, KEPT = 10000, 100

local function cleans_through_kills(program, args, env)
  local folder = support.folder()
  local function sql(text)
    local result = support.run(
      "sqlite3",
      { "-bail", "-cmd", ".timeout 30000", "uploads.db" },
      { cwd = folder, stdin = text }
    )
    assert.equal(0, result.status, result.stderr)
    return result.stdout
  end
  local function deleted()
    return tonumber(sql "SELECT count(*) FROM uploads WHERE deleted_at IS NOT NULL")
  end
  local function upload(prefix, count)
    for i = 1, count do
      support.write(("%s/files/%s%d"):format(folder, prefix, i), "")
    end
    sql(([[INSERT INTO uploads (name, path)
      SELECT value, 'files/%s' || value FROM generate_series(1, %d)]]):format(prefix, count))
  end
  local function files_with_rows()
    local paths, count = {}, 0
    for path in sql("SELECT path FROM uploads"):gmatch "%S+" do
      paths[path] = true
    end
    for name in uv.fs_scandir_next, uv.fs_scandir(folder .. "/files") do
      assert(paths["files/" .. name], name .. " has lost its row")
      count = count + 1
    end
    return count
  end
  local function start()
    local service = support.spawn(program, args, { cwd = folder, env = env })
    support.recent_log = function()
      return service:log()
    end
    return service
  end
  local function kill(service)
    service:signal "sigkill"
    assert.equal(128 + 9, service:wait().status, service:log())
  end

  uv.fs_mkdir(folder .. "/files", tonumber("700", 8))
  sql(support.read(EXAMPLES .. "schema.sql"))
  upload("old-", DELETED + KEPT)
  local service = start()
  sql("UPDATE uploads SET deleted_at = CURRENT_TIMESTAMP WHERE name + 0 <= " .. DELETED)
  for _, left in ipairs { DELETED * 0.9, DELETED * 0.6 } do
    support.eventually(function()
      return deleted() < left
    end, 120)
    kill(service)
    assert.is_true(deleted() > 0)
    files_with_rows()
    service = start()
  end
  support.eventually(function()
    return deleted() == 0
  end, 240)
  assert.equal(KEPT, files_with_rows())

  upload("new-", 10)
  sql "UPDATE uploads SET deleted_at = CURRENT_TIMESTAMP WHERE name + 0 <= 5"
  support.eventually(function()
    return deleted() == 0
  end)
  kill(service)
  assert.same(
    { KEPT + 5, KEPT + 5 },
    { files_with_rows(), tonumber(sql "SELECT count(*) FROM uploads") }
  )
end

describe("a service on its own tables #installed", function()
  after_each(support.cleanup)

  it("takes at most 15 lines of Python", function()
    assert.is_true(support.count(support.read(EXAMPLES .. "service.py"), "\n") <= 15)
    support.contains(support.read "docs/embedding.md", support.read(EXAMPLES .. "service.py"))
  end)

  local with_python = VENV and it or pending
  with_python("in Python cleans 10,000 rows of SQLite through kills", function()
    cleans_through_kills(VENV .. "/bin/python", { EXAMPLES .. "service.py" })
  end)

  local with_go = GO_SERVICE and it or pending
  with_go("in Go cleans 10,000 rows of SQLite through kills", function()
    local env = { LD_LIBRARY_PATH = support.build .. "/prefix/lib" }
    cleans_through_kills(GO_SERVICE, { EXAMPLES .. "files.lua" }, env)
  end)

  databases.or_pending(with_python, pending)(
    "keeps its steps in PostgreSQL, through a restart of that",
    function()
      local pg = databases.postgres()
      pg.sql [[CREATE TABLE "Tenants" (id bigint PRIMARY KEY, plan jsonb, deleted_at timestamptz, finlua text);
      INSERT INTO "Tenants" SELECT n, '{"size": 1}', CASE WHEN n > 2 THEN now() END FROM generate_series(1, 600) n]]
      local script = support.file(
        "s.lua",
        support.PRELUDE
          .. [[finlua.register("example.com/a", { resource = "tenants", all = true, finalize = function(row, ctx)
          ctx:step("say", function() require("finlua.host").say(row.spec.id .. row.spec.plan) return true end)
          return ctx.attempt > 1 or finlua.wait(0.1)
        end })]]
      )
      local program = [[
import finlua, os, psycopg, sys
finlua.Engine(
    sys.argv[1],
    database=lambda: psycopg.connect(sys.argv[2], cursor_factory=psycopg.RawCursor),
    tables=[finlua.Table("Tenants", key_column="id", columns=["plan"])],
    functions={"say": lambda text: os.write(1, text.encode() + b"\n")},
).wait()]]
      local service =
        support.spawn(VENV .. "/bin/python", { "-c", program, script, pg.conninfo .. "postgres" })
      support.recent_log = function()
        return service:log()
      end
      local function leaves(ids)
        support.eventually(function()
          return pg.sql [[SELECT string_agg(id::text, ' ' ORDER BY id) FROM "Tenants"]] == ids
        end, 90)
      end
      leaves "1 2"
      pg:restart()
      pg.sql [[UPDATE "Tenants" SET deleted_at = now() WHERE id = 2]]
      leaves "1"

      -- A transaction of the application's locks a row.
      pg.sql [[INSERT INTO "Tenants" VALUES (1000, '{}'), (1001, '{}');
        UPDATE "Tenants" SET deleted_at = now() + interval '3 s' WHERE id = 1000;
        UPDATE "Tenants" SET deleted_at = now() + interval '6 s' WHERE id = 1001]]
      local lock = [[BEGIN; SELECT FROM "Tenants" WHERE id = 1000 FOR UPDATE; SELECT pg_sleep(300)]]
      support.spawn("psql", { pg.conninfo .. "postgres", "-c", lock })
      leaves "1 1000"
      service:signal "sigkill"
      assert.equal(599, support.count(service:wait().stdout, '{"size": 1}\n'))
    end
  )
end)
