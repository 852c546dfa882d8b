local testing = require "finlua.testing"

describe("the RabbitMQ job", function()
  it("waits while the queue is busy, and then deletes it", function()
    local t = testing.new {
      scripts = "examples/jobs/rabbitmq.lua",
      config = { rabbitmq_url = "https://mq.example.com" },
    }
    local queue = t:create [[
apiVersion: rabbitmq.example.com/v1
kind: Queue
metadata: { name: orders, namespace: shop }
spec: { name: new orders, secretName: mq }
---
{ apiVersion: v1, kind: Secret, metadata: { name: mq, namespace: shop }, stringData: { username: u, password: p } }
]]
    local url = "/api/queues/%2F/new%20orders"
    t:reply { method = "GET", url = url, json = { messages = 3, consumers = 0 }, times = 2 }
    t:reply { method = "GET", url = url, json = { messages = 0, consumers = 0, type = "classic" } }
    t:reply { method = "DELETE", url = url .. "?if-empty=true&if-unused=true", status = 204 }
    t:delete_namespace "shop"
    t:assert_waiting(queue, { message = "3 messages, 0 consumers" })
    t:advance(60)
    t:assert_released(queue, { attempts = 3 })
    t:assert_covered()
    assert.equal("Basic dTpw", t.requests[1].headers.authorization)
  end)
end)
