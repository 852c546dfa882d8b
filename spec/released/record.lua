-- Runs this checkout's program, and keeps what it stores in spec/released/MAJOR.MINOR, for
-- upgrade_spec.lua. Run it once for each release: ./dev test spec/released/record.lua
-- FINLUA_RELEASE names another checkout, which has been built. For 0.2, exclude the tag "home", and
-- for 0.1 "records" too.
-- luacheck: std +busted
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"
local uv = require "luv"

local TREE = os.getenv "FINLUA_RELEASE" or uv.cwd()
local K, F, eventually = Stage.KEY, Stage.FOREIGN, support.eventually

local FIRST_ID = "11111111-1111-4111-8111-111111111111"

local JOB = {
  extra = 'uses = { { resource = "jobs.batch", verbs = { "get", "create" } } }',
  body = [[
    local pod = { containers = { { name = "c", image = "i" } } }
    kube.run_job(obj, { spec = { template = { spec = pod } } }, { poll = 0.2 })
    return true]],
}

local STEPS = {
  body = [[
    local first = ctx:step("first", function() return http.post(finlua.config.url .. "/first").body end)
    ctx:step("second", function(step)
      http.post(finlua.config.url .. "/second", { query = { id = step.id, first = first } })
      return true
    end)
    return true]],
}

