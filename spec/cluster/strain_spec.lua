-- Trouble stays where it is: under a rate limit, on a slow server, and beside a namespace or a service
-- that hangs or refuses.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"
local uv = require "luv"

local K, contains, eventually, lacks = Stage.KEY, support.contains, support.eventually, support.lacks

local function doom_many(stage, count, keys)
  for i = 1, count do
    stage:doom("a" .. i, keys)
  end
end

cluster.suite(describe, pending)("under strain,", function()
  local stage, service

  -- Another namespace, with the same scripts and service.
  local function neighbour()
    local other = Stage.new()
    other.folder, other.service = stage.folder, service
    return other
  end

  before_each(function()
    stage = Stage.new()
    service = stage.service
  end)
  after_each(support.cleanup)

  describe("the Lease", function()
    it("is kept under --qps, and no cleanup repeats", function()
      local keys = { K, "example.com/b", "example.com/c" }
      for i, key in ipairs(keys) do
        stage:save(i .. ".lua", { key = key })
      end
      doom_many(stage, 25, keys)
      local engine = stage:launch(nil, "--leader-elect", "--qps=5")
      engine:logs("key released", 15, 90)
      stage:is_empty(120)
      lacks(engine:log(), "no longer leading")
      assert.equal(75, #service.requests)
    end)

    it("is kept when every answer comes 4 s late", function()
      local proxy, late = cluster.proxy(), false
      function proxy.intercept(request)
        return late and proxy.delay(request, 4)
      end
      local engine = stage:start(nil, proxy.kubeconfig, "--leader-elect")
      late = true
      for _, name in ipairs { "a", "b" } do
        stage:doom(name)
        stage:is_gone(name, 60)
      end
      lacks(engine:log(), "no longer leading")
      local leases = cluster.admin.resource("leases"):namespace(stage.namespace)
      assert.is_true(leases:list()[1].spec.leaseDurationSeconds > 15)
      late = false
      eventually(function()
        return leases:list()[1].spec.leaseDurationSeconds == 15
      end)
    end)
  end)

  describe("--qps", function()
    it("makes no attempt time out in our own queue", function()
      doom_many(stage, 16)
      local body =
        'for _ = 1, 12 do kube.metadata("cm"):namespace(obj:get_namespace()):get "none" end return true'
      local engine = stage:start({ body = body, extra = "timeout = 4" }, nil, "--qps=30")
      stage:is_empty(60)
      lacks(engine:log(), "timed out")
    end)

    it("spends no token on a request that was cancelled while it waited", function()
      local proxy = cluster.proxy()
      local body =
        'print "reading" for _ = 1, 999 do kube.metadata("cm"):namespace(obj:get_namespace()):get "none" end'
      local engine = stage:start(
        { body = body, extra = "metadata_only = true, concurrency = 200" },
        proxy.kubeconfig,
        "--qps=2"
      )
      doom_many(stage, 200)
      engine:logs("reading", 200)
      for i = 1, 200 do
        stage:set_keys("a" .. i, {})
      end
      stage:catch_up() -- which would otherwise wait 100 s
    end)

    it("lets keys be added beside a drain", function()
      local body =
        'print "reading" for _ = 1, 999 do kube.metadata("cm"):namespace(obj:get_namespace()):get "none" end'
      local engine = stage:start(
        { body = body, extra = "metadata_only = true, concurrency = 200" },
        nil,
        "--qps=2"
      )
      doom_many(stage, 200)
      engine:logs("reading", 200)
      stage:catch_up()
      engine.kill()
    end)
  end)

  describe("keys are added", function()
    it("while a leader that was told to stop finishes its attempt", function()
      service:hold()
      local engine = stage:start(Stage.PATIENT, nil, "--leader-elect")
      stage:doom "a"
      service:request(1)
      engine:signal "sigterm"
      engine:logs "stopping once"
      stage:doom "late"
      stage:catch_up()
      service.requests[1]:reply(204)
      engine.stopped = true
      assert.equal(0, engine:wait().status)
      assert.same({ 1, { K } }, { #service.requests, stage:keys "late" })
    end)

    it("in one namespace although the rights in another are missing", function()
      local other = neighbour()
      local rules = {
        {
          apiGroups = { "" },
          resources = { "configmaps" },
          verbs = { "get", "list", "watch", "patch" },
        },
      }
      cluster.grant("alice", stage.namespace, rules)
      stage:save "main.lua"
      local engine =
        stage:launch(cluster.config(nil, { token = cluster.token "alice" }), "-n", other.namespace)
      engine:logs("in namespace " .. other.namespace)
      other:create "waits"
      stage:catch_up()
      assert.same({}, other:keys "waits")
      cluster.grant("alice", other.namespace, rules)
      other:has_keys("waits", { K })
    end)

    it("in one namespace although every write in another hangs", function()
      local other, proxy = neighbour(), cluster.proxy()
      function proxy.intercept(request)
        return request.method == "PATCH" and request.path:find(other.namespace, 1, true)
      end
      for i = 1, 100 do
        other:create("a" .. i)
      end
      local engine = stage:start(nil, proxy.kubeconfig, "-n", other.namespace)
      eventually(function()
        return #proxy.patches() >= 16
      end)
      stage:catch_up()
      lacks(engine:log(), "cannot add")
      engine.kill()
    end)

    it("with backoff, and one warning, against a rival that strips them", function()
      local engine = stage:start()
      stage:create "a"
      local stripped = {}
      for round = 1, 6 do
        stage:has_keys("a", { K })
        stripped[round] = support.now()
        local patch =
          { metadata = { finalizers = json.null, annotations = { round = tostring(round) } } }
        stage.objects:patch("a", patch, { field_manager = "rival" })
      end
      assert.is_true(stripped[6] - stripped[2] > 0.2 + 0.4 + 0.8 + 1.6)
      assert.equal(1, support.count(engine:log(), "keeps removing the key"))
      contains(engine:log(), "the last other writer is rival")
    end)
  end)

  describe("a healthy deletion", function()
    local function hang_all_but_healthy()
      service:answer(function(request)
        if request.path == "/healthy" then
          request:reply(204)
        end
      end)
    end

    it("finds a worker beside a namespace whose every attempt hangs", function()
      local other = neighbour()
      hang_all_but_healthy()
      doom_many(other, 40)
      local engine = stage:start(Stage.PATIENT, nil, "-n", other.namespace)
      service:request(28)
      stage:doom "healthy"
      stage:is_gone "healthy"
      assert.equal(29, #service.requests)
      engine.kill()
    end)

    it("takes the first worker that is free, before 300 retries", function()
      service:answer(500)
      doom_many(stage, 300)
      local script = {
        body = Stage.PATIENT.body,
        extra = "timeout = 600, concurrency = 4, retry = { max = 0.1 }",
      }
      local engine = stage:start(script)
      engine:logs("attempt 1 failed", 300, 60)
      hang_all_but_healthy()
      local answered = #service.requests
      service:request(answered + 4)
      stage:doom "healthy"
      stage:catch_up()
      service.requests[answered + 1]:reply(500)
      assert.equal("/healthy", service:request(answered + 5).path)
      engine.kill()
    end)
  end)

  describe("a service", function()
    for _, case in ipairs { { 429, "seconds" }, { 503, "a date, by a clock that is an hour behind" } } do
      it(
        ("that answers %d with Retry-After as %s is left alone, by that key"):format(
          case[1],
          case[2]
        ),
        function()
          local first
          service:answer(function(request)
            local function date(seconds)
              return os.date("!%a, %d %b %Y %H:%M:%S GMT", os.time() - 3600 + seconds)
            end
            first = first or request.at
            if request.path == "/other" or request.at - first > 8 then
              return request:reply(204)
            end
            request:reply(
              case[1],
              "",
              case[2] == "seconds" and { ["Retry-After"] = 9 }
                or { ["Retry-After"] = date(10), Date = date(0) }
            )
          end)
          doom_many(stage, 200)
          stage:save("other.lua", { key = "example.com/other", select = 'selector = "none"' })
          local engine = stage:start()
          engine:logs "not sent"
          stage:doom("other", { "example.com/other" }, { metadata = {} })
          stage:is_empty(60)
          local early = service:matching(function(request)
            return request.at - first <= 8 and request.path ~= "/other"
          end)
          assert.is_true(#early <= 32, #early)
          lacks(engine:log():match "%[example.com/other%][^\n]*/other: [^\n]*", "failed")
        end
      )
    end

    it("that only fails gets 10 retries a second, and full speed returns with success", function()
      service:answer(503)
      doom_many(stage, 300)
      local engine =
        stage:start { body = Stage.CALL .. "return true", extra = "retry = { max = 0.1 }" }
      engine:logs("attempt 1 failed", 300, 60)
      local last = service:request(300 + 100 + 40)
      assert.is_true(last.at - service.requests[1].at > 3.9)
      service:answer(204)
      local failed = #service.requests
      stage:is_empty()

      -- At 10 a second, no three would be within a tenth of one.
      local closest = math.huge
      for i = failed + 3, #service.requests do
        closest = math.min(closest, service.requests[i].at - service.requests[i - 2].at)
      end
      assert.is_true(closest < 0.1)
    end)
  end)

  describe("memory", function()
    it("that attempts compete for makes fewer run at once, and none fails or gives up", function()
      local body = [[
        local pieces = {}
        for i = 1, 30 do pieces[i] = ("x"):rep(1e5) end
        time.sleep(0.1)
        return #pieces == 30]]
      doom_many(stage, 40)
      local engine =
        stage:start({ body = body, extra = "give_up_after = 0.01" }, nil, "--script-memory=8")
      stage:is_empty(60)
      engine:logs("cleaned up", 40)
      contains(engine:log(), "fewer will run at once")
      for _, word in ipairs { "failed", "WITHOUT", "starts afresh" } do
        lacks(engine:log(), word)
      end
    end)

    it("bounds the replies on their way to a script, and builtin:in_use still finishes", function()
      local users = cluster.admin.resource("secrets"):namespace(stage.namespace)
      for i = 1, 100 do
        users:create { metadata = { name = "u" .. i }, stringData = { pad = ("x"):rep(8000) } }
      end
      doom_many(stage, 40)
      local engine = stage:start_builtin(
        "in_use",
        { users = "secrets", paths = "type", give_up_after = 0.01 },
        "--script-memory=8"
      )
      stage:is_empty(90)
      engine:logs("cleaned up", 40)
      lacks(engine:log(), "failed")
    end)

    it("that a lone attempt lacks fails it, and never gives up", function()
      local body = 'local all = {} for i = 1, 1e3 do all[i] = ("x"):rep(1e5) end'
      local engine =
        stage:start({ body = body, extra = "give_up_after = 0.01" }, nil, "--script-memory=8")
      stage:doom "a"
      engine:logs "attempt 3 failed: not enough memory: the script may use 8 MiB"
      assert.same({ K }, stage:keys "a")
    end)
  end)

  it("ages go by the server's clock, when the engine's is 700 s ahead", function()
    stage:save("main.lua", {
      body = 'error(("young: %s"):format(time.deletion_age(obj) < 300))',
      extra = "give_up_after = 600",
    })
    local env = {
      LD_PRELOAD = support.run("faketime", { "now", "printenv", "LD_PRELOAD" }).stdout:match "%S+",
      FAKETIME = "+700",
      DONT_FAKE_MONOTONIC = 1,
      ASAN_OPTIONS = "verify_asan_link_order=0",
    }
    local engine = support.daemon(
      { stage.folder, "--kubeconfig", cluster.kubeconfig, "-n", stage.namespace },
      { env = env }
    )
    stage:doom "a"
    engine:logs "attempt 3 failed"
    contains(engine:log(), "young: true")
    assert.is_true(require("finlua.time").parse(engine:log():match "%S+") > os.time() + 600)
    assert.same({ K }, stage:keys "a")
  end)

  it("400 namespaces share their connections, within 256 descriptors", function()
    stage:save "main.lua"
    local args = {
      "-c",
      'ulimit -n 256 && exec "$@"',
      "sh",
      support.program,
      "run",
      stage.folder,
      "--kubeconfig",
      cluster.kubeconfig,
      "--set=url=" .. service.url,
    }
    for i = 1, 400 do
      args[#args + 1] = "--namespace=" .. (i == 400 and stage.namespace or "none-" .. i)
    end
    local engine = support.spawn("sh", args)
    support.recent_log = function()
      return engine:log()
    end
    engine:logs("] watching", 1, 90)
    local open = 0
    for _ in uv.fs_scandir_next, uv.fs_scandir(("/proc/%d/fd"):format(engine.pid)) do
      open = open + 1
    end
    assert.is_true(open < 64, open)
    stage:doom "a"
    stage:is_gone "a"
  end)
end)
