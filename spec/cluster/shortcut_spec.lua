-- A long list comes from the server's cache, and nothing rests on a stale one.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local server = require "spec.support.server"
local support = require "spec.support.init"

local K = Stage.KEY

cluster.suite(describe, pending)("a long list", function()
  local namespace, stage, proxy

  local function lists(has)
    return proxy:matching(function(request)
      return request.path:find "/configmaps$" and not request.query.watch and has(request.query)
    end)
  end

  local function later_pages()
    return #lists(function(query)
      return query.continue
    end)
  end

  local function start(...)
    return stage:start({ extra = "metadata_only = true" }, proxy.kubeconfig, ...)
  end

  -- Has every later list from the cache answered as it is now, once `change` has run.
  local function fall_behind(change)
    local stale
    function proxy.intercept(request)
      if request.query.resourceVersion ~= "0" then
        return false
      elseif stale then
        request.client:write(stale, function()
          server.close(request.client)
        end)
      else
        proxy.forward(request, function(reply, pass_on)
          stale = reply
          pass_on()
        end)
      end
      return true
    end
    stage:save("main.lua", { extra = "metadata_only = true, approval = true" })
    local engine = stage:launch(proxy.kubeconfig)
    engine:logs "] watching"
    engine.stop()
    assert(stale)
    change()
  end

  before_each(function()
    stage, proxy = Stage.new(), cluster.proxy()
    for i = 1, namespace and 0 or 2600 do
      stage:create(("a%04d"):format(i), nil, { metadata = {} })
    end
    namespace = namespace or stage.namespace
    stage.namespace, stage.objects = namespace, cluster.admin.resource("cm"):namespace(namespace)
  end)
  after_each(function()
    support.cleanup()
    for obj in stage.objects:each { selector = "managed" } do
      stage:set_keys(obj:get_name(), {})
      stage.objects:delete(obj:get_name())
    end
  end)

  it("takes one page, one reply from the cache, and a read of what needs work", function()
    stage:create "new"
    stage:doom "old"
    stage:create("settled", { K })
    start()
    stage:has_keys("new", { K })
    stage:is_gone "old"
    local exact = lists(function(query)
      return query.resourceVersionMatch == "Exact"
    end)
    assert.same({ 0, 2, 1 }, { later_pages(), #exact, #stage.service.requests })
  end)

  it("is compressed only when the server is far away", function()
    local function encoding()
      start().stop()
      local cached = lists(function(query)
        return query.resourceVersion == "0"
      end)
      return cached[#cached].headers["accept-encoding"] or "none"
    end
    -- On a busy machine a whole start can pass without one quick answer.
    support.eventually(function()
      return encoding() == "none"
    end, 60)
    function proxy.intercept(request)
      return proxy.delay(request, 0.05)
    end
    assert.equal("gzip", encoding())
  end)

  it("is read in pages where much needs work", function()
    for i = 1, 30 do
      stage:doom("old" .. i)
    end
    start():logs("cleaned up", 30)
    assert.equal(5, later_pages())
  end)

  it("is read in pages when the cache is refused, and for a single run", function()
    stage:create "new"
    function proxy.intercept(request)
      return request.query.resourceVersion == "0" and (request:reply(500) or true)
    end
    start().stop()
    assert.same({ 5, { K } }, { later_pages(), stage:keys "new" })
    proxy.intercept = nil
    assert.equal(0, stage:finlua({ "run", stage.folder, "--once" }, proxy.kubeconfig).status)
    assert.equal(10, later_pages())
  end)

  it(
    "starts no attempt on what only a stale cache shows, and misses nothing that it lacks",
    function()
      stage:doom("retired", { K, Stage.FOREIGN })
      stage:create("later", { K })
      fall_behind(function()
        stage:set_keys("retired", { Stage.FOREIGN })
        stage.objects:delete "later"
      end)
      local engine = start()
      stage:is_gone "later"
      stage:catch_up()
      assert.same({ 1, "/later" }, { #stage.service.requests, stage.service.requests[1].path })
      assert.equal(5, later_pages())
      support.lacks(engine:log(), "retired")
    end
  )

  it("is read in pages when the cache has too few objects", function()
    fall_behind(function()
      stage:create "new"
    end)
    start()
    assert.equal(5, later_pages())
    stage:has_keys("new", { K })
  end)
end)
