-- finlua resume

---@type finlua.native
local native = ...
local Leases = require "commands.leases"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local find_holds = require "commands.resume.holds"
local json = require "finlua.json"
local list = require "finlua.internal.list"
local targets = require "commands.targets"
local time = require "finlua.time"

local SIGN_SECONDS = 5 -- for an engine that has no Lease to show that it goes on

---The pauses that the command is about. With `--own-namespace` those are the one there, and what the same
---`finlua pause` has written elsewhere. Each home counts only the names that its own engines have told.
---@param leases finlua.Leases
---@param key string
---@return finlua.Pause[] chosen
---@return finlua.Pause[] others Those that stay, although `-n` covers them.
local function choose(leases, key)
  local names, chosen, others = leases:names(key), json.array(), {}
  local first = leases.given and leases:active(leases:names(key, leases.given), leases.given)[1]
    or {}
  for _, home in ipairs(check.sorted_keys(leases.pauses)) do
    local pause, shards = leases:active(leases:names(key, home), home)[1], leases:having(names, home)
    local is_concerned = list.find(shards, function(shard)
      return Leases.overlap(shard, names) ~= "none"
    end) or not shards[1] and (#command.namespaces == 0 or home == leases.fallback)
    local is_named = home == (leases.given or home)
      or pause and first.asked and pause.asked == first.asked
    if pause and is_named and (is_concerned or home == leases.fallback) then
      table.insert(chosen, pause)
    elseif is_concerned then
      others[#others + 1] = leases:active(names, home)[1]
    end
  end
  return chosen, others
end

---Where the engines in these homes have the key. It is nil if one of them does not tell.
---@param leases finlua.Leases
---@param key string
---@param homes string[]
---@return { resources: string[], namespaces: string[] }?
local function reach_of(leases, key, homes)
  local resources, namespaces, is_everywhere, is_known = {}, {}, false, homes[1] ~= nil
  for _, home in ipairs(homes) do
    local names = leases:names(key, home)
    local shards = leases:ever_having(names, home) -- a stopped engine may start again
    is_known = is_known and shards[1] ~= nil
    for _, shard in ipairs(shards) do
      local claim, overlap = Leases.claim(shard, names), Leases.overlap(shard, names)
      if overlap == "some" or overlap == "none" then
        local why = "a pause is lifted in all that its engines watch, and %s watches more than -n"
        command.refuse(
          why .. "; run this without -n, or approve single objects",
          Leases.label(shard)
        )
      end
      is_known = is_known and claim ~= nil
      is_everywhere = is_everywhere or not (claim and claim.namespaces)
      list.include(resources, claim and claim.resources or {})
      list.include(namespaces, claim and claim.namespaces or {})
    end
  end
  return is_known and { resources = resources, namespaces = is_everywhere and {} or namespaces }
    or nil
end

---@param target finlua.Target
---@param names string[]
---@return string?
local function hold_of(target, names)
  return (native.held(target.obj, native.holding(target.obj, names) or names) or {}).hold
end

---What the key holds: objects, and then the tombstones that no longer wait for their time. An object that a
---restore or the engine has just saved is there in both forms.
---@param leases finlua.Leases
---@param key string
---@param homes string[]
---@param wanted finlua.Kind[]
---@param namespaces string[]
---@return finlua.Target[]
---@return integer later How many other tombstones there are.
local function find_waiting(leases, key, homes, wanted, namespaces)
  local names, waiting, is_there, later = leases:names(key), {}, {}, 0
  cluster.each(wanted, namespaces, function(target)
    if native.holding(target.obj, names) then
      waiting[#waiting + 1], is_there[target.obj:get_uid()] = target, true
    end
  end)
  for _, target in ipairs(targets.tombstones(leases, key)) do
    local obj, tombstone = target.obj, assert(target.tombstone)
    local is_due = leases:time_due(tombstone) <= native.cluster_now()
      or hold_of(target, names)
      or native.marked(obj, names, "approved")
      or native.marked(obj, names, "restoring")
    if list.has(homes, tombstone.home.name) then
      waiting[#waiting + 1] = is_due and target or nil
      later = later + ((is_due or is_there[obj:get_uid()]) and 0 or 1)
    end
  end
  return waiting, later
end

---Says how many objects stay under which other hold.
---@param held table[] Their entries.
---@param is_listed table<string, true> The UIDs of those that would be cleaned up all the same.
---@return table[] # one entry for each of the others
local function tell_of_held(held, is_listed)
  local entries, counts, parts, is_counted = json.array(), {}, {}, {}
  for _, entry in ipairs(held) do
    if not is_listed[entry.uid] and not is_counted[entry.uid] then
      entries[#entries + 1], is_counted[entry.uid] = entry, true
      counts[entry.hold] = (counts[entry.hold] or 0) + 1
    end
  end
  for i, hold in ipairs(check.sorted_keys(counts)) do
    parts[i] = ("%s: %d"):format(hold, counts[hold])
  end
  if entries[1] then
    local text = "other holds keep %s, which a resume does not clean up (%s); see finlua status"
    command.info(text, command.count(#entries, "object"), table.concat(parts, ", "))
  end
  return entries
end

---@param paused finlua.Target[]
---@param names string[]
---@return boolean # whether an engine lets one of them go on
local function shows_sign(paused, names)
  local deadline = time.now() + SIGN_SECONDS
  repeat
    time.sleep(0.1)
    local goes_on = batch.map({ table.unpack(paused, 1, math.min(#paused, 10)) }, function(target)
      local obj = targets.reread(target)
      return not obj or hold_of({ obj = obj, kind = target.kind }, names) ~= "pause"
    end)
    if list.has(goes_on, true) then
      return true
    end
  until time.now() > deadline
  return false
end

---@param pause finlua.Pause
local function fail_for(pause)
  local text = "%s is still paused in the namespace %s; see finlua resume %s --own-namespace=%s"
  command.fail(text, pause.key, pause.namespace, pause.key, pause.namespace)
end

return function()
  local key, leases = targets.lone_key(), Leases.read()
  local names, homes = leases:names(key), {}
  local active, others = choose(leases, key)
  for i, pause in ipairs(active) do
    homes[i], pause.asked = pause.namespace, nil
  end
  if not homes[1] then
    homes = list.filter(leases.given and { leases.given } or leases:homes(names), function(home)
      return list.find(leases:having(names, home), function(shard)
        return Leases.overlap(shard, names) ~= "none"
      end)
    end)
  end
  local stays = list.find(others, function(pause)
    return not homes[1] or leases:running(names, pause.namespace)[1]
  end)
  if stays and not active[1] then
    fail_for(stays)
  end

  -- An engine that does not tell where it has the key may have it anywhere, whatever `-n` says.
  local reach, entries, paused = reach_of(leases, key, homes), json.array(), {}
  local rows = { { command.options.yes and "TO BE CLEANED UP" or "WOULD BE CLEANED UP", "DELETED" } }
  if not reach then
    cluster.note_hidden_kinds()
  end
  local wanted = reach and cluster.kinds_of(reach.resources) or cluster.kinds()
  local releases = list.find(leases:having(names), function(shard)
    return (Leases.claim(shard, names) or {}).releasesDeselected
  end)
  local remark = releases and ", so it only loses the key" or ""
  local waiting, later = find_waiting(leases, key, homes, wanted, reach and reach.namespaces or {})
  local holds, held, is_listed = find_holds(leases, names, homes, waiting), json.array(), {}
  for _, target in ipairs(waiting) do
    local obj, entry = target.obj, targets.entry(target)
    local since = native.deselected_at(obj, native.holding(obj, names) or names)
    local age = since and math.max(0, native.cluster_now() - since) or time.deletion_age(obj)
    entry.seconds, entry.hold = math.floor(age or 0), hold_of(target, names)
    entry.deselected = since and true
    paused[#paused + 1] = entry.hold == "pause" and target or nil
    if holds[target] then
      entry.hold, entry.uid = holds[target], obj:get_uid()
      table.insert(held, entry)
    elseif not is_listed[obj:get_uid()] then
      local ago = command.age(entry.seconds) .. " ago"
      is_listed[obj:get_uid()] = true
      table.insert(entries, entry)
      table.insert(
        rows,
        { targets.label(target), since and "no; deselected " .. ago .. remark or ago }
      )
    end
  end
  held = tell_of_held(held, is_listed)
  if later > 0 then
    local text = "%s of %s will be cleaned up when due, unless restored; see finlua restore"
    command.warn(text, command.count(later, "more tombstone"), key)
  end

  -- A brake holds even if its pause cannot be written, and then only the objects say so.
  local is_paused = active[1] ~= nil or paused[1] ~= nil
  local lifts = is_paused and command.options.yes ~= nil and not (reach and cluster.unread[1])
  local change, runs = { paused = false, by = lifts and cluster.user() or "" }, nil
  for _, home in ipairs(not lifts and {} or homes[1] and homes or { leases:likely_home() }) do
    Leases.write(home, leases:names(key, home), change)
    runs = runs or leases:running(names, home)[1]
  end
  local report =
    { pauses = active, resumed = lifts, objects = entries, held = held, unread = cluster.unread }
  command.report(report, is_paused and rows or {})

  local objects = command.count(#entries, "object")
  if is_paused and not lifts then
    local since = active[1] and Leases.describe(active[1]) or ""
    command.info("%s is paused%s. --yes lifts that, and cleans up after %s", key, since, objects)
    return cluster.check_read()
  elseif stays then
    fail_for(stays)
  elseif leases.problem then
    command.fail("%s may still be paused: %s", key, leases.problem)
  elseif
    paused[1]
    and not runs
    and (leases.is_forbidden or not active[1])
    and not shows_sign(paused, names)
  then
    local why =
      "its engine is not running, or is in another namespace; name that with --own-namespace"
    command.fail("the objects still say that %s is paused: %s", key, why)
  elseif lifts then
    cluster.tell_problems()
    command.info("%s is resumed, with %s to clean up", key, objects)
  else
    command.info("%s is not paused", key)
  end
end
