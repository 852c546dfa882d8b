-- Steady churn with faults and reloads: FINLUA_SOAK_MINUTES=30 ./dev test spec/long/soak.lua
-- One engine speaks TLS and HTTP/2 through a relay of bytes. The other speaks HTTP/1.1 through a
-- proxy, which can also fake replies.
-- luacheck: std +busted
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"
local uv = require "luv"

local SECONDS = 60 * assert(tonumber(os.getenv "FINLUA_SOAK_MINUTES" or "30"), "minutes, please")
assert(SECONDS >= 600, "under 10 minutes, a quarter does not hold two rounds of faults")
local OBJECTS_A_SECOND, FAULT_SECONDS, FAULT_PERIOD, RELOAD_PERIOD = 5, 3, 10, 4

-- Faults bring bursts, and a leak raises the floor between them. This is how far the floor of the
-- last quarter may lie above that of the second; the first is a warm-up.
local SLACK = { rss = 1024, anonymous = 1024, descriptors = 16, connections = 16 }
local GAUGES = { "rss", "anonymous", "descriptors", "connections" }

local function reset_watch(lane)
  for _, watch in ipairs(lane.proxy.watches()) do
    watch:reset()
  end
end

-- A fault is a function that starts it on a lane. This one is for every other request to a party.
local function spoil(party, how)
  return function(lane)
    lane[party].intercept = function(request)
      if request.query.watch or math.random(2) == 1 then
        how(request, lane)
        return true
      end
    end
    if party == "proxy" then
      reset_watch(lane)
    end
  end
end

local function refuse(code, reason, retry_after)
  return function(request)
    local headers = { ["Content-Type"] = "application/json", ["Retry-After"] = retry_after }
    request:reply(code, cluster.status(code, reason), headers)
  end
end

local function reset(request)
  request:reset()
end

local function swallow() end

local SERVICE_FAULTS =
  { spoil("audit", refuse(503, "Down")), spoil("audit", reset), spoil("audit", swallow) }

local RELAY_FAULTS = {
  function(lane)
    lane.relay.reset()
  end,
  function(lane)
    lane.relay.is_closed = true
    lane.relay.reset()
  end,
  function(lane)
    lane.relay.freeze()
  end,
  table.unpack(SERVICE_FAULTS),
}

local PROXY_FAULTS = {
  spoil("proxy", reset),
  spoil("proxy", refuse(429, "TooManyRequests", "1")),
  spoil("proxy", refuse(500, "InternalError")),
  spoil("proxy", function(request, lane)
    if request.query.watch then
      return refuse(410, "Expired")(request)
    end
    lane.proxy.forward(request, function()
      request:reset()
    end)
  end),
  spoil("proxy", swallow),
  table.unpack(SERVICE_FAULTS),
}

local Lane = {}
Lane.__index = Lane

local function script(stage, version)
  return stage:script {
    extra = "retry = { max = 5 }, timeout = 5",
    body = ("obj:set_annotations { version = '%d' } %s return true"):format(version, Stage.CALL),
  }
end

function Lane.new(name, faults, party, link)
  local stage = Stage.new()
  local self = { name = name, faults = faults, stage = stage, audit = stage:audit(), [party] = link }
  self.made, self.deleted, self.spoilt, self.saves, self.samples = 0, 0, 0, 0, {}
  self.engine = stage:start(script(stage, 0), link.kubeconfig, "--listen", "127.0.0.1:0")
  return setmetatable(self, Lane)
end

-- Objects are deleted in the order they were made, each once the engine has given it the key.
function Lane:delete_keyed()
  while self.deleted < self.made and self.stage:keys("o" .. self.deleted + 1)[1] do
    self.deleted = self.deleted + 1
    self.stage.objects:delete("o" .. self.deleted)
  end
end

function Lane:churn()
  self:delete_keyed()
  self.made = self.made + 1
  self.stage:create("o" .. self.made)
end

