-- Deletes one secret in Vault as the tenant: with a token of a ServiceAccount in the object's namespace.
-- A namespace that is being deleted gives no more tokens. The engine then logs in as itself, and so
-- deletes only below the namespace's own name.
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"

local logins = finlua.cache()

local function vault_url(path)
  return finlua.config.vault_url .. "/v1/" .. path
end

local function client_tls()
  local pem = kube.secret("finlua", "vault-client")
  return {
    ca = pem["ca.crt"],
    certificate = pem["tls.crt"],
    key = pem["tls.key"],
    server_name = finlua.config.vault_name,
  }
end

-- Returns the login's `name` in the cache, and its Vault `token`.
local function log_in(tls, namespace, account, role)
  local name = table.concat({ namespace, account, role }, "/")
  local token = logins:get(name, function()
    local jwt = kube.token(namespace, account, { audiences = { "vault" } })
    local response = http.post(vault_url "auth/kubernetes/login", {
      tls = tls,
      json = { role = role, jwt = jwt },
    })
    local auth = response.json().auth
    return auth.client_token, 0.8 * auth.lease_duration
  end)
  return { name = name, token = token }
end

local function log_in_for(obj, tls)
  local namespace = obj:get_namespace()
  local ok, result = pcall(log_in, tls, namespace, obj.spec.serviceAccount, obj.spec.role)
  if ok then
    return result
  end

  local failure = result --[[@as finlua.Error]]
  local top_folder = obj.spec.path:match "^[^/]*"
  if failure.terminating and top_folder == namespace then
    return log_in(tls, "finlua", "finlua", "cleanup")
  end
  error(failure)
end

finlua.register("example.com/vault-secret", {
  resource = "vaultsecrets.vault.example.com",
  all = true,
  uses = {
    { resource = "secrets", verbs = { "get" }, namespaces = { "finlua" } },
    { resource = "serviceaccounts/token", verbs = { "create" } },
  },
  finalize = function(obj)
    local tls = client_tls()
    local login = log_in_for(obj, tls)
    local path = obj.spec.path:gsub("[^/]+", http.escape)
    local response = http.delete(vault_url("secret/metadata/" .. path), {
      tls = tls,
      bearer = login.token,
      expect = { 204, 403 },
    })
    if response.status == 403 then
      logins:forget(login.name, login.token) -- it may have been revoked
      return nil, "Vault does not let " .. login.name .. " delete " .. obj.spec.path
    end
    return true
  end,
})
