-- For finlua plan: each object's fate, from the plays of cascade.lua.

local cascade = require "commands.plan.cascade"
local census = require "commands.plan.census"
local check = require "finlua.internal.check"
local keys = require "commands.plan.keys"
local list = require "finlua.internal.list"
local refusals = require "commands.plan.refusals"
local world = require "commands.status.world"

---@alias finlua.Fate "goes"|"stays"|"hangs"|"refused"|"unsure"

---@class finlua.Prospect
---@field targets finlua.Target[] All that it touches, each after what it goes with.
---@field fates table<finlua.Target, finlua.Fate>
---@field parents table<finlua.Target, finlua.Target>
---@field later table<finlua.Target, true> Those that stay only until something that hangs has gone.
---@field destroyed integer How many disks, snapshots and tombstones that takes along.
---@field may_fail? boolean A script's dry run has failed or waited.
---@field tripped table<string, integer> By brake, how many deletions it would count.
---@field worst finlua.Play A play in which nothing goes that may hang.
---@field widest finlua.Play One in which the most is deleted.

local outcome = {}

---Those among the targets of a forecast that the play leaves in place, or with `is_doomed` deletes.
---@param play finlua.Play
---@param targets finlua.Target[]?
---@param is_doomed boolean?
---@return finlua.Target[]
function outcome.among(play, targets, is_doomed)
  if not targets or not targets[1] then
    return census.NONE
  end
  return list.filter(targets, function(target)
    local own = census.get(target.obj.metadata.uid) or target
    return is_doomed and play.doomed[own] and not play.doomed[own].is_refused
      or not is_doomed and not cascade.is_gone(play, own)
  end)
end

---@param forecast finlua.Forecast
---@param play finlua.Play
---@param tripped table<string, integer>
---@param doomed_before finlua.Play? A play whose deletions count for `needs_alive`.
---@return "goes"|"hangs"|"unsure"
function outcome.fate_of_key(forecast, play, tripped, doomed_before)
  local brake = forecast.brake
    and tripped[forecast.brake.key]
    and not forecast.brake.is_soft
    and forecast.brake
  if
    forecast.fate == "hangs"
    or brake and brake.stops_all
    or outcome.among(play, forecast.needs_gone)[1]
  then
    return "hangs"
  end
  local is_unsure = brake
    or outcome.among(play, forecast.may_need_gone)[1]
    or doomed_before and outcome.among(doomed_before, forecast.needs_alive, true)[1]
  return is_unsure and "unsure" or forecast.fate
end

---@param play finlua.Play
---@return table<string, integer> tripped
---@return boolean has_news A brake trips, or a key's controller is deleted, which the play did not know.
local function look_back(play)
  local counts, tripped, loses_helper = {}, {}, false
  for _, doomed in ipairs(play.order) do
    for _, forecast in ipairs(not doomed.is_refused and keys.of(doomed.target) or {}) do
      local brake = forecast.brake
      loses_helper = loses_helper or outcome.among(play, forecast.needs_alive, true)[1] ~= nil
      if brake then
        counts[brake.key] = (counts[brake.key] or 0) + 1
        tripped[brake.key] = counts[brake.key] > brake.max and counts[brake.key] or nil
      end
    end
  end
  return tripped, loses_helper or next(tripped) ~= nil
end

---Since Kubernetes 1.33 a Namespace deletes nothing else until its Pods have gone. Discovery tells that
---version by the ServiceCIDRs that came with it.
---@return boolean
local function pods_go_first()
  local kind = world.kind_named("ServiceCIDR", "networking.k8s.io/v1")
  return kind ~= nil and kind.version == "v1"
end

---@param play finlua.Play
---@param target finlua.Target
---@return finlua.Fate
local function fate_in(play, target)
  local doomed = play.doomed[target]
  return not doomed and "stays"
    or doomed.is_refused and "refused"
    or doomed.is_gone and "goes"
    or "hangs"
end