function Lane:spoil()
  self.faults[self.spoilt % #self.faults + 1](self)
  self.spoilt = self.spoilt + 1
end

function Lane:mend()
  local link = self.relay or self.proxy
  self.audit.intercept, link.intercept, link.is_closed = nil, nil, nil
  self.stage.service.requests = {}
  link.requests = self.proxy and { table.remove(self.proxy.watches()) }
end

function Lane:reload()
  self.saves = self.saves + 1
  local text = script(self.stage, self.saves) .. (self.saves % 10 == 5 and ")" or "")
  os.rename(self.stage:save("next.tmp", text), self.stage.folder .. "/main.lua")
end

function Lane:sample()
  local at = "/proc/" .. self.engine.pid
  local status = support.read(at .. "/status")
  local sample = { descriptors = 0, connections = 0 }
  sample.rss = tonumber(status:match "VmRSS:%s*(%d+)")
  sample.anonymous = tonumber(status:match "RssAnon:%s*(%d+)")
  for name in uv.fs_scandir_next, uv.fs_scandir(at .. "/fd") do
    local is_socket = (uv.fs_readlink(at .. "/fd/" .. name) or ""):find "^socket:"
    sample.descriptors = sample.descriptors + 1
    sample.connections = sample.connections + (is_socket and 1 or 0)
  end
  table.insert(self.samples, sample)
end

-- The floor, the median and the peak of a gauge in one quarter of the run.
function Lane:quarter(gauge, n)
  local values, size = {}, math.floor(#self.samples / 4)
  for i = 1, size do
    values[i] = self.samples[(n - 1) * size + i][gauge]
  end
  table.sort(values)
  return values[1], values[math.ceil(size / 2)], values[size]
end

function Lane:report()
  local log = self.engine:log()
  print(
    ("\n%s: %d objects, %d cleanups repeated, %d faults, %d reloads, %d refused"):format(
      self.name,
      self.made,
      self.audit.repeated,
      self.spoilt,
      support.count(log, "reloaded"),
      support.count(log, "keeps serving")
    )
  )
  print "  floor, median and peak in each quarter; memory in KiB"
  for _, gauge in ipairs(GAUGES) do
    local line = ("  %-12s"):format(gauge)
    for n = 1, 4 do
      line = line .. ("%21s"):format(("%d %d %d"):format(self:quarter(gauge, n)))
    end
    print(line)
  end
end

cluster.suite(describe, pending)("a soak", function()
  after_each(support.cleanup)

  it("releases nothing early, leaves nothing stuck, and stays flat", function()
    local lanes = {
      Lane.new("HTTP/2 over TLS", RELAY_FAULTS, "relay", cluster.relay()),
      Lane.new("HTTP/1.1", PROXY_FAULTS, "proxy", cluster.proxy()),
    }
    local started = support.now()
    local waiting = {
      { Lane.churn, every = 1 / OBJECTS_A_SECOND, at = 0 },
      { Lane.spoil, every = FAULT_PERIOD, at = FAULT_PERIOD },
      { Lane.mend, every = FAULT_PERIOD, at = FAULT_PERIOD + FAULT_SECONDS },
      { Lane.reload, every = RELOAD_PERIOD, at = RELOAD_PERIOD },
      { Lane.sample, every = 1, at = 0 },
    }
    support.eventually(function()
      local now = support.now() - started
      for _, chore in ipairs(waiting) do
        if now >= chore.at then
          chore.at = chore.at + chore.every
          for _, lane in ipairs(lanes) do
            chore[1](lane)
          end
        end
      end
      return now >= SECONDS
    end, SECONDS + 60)

    for _, lane in ipairs(lanes) do
      lane:mend()
      lane:report()
    end
    for _, lane in ipairs(lanes) do
      support.eventually(function()
        lane:delete_keyed()
        return lane.deleted == lane.made
      end, 600)
      lane.stage:is_empty(600)
      assert.same({ lane.made, {} }, { lane.audit.cleaned, lane.audit.untimely })
    end
    for _, lane in ipairs(lanes) do
      for _, gauge in ipairs(GAUGES) do
        local growth = lane:quarter(gauge, 4) - lane:quarter(gauge, 2)
        assert(growth <= SLACK[gauge], ("%s: %s grew by %d"):format(lane.name, gauge, growth))
      end
    end
  end)
end)
