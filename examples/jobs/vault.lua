-- Deletes one secret in Vault as the tenant: with a token of a ServiceAccount in the object's namespace.
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"

local logins = finlua.cache()

finlua.register("example.com/vault-secret", {
  resource = "vaultsecrets.vault.example.com",
  all = true,
  uses = {
    { resource = "secrets", verbs = { "get" }, namespaces = { "finlua" } },
    { resource = "serviceaccounts/token", verbs = { "create" } },
  },
  finalize = function(obj)
    local api, namespace, spec = finlua.config.vault_url .. "/v1/", obj:get_namespace(), obj.spec
    local pem = kube.secret("finlua", "vault-client")
    local tls = { ca = pem["ca.crt"], certificate = pem["tls.crt"], key = pem["tls.key"] }
    tls.server_name = finlua.config.vault_name

    local tenant = table.concat({ namespace, spec.serviceAccount, spec.role }, "/")
    local token = logins:get(tenant, function()
      local jwt = kube.token(namespace, spec.serviceAccount, { audiences = { "vault" } })
      local login = { tls = tls, json = { role = spec.role, jwt = jwt } }
      local auth = http.post(api .. "auth/kubernetes/login", login).json().auth
      return auth.client_token, 0.8 * auth.lease_duration
    end)

    local url = api .. "secret/metadata/" .. spec.path:gsub("[^/]+", http.escape)
    if http.delete(url, { tls = tls, bearer = token, expect = { 204, 403 } }).status == 403 then
      logins:forget(tenant, token) -- it may have been revoked
      return nil, "Vault does not let role " .. spec.role .. " delete " .. spec.path
    end
    return true
  end,
})
