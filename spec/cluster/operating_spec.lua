-- finlua run: once, dry, watched, and short of rights.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local http = require "finlua.http"
local json = require "finlua.json"
local support = require "spec.support.init"
local uv = require "luv"

local K, contains, eventually = Stage.KEY, support.contains, support.eventually

cluster.suite(describe, pending)("finlua run", function()
  local stage

  local function run(options, kubeconfig, ...)
    stage:save("main.lua", options)
    return stage:finlua(
      { "run", stage.folder, "--set", "url=" .. stage.service.url, ... },
      kubeconfig
    )
  end

  local function get(engine, path)
    local port = engine:log():match "listening on port (%d+)"
    return http.get("http://127.0.0.1:" .. port .. path, { expect = "any", proxy = "" })
  end

  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  it("--once drains what is pending, and says truly how that went", function()
    stage:create "live"
    stage:doom "a"
    local done = run({ body = "return ctx.attempt > 1 or finlua.wait(1)" }, nil, "--once")
    assert.same({ 0, { K } }, { done.status, stage:keys "live", stage:keys "a" })

    stage:doom "b"
    local held = run({ body = "return false" }, nil, "--once", "--timeout", "2")
    assert.equal(1, held.status)
    contains(held.stderr, "finlua: example.com/k still holds 1 object\n")
    stage:set_keys("b", {})
    stage:create "other"
    assert.equal(1, run({ select = "when = error" }, nil, "--once").status)
    local unknown = run({ resource = "nothings.example.com" }, nil, "--once")
    assert.equal(1, unknown.status)
    contains(unknown.stderr, "could not find or watch nothings.example.com")
  end)

  it("--dry-run only reads, even under pcall, and counts", function()
    local proxy = cluster.proxy()
    for _, name in ipairs { "one", "two" } do
      stage:create(name)
    end
    for _, name in ipairs { "http", "kube", "quiet" } do
      stage:doom(name)
    end
    local body = [[
      assert(ctx.dry_run) http.get(finlua.config.url) obj.data = { a = "b" }
      if obj:get_name() == "http" then pcall(http.delete, finlua.config.url .. "/thing") end
      if obj:get_name() == "kube" then pcall(function() kube.resource("cm"):delete(obj) end) end
      return true]]
    local result =
      run({ body = body, extra = "give_up_after = 0.001" }, proxy.kubeconfig, "--dry-run")
    assert.equal(0, result.status, result.stderr)
    assert.matches(
      "/http: [^\n]*dry run: it would send DELETE http://127.0.0.1:%d+/thing",
      result.stderr
    )
    assert.matches("/kube: [^\n]*dry run: it would delete cm kube", result.stderr)
    contains(result.stderr, "/quiet: dry run: the key would be released")
    contains(result.stderr, "dry run: 2 objects would get the key, and 3 wait for its cleanup")
    assert.equal(1, run({ body = "return nil + 1" }, nil, "--dry-run").status)
    for _, server in ipairs { proxy, stage.service } do
      assert.same(
        {},
        server:matching(function(request)
          return request.method ~= "GET"
        end)
      )
    end
  end)

  local with_promtool = support.program_exists "promtool" and it or pending
  with_promtool("--listen serves metrics that promtool accepts, with no object's name", function()
    local body = 'return obj:get_name() == "fine" or finlua.wait(600, "busy")'
    local engine =
      stage:start({ body = body, extra = "give_up_after = 3" }, nil, "--listen", "127.0.0.1:0")
    local function shows(line)
      return eventually(function()
        local text = get(engine, "/metrics").body
        return text:find(line, 1, true) and text
      end)
    end
    stage:create "live"
    stage:doom "fine"
    stage:doom "held-one"
    shows 'finlua_attempts_total{key="example.com/k",outcome="waiting"} 1\n'
    shows 'finlua_held_objects{key="example.com/k"} 1\n'
    shows 'finlua_keys_abandoned_total{key="example.com/k"} 1\n'
    stage:save("main.lua", "not lua")
    shows 'finlua_reloads_total{result="refused"} 1\n'
    local text = shows "finlua_scripts_refused 1\n"
    contains(text, 'finlua_keys_added_total{key="example.com/k"} 1\n')
    contains(text, 'finlua_attempt_duration_seconds_count{key="example.com/k"} 3\n')
    contains(text, 'finlua_watch_up{key="example.com/k",resource="configmaps"} 1\n')
    contains(text, 'finlua_api_requests_total{method="PATCH",code="200"}')
    support.lacks(text, "held-one")
    local has_no_sample_here = {
      finlua_rival_engine = true,
      finlua_ownerless_key = true,
      finlua_tombstones = true,
      finlua_tombstones_overdue = true,
      finlua_orphans = true,
      finlua_inventory_failed = true,
    }
    for name in support.read("examples/monitoring/alerts.yaml"):gmatch "finlua_[%l_]+" do
      contains(text, (has_no_sample_here[name] and "\n# TYPE " or "\n") .. name)
    end

    -- The dashboard's queries parse, and name only metrics and labels that are served.
    local queries = {}
    for _, panel in
      ipairs(require("finlua.json").decode(support.read "examples/monitoring/dashboard.json").panels)
    do
      for _, target in ipairs(panel.targets) do
        local name, filter = target.expr:match "(finlua_[%l_]+)(%b{})"
        local served = text:match("\n(" .. name .. "[{ ][^\n]*)")
        assert(served or has_no_sample_here[name] and text:find("# TYPE " .. name .. " "), name)
        for label in (filter:gsub('".-"', "") .. (target.expr:match "by (%b())" or "")):gmatch "%l+" do
          assert(
            label == "job" or not served or served:find(label .. '="'),
            name .. " has no label " .. label
          )
        end
        table.insert(
          queries,
          { record = "q" .. #queries, expr = target.expr:gsub("%$__rate_interval", "1m") }
        )
      end
    end
    local file =
      require("finlua.json").encode { groups = { { name = "dashboard", rules = queries } } }
    contains(
      support.run("promtool", { "check", "rules", support.file("rules", file) }).stdout,
      "SUCCESS: 27 rules"
    )
    assert.equal(0, support.run("promtool", { "check", "metrics" }, { stdin = text }).status)
    local rules =
      support.run("promtool", { "test", "rules", "examples/monitoring/alerts_test.yaml" })
    assert.equal(0, rules.status, rules.stdout .. rules.stderr)
  end)

  it("is not ready while its watch is down, and slow or huge requests harm nothing", function()
    local proxy = cluster.proxy()
    local engine = stage:start(nil, proxy.kubeconfig, "--listen", "localhost:0")
    local port, open, connected = tonumber(engine:log():match "listening on port (%d+)"), {}, 0
    for i = 1, 300 do
      local socket = proxy.track(uv.new_tcp())
      socket:connect("127.0.0.1", port, function()
        connected, open[socket] = connected + 1, true
        socket:read_start(function(_, data)
          open[socket] = data and true or nil
        end)
        socket:write("GET /metrics HTTP/1.1\r\nX: " .. ("x"):rep(i % 100 == 0 and 1e6 or 1))
      end)
    end
    eventually(function() -- they never fall idle, so only newcomers can have pushed them out
      local left = 0
      Stage.pass(0.2)
      for socket in pairs(open) do
        left = left + 1
        socket:write "x"
      end
      return connected == 300 and left <= 64
    end)
    assert.same(
      { 200, 200, 404 },
      { get(engine, "/readyz").status, get(engine, "/healthz").status, get(engine, "/").status }
    )

    function proxy.intercept(request)
      request:reply(500, cluster.status(500, "InternalError"), cluster.JSON)
      return true
    end
    proxy.watches()[1]:reset()
    eventually(function()
      return get(engine, "/readyz").body == "example.com/k is not watching configmaps\n"
    end)
    assert.same({ 503, 200 }, { get(engine, "/readyz").status, get(engine, "/healthz").status })
    proxy.intercept = nil
    eventually(function()
      return get(engine, "/readyz").status == 200
    end)
    contains(run(nil, nil, "--listen", "127.0.0.1:" .. port).stderr, "Address already in use")
  end)

  it("is not ready while it waits out a Retry-After to renew its watch", function()
    local proxy = cluster.proxy()
    function proxy.intercept(request)
      if cluster.is_about_leases(request) then
        return false
      elseif request.query.watch and #proxy.watches() == 1 then
        request.client:write "HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n"
      elseif request.query.watch then
        request:reply(429, cluster.status(429, "TooManyRequests"), { ["Retry-After"] = "120" })
      end
      return request.query.watch
    end
    local engine = stage:start(nil, proxy.kubeconfig, "--listen", "127.0.0.1:0")
    Stage.pass(1.5) -- a watch that ends at once counts as a failure
    assert.equal(200, get(engine, "/readyz").status)
    proxy.watches()[1]:reset()
    eventually(function()
      Stage.pass(0.1)
      return #proxy.watches() == 2 and get(engine, "/readyz").status == 503
    end)
  end)

  it("--log-format json writes one object a line", function()
    stage:doom "a"
    local result = run(
      { body = [[print 'a "quote" \\ \n\255' return false]] },
      nil,
      "--log-format",
      "json",
      "--once",
      "--timeout",
      "1"
    )
    local messages = {}
    for line in result.stderr:gmatch "[^\n]+" do
      local entry = json.decode(line)
      messages[entry.message] = entry.key or entry.level
    end
    assert.same(
      { K, "error" },
      { messages[ [[a "quote" \ \n\xff]] ], messages["example.com/k still holds 1 object"] }
    )
  end)

  it("adds no key that it could not remove, names the rule, and goes on once it has it", function()
    local function grant(...)
      cluster.grant(
        "carol",
        stage.namespace,
        { { apiGroups = { "" }, resources = { "configmaps" }, verbs = { ... } } }
      )
    end
    grant("list", "watch", "patch")
    stage:create "a"
    local extra = 'uses = { { resource = "pods/eviction", verbs = { "create" } } }'
    local engine =
      stage:start({ extra = extra }, cluster.config(nil, { token = cluster.token "carol" }))
    engine:logs(
      'not added until the engine has the rule {apiGroups: [""], resources: ["configmaps"], verbs: ["get"]} in namespace '
        .. stage.namespace
    )
    engine:logs 'lacks what the script uses: {apiGroups: [""], resources: ["pods/eviction"], verbs: ["create"]}'
    assert.same({}, stage:keys "a")
    grant "get"
    stage:has_keys("a", { K })

    cluster.admin
      .resource("rolebindings")
      :namespace(stage.namespace)
      :delete_collection { all = true }
    eventually(function()
      stage:create(cluster.unique "later")
      return engine:log():find '"watch", "patch"%]}'
    end)
  end)

  it("reads a --set-file again when it changes, and tries held objects at once", function()
    local path = support.file("token", "stale\n")
    local engine = stage:start(
      { extra = "retry = { min = 600 }", body = 'return finlua.config.token == "fresh"' },
      nil,
      "--set-file",
      "token=" .. path
    )
    stage:doom "a"
    engine:logs "attempt 1 failed"
    support.write(path, "fresh\n")
    stage:is_gone "a"
  end)
end)
