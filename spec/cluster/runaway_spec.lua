-- A script that runs away fails with a reason, and another script's objects are still released.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"

local BAD = "example.com/bad"

cluster.suite(describe, pending)("beside", function()
  local stage

  local function start(bad, cpu)
    bad.key, bad.select = BAD, bad.select or 'selector = "none"'
    stage:save("bad.lua", bad)
    return stage:start({ body = "return true" }, nil, "--script-cpu", cpu or "30")
  end

  -- It has no labels, or the other script could add its key between the create and the delete.
  local function doom_bad(name)
    stage:doom(name, { BAD }, { metadata = {} })
  end

  local function still_releases()
    stage:doom "good"
    stage:is_gone "good"
  end

  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  for _, runaway in ipairs(require "spec.support.runaways") do
    local name, body, reason, other_reason = table.unpack(runaway)
    it(name .. " another script's object is released", function()
      local engine = start({ body = body .. " return true" }, reason == "of CPU" and "0.2")
      doom_bad("bad")
      local message = support.eventually(function()
        return engine:log():match "attempt 1 failed: ([^\n]*)\n"
      end)
      support.contains(
        message,
        other_reason and message:find(other_reason, 1, true) and other_reason or reason
      )
      still_releases()
      assert.same({ BAD }, stage:keys "bad")
    end)
  end

  it("32 long computations the other script does not wait for them", function()
    local engine = start { body = 'print "spinning" while true do end' }
    for i = 1, 32 do
      doom_bad("bad" .. i)
    end
    engine:logs("spinning", 32)
    still_releases()
    support.lacks(engine:log(), "failed")
  end)

  it("an endless when on many objects another script's object is released", function()
    for i = 1, 200 do
      stage:create("bad" .. i, nil, { metadata = {} })
    end
    local engine = start { select = "when = function() while true do end end" }
    engine:logs "more than 0.25s in when"
    still_releases()
    assert.same({}, stage:keys "bad1")
  end)

  it("a slow when on a long list another script's object is released", function()
    for i = 1, 400 do
      stage:create("bad" .. i, nil, { metadata = {} })
    end
    local engine = start {
      select = [[when = function()
        local stop = os.clock() + 0.06
        while os.clock() < stop do end
        print "asked"
      end]],
    }
    engine:logs "asked"
    still_releases()
    assert.is_true(support.count(engine:log(), "asked") < 400)
  end)

  it("an endless HTTP body another script's object is released", function()
    stage.service:answer(function(request)
      local function more(err)
        if not err and not request:is_abandoned() then
          request.client:write(("x"):rep(65536), more)
        end
      end
      request.client:write("HTTP/1.1 200 OK\r\n\r\n", more)
    end)
    local engine = start {}
    doom_bad("bad")
    engine:logs "larger than the limit of 16777216 bytes"
    still_releases()
  end)

  it("a request that hangs, the attempt times out and the request is cancelled", function()
    stage.service:hold()
    local engine = start { extra = "timeout = 0.3" }
    doom_bad("bad")
    engine:logs "the attempt timed out after 0.3s"
    support.eventually(function()
      return stage.service.requests[1]:is_abandoned()
    end)
    still_releases()
  end)
end)
