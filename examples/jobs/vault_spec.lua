local testing = require "finlua.testing"

describe("the Vault job", function()
  local t

  local function secret(name, path)
    return t:create {
      apiVersion = "vault.example.com/v1",
      kind = "VaultSecret",
      metadata = { name = name, namespace = "shop" },
      spec = { serviceAccount = "app", role = "shop", path = path },
    }
  end

  before_each(function()
    local config = { vault_url = "https://192.0.2.1", vault_name = "vault.example.com" }
    t = testing.new { scripts = "examples/jobs/vault.lua", config = config }
    t:create [[
{ apiVersion: v1, kind: ServiceAccount, metadata: { name: app, namespace: shop } }
---
apiVersion: v1
kind: Secret
metadata: { name: vault-client, namespace: finlua }
stringData: { ca.crt: CA, tls.crt: CRT, tls.key: KEY }
]]
    t:reply {
      url = "/v1/auth/kubernetes/login",
      json = { auth = { client_token = "hvs.1", lease_duration = 600 } },
    }
  end)

  it("logs in once as the tenant, and deletes each path", function()
    t:reply { method = "DELETE", url = "/v1/secret/metadata/shop/*", status = 204 }
    local a, b = secret("a", "shop/a"), secret("b", "shop/b?")
    t:delete(a, b)
    t:assert_released(a)
    t:assert_released(b)
    t:assert_covered()
    assert.same({ 3, "token-of.shop.app" }, { #t.requests, t.requests[1].json.jwt })
    assert.same(
      { ca = "CA", certificate = "CRT", key = "KEY", server_name = "vault.example.com" },
      t.requests[3].tls
    )
  end)

  it("logs in again after a refusal", function()
    t:reply { method = "DELETE", status = 403, times = 1 }
    t:reply { method = "DELETE", status = 204 }
    local a = secret("a", "shop/a")
    t:delete(a)
    t:advance(1)
    t:assert_released(a)
    assert.equal("/v1/auth/kubernetes/login", t.requests[3].path)
  end)

  it("does not leave its mount", function()
    local a = secret("a", "../../sys/policy/root")
    t:delete(a)
    t:assert_failed(a, { message = "cannot be a path segment" })
  end)

  it("logs in as itself in a deleted namespace, for that namespace's paths alone", function()
    t:create "{ apiVersion: v1, kind: ServiceAccount, metadata: { name: finlua, namespace: finlua } }"
    t:reply { method = "DELETE", url = "/v1/secret/metadata/shop/a", status = 204 }
    local own, foreign = secret("a", "shop/a"), secret("b", "bank/b")
    t:delete_namespace "shop"
    t:assert_released(own)
    t:assert_failed(
      foreign,
      { message = "the namespace is being deleted, so nothing can be created" }
    )
    assert.same({ role = "cleanup", jwt = "token-of.finlua.finlua" }, t.requests[1].json)
  end)
end)
