-- The cache, OAuth2, masking and conditions, on the virtual clock.
local json = require "finlua.json"
local kube = require "finlua.kube"
local support = require "spec.support.init"

local configmap, register = support.configmap, support.register

local function doom(t, count)
  local objects = {}
  for i = 1, count do
    objects[i] = t:create(configmap("o" .. i))
  end
  t:delete(table.unpack(objects))
  return objects
end

describe("finlua.cache", function()
  local SCRIPT = "local cache = finlua.cache()\n"
    .. register(
      "a",
      "timeout = 20, retry = { min = 1000 }",
      [[
      return cache:get("k", function() return http.get("https://a.example.com/").body, 60 end) == "v"]]
    )

  after_each(support.cleanup)

  it("makes a value once for all who wait, and again when it has expired", function()
    local t = support.harness(SCRIPT)
    t:reply { body = "v", delay = 1 }
    local objects = doom(t, 40)
    t:advance(59)
    t:assert_released(objects[40])
    doom(t, 1)
    assert.equal(1, #t.requests)
    t:advance(1)
    doom(t, 1)
    assert.equal(2, #t.requests)
  end)

  it("shares a failure with those who waited, and keeps nothing", function()
    local t = support.harness(SCRIPT)
    t:reply { status = 500, delay = 1, times = 1 }
    local objects = doom(t, 3)
    t:advance(1)
    t:assert_failed(objects[3], { message = "status 500" })
    t:reply { body = "v" }
    local later = t:create(configmap "later")
    t:delete(later)
    t:assert_released(later)
  end)

  it("lets another attempt take over from one that is stopped", function()
    local t = support.harness(SCRIPT)
    t:reply { delay = 25, times = 1 }
    t:reply { body = "v" }
    local first, second = doom(t, 1)[1], t:create(configmap "second")
    t:advance(10)
    t:delete(second)
    t:advance(10)
    t:assert_failed(first, { message = "timed out" })
    t:assert_released(second)
  end)
end)

describe("the oauth2 option", function()
  local function harness(extra)
    return support.harness(register(
      "a",
      "retry = { min = 1000 }",
      ([[
      http.delete("https://a.example.com/thing", { oauth2 = {
        token_url = "https://a.example.com/token", client_id = "a b", client_secret = "p:w+", %s } })
      return true]]):format(extra or "")
    ))
  end

  after_each(support.cleanup)

  it("renews a refused token once for a whole burst, and then fails", function()
    local t = harness()
    t:reply { url = "/token", json = { access_token = "first" }, times = 1 }
    t:reply { url = "/token", json = { access_token = "second" }, times = 1, delay = 1 }
    t:reply { url = "/thing", status = 401, body = "bad token second", delay = 1 }
    local objects = doom(t, 5)
    t:advance(10)
    t:assert_failed(objects[5], { message = "status 401, expected 2xx: bad token [secret]" })
    assert.equal(12, #t.requests)
    assert.equal(
      "a%20b:p%3Aw%2B",
      require("finlua.crypto").base64_decode(t.requests[1].headers.authorization:sub(7))
    )
  end)

  it("can put the credentials in the form, and says when no token comes", function()
    local t = harness 'auth = "form", scope = "s", parameters = { audience = "x" }'
    t:reply { body = "<html>" }
    t:assert_failed(doom(t, 1)[1], { message = "/token: the reply has no access_token" })
    assert.equal(
      "audience=x&client_id=a%20b&client_secret=p%3Aw%2B&grant_type=client_credentials&scope=s",
      t.requests[1].body
    )
  end)
end)

describe("an ordinary slip", function()
  after_each(support.cleanup)

  it("does not take a login's 404 for the request's", function()
    local t = support.harness(register(
      "a",
      "",
      [[
      local oauth2 = { token_url = "https://a.example.com/wrong", client_id = "a", client_secret = "b" }
      local ok, err = pcall(http.delete, "https://a.example.com/thing", { oauth2 = oauth2 })
      return ok or err.code == 404 or error(err)]]
    ))
    t:reply(404)
    t:assert_failed(doom(t, 1)[1], { message = "while logging in" })
  end)

  it("does not stop delete_and_wait at a hole in its list", function()
    local t = support.harness(register(
      "a",
      "",
      [[
      local secrets = kube.metadata("secrets"):namespace "default"
      secrets:delete_and_wait { secrets:get "a", secrets:get "b", secrets:get "c" }
      return true]]
    ))
    local c = t:create "{ apiVersion: v1, kind: Secret, metadata: { name: c } }"
    t:assert_released(doom(t, 1)[1])
    assert.is_nil(t:get(c))
  end)

  it("does not take one Job for another", function()
    local t = support.harness(register(
      "a",
      "",
      [[
      for _, name in ipairs { "backup", "drop" } do
        kube.run_job(obj, { spec = { template = { spec = { containers = { { name = name } } } } } })
      end
      return true]]
    ))
    local a, jobs = doom(t, 1)[1], t.kube.resource("jobs"):namespace "default"
    local complete = { status = { conditions = { { type = "Complete", status = "True" } } } }
    jobs:patch(jobs:list()[1]:get_name(), complete, { subresource = "status" })
    t:advance(2)
    t:assert_failed(a, { message = "two Jobs for one object need two prefixes" })
  end)

  it("does not log the password of basic", function()
    local t = support.harness(
      register(
        "a",
        "",
        'http.get("https://a.example.com/", { basic = { username = "u", password = "hunter2" } })'
      )
    )
    t:reply { status = 401, body = "hunter2 is wrong" }
    t:assert_failed(doom(t, 1)[1], { message = "[secret] is wrong" })
  end)
end)

describe("secrets", function()
  after_each(support.cleanup)

  it("stay out of logs, Events and the new text of a status", function()
    local t = support.harness(
      [[
      finlua.register("example.com/a", { resource = "widgets", all = true, finalize = function(obj)
        local secret = kube.secret("default", "s")
        log.mask "minted"
        local text = table.concat({ secret.password, json.encode(secret.password), http.escape(secret.password),
          crypto.base64_encode(secret.password), finlua.config.token, "minted" }, " ")
        log.info(text)
        kube.event(obj, { reason = "Tried", message = text })
        kube.set_condition(obj, { type = "Clean", status = true, reason = "Done", message = text })
        obj.status.list = { "plain", text }
        return nil, secret.pasword
      end })]],
      { secrets = { token = "from-a-file" } }
    )
    local widget = t:create [[
{ apiVersion: example.com/v1, kind: Widget, metadata: { name: admin }, status: { user: admin } }
---
{ apiVersion: v1, kind: Secret, metadata: { name: s }, stringData: { password: 'hunter"2', user: admin, flag: "True" } }]]
    t:delete(widget)
    t:assert_failed(widget, { message = 'Secret default/s has no key "pasword"' })

    local masked, status =
      '[secret] "[secret]" [secret] [secret] [secret] [secret]', t:get(widget).status
    assert.same({ masked, "True" }, { status.conditions[1].message, status.conditions[1].status })
    assert.same({ { "plain", masked }, "admin" }, { status.list, status.user })
    assert.equal(masked, t.kube.resource("events.events.k8s.io"):list()[1].note)
    support.contains(json.encode(t.logs), '"object":"Widget admin"')
    support.lacks(json.encode(t.logs), "hunter")
  end)

  it("from files are kept when a flood of tokens pushes old ones out", function()
    local t = support.harness(
      register(
        "a",
        "",
        [[
      log.mask "oldest"
      for i = 1, 1000 do log.mask(i .. ("x"):rep(5000)) end
      log.mask "newest"
      return nil, "oldest newest from-a-file"]]
      ),
      { secrets = { token = "from-a-file" } }
    )
    t:assert_failed(doom(t, 1)[1], { message = "oldest [secret] [secret]" })
  end)
end)

describe("conditions", function()
  it("keep their time until their status changes", function()
    local old = "2020-01-01T00:00:00Z"
    local obj = {
      status = { conditions = { { type = "Clean", status = "False", lastTransitionTime = old } } },
    }
    kube.set_condition(obj, { type = "Clean", status = false, reason = "Busy" })
    assert.same(
      { type = "Clean", status = "False", reason = "Busy", message = "", lastTransitionTime = old },
      kube.get_condition(obj, "Clean")
    )
    kube.set_condition(obj, { type = "Clean", status = "True", reason = "Done" })
    assert.same(
      { 1, true },
      { #obj.status.conditions, obj.status.conditions[1].lastTransitionTime > old }
    )
    assert.is_nil(kube.get_condition({}, "Clean"))
    support.raises(
      'unknown status "true"',
      kube.set_condition,
      obj,
      { type = "A", status = "true", reason = "B" }
    )
  end)
end)
