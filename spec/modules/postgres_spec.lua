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

  before_each(function()
    pg = databases.postgres()
  end)
  after_each(support.cleanup)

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
    db:query "BEGIN"
    raises("division by zero", db.query, db, "SELECT 1 / 0")
    raises("the transaction was rolled back", db.query, db, "COMMIT")
    db:close()
    raises("the connection is closed", db.query, db, "SELECT 1")
  end)

  it("verifies the server over TLS, and tells why it is refused", function()
    local ssl = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    assert.is_true(connect({ host = "localhost", tls = { ca = pg.ca } }):query(ssl)[1].ssl)
    assert.is_true(connect({ tls = { ca = pg.ca, server_name = "localhost" } }):query(ssl)[1].ssl)
    assert.is_false(connect():query(ssl)[1].ssl)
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
    engine:logs 'database "theirs" has the object\'s UID'
    engine:logs 'role "half_owner" has the object\'s UID'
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
