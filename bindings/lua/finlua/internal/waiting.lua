-- The work of finlua.kube that outlasts an attempt. Each function returns only when it is done, and
-- until then raises a `finlua.wait`, so a script cannot go on too early.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

local waiting = {}

---@class finlua.PollOptions
---@field poll? number Seconds until the next look; 2.

---@class finlua.EvictOptions: finlua.PollOptions
---@field grace_period? integer Seconds.

local label = check.label

---One target, or the items of a list. That may have holes, where `get` has found nothing.
---@param targets any
---@return any[]
local function as_list(targets)
  if targets == nil then
    check.raise "give an object or a list, not nil; for one that may be gone, write { client:get(name) }"
  elseif type(targets) ~= "table" then
    return { targets }
  end
  local list = {}
  for index in pairs(targets) do
    if math.type(index) ~= "integer" then
      return { targets }
    end
    list[#list + 1] = index
  end
  table.sort(list)
  for i, index in ipairs(list) do
    list[i] = targets[index]
  end
  return list
end

---Does something to each target. Then it raises if any has failed, and else ends the attempt as
---waiting if any is not finished.
---@param targets any
---@param poll number?
---@param act fun(target: any): string? Gives the reason to wait, if there is one.
local function finish_all(targets, poll, act)
  local reason, count = nil, 0
  check.each(as_list(targets), function(target)
    local why = act(target)
    reason, count = reason or why, count + (why and 1 or 0)
  end)
  if reason then
    error(
      native.wait(poll or 2, count > 1 and ("%s, and %d more"):format(reason, count - 1) or reason)
    )
  end
end

---@param client finlua.Client
---@param targets string|table
---@param options table?
function waiting.delete_and_wait(client, targets, options)
  check.value("the options", options or {}, "table")
  local given = check.merged(options or {})
  local poll = check.options({ poll = given.poll }, { poll = "seconds" }).poll
  given.poll = nil
  if given.dry_run then
    check.raise "a dry run never ends; use delete"
  end
  finish_all(targets, poll, function(target)
    if client:delete(target, given) == "deleting" then
      return native.spared(
        (type(target) == "table" and label(target) or target) .. " is still being deleted"
      )
    end
  end)
end

---@param kube finlua.Cluster
---@param pod finlua.Object
---@param grace_period integer?
---@return string? reason To wait.
local function evict_one(kube, pod, grace_period)
  local name, namespace, uid = pod:get_name(), pod:get_namespace(), pod:get_uid()
  if pod:get_kind() ~= "Pod" or uid == "" then
    check.raise "only a Pod that was read from the cluster can be evicted"
  end
  local pods = kube.resource("pods"):namespace(namespace)
  local ok, err = pcall(pods.create, pods, {
    apiVersion = "policy/v1",
    kind = "Eviction",
    metadata = { name = name },
    deleteOptions = { gracePeriodSeconds = grace_period, preconditions = { uid = uid } },
  }, { subresource = "eviction" })
  local code = not ok and type(err) == "table" and err.code
  if ok then
    return label(pod) .. " is being evicted"
  elseif code == 429 then
    return ("%s cannot be evicted yet: %s"):format(label(pod), err.message)
  elseif code == 404 or code == 409 or code == 403 and err.terminating then
    local now = kube.metadata("pods"):namespace(namespace):get(name)
    if not now or now:get_uid() ~= uid then
      return nil
    elseif code == 403 then
      return label(pod) .. " goes with its namespace, which is being deleted"
    end
  end
  error(err, 0)
end

---@param kube finlua.Cluster
---@param pods table
---@param options finlua.EvictOptions?
function waiting.evict(kube, pods, options)
  local given = check.options(options, { poll = "seconds", grace_period = "count" })
  finish_all(pods, given.poll, function(pod)
    return evict_one(kube, native.object(pod), given.grace_period)
  end)
end

return waiting
