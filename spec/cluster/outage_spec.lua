-- The API server goes away and comes back, perhaps with older data. Each test has its own.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

local K = Stage.KEY

cluster.suite(describe, pending)("work goes on", function()
  local control

  before_each(function()
    control = cluster.own()
  end)
  after_each(support.cleanup)

  it("after the API server restarts, without repeating a cleanup", function()
    local stage = Stage.new()
    stage.service:hold()
    local engine = stage:start { extra = "retry = { min = 600 }", body = Stage.PATIENT.body }
    stage:create("later", { K })
    stage:doom "during"
    stage.service:request(1)
    control "stop"
    stage.service.requests[1]:reply(204)
    stage.service:answer(204)
    engine:logs "cannot remove the key after cleanup"
    control "start"
    stage.objects:delete "later"
    stage:is_empty()
    stage:catch_up()
    assert.equal(2, #stage.service.requests)
  end)

  it(
    "after etcd is restored, whether its version is behind the engine's or has passed it",
    function()
      local function version(stage)
        return tonumber(stage.objects:list({ limit = 1 }):get_resource_version())
      end
      local behind, past = Stage.new(), Stage.new()
      local stages = { behind, past }
      for _, stage in ipairs(stages) do
        stage:doom "released"
        stage:create("revived", { K })
        stage:create "unkeyed"
        stage.relay = cluster.relay()
      end
      control "snapshot"

      for _, stage in ipairs(stages) do
        stage:start(Stage.PATIENT, stage.relay.kubeconfig)
        stage:is_gone "released"
        stage:has_keys("unkeyed", { K })
        stage.service:hold()
        stage.objects:delete "revived"
        stage.attempt = stage.service:request(2)
        stage.service:answer(204)
      end
      for i = 1, 200 do
        behind:create("lost" .. i, nil, { metadata = {} })
      end
      behind:catch_up()
      past:catch_up()
      local reached = version(past)
      behind.relay.is_closed, past.relay.is_closed = true, true
      control "restore"
      control "start"

      for _, stage in ipairs(stages) do
        assert.same({ { K }, {} }, { stage:keys "released", stage:keys "unkeyed" })
        assert.equal(stage == behind, version(stage) < reached)
        stage.relay.is_closed = false
        stage:is_gone "released"
        stage:has_keys("unkeyed", { K })
        support.eventually(function()
          return stage.attempt:is_abandoned()
        end)
        assert.same({ { K }, 3 }, { stage:keys "revived", #stage.service.requests })
        assert.equal("/released", stage.service.requests[3].path)
        stage.objects:delete "revived"
        stage:is_gone "revived"
        assert.equal(4, #stage.service.requests)

        while version(stage) <= reached do
          stage:create(cluster.unique "new", nil, { metadata = {} })
        end
      end
    end
  )
end)
