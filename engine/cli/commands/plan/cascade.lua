-- For finlua plan: what Kubernetes does after a delete, played through in memory. Its controllers work in no
-- fixed order, so the plan is played in several, and an outcome is sure only if all agree.

local census = require "commands.plan.census"
local list = require "finlua.internal.list"

---@alias finlua.Cascade "background"|"foreground"|"orphan"

---An object that gets a delete.
---@class finlua.Doomed
---@field target finlua.Target
---@field cascade finlua.Cascade
---@field contents finlua.Target[] As `cascade.contents` gives them.
---@field parent? finlua.Target What it goes with.
---@field is_gone? boolean
---@field is_refused? boolean
---@field is_unblocking? boolean Its owners no longer wait for it.

---@class finlua.Play
---@field doomed table<finlua.Target, finlua.Doomed>
---@field order finlua.Doomed[]
---@field left finlua.Doomed[] Those of them that are not gone.
---@field owners finlua.Doomed[] Those that have dependents, and are not refused.
---@field containers finlua.Doomed[] Those that have contents, and are not refused.
---@field dropped table<finlua.Target, table<string, true>> The references that the collector has taken off.
---@field kept table<finlua.Target, finlua.Target> A dependent that stays, and the owner that it has lost.
---@field way finlua.Way
---@field facts finlua.PlayFacts

---@class finlua.Way
---@field is_hopeful boolean What may go does.
---@field deletes_first? boolean The collector gets to dependents before their owner goes.
---@field drops_late? boolean It gets to a shared dependent only after all its owners.

---@class finlua.PlayFacts
---@field is_refused fun(target: finlua.Target): boolean
---@field keys_go fun(target: finlua.Target, play: finlua.Play): boolean
---@field reclaimed fun(target: finlua.Target): finlua.Target? The volume that goes after a claim.
---@field doubts fun(play: finlua.Play): boolean Notes a doubt, and gives what the play takes for its answer.
---@field is_frozen fun(target: finlua.Target): boolean Nobody can write it.
---@field pods_go_first boolean From a Namespace.

local cascade = {}

local CRDS = "customresourcedefinitions.apiextensions.k8s.io"

---What must be gone before a Namespace or a CRD is.
---@param target finlua.Target
---@return finlua.Target[]
function cascade.contents(target)
  local index = target.kind.name == "namespaces" and "namespace"
    or target.kind.name == CRDS and "kind"
  return index and census.by(index, target.obj:get_name()) or census.NONE
end

---@param target finlua.Target
---@return finlua.Cascade # that of a delete which names none
local function own_cascade(target)
  local keys = target.obj.metadata.finalizers
  return list.has(keys, "orphan") and "orphan"
    or list.has(keys, "foregroundDeletion") and "foreground"
    or "background"
end

---@param play finlua.Play
---@param target finlua.Target
---@return boolean
function cascade.is_gone(play, target)
  return play.doomed[target] and play.doomed[target].is_gone or false
end

