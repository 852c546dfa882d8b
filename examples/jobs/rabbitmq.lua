-- Deletes a queue once it is empty and unused, with credentials from its own namespace.
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"

finlua.register("example.com/queue", {
  resource = "queues.rabbitmq.example.com",
  all = true,
  protects = {
    secrets = function(queue)
      return { queue.spec.secretName }
    end,
  },
  finalize = function(queue)
    local secret = kube.secret(queue:get_namespace(), queue.spec.secretName)
    local basic = { username = secret.username, password = secret.password }
    local path = http.escape(queue.spec.vhost or "/") .. "/" .. http.escape(queue.spec.name)
    local url = finlua.config.rabbitmq_url .. "/api/queues/" .. path
    local found = http.get(url, { basic = basic, expect = { 200, 404 } })
    if found.status == 404 then
      -- A wrong URL gives 404 too. This request raises unless the URL is RabbitMQ's API.
      http.get(finlua.config.rabbitmq_url .. "/api/whoami", { basic = basic })
      return true
    end

    -- The counts are a few seconds old, and only a classic queue checks them again as it goes.
    local state = found.json()
    if state.messages ~= 0 or state.consumers ~= 0 then
      return finlua.wait(30, ("%s messages, %s consumers"):format(state.messages, state.consumers))
    end
    local query
    if state.type == "classic" then
      query = { ["if-empty"] = true, ["if-unused"] = true }
    end
    http.delete(url, { basic = basic, query = query, expect = { 204, 404 } })
    return true
  end,
})
