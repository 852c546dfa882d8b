-- A spec drives the real engine. The clock stands still until the spec advances it.
local testing = require "finlua.testing"

describe("the export", function()
  local t, export

  before_each(function()
    t = testing.new {
      scripts = "examples/tutorial/3-wait.lua",
      config = { api_url = "https://api.example.com" },
    }
    export = t:load "examples/tutorial/objects.yaml"
  end)

  it("is held until the service has removed it", function()
    t:load "examples/tutorial/secret.yaml"
    t:reply { method = "DELETE", url = "/exports/*", status = 202, times = 1 }
    t:reply { method = "DELETE", url = "/exports/*", status = 404 }
    t:delete(export)
    t:assert_waiting(export)
    t:advance(30)
    t:assert_released(export)
    t:assert_covered()
  end)

  it("is held while the Secret is missing", function()
    t:delete(export)
    t:assert_failed(export, { message = "Secret finlua/exports: it does not exist" })
  end)
end)
