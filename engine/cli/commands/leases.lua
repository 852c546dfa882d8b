-- The pauses in a cluster, and the engines that obey them, as their Leases show them.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local kube = require "finlua.kube"
local list = require "finlua.internal.list"
local time = require "finlua.time"

local NAME = native.pauses_lease
local MOST_TRIES = 16

local everywhere = kube.resource "leases.v1.coordination.k8s.io"

---@class finlua.Pause
---@field key string "?" if its record cannot be read.
---@field namespace string Where it is kept.
---@field paused boolean
---@field atMs integer
---@field by string
---@field reason string
---@field asked? string The same in each home that one command has paused.

---One shard of one engine, as its Lease or its confirmation of a pause shows it.
---@class finlua.Shard
---@field namespace string
---@field engine string
---@field shard integer
---@field shards integer

---@class finlua.EngineLease: finlua.Shard
---@field keys string[][] The names of each key.
---@field unwatched table<string, string[]> By key, the resources that it cannot watch.
---@field denied table<string, string[]> The same where it lacks rights.
---@field standsBy table<string, string[]> By key, the engines that go first, as "HOME/NAME".
---@field rivals table<string, string[]> By key, the other engines that have it.
---@field claims table<string, finlua.Claim> By each name of its keys. An engine of 0.2 has none.
---@field ownerless table<string, finlua.Claim> The names that objects may have, and none of its scripts.
---@field is_live boolean
---@field unelected? boolean
---@field home? boolean Its namespace is a home for tombstones and adoptions.
---@field account? string The user that it is to the server.
---@field groups? string[]

---With no `namespaces`, the engine watches all.
---@alias finlua.Claim { resources: string[], protects: string[]?, namespaces: string[]?, selectsIn: string[]?, softDelete: integer?, delay: integer?, approval: boolean?, brakeMax: integer?, brakeSeconds: integer?, cleansRetained: boolean?, releasesDeselected: boolean?, copies: string? }

---@class finlua.Confirmation: finlua.Shard
---@field names string[]
---@field asked string
---@field running string[]
---@field runningCount integer

---@class finlua.Leases
---@field pauses table<string, finlua.Object> The Lease of pauses, by namespace.
---@field shards finlua.EngineLease[]
---@field given? string That of `--own-namespace`.
---@field fallback string Where an engine's home is if nothing says else.
---@field is_forbidden? boolean Only some namespaces could be read, for lack of rights.
---@field problem? string Why an engine that the command should reach may be missing.
local Leases = {}
Leases.__index = Leases

---@param self finlua.Leases
---@param namespace string? All.
---@return finlua.Error?
local function read_in(self, namespace)
  local client = namespace and everywhere:namespace(namespace) or everywhere
  local ok, err = pcall(function()
    for lease in client:each { field_selector = "metadata.name=" .. NAME } do
      self.pauses[lease:get_namespace()] = lease
    end
    for lease in client:each { selector = native.engine_label } do
      local shard = native.engine_record(lease)
      if shard then
        shard.namespace = lease:get_namespace()
        shard.is_live = native.is_live(lease, native.cluster_now())
        table.insert(self.shards, shard)
      end
    end
  end)
  return not ok and err or nil
end

---Reads the likely home, and the homes of the rivals that its engines name.
---@param self finlua.Leases
local function read_from_home(self)
  local homes = { self.fallback }
  for _, home in ipairs(homes) do
    local err = read_in(self, home)
    self.problem = self.problem or err and ("cannot read the Leases in %s: %s"):format(home, err)
    for _, shard in ipairs(home == self.fallback and self.shards or {}) do
      for _, by_key in ipairs { shard.standsBy, shard.rivals } do
        for _, engines in pairs(by_key) do
          for _, engine in ipairs(engines) do
            list.include(homes, { engine:match "^[%l%d-]+" })
          end
        end
      end
    end
  end
  if not self.given and (self.problem or not self.shards[1] and not self.pauses[self.fallback]) then
    self.problem =
      "Leases cannot be listed in every namespace; name the engine's with --own-namespace"
  end
end

---Reads every namespace or, where that is forbidden, the ones that it knows of.
---@return finlua.Leases
function Leases.read()
  local given = command.options["own-namespace"]
  local fallback = given or #command.namespaces == 1 and command.namespaces[1] or "default"
  local self = setmetatable({ pauses = {}, shards = {}, given = given, fallback = fallback }, Leases)
  local err = read_in(self)
  self.is_forbidden = err and err.code == 403
  if self.is_forbidden then
    read_from_home(self)
  elseif err then
    self.problem = "cannot read the Leases: " .. tostring(err)
  end
  return self
