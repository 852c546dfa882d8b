-- More than one engine: leaders and shards.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

local eventually = support.eventually

cluster.suite(describe, pending)("replicas", function()
  local stage, leases

  local function replica(kubeconfig, ...)
    local engine = stage:launch(kubeconfig, "--leader-elect", ...)
    eventually(function()
      return engine:log():find "leading" or engine:log():find "standing by"
    end)
    return engine
  end

  before_each(function()
    stage = Stage.new()
    leases = cluster.admin.resource("leases"):namespace(stage.namespace)
    stage:save "main.lua"
  end)
  after_each(support.cleanup)

  it("work one at a time, and hand over by freeing the Lease", function()
    local first, second = replica(), replica()
    stage:doom "a"
    stage:is_gone "a"
    support.lacks(second:log(), "watching")
    first.stop()
    second:logs "watching"
    assert.same(
      { 1, 1, 1 },
      { #leases:list(), leases:list()[1].spec.leaseTransitions, #stage.service.requests }
    )
    second.stop()
    assert.equal("", leases:list()[1].spec.holderIdentity)
  end)

  it("with other keys do not share a Lease", function()
    replica()
    stage = setmetatable({ folder = support.folder() }, { __index = stage })
    stage:save("main.lua", { key = "example.com/other" })
    replica():logs "leading"
    assert.equal(2, #leases:list())
  end)

  it("cancel their attempts before another takes over, when they cannot renew", function()
    local proxy = cluster.proxy()
    stage.service:hold()
    local first, second = replica(proxy.kubeconfig), replica()
    stage:doom "a"
    local attempt = stage.service:request(1)
    function proxy.intercept(request)
      return request.path:find "/leases" ~= nil
    end
    first:logs "no longer leading"
    eventually(function()
      return attempt:is_abandoned()
    end)
    support.lacks(second:log(), "leading")
    stage.service:request(2):reply(204)
    stage:is_gone "a"
  end)

  it("split the objects by UID, each shard with its own Lease", function()
    local shards = {
      replica(nil, "--shard", "0/2", "--name", "s"),
      replica(nil, "--shard", "1/2", "--name", "s"),
    }
    for i = 1, 40 do
      local hash = -3750763034362895579 -- FNV-1a, which every release must use
      local xor, high =
        load "return function(a, b) return a ~ b end, function(a) return a >> 32 end"()
      for byte in stage:doom("o" .. i):get_uid():gmatch "." do
        hash = xor(hash, byte:byte()) * 0x100000001B3
      end
      shards[high(hash) % 2 + 1]:logs(("/o%d: cleaned up"):format(i))
    end
    assert.equal(40, #stage.service.requests)
    assert.truthy(leases:get "s-0-of-2" and leases:get "s-1-of-2")
  end)

  it(
    "release 2,000 objects, none before its cleanup, while they are killed and paused in turn #long",
    function()
      local cleaned, count, engines = {}, 0, {}
      local early = {}
      local proxy = cluster.proxy()
      function proxy.intercept(request)
        local name = request.method == "PATCH" and request.path:match "/configmaps/(.*)"
        local releases = name
          and (
            request.body:find '"finalizers":null'
            or request.body:find '"remove","path":"/metadata/finalizers"'
          )
        early[#early + 1] = releases and not cleaned[name] and name or nil
      end
      local quota, waiting = 0, {}
      local function serve()
        while count < quota and #waiting > 0 do
          local request = table.remove(waiting, 1)
          count = count + (cleaned[request.path:sub(2)] and 0 or 1)
          cleaned[request.path:sub(2)] = true
          request:reply(204)
        end
      end
      stage.service:answer(function(request)
        table.insert(waiting, request)
        serve()
      end)
      for i = 1, 2000 do
        stage:doom("o" .. i)
      end
      for i = 1, 3 do
        engines[i] = replica(proxy.kubeconfig)
      end
      local function leader()
        return eventually(function()
          for i, engine in ipairs(engines) do
            local log = engine:log()
            if
              not engine.paused
              and support.count(log, "leading, with") > support.count(log, "no longer leading")
            then
              return i
            end
          end
        end, 60)
      end
      local function let_through(more)
        quota = quota + more
        serve()
        eventually(function()
          return count >= quota
        end, 120)
      end

      for _, fault in ipairs { "kill", "pause", "kill" } do
        let_through(500)
        local i = leader()
        if fault == "kill" then
          engines[i].kill()
          engines[i] = replica(proxy.kubeconfig)
        else
          engines[i].paused = true
          engines[i]:signal "sigstop"
          leader()
          engines[i]:signal "sigcont"
          engines[i]:logs "no longer leading"
          engines[i].paused = false
        end
      end
      let_through(500)
      eventually(function()
        return #stage.objects:list { limit = 1 } == 0
      end, 120)
      assert.same({ 2000, {} }, { count, early })
      assert.is_true(#proxy:matching(function(request)
        return request.body:find '"finalizers":null'
      end) >= 2000)
    end
  )
end)
