local Installation = require "spec.support.installation"
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, contains, eventually = Stage.KEY, support.contains, support.eventually

cluster.suite(describe, pending)("finlua uninstall", function()
  local stage

  local function spawn(kubeconfig, ...)
    local args = {
      "uninstall",
      stage.folder,
      "--kubeconfig",
      kubeconfig or cluster.kubeconfig,
      "-n",
      stage.namespace,
      ...,
    }
    return support.spawn(support.program, args)
  end

  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  it(
    "previews; then takes off keys, aliases and protections, which a standby does not put back",
    function()
      local secrets = cluster.admin.resource("secrets"):namespace(stage.namespace)
      local extra =
        'aliases = { "example.com/old" }, protects = { secrets = function(obj) return { obj:get_name() } end }'
      local leader = stage:start({ extra = extra }, nil, "--leader-elect", "--qps=50")
      local standby = stage:launch(nil, "--leader-elect")
      for _, name in ipairs { "a", "b" } do
        secrets:create { metadata = { name = name } }
        stage:create(name, { "example.com/old", Stage.FOREIGN })
        eventually(function()
          return secrets:get(name):has_finalizer("protected." .. K) and #stage:keys(name) == 3
        end)
      end
      secrets:delete "b"
      local preview = spawn(nil, "-o", "json"):wait()
      assert.same({
        { key = K, live = 2, deleting = 0, tombstones = 0, held = {} },
        {
          tombstones = 0,
          key = "protected." .. K,
          live = 1,
          deleting = 1,
          held = { "Secret " .. stage.namespace .. "/b" },
        },
      }, json.decode(preview.stdout).keys)
      assert.equal(3, #stage:keys "a")

      local result = spawn(nil, "--yes"):wait()
      assert.equal(0, result.status, result.stderr)
      leader.stop()
      standby:logs "] watching"
      standby:logs "has stopped the adding of the key"
      stage:create "unkeyed"
      stage.objects:delete "unkeyed"
      stage:doom "late"
      stage:is_gone "late"
      assert.same({ { Stage.FOREIGN }, {} }, { stage:keys "a", secrets:get("a"):get_finalizers() })
      assert.is_nil(secrets:get "b")
      support.lacks(standby:log(), "lost")
    end
  )

  it("ends with 1 while a deletion is held, strips nothing, and its stop expires", function()
    local engine = stage:start { body = "return finlua.wait(600)" }
    stage:doom "held"
    stage:create "live"
    stage:has_keys("live", { K })
    local result = spawn(nil, "--yes", "--timeout=1"):wait()
    assert.equal(1, result.status)
    contains(result.stderr, "still holds 1 deleted object: ConfigMap " .. stage.namespace .. "/held")
    assert.same({ { K }, { K } }, { stage:keys "held", stage:keys "live" })
    stage:create "new"
    engine:logs("has expired", 1, 60)
    stage:has_keys("new", { K })
  end)

  it("leaves the key on an object that is deleted just before the write", function()
    local proxy = cluster.proxy()
    stage:save "main.lua"
    stage:create("a", { K })
    function proxy.intercept(request)
      if request.method == "PATCH" and request.path:find "/a$" then
        stage.objects:delete "a"
      end
    end
    assert.equal(1, spawn(proxy.kubeconfig, "--yes", "--timeout=2"):wait().status)
    assert.same({ 1, { K } }, { #proxy.patches(), stage:keys "a" })
  end)

  it("says so when an engine that does not read the stop puts the key back", function()
    local home = cluster.namespace() -- where it may not write the Lease by which it would be found
    cluster.let_read_pauses("alice", home)
    cluster.grant(
      "alice",
      stage.namespace,
      { { apiGroups = { "" }, resources = { "configmaps" }, verbs = { "*" } } }
    )
    stage:start(nil, cluster.config(nil, { token = cluster.token "alice" }), "--own-namespace", home)
    stage:catch_up()
    local result = spawn(nil, "--yes"):wait()
    assert.equal(1, result.status)
    contains(result.stderr, "keeps getting " .. K)
  end)

  local with_policies = cluster.since(34, it, pending)

  local function keys_at_creation()
    local probe = { metadata = { name = "probe", labels = { managed = "yes" } } }
    local ok, obj = pcall(stage.objects.create, stage.objects, probe, { dry_run = true })
    return ok and table.concat(obj:get_finalizers(), " ")
  end

  local function new_objects_get(keys, seconds)
    eventually(function()
      return keys_at_creation() == keys
    end, seconds)
  end

  with_policies("refuses while an admission policy that it cannot stop adds the key", function()
    local home, key = cluster.namespace(), "example.com/" .. cluster.unique "k"
    stage:save("main.lua", { key = key })
    stage:create("a", { key })
    cluster.install(
      support.program,
      home,
      { stage.folder, "--admission-policy", "-n", stage.namespace }
    )
    local bindings = cluster.admin.resource "mutatingadmissionpolicybindings"
    bindings:patch("1.e." .. home, { spec = { paramRef = json.null } }) -- as 0.2 printed it
    local result = spawn(nil, "--yes"):wait()
    assert.same({ 1, { key } }, { result.status, stage:keys "a" })
    contains(result.stderr, "kubectl delete mutatingadmissionpolicybinding 1.e." .. home)
  end)

  with_policies(
    "stops the admission policy, which works again once an engine adds the key",
    function()
      stage:save "main.lua"
      local installation = Installation.new(stage, "--admission-policy", "-n", stage.namespace)
      new_objects_get(K, 90)
      local engine = installation:launch()
      installation:announces "v1 "
      assert.equal(K, keys_at_creation())
      stage:create "a"
      local result = spawn(nil, "--yes"):wait()
      assert.same({ 0, {}, "" }, { result.status, stage:keys "a", keys_at_creation() })
      engine.stop()
      installation:launch()
      new_objects_get(K, 60)
    end
  )
end)