---The server ignores the cascade of a CRD, and deletes its objects past admission.
---@param play finlua.Play
---@param target finlua.Target
---@param how finlua.Cascade
---@param parent finlua.Target?
local function delete(play, target, how, parent)
  local doomed = {
    target = target,
    cascade = target.kind.name == CRDS and "background" or how,
    parent = parent,
    contents = cascade.contents(target),
  }
  local is_past_admission = parent
    and parent.kind.name == CRDS
    and parent.obj:get_name() == target.kind.name
  doomed.is_refused = not is_past_admission and play.facts.is_refused(target) or nil
  play.doomed[target], play.order[#play.order + 1], play.left[#play.left + 1] =
    doomed, doomed, doomed
  if not doomed.is_refused then
    play.owners[#play.owners + 1] = census.by("owner", target.obj.metadata.uid)[1] and doomed
    play.containers[#play.containers + 1] = doomed.contents[1] and doomed
  end
end

---A Namespace deletes its contents in the background, whatever their earlier deletes have asked for.
---@param play finlua.Play
---@param container finlua.Target
---@return boolean has_changed
local function empty(play, container)
  local contents, has_changed = cascade.contents(container), false
  local is_namespace = container.kind.name == "namespaces"
  local pods = is_namespace
      and play.facts.pods_go_first
      and list.filter(contents, function(target)
        return target.kind.name == "pods" and not cascade.is_gone(play, target)
      end)
    or {}
  for _, target in ipairs(pods[1] and pods or contents) do
    local doomed = play.doomed[target]
    if not doomed then
      delete(play, target, is_namespace and "background" or own_cascade(target), container)
      has_changed = true
    elseif is_namespace and doomed.cascade == "foreground" then
      doomed.cascade, has_changed = "background", true
    end
  end
  return has_changed
end

---@param play finlua.Play
---@param dependent finlua.Target
---@param owner finlua.Target
---@return finlua.OwnerReference? # unless the collector has taken it off
local function reference_to(play, dependent, owner)
  local uid = owner.obj.metadata.uid
  return not (play.dropped[dependent] or {})[uid]
      and list.find(dependent.obj.metadata.ownerReferences, function(reference)
        return reference.uid == uid
      end)
    or nil
end

---The dependents for which an owner waits.
---@param play finlua.Play
---@param doomed finlua.Doomed
---@return finlua.Target[]
function cascade.blocking(play, doomed)
  local dependents = doomed.cascade ~= "background"
    and census.by("owner", doomed.target.obj.metadata.uid)
  return list.filter(dependents or {}, function(dependent)
    local reference, own = reference_to(play, dependent, doomed.target), play.doomed[dependent] or {}
    return reference
      and not own.is_gone
      and (doomed.cascade == "orphan" or reference.blockOwnerDeletion and not own.is_unblocking)
  end)
end

---@param play finlua.Play
---@param doomed finlua.Doomed
---@return boolean
local function can_go(play, doomed)
  for i = 1, #doomed.contents do
    if not cascade.is_gone(play, doomed.contents[i]) then
      return false
    end
  end
  return not doomed.is_refused
    and (doomed.cascade == "background" or not cascade.blocking(play, doomed)[1])
    and play.facts.keys_go(doomed.target, play)
end

---@param play finlua.Play
---@return boolean has_changed
local function let_go(play)
  local going, left = {}, {}
  for _, doomed in ipairs(play.left) do
    local part = can_go(play, doomed) and going or left
    part[#part + 1] = doomed
  end
  play.left = left
  for _, doomed in ipairs(going) do
    local volume = play.facts.reclaimed(doomed.target)
    doomed.is_gone = true
    if volume and not play.doomed[volume] then
      delete(play, volume, "background", doomed.target)
    end
  end
  return going[1] ~= nil
end

---@param play finlua.Play
---@param dependent finlua.Target
---@param owner finlua.Target
local function drop(play, dependent, owner)
  play.dropped[dependent] = play.dropped[dependent] or {}
  play.dropped[dependent][owner.obj.metadata.uid], play.kept[dependent] = true, owner
end

---@param play finlua.Play
---@param dependent finlua.Target
---@return finlua.Doomed[] # its owners that are gone, or wait for it
---@return boolean has_other
local function owners_of(play, dependent)
  local leaving, has_other = {}, false
  for _, reference in ipairs(dependent.obj.metadata.ownerReferences) do
    local owner = census.get(reference.uid)
    local doomed = play.doomed[owner or false]
    if not (play.dropped[dependent] or {})[reference.uid] then
      local is_leaving = doomed
        and not doomed.is_refused
        and (doomed.is_gone or doomed.cascade == "foreground")
      local may_leave = owner and not doomed and owner.obj:is_deleting() and play.facts.doubts(play)
      leaving[#leaving + 1], has_other =
        is_leaving and doomed or nil, has_other or not (is_leaving or may_leave)
    end
  end
  return leaving, has_other
end

---Where one of its own dependents waits already, the collector fears a circle, and lets its owners go.
---@param play finlua.Play
---@param dependent finlua.Target
---@param owners finlua.Doomed[]
local function collect(play, dependent, owners)
  local function waits(doomed)
    return doomed and not doomed.is_gone and doomed.cascade == "foreground"
  end
  local below = census.by("owner", dependent.obj.metadata.uid)
  local is_awaited = list.find(owners, waits) and below[1]
  local is_unblocking = is_awaited
    and list.find(below, function(target)
      return waits(play.doomed[target])
    end)
  delete(play, dependent, is_awaited and "foreground" or own_cascade(dependent), owners[1].target)
  play.doomed[dependent].is_unblocking = is_unblocking and true or nil
end

---One round of the garbage collector, over what it sees at its start.
---@param play finlua.Play
---@param may_drop boolean
---@return boolean has_changed
local function sweep(play, may_drop)
  local work = {}
  for _, doomed in ipairs(play.owners) do
    local owner = doomed.target
    for _, dependent in ipairs(census.by("owner", owner.obj.metadata.uid)) do
      local is_open = reference_to(play, dependent, owner) and not cascade.is_gone(play, dependent)
      if is_open and doomed.cascade == "orphan" then
        work[#work + 1] = not play.facts.is_frozen(dependent)
            and { dependent = dependent, dropped = { doomed } }
          or nil
      elseif is_open and not play.doomed[dependent] then
        local leaving, has_other = owners_of(play, dependent)
        work[#work + 1] = leaving[1]
            and (may_drop or not has_other)
            and { dependent = dependent, [has_other and "dropped" or "owners"] = leaving }
          or nil
      end
    end
  end
  for _, entry in ipairs(work) do
    for _, doomed in ipairs(entry.dropped or {}) do
      drop(play, entry.dependent, doomed.target)
    end
    if entry.owners and not play.doomed[entry.dependent] then
      collect(play, entry.dependent, entry.owners)
    end
  end
  return work[1] ~= nil
end

---@param play finlua.Play
---@return boolean has_changed
local function empty_all(play)
  local has_changed = false
  for _, doomed in ipairs(play.containers) do
    has_changed = empty(play, doomed.target) or has_changed
  end
  return has_changed
end

---@param named finlua.Target[]
---@param how finlua.Cascade
---@param facts finlua.PlayFacts
---@param way finlua.Way
---@return finlua.Play
function cascade.play(named, how, facts, way)
  local play = { doomed = {}, order = {}, dropped = {}, kept = {}, way = way, facts = facts }
  play.left, play.owners, play.containers = {}, {}, {}
  for _, target in ipairs(named) do
    delete(play, target, how)
  end
  repeat
    local has_changed = way.deletes_first and (empty_all(play) or sweep(play, not way.drops_late))
      or let_go(play)
      or sweep(play, not way.drops_late)
      or empty_all(play)
      or sweep(play, true)
  until not has_changed
  return play
end

return cascade
