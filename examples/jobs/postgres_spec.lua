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
      config = { postgres_image = "postgres" },
    }
  end)

  it("drops the database with its last user, in one Job across a restart", function()
    local jobs = t.kube.resource("jobs"):namespace "finlua"
    local first, last = database "a", database "b"
    t:delete(first)
    t:assert_released(first)
    assert.equal(0, #jobs:list())

    t:delete(last)
    t:restart()
    t:assert_waiting(last, { message = "has not finished" })
    local found = jobs:list()
    assert.same({ 1, "orders" }, { #found, found[1].spec.template.spec.containers[1].env[1].value })
    local complete = { status = { conditions = { { type = "Complete", status = "True" } } } }
    jobs:patch(found[1]:get_name(), complete, { subresource = "status" })
    t:advance(2)
    t:assert_released(last)
    t:assert_covered()
  end)

  it("drops nothing while it cannot see the other Databases", function()
    local db = database "a"
    t:refuse { resource = "databases", verb = "list" }
    t:delete(db)
    t:assert_failed(db, { message = "list databases" })
    assert.equal(0, #t.kube.resource("jobs"):list())
  end)
end)
