-- finlua uninstall

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local Leases = require "commands.leases"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local find_scope = require "commands.uninstall.scope"
local guard = require "commands.uninstall.guard"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"
local policies = require "commands.uninstall.admission"
local time = require "finlua.time"

local STOP_SECONDS, RENEW_SECONDS, AFTER_SUCCESS_SECONDS = 30, 5, 600

-- Long enough for an engine to obey a stop, and for one that has not to put a key back. It is also
-- above the one second to which the cluster tells its time.
local QUIET_SECONDS = 1.5
local MOST_REMOVALS = 3 -- of one key from one object
local MOST_NAMED = 5
local COMES_BACK = "The engine adds the keys again in"

---What one pass over the cluster has found of a key.
---@class finlua.Counts
---@field key string
---@field live integer
---@field deleting integer
---@field tombstones integer Among those.
---@field latest? finlua.Tombstone The one whose time is up last.
---@field held string[] Some of those that are being deleted.

local leases ---@type finlua.Leases
local leaving = {} ---@type finlua.Leaving[]
local renewed_at = math.huge -- when the stops were last written
local removals, removed = {}, 0 -- `removals` is by UID and key, for a sample of the objects
local refusals = {} ---@type string[] One sentence for each key that stays on a live object.

---@param has_succeeded boolean?
local function write_stops(has_succeeded)
  local now, by_home = math.floor(native.cluster_now() * 1000), {}
  for _, key in ipairs(leaving) do
    local stops = native.stops(key.names, {
      namespaces = key.namespaces,
      untilMs = now + 1000 * (has_succeeded and AFTER_SUCCESS_SECONDS or STOP_SECONDS),
      doneMs = has_succeeded and now or nil,
    })
    for _, home in ipairs(key.homes) do
      by_home[home] = check.merged(by_home[home] or {}, stops)
    end
  end
  for _, home in ipairs(check.sorted_keys(by_home)) do
    Leases.annotate(home, function()
      return by_home[home]
    end)
  end
  renewed_at = time.now()
end

local function renew()
  if time.now() - renewed_at > RENEW_SECONDS then
    renewed_at = time.now() -- the removals beside this one need not write them too
    write_stops()
  end
end

---What the server refuses is noted, and stops no other object. A server that does not answer does.
---@param target finlua.Target
---@param name string
local function remove(target, name)
  local id, label = target.obj:get_uid() .. name, check.label(target.obj)
  if (removals[id] or 0) >= MOST_REMOVALS then
    local advice = "an engine that does not read the stop, or an admission policy, puts it back"
    return table.insert(refusals, ("%s keeps getting %s: %s"):format(label, name, advice))
  elseif removals[id] or removed < 1000 then
    removals[id] = (removals[id] or 0) + 1
  end
  local is_off, failure = native.retire(kinds.full_name(target.kind), target.obj, { name }, "live")
  if failure and failure.code ~= 409 then
    table.insert(refusals, ("%s keeps %s: %s"):format(label, name, failure.message))
    if (failure.code or 0) == 0 or failure.code == 401 then
      command.fail("%s", table.remove(refusals))
    end
  end
  removed = removed + (is_off and 1 or 0)
  command.progress("removed %s", command.count(removed, "key"))
end

---@param tombstone finlua.Tombstone
---@return number
local function seconds_left(tombstone)
  local is_approved = native.marked(tombstone.obj, { tombstone.header.key }, "approved")
  return is_approved and 0 or leases:time_due(tombstone) - native.cluster_now()
end

---A tombstone outlives its `-n`, so all count but those that another running engine has.
---@param key finlua.Leaving
---@param counts finlua.Counts
local function count_tombstones(key, counts)
  local function is_ours(tombstone)
    local namespace = tombstone.obj.metadata.namespace
    local is_others = namespace
      and key.namespaces
      and not list.has(key.namespaces, namespace)
      and list.find(leases:running(key.names, tombstone.home.name), function(shard)
        local watched = (Leases.claim(shard, key.names) or {}).namespaces
        return not watched or list.has(watched, namespace)
      end)
    return list.has(key.names, tombstone.header.key) and not is_others
  end
  for _, name in ipairs(key.homes) do
    for _, tombstone in
      ipairs(
        name ~= "default" and Home.new(name):try_tombstones(is_ours, not leases:is_home(name)) or {}
      )
    do
      counts.deleting, counts.tombstones = counts.deleting + 1, counts.tombstones + 1
      counts.held[counts.deleting] = counts.deleting <= MOST_NAMED and check.label(tombstone.obj)
        or nil
      if not counts.latest or seconds_left(tombstone) > seconds_left(counts.latest) then
        counts.latest = tombstone
      end
    end
  end
end

---Counts the objects that have the key, and with `removes` takes it off the live ones.
---@param key finlua.Leaving
---@param removes boolean?
---@return finlua.Counts
local function pass(key, removes)
  local counts = { key = key.names[1], live = 0, deleting = 0, tombstones = 0, held = json.array() }
  local clear_later, finish = batch.queue(function(target)
    for _, name in ipairs(key.names) do
      if target.obj:has_finalizer(name) then
        renew()
        remove(target, name)
      end
    end
  end)
  cluster.each(key.kinds, command.namespaces, function(target)
    local obj, has = target.obj, false
    renew()
    for _, name in ipairs(key.names) do
      has = has or obj:has_finalizer(name)
    end
    local is_due = has and (obj:is_deleting() or native.holding(obj, key.names) ~= nil) -- or deselected
    if has and removes and not is_due then
      clear_later(target)
    end
    if is_due then
      counts.deleting = counts.deleting + 1
      counts.held[counts.deleting] = counts.deleting <= MOST_NAMED and check.label(obj) or nil
    elseif has then
      counts.live = counts.live + 1
    end
  end)
  finish()
  count_tombstones(key, counts)
  cluster.check_read()
  return counts
