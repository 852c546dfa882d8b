-- For finlua sweep: cleans up after orphans, one attempt at a time, through waits and retries.

---@type finlua.native
local native = ...
local log = require "finlua.log"
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"
local time = require "finlua.time"

---@class finlua.SweepResult
---@field outcome string
---@field message string
---@field delay number
---@field failures integer
---@field journal table

---@class finlua.SweepWork: finlua.SweepEntry
---@field finalizer finlua.Registration
---@field outcome "cleaned"|"exists"|"paused"|"failed"|"waiting"
---@field message string
---@field attempts integer
---@field failures integer
---@field journal table
---@field due number? When to try again; nil once it has ended.
---@field siblings finlua.SweepWork[] Of all keys on its object.

---Why the key may not be swept now, if it may not.
---@param command finlua.Command
---@param finalizer finlua.Registration
---@return string?
local function pause_of(command, finalizer)
  if command.is_offline then
    return finalizer.is_paused and "the key is paused" or nil
  end
  local all = pauses.read(command)
  local pause = pauses.active(all, finalizer.names)[1]
  if all.problem and not pause then
    error("cannot read whether the key is paused: " .. all.problem, 0)
  end
  return pause and "the key is paused" .. pauses.describe(pause)
end

---@param work finlua.SweepWork
---@return finlua.SweepWork?
local function blocker_of(work)
  for _, name in ipairs(work.finalizer.after or {}) do
    for _, other in ipairs(work.siblings) do
      for _, other_name in ipairs(other.outcome ~= "cleaned" and other.finalizer.names or {}) do
        if other_name == name then
          return other
        end
      end
    end
  end
  return nil
end

---Looks again just before each attempt, since the object may have been applied again meanwhile.
---@param command finlua.Command
---@param work finlua.SweepWork
---@return boolean attempted
local function advance(command, work)
  local blocker, obj = blocker_of(work), work.object
  if blocker then
    work.message, work.due =
      blocker.key .. " goes first", blocker.due and math.max(blocker.due, time.now())
    return false
  end
  local pause = pause_of(command, work.finalizer)
  if pause or shared.client(work.kind, obj:get_namespace()):get(obj:get_name()) then
    work.outcome, work.message, work.due =
      pause and "paused" or "exists", pause or "it is no orphan now", nil
    return false
  end
  work.attempts = work.attempts + 1
  local result = native.sweep(
    work.key,
    obj,
    { attempts = work.attempts, failures = work.failures, journal = work.journal }
  )
  work.outcome = result.outcome == "released" and "cleaned" or result.outcome --[[@as "failed"|"waiting"]]
  work.message, work.failures, work.journal = result.message, result.failures, result.journal
  work.due = work.outcome ~= "cleaned" and time.now() + result.delay or nil
  if work.outcome == "failed" then
    log.warn(
      ("[%s] %s: attempt %d failed: %s"):format(
        work.key,
        shared.label(obj),
        work.attempts,
        work.message
      )
    )
  end
  return true
end

---@param command finlua.Command
---@param orphans finlua.SweepEntry[]
---@return finlua.SweepWork[]
local function plan(command, orphans)
  local all, by_key, by_object = {}, {}, {}
  for _, finalizer in ipairs(command.finalizers) do
    by_key[finalizer.key] = finalizer
  end
  for i, entry in ipairs(orphans) do
    local identity = entry.kind.name .. " " .. shared.label(entry.object)
    by_object[identity] = by_object[identity] or {}
    all[i] = {
      key = entry.key,
      object = entry.object,
      kind = entry.kind,
      finalizer = by_key[entry.key],
      outcome = "waiting",
      message = "the time ran out before its turn",
      attempts = 0,
      failures = 0,
      due = 0,
      siblings = by_object[identity],

      -- Each step's id comes from the UID, so it is the engine's own where there is one.
      journal = {
        metadata = { uid = entry.object.metadata.uid or identity, finalizers = { entry.key } },
      },
    }
    table.insert(by_object[identity], all[i])
  end
  return all
end

---A read that fails ends it early, and is given with the work so far.
---@param command finlua.Command
---@param orphans finlua.SweepEntry[]
---@return finlua.SweepWork[]
---@return string? problem
return function(command, orphans)
  local all, deadline = plan(command, orphans), time.now() + shared.timeout(command, 300)
  local left, cleaned, free_at = all, 0, {}
  while #left > 0 do
    local later, soonest = {}, math.huge
    for _, work in ipairs(left) do
      if time.now() < deadline and math.max(work.due, free_at[work.key] or 0) <= time.now() then
        local started, ok, attempted = time.now(), pcall(advance, command, work)
        if not ok then
          return all, tostring(attempted)
        end
        free_at[work.key] = attempted and started + work.finalizer.interval or free_at[work.key]
        cleaned = cleaned + (work.outcome == "cleaned" and 1 or 0)
        shared.progress(command, "cleaned up %d of %d", cleaned, #all)
      end
      later[#later + 1] = work.due and work
      soonest = math.min(soonest, math.max(work.due or math.huge, free_at[work.key] or 0))
    end
    if soonest >= deadline or time.now() >= deadline then
      break
    end
    time.sleep(math.max(0.001, soonest - time.now()))
    left = later
  end
  return all
end
