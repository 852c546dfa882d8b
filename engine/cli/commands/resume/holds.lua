-- For finlua resume: the holds that outlast a pause, and that time does not end. While a key is paused its
-- objects name only the pause, so the others are worked out. In doubt there is none, and the object is listed.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local Leases = require "commands.leases"
local batch = require "finlua.internal.batch"
local judge = require "finlua.internal.undo.judge"
local list = require "finlua.internal.list"
local owners = require "finlua.internal.undo.owners"

local homes = {} ---@type table<string, finlua.Home> By name.

---@param name string
---@return finlua.Home
local function home_named(name)
  homes[name] = homes[name] or Home.new(name)
  return homes[name]
end

---Whether that is so in each of the homes, by its running engines. A stopped one may start with another script.
---@param leases finlua.Leases
---@param names string[]
---@param paused_homes string[]
---@param test fun(claim: finlua.Claim, shard: finlua.EngineLease): any
---@return boolean
local function is_so_everywhere(leases, names, paused_homes, test)
  return paused_homes[1] ~= nil
    and not list.find(paused_homes, function(home)
      local shards = leases:running(names, home)
      return not shards[1]
        or list.find(shards, function(shard)
          local claim = Leases.claim(shard, names)
          local ok, is_so = pcall(test, claim, shard)
          return not (claim and ok and is_so)
        end)
    end)
end

---@param tombstone finlua.Tombstone
---@return boolean
local function is_from_elsewhere(tombstone)
  local ok, uid = pcall(Home.uid, home_named(tombstone.home.name))
  return ok and uid ~= tombstone.header.home
end

---Gives the hold of each target that has one.
---@param leases finlua.Leases
---@param names string[]
---@param paused_homes string[]
---@param targets finlua.Target[]
---@return table<finlua.Target, string>
return function(leases, names, paused_homes, targets)
  local holds, unapproved = {}, {}
  local needs_approval = is_so_everywhere(leases, names, paused_homes, function(claim)
    return claim.approval
  end)
  for _, target in ipairs(targets) do
    local obj, tombstone = target.obj, target.tombstone
    local said = (native.held(obj, names) or {}).hold
    local is_copy = native.identity(obj, {}, "").ownership == "copy"
      and is_so_everywhere(leases, names, paused_homes, function(claim, shard)
        return not claim.copies
          and (obj:is_deleting() or not claim.releasesDeselected)
          and (not shard.home or home_named(shard.namespace):identity(obj).ownership == "copy")
      end)
    if judge.is_marked(obj, names) then
      holds[target] = "restore"
    elseif is_copy then
      holds[target] = "copy"
    elseif obj:is_deleting() and not native.marked(obj, names, "approved") then
      holds[target] = tombstone and is_from_elsewhere(tombstone) and "home"
        or (said == "overdue" or said == "cascade") and said
        or needs_approval and "approval"
        or nil
      unapproved[#unapproved + 1] = tombstone and not holds[target] and target or nil
    end
  end
  batch.each(unapproved, function(target)
    return owners.request(target.kind, target.obj, { metadata_only = true })
  end, function(target, there)
    local lives = there and not there.metadata.deletionTimestamp
    holds[target] = lives and "namesake" or nil
  end)
  return holds
end
