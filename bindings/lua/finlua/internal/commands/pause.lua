-- finlua pause

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local json = require "finlua.json"
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"
local targets = require "finlua.internal.commands.targets"
local time = require "finlua.time"

---@param shard finlua.Shard
---@param number integer
---@return string
local function name_of(shard, number)
  local engine = ("%s/%s"):format(shard.namespace, shard.engine)
  return shard.shards > 1 and ("shard %d/%d of %s"):format(number, shard.shards, engine) or engine
end

---@param shard finlua.Shard
---@param expected table<string, true>
local function expect_all_of(shard, expected)
  for number = 0, shard.shards - 1 do
    expected[name_of(shard, number)] = true
  end
end

---An engine is expected to confirm, with all its shards, if one of them holds its Lease or has confirmed.
---@param all finlua.Pauses
---@param homes string[]
---@param key string
---@param asked string
---@return finlua.Shard[] confirmed
---@return string[] missing
local function look(all, homes, key, asked)
  local expected, by_name, confirmed = {}, {}, json.array()
  for _, shard in ipairs(all.shards) do
    if shard.is_live and pauses.names_in(shard, key) then
      expect_all_of(shard, expected)
    end
  end
  for _, home in ipairs(homes) do
    for _, shard in pairs(pauses.confirmations(pauses.reread(home))) do
      if shard.asked == asked then
        by_name[name_of(shard, shard.shard)] = shard
        expect_all_of(shard, expected)
      end
    end
  end
  for i, name in ipairs(check.sorted_keys(by_name)) do
    confirmed[i], expected[name] = by_name[name], nil
  end
  return confirmed, json.array(check.sorted_keys(expected))
end

---@param confirmed finlua.Shard[]
local function print_confirmed(confirmed)
  local rows = { { "CONFIRMED BY", "STILL UNDER WAY" } }
  for i, shard in ipairs(confirmed) do
    local running = assert(shard.running)
    local more = shard.runningCount - #running
    rows[i + 1] = {
      name_of(shard, shard.shard),
      #running == 0 and "nothing"
        or table.concat(running, ", ") .. (more > 0 and (", and %d more"):format(more) or ""),
    }
  end
  shared.print_table(rows)
end

---@param all finlua.Pauses
---@param key string
---@return string
local function why_unconfirmed(all, key)
  local keys = {}
  for _, shard in ipairs(all.shards) do
    if pauses.names_in(shard, key) then
      return "its engine is not running, or may not write the Lease finlua-pauses"
    end
    for _, names in ipairs(shard.keys) do
      keys[names[1] or "?"] = true
    end
  end
  return all.problem
    or next(keys) and "no engine has that key; the ones found have " .. table.concat(
      check.sorted_keys(keys),
      ", "
    )
    or "no engine with that key was found; if it has no --leader-elect, name its namespace with --own-namespace"
end

---@param command finlua.Command
return function(command)
  local key, timeout = targets.lone_key(command), shared.timeout(command, 10)
  local fields = { paused = true, reason = shared.reason(command), by = shared.user() }
  local all = pauses.read(command)
  local names = pauses.names(all, key)
  local homes = pauses.homes(all, names)
  fields.asked = ("%x-%x"):format(pauses.time_after(nil), math.random(0))
  for _, home in ipairs(homes) do
    pauses.write(home, names, fields)
  end

  local started = time.now()
  local confirmed, missing
  repeat
    time.sleep(time.now() - started < 1 and 0.05 or 0.25)
    confirmed, missing = look(all, homes, key, fields.asked)
    shared.progress(command, "paused, and waiting for the engines to confirm")
  until #confirmed > 0 and #missing == 0 or time.now() - started >= timeout

  if command.options.output == "json" then
    for _, shard in ipairs(confirmed) do
      shard.keys, shard.asked, shard.unwatched, shard.denied = nil, nil, nil, nil
    end
    local report = { key = key, namespaces = homes, confirmed = confirmed, missing = missing }
    print(json.encode(report, { indent = 2 }))
  elseif #confirmed > 0 then
    print_confirmed(confirmed)
  end
  local stands = ("the pause of %s stands in the namespace %s"):format(
    key,
    table.concat(homes, ", ")
  )
  if #missing > 0 then
    error(("%s, but is not confirmed by %s"):format(stands, table.concat(missing, ", ")), 0)
  elseif #confirmed == 0 then
    error(("%s, but nothing has confirmed it: %s"):format(stands, why_unconfirmed(all, key)), 0)
  end
  native.log_info(("%s is paused; finlua resume %s lifts that"):format(key, key))
end
