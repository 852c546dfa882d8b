-- The inventories of a running engine, on a real API server.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, contains, eventually, lacks = Stage.KEY, support.contains, support.eventually, support.lacks
local ORPHANS, FAILED =
  'finlua_orphans{key="' .. K .. '"} ', 'finlua_inventory_failed{key="' .. K .. '"} '
local INVENTORY = [[inventory_every = %s, inventory = function()
  local entries = {}
  for i, name in ipairs(json.decode(http.get(finlua.config.url .. "/").body)) do
    entries[i] = { metadata = { namespace = %q, name = name } }
  end
  return entries
end]]

cluster.suite(describe, pending)("the daily inventory", function()
  local stage

  local function start(every, ...)
    local options = { extra = INVENTORY:format(every, stage.namespace) }
    return stage:start(options, nil, "--listen=127.0.0.1:0", ...)
  end

  local function shows(engine, sample)
    eventually(function()
      return engine.metrics():find(sample .. "\n", 1, true)
    end)
  end

  local function lists(...)
    local body = json.encode(json.array { ... })
    stage.service:answer(function(request)
      request:reply(200, body)
    end)
  end

  local function status()
    return stage:finlua({ "status", "--own-namespace=" .. stage.namespace }).stdout
  end

  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  it("reports what is an orphan twice in a row, and cleans nothing up", function()
    stage:create "lives"
    stage.service:answer(function(request)
      local once = "once-" .. #stage.service.requests
      request:reply(200, json.encode { "lives", "planted", once })
    end)
    local engine = start(1, "--own-namespace=" .. stage.namespace)
    engine:logs "has no entry that is an orphan twice in a row"
    shows(engine, ORPHANS .. "1")
    contains(status(), ("%s has 1 orphan, such as ConfigMap %s/planted"):format(K, stage.namespace))
    lists "lives"
    shows(engine, ORPHANS .. "0")
    lacks(status(), "orphan")
    assert.same(
      {},
      stage.service:matching(function(request)
        return request.method ~= "GET"
      end)
    )
  end)

  it("counts more orphans than it remembers", function()
    local names = {}
    for i = 1, 750 do
      names[i] = "planted-" .. i
    end
    lists(table.unpack(names))
    shows(start(1), ORPHANS .. "750")
  end)

  it("never takes a failure for no orphans", function()
    lists()
    local engine = start(1)
    shows(engine, ORPHANS .. "0")
    stage.service:answer(500)
    shows(engine, FAILED .. "1")
    engine:logs "are not known"
    lacks(engine.metrics(), ORPHANS)
    contains(status(), "the orphans of " .. K .. " are not known")
    lists()
    shows(engine, FAILED .. "0")
  end)

  it("holds up no cleanup while it hangs, and lets the engine stop", function()
    stage.service:answer(function(request)
      if request.method ~= "GET" then
        request:reply(204)
      end
    end)
    local engine = start(1)
    stage.service:request(1)
    stage:doom "a"
    stage:is_gone "a"
    engine.stop()
  end)

  it("goes by its record after a restart, on the first shard alone", function()
    lists "planted"
    local engine = start(1, "--shard=0/2")
    local other = start(1, "--shard=1/2")
    shows(engine, ORPHANS .. "1")
    lacks(other.metrics(), FAILED)
    engine.kill()

    -- The record now says that one has just begun, for as long as this test can take.
    local leases = cluster.admin.resource("leases"):namespace(stage.namespace)
    local held
    local function postpone()
      for name, text in pairs(leases:get("finlua-pauses"):get_annotations()) do
        local record = json.decode(text)
        record.atMs = (os.time() + 1) * 1000
        record.dueMs, record.count, held = record.atMs + 60000, 7, name
        leases:patch(
          "finlua-pauses",
          { metadata = { annotations = { [name] = json.encode(record) } } }
        )
      end
    end
    postpone()
    contains(held, "inventory.finlua/")
    local calls = #stage.service.requests
    engine = start(3, "--shard=0/2")
    eventually(function()
      postpone()
      return engine.metrics():find(ORPHANS .. "7\n", 1, true)
    end)
    assert.equal(calls, #stage.service.requests)
  end)
end)
