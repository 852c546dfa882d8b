local testing = require "finlua.testing"

describe("the Keycloak job", function()
  local t, logins

  local function client(name)
    return t:create {
      apiVersion = "keycloak.example.com/v1",
      kind = "Client",
      metadata = { name = name, namespace = "shop" },
      spec = { realmRef = "main" },
      status = { clientId = "id-" .. name },
    }
  end

  before_each(function()
    t = testing.new {
      scripts = "examples/jobs/keycloak.lua",
      config = { keycloak_url = "https://sso.example.com" },
    }
    t:create [[
apiVersion: keycloak.example.com/v1
kind: Realm
metadata: { name: main, namespace: shop }
spec: { name: shop, secretName: admin }
---
apiVersion: v1
kind: Secret
metadata: { name: admin, namespace: shop }
stringData: { client-id: cleaner, client-secret: hunter2, ca.crt: the CA }
]]
    logins = 0
    t:reply {
      url = "/realms/shop/protocol/openid-connect/token",
      handler = function()
        logins = logins + 1
        return { json = { access_token = "token-" .. logins, expires_in = 60 }, delay = 1 }
      end,
    }
  end)

  it("logs in once for a burst, and takes 404 as success", function()
    t:reply { method = "DELETE", url = "/admin/realms/shop/clients/id-a", status = 204 }
    t:reply { method = "DELETE", url = "/admin/realms/shop/clients/id-b", status = 404 }
    local a, b = client "a", client "b"
    t:delete(a, b)
    t:advance(1)
    t:assert_released(a)
    t:assert_released(b)
    t:assert_covered()
    assert.same({ 1, "the CA" }, { logins, t.requests[1].tls.ca })
  end)

  it("logs in again when its token is refused", function()
    t:reply { method = "DELETE", status = 401, times = 1 }
    t:reply { method = "DELETE", status = 204 }
    local a = client "a"
    t:delete(a)
    t:advance(2)
    t:assert_released(a, { attempts = 1 })
    assert.equal("Bearer token-2", t.requests[4].headers.authorization)
  end)

  it("keeps the Realm and its Secret until the clients of a deleted namespace are gone", function()
    t:reply { method = "DELETE", status = 503, times = 3 }
    t:reply { method = "DELETE", status = 204 }
    local a = client "a"
    t:delete_namespace "shop"
    t:advance(30)
    t:assert_released(a)
    assert.equal(0, #t.kube.metadata("secrets"):list())
  end)
end)
