-- The work of finlua.kube that outlasts an attempt. Each function returns only when it is done, and
-- until then raises a `finlua.wait`, so a script cannot go on too early.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local conditions = require "finlua.internal.conditions"
local crypto = require "finlua.crypto"

local waiting = {}

-- Not the label of builtin:dependents, which would delete the Job.
local OWNER_LABEL = "finlua/job-for"

-- The Jobs that each attempt has asked for, by its object's table.
local asked = setmetatable({}, { __mode = "k" })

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

---@param err any
---@return boolean
local function is_namespace_terminating(err)
  for _, cause in ipairs(type(err) == "table" and err.causes or {}) do
    if cause.reason == "NamespaceTerminating" then
      return true
    end
  end
  return false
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
  elseif code == 404 or code == 409 or is_namespace_terminating(err) then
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

---A later release must find the Job that this one started, so this never changes.
---@param prefix string
---@param uid string
---@return string
local function job_name(prefix, uid)
  local digest =
    crypto.hex_encode(crypto.sha256(("%s\n%s\n%s"):format(native.key() or "", uid, prefix)))
  return prefix:sub(1, 36) .. digest:sub(1, 16)
end

---In YAML, a name with nothing after it is null.
---@param value table
local function drop_nulls(value)
  for key, item in pairs(value) do
    if item == native.null and type(key) == "string" then
      value[key] = nil
    elseif type(item) == "table" then
      drop_nulls(item)
    end
  end
end

---A checked copy of a Job that has no name yet.
---@param template table
---@return finlua.Object
function waiting.read_job(template)
  check.value("the Job", template, "table")
  local copy = native.decode(native.encode(template))
  drop_nulls(copy)
  local job = native.object(check.merged({ metadata = {} }, copy))
  local ok, container = pcall(function()
    return job.spec.template.spec.containers[1]
  end)
  if not ok or type(container) ~= "table" then
    check.raise "the Job needs spec.template.spec.containers"
  elseif job:get_name() ~= "" then
    check.raise "the Job is named after its object; give metadata.generateName as a prefix"
  elseif (tonumber(job.spec.ttlSecondsAfterFinished) or math.huge) < 60 then
    check.raise "with ttlSecondsAfterFinished below 60 the Job may go before its end is seen"
  end
  return job
end

---@param owner finlua.Object
---@param template table
---@return finlua.Object
local function job_for(owner, template)
  local job = waiting.read_job(template)
  local pod = job.spec.template.spec
  if owner:get_uid() == "" then
    check.raise "the object has no UID"
  elseif job:get_namespace() .. owner:get_namespace() == "" then
    check.raise "the object is in no namespace, so the Job needs metadata.namespace"
  end
  job:set_name(job_name(job.metadata.generateName or "cleanup-", owner:get_uid()))
  job:set_generate_name(nil)
  job:set_namespace(job.metadata.namespace or owner:get_namespace())
  job:set_labels(check.merged(job:get_labels(), { [OWNER_LABEL] = owner:get_uid() }))
  job.spec.ttlSecondsAfterFinished = job.spec.ttlSecondsAfterFinished or 86400
  pod.restartPolicy = pod.restartPolicy or "Never"
  return job
end

---@param jobs finlua.Client
---@param job finlua.Object
local function start_job(jobs, job)
  local ok, err = pcall(jobs.create, jobs, job)
  if ok or type(err) == "table" and err.reason == "AlreadyExists" then
    return
  elseif is_namespace_terminating(err) then
    check.raise(
      "cannot start %s: its namespace is being deleted; give the Job another in metadata.namespace",
      label(job)
    )
  end
  error(err, 0)
end

---@param kube finlua.Cluster
---@param owner table
---@param template table
---@param options finlua.PollOptions?
---@return finlua.Object
function waiting.run_job(kube, owner, template, options)
  local poll = check.options(options, { poll = "seconds" }).poll or 2
  check.value("the object", owner, "table")
  local wanted = job_for(native.object(owner), template)
  wanted:set_kind "Job"
  asked[owner] = asked[owner] or {}
  if (asked[owner][label(wanted)] or native.encode(wanted)) ~= native.encode(wanted) then
    check.raise "two Jobs for one object need two prefixes in metadata.generateName"
  end
  asked[owner][label(wanted)] = native.encode(wanted)
  local jobs = kube.resource("jobs.v1.batch"):namespace(wanted:get_namespace())
  local job = jobs:get(wanted:get_name())
  if not job then
    start_job(jobs, wanted)
  elseif job:get_labels()[OWNER_LABEL] ~= wanted:get_labels()[OWNER_LABEL] then
    check.raise("%s is there already, and is not this object's", label(job))
  end
  local complete = job and conditions.get(job, "Complete")
  local failed = job and conditions.get(job, "Failed")
  if failed and failed.status == "True" then
    local why = failed.message or failed.reason or "no reason given"
    check.raise("%s failed: %s; delete it to run it again", label(wanted), why)
  elseif job and complete and complete.status == "True" then
    return job
  end
  error(native.wait(poll, label(wanted) .. " has not finished"))
end

return waiting
