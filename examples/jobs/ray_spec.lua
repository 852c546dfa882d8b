local testing = require "finlua.testing"

describe("the Ray job", function()
  local t, cluster, jobs

  local function end_job(how)
    t.kube.resource("pods"):namespace("ml"):patch("head", '{ "metadata": { "finalizers": null } }')
    t:advance(2)
    local status = { conditions = { { type = how, status = "True", message = "Redis is down" } } }
    jobs:patch(jobs:list()[1]:get_name(), { status = status }, { subresource = "status" })
    t:advance(2)
  end

  before_each(function()
    t = testing.new { scripts = "examples/jobs/ray.lua", config = { cleanup_image = "cleanup" } }
    jobs = t.kube.resource("jobs"):namespace "finlua"
    cluster = t:create [[
{ apiVersion: ray.example.com/v1, kind: RayCluster, metadata: { name: ray, namespace: ml } }
---
apiVersion: v1
kind: Pod
metadata: { name: head, namespace: ml, labels: { ray.io/cluster: ray }, finalizers: [example.com/slow] }
]]
    t:delete(cluster)
  end)

  it("starts the Job only once the Pods are gone", function()
    t:assert_waiting(cluster, { message = "Pod ml/head is still being deleted" })
    assert.equal(0, #jobs:list())
    end_job "Complete"
    t:assert_released(cluster)
    t:assert_covered()
  end)

  it("gives up after five minutes", function()
    end_job "Failed"
    t:advance(295)
    t:assert_failed(cluster, { message = "failed: Redis is down" })
    t:advance(2)
    t:assert_released(cluster, { message = "gave up" })
  end)
end)
