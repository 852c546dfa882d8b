-- For finlua status: follows each object's blockers down to the leaves, by the rules in rules/.

local json = require "finlua.json"
local node = require "finlua.internal.commands.status.node"
local shared = require "finlua.internal.commands.shared"
local shell = require "finlua.internal.commands.status.shell"

local tree = {}

local MOST_LOOKS = 40 -- reasons for which more is read; those of the oldest deletions come first

---@param name string
---@return finlua.StatusRule
local function rule(name)
  return (require("finlua.internal.commands.status.rules." .. name))
end

---@type finlua.StatusRule[], table<string, finlua.StatusRule>
local GENERAL, BY_KEY = {}, {}
for _, name in ipairs {
  "pod",
  "namespace",
  "writes",
  "garbage",
  "claim",
  "volume",
  "definition",
  "job",
  "balancer",
} do
  GENERAL[#GENERAL + 1] = not rule(name).keys and rule(name) or nil
  for _, key in ipairs(rule(name).keys or {}) do
    BY_KEY[key] = rule(name)
  end
end

---@param world finlua.World
---@param target finlua.Target
---@param key string?
---@return finlua.Node
local function cycle_at(world, target, key)
  local reason =
    { cause = "cycle", message = "it is above this too, so they wait for each other: a cycle" }
  local leak = "what its cleanup would have removed; the others then go on"
  node.suggest(
    reason,
    key and node.skip(world, target, key, leak)
      or { text = "To see it", command = shell.kubectl(world.command, "describe", target) }
  )
  return node.of(target, reason)
end

---Gives the world its `follow`, which explains each object once.
---@param world finlua.World
function tree.attach(world)
  local known, open = {}, {}
  function world.follow(target)
    local entry = world:entry(target)
    if open[entry.uid] then
      return cycle_at(world, target, open[entry.uid].key)
    end
    local found = known[entry.uid]
    if not found then
      local state = {}
      found = {
        kind = target.kind.kind,
        namespace = entry.namespace,
        name = entry.name,
        uid = entry.uid,
        seconds = entry.seconds,
        reasons = {},
      }
      open[entry.uid] = state
      shared.progress(world.command, "following %s", shared.label(target.obj))
      for _, general in ipairs(GENERAL) do
        found.reasons[#found.reasons + 1] = general.explain(world, target, {}) or nil
      end
      for _, holder in ipairs(entry.finalizers) do
        state.key = holder.key
        local reason = assert(
          (BY_KEY[holder.key] or rule(holder.ours and "own" or "foreign")).explain(
            world,
            target,
            holder
          )
        )
        reason.key, found.reasons[#found.reasons + 1] = holder.key, reason
        for _, blocker in ipairs(reason.blockers or {}) do
          blocker.has_parent = true
        end
      end
      known[entry.uid], open[entry.uid] = found, nil
    end
    return found
  end
end

---@param text string
---@return string
local function escape(text)
  return (text:gsub("%p", "%%%0"))
end

---The same for nodes with one cause, whatever names and times their messages hold. A number of three digits
---is most likely a status.
---@param at finlua.Node
---@param known table<finlua.Node, string>
---@return string
local function signature(at, known)
  if not known[at] then
    local parts = { at.kind, at.is_common and ("%s/%s"):format(at.namespace, at.name) or "" }
    for _, reason in ipairs(at.reasons) do
      local message, below, seen = reason.message, {}, {}
      for _, own in ipairs { at.name, at.namespace or at.name, at.uid } do
        message = message:gsub("%f[%w]" .. escape(own) .. "%f[%W]", "")
      end
      message = message:gsub("%d+", function(digits)
        return #digits ~= 3 and "" or nil
      end)
      for _, blocker in ipairs(reason.blockers or {}) do
        local text = signature(blocker, known)
        below[#below + 1], seen[text] = not seen[text] and text or nil, true
      end
      table.sort(below)
      parts[#parts + 1] = ("%s %s %s (%s)"):format(
        reason.cause,
        reason.key,
        below[1] and "" or message,
        table.concat(below, ";")
      )
    end
    known[at] = table.concat(parts, "|")
  end
  return known[at]
end

---@class finlua.Shaping
---@field world finlua.World
---@field signatures table<finlua.Node, string>
---@field looks integer

---@type fun(nodes: finlua.Node[], shaping: finlua.Shaping): table[]
local shape_all

---Those that skip a cleanup come last.
---@param steps finlua.NextStep[]?
---@param count integer
---@return table[]
local function shape_steps(steps, count)
  local ordered = json.array()
  for _, skips in ipairs { false, true } do
    for _, step in ipairs(steps or {}) do
      if (step.leak ~= nil) == skips then
        local is_wide = count > 1 and step.for_all ~= nil
        local text = step.text
          .. (is_wide and skips and ", with --yes once you have seen its list" or "")
        ordered[#ordered + 1] =
          { text = text, command = is_wide and step.for_all or step.command, mayLeak = step.leak }
      end
    end
  end
  return ordered
end

---@param at finlua.Node
---@param reason finlua.Reason
---@param shaping finlua.Shaping
local function look_into(at, reason, shaping)
  local look = reason.look
  reason.look = nil
  if look and shaping.looks < MOST_LOOKS then
    shaping.looks = shaping.looks + 1
    look()
  elseif look and not reason.next then
    node.suggest(reason, {
      text = "To look closer",
      command = shell.finlua(
        shaping.world.command,
        at.namespace,
        "status",
        at.kind:lower() .. "/" .. at.name
      ),
    })
  end
end

---@param group finlua.Node[]
---@param shaping finlua.Shaping
---@return table
local function shape(group, shaping)
  local at, reasons = group[1], json.array()
  for i, reason in ipairs(at.reasons) do
    look_into(at, reason, shaping)
    reasons[i] = {
      cause = reason.cause,
      key = reason.key,
      message = reason.message,
      evidence = json.array(reason.evidence or {}),
      blockers = shape_all(reason.blockers or {}, shaping),
      next = shape_steps(reason.next, #group),
    }
  end
  return {
    kind = at.kind,
    namespace = at.namespace,
    name = at.name,
    uid = at.uid,
    seconds = at.seconds,
    count = #group,
    reasons = reasons,
  }
end

function shape_all(nodes, shaping)
  local groups, by_signature, seen, shaped = {}, {}, {}, json.array()
  for _, at in ipairs(nodes) do
    local text = signature(at, shaping.signatures)
    if not by_signature[text] then
      by_signature[text] = {}
      groups[#groups + 1] = by_signature[text]
    end
    local id = ("%s %s/%s"):format(text, at.namespace, at.name)
    by_signature[text][#by_signature[text] + 1], seen[id] = not seen[id] and at or nil, true
  end
  for i, group in ipairs(groups) do
    shaped[i] = shape(group, shaping)
  end
  return shaped
end

---The tree as its JSON has it, with many objects of one cause as one node.
---@param world finlua.World
---@param roots finlua.Node[]
---@return table[]
function tree.shape(world, roots)
  return shape_all(roots, { world = world, signatures = {}, looks = 0 })
end

---Those of the nodes that are not below another.
---@param nodes finlua.Node[]
---@return finlua.Node[]
function tree.roots(nodes)
  local is_below, roots = {}, {}
  for _, at in ipairs(nodes) do
    for _, reason in ipairs(at.reasons) do
      for _, blocker in ipairs(reason.blockers or {}) do
        is_below[blocker] = true
      end
    end
  end
  for _, at in ipairs(nodes) do
    roots[#roots + 1] = not is_below[at] and not at.has_parent and at or nil
  end
  return roots
end

return tree