end

local function check_refusals()
  table.sort(refusals)
  for _, refusal in ipairs(refusals) do
    command.warn("%s", refusal)
  end
  if refusals[1] then
    local text = "%s could not be removed; mend the cause and run this again. %s %d s"
    command.fail(text, command.count(#refusals, "key"), COMES_BACK, STOP_SECONDS)
  end
end

---@param keys finlua.Leaving[]
---@param removes boolean?
---@return integer live
---@return finlua.Counts? held The first key that holds a deleted object.
local function pass_all(keys, removes)
  local live, held = 0, nil
  for _, key in ipairs(keys) do
    local counts = pass(key, removes)
    live, held = live + counts.live, held or counts.deleting > 0 and counts or nil
  end
  check_refusals()
  return live, held
end

---Goes on until a pass, after a quiet moment, finds none of these keys. The scripts' own keys stay on
---live objects while any deletion is pending. Protected objects wait for exactly that, so theirs do not.
---@param keys finlua.Leaving[]
---@param is_derived boolean
---@param deadline number
local function clear(keys, is_derived, deadline)
  local told, seen_removed = nil, removed
  repeat
    time.sleep(QUIET_SECONDS + (removed > seen_removed and native.mover_seconds() or 0))
    seen_removed = removed
    renew()
    local live, held = pass_all(keys, is_derived)
    if held and time.now() >= deadline then
      local names = table.concat(held.held, ", ") .. (held.deleting > MOST_NAMED and ", ..." or "")
      local objects = command.count(held.deleting, "deleted object")
      local advice = "see finlua status. " .. COMES_BACK
      command.fail("%s still holds %s: %s; %s %d s", held.key, objects, names, advice, STOP_SECONDS)
    elseif held and held.deleting ~= told then
      told = held.deleting
      command.info("waiting for the cleanup of %s by %s", command.count(told, "object"), held.key)
    elseif not held and live > 0 and not is_derived then
      local started = time.now()
      pass_all(keys, true)
      deadline = deadline + (time.now() - started)
    end
  until live == 0 and not held
end

---@param keys finlua.Leaving[]
---@return string? # why a tombstone keeps the command from finishing in its time
local function preview(keys)
  local problem
  local all, rows = json.array(), { { "KEY", "LIVE, TO LOSE IT", "DELETED, TO BE CLEANED UP" } }
  for i, key in ipairs(keys) do
    all[i] = pass(key)
    rows[i + 1] = { all[i].key, tostring(all[i].live), tostring(all[i].deleting) }
    local left = all[i].latest and seconds_left(all[i].latest) or 0
    if left > (command.timeout or 300) then
      local text =
        "%s has %s, the last due in %s. Wait for that, or end each with finlua approve, retire or restore"
      problem =
        text:format(all[i].key, command.count(all[i].tombstones, "tombstone"), command.age(left))
    end
    all[i].latest = nil
  end
  command.report({ keys = all }, rows)
  return problem
end

---Takes the keys off. A failure leaves the policies as they were.
---@param own finlua.Leaving[]
---@param derived finlua.Leaving[]
---@param policy_homes string[]
---@param deadline number
local function uninstall(own, derived, policy_homes, deadline)
  local changes = {}
  local function lapse_guards()
    for _, key in ipairs(own) do
      guard.lapse(leases, { key = key.names[1], namespaces = key.namespaces }, changes)
    end
  end
  local ok, err = pcall(function()
    write_stops()
    for _, key in ipairs(own) do
      policies.stop(key.names, policy_homes, key.homes, changes)
    end
    lapse_guards()
    clear(own, false, deadline)
    if derived[1] then
      clear(derived, true, math.max(deadline, time.now() + 30))
    end
    write_stops(true)
    lapse_guards() -- again, in case the engine wrote before it saw the stop
  end)
  if not ok then
    guard.undo(changes)
    error(err, 0)
  end
end

return function()
  local deadline = time.now() + (command.timeout or 300)
  leases = Leases.read()
  local own, derived, problem = find_scope(leases)
  local keys = list.extend(list.extend(leaving, own), derived)

  problem = preview(keys) or problem
  local names = {}
  for _, key in ipairs(keys) do
    list.extend(names, key.names)
  end
  local policy_homes = policies.check(names)
  if problem then
    command.fail("%s", problem)
  elseif not command.options.yes then
    return command.info "--yes does it, while the engine still runs"
  elseif #keys == 0 then
    return command.info "there are no keys"
  end
  uninstall(own, derived, policy_homes, deadline)
  time.sleep(QUIET_SECONDS) -- so that an engine which starts after this command can tell
  local advice = "remove the engine within ten minutes"
  command.info("removed %s, and no object has one now; %s", command.count(removed, "key"), advice)
end
