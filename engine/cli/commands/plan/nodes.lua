-- For finlua plan: an outcome as the nodes of the tree that finlua status prints.

local Reason = require "commands.status.reason"
local add_call = require "commands.plan.calls"
local cascade = require "commands.plan.cascade"
local census = require "commands.plan.census"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local keys = require "commands.plan.keys"
local list = require "finlua.internal.list"
local node = require "commands.status.node"
local outcome = require "commands.plan.outcome"
local refusals = require "commands.plan.refusals"
local storage = require "commands.status.storage"
local world = require "commands.status.world"

local WORDS = { goes = "goes", hangs = "would hang", unsure = "may hang", stays = "stays" }

---@param targets finlua.Target[]
---@return string
local function name_some(targets)
  return check.label(targets[1].obj) .. (targets[2] and (" and %d more"):format(#targets - 1) or "")
end

---@param target finlua.Target
---@param forecast finlua.Forecast
---@param result finlua.Prospect
---@return finlua.Reason
local function explain_key(target, forecast, result)
  local reason, look = forecast.reason, forecast.reason.look
  local fate = outcome.fate_of_key(forecast, result.worst, result.tripped, result.widest)
  local users, possible =
    outcome.among(result.worst, forecast.needs_gone),
    outcome.among(result.worst, forecast.may_need_gone)
  local helpers = outcome.among(result.widest, forecast.needs_alive, true)
  local count = forecast.brake and result.tripped[forecast.brake.key]
  if users[1] then
    reason:seen("%s uses it, and would not go", name_some(users))
  elseif possible[1] then
    reason:guess("%s may need it, and would not go", name_some(possible))
  end
  if helpers[1] then
    reason:guess("%s is deleted too, and may go before it has taken the key off", name_some(helpers))
  end
  if count then
    reason:seen(
      "%d deletions would trip its brake of %d, and pause the key",
      count,
      forecast.brake.max
    )
  end
  reason.message = (fate ~= "goes" and WORDS[fate] .. ": " or "") .. reason.message
  reason.is_calm = fate == "goes"
  function reason.look()
    if look then
      look()
    end
    result.may_fail = add_call(target, forecast, result.widest.doomed[target]) or result.may_fail
  end
  return reason
end

---What becomes of the data behind a claim, a volume, a snapshot or a Service.
---@param target finlua.Target
---@return string?
local function outside(target)
  if target.kind.name == "secrets" and target.obj:get_labels()["finlua/record"] == "tombstone" then
    return "that destroys a tombstone, so its object is neither cleaned up nor can be restored"
  elseif not target.kind.name:find("volume", 1, true) then
    return nil
  end
  local name, volume = target.kind.name, storage.volume_of(target)
  local spec = (name == "persistentvolumes" or name:find "^volumesnapshotcontents%.")
      and world.whole(target).spec
    or {}
  if name == "persistentvolumeclaims" and not world.list("persistentvolumes", nil, true) then
    list.include(cluster.unread, { "persistentvolumes" })
    return "if its volume has the policy Delete, that destroys its disk"
  elseif volume and not keys.reclaimed(target) then
    local policy = world.whole(volume).spec.persistentVolumeReclaimPolicy
    local text = policy == "Retain" and "its volume %s keeps the data"
      or "its volume %s has the policy %s, which destroys the data"
    return text:format(volume.obj:get_name(), policy)
  elseif spec.persistentVolumeReclaimPolicy == "Delete" then
    return "that destroys its disk" .. (spec.csi and " " .. spec.csi.volumeHandle or "")
  elseif spec.persistentVolumeReclaimPolicy then
    return "its disk stays"
  end
  local content = storage.content_of(target)
  return (spec.deletionPolicy == "Delete" or content and content[1]) and "that destroys the snapshot"
    or nil
end

---@param target finlua.Target
---@param result finlua.Prospect
---@return finlua.Reason
local function explain_fate(target, result)
  local fate, doomed, parent =
    result.fates[target], result.worst.doomed[target], result.parents[target]
  local refusal, reason =
    fate == "refused" and refusals.of(target), Reason.new(fate, WORDS[fate] or "")
  if refusal then
    return setmetatable(
      check.merged(refusal, { blockers = list.extend({}, refusal.blockers) }),
      Reason
    )
  elseif result.later[target] then
    reason.message = "stays until what hangs has gone, and then goes"
  elseif fate == "stays" then
    local owner = result.worst.doomed[parent]
    reason.message = "stays, since "
      .. (
        owner and owner.cascade == "orphan" and "it is orphaned"
        or result.fates[parent] ~= "goes" and not result.worst.kept[target] and "its owner would not go"
        or "it has another owner"
      )
  elseif fate == "unsure" and (not doomed or doomed.is_gone) then
    reason.message = doomed and "may hang or stay" or "may go"
    reason:guess "that depends on what else hangs, or on the order in which Kubernetes works"
  elseif fate ~= "goes" then
    local left = list.extend(
      cascade.blocking(result.worst, doomed),
      outcome.among(result.worst, cascade.contents(target))
    )
    if left[1] then
      reason:seen("it waits for %s", name_some(left))
    end
  end
  local effect = (fate ~= "stays" or result.later[target]) and outside(target)
  reason.message = effect and reason.message .. "; " .. effect or reason.message
  local destroys = effect and effect:find "destroys"
  reason.is_calm = (fate == "goes" or fate == "stays") and not destroys
  result.destroyed = result.destroyed + (destroys and 1 or 0)
  return reason
end

---@param result finlua.Prospect
---@return finlua.Node[] # the roots
return function(result)
  local nodes, roots, has_children = {}, {}, {}
  for _, parent in pairs(result.parents) do
    has_children[parent] = true
  end

  -- Most objects have nothing more to say, and share this reason.
  local just_goes = Reason.new("goes", WORDS.goes)
  just_goes.is_calm, just_goes.is_shared = true, true
  for _, target in ipairs(result.targets) do
    local is_simple = result.fates[target] == "goes"
      and not outside(target)
      and not has_children[target]
    local at, above =
      node.of(target, is_simple and just_goes or explain_fate(target, result)),
      nodes[result.parents[target] or false]
    local is_deleted = result.fates[target] ~= "stays" and result.fates[target] ~= "refused"
    for _, forecast in ipairs(is_deleted and keys.of(target) or census.NONE) do
      local is_plain = forecast.needs_gone
        and result.fates[target] == "goes"
        and forecast.reason.cause ~= "disk"
      at.reasons[#at.reasons + 1] = not is_plain and explain_key(target, forecast, result) or nil
    end
    at.reasons[#at.reasons + 1], nodes[target] = refusals.of_write(target), at
    table.insert(above and above.reasons[1].blockers or roots, at)
  end
  return roots
end
