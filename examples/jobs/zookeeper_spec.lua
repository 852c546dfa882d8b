local testing = require "finlua.testing"

describe("the ZooKeeper job", function()
  local t, cluster, ours, other

  before_each(function()
    t = testing.new { scripts = "examples/jobs/zookeeper.lua" }
    cluster, ours, other = t:create [[
apiVersion: zookeeper.example.com/v1
kind: ZookeeperCluster
metadata: { name: zk, namespace: db, uid: uid-1, finalizers: [cleanUpZookeeperPVC] }
spec: { persistence: { reclaimPolicy: Delete } }
---
{ apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: a, namespace: db, labels: { uid: uid-1 } } }
---
{ apiVersion: v1, kind: PersistentVolumeClaim, metadata: { name: b, namespace: db, labels: { uid: uid-2 } } }
]]
  end)

  it("deletes its own claims, and releases the old key too", function()
    t:delete(cluster)
    assert.is_nil(t:get(cluster))
    assert.is_nil(t:get(ours))
    assert.truthy(t:get(other))
    t:assert_covered()
  end)

  it("keeps the claims, and strands no key, once the policy is turned off", function()
    local retain = { spec = { persistence = { reclaimPolicy = "Retain" } } }
    t.kube.resource("zookeeperclusters"):namespace("db"):patch("zk", retain)
    t:delete(cluster)
    assert.is_nil(t:get(cluster))
    assert.truthy(t:get(ours))
  end)

  it("holds the key when a delete is refused", function()
    t:refuse { resource = "pvc", verb = "delete" }
    t:delete(cluster)
    t:assert_failed(cluster, { message = "delete persistentvolumeclaims a in db" })
  end)
end)