end

---The Lease of pauses as it is now.
---@param namespace string
---@return finlua.Object?
function Leases.reread(namespace)
  return everywhere:namespace(namespace):get(NAME)
end

---The names that this shard has for the key, if it has that.
---@param shard finlua.EngineLease
---@param key string
---@return string[]?
function Leases.names_in(shard, key)
  return list.find(shard.keys, function(names)
    return list.has(names, key)
  end)
end

---@param shard finlua.Shard
---@return string
function Leases.label(shard)
  return ("%s/%s"):format(shard.namespace, shard.engine)
end

---What the shard says of its hold on the key that has one of these names.
---@param shard finlua.EngineLease
---@param names string[]
---@return finlua.Claim?
function Leases.claim(shard, names)
  for _, name in ipairs(names) do
    if shard.claims[name] or shard.ownerless[name] then
      return shard.claims[name] or shard.ownerless[name]
    end
  end
  return nil
end

---@param claim finlua.Claim?
---@param namespace string "" for an object that is in none.
---@return boolean
function Leases.covers(claim, namespace)
  return not (claim and claim.namespaces) or namespace == "" or list.has(claim.namespaces, namespace)
end

---How much of what the shard watches is in the namespaces of `-n`. An engine of 0.2 does not tell.
---@param shard finlua.EngineLease
---@param names string[]
---@return "all"|"some"|"none"|"unknown"
function Leases.overlap(shard, names)
  local claim = Leases.claim(shard, names)
  if #command.namespaces == 0 then
    return "all"
  elseif not claim or not claim.namespaces then
    return claim and "some" or "unknown"
  end
  local inside = list.filter(claim.namespaces, function(namespace)
    return list.has(command.namespaces, namespace)
  end)
  return #inside == 0 and "none" or #inside < #claim.namespaces and "some" or "all"
end

---The shards that have one of the names, running or not.
---@param names string[]
---@param home string? All.
---@return finlua.EngineLease[]
function Leases:ever_having(names, home)
  return list.filter(self.shards, function(shard)
    return shard.namespace == (home or shard.namespace)
      and list.find(names, function(name)
        return Leases.names_in(shard, name)
      end)
  end)
end

---The same, but for those of a stopped engine whose home has a running one.
---@param names string[]
---@param home string? All.
---@return finlua.EngineLease[]
function Leases:having(names, home)
  local runs, all = {}, self:ever_having(names, home)
  for _, shard in ipairs(all) do
    if shard.is_live then
      runs[shard.namespace], runs[Leases.label(shard)] = true, true
    end
  end
  return list.filter(all, function(shard)
    return runs[Leases.label(shard)] or not runs[shard.namespace]
  end)
end

---@param names string[]
---@param home string? All.
---@return finlua.EngineLease[]
function Leases:running(names, home)
  return list.filter(self:having(names, home), function(shard)
    return shard.is_live
  end)
end

---The name, and then the key's other names, as far as its engines have told them.
---@param key string
---@param home string? Only the engines there.
---@return string[]
function Leases:names(key, home)
  local told = {}
  for _, shard in ipairs(self.shards) do
    local is_asked = shard.namespace == (home or shard.namespace)
    list.extend(told, is_asked and Leases.names_in(shard, key) or {})
  end
  for namespace, lease in pairs(self.pauses) do
    for _, confirmation in
      pairs(namespace == (home or namespace) and native.confirmations(lease) or {})
    do
      list.extend(told, list.has(confirmation.names, key) and confirmation.names or {})
    end
  end
  table.sort(told)
  return list.include({ key }, told)
end

---The namespaces of the engines that have the key, and of its earlier pauses. Of those that `--own-namespace`
---does not name, only the ones that have such an engine.
---@param names string[]
---@return string[]
function Leases:homes(names)
  local homes = {}
  for _, shard in ipairs(self:having(names)) do
    homes[shard.namespace] = true
  end
  for namespace, lease in pairs(self.given and {} or self.pauses) do
    homes[namespace] = homes[namespace] or native.pauses(lease, names)[1]
  end
  return list.include({ self.given }, check.sorted_keys(homes))
end

