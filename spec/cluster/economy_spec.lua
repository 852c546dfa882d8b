-- What the engine leaves out to stay cheap, and what it must not.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

cluster.suite(describe, pending)("the engine", function()
  local stage

  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  local since_18 = cluster.since(18, it, pending)
  since_18("gives a script all the metadata, for one write and no read", function()
    local function doom(name)
      local metadata = { annotations = { zone = "z" }, generateName = "g" }
      stage:doom(name, nil, { metadata = metadata })
    end
    local proxy = cluster.proxy()
    doom "listed"
    local engine = stage:start({
      extra = "metadata_only = true",
      body = [[assert(obj:get_annotations().zone == "z" and obj:get_generate_name() == "g")
        return obj:get_managed_fields()[1].fieldsV1 ~= nil]],
    }, proxy.kubeconfig)
    doom "watched"
    engine:logs("cleaned up, key released", 2)
    local methods = {}
    for _, request in ipairs(proxy.requests) do
      methods[#methods + 1] = request.path:find "/configmaps/" and request.method or nil
    end
    assert.same({ "PATCH", "PATCH" }, methods)
  end)

  for extra, requests in pairs { ["metadata_only = true"] = 3, ["metadata_only = false"] = 4 } do
    it(
      ("takes three keys off an object in %d requests, with their annotations"):format(requests),
      function()
        local proxy, keys = cluster.proxy(), { Stage.KEY, "example.com/b", "example.com/c" }
        local body =
          'if ctx.attempt == 1 and obj:get_name() == "late" then error "no" end return true'
        for i, key in ipairs(keys) do
          stage:save(i .. ".lua", { key = key, extra = extra, body = body })
        end
        for i = 1, 20 do
          stage:doom("o" .. i, keys)
        end
        local engine = stage:launch(proxy.kubeconfig)
        engine:logs("cleaned up, key released", 60)
        assert.equal(20 * requests, #proxy:matching(function(request)
          return request.path:find "/configmaps/"
        end))
        stage:doom("late", { Stage.FOREIGN, table.unpack(keys) })
        stage:has_keys("late", { Stage.FOREIGN })
        assert.same({}, Stage.annotations(stage.objects:get "late"))
      end
    )
  end

  describe("when one key is behind another", function()
    local KEYS = { Stage.KEY, "example.com/slow" }

    -- The slow key is kept at "first", while the other finishes with both objects.
    local function start(kubeconfig)
      stage:save("fast.lua", { body = "return true" })
      stage:save("slow.lua", {
        key = KEYS[2],
        extra = "concurrency = 1",
        body = 'http.delete(finlua.config.url .. "/" .. obj.data.path) return true',
      })
      stage.service:hold()
      stage:doom("first", KEYS, { data = { path = "first" } })
      local engine = stage:launch(kubeconfig)
      stage.service:request(1)
      return engine
    end

    local function is_next(engine, name, between)
      stage:doom(name, KEYS, { data = { path = name } })
      engine:logs(name .. ": cleaned up, key released")
      local count = #stage.service.requests
      between()
      stage.service.requests[count]:reply(204)
      return stage.service:request(count + 1).path
    end

    it("spares the later key its read", function()
      local proxy = cluster.proxy()
      local engine, turn = start(proxy.kubeconfig), 0
      -- On a busy machine the shared copy can be over a second old, so this may take another turn.
      support.eventually(function()
        turn = turn + 1
        local name = "o" .. turn
        assert.equal("/" .. name, is_next(engine, name, function() end))
        return 1
          == #proxy:matching(function(request)
            return request.method == "GET" and request.path:find("/configmaps/" .. name .. "$")
          end)
      end)
    end)

    it("gives the later key what has changed meanwhile", function()
      local engine = start()
      local path = is_next(engine, "second", function()
        stage.objects:patch("second", { data = { path = "changed" } })
        stage:catch_up()
      end)
      assert.equal("/changed", path)
    end)
  end)

  it("finds in its first list what needs work, however many labels that has", function()
    local labels = { managed = "yes" }
    for i = 1, 300 do
      labels["example.com/label-" .. i] = ("v"):rep(63)
    end
    stage:create("settled", { Stage.KEY })
    stage:create("foreign", { Stage.FOREIGN })
    stage:create("wide", nil, { metadata = { labels = labels } })
    stage:doom "doomed"
    local engine = stage:start()
    engine:logs("key added", 2)
    engine:logs "doomed: cleaned up, key released"
    assert.same({ Stage.FOREIGN, Stage.KEY }, stage:keys "foreign")
    assert.same({ Stage.KEY }, stage:keys "wide")
    support.lacks(engine:log(), "settled")
  end)

  it("keeps its connections from one burst to the next", function()
    local engine, clients, count = stage:start(), {}, 0
    stage.service:hold()
    for burst = 0, 1 do
      for i = 1, 20 do
        stage:doom(("o%d-%d"):format(burst, i))
      end
      stage.service:request(20 * burst + 20)
      for i = 20 * burst + 1, 20 * burst + 20 do
        local request = stage.service.requests[i]
        count, clients[request.client] = count + (clients[request.client] and 0 or 1), true
        request:reply(204)
        engine:logs("key released", i)
      end
    end
    assert.equal(20, count)
  end)

  it("starts no attempt for a script that was removed while its object was read", function()
    local proxy, read = cluster.proxy(), nil
    function proxy.intercept(request)
      read = read or request.path:find "/a$" and request
      return read == request
    end
    stage:save("other.lua", { key = "example.com/other" })
    local engine = stage:start(nil, proxy.kubeconfig)
    stage:doom("a", nil, { metadata = {} })
    support.eventually(function()
      return read
    end)
    os.remove(stage.folder .. "/main.lua")
    engine:logs "the key has no owner"
    proxy.forward(read)
    engine.stop()
    assert.same({}, stage.service.requests)
  end)

  it("saves more changes than a JSON Patch may hold, on an object that others write", function()
    local proxy = cluster.proxy()
    function proxy.intercept(request)
      if request.method == "PATCH" and #proxy.patches() <= 2 then
        stage.objects:patch("a", { metadata = { labels = { round = "r" .. #proxy.patches() } } })
      end
    end
    stage:doom("a", { Stage.KEY, Stage.FOREIGN }, { data = { first = "" } })
    local body = 'for i = 1, 5001 do obj.data["k" .. i] = "" end return true'
    local engine = stage:start({ body = body }, proxy.kubeconfig)
    engine:logs "key released"
    support.lacks(engine:log(), "key held")
    assert.equal("", stage.objects:get("a").data.k5001)
  end)

  it("writes the records of a mass failure a few at a time, and in the end all", function()
    local proxy, held, count = cluster.proxy(), {}, 40
    function proxy.intercept(request)
      if held and request.method == "PATCH" then
        held[#held + 1] = request
        return true
      end
    end
    for i = 1, count do
      stage:doom("o" .. i)
    end
    local engine =
      stage:start({ extra = "retry = { min = 600 }", body = "return false" }, proxy.kubeconfig)
    engine:logs("attempt 1 failed", count)
    stage:create "marker"
    support.eventually(function()
      return held[17]
        and proxy:matching(function(request)
          return request.path:find "marker$"
        end)[1]
    end)
    assert.equal(16 + 1, #held)

    local requests = held
    held = nil
    for _, request in ipairs(requests) do
      proxy.forward(request)
    end
    for i = 1, count do
      support.eventually(function()
        return stage.objects:get("o" .. i):get_annotations()["finlua." .. Stage.KEY]
      end)
    end
  end)
end)
