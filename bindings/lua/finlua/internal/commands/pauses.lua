-- The pauses in a cluster, and the engines that heed them. docs/brakes.md has the formats. Whoever may
-- write a Lease may write them, so each field is checked.

---@type finlua.native
local native = ...
local Client = require "finlua.internal.client"
local annotations = require "finlua.internal.commands.annotations"
local check = require "finlua.internal.check"
local json = require "finlua.json"
local kube = require "finlua.kube"
local shared = require "finlua.internal.commands.shared"
local time = require "finlua.time"

local pauses = {}

local NAME = "finlua-pauses"
local MOST_TRIES = 16

local leases = kube.resource "leases.v1.coordination.k8s.io"

---@class finlua.Pause
---@field key string "?" if its record cannot be read.
---@field namespace string Where it is kept.
---@field paused boolean
---@field atMs integer
---@field resumedAtMs integer
---@field by string
---@field reason string
---@field brake boolean

---One shard of one engine, as its Lease or its confirmation of a pause shows it.
---@class finlua.Shard
---@field namespace string
---@field engine string
---@field shard integer
---@field shards integer
---@field keys string[][] The names of each key.
---@field unwatched table<string, any> By key, the resources that it cannot watch.
---@field denied table<string, any> The same where it lacks rights.
---@field is_live? boolean
---@field asked? string
---@field running? string[]
---@field runningCount? integer

---@class finlua.Pauses
---@field stores table<string, finlua.Object> The Lease of pauses, by namespace.
---@field shards finlua.Shard[] Those that take part in an election.
---@field fallback string Where an engine's home is if nothing says else.
---@field is_given boolean That is the one of `--own-namespace`, and no other counts.
---@field problem? string Why not all could be read.

---@param value any
---@return string
local function text(value)
  return type(value) == "string" and value or ""
end

---@param value any
---@return integer
local function whole(value)
  return math.type(value) == "integer" and value or 0
end

---@param value any
---@return string[]
local function texts(value)
  local list = json.array()
  for i, item in ipairs(type(value) == "table" and value or {}) do
    list[i] = text(item)
  end
  return list
end

---@param stored table
---@param namespace string
---@return finlua.Shard
local function read_shard(stored, namespace)
  local keys = {}
  for i, names in ipairs(type(stored.keys) == "table" and stored.keys or { stored.names }) do
    keys[i] = texts(names)
  end
  return {
    namespace = namespace,
    engine = text(stored.engine),
    shard = whole(stored.shard),
    shards = math.min(math.max(1, whole(stored.shards)), 1000),
    keys = keys,
    unwatched = type(stored.unwatched) == "table" and stored.unwatched or {},
    denied = type(stored.denied) == "table" and stored.denied or {},
    asked = text(stored.asked),
    running = texts(stored.running),
    runningCount = whole(stored.runningCount),
  }
end

---@param lease finlua.Object
---@return boolean
local function is_held(lease)
  local spec = lease.spec or {}
  local ok, renewed = pcall(time.parse, spec.renewTime)
  return ok
    and text(spec.holderIdentity) ~= ""
    and renewed + whole(spec.leaseDurationSeconds) > native.cluster_now()
end

---Reads every namespace or, where that is forbidden, the one that is most likely.
---@param command finlua.Command
---@return finlua.Pauses
function pauses.read(command)
  local given = command.options["own-namespace"]
  local all = {
    stores = {},
    shards = {},
    fallback = given or #command.namespaces == 1 and command.namespaces[1] or "default",
    is_given = given ~= nil,
  }
  local client = given and leases:namespace(given) or Client.everywhere(leases)
  local ok, found = pcall(client.list, client, { field_selector = "metadata.name=" .. NAME })
  local err = found --[[@as finlua.Error]]
  if not ok and not given and err.code == 403 then
    all.problem =
      "Leases cannot be listed in every namespace; name the engine's with --own-namespace"
    client = leases:namespace(all.fallback)
    ok, found = pcall(client.list, client, { field_selector = "metadata.name=" .. NAME })
  elseif not ok then
    all.problem = tostring(err)
  end
  for _, lease in ipairs(ok and found or {}) do
    all.stores[lease:get_namespace()] = lease
  end

  ok, found = pcall(client.list, client, { selector = "finlua/engine" })
  for _, lease in ipairs(ok and found or {}) do
    local about = annotations.decode(lease:get_annotations()["finlua/engine"])
    local shard = read_shard(about, lease:get_namespace())
    shard.is_live = is_held(lease)
    table.insert(all.shards, shard)
  end
  return all
end

---@param namespace string
---@return finlua.Object?
function pauses.reread(namespace)
  return leases:namespace(namespace):get(NAME)
end

---@param store finlua.Object
---@param stored string
---@return finlua.Pause
local function read_record(store, stored)
  local record = annotations.decode(stored)
  local is_sound = record.v == 1 and whole(record.atMs) > 0 and type(record.paused) == "boolean"
  return {
    key = type(record.key) == "string" and record.key or "?",
    namespace = store:get_namespace(),
    paused = record.paused ~= false or not is_sound,
    atMs = is_sound and record.atMs or 1,
    resumedAtMs = whole(record.paused == false and record.atMs or record.resumedAtMs),
    by = text(record.by),
    reason = is_sound and text(record.reason) or "its record cannot be read",
    brake = record.brake == true,
  }
end

---The latest record under any of a key's names.
---@param store finlua.Object?
---@param names string[]
---@return finlua.Pause?
function pauses.latest(store, names)
  local latest
  for _, name in ipairs(names) do
    local stored = store and store:get_annotations()[native.pause_annotation(name)]
    local record = store and stored and read_record(store, stored)
    if record and (not latest or record.atMs + (record.paused and 1 or 0) > latest.atMs) then
      latest = record
    end
  end
  return latest
