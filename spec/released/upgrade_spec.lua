-- What users wrote and stored with each release works with today's finlua. The releases' example
-- hosts are in spec/embed/hosts_spec.lua.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local releases = require "spec.support.releases"
local support = require "spec.support.init"

local K, F, eventually = Stage.KEY, Stage.FOREIGN, support.eventually

local JOB = {
  extra = 'uses = { { resource = "jobs.batch", verbs = { "get", "create" } } }',
  body = [[
    local pod = { containers = { { name = "c", image = "i" } } }
    kube.run_job(obj, { spec = { template = { spec = pod } } }, { poll = 0.2 })
    return true]],
}

local function describe_scripts(release)
  -- The same command gives the same output, run in the release's own tree.
  local function agree(args)
    local old = support.run(release.program, args, { cwd = release.source })
    local new = support.finlua(args, { cwd = release.source })
    assert.same({ 0, 0 }, { old.status, new.status }, new.stderr)
    return json.decode(old.stdout), json.decode(new.stdout)
  end

  it("its examples pass their own specs", function()
    local env = { LUA_CPATH = support.build .. "/lua/?.so;;", FINLUA_TEST_BUILD = support.build }
    local result = support.run(
      support.build .. "/spec/lua",
      { arg[0], "examples" },
      { cwd = release.source, env = env }
    )
    assert.equal(0, result.status, result.stdout)
    assert.matches("[1-9]%d+ successes / 0 failures / 0 errors / 0 pending", result.stdout)
  end)

  it("its scripts register the same keys", function()
    for _, path in ipairs { "dependents/scripts", "dns-record.lua", "tutorial/3-wait.lua" } do
      assert.same(agree { "check", "examples/" .. path, "-o", "json" })
    end
  end)

  it("a reply file is answered in the same order", function()
    local replies = support.file(
      "replies.yaml",
      "- { method: GET, status: 500 }\n- { url: /records/*, status: 503, times: 2 }\n- 429\n- 404\n"
    )
    local args = { "try", "examples/dns-record.lua", "-f", "examples/service.yaml" }
    table.move({ "--set=dns_url=http://dns.test", "--reply", replies }, 1, 3, #args + 1, args)
    local old = support.run(release.program, args, { cwd = release.source })
    assert.matches("released +4", old.stdout)
    assert.equal(old.stdout, support.finlua(args, { cwd = release.source }).stdout)
  end)

  it("every function that it exported is still exported", function()
    local today = "\n" .. support.read "spec/embed/symbols.txt"
    for symbol in io.lines(release.source .. "/spec/embed/symbols.txt") do
      support.contains(today, "\n" .. symbol .. "\n")
    end
  end)
end

local function describe_takeover(release)
  local stage, home, kubeconfig

  -- Applies what the release's `manifests` prints. Every engine then runs as that account.
  local function install(script)
    stage, home = Stage.new(), cluster.namespace()
    stage:save("main.lua", script)
    kubeconfig = cluster.install(release.program, home, { stage.folder, "-n", stage.namespace })
  end

  local function launch(program, ...)
    local args = { stage.folder, "--kubeconfig", kubeconfig, "-n", stage.namespace, ... }
    table.move(
      { "--own-namespace", home, "--set", "url=" .. stage.service.url },
      1,
      4,
      #args + 1,
      args
    )
    return support.daemon(args, { program = program })
  end

  it("today's engine takes over its Lease, annotation and Job, with its rights", function()
    install(JOB)
    local jobs = cluster.admin.resource("jobs"):namespace(stage.namespace)
    local old = launch(release.program, "--leader-elect", "--name=e")
    old:logs "watching"
    local new = launch(support.program, "--leader-elect", "--name=e")
    new:logs "standing by"
    stage:doom("a", { K, F })
    eventually(function()
      return stage.objects:get("a"):get_annotations()["finlua." .. K]
    end)
    local job = jobs:list()[1]
    support.contains(
      stage:finlua({ "status", "configmap/a" }).stdout,
      job:get_name() .. " has not finished"
    )

    old.stop()
    new:logs(job:get_name() .. " has not finished")
    stage:catch_up()
    cluster.finish_job(jobs, job:get_name())
    stage:has_keys("a", { F })
    assert.same({}, stage.objects:get("a"):get_annotations())
    assert.same({ 1, 1 }, { #jobs:list(), #cluster.admin.resource("leases"):namespace(home):list() })
    for _, complaint in ipairs { "error", "forbidden", "lacks" } do
      support.lacks(new:log():lower(), complaint)
    end
  end)

  it("today's engine gives its Lease the same name by default", function()
    install {}
    stage:launch(nil, "--leader-elect"):logs "leading"
    local args =
      { stage.folder, "--kubeconfig", cluster.kubeconfig, "-n", stage.namespace, "--leader-elect" }
    support.daemon(args, { program = release.program }):logs "standing by"
  end)

  it("one of its shards and one of today's clean up each object once", function()
    install {}
    local old = launch(release.program, "--shard=0/2")
    local new = launch(support.program, "--shard=1/2")
    for i = 1, 40 do
      stage:doom("a" .. i)
    end
    stage:is_empty()
    old:logs "key released"
    new:logs "key released"
    assert.equal(40, #stage.service.requests)
  end)
end

for _, release in ipairs(releases) do
  describe("after release " .. release.commit .. ",", function()
    after_each(support.cleanup)
    describe_scripts(release)
    cluster.suite(describe, pending)("on a cluster", function()
      describe_takeover(release)
    end)
  end)
end

if #releases == 0 then
  pending "earlier releases (they need the git history)"
end