---@param plays finlua.Play[]
---@param result finlua.Prospect
local function merge(plays, result)
  ---@param target finlua.Target
  ---@param parent finlua.Target?
  local function add(target, parent)
    if not result.fates[target] then
      local fate = fate_in(plays[1], target)
      for i = 2, #plays do
        fate = fate_in(plays[i], target) == fate and fate or "unsure"
      end
      result.targets[#result.targets + 1], result.fates[target], result.parents[target] =
        target, fate, parent
    end
  end
  for _, play in ipairs(plays) do
    for _, doomed in ipairs(play.order) do
      add(doomed.target, doomed.parent)
    end
  end
  for _, doomed in ipairs(plays[1].owners) do
    for _, other in ipairs(census.by("owner", doomed.target.obj.metadata.uid)) do
      add(other, doomed.target)
    end
  end
end

---Whether more might be deleted once this has gone.
---@param play finlua.Play
---@param target finlua.Target
---@return boolean
local function holds_up_more(play, target)
  return (
    census.by("owner", target.obj.metadata.uid)[1]
    or keys.reclaimed(target)
    or list.find(cascade.contents(target), function(content)
      return not play.doomed[content]
    end)
  ) ~= nil
end

---Somebody will see to what hangs, and then the deletion goes on.
---@param result finlua.Prospect
---@param named finlua.Target[]
---@param how finlua.Cascade
---@param facts finlua.PlayFacts
local function add_later(result, named, how, facts)
  if
    not list.find(result.worst.left, function(doomed)
      return holds_up_more(result.worst, doomed.target)
    end)
  then
    return
  end
  local unhindered = check.merged(facts, {
    keys_go = function()
      return true
    end,
  })
  for _, doomed in ipairs(cascade.play(named, how, unhindered, { is_hopeful = true }).order) do
    local target = doomed.target
    if not result.fates[target] then
      result.targets[#result.targets + 1], result.fates[target], result.parents[target] =
        target, "stays", doomed.parent
    end
    result.later[target] = result.fates[target] == "stays" or nil
  end
end

---@param named finlua.Target[]
---@param how finlua.Cascade
---@return finlua.Prospect
function outcome.of(named, how)
  local tripped, first, has_doubt = {}, nil, false
  local facts = { reclaimed = keys.reclaimed, pods_go_first = pods_go_first() }
  function facts.is_refused(target)
    return refusals.of(target) ~= nil
  end
  function facts.doubts(play)
    has_doubt = true
    return play.way.is_hopeful
  end
  function facts.is_frozen(target)
    return refusals.of_write(target) ~= nil
  end
  function facts.keys_go(target, play)
    if target.obj.metadata.finalizers and facts.is_frozen(target) then
      return false
    end
    for _, forecast in ipairs(keys.of(target)) do
      local fate = outcome.fate_of_key(forecast, play, tripped, first)
      has_doubt = has_doubt or fate == "unsure"
      if fate == "hangs" or fate == "unsure" and not play.way.is_hopeful then
        return false
      end
    end
    return true
  end
  local widest = { is_hopeful = true, deletes_first = true, drops_late = true }
  repeat
    first = cascade.play(named, how, facts, widest)
  until not refusals.ask(first)
  local has_news
  tripped, has_news = look_back(first)

  -- The order matters only where an owner waits, or lets go of its dependents.
  local plays = {}
  local has_order = list.find(first.order, function(doomed)
    return doomed.cascade ~= "background"
  end)
  for number = 0, has_order and 7 or 1 do
    local way =
      { is_hopeful = number % 2 == 0, deletes_first = number % 4 < 2, drops_late = number < 4 }
    plays[number + 1] = number == 0 and not has_news and first
      or (way.is_hopeful or has_doubt) and cascade.play(named, how, facts, way)
      or plays[number]
  end
  local result = {
    targets = {},
    fates = {},
    parents = {},
    tripped = tripped,
    worst = plays[2],
    widest = first,
    later = {},
    destroyed = 0,
  }
  merge(list.include({}, plays), result)
  add_later(result, named, how, facts)
  return result
end

return outcome