---Whether an engine has said that this namespace is its home.
---@param namespace string
---@return boolean
function Leases:is_home(namespace)
  return list.find(self.shards, function(shard)
    return shard.home and shard.namespace == namespace
  end) ~= nil
end

---The namespaces that may have tombstones and adoptions.
---@param names string[]? Only those of a key's engines.
---@return string[]
function Leases:record_homes(names)
  local homes = { self.given ~= "default" and self.given or nil }
  for _, shard in ipairs(self.shards) do
    local has_key = not names or Leases.claim(shard, names)
    list.include(homes, { shard.home and has_key and shard.namespace or nil })
  end
  return homes
end

---When a tombstone's time is up: its key may have got a longer soft_delete since.
---@param tombstone finlua.Tombstone
---@return number
function Leases:time_due(tombstone)
  local names, period = { tombstone.header.key }, tombstone.header.period
  for _, shard in ipairs(self:having(names, tombstone.home.name)) do
    period = math.max(period, (Leases.claim(shard, names) or {}).softDelete or 0)
  end
  return time.parse(tombstone.obj.metadata.deletionTimestamp) + period
end

---Where an engine would be that has not told of the key, as one that has yet to start.
---@return string
function Leases:likely_home()
  local homes = {}
  for _, shard in ipairs(self.shards) do
    list.include(homes, { shard.namespace })
  end
  return #homes == 1 and not self.given and #command.namespaces ~= 1 and homes[1] or self.fallback
end

---The pauses that are on.
---@param names string[]? Of one key; all keys.
---@param home string? All.
---@return finlua.Pause[]
function Leases:active(names, home)
  local found = json.array()
  for _, namespace in ipairs(home and { home } or check.sorted_keys(self.pauses)) do
    local lease = self.pauses[namespace]
    for _, pause in ipairs(lease and native.pauses(lease, names) or {}) do
      local latest = not names
        and pause.key
        and native.pauses(lease, self:names(pause.key, namespace))[1]
      if pause.paused and (not latest or latest.key == pause.key) then
        pause.key, pause.namespace, pause.v = pause.key or "?", namespace, nil
        table.insert(found, pause)
      end
    end
  end
  return found
end

---Changes the annotations of the Lease of pauses, and plans again if somebody has written it meanwhile.
---@param namespace string
---@param plan fun(lease: finlua.Object?): table<string, any>
function Leases.annotate(namespace, plan)
  local client = everywhere:namespace(namespace)
  for try = 1, MOST_TRIES do
    local lease = Leases.reread(namespace)
    local metadata = { name = NAME, annotations = plan(lease) }
    local ok, err
    if lease then
      metadata.resourceVersion = lease:get_resource_version()
      ok, err = pcall(client.patch, client, NAME, { metadata = metadata })
    else
      ok, err = pcall(client.create, client, { metadata = metadata })
    end
    if ok then
      return
    elseif type(err) ~= "table" or err.code ~= 409 or try == MOST_TRIES then
      error(err, 0)
    end
  end
end

---Writes a pause or a resume, and removes the confirmations of the last.
---@param home string
---@param names string[]
---@param change { paused: boolean, by: string, reason: string?, asked: string?, now: number? }
function Leases.write(home, names, change)
  Leases.annotate(home, function(lease)
    change.now = select(2, Leases.now_ms()) / 1000
    local wanted = native.change_pause(lease, names, change)
    for annotation, confirmation in pairs(native.confirmations(lease)) do
      wanted[annotation] = list.has(confirmation.names, names[1]) and json.null or nil
    end
    return wanted
  end)
end

---Milliseconds since 1970, by the cluster's clock. That tells only whole seconds, so there are two readings.
---@return integer earlier
---@return integer later
function Leases.now_ms()
  local now = native.cluster_now()
  local told = native.told_time() or now
  return math.floor(math.min(now, told) * 1000), math.floor(math.max(now, told) * 1000)
end

---To follow "KEY is paused". Such as " by alice, 5m ago: a wrong delete".
---@param pause finlua.Pause
---@return string
function Leases.describe(pause)
  local age = command.age(math.max(0, native.cluster_now() - pause.atMs / 1000))
  return native.printable(
    (pause.by ~= "" and " by " .. pause.by or "")
      .. (pause.atMs > 1 and ", " .. age .. " ago" or "")
      .. (pause.reason ~= "" and ": " .. pause.reason or "")
  )
end

return Leases
