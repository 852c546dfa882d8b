-- finlua.redis, builtin:redis and finlua.tcp, on a real Redis and on stand-ins that misbehave.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local databases = require "spec.support.databases"
local redis = require "finlua.redis"
local server = require "spec.support.server"
local support = require "spec.support.init"

local contains, raises = support.contains, support.raises

local function eval(code, ...)
  return support.eval(code, { args = { ... } })
end

databases.or_pending(describe, pending)("finlua.redis", function()
  local store

  local function connect(options)
    options = options or {}
    options.host, options.port = options.host or "127.0.0.1", options.port or store.port
    options.password = options.password or databases.PASSWORD
    return redis.connect(options)
  end

  before_each(function()
    store = databases.redis()
  end)
  after_each(support.cleanup)

  it("carries any bytes, gives each kind of reply, and goes on after an error", function()
    local r, bytes = connect { database = 3 }, "\r\n\0\255" .. ("x"):rep(3000000)
    assert.equal("OK", r:call("SET", "a b\r\nFLUSHALL", bytes))
    assert.same({ bytes, false }, r:call("MGET", "a b\r\nFLUSHALL", "none"))
    assert.is_nil(r:call("GET", "none"))
    assert.equal(
      "WRONGTYPE",
      raises("wrong kind of value", r.call, r, "LLEN", "a b\r\nFLUSHALL").code
    )
    assert.equal(-2, r:call("INCRBY", "n", -2.0))
    raises("argument 2 of DEL must be a string or a number, not nil", r.call, r, "DEL", "n", nil)
    assert.same({ "2", "0" }, { store.cli("-n", "3", "DBSIZE"), store.cli "DBSIZE" })
    r = connect { database = 3, max_reply = 1000 }
    raises("larger than max_reply", r.call, r, "GET", "a b\r\nFLUSHALL")
    raises("the connection is closed", r.call, r, "PING")
  end)

  it("holds the key until a MULTI has run", function()
    store.cli("SET", "a", "1")
    local function attempt(body)
      local text = 'local function connect() return require("finlua.redis").connect '
        .. '{ host = "127.0.0.1", port = %d, password = %q } end local r = connect() '
        .. 'r:call("WATCH", "a") r:call "MULTI" r:call("DEL", "a") %s return true'
      local result = support.attempt(text:format(store.port, databases.PASSWORD, body), "--live")
      return { result.outcome, store.cli("EXISTS", "a") }
    end
    assert.same({ "failed", "1" }, attempt "")
    assert.same({ "failed", "1" }, attempt 'connect():call("SET", "a", 2) r:call "EXEC"')
    assert.same({ "released", "0" }, attempt 'r:call "EXEC"')
  end)

  it("scans every key of a name, and no other's", function()
    local r, count = connect(), 0
    r:call(
      "EVAL",
      "for i = 1, 5000 do redis.call('MSET', '[a]*?\\\\:' .. i, 1, 'ab:' .. i, 1) end",
      0
    )
    for key in r:scan(redis.escape "[a]*?\\" .. ":*") do
      count = count + r:call("DEL", key)
    end
    assert.same({ 5000, "5000" }, { count, store.cli "DBSIZE" })
    raises("not empty", redis.escape, "")
    raises("not empty", redis.escape, nil)
  end)

  it("deletes a prefix in few commands, and no other key", function()
    local r, prefix = connect(), "[a]*?\\:"
    r:call(
      "EVAL",
      "for i = 1, 5000 do redis.call('MSET', ARGV[1] .. i, 1, 'ab:' .. i, 1) end",
      0,
      prefix
    )
    raises("not empty", r.delete_prefix, r, "")
    raises("does not begin with the prefix", r.delete_prefix, r, prefix, { last = "ab:1" })
    assert.equal(5000, r:delete_prefix(prefix, { last = prefix .. 7 }))
    assert.is_true(tonumber(r:call("INFO", "commandstats"):match "unlink:calls=(%d+)") <= 11)
    assert.same({ 0, "5000" }, { r:delete_prefix(prefix), store.cli "DBSIZE" })
  end)

  it("verifies the server over TLS, and logs in as a user", function()
    local port = store.tls_port
    assert.equal(
      "PONG",
      connect({ host = "localhost", port = port, tls = { ca = store.ca } }):call "PING"
    )
    assert.equal(
      "PONG",
      connect({ port = port, tls = { ca = store.ca, server_name = "localhost" } }):call "PING"
    )
    raises("subject name", connect, { port = port, tls = { ca = store.ca } })
    raises("certificate", connect, { host = "localhost", port = port, tls = true })
    assert.equal(
      "WRONGPASS",
      raises("invalid username-password", connect, { password = "wrong" }).code
    )
    store.cli("ACL", "SETUSER", "reader", "on", ">secret", "~*", "+get")
    local r = connect { username = "reader", password = "secret" }
    assert.equal("NOPERM", raises("no permissions", r.call, r, "DEL", "a").code)
  end)

  it("refuses a Redis Cluster", function()
    store = databases.redis(
      "--cluster-enabled",
      "yes",
      "--cluster-port",
      tostring(server.free_ports(1)[1])
    )
    raises("it is in cluster mode", connect)
  end)

  local function finalize(settings)
    return databases.finalize("redis", { port = store.port, prefix = "{name}:" }, settings)
  end

  it("refuses a replica, unless it is asked for one", function()
    store.cli("REPLICAOF", "127.0.0.1", server.dead_url():match "%d+$")
    raises("it is a replica", connect)
    assert.equal(0, connect({ replica = true }):call "DBSIZE")
    local result = finalize()
    contains(result.stderr, "it is a replica")
    assert.not_equal(0, result.status)
  end)

  it("knows a replica that has no HELLO, as Redis 5 has none", function()
    store = databases.redis("--rename-command", "HELLO", "")
    assert.equal("PONG", connect():call "PING")
    store.cli("REPLICAOF", "127.0.0.1", server.dead_url():match "%d+$")
    raises("it is a replica", connect)
  end)

  it("builtin:redis says that it found nothing, and spells a UID with underscores", function()
    store.cli("SET", "app_1_2:a", "1")
    contains(finalize().stderr, "there are no keys under a:")
    contains(finalize({ prefix = "app_{uid_underscored}:" }).stderr, "1 keys under app_1_2: deleted")
  end)

  it("builtin:redis takes a server's name and a client certificate", function()
    store.cli("CONFIG", "SET", "tls-ca-cert-file", "crt", "tls-auth-clients", "yes")
    local settings = { port = store.tls_port, ca = store.ca, server_name = "localhost" }
    assert.not_equal(0, finalize(settings).status)
    settings.client_certificate, settings.client_key = store.ca, support.read(store.folder .. "/key")
    assert.equal(0, finalize(settings).status)
  end)

  cluster.suite(it, pending)("builtin:redis deletes only what points back at the object", function()
    local stage, r = Stage.new(), connect()
    local engine = stage:start_builtin(
      "redis",
      { host = "127.0.0.1", port = store.port, prefix = "{name}:" },
      "--set-file=password=" .. support.file("password", databases.PASSWORD)
    )
    for _, name in ipairs { "ours", "ours-too", "theirs", "kept" } do
      local annotations = { ["finlua/retain"] = tostring(name == "kept") }
      local obj = stage:create(
        name,
        { Stage.KEY },
        { metadata = { labels = { managed = "yes" }, annotations = annotations } }
      )
      r:call("SET", name .. ":finlua-owner-uid", name == "theirs" and "x" or obj:get_uid())
      r:call("EVAL", "for i = 1, 1199 do redis.call('SET', ARGV[1] .. ':' .. i, 1) end", 0, name)
    end
    stage:doom "never"
    for _, name in ipairs { "theirs", "ours", "kept" } do
      stage.objects:delete(name)
    end
    for _, name in ipairs { "ours", "never", "kept" } do
      stage:is_gone(name)
    end
    engine:logs "the key theirs:finlua-owner-uid does not hold the object's id"
    engine:logs "1200 keys under ours: deleted"
    assert.equal("3600", store.cli "DBSIZE")
  end)
end)

