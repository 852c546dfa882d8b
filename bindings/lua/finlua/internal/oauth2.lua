-- The oauth2 option of finlua.http: the client credentials grant.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@class finlua.OAuth2
---@field token_url string
---@field client_id string
---@field client_secret string
---@field scope? string
---@field parameters? finlua.Parameters More fields of the token request, such as `audience`.
---@field auth? "basic"|"form" Where the client's credentials go; "basic".

local RULES = {
  auth = { "basic", "form" },
  client_id = "text",
  client_secret = "text",
  parameters = "table",
  scope = "text",
  token_url = "text",
}

local tokens = require("finlua.internal.cache").new()

---@alias finlua.Send fun(method: string, url: string, options: finlua.HttpOptions): finlua.Response

---@param send finlua.Send
---@param client finlua.OAuth2
---@param options finlua.HttpOptions
---@return string token
---@return number seconds
local function log_in(send, client, options)
  local form = check.merged(
    client.parameters or {},
    { grant_type = "client_credentials", scope = client.scope }
  )
  local request =
    { form = form, tls = options.tls, proxy = options.proxy, timeout = options.timeout }
  request.headers = { Accept = "application/json" }
  native.mask(client.client_secret)
  if client.auth == "form" then
    form.client_id, form.client_secret = client.client_id, client.client_secret
  else
    local id, secret = native.url_escape(client.client_id), native.url_escape(client.client_secret)
    request.basic = { username = id, password = secret }
  end

  -- As text, so that its status is never taken for that of the request itself.
  local sent, response = pcall(send, "POST", client.token_url, request)
  if not sent then
    error(tostring(response) .. " (while logging in)", 0)
  end
  local ok, reply = pcall(response.json)
  if not ok or type(reply) ~= "table" or type(reply.access_token) ~= "string" then
    check.raise("POST %s: the reply has no access_token", native.url_redact(client.token_url))
  end
  return reply.access_token, 0.9 * (tonumber(reply.expires_in) or 300)
end

---Sends the request with a token, and once more with a new one if that is refused.
---@param send finlua.Send
---@param method string
---@param url string
---@param options finlua.HttpOptions
---@return finlua.Response
return function(send, method, url, options)
  local client = check.options(options.oauth2, RULES, "oauth2")
  check.required(client, "oauth2", "token_url", "client_id", "client_secret")
  local name = native.digest("SHA256", native.encode { client, options.tls or {} })
  local request = check.merged(options)
  request.oauth2 = nil

  ---@return finlua.Response
  local function try()
    request.bearer = tokens:get(name, function()
      return log_in(send, client, options)
    end)
    return send(method, url, request)
  end

  local ok, result = pcall(try)
  local failure = not ok and result --[[@as finlua.Error]]
  if
    request.bearer and (ok and result.status or type(failure) == "table" and failure.code) == 401
  then
    tokens:forget(name, request.bearer)
    return try()
  end
  return ok and result or error(result, 0)
end
