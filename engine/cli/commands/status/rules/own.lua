-- A key of finlua's. Its annotation, its Events and its engine's Lease say why it is held.

local Leases = require "commands.leases"
local Reason = require "commands.status.reason"
local admission = require "commands.status.admission"
local check = require "finlua.internal.check"
local holders = require "commands.status.holders"
local judge = require "finlua.internal.undo.judge"
local list = require "finlua.internal.list"
local node = require "commands.status.node"
local world = require "commands.status.world"

---The objects that a wait's message names, such as "needed by Widget shop/a".
---@param target finlua.Target
---@param holder table
---@return finlua.Node[]
local function named_blockers(target, holder)
  local found = {}
  for name, place in (holder.message or ""):gmatch "(%u%w+) ([%l%d][%w.:/-]*)" do
    local kind = world.kind_named(name)
    local namespace, own_name = place:gsub("[.:]$", ""):match "^([^/]-)/?([^/]+)$"
    local other = kind and #found < 5 and world.get(kind, namespace, own_name)
    local is_in_the_way = other and (holder.cause == "needed" or other.obj:is_deleting())
    if other and is_in_the_way and other.obj:get_uid() ~= target.obj:get_uid() then
      found[#found + 1] = node.blocker(other, "it needs that")
    end
  end
  return found
end

-- The steps for each hold, beside those for a pause.
---@type table<string, table<string, string>>
local BY_HOLD = {
  approval = { restore = "To bring it back", approve = "To let it be cleaned up" },
  cascade = { retain = "If it was, to keep what it owned", approve = "If it was not, to clean up" },
  copy = { adopt = "", adopt_fresh = "" },
  namesake = { restore_onto = "", approve = "To clean up all the same" },
  home = { approve = "If no other cluster has this tombstone or its object" },
  restore = { restore = "To finish that" },
}

---Whether `finlua restore` would take the object now. If another's key is in the way, the reason says so.
---@param target finlua.Target
---@param reason finlua.Reason
---@return boolean
local function can_restore(target, reason)
  local foreign = not target.tombstone
    and judge.foreign_key(target.obj, function(key)
      return list.find(world.entry(target).finalizers, function(holder)
        return holder.key == key and holder.ours
      end) or world.leases():having({ (key:gsub("^protected%.", "")) })[1]
    end)
  if foreign and judge.is_repeated(target.kind) then
    reason:seen("it cannot be brought back while %s holds it", foreign)
  end
  return not foreign and judge.is_repeated(target.kind)
end

---@param target finlua.Target
---@param holder table
---@param reason finlua.Reason
---@return boolean # whether it is under a hold
local function explain_hold(target, holder, reason)
  local key, hold = holder.key, holder.hold
  local pause = (hold == "pause" or not holder.outcome)
    and world.leases():active(world.leases():names(key), world.leases().given)[1]
  if not pause and not hold then
    return false
  elseif hold == "unread" then
    reason.cause = "right"
    reason:suggest "manifests"
    return true
  end
  local steps = reason.message:find "has adopted its id" and {} or BY_HOLD[hold] or BY_HOLD.approval
  local also = hold == "namesake" and ", even what the object of that name uses" or nil
  local there = hold == "namesake"
    and world.get(target.kind, target.obj:get_namespace(), target.obj:get_name())
  if there and there.obj:get_uid() == target.obj:get_uid() and there.obj:is_deleting() then
    reason.message, reason.blockers =
      "its cleanup waits until the object itself has gone", { world.follow(there) }
    return true
  end
  local homes = world.leases():record_homes(world.leases():names(key))
  local home = target.tombstone and target.tombstone.home.name
    or not homes[2] and world.leases():record_homes()[2] and homes[1]
    or world.leases().given
  for _, name in ipairs(check.sorted_keys(steps)) do
    if name ~= "restore" or not holder.deselectedSeconds and can_restore(target, reason) then
      reason:suggest(
        name,
        { target = target, key = key, to = steps[name], also = also, home = home }
      )
    end
  end
  reason.cause = hold or "pause"
  if pause then
    reason.message = "the key is paused"
  elseif hold == "pause" then
    reason:seen "no pause is stored now, so it was lifted or could not be written"
  end
  if reason.cause == "pause" and holder.deselectedSeconds then
    reason:suggest("show", {
      target = target,
      to = "If the script should select it, mend the script or the object first; to see its labels",
    })
  end
  if reason.cause == "pause" then
    reason:suggest("resume", { key = key, home = pause and pause.namespace or home })
  end
  return true
end

---@param target finlua.Target
---@param key string
---@param reason finlua.Reason
---@return boolean # whether the key's script has gone from its engine
local function explain_ownerless(target, key, reason)
  local last = list.find(world.leases().shards, function(shard)
    return shard.is_live
      and shard.ownerless[key]
      and Leases.covers(shard.ownerless[key], target.obj:get_namespace())
  end)
  if
    not last
    or list.find(world.engines_of(target, key), function(shard)
      return shard.is_live
    end)
  then
    return false
  end
  reason.cause = "ownerless"
  reason.message = ("its script has gone from the engine %s"):format(Leases.label(last))
  reason:suggest(
    "engine_logs",
    { namespace = last.namespace, to = "Put the script back; to see when it went" }
  )
  return true
end

---What the Leases say of the engines that have the key.
---@param target finlua.Target
---@param holder table
---@param reason finlua.Reason
local function explain_silence(target, holder, reason)
  local namespace, stopped
  for _, shard in ipairs(world.engines_of(target, holder.key)) do
    local key, resource = assert(Leases.names_in(shard, holder.key))[1], target.kind.name
    local engine = "the engine " .. Leases.label(shard)
    local is_denied = list.has(shard.denied[key], resource)
    if shard.is_live and (is_denied or list.has(shard.unwatched[key], resource)) then
      local lack = is_denied and "lacks its rights on" or "cannot watch"
      reason.cause = is_denied and "right" or "watch"
      reason.message = ("%s runs, but %s %s"):format(engine, lack, resource)
      namespace, stopped = shard.namespace, nil
      break
    else
      namespace, stopped = shard.namespace, stopped or not shard.is_live and engine
    end
  end
  if stopped then
    reason.cause, reason.message = "engine-stopped", stopped .. " is not running"
    reason:seen "its Lease is not being renewed"
    return reason:suggest("engine_pods", { namespace = namespace, to = "Start it; to see its Pods" })
  elseif not namespace then
    reason:guess "no engine was found with this key: it is gone with its namespace, or is a host"
    return reason:suggest("run_once", { key = holder.key, namespace = target.obj:get_namespace() })
  elseif reason.cause == "no-attempt" then
    reason:seen("an engine with this key runs in the namespace %s", namespace)
  end
  reason:suggest("engine_logs", { namespace = namespace, to = "Its log names what it lacks" })
end

---Where the server has refused the engine, the cause is not in the script.
---@param namespace string
---@param message string The server's.
---@param reason finlua.Reason
local function explain_refusal(namespace, message, reason)
  local user, verb, resource = message:match 'User "(.-)" cannot (%a+) resource "(.-)"'
  reason.blockers = { admission.named_in(message) }
  if user then
    reason.cause = "right"
    reason:suggest("can_i", { namespace = namespace, verb = verb, resource = resource, user = user })
  end
end

---@param target finlua.Target
---@param holder table
---@param reason finlua.Reason
local function look(target, holder, reason)
  local due, is_overdue = holders.next_try(holder)
  local is_silent = not holder.outcome or is_overdue
  if is_silent then
    holders.add_events(world.entry(target), world.events(target))
  end
  if holder.attempts and holder.attempts > 0 and due ~= "" then
    local when = due == "now" and "due now" or due
    reason:seen("it is tried again and again, and the next attempt is %s", when)
  end
  if holders.progress(holder) then
    reason:seen("%s", holders.progress(holder))
  end
  if holder.listed == false then
    reason:guess "the key is not among its finalizers, so a host runs it under one of its own"
    return reason:suggest("describe", { target = target, to = "To see what the host says" })
  elseif
    not explain_ownerless(target, holder.key, reason) and not explain_hold(target, holder, reason)
  then
    local refusal = is_silent and holder.event or holder.outcome == "failed" and holder.message or ""
    explain_refusal(target.obj:get_namespace(), refusal, reason)
    local broken = list.find(holder.steps, function(step)
      return step.state == "broken"
    end)
    local is_refused = reason.blockers[1] or reason.cause == "right"
    if is_silent and (is_refused or holder.event and not holder.outcome) then
      reason.message = "last Event: " .. refusal
    elseif is_silent then
      explain_silence(target, holder, reason)
    elseif broken then
      reason:suggest("forget", { target = target, key = holder.key, step = broken.name })
    elseif not reason.blockers[1] and holder.cause ~= "after" then
      local to = holder.outcome == "failed" and "Mend the cause, and then"
        or "To have it look again now"
      reason:suggest("retry", { target = target, key = holder.key, to = to })
    end
  end
  if not reason.blockers[1] then
    reason:suggest_skip(target, holder.key, "what its cleanup would have removed")
  end
end

---@type finlua.StatusRule
return function(target, holder)
  local reason = Reason.new("no-attempt", "no attempt has ended yet")
  if holder.outcome then
    local doubt = select(2, holders.next_try(holder)) and "is its engine running? last " or ""
    reason.cause = holder.outcome == "failed" and "cleanup-fails" or "cleanup-waits"
    reason.message = ("%s%s: %s"):format(doubt, holder.outcome, holder.message or "")
    reason.blockers = holder.outcome == "waiting" and named_blockers(target, holder) or {}
  end
  if not reason.blockers[1] then
    function reason.look()
      look(target, holder, reason)
    end
  elseif holder.cause == "needed" then
    reason:suggest("unprotect", { target = target, key = holder.key })
  end
  return reason
end
