-- One key's inventory in a running engine, if its record says that it is due. It cleans nothing up, and
-- prints { waitMs, count, problem } for daemon/inventories.c.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local compare = require "finlua.internal.sweep.compare"
local crypto = require "finlua.crypto"
local entries = require "finlua.internal.sweep.entries"
local json = require "finlua.json"
local kube = require "finlua.kube"
local list = require "finlua.internal.list"

-- The Lease also has the pauses, which must always find room.
local MOST_SUSPECTS, MOST_NAMES, MOST_PROBLEM_BYTES = 200, 3, 300
local RETRY_MS = 3600 * 1000 -- after one that has failed, or was cut short
local MOST_TRIES = 5

---@class finlua.InventoryRecord
---@field key string
---@field atMs integer When the last one began.
---@field dueMs integer
---@field problem string "" unless the last one failed.
---@field count? integer Of the orphans that the last two both found.
---@field names string[] The first of those.
---@field suspects string[] Hashes of the orphans that the last one found.

local finalizer = command.finalizers[1]
local key, every = finalizer.key, assert(finalizer.every_ms)
local leases = kube.resource("leases.v1.coordination.k8s.io"):namespace(command.options.home)

-- Engines in different namespaces may share a home and a key.
local NAME = native.inventory_annotation(
  ("%s %s %s"):format(key, command.name, table.concat(command.namespaces, ","))
)

---@return integer
local function now_ms()
  return math.floor(native.cluster_now() * 1000)
end

---Stores what `plan` gives, unless that is nil. The write is guarded, so of two replicas only one wins.
---@param plan fun(record: finlua.InventoryRecord): finlua.InventoryRecord?
---@return finlua.InventoryRecord # as it is now
---@return boolean is_written
local function update(plan)
  local none = { key = key, atMs = 0, dueMs = 0, problem = "", names = {}, suspects = {} }
  local failure
  for _ = 1, MOST_TRIES do
    local lease = leases:get(native.pauses_lease)
    local last = lease and native.inventories(lease)[NAME] or none
    local record = plan(last)
    if not record then
      return last, false
    end
    local metadata = {
      name = native.pauses_lease,
      resourceVersion = lease and lease:get_resource_version(),
      annotations = { [NAME] = native.inventory_text(record) },
    }
    local ok, err = pcall(function()
      return lease and leases:patch(metadata.name, { metadata = metadata })
        or leases:create { metadata = metadata }
    end)
    if ok then
      return record, true
    elseif type(err) ~= "table" or err.code ~= 409 and err.code ~= 404 then
      error(err, 0)
    end
    failure = err
  end
  error(failure, 0)
end

---A shorter `inventory_every` counts at once, and a time that is far ahead does not.
---@param record finlua.InventoryRecord
---@return integer
local function wait_ms(record)
  local now = now_ms()
  return record.atMs > now + every and 0 or math.min(record.dueMs, record.atMs + every) - now
end

---@param last finlua.InventoryRecord
---@return table # the fields that a success changes
local function look(last)
  local labels, was_suspect = {}, {}
  for _, entry in ipairs((compare.orphans(compare.in_reach(entries.of_inventories())))) do
    local label = check.label(entry.object)
    labels[crypto.hex_encode(crypto.sha256(label)):sub(1, 12)] = label
  end
  for _, hash in ipairs(last.suspects) do
    was_suspect[hash] = true
  end
  local hashes, again = check.sorted_keys(labels), {}
  for _, hash in ipairs(hashes) do
    again[#again + 1] = was_suspect[hash] and labels[hash] or nil
  end
  table.sort(again)

  -- A full record is a fair sample: it has every hash up to its last.
  local bound = last.suspects[MOST_SUSPECTS]
  local sampled = #list.filter(hashes, function(hash)
    return not bound or hash <= bound
  end)
  return {
    problem = "",
    dueMs = last.atMs + every,
    count = again[1] and math.floor(#again * #hashes / sampled) or 0,
    names = table.move(again, 1, MOST_NAMES, 1, json.array()),
    suspects = table.move(hashes, 1, MOST_SUSPECTS, 1, json.array()),
  }
end

---@param claimed finlua.InventoryRecord
---@return finlua.InventoryRecord
local function take(claimed)
  local ok, found = pcall(look, claimed)
  if not ok then
    local problem = native.masked(tostring(found))
    command.warn("the orphans of %s are not known: %s", key, problem)
    found = { problem = (problem:sub(1, MOST_PROBLEM_BYTES):gsub("[^ -~]", "?")) }
  elseif found.count > 0 then
    local text = "%s has %s, such as %s; see finlua sweep"
    command.warn(text, key, command.count(found.count, "orphan"), found.names[1])
  else
    command.info("the inventory of %s has no entry that is an orphan twice in a row", key)
  end
  return (update(function()
    return check.merged(claimed, found)
  end))
end

return function()
  local record, is_claimed = update(function(last)
    local now = now_ms()
    return wait_ms(last) <= 0
        and check.merged(last, { atMs = now, dueMs = now + math.min(every, RETRY_MS) })
      or nil
  end)
  record = is_claimed and take(record) or record
  local wait = math.max(wait_ms(record), 0)
  print(json.encode { waitMs = wait, count = record.count, problem = record.problem })
end
