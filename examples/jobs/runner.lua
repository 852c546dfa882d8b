-- Deregisters a GitHub Actions runner, and only then deletes its Pod and Secret.
local crypto = require "finlua.crypto"
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"
local time = require "finlua.time"

local config = finlua.config
local tokens = finlua.cache()

-- Returns a token, and the seconds for which to cache it.
local function log_in()
  local claims = { iss = config.app_id, iat = time.now() - 60, exp = time.now() + 540 }
  local jwt = crypto.jwt(claims, { algorithm = "RS256", key = config.app_key })
  local url = config.github_url .. "/app/installations/" .. config.installation .. "/access_tokens"
  local response = http.post(url, { bearer = jwt, proxy = config.proxy })
  return response.json().token, 1800
end

local function deregister(id)
  local runners = ("%s/orgs/%s/actions/runners"):format(config.github_url, config.org)
  local token = tokens:get("app", log_in)
  local response = http.delete(("%s/%d"):format(runners, id), {
    bearer = token,
    proxy = config.proxy,
    expect = { 204, 404, 422 },
  })
  if response.status == 422 then
    return finlua.wait(30, "the runner is at work")
  end
  if response.status == 404 then
    -- GitHub also answers 404 for what the app may not see. In that case this request raises.
    http.get(runners, { bearer = token, proxy = config.proxy, expect = 200 })
  end
  return true
end

finlua.register("example.com/runner-registration", {
  resource = "runners.actions.example.com",
  all = true,
  aliases = { "example.com/runner-pod" },
  uses = {
    { resource = "pods", verbs = { "get", "delete" } },
    { resource = "secrets", verbs = { "get", "delete" } },
  },
  finalize = function(runner, ctx)
    ctx:step("deregister", function()
      local id = runner.status and runner.status.runnerId -- only the operator can write the status
      if not id then
        return true -- it was never registered
      end
      return deregister(id)
    end)
    for _, resource in ipairs { "pods", "secrets" } do
      local client = kube.metadata(resource):namespace(runner:get_namespace())
      local found = client:get(runner:get_name())
      if found and found:is_owned_by(runner) then
        client:delete_and_wait(found)
      end
    end
    return true
  end,
})
