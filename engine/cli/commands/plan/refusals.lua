-- For finlua plan: what the server would refuse to delete, by dry runs of the deletes.

local Reason = require "commands.status.reason"
local admission = require "commands.status.admission"
local batch = require "finlua.internal.batch"
local census = require "commands.plan.census"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"

local refusals = {}

local MOST_TRIED = 200 -- objects; past that, one stands for all of its kind, labels and keys

---@type table<finlua.Target, finlua.Reason|false>
local known = {}

---@type table<finlua.Target, finlua.Reason|false>
local unwritable = {}

---Whether some dry run was not allowed.
refusals.lacks_right = false

---Equal labels nearly always come in the same order. Where they do not, that costs one more request.
---@param target finlua.Target
---@return string
local function likeness(target)
  local metadata = target.obj.metadata
  local parts = { target.kind.name, metadata.namespace }
  for name, value in pairs(metadata.labels or census.NONE) do
    parts[#parts + 1] = name .. "=" .. value
  end
  if metadata.finalizers then
    list.extend(parts, metadata.finalizers)
  end
  return table.concat(parts, " ")
end

---@param target finlua.Target
---@param failure finlua.BatchFailure?
---@return finlua.Reason|false
local function judge(target, failure)
  local is_forbidden = failure
    and failure.code == 403
    and failure.message:find 'User ".-" cannot delete'
  local dead = is_forbidden and admission.dead_webhooks(target, "DELETE") or {}
  refusals.lacks_right = refusals.lacks_right or is_forbidden ~= nil and is_forbidden ~= false
  if dead[1] then
    return Reason.new("refused", "the server could not ask a webhook", dead)
  elseif not failure or failure.is_absent or is_forbidden or failure.code == 409 then
    return false
  end
  local reason = Reason.new("refused", "the server would refuse to delete it")
  reason:seen("a dry run says: %s", failure.message)
  reason.blockers =
    list.extend({ admission.named_in(failure.message) }, admission.guards_named_in(failure.message))
  return reason
end

---@param targets finlua.Target[]
---@param answers table<finlua.Target, finlua.Reason|false> Those that have one are not asked about.
---@param fields fun(target: finlua.Target): table Of the request.
---@param take fun(target: finlua.Target, failure: finlua.BatchFailure?): finlua.Reason|false
---@return boolean # whether a new one is refused
local function try(targets, answers, fields, take)
  local new = next(answers)
      and list.filter(targets, function(target)
        return answers[target] == nil
      end)
    or targets
  local tried, stand_ins, by_likeness, is_refused = {}, {}, {}, false
  for i, target in ipairs(new) do
    local text = #new > MOST_TRIED and likeness(target) or target
    if not by_likeness[text] then
      by_likeness[text], tried[#tried + 1] = target, target
    end
    stand_ins[i] = by_likeness[text]
  end
  batch.each(tried, function(target)
    local request, obj = fields(target), target.obj
    request.resource, request.dry_run = kinds.full_name(target.kind), true
    request.namespace, request.name = obj:get_namespace(), obj:get_name()
    return request
  end, function(target, _, failure)
    answers[target] = take(target, failure)
    is_refused = is_refused or answers[target] ~= false
  end)
  for i, target in ipairs(new) do
    answers[target] = answers[stand_ins[i]]
  end
  return is_refused
end

---A patch that changes nothing shows whether anybody can write the object.
---@param failure finlua.BatchFailure?
---@return finlua.Reason|false
local function judge_write(_, failure)
  if
    not failure
    or failure.is_absent
    or not failure.message:find "dmission" and not failure.message:find "webhook"
  then
    return false
  end
  local reason = Reason.new(
    "writes-fail",
    "the server would refuse to write it",
    { admission.named_in(failure.message) }
  )
  reason:seen("a dry run says: %s", failure.message)
  return reason
end

---Asks about the deletes of a play, and about the writes that they need.
---@param play finlua.Play
---@return boolean # whether something is refused that was not known to be
function refusals.ask(play)
  local deleted, written = {}, {}
  for i, doomed in ipairs(play.order) do
    local metadata = doomed.target.obj.metadata
    deleted[i], written[#written + 1] = doomed.target, metadata.finalizers and doomed.target
    if doomed.cascade == "orphan" then
      list.extend(written, census.by("owner", metadata.uid))
    end
  end
  local is_refused = try(deleted, known, function(target)
    local policy = play.doomed[target].cascade:gsub("^.", string.upper)
    return { verb = "delete", body = { propagationPolicy = policy } }
  end, judge)
  return try(written, unwritable, function()
    return { verb = "patch", body = { metadata = {} }, metadata_only = true }
  end, judge_write) or is_refused
end

---@param target finlua.Target
---@return finlua.Reason?
function refusals.of(target)
  return known[target] or nil
end

---@param target finlua.Target
---@return finlua.Reason?
function refusals.of_write(target)
  return unwritable[target] or nil
end

return refusals
