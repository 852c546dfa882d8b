local testing = require "finlua.testing"

describe("the load balancer job", function()
  local t, maps, map

  local function annotate(name, value)
    maps:patch("a", { metadata = { annotations = { [name] = value } } })
  end

  before_each(function()
    local config = { resource = "configmaps", url = "https://lb.example.com" }
    t = testing.new { scripts = "examples/jobs/movable.lua", config = config }
    map = t:create "{ apiVersion: v1, kind: ConfigMap, metadata: { name: a } }"
    maps = t.kube.resource("configmaps"):namespace "default"
  end)

  it("keeps the balancer of an object that is deleted for a move", function()
    annotate("clusterctl.cluster.x-k8s.io/delete-for-move", "")
    t:delete(map)
    t:assert_released(map)
  end)

  it("waits while an object is paused, and cleans up once it is not", function()
    annotate("cluster.x-k8s.io/paused", "")
    t:delete(map)
    t:assert_waiting(map)
    annotate("cluster.x-k8s.io/paused", require("finlua").null)
    t:reply { method = "DELETE", url = "/balancers/default.a", status = 204 }
    t:advance(10)
    t:assert_released(map)
  end)
end)
