-- Deletes a Keycloak client by the id in its status, with credentials from its own namespace.
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"

finlua.register("example.com/keycloak-client", {
  resource = "clients.keycloak.example.com",
  all = true,
  uses = { { resource = "secrets", verbs = { "get" } } },
  protects = {
    ["realms.keycloak.example.com"] = function(client)
      return { client.spec.realmRef }
    end,
  },
  finalize = function(client)
    local id = client.status and client.status.clientId
    if not id then
      return true -- it was never created
    end
    local namespace = client:get_namespace()
    local realms = kube.resource("realms.keycloak.example.com"):namespace(namespace)
    local realm = realms:get(client.spec.realmRef)
    if not realm then
      return nil, "there is no Realm " .. client.spec.realmRef
    end
    local secret = kube.secret(namespace, realm.spec.secretName)
    local base = finlua.config.keycloak_url
    local name = http.escape(realm.spec.name)
    local url = ("%s/admin/realms/%s/clients/%s"):format(base, name, http.escape(id))
    http.delete(url, {
      oauth2 = {
        token_url = ("%s/realms/%s/protocol/openid-connect/token"):format(base, name),
        client_id = secret["client-id"],
        client_secret = secret["client-secret"],
      },
      tls = { ca = rawget(secret, "ca.crt") }, -- rawget, since the Secret need not have it
      expect = { 204, 404 },
    })
    return true
  end,
})

-- The Secret is named by the Realm, so the Realm passes the protection on for as long as it has it.
finlua.register("example.com/keycloak-realm", {
  resource = "realms.keycloak.example.com",
  all = true,
  protects = {
    secrets = function(realm)
      return { realm.spec.secretName }
    end,
  },
  finalize = function(realm)
    if realm:has_finalizer "protected.example.com/keycloak-client" then
      return finlua.wait(5, "its clients are still being deleted")
    end
    return true
  end,
})