end

---@param store finlua.Object?
---@return table<string, finlua.Shard> # by the name of its annotation
function pauses.confirmations(store)
  local found = {}
  for name, stored in pairs(store and store:get_annotations() or {}) do
    if store and name:find "^confirmed%.finlua/" then
      found[name] = read_shard(annotations.decode(stored), store:get_namespace())
    end
  end
  return found
end

---The names that this shard has for the key, if it has that.
---@param shard finlua.Shard
---@param key string
---@return string[]?
function pauses.names_in(shard, key)
  for _, names in ipairs(shard.keys) do
    for _, name in ipairs(names) do
      if name == key then
        return names
      end
    end
  end
  return nil
end

---The name, and then the key's other names, as far as its engines have told them.
---@param all finlua.Pauses
---@param key string
---@return string[]
function pauses.names(all, key)
  local shards, others = check.merged(all.shards), {}
  for _, store in pairs(all.stores) do
    for _, shard in pairs(pauses.confirmations(store)) do
      shards[#shards + 1] = shard
    end
  end
  for _, shard in ipairs(shards) do
    for _, name in ipairs(pauses.names_in(shard, key) or {}) do
      others[name] = name ~= key or nil
    end
  end
  return { key, table.unpack(check.sorted_keys(others)) }
end

---The namespaces of the engines that have the key, or of its earlier pauses. Failing those, the one in
---which it would most likely be.
---@param all finlua.Pauses
---@param names string[]
---@return string[]
function pauses.homes(all, names)
  local own, any, is_elected = {}, {}, false
  for _, shard in ipairs(all.shards) do
    any[shard.namespace] = true
    is_elected = is_elected or shard.is_live and pauses.names_in(shard, names[1]) and true or false
    own[shard.namespace] = own[shard.namespace] or pauses.names_in(shard, names[1])
  end
  for namespace, store in pairs(all.stores) do
    own[namespace] = own[namespace] or pauses.latest(store, names)
  end
  if not is_elected and all.fallback ~= "default" then
    own[all.fallback] = true -- what was found elsewhere may be left from an earlier engine
  end
  if next(own) then
    return check.sorted_keys(own)
  end
  return {
    all.fallback == "default" and not all.is_given and #check.sorted_keys(any) == 1 and next(any)
      or all.fallback,
  }
end

---The pauses that are on.
---@param all finlua.Pauses
---@param names string[]? Of one key; all keys.
---@return finlua.Pause[]
function pauses.active(all, names)
  local found = json.array()
  for _, namespace in ipairs(check.sorted_keys(all.stores)) do
    local store = all.stores[namespace]
    local stored, candidates = store:get_annotations(), { names and pauses.latest(store, names) }
    for _, name in ipairs(names and {} or check.sorted_keys(stored)) do
      local record = name:find "^pause%.finlua/" and read_record(store, stored[name])
      local latest = record and pauses.latest(store, pauses.names(all, record.key))
      candidates[#candidates + 1] = record and (not latest or latest.key == record.key) and record
        or nil
    end
    for _, record in ipairs(candidates) do
      found[#found + 1] = record.paused and record or nil
    end
  end
  return found
end

---Now by the cluster's clock, and later than this record whatever the clocks say.
---@param earlier finlua.Pause?
---@return integer
function pauses.time_after(earlier)
  return math.max(math.floor(native.cluster_now() * 1000), earlier and earlier.atMs + 1 or 0)
end

---@param store finlua.Object?
---@param names string[]
---@param fields table
---@return table<string, any>
local function plan(store, names, fields)
  local last, wanted = pauses.latest(store, names), {}
  for i, name in ipairs(names) do
    if i == 1 or not fields.paused and pauses.latest(store, { name }) then
      wanted[native.pause_annotation(name)] = json.encode(check.merged(fields, {
        v = 1,
        key = name,
        atMs = pauses.time_after(last),
        resumedAtMs = last and last.resumedAtMs or 0,
      }))
    end
  end
  for annotation, shard in pairs(pauses.confirmations(store)) do
    wanted[annotation] = pauses.names_in(shard, names[1]) and json.null or nil
  end
  return wanted
end

---Changes the Lease's annotations, and plans again if somebody else has written it meanwhile.
---@param namespace string
---@param planner fun(store: finlua.Object?): table<string, any>
function pauses.annotate(namespace, planner)
  local client = leases:namespace(namespace)
  for try = 1, MOST_TRIES do
    local store = pauses.reread(namespace)
    local metadata = { name = NAME, annotations = planner(store) }
    local ok, err
    if store then
      metadata.resourceVersion = store:get_resource_version()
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
---@param namespace string
---@param names string[]
---@param fields { paused: boolean, by: string, reason: string?, asked: string? }
function pauses.write(namespace, names, fields)
  pauses.annotate(namespace, function(store)
    return plan(store, names, fields)
  end)
end

---To follow "KEY is paused". Such as " by alice, 5m ago: a wrong delete".
---@param pause finlua.Pause
---@return string
function pauses.describe(pause)
  return native.printable(
    (pause.by ~= "" and " by " .. pause.by or "")
      .. (pause.atMs > 1 and ", " .. shared.age(
        math.max(0, native.cluster_now() - pause.atMs / 1000)
      ) .. " ago" or "")
      .. (pause.reason ~= "" and ": " .. pause.reason or "")
  )
end

return pauses