describe("finlua.tcp", function()
  after_each(support.cleanup)

  local function connect(port, options)
    return ('local c = tcp.connect { host = "127.0.0.1", port = %d, %s } '):format(
      port,
      options or ""
    )
  end

  local function sayer(text, then_closes)
    local port = server.listen(function(client)
      client:write(text, function()
        return then_closes and server.close(client)
      end)
    end)
    return port
  end

  it("sends and receives, directly and through a proxy", function()
    local echo = server.listen(function(client)
      server.pump(client, client)
    end)
    local talk =
      'c:send("a\\r\\nb\\n" .. ("x"):rep(5e6)) return c:receive_line() .. c:receive_line() .. #c:receive(5e6)'
    assert.equal("ab5000000\n", eval(connect(echo) .. talk))
    local proxy = server.tunnel(echo)
    assert.equal("ab5000000\n", eval(connect(1, ("proxy = %q"):format(proxy.url)) .. talk))
    assert.equal("127.0.0.1:1", proxy.requests[1].target)
  end)

  it("gives finlua.redis a reply in any pieces, and none that is malformed or endless", function()
    local function reply(text, options)
      local hello = "*2\r\n$4\r\nmode\r\n$10\r\nstandalone\r\n"
      local port, track
      port, track = server.listen(function(client)
        local timer, at, all = track(require("luv").new_timer()), 0, hello .. text
        timer:start(1, 1, function()
          at = at + 1
          return at > #all and server.close(timer) or at <= #all and client:write(all:sub(at, at))
        end)
      end)
      local code =
        'return json.encode(redis.connect({ host = "127.0.0.1", port = %d, %s }):call "X")'
      return eval(code:format(port, options or ""))
    end
    local nested = "*5\r\n*2\r\n:-7\r\n*0\r\n$-1\r\n$4\r\n\r\n\r\n\r\n+OK\r\n*1\r\n$0\r\n\r\n"
    assert.equal('[[-7,[]],false,"\\r\\n\\r\\n","OK",[""]]\n', reply(nested))
    contains(reply "*3\r\n:1\r\n-ERR first\r\n-ERR second\r\n", "ERR first")
    for _, text in ipairs { "$x\r\n", ":\r\n", "\n", "$9223372036854775807\r\n", ("*1\r\n"):rep(33) } do
      contains(reply(text), "not in Redis's protocol")
    end
    for _, text in ipairs { "$101\r\n", "*101\r\n", "+" .. ("x"):rep(101) } do
      contains(reply(text, "max_reply = 100"), "larger than max_reply")
    end
  end)

  it("raises on a server that is silent, gone, endless or not allowed", function()
    contains(eval(connect(sayer "a", "timeout = 0.3") .. "c:receive(2)"), "timed out after 0.3s")
    contains(
      eval(connect(sayer("a", true)) .. "c:receive_line()"),
      "the server has closed the connection"
    )
    contains(
      eval(connect(sayer(("x"):rep(5000)), "max_reply = 100") .. "c:receive_line()"),
      "larger than max_reply"
    )
    contains(eval(connect(tonumber(server.dead_url():match "%d+$"))), "cannot connect")
    contains(eval(connect(sayer "a"), "--allow-host=127.0.0.1:1"), "not among the allowed hosts")
    contains(
      eval(("for _ = 1, 17 do %s _G[c] = c end"):format(connect(sayer "a"))),
      "16 connections are open"
    )
    contains(eval "tcp.connect { port = 1 }", "connect needs host")
    contains(
      eval 'tcp.connect { host = "a@127.0.0.1/", port = 1 }',
      "host must be a name or an address alone"
    )
    contains(
      eval(('redis.connect { host = "127.0.0.1", port = %d }'):format(sayer "HTTP/1.1 400\r\n")),
      "not in Redis's protocol"
    )
  end)

  cluster.suite(it, pending)(
    "ends a connection with its attempt, and makes none in a dry run",
    function()
      local stage, open, made = Stage.new(), 0, 0
      local port = server.listen(function(client)
        open, made = open + 1, made + 1
        client:read_start(function(_, data)
          open = open - (data and 0 or 1)
        end)
      end)
      stage:save("main.lua", {
        body = ('local tcp = require "finlua.tcp" if kept then kept:send "x" end %s kept = c return false')
          :format(connect(port))
          :gsub("kept", "finlua.kept"),
      })
      stage:doom "a"
      local dry = stage:finlua { "run", stage.folder, "--dry-run" }
      contains(dry.stdout .. dry.stderr, "it would connect to tcp://127.0.0.1:" .. port)
      assert.equal(0, made)
      stage:launch():logs "the connection is closed, or belongs to another attempt"
      support.eventually(function()
        return made == 1 and open == 0
      end)
    end
  )
end)
