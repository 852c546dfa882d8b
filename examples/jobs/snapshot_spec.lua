local testing = require "finlua.testing"

describe("the snapshot job", function()
  local function set_up()
    local config = { api = "https://storage.example.com" }
    local t = testing.new { scripts = "examples/jobs/snapshot.lua", config = config }
    t:load "examples/jobs/snapshot-secret.yaml"
    t:reply { method = "POST", status = 201, json = { id = "s1" } }
    t:reply { url = "*/snapshots/s1", json = { state = "pending" }, times = 3 }
    t:reply { url = "*/snapshots/s1", json = { state = "done" } }
    t:reply { method = "DELETE", status = 204 }
    return t, t:load "examples/jobs/snapshot.yaml"
  end

  it("takes one snapshot, through waits and a restart, and then deletes the volume", function()
    local t, volume = set_up()
    t:delete_namespace "shop"
    t:assert_waiting(volume, { message = "the snapshot is pending" })
    t:restart()
    t:advance(60)
    t:assert_released(volume)
    t:assert_covered()
    local methods = {}
    for i, request in ipairs(t.requests) do
      methods[i] = request.method
    end
    assert.equal("POST GET GET GET GET DELETE", table.concat(methods, " "))
  end)

  it("survives a crash at any point", function()
    testing.assert_survives_crashes(set_up)
  end)
end)
