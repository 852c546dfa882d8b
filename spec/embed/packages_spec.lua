-- The Go and Python packages, as ./dev has installed them outside the checkout, and the host on PostgreSQL.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local databases = require "spec.support.databases"
local json = require "finlua.json"
local support = require "spec.support.init"
local uv = require "luv"

local EXAMPLES, KEY = uv.cwd() .. "/examples/embed/", "example.com/dns-record"
local GO_HOST, VENV = os.getenv "FINLUA_TEST_GO_HOST", os.getenv "FINLUA_TEST_VENV"

-- 200 objects go through a step and a second call, two at a time. One call hangs until the host's
-- timeout cancels it, and nothing is released until the script is edited.
local function cleans_up_200(start, has_key)
  local stage = Stage.new "services"
  local function script(ending)
    local body = [[
      local url = finlua.config.dns_url .. "/" .. obj:get_name()
      ctx:step("first", function() return http.post(url).status end)
      http.delete(url) ]]
    return stage:script {
      key = KEY,
      select = 'selector = "dns=managed"',
      extra = "concurrency = 2",
      body = body .. ending,
    }
  end
  local posts, open, most, hung = {}, {}, 0, nil
  stage.service:answer(function(request)
    local count = 1
    for other in pairs(open) do
      count = count + (other:is_abandoned() and 0 or 1)
    end
    open[request], most = true, math.max(most, count)
    posts[request.path] = (posts[request.path] or 0) + (request.method == "POST" and 1 or 0)
    if request.method == "DELETE" and not hung then
      hung = request
      return
    end
    local timer = uv.new_timer()
    timer:start(2, 0, function()
      timer:close()
      open[request] = nil
      request:reply(204)
    end)
  end)

  local host = start(stage, stage:save("main.lua", script 'return finlua.wait(2, "an edit")'))
  support.recent_log = function()
    return host:log()
  end
  for i = 1, 200 do
    stage:create("s" .. i, nil, {
      metadata = { labels = { dns = "managed" } },
      spec = { type = "ExternalName", externalName = "example.com" },
    })
  end
  for i = 1, 200 do
    support.eventually(function()
      return stage.objects:get("s" .. i):has_finalizer(has_key)
    end, 120)
    stage.objects:delete("s" .. i)
  end
  support.eventually(function()
    return hung and hung:is_abandoned() and host:log():find "an edit"
  end, 120)
  assert.equal(200, #stage.objects:list())
  stage:save("main.lua", script "return true")
  stage:is_empty(240)

  assert.equal(2, most)
  for i = 1, 200 do
    assert.equal(1, posts["/s" .. i], "s" .. i)
  end
  host:signal "sigterm"
  assert.equal(0, host:wait().status, host:log():sub(-3000))
end

describe("the packages #installed", function()
  after_each(support.cleanup)

  local with_go = GO_HOST and cluster.suite(it, pending) or pending
  with_go("give a controller-runtime operator with 16 workers one engine", function()
    cleans_up_200(function(stage, path)
      return support.spawn(GO_HOST, {
        "-kubeconfig",
        cluster.kubeconfig,
        "-namespace",
        stage.namespace,
        "-script",
        path,
        "-dns-url",
        stage.service.url,
        "-timeout=10s",
      }, { env = { LD_LIBRARY_PATH = support.build .. "/prefix/lib" } })
    end, KEY)
  end)

  local with_kopf = VENV and cluster.suite(it, pending) or pending
  with_kopf("give a kopf operator one engine", function()
    cleans_up_200(function(stage, path)
      local program = support.file("with_kopf.py", support.read(EXAMPLES .. "with_kopf.py"))
      return support.spawn(
        VENV .. "/bin/kopf",
        { "run", "--standalone", "-n", stage.namespace, program },
        {
          cwd = cluster.dir,
          env = {
            KUBECONFIG = cluster.kubeconfig,
            SCRIPT = path,
            DNS_URL = stage.service.url,
            TIMEOUT = 10,
            PYTHONDONTWRITEBYTECODE = 1,
          },
        }
      )
    end, "kopf.zalando.org/KopfFinalizerMarker")
  end)

  local with_python = VENV and it or pending
  with_python("give a script a Python function", function()
    local result = support.run(VENV .. "/bin/python", { EXAMPLES .. "host.py", "shop", "other" })
    assert.equal(0, result.status, result.stderr)
    local first, second = result.stdout:match "(.-)\n(.-)\n"
    assert.equal("12", json.decode(first).object.data.balance)
    support.contains(json.decode(second).keys["example.com/account"].message, "KeyError('other')")
  end)

  databases.or_pending(it, pending)("have a C host whose rows are in PostgreSQL", function()
    local run = require "spec.support.postgres_host"()
    run(2000)
    run(2000, "all")
  end)
end)
