-- finlua.postgres and builtin:postgres, on a real PostgreSQL.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local databases = require "spec.support.databases"
local finlua = require "finlua"
local postgres = require "finlua.postgres"
local server = require "spec.support.server"
local support = require "spec.support.init"

local raises = support.raises

databases.or_pending(describe, pending)("finlua.postgres", function()
  local pg

  local function connect(options)
    options = options or {}
    options.host, options.port = options.host or "127.0.0.1", pg.port
    options.user, options.password = "admin", options.password or databases.PASSWORD
    return postgres.connect(options)
  end

  local function sleepers()
    return tonumber(pg.sql "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
  end

  local function script(port, rest)
    local text =
      'local db = require("finlua.postgres").connect { host = "127.0.0.1", port = %d, user = "admin", password = %q, timeout = 5 } %s'
    return text:format(port, databases.PASSWORD, rest)
  end

  local function finalize(settings)
    local usual = { port = pg.port, user = "admin", database = "app_{uid}" }
    return databases.finalize("postgres", usual, settings)
  end

  before_each(function()
    pg = databases.postgres()
  end)
  after_each(support.cleanup)

  it("gives every row of a long answer, and none of one that fails late", function()
    local db = connect()
    local sql = "SELECT i, md5(i::text), nullif(i % 2 = 0, false) AS even, 1 / (i - $1) AS x, 'NaN'::float8 AS nan "
      .. "FROM generate_series(1, 30000) i"
    assert.equal("22012", raises("division by zero", db.query, db, sql, 29000).code)
    local rows = db:query(sql, -1)
    assert.equal(30000, #rows)
    for i, row in ipairs(rows) do
      assert(
        row.i == i and #row.md5 == 32 and row.even == (i % 2 == 0 or nil) and row.nan == "NaN",
        i
      )
    end
  end)

  it("gives typed rows, keeps parameters and names as text, and goes on after an error", function()
    local db, name = connect(), [[a"; DROP ROLE admin; --é]]
    assert.same(
      { { text = name, whole = math.maxinteger, real = 0.1 + 0.2, yes = true, exact = "1.50" } },
      db:query(
        "SELECT $1::text AS text, $2::int8 AS whole, $3::float8 AS real, $4::bool AS yes, $5::text AS none, 1.50 AS exact",
        name,
        math.maxinteger,
        0.1 + 0.2,
        true,
        finlua.null
      )
    )
    assert.same({}, db:query("CREATE ROLE " .. db:identifier(name)))
    assert.equal(1, #db:query("SELECT 1 FROM pg_roles WHERE rolname = $1", name))
    assert.equal(
      "42710",
      raises("already exists", db.query, db, "CREATE ROLE " .. db:identifier(name)).code
    )
    assert.equal("42601", raises("multiple commands", db.query, db, "SELECT 1; SELECT 2").code)
    raises(
      "$2 must be a string, number, boolean or finlua.null, not nil",
      db.query,
      db,
      "SELECT $1, $2",
      1,
      nil
    )
    raises("$1 may not hold a NUL", db.query, db, "SELECT $1", "a\0b")
    raises("at most 63 bytes", db.identifier, db, ("x"):rep(64))
    raises("not empty", db.identifier, db, "")
    assert.equal(3000000, db:query("SELECT length($1) AS n", ("x"):rep(3000000))[1].n)
    assert.equal(20000, #db:query "SELECT generate_series(1, 20000)")
    assert.equal(30000, #db:query "SELECT repeat('x', 300) FROM generate_series(1, 30000)")
    assert.same(
      { { nan = "NaN", no = false, empty = "", least = math.mininteger } },
      db:query "SELECT 'NaN'::float8 AS nan, false AS no, '' AS empty, -9223372036854775808 AS least"
    )
    assert.same({ {}, {} }, db:query "SELECT FROM generate_series(1, 2)")
    db:close()
    raises("the connection is closed", db.query, db, "SELECT 1")
  end)

  it("uses TLS if the server offers it, unless tls is false", function()
    local function is_encrypted(options)
      return connect(options):query("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()")[1].ssl
    end
    assert.same({ true, false }, { is_encrypted {}, is_encrypted { tls = false } })
    pg:stop()
    table.insert(pg.command, "--ssl=off")
    pg:start()
    assert.is_false(is_encrypted {})
    raises("server does not support SSL", connect, { tls = true })
  end)

  it("holds the key until the transaction is committed", function()
    pg.sql "CREATE TABLE rows AS SELECT 1"
    local function attempt(ending)
      local body = script(pg.port, 'db:query "BEGIN" db:query "DELETE FROM rows" ' .. ending)
      local result = support.attempt(body .. " return true", "--live")
      return { result.outcome, pg.sql "SELECT count(*) FROM rows" }
    end
    assert.same({ "failed", "1" }, attempt "")
    assert.same({ "failed", "1" }, attempt 'pcall(db.query, db, "SELECT 1 / 0") db:close()')
    assert.same({ "released", "0" }, attempt 'db:query "COMMIT"')
  end)

  it(
    "raises when the server rolls back what was to be committed, however that is written",
    function()
      local db = connect()
      local function after_failure(sql)
        db:query "BEGIN"
        raises("division by zero", db.query, db, "SELECT 1 / 0")
        return db:query(sql)
      end
      for _, sql in ipairs {
        "COMMIT",
        "/* c */ COMMIT",
        "-- rollback\nend",
        "/* a /* b */ ROLLBACK */ COMMIT",
        "PREPARE TRANSACTION 'a'",
      } do
        assert.equal("40000", raises("the transaction was rolled back", after_failure, sql).code)
      end
      for _, sql in ipairs { "ROLLBACK", "/* commit */ abort", "-- a\r ;rollback" } do
        assert.same({}, after_failure(sql))
      end
      raises("division by zero", db.query, db, "SELECT 1 / 0")
      assert.same({}, db:query "COMMIT") -- there was no transaction to lose
    end
  )

  it("counts a reply as the server sent it, and stops reading at the limit", function()
    local rows = "SELECT repeat('x', 87) FROM generate_series(1, 100000)"
    assert.equal(100000, #connect():query(rows))

    -- The MiB that a process has taken at most once the query has failed. It then waits to be read.
    local function peak(sql, problem)
      local ask = script(pg.port, ("log.info(select(2, pcall(db.query, db, %q)))"):format(sql))
      local body = (ask .. script(pg.port, 'db:query "SELECT pg_sleep(60)"')):gsub(
        "timeout = 5",
        "timeout = 60"
      )
      local path = support.file("s.lua", support.PRELUDE .. support.register("a", "", body))
      local manifest =
        support.file("o.yaml", "{ apiVersion: v1, kind: ConfigMap, metadata: { name: a } }")
      local env = { ASAN_OPTIONS = "quarantine_size_mb=0" }
      local trial = support.spawn(
        support.program,
        { "try", path, "-f", manifest, "--live" },
        { env = env }
      )
      trial:logs(problem)
      return support.read(("/proc/%d/status"):format(trial.pid)):match "VmHWM:%s*(%d+)" / 1024
    end
    local usual = peak("SELECT 1 / 0", "division by zero")
    for _, sql in ipairs {
      "SELECT repeat(repeat('x', 1000), 160000)",
      "SELECT generate_series(1, 3000000)",
    } do
      local more = peak(sql, "larger than max_reply") - usual
      assert.is_true(more < 80, ("%s took %.0f MiB"):format(sql, more))
    end
  end)

  local with_pooler = support.program_exists "pgbouncer" and it or pending
  with_pooler("cancels a query through PgBouncer, even as the program ends", function()
    local port = databases.pooler(pg).port
    local code = script(port, 'db:query "SELECT pg_sleep(600)"'):gsub("timeout = 5", "timeout = 1")
    support.contains(support.eval(code), "timed out after 1s")
    support.eventually(function()
      return sleepers() == 0
    end, 10)
  end)

  it("refuses a standby, unless it is asked for one", function()
    support.write(pg.folder .. "/data/standby.signal", "")
    pg:restart()
    raises("it is a standby", connect)
    assert.same({ { one = 1 } }, connect({ replica = true }):query "SELECT 1 AS one")
    support.contains(finalize().stderr, "it is a standby")
  end)

  it("builtin:postgres says what it did not find, and spells a UID with underscores", function()
    pg.sql "CREATE DATABASE app_1_2"
    support.contains(finalize().stderr, 'database "app_1-2" does not exist')
    support.contains(
      finalize({ database = "app_{uid_underscored}" }).stderr,
      'database "app_1_2" dropped'
    )
  end)

  it(
    "builtin:postgres drops a tenant's database and role as an admin who is no superuser",
    function()
      pg.sql(
        support.fill(
          [[CREATE ROLE manager LOGIN CREATEDB CREATEROLE PASSWORD '$PASSWORD'; SET ROLE manager;
      CREATE ROLE "app_1-2" LOGIN PASSWORD '$PASSWORD'; CREATE ROLE other; RESET ROLE;
      CREATE DATABASE "app_1-2" OWNER "app_1-2"; CREATE DATABASE "other_1-2" OWNER other]],
          { PASSWORD = databases.PASSWORD:gsub("'", "''") }
        )
      )
      local tenant = postgres.connect {
        host = "127.0.0.1",
        port = pg.port,
        user = "app_1-2",
        password = databases.PASSWORD,
        database = "app_1-2",
      }
      local result = finalize { user = "manager", role = "app_{uid}" }
      assert.equal(0, result.status, result.stderr)
      assert.equal("other_1-2", pg.sql "SELECT datname FROM pg_database WHERE oid > 16000")
      assert.equal("0", pg.sql "SELECT count(*) FROM pg_roles WHERE rolname = 'app_1-2'")
      assert.is_false(pcall(tenant.query, tenant, "SELECT 1"))

      -- It gives itself no role that would outlive the cleanup.
      support.contains(
        finalize({ user = "manager", database = "other_{uid}" }).stderr,
        "must be owner"
      )
      assert.equal("f", pg.sql "SELECT pg_has_role('manager', 'other', 'USAGE')")
    end
  )

  it(
    "builtin:postgres takes a server's name and a client certificate, as Cloud SQL needs",
    function()
      local client = support.folder()
      databases.certify(client, "admin")
      local ca = databases.certify(pg.folder, "project:instance")
      support.write(pg.folder .. "/data/pg_hba.conf", "hostssl all all 127.0.0.1/32 cert\n")
      table.insert(pg.command, "--ssl-ca-file=" .. client .. "/crt")
      pg:restart()
      local settings = { ca = ca }
      support.contains(finalize(settings).stderr, "does not match host name")
      settings.server_name = "project:instance"
      support.contains(finalize(settings).stderr, "requires a valid client certificate")
      settings.client_certificate = support.read(client .. "/crt")
      support.contains(finalize(settings).stderr, "client_certificate and client_key go together")
      settings.client_key = support.read(client .. "/key")
      assert.equal(0, finalize(settings).status)
    end
  )

  it("builtin:postgres gives a slow DROP DATABASE the time of its attempt #long", function()
    pg.sql 'CREATE DATABASE "app_1-2"'
    local lock = [[BEGIN; COMMENT ON DATABASE "app_1-2" IS 'a'; SELECT pg_sleep(35); COMMIT]]
    support.spawn("psql", { "-X", pg.conninfo .. "postgres" }, { stdin = lock })
    support.eventually(function()
      return sleepers() == 1
    end)
    support.contains(finalize({ timeout = 600 }).stderr, 'database "app_1-2" dropped')
  end)

  it("verifies the server over TLS, and tells why it is refused", function()
    local ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert.is_true(connect({ host = "localhost", tls = { ca = pg.ca } }):query(ssl)[1].ssl)
    assert.is_true(connect({ tls = { ca = pg.ca, server_name = "localhost" } }):query(ssl)[1].ssl)
    local large = "SELECT repeat($1, 2) AS text"
    local secure = connect { host = "localhost", tls = { ca = pg.ca } }
    assert.equal(6000000, #secure:query(large, ("x"):rep(3000000))[1].text)
    raises("does not match host name", connect, { tls = { ca = pg.ca } })
    raises("certificate verify failed", connect, { host = "localhost", tls = true })
    assert.equal(
      "28P01",
      raises("password authentication failed", connect, { password = "wrong" }).code
    )
    assert.equal("3D000", raises('"nope" does not exist', connect, { database = "nope" }).code)
    pg:stop()
    assert.equal("08001", raises("Connection refused", connect).code)
  end)

  it(
    "limits a reply, refuses COPY, and cancels a query that times out or loses its server",
    function()
      for sql, problem in pairs {
        ["SELECT generate_series(1, 1000000)"] = "larger than max_reply",
        ["SELECT repeat('x', 50000000)"] = "larger than max_reply",
        ["COPY (SELECT 1) TO STDOUT"] = "COPY to or from the client is not supported",
        ["SELECT pg_sleep(600)"] = "timed out after 2s",
        ["SELECT pg_terminate_backend(pg_backend_pid())"] = "57P01",
      } do
        local db = connect { max_reply = 100000, timeout = 2 }
        raises(problem, db.query, db, sql)
        raises("the connection is closed", db.query, db, "SELECT 1")
      end
      support.eventually(function()
        return sleepers() == 0
      end)
    end
  )

  it("takes nothing from PG variables or the home folder, and says when libpq is missing", function()
    local home = support.folder { [".pgpass"] = "*:*:*:*:" .. databases.PASSWORD:gsub("\\", "\\\\") }
    support.run("chmod", { "600", home .. "/.pgpass" })
    local env = {
      HOME = home,
      PGPASSWORD = databases.PASSWORD,
      PGSSLMODE = "require",
      PGOPTIONS = "-c work_mem=77",
    }
    local bare =
      'require("finlua.postgres").connect { host = "127.0.0.1", port = %d, user = "admin" }'
    support.contains(support.eval(bare:format(pg.port), { env = env }), "no password supplied")
    local shown = script(pg.port, 'return db:query("SHOW work_mem")[1].work_mem')
    assert.equal("4MB\n", support.eval(shown, { env = env }))

    local result = support.finlua(
      { "check", support.file("s.lua", 'require "finlua.postgres"') },
      { env = { FINLUA_LIBPQ = home .. "/libpq.so" } }
    )
    support.contains(result.stderr, "s.lua:1: finlua.postgres needs libpq")
  end)

  cluster.suite(it, pending)(
    "cancels the query of an object that vanishes, while a silent server stalls nothing",
    function()
      local stage, silent = Stage.new(), server.listen(function() end)
      local body = ('if obj:get_name() == "silent" then %s end %s return true'):format(
        script(silent, ""),
        script(pg.port, 'db:query("SELECT pg_sleep($1)", obj:get_name() == "slow" and 600 or 0)'):gsub(
          "timeout = 5",
          "timeout = 600"
        )
      )
      local engine = stage:start { body = body }
      for _, name in ipairs { "slow", "silent", "quick" } do
        stage:doom(name)
      end
      stage:is_gone "quick"
      support.eventually(function()
        return sleepers() == 1
      end)
      stage:set_keys("slow", {})
      support.eventually(function()
        return sleepers() == 0
      end)
      engine:logs "timed out after 5s"
    end
  )

  cluster.suite(it, pending)("builtin:postgres drops only what points back at the object", function()
    local stage = Stage.new()
    local engine = stage:start_builtin("postgres", {
      host = "localhost",
      port = pg.port,
      ca = pg.ca,
      user = "admin",
      database = "{name}",
      role = "{name}_owner",
    }, "--set-file=password=" .. support.file("password", databases.PASSWORD))
    for _, name in ipairs { "ours", "theirs", "half", "kept" } do
      local annotations = { ["finlua/retain"] = tostring(name == "kept") }
      local uid = stage
        :create(
          name,
          { Stage.KEY },
          { metadata = { labels = { managed = "yes" }, annotations = annotations } }
        )
        :get_uid()
      pg.sql(support.fill(
        [[CREATE ROLE $NAME_owner; CREATE DATABASE $NAME OWNER $NAME_owner;
        COMMENT ON DATABASE $NAME IS '$OF_DATABASE'; COMMENT ON ROLE $NAME_owner IS '$OF_ROLE']],
        {
          NAME = name,
          NAME_ = name .. "_",
          OF_DATABASE = name == "theirs" and "x" or "of " .. uid,
          OF_ROLE = name == "half" and "x" or uid,
        }
      ))
    end
    local user = connect { database = "ours" }
    stage:doom "never"
    for _, name in ipairs { "ours", "theirs", "half", "kept" } do
      stage.objects:delete(name)
    end
    for _, name in ipairs { "ours", "never", "kept" } do
      stage:is_gone(name)
    end
    engine:logs 'database "theirs" has the object\'s id'
    engine:logs 'role "half_owner" has the object\'s id'
    assert.equal(
      "half\nkept\ntheirs",
      pg.sql "SELECT datname FROM pg_database WHERE oid > 16000 ORDER BY 1"
    )
    assert.equal(
      "3",
      pg.sql "SELECT count(*) FROM pg_roles WHERE rolname LIKE '%owner' AND oid > 16000"
    )
    assert.is_false(pcall(user.query, user, "SELECT 1"))
    support.lacks(engine:log(), databases.PASSWORD)
  end)
end)
