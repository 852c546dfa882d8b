-- The other ways in which Kubernetes deletes, with its own controllers at work.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

local K, eventually = Stage.KEY, support.eventually
local CONTAINERS = { { name = "c", image = "none" } }

cluster.suite(describe, pending)("the key holds until its cleanup", function()
  after_each(support.cleanup)

  it("beside the garbage collector's, in a foreground and an orphan deletion", function()
    local stage = Stage.new()
    cluster.controllers "garbagecollector"
    stage.service:hold()
    stage:start(Stage.PATIENT)
    local function family(name)
      local owner = { apiVersion = "v1", kind = "ConfigMap", name = name, blockOwnerDeletion = true }
      owner.uid = stage:create(name, { K }):get_uid()
      stage:create(name .. "-child", { K }, { metadata = { ownerReferences = { owner } } })
    end
    local function finish(name)
      eventually(function()
        return stage.service:matching(function(request)
          return request.path == "/" .. name
        end)[1]
      end, 90):reply(204)
    end
    family "ours-first"
    family "ours-last"
    family "orphaning"
    stage.objects:delete("ours-first", { propagation = "Foreground" })
    stage.objects:delete("ours-last", { propagation = "Foreground" })
    stage.objects:delete("orphaning", { propagation = "Orphan" })

    finish "ours-first"
    stage:has_keys("ours-first", { "foregroundDeletion" })
    finish "ours-first-child"
    stage:is_gone "ours-first"

    finish "ours-last-child"
    stage:has_keys("ours-last", { K })
    finish "ours-last"
    stage:is_gone "ours-last"

    stage:has_keys("orphaning", { K })
    finish "orphaning"
    stage:is_gone "orphaning"
    stage:catch_up()
    local orphan = stage.objects:get "orphaning-child"
    assert.same({ { K }, false, {}, 5 }, {
      orphan:get_finalizers(),
      orphan:is_deleting(),
      orphan:get_owner_references(),
      #stage.service.requests,
    })
  end)

  it("on a Pod, whether its grace period ends before the cleanup or after", function()
    local stage = Stage.new "pods"
    stage.service:hold()
    local engine = stage:start(Stage.PATIENT)
    local function pod(name)
      stage:create(name, nil, { spec = { nodeName = "n", containers = CONTAINERS } })
      stage:has_keys(name, { K })
    end
    pod "slow"
    stage.objects:delete("slow", { grace_period = 3600 })
    stage.service:request(1):reply(204)
    stage:has_keys("slow", {})
    stage.objects:patch("slow", { metadata = { annotations = { still = "stopping" } } })

    pod "quick"
    stage.objects:delete("quick", { grace_period = 3600 })
    stage.service:request(2)
    stage.objects:delete("quick", { grace_period = 0 })
    pod "marker"
    assert.same({ {}, { K } }, { stage:keys "slow", stage:keys "quick" })
    stage.service.requests[2]:reply(204)
    stage:is_gone "quick"
    assert.equal(2, #stage.service.requests)
    support.lacks(engine:log(), "cannot add")
  end)

  it("on everything in a namespace that is deleted, and on the namespace", function()
    local stage, namespaces = Stage.new(), cluster.admin.resource "namespaces"
    local audit = stage:audit()
    local own = "example.com/namespace"
    cluster.controllers "namespace"
    stage:save("namespace.lua", {
      key = own,
      resource = "namespaces",
      select = ('selector = "doomed=%s"'):format(stage.namespace),
      body = 'return not kube.resource("cm"):namespace(obj:get_name()):get "held" or finlua.wait(0.2)',
    })
    stage:start { extra = "retry = { max = 0.5 }" }
    namespaces:patch(stage.namespace, { metadata = { labels = { doomed = stage.namespace } } })
    for i = 1, 30 do
      stage:create(i == 1 and "held" or "o" .. i, { K })
    end
    eventually(function()
      return namespaces:get(stage.namespace):has_finalizer(own)
    end)
    function audit.intercept(request)
      if request.path == "/held" then
        request:reply(503)
        return true
      end
    end

    namespaces:delete(stage.namespace)
    eventually(function()
      return audit.cleaned == 29 and #stage.objects:list() == 1
    end, 120)
    assert.same(
      { { K }, { own } },
      { stage:keys "held", namespaces:get(stage.namespace):get_finalizers() }
    )
    audit.intercept = nil
    eventually(function()
      Stage.pass(0.1)
      return not namespaces:get(stage.namespace)
    end, 120)
    assert.same({ 30, 0, {} }, { audit.cleaned, audit.repeated, audit.untimely })
  end)
end)
