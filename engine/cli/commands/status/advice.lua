-- For finlua status: a reason's steps as they are printed, the safe ones first.

local STEPS = require "commands.status.steps"
local json = require "finlua.json"
local list = require "finlua.internal.list"
local shell = require "commands.status.shell"
local world = require "commands.status.world"

local MOST_NAMED = 20 -- objects in one command

local RISKS = { "safe", "leaks", "destroys" }

---Whether `retire --deleting` in their namespace would take just these objects.
---@param targets finlua.Target[]
---@param key string
---@return boolean
local function are_all(targets, key)
  local others = world.list(targets[1].kind, targets[1].obj:get_namespace())
  local held = list.filter(others or {}, function(other)
    return other.obj:is_deleting() and other.obj:has_finalizer(key)
  end)
  return #held == #targets
    and not list.find(targets, function(target)
      return not target.obj:is_deleting()
    end)
end

---The objects that one command can name together with the step's own.
---@param step finlua.NextStep
---@param alike finlua.Node[]
---@return finlua.Target[]?
local function targets_of(step, alike)
  local own, found = step.values.target, {}
  local takes_many = own and own == alike[1].target and not own.tombstone
  for _, at in ipairs(takes_many and STEPS[step.name].command:find "{operands}" and alike or {}) do
    local is_near = at.target and not at.target.tombstone and at.target.kind == own.kind
    found[#found + 1] = is_near and at.namespace == alike[1].namespace and at.target or nil
  end
  return found[1] and found or own and { own }
end

---@param step finlua.NextStep
---@param alike finlua.Node[]
---@return table
local function shape(step, alike)
  local kind, values, targets = STEPS[step.name], step.values, targets_of(step, alike)
  local count = targets and #targets or 0
  if targets and count > MOST_NAMED and step.name == "retire" and are_all(targets, values.key) then
    kind = STEPS.retire_many
    values.resource, values.namespace = shell.resource(targets[1].kind), alike[1].namespace
  elseif targets and count > MOST_NAMED then
    targets, count = table.move(targets, 1, MOST_NAMED, 1, {}), MOST_NAMED
  end
  local destroys = values.destroys or kind.destroys and shell.fill(kind.destroys, values)
  local is_partial = values.target and values.target == alike[1].target and count < #alike
  return {
    step = kind == STEPS.retire_many and "retire_many" or step.name,
    risk = destroys and "destroys" or kind.leaks and "leaks" or "safe",
    text = shell.fill(kind.text, values)
      .. (is_partial and (", for %d of these %d"):format(count, #alike) or "")
      .. (kind.with_yes and ", with --yes once you have seen its list" or ""),
    command = shell.line(kind.command, values, targets),
    mayLeak = not values.destroys and kind.leaks and shell.fill(kind.leaks, values) or nil,
    destroys = destroys,
  }
end

---@param steps finlua.NextStep[] Those of the first node.
---@param alike finlua.Node[]
---@return table[]
return function(steps, alike)
  local shaped, ordered = {}, json.array()
  for i, step in ipairs(steps) do
    shaped[i] = shape(step, alike)
  end
  for _, risk in ipairs(RISKS) do
    list.extend(
      ordered,
      list.filter(shaped, function(step)
        return step.risk == risk
      end)
    )
  end
  return ordered
end
