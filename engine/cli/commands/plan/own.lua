-- For finlua plan: what a key of finlua's would do, by what its engine announces.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local Leases = require "commands.leases"
local census = require "commands.plan.census"
local command = require "finlua.internal.command"
local forecast = require "commands.plan.forecast"
local list = require "finlua.internal.list"
local world = require "commands.status.world"

local PROTECTED = "protected."

---nil if the adoptions cannot be read.
---@param target finlua.Target
---@param shard finlua.EngineLease
---@return finlua.Identity?
local function identity_of(target, shard)
  local home = shard.home
    and world.once("home " .. shard.namespace, function()
      local made = Home.new(shard.namespace)
      return pcall(made.adoptions, made) and made
    end)
  local own = home and home:identity(target.obj) or native.identity(target.obj, {}, "")
  return (home or not shard.home or own.ownership == "owner") and own or nil
end

---In the order of the engine's own decisions.
---@param target finlua.Target
---@param key string
---@param shard finlua.EngineLease
---@return finlua.Forecast
local function by_options(target, key, shard)
  local claim, identity = shard.claims[key] or {}, identity_of(target, shard)
  local is_retained = not claim.cleansRetained
    and (target.obj:get_annotations()["finlua/retain"] or "false") ~= "false"
  local is_copy = identity and identity.ownership ~= "owner" and claim.copies ~= "fresh"
  local result
  if claim.softDelete and not is_retained then
    local text = "it is saved as a tombstone, and cleaned up in %s unless it is restored"
    result = forecast("goes", "soft-delete", text:format(command.age(claim.softDelete)))
  elseif world.leases():active(world.leases():names(key), shard.namespace)[1] then
    result = forecast("hangs", "pause", "the key is paused")
  elseif is_retained or is_copy and claim.copies == "skip" then
    return forecast("goes", "retained", "its data is retained")
  elseif is_copy or not identity then
    result =
      forecast(identity and "hangs" or "unsure", "copy", "it is a copy, and waits for finlua adopt")
  elseif claim.approval then
    result = forecast("hangs", "approval", "its cleanup waits for finlua approve")
  elseif claim.delay then
    result =
      forecast("goes", "delay", "its cleanup runs after a delay of " .. command.age(claim.delay))
  else
    result = forecast("goes", "cleanup", "its cleanup runs at once")
  end
  result.id = identity
      and not is_copy
      and (identity.ownership == "owner" and identity.id or target.obj:get_uid())
    or nil
  result.brake = claim.brakeMax
      and not is_retained
      and {
        key = Leases.label(shard) .. " " .. key,
        max = claim.brakeMax,
        stops_all = (claim.delay or 0) >= claim.brakeSeconds,
        is_soft = claim.softDelete ~= nil,
      }
    or nil
  return result
end

---Only the script knows which of the key's objects name a protected one.
---@param target finlua.Target
---@param key string
---@return finlua.Forecast
local function by_users(target, key)
  local result =
    forecast("goes", "protected", "it stays for as long as an object with that key needs it")
  result.may_need_gone = world.once(
    ("holders %s %s"):format(target.obj:get_namespace(), key),
    function()
      return list.filter(census.by("namespace", target.obj:get_namespace()), function(other)
        return list.has(other.obj.metadata.finalizers, key)
      end)
    end
  )
  return result
end

---nil if the key is not known to be finlua's.
---@param target finlua.Target
---@param holder table
---@return finlua.Forecast?
return function(target, holder)
  local is_derived = holder.key:sub(1, #PROTECTED) == PROTECTED
  local key = is_derived and holder.key:sub(#PROTECTED + 1) or holder.key
  local shards = world.once(
    ("engines %s %s"):format(target.obj:get_namespace(), key),
    world.engines_of,
    target,
    key
  )
  local stopped = list.find(shards, function(shard)
    return not shard.is_live
  end)
  local result
  if not shards[1] and not holder.ours then
    return nil
  elseif not shards[1] then
    result = forecast("hangs", "no-engine", "no engine was found with this key")
    result.reason:guess "its engine is gone; a host that announces nothing may still run"
  elseif stopped then
    local is_partly = list.find(shards, function(shard)
      return shard.is_live
    end)
    result = forecast(
      is_partly and "unsure" or "hangs",
      "engine-stopped",
      ("the engine %s is not running"):format(Leases.label(stopped))
    )
    result.reason:seen "its Lease is not being renewed"
  elseif holder.deselectedSeconds and (shards[1].claims[key] or {}).releasesDeselected then
    result = by_options(target, key, shards[1])
    result.reason:guess "its data is retained instead, unless it fell out by an edit of the script"
  elseif holder.deselectedSeconds and holder.outcome and not holder.hold then
    result = forecast("unsure", "deselected", "its cleanup has begun, and has not finished")
    result.reason:seen("its last attempt says: %s", holder.message or holder.outcome)
  else
    result = is_derived and by_users(target, key) or by_options(target, key, shards[1])
    result.needs_alive = { (world.get("namespaces", nil, shards[1].namespace)), nil }
    list.extend(
      result.needs_alive,
      { (world.get("deployments.apps", shards[1].namespace, shards[1].engine)) }
    )
    if result.fate ~= "goes" then
      result.reason:seen("the engine %s says so", Leases.label(shards[1]))
    end
  end
  if holder.deselectedSeconds then
    local text = "it left the key's selection %s ago, and gets one cleanup at most"
    result.reason:seen(text, command.age(holder.deselectedSeconds))
  end
  return result
end
