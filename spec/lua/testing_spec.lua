local support = require "spec.support.init"
local testing = require "finlua.testing"

local configmap, raises, register = support.configmap, support.raises, support.register
local CALL = 'http.post("https://a.example.com/x?y=1", { json = { n = ctx.attempt } }) return true'

describe("finlua.testing", function()
  after_each(support.cleanup)

  it("fails on a request that has no reply, even if the script swallows errors", function()
    local t =
      support.harness(register("a", "", 'pcall(http.get, "https://a.example.com/") return true'))
    t:reply { method = "POST" }
    t:reply { url = "/other" }
    raises("unexpected request: GET https://a.example.com/\n", t.delete, t, t:create(configmap "a"))
  end)

  it("gives counted replies in order, and then the newest standing one", function()
    local t = support.harness(register("a", "retry = { min = 10, max = 10 }", CALL))
    t:reply(204)
    t:reply { url = "https://a.example.com/x?*", status = 503 }
    t:reply { error = "connection refused", times = 1 }
    t:reply { delay = 31, times = 1 }
    local a, started = t:create(configmap "a"), t:now()
    t:delete(a)
    t:assert_failed(a, { message = "connection refused", attempts = 1 })
    t:advance(40)
    t:assert_failed(a, { message = "no answer in 30s", attempts = 2 })
    t:advance(10)
    t:assert_failed(a, { message = "status 503" })
    assert.same(
      { 50, { n = 3 }, "/x?y=1" },
      { t:now() - started, t.requests[3].json, t.requests[3].path }
    )
  end)

  it("passes any bytes both ways", function()
    local t = support.harness(
      register(
        "a",
        "",
        [[return http.put("https://a.example.com/", { body = "\0\255" }).body == "\255\0"]]
      )
    )
    t:reply {
      handler = function(request)
        return { body = request.body:reverse() }
      end,
    }
    local a = t:create(configmap "a")
    t:delete(a)
    t:assert_released(a)
  end)

  it("has assertions that fail, at the spec's line and with the log", function()
    local t = support.harness(
      register("a", "", 'kube.resource("pods"):list() return nil, "why"')
        .. register("b", "", "return true")
    )
    local a, secret =
      t:create(configmap "a"), t:create "{ apiVersion: v1, kind: Secret, metadata: { name: s } }"
    t:assert_added(a, { key = "example.com/a" })
    t:assert_skipped(secret)
    t:delete(a)
    raises("name one of the keys", t.assert_released, t, a)
    local err = raises("expected the outcome released, and it is failed: why", function()
      t:assert_released(a, { key = "example.com/a" })
    end)
    assert.matches("^spec/lua/testing_spec.lua:%d+: .*ConfigMap default/a: attempt 1 failed", err)
    raises(
      'expected "other" in the message',
      t.assert_failed,
      t,
      a,
      { key = "example.com/a", message = "other" }
    )
    raises("expected 2 attempts", t.assert_released, t, a, { key = "example.com/b", attempts = 2 })
    raises('uses does not cover: { resource = "pods"', t.assert_covered, t)
  end)

  it("refuses the engine on request, and never the test", function()
    local t = support.harness(register("a", "", "return true"))
    local a = t:create(configmap "a")
    local lift = t:refuse { resource = "configmaps", verb = "patch" }
    t:delete(a)
    t:assert_failed(a, { message = "cannot remove the key" })
    t.kube.resource("cm"):namespace("default"):patch("a", { data = { a = "b" } })
    lift()
    t:advance(1)
    t:assert_released(a, { attempts = 1 })
    raises("configmpas", t.refuse, t, { resource = "configmpas" })
  end)

  it("forgets everything on a restart, and serves a kind that comes late", function()
    local t = support.harness [[
      local calls = 0
      finlua.register("example.com/a", { resource = "widgets", all = true, finalize = function()
        calls = calls + 1
        return finlua.wait(1, "call " .. calls)
      end })]]
    t:create(configmap "first")
    local widget = t:create "{ apiVersion: example.com/v1, kind: Widget, metadata: { name: w } }"
    t:delete(widget)
    t:advance(2)
    t:assert_waiting(widget, { message = "call 3" })
    t:restart()
    t:assert_waiting(widget, { message = "call 1" })
  end)

  it("saves the smallest change to an object", function()
    local json = require "finlua.json"
    local text = '{"list":[1,"a",null,{}],"flag":false,"n":1,"s":"a\\u0000b","none":[]}'
    for _, change in ipairs {
      "s.list[5] = 0",
      "s.list[4] = nil",
      "s.list[1], s.list[2] = s.list[2], s.list[1]",
      "s.list[4] = json.array {}",
      "s.flag, s.other = nil, false",
      "s.flag = true",
      "s.n = 1.5",
      "s.n = '1'",
      "s.s = 'a'",
      "s.none = {}",
    } do
      local wanted = json.decode(text)
      load("local s, json = ... " .. change)(wanted, json)
      local t = support.harness(register("a", "", "local s = obj.spec " .. change .. " return true"))
      local obj = configmap("a", { "other.io/f" })
      obj.spec = json.decode(text)
      obj = t:create(obj)
      t:delete(obj)
      assert.equal(json.encode(wanted), json.encode(t:get(obj).spec), change)
    end
  end)

  it("gives the same outcome however long a script computes", function()
    local body = [[local last = os.clock() + 0.15
      table.sort({ 1, 2 }, function() repeat until os.clock() > last end)
      repeat until os.clock() > last + 0.02
      return nil, "done"]]
    local t = support.harness(register("a", "", body))
    local a = t:create(configmap "a")
    t:delete(a)
    t:assert_failed(a, { message = "done" })
  end)

  it("says what is wrong with a script or a manifest", function()
    raises('unknown option "selecter"', support.harness, register("a", "selecter = 1", ""))
    raises("cannot read missing.lua", testing.new, { scripts = "missing.lua" })
    local t = support.harness(register("a", "", ""))
    raises("the manifest: line 2", t.create, t, "a: b\n\tc")
    raises("cannot read missing.yaml", t.load, t, "missing.yaml")
    raises('unknown reply option "staus"', t.reply, t, { staus = 200 })
  end)
end)
