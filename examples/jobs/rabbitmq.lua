-- Deletes a queue once it is empty and unused, with credentials from its own namespace.
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"

finlua.register("example.com/queue", {
  resource = "queues.rabbitmq.example.com",
  all = true,
  uses = { { resource = "secrets", verbs = { "get" } } },
  finalize = function(queue)
    local secret = kube.secret(queue:get_namespace(), queue.spec.secretName)
    local path = http.escape(queue.spec.vhost or "/") .. "/" .. http.escape(queue.spec.name)
    local response = http.delete(finlua.config.rabbitmq_url .. "/api/queues/" .. path, {
      query = { ["if-empty"] = true, ["if-unused"] = true },
      basic = { username = secret.username, password = secret.password },
      expect = { 204, 400, 404 },
    })
    if response.status == 400 then
      return finlua.wait(30, "the queue is busy: " .. response.json().reason)
    end
    return true
  end,
})
