-- Takes a last snapshot of a volume, waits for it however long that takes, and then deletes the volume.
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"

finlua.register("example.com/volume", {
  resource = "volumes.storage.example.com",
  all = true,
  protects = {
    secrets = function(volume)
      return { volume.spec.secretName }
    end,
  },
  finalize = function(volume, ctx)
    local token = kube.secret(volume:get_namespace(), volume.spec.secretName).token
    local url = finlua.config.api .. "/volumes/" .. http.escape(ctx.id)
    local id = ctx:step("snapshot", function(step)
      local headers = { ["Idempotency-Key"] = step.id }
      local response = http.post(url .. "/snapshots", { bearer = token, headers = headers })
      return response.json().id
    end)
    ctx:step("snapshot is ready", function()
      local response = http.get(url .. "/snapshots/" .. http.escape(id), { bearer = token })
      local state = response.json().state
      if state ~= "done" then
        return finlua.wait(30, "the snapshot is " .. state)
      end
      return true
    end)
    http.delete(url, { bearer = token, expect = { 204, 404 } })
    return true
  end,
})
