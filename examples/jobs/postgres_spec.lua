local testing = require "finlua.testing"

describe("the Postgres job", function()
  local t

  local function database(namespace)
    return t:create {
      apiVersion = "postgres.example.com/v1",
      kind = "Database",
      metadata = { name = "orders", namespace = namespace },
      spec = { database = "orders" },
      status = { database = "orders", role = "orders_owner" },
    }
  end

  before_each(function()
    t = testing.new {
      scripts = "examples/jobs/postgres.lua",
      config = { host = "db.example.com", password = "secret" },
    }
  end)

  it("drops the database with its last user, and tries again while the role is in use", function()
    local first, last = database "a", database "b"
    t:delete(first)
    t:assert_released(first)
    assert.equal(0, #t.requests)

    t:reply { call = "DROP *" }
    t:reply { call = "DROP ROLE *", error = "some objects depend on it", code = "2BP01", times = 1 }
    t:delete(last)
    t:assert_failed(last, { message = "some objects depend on it" })
    t:advance(2)
    t:assert_released(last)
    assert.equal('DROP DATABASE IF EXISTS "orders" WITH (FORCE)', t.requests[1].call)
    assert.equal('DROP ROLE IF EXISTS "orders_owner"', t.requests[4].call)
    t:assert_covered()
  end)

  it("drops nothing while it cannot see the other Databases", function()
    local db = database "a"
    t:refuse { resource = "databases", verb = "list" }
    t:delete(db)
    t:assert_failed(db, { message = "list databases" })
    assert.equal(0, #t.requests)
  end)
end)
