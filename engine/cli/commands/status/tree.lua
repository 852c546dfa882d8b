-- For finlua status: follows each object's blockers down to the leaves, by the rules in rules/.

local Reason = require "commands.status.reason"
local advise = require "commands.status.advice"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local json = require "finlua.json"
local list = require "finlua.internal.list"
local node = require "commands.status.node"
local storage = require "commands.status.storage"
local world = require "commands.status.world"

local MOST_LOOKS = 40 -- reasons for which more is read; those of the oldest deletions come first

---@param name string
---@return finlua.StatusRule
local function rule(name)
  return (require("commands.status.rules." .. name))
end

local GENERAL = { "pod", "namespace", "writes" }
local BY_KEY = {
  foregroundDeletion = "garbage",
  orphan = "garbage",
  ["batch.kubernetes.io/job-tracking"] = "job",
  ["customresourcecleanup.apiextensions.k8s.io"] = "definition",
  ["in-use.crossplane.io"] = "usage",
  ["service.kubernetes.io/load-balancer-cleanup"] = "balancer",
}

---@param target finlua.Target
---@param key string?
---@return finlua.Node
local function cycle_at(target, key)
  local reason = Reason.new("cycle", "it is above this too, so they wait for each other: a cycle")
  if key then
    reason:suggest_skip(target, key, "what its cleanup would have removed; the others then go on")
  else
    reason:suggest("describe", { target = target, to = "To see it" })
  end
  return node.of(target, reason)
end

local open = {} -- by UID, the key that is being explained

---Explains each object once.
function world.follow(target)
  local entry = world.entry(target)
  if open[entry.uid] then
    return cycle_at(target, open[entry.uid].key)
  elseif world.nodes[entry.uid] then
    return world.nodes[entry.uid]
  end
  local found = node.of(target)
  found.seconds, open[entry.uid] = entry.seconds, {}
  command.progress("following %s", check.label(target.obj))
  found.deselectedSeconds = entry.deselectedSeconds
  for _, general in ipairs(entry.deselectedSeconds and {} or GENERAL) do
    found.reasons[#found.reasons + 1] = rule(general)(target, {}) or nil
  end
  local due = list.filter(entry.finalizers, function(holder)
    return holder.deselectedSeconds or not entry.deselectedSeconds
  end)
  for _, holder in ipairs(due) do
    open[entry.uid].key = holder.key
    local chosen = rule(
      BY_KEY[holder.key]
        or storage.protection(target.kind, holder.key) and "storage"
        or (holder.ours or world.leases():having({ holder.key })[1]) and "own"
        or "foreign"
    )
    local reason = assert(chosen(target, holder))
    reason.key, found.reasons[#found.reasons + 1] = holder.key, reason
  end
  for _, reason in ipairs(found.reasons) do
    for _, blocker in ipairs(reason.blockers) do
      blocker.has_parent = true
    end
  end
  world.nodes[entry.uid], open[entry.uid] = found, nil
  return found
end

local signature

---@param reason finlua.Reason
---@return string
local function of_blockers(reason)
  local below, seen = {}, {}
  for _, blocker in ipairs(reason.blockers) do
    local text = signature(blocker)
    below[#below + 1], seen[text] = not seen[text] and text or nil, true
  end
  table.sort(below)
  return "(" .. table.concat(below, ";") .. ")"
end

---@param digits string
---@return string?
local function drop_unless_status(digits)
  return #digits ~= 3 and "" or nil
end

---@param message string
---@param word string?
---@return string
local function without(message, word)
  return word
      and message:find(word, 1, true)
      and message:gsub("%f[%w]" .. word:gsub("%p", "%%%0") .. "%f[%W]", "")
    or message
end

---@param at finlua.Node
---@param message string
---@return string
local function gist(at, message)
  message = without(without(without(message, at.name), at.namespace), at.uid)
  return (message:gsub("%d+", drop_unless_status))
end

---The same for nodes with one cause, whatever names and times their messages hold. A number of three digits
---is most likely a status.
---@param at finlua.Node
---@return string
function signature(at)
  local only = not at.is_common and not at.reasons[2] and at.reasons[1]
  if only and only.is_shared then
    return at.kind .. only.cause
  elseif not at.signature then
    local parts = { at.kind, at.is_common and ("%s/%s"):format(at.namespace, at.name) or "" }
    for _, reason in ipairs(at.reasons) do
      local detail = reason.blockers[1] and of_blockers(reason) or gist(at, reason.message)
      parts[#parts + 1] = reason.cause .. " " .. (reason.key or "") .. " " .. detail
    end
    at.signature = table.concat(parts, "|")
  end
  return at.signature
end

local looks -- how many the tree in hand has taken

---@param at finlua.Node
---@param reason finlua.Reason
local function look_into(at, reason)
  local look = reason.look
  reason.look = nil
  if look and looks < MOST_LOOKS then
    looks = looks + 1
    look()
  elseif look and not reason.next[1] then
    reason:suggest(
      "status",
      { operand = at.kind:lower() .. "/" .. at.name, namespace = at.namespace }
    )
  end
end

---@param nodes finlua.Node[]
---@return finlua.Node[][] # those that are alike together, and each once
local function group(nodes)
  local groups, by_signature, seen = {}, {}, {}
  for _, at in ipairs(nodes) do
    local text = signature(at)
    if not by_signature[text] then
      by_signature[text] = {}
      groups[#groups + 1] = by_signature[text]
    end
    local id = at.uid and text .. at.uid or ("%s %s/%s"):format(text, at.namespace, at.name)
    by_signature[text][#by_signature[text] + 1], seen[id] = not seen[id] and at or nil, true
  end
  return groups
end

---@param nodes finlua.Node[]
---@return table[]
local function shape(nodes)
  local shaped = json.array()
  for i, alike in ipairs(group(nodes)) do
    local at, reasons = alike[1], json.array()
    for j, reason in ipairs(at.reasons) do
      look_into(at, reason)
      reasons[j] = {
        cause = reason.cause,
        key = reason.key,
        calm = reason.is_calm,
        message = reason.message,
        evidence = json.array(reason.evidence),
        blockers = shape(reason.blockers),
        next = advise(reason.next, alike),
      }
    end
    shaped[i] = {
      kind = at.kind,
      namespace = at.namespace,
      name = at.name,
      uid = at.uid,
      seconds = at.seconds,
      deselectedSeconds = at.deselectedSeconds,
      count = #alike,
      reasons = reasons,
    }
  end
  return shaped
end

---The tree as its JSON has it, with many objects of one cause as one node.
---@param roots finlua.Node[]
---@return table[]
return function(roots)
  looks = 0
  return shape(roots)
end