describe("a release stores", function()
  local stage, folder, index

  -- upgrade_spec.lua needs the time and the namespace, to put others in their place.
  local function keep(name, value)
    local text = type(value) == "string" and value or json.encode(value, { indent = 2 }) .. "\n"
    support.write(folder .. "/" .. name, text)
    index[name] = { atMs = os.time() * 1000, namespace = stage.namespace }
  end

  local function here(resource)
    return cluster.admin.resource(resource):namespace(stage.namespace)
  end

  local function command(status, ...)
    local result = stage:finlua { ... }
    assert.equal(status, result.status, result.stdout .. result.stderr)
    return result.stdout
  end

  local function annotated(name, annotation)
    return eventually(function()
      local obj = stage.objects:get(name)
      return obj:get_annotations()[annotation] and obj
    end)
  end

  setup(function()
    support.program = TREE .. "/build/finlua"
    folder = "spec/released/" .. support.finlua({ "--version" }).stdout:match "%d+%.%d+"
    index = {}
    assert(uv.fs_mkdir(folder, tonumber("755", 8)))
  end)
  teardown(function()
    support.write(folder .. "/index.json", json.encode(index, { indent = 2 }) .. "\n")
  end)
  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  it("scripts, their specs and a reply file", function()
    local files = {
      ["replies.yaml"] = "- { method: GET, status: 500 }\n- { url: /records/*, status: 503, times: 2 }\n- 429\n- 404\n",
      [".busted"] = support.read(TREE .. "/.busted"),
    }
    local find = { "examples", "-type", "f", "-regex", [[.*\.\(lua\|yaml\)]] }
    for path in support.run("find", find, { cwd = TREE }).stdout:gmatch "[^\n]+" do
      if not path:find "^examples/embed" and not path:find "^examples/monitoring" then
        files[path] = support.read(TREE .. "/" .. path)
      end
    end
    local runs, cwd = {}, support.folder(files)
    for i, line in ipairs {
      "check examples/dependents/scripts -o json",
      "check examples/dns-record.lua -o json",
      "check examples/tutorial/3-wait.lua -o json",
      "try examples/dns-record.lua -f examples/service.yaml --set=dns_url=http://dns.test --reply replies.yaml",
    } do
      local args = {}
      for word in line:gmatch "%S+" do
        args[#args + 1] = word
      end
      local result = support.finlua(args, { cwd = cwd })
      assert.equal(0, result.status, result.stderr)
      runs[i] = { args = args, stdout = result.stdout }
    end
    keep("examples.json", { files = files, runs = runs })
  end)

  it("a Lease, an annotation and a Job", function()
    stage:start(JOB, nil, "--leader-elect")
    stage:doom("a", { K, F })
    keep("job.json", {
      script = stage:script(JOB),
      object = annotated("a", "finlua." .. K),
      job = here("jobs"):list()[1],
      lease = here("leases"):list()[1],
    })
  end)

  it("objects in shards", function()
    local shards = {}
    for shard = 0, 2 do
      stage:start(
        {},
        nil,
        ("--shard=%d/3"):format(shard),
        "--set=url=" .. stage.service.url .. "/" .. shard
      )
    end
    local uids = {}
    for i = 1, 40 do
      uids["a" .. i] = stage:doom("a" .. i):get_uid()
    end
    stage:is_empty()
    for _, request in ipairs(stage.service.requests) do
      local shard, name = request.path:match "^/(%d)/(.*)"
      shards[uids[name]] = tonumber(shard)
    end
    keep("shards.json", { count = 3, shards = shards })
  end)

  it("a journal #records", function()
    stage.service:answer(function(request)
      request:reply(request.path == "/first" and 200 or 503, "kept")
    end)
    stage:start(STEPS)
    stage:doom("a", { K, F })
    keep("steps.json", {
      script = stage:script(STEPS),
      object = annotated("a", "finlua." .. K),
      id = stage.service:request(2).query.id,
    })
  end)

  it("a pause and marks #records", function()
    local own = "--own-namespace=" .. stage.namespace
    local engine = stage:start({}, nil, "--leader-elect")
    command(0, "pause", K, own, "--reason=a wrong delete")
    engine.stop()
    stage:doom("approved", { K, F })
    command(0, "approve", K, "configmap/approved", own)
    local approved = stage.objects:get "approved"
    stage:doom("retired", { K, F })
    local since, retired = stage.objects:get("retired"):get_resource_version(), nil
    command(0, "retire", K, "cm", "--deleting", "--yes", "--reason=done by hand")
    for event in stage.objects:watch { resource_version = since, timeout = 1 } do
      local obj = event.object
      if obj:get_name() == "retired" and obj:get_annotations()["retired.finlua." .. K] then
        retired = retired or obj -- the mark goes with the key
      end
    end
    keep("pause.json", {
      lease = here("leases"):get "finlua-pauses",
      approved = approved,
      retired = assert(retired),
    })
    here("leases"):delete "finlua-pauses"
  end)

  it("a stop #records", function()
    stage:start({}, nil, "--leader-elect")
    command(0, "uninstall", stage.folder, "--yes", "--own-namespace=" .. stage.namespace)
    keep("stop.json", here("leases"):get "finlua-pauses")
  end)

  it("what a ConfigMap serves #records", function()
    local metadata = { name = "scripts", labels = { scripts = "yes" } }
    stage.objects:create { metadata = metadata, data = { ["main.lua"] = stage:script() } }
    support.daemon {
      "--scripts-from=scripts=yes",
      "--kubeconfig",
      cluster.kubeconfig,
      "-n",
      stage.namespace,
    }
    keep("serves.json", annotated("scripts", "finlua/serves"))
  end)

  it("a tombstone and an adoption #home", function()
    local home = cluster.namespace()
    local own, options = "--own-namespace=" .. home, { extra = "soft_delete = 86400" }
    stage:start(options, nil, own)
    local uid = stage:doom("a", nil, { data = { kept = "whole" } }):get_uid()
    stage:is_gone "a"
    stage:create(
      "copy",
      { K },
      { metadata = { annotations = { ["id.finlua/ConfigMap"] = FIRST_ID } } }
    )
    command(0, "adopt", "cm/copy", "--yes", own)
    local function record(resource, kind)
      return cluster.admin
        .resource(resource)
        :namespace(home)
        :list({ selector = "finlua/record=" .. kind })[1]
    end
    keep("home.json", {
      home = cluster.admin.resource("namespaces"):get(home):get_uid(),
      id = uid,
      tombstone = assert(record("secrets", "tombstone")),
      adoption = assert(record("leases", "adoption")),
      copy = stage.objects:get "copy",
    })
  end)

  it("a record of selection #home", function()
    local options = { extra = 'on_deselect = "finalize", brake = { max = 10, per = 60 }' }
    stage:start(options)
    stage:create "a"
    keep("selection.json", {
      script = stage:script(options),
      object = annotated("a", "selection.finlua." .. K),
    })
  end)

  it("an audit and a sweep's list #records", function()
    local audit = support.folder() .. "/audit"
    stage.service:answer(function(request)
      request:reply(request.path == "/released" and 204 or 503)
    end)
    local engine = stage:start({ extra = "give_up_after = 2" }, nil, "--audit", audit)
    for _, name in ipairs { "released", "lost", "abandoned" } do
      stage:doom(name)
    end
    engine:logs("lost: attempt 1 failed")
    stage:set_keys("lost", {})
    stage:is_empty()
    eventually(function()
      return support.count(support.read(audit), "\n") == 3
    end)
    keep("audit.jsonl", support.read(audit))
    keep("sweep.json", command(1, "sweep", stage.folder, "--from", audit, "-o", "json"))
  end)
end)
