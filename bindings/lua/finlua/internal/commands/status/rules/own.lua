-- A key of finlua's. Its annotation, its Events and its engine's Lease say why it is held.

local admission = require "finlua.internal.commands.status.admission"
local holders = require "finlua.internal.commands.status.holders"
local node = require "finlua.internal.commands.status.node"
local pauses = require "finlua.internal.commands.pauses"
local shell = require "finlua.internal.commands.status.shell"

---The object that a wait's reason names, such as "needed by Widget shop/a".
---@param world finlua.World
---@param target finlua.Target
---@param message string
---@return finlua.Node[]
local function named_blockers(world, target, message)
  local found, is_needed = {}, message:find "^needed by " or message:find "^in use by "
  for name, place in message:gmatch "(%u%w+) ([%l%d][%w.:/-]*)" do
    local kind = world:kind_named(name)
    local namespace, own_name = place:gsub("[.:]$", ""):match "^([^/]-)/?([^/]+)$"
    local other = kind and #found < 5 and world:get(kind, namespace, own_name)
    if
      other
      and other.obj:get_uid() ~= target.obj:get_uid()
      and (is_needed or other.obj:is_deleting())
    then
      found[#found + 1] = node.blocker(world, other, "it needs that")
    end
  end
  return found
end

---@param world finlua.World
---@param target finlua.Target
---@param holder table
---@param reason finlua.Reason
---@return boolean # whether it is under a hold
local function explain_hold(world, target, holder, reason)
  local command, all = world.command, world:pauses()
  local pause = (holder.hold == "pause" or not holder.outcome)
    and pauses.active(all, pauses.names(all, holder.key))[1]
  if pause then
    local home = "--own-namespace=" .. pause.namespace
    reason.cause, reason.message = "pause", "the key is paused"
    node.suggest(reason, {
      text = "To let all that wait be cleaned up",
      command = shell.finlua(command, nil, "resume", holder.key, home, "--yes"),
    })
  elseif holder.hold == "pause" then
    node.seen(reason, "no pause is stored now, so it was lifted or could not be written")
    node.suggest(
      reason,
      { text = "If this stays", command = shell.finlua(command, nil, "resume", holder.key, "--yes") }
    )
  elseif holder.hold == "unread" then
    reason.cause = "right"
    node.suggest(reason, {
      text = "Apply the engine's manifests again; to see how",
      command = shell.finlua(command, nil, "manifests", "--help"),
    })
    return true
  elseif holder.hold then
    reason.cause = holder.hold == "delay" and "delay" or "approval"
  else
    return false
  end
  node.suggest(reason, {
    text = "To let this one be cleaned up",
    command = shell.on_key(command, "approve", holder.key, target),
  })
  return true
end

---@param list any
---@param resource string
---@return boolean
local function has(list, resource)
  for _, item in ipairs(type(list) == "table" and list or {}) do
    if item == resource then
      return true
    end
  end
  return false
end

---What the Leases say of the engines that have the key.
---@param world finlua.World
---@param target finlua.Target
---@param holder table
---@param reason finlua.Reason
local function explain_silence(world, target, holder, reason)
  local resource, namespace, stopped = target.kind.name, nil, nil
  for _, shard in ipairs(world:pauses().shards) do
    local key = (pauses.names_in(shard, holder.key) or {})[1]
    local engine = key and ("the engine %s/%s"):format(shard.namespace, shard.engine)
    if
      key
      and shard.is_live
      and (has(shard.denied[key], resource) or has(shard.unwatched[key], resource))
    then
      local is_denied = has(shard.denied[key], resource)
      reason.cause = is_denied and "right" or "watch"
      reason.message = (
        is_denied and "%s runs, but lacks its rights on %s" or "%s runs, but cannot watch %s"
      ):format(engine, resource)
      namespace, stopped = shard.namespace, nil
      break
    elseif key then
      namespace, stopped = shard.namespace, stopped or not shard.is_live and engine
    end
  end
  if stopped then
    reason.cause, reason.message = "engine-stopped", stopped .. " is not running"
    node.seen(reason, "its Lease is not being renewed")
  elseif not namespace then
    node.guess(reason, "its engine is not running, or no longer has the key")
  elseif reason.cause == "no-attempt" then
    node.seen(reason, "an engine with this key runs in the namespace %s", namespace)
  end
  local words =
    { "kubectl", stopped and "describe" or "logs", "-l", "app.kubernetes.io/name=finlua" }
  if stopped then
    table.insert(words, 3, "pods")
  end
  node.suggest(reason, {
    text = stopped and "Start it; to see its Pods" or "Its log names what it lacks",
    command = shell.any(world.command, namespace or "finlua", table.unpack(words)),
  })
end

---Where the server has refused the engine, the cause is not in the script.
---@param world finlua.World
---@param target finlua.Target
---@param message string
---@param reason finlua.Reason
local function explain_refusal(world, target, message, reason)
  local user, verb, resource = message:match 'User "(.-)" cannot (%a+) resource "(.-)"'
  reason.blockers = { admission.named_in(world, message) }
  if user then
    reason.cause = "right"
    node.suggest(reason, {
      text = "Give the engine that right, as finlua manifests prints it; to check",
      command = shell.any(
        world.command,
        target.obj:get_namespace(),
        "kubectl",
        "auth",
        "can-i",
        verb,
        resource,
        "--as=" .. user
      ),
    })
  end
end

---@param world finlua.World
---@param target finlua.Target
---@param holder table
---@param reason finlua.Reason
local function look(world, target, holder, reason)
  local due = holders.next_try(holder)
  local is_silent = not holder.outcome or due:find "overdue" ~= nil
  if is_silent then
    holders.add_events(world:entry(target), world:events(target))
  end
  if holder.attempts and holder.attempts > 0 and due ~= "" then
    node.seen(
      reason,
      "attempt %d was the last; the next is %s",
      holder.attempts,
      due == "now" and "due now" or due
    )
  end
  if holders.progress(holder) then
    node.seen(reason, "%s", holders.progress(holder))
  end
  if not explain_hold(world, target, holder, reason) then
    local refusal = is_silent and holder.event or holder.outcome == "failed" and holder.message or ""
    explain_refusal(world, target, refusal, reason)
    if
      is_silent
      and (reason.blockers[1] or reason.cause == "right" or holder.event and not holder.outcome)
    then
      reason.message = "last Event: " .. refusal
    elseif is_silent then
      explain_silence(world, target, holder, reason)
    elseif not reason.blockers[1] and not reason.message:find " goes first$" then
      node.suggest(reason, {
        text = holder.outcome == "failed" and "Mend the cause, and then"
          or "To have it look again now",
        command = shell.on_key(world.command, "retry", holder.key, target),
        for_all = shell.finlua(world.command, nil, "retry", holder.key),
      })
    end
  end
  if not (reason.blockers or {})[1] then
    node.suggest(reason, node.skip(world, target, holder.key, "what its cleanup would have removed"))
  end
end

---@type finlua.StatusRule
return {
  explain = function(world, target, holder)
    local message = holder.message or ""
    local reason = {
      cause = holder.outcome == "failed" and "cleanup-fails"
        or holder.outcome and "cleanup-waits"
        or "no-attempt",
      message = holder.outcome and ("%s: %s"):format(holder.outcome, message)
        or "no attempt has ended yet",
      blockers = holder.outcome == "waiting" and named_blockers(world, target, message) or {},
    }
    reason.look = not reason.blockers[1]
        and function()
          look(world, target, holder, reason)
        end
      or nil
    return reason
  end,
}
