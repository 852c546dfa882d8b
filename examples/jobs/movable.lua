-- Deletes a load balancer, unless its object is only moving to another cluster. A mover such as
-- `clusterctl move` pauses each object, copies it, strips its keys and deletes it.
local finlua = require "finlua"
local http = require "finlua.http"

local PAUSED = "cluster.x-k8s.io/paused"
local MOVING = "clusterctl.cluster.x-k8s.io/delete-for-move"

finlua.register("example.com/load-balancer", {
  resource = finlua.config.resource,
  -- Without this, the engine would put the key back after the mover has stripped it.
  when = function(obj)
    local annotations = obj:get_annotations()
    return not annotations[PAUSED] and not annotations[MOVING]
  end,
  finalize = function(obj)
    local annotations = obj:get_annotations()
    if annotations[MOVING] then
      return finlua.retained "it is moving to another cluster"
    end
    if annotations[PAUSED] then
      return finlua.wait(10, "it is paused")
    end
    local name = http.escape(obj:get_namespace() .. "." .. obj:get_name())
    http.delete(finlua.config.url .. "/balancers/" .. name, { expect = { 204, 404 } })
    return true
  end,
})
