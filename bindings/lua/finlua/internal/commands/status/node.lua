-- For finlua status: the parts of its tree, and what every rule builds them with.

---@type finlua.native
local native = ...
local json = require "finlua.json"
local shell = require "finlua.internal.commands.status.shell"

local node = {}

---@class finlua.NextStep
---@field text string
---@field command string
---@field leak? string It skips a cleanup, and this may be left behind.
---@field for_all? string The command for many objects alike.

---One thing that an object waits for.
---@class finlua.Reason
---@field cause string A word for programs.
---@field message string
---@field key? string The finalizer.
---@field evidence? { text: string, guess: boolean }[]
---@field next? finlua.NextStep[]
---@field blockers? finlua.Node[]
---@field look? fun() Adds what costs requests. It is called only for a reason that is shown.

---@class finlua.Node
---@field kind string
---@field namespace? string
---@field name string
---@field uid? string
---@field seconds? integer Since it was deleted.
---@field reasons finlua.Reason[]
---@field count? integer It stands for so many objects.
---@field is_common? boolean Objects that wait for different ones have different causes.
---@field has_parent? boolean

---A rule explains the finalizers that it names in `keys`, or else any object that is being deleted.
---@class finlua.StatusRule
---@field keys? string[]
---@field explain fun(world: finlua.World, target: finlua.Target, holder: table): finlua.Reason?

---A node for what is in the way, and is not itself followed.
---@param target finlua.Target
---@param reason finlua.Reason
---@param is_common? boolean
---@return finlua.Node
function node.of(target, reason, is_common)
  local metadata = target.obj.metadata
  return {
    kind = target.kind.kind,
    namespace = metadata.namespace,
    name = metadata.name,
    uid = metadata.uid,
    reasons = { reason },
    is_common = is_common,
  }
end

---@param reason finlua.Reason
---@param is_guess boolean
---@param format string
---@param ... any
local function add_evidence(reason, is_guess, format, ...)
  reason.evidence = reason.evidence or {}
  table.insert(reason.evidence, { text = format:format(...), guess = is_guess })
end

---@param reason finlua.Reason
---@param format string
---@param ... any
function node.seen(reason, format, ...)
  add_evidence(reason, false, format, ...)
end

---@param reason finlua.Reason
---@param format string
---@param ... any
function node.guess(reason, format, ...)
  add_evidence(reason, true, format, ...)
end

---@param reason finlua.Reason
---@param step finlua.NextStep
function node.suggest(reason, step)
  reason.next = reason.next or {}
  table.insert(reason.next, step)
end

---The step that takes a key off with no cleanup.
---@param world finlua.World
---@param target finlua.Target
---@param key string
---@param leak string
---@return finlua.NextStep
function node.skip(world, target, key, leak)
  local command, step = world.command, { text = "As a last resort", leak = leak }
  if not native.check_key(key, true) then
    step.command = shell.on_key(command, "retire", key, target, "--yes")
    step.for_all =
      shell.finlua(command, nil, "retire", key, shell.resource(target.kind), "--deleting")
    return step
  end

  -- Kubernetes' own keys. The tests keep the patch from taking another one, or a namesake's.
  local path
  for i, name in ipairs(target.obj:get_finalizers()) do
    path = path or name == key and "/metadata/finalizers/" .. i - 1 or nil
  end
  local patch = {
    { op = "test", path = "/metadata/uid", value = target.obj:get_uid() },
    { op = "test", path = path, value = key },
    { op = "remove", path = path },
  }
  step.command = shell.kubectl(command, "patch", target, "--type=json", "-p", json.encode(patch))
  return step
end

---What is in the way of another object: followed if it is being deleted, and else a leaf.
---@param world finlua.World
---@param target finlua.Target
---@param message string Such as "it uses the claim".
---@return finlua.Node
function node.blocker(world, target, message)
  if target.obj:is_deleting() then
    return world.follow(target)
  end
  local reason = { cause = "in-use", message = message .. ", and is not being deleted" }
  local owner = target.obj:get_controller()
  if owner then
    node.seen(reason, "it belongs to %s %s, which may make it again", owner.kind, owner.name)
  end
  node.suggest(reason, {
    text = "If it is no longer needed",
    command = shell.kubectl(world.command, "delete", target, "--wait=false"),
  })
  return node.of(target, reason)
end

return node
