-- finlua uninstall

---@type finlua.native
local native = ...
local annotations = require "finlua.internal.commands.annotations"
local check = require "finlua.internal.check"
local json = require "finlua.json"
local kube = require "finlua.kube"
local log = require "finlua.log"
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"
local time = require "finlua.time"

local STOP_SECONDS, RENEW_SECONDS, AFTER_SUCCESS_SECONDS = 30, 5, 600

-- Long enough for an engine to heed a stop, and for one that has not to put a key back. It is also
-- above the one second to which the cluster tells its time.
local QUIET_SECONDS = 1.5
local MOST_REMOVALS = 3 -- of one key from one object
local MOST_NAMED = 5

---One key that is to go. The key that `protects` derives is one too.
---@class finlua.Leaving
---@field names string[]
---@field resources string[]
---@field protects? string[]
---@field is_derived? boolean

---What one pass over the cluster has found of a key.
---@class finlua.Tally
---@field key string
---@field live integer
---@field deleting integer
---@field held string[] Some of those that are being deleted.

---@class finlua.Uninstall
---@field command finlua.Command
---@field keys finlua.Leaving[]
---@field homes string[]
---@field renewed_at number When the stops were; infinite until they are first written.
---@field removals table<string, integer> By UID and key, for a sample of the objects.
---@field removed integer

---@param value any
---@return string[]?
local function texts(value)
  for _, item in ipairs(type(value) == "table" and value or {}) do
    if type(item) ~= "string" then
      return nil
    end
  end
  return type(value) == "table" and value[1] and value or nil
end

---The engine has noted on each ConfigMap which keys it serves, even if its text no longer loads.
---@param home string
---@param selector string
---@param keys finlua.Leaving[]
local function add_keys_of_configmaps(home, selector, keys)
  for obj in kube.metadata("configmaps"):namespace(home):each { selector = selector } do
    local serves = annotations.decode(obj:get_annotations()["finlua/serves"])
    local noted = serves.uid == obj:get_uid() and type(serves.keys) == "table" and serves.keys or {}
    for _, name in ipairs(check.sorted_keys(noted)) do
      local key = type(noted[name]) == "table" and noted[name] or {}
      if texts(key.names) and texts(key.resources) then
        table.insert(
          keys,
          { names = key.names, resources = key.resources, protects = texts(key.protects) }
        )
      end
    end
  end
end

---@param command finlua.Command
---@return finlua.Leaving[]
---@return string[] homes
local function find_keys(command)
  local keys, all, homes = {}, pauses.read(command), {}
  for i, finalizer in ipairs(command.finalizers) do
    keys[i] =
      { names = finalizer.names, resources = finalizer.resources, protects = finalizer.protects }
  end
  if command.options["scripts-from"] then
    if not all.is_given then
      shared.refuse "--scripts-from needs --own-namespace, where the ConfigMaps are"
    end
    add_keys_of_configmaps(all.fallback, command.options["scripts-from"], keys)
  end
  for i = 1, #keys do
    local derived = {}
    for j, name in ipairs(keys[i].protects and keys[i].names or {}) do
      derived[j] = "protected." .. name
    end
    keys[#keys + 1] = derived[1]
      and { names = derived, resources = keys[i].protects, is_derived = true }
    for _, home in ipairs(pauses.homes(all, keys[i].names)) do
      homes[home] = true
    end
  end
  return keys, check.sorted_keys(homes)
end

---The first policy that is bound and adds one of the keys.
---@param keys finlua.Leaving[]
---@return string? binding
---@return string? key
local function find_policy(keys)
  local policies = shared.find "mutatingadmissionpolicies.admissionregistration.k8s.io"
  if not policies then
    return nil
  end
  local client = kube.resource(policies.name)
  for binding in kube.resource("mutatingadmissionpolicybindings." .. policies.group):each() do
    local policy = client:get(binding.spec.policyName)
    for _, mutation in ipairs(policy and policy.spec.mutations or {}) do
      local expression = (mutation.jsonPatch or mutation.applyConfiguration or {}).expression or ""
      for _, key in ipairs(keys) do
        for _, name in ipairs(key.names) do
          if
            expression:find("[\"']" .. name:gsub("%p", "%%%0") .. "[\"']")
            and expression:find "finalizers"
          then
            return binding:get_name(), name
          end
        end
      end
    end
  end
  return nil
end

---@param keys finlua.Leaving[]
local function check_policies(keys)
  local ok, binding, key = pcall(find_policy, keys)
  if ok and binding then
    local advice = "first run kubectl delete mutatingadmissionpolicybinding"
    error(("an admission policy adds %s to new objects; %s %s"):format(key, advice, binding), 0)
  elseif not ok and (type(binding) ~= "table" or binding.code ~= 403) then
    error(binding, 0)
  elseif not ok then
    log.info "the admission policies may not be read, so it is not checked that none adds the keys"
  end
end

---@param work finlua.Uninstall
---@param has_succeeded boolean?
local function write_stops(work, has_succeeded)
  local now, stops = math.floor(native.cluster_now() * 1000), {}
  for _, key in ipairs(work.keys) do
    stops[native.pause_annotation(key.names[1], true)] = json.encode {
      v = 1,
      key = key.names[1],
      untilMs = now + 1000 * (has_succeeded and AFTER_SUCCESS_SECONDS or STOP_SECONDS),
      doneMs = has_succeeded and now or nil,
    }
  end
  for _, home in ipairs(work.homes) do
    pauses.annotate(home, function()
      return stops
    end)
  end
  work.renewed_at = time.now()
end

---@param work finlua.Uninstall
local function renew(work)
  if time.now() - work.renewed_at > RENEW_SECONDS then
    write_stops(work)
  end
end

---@param work finlua.Uninstall
---@param kind finlua.Kind
---@param obj finlua.Object
---@param name string
local function remove(work, kind, obj, name)
  local id = obj:get_uid() .. name
  if (work.removals[id] or 0) >= MOST_REMOVALS then
    local advice = "an engine that does not read the stop, or an admission policy, puts it back"
    error(("%s keeps getting %s: %s"):format(shared.label(obj), name, advice), 0)
  elseif work.removals[id] or work.removed < 1000 then
    work.removals[id] = (work.removals[id] or 0) + 1
  end
  local resource =
    native.resource_name { group = kind.group, version = kind.version, resource = kind.resource }
  local is_off, failure = native.retire(resource, obj, name, true)
  if failure and failure.code ~= 409 then
    error(("%s keeps %s: %s"):format(shared.label(obj), name, failure.message), 0)
  end
  work.removed = work.removed + (is_off and 1 or 0)
  shared.progress(work.command, "removed %s", shared.count(work.removed, "key"))
end

---Counts the objects that have the key, and with `removes` takes it off the live ones.
---@param work finlua.Uninstall
---@param key finlua.Leaving
---@param removes boolean?
---@return finlua.Tally
local function pass(work, key, removes)
  local tally, kinds = { key = key.names[1], live = 0, deleting = 0, held = json.array() }, {}
  for _, resource in ipairs(key.resources) do
    kinds[#kinds + 1] = shared.find(resource) -- what the cluster lacks has no objects
  end
  shared.each(work.command, kinds, work.command.namespaces, function(obj, kind)
    local has = false
    renew(work)
    for _, name in ipairs(key.names) do
      has = has or obj:has_finalizer(name)
      if removes and obj:has_finalizer(name) and not obj:is_deleting() then
        remove(work, kind, obj, name)
      end
    end
    if has and obj:is_deleting() then
      tally.deleting = tally.deleting + 1
      tally.held[tally.deleting] = tally.deleting <= MOST_NAMED and shared.label(obj) or nil
    elseif has then
      tally.live = tally.live + 1
    end
  end)
  shared.check_read(work.command)
  return tally
end

---@param work finlua.Uninstall
---@param is_derived boolean?
---@param removes boolean?
---@return integer live
---@return finlua.Tally? held The first key that holds a deleted object.
local function pass_all(work, is_derived, removes)
  local live, held = 0, nil
  for _, key in ipairs(work.keys) do
    if key.is_derived == is_derived then
      local tally = pass(work, key, removes)
      live, held = live + tally.live, held or tally.deleting > 0 and tally or nil
    end
  end
  return live, held
end

---Goes on until a pass, after a quiet moment, finds none of these keys. The scripts' own keys stay on
---live objects while any deletion is pending. Protected objects wait for exactly that, so theirs do not.
---@param work finlua.Uninstall
---@param is_derived boolean?
---@param deadline number
local function clear(work, is_derived, deadline)
  local told
  repeat
    time.sleep(QUIET_SECONDS)
    renew(work)
    local live, held = pass_all(work, is_derived, is_derived)
    if held and time.now() >= deadline then
      local names = table.concat(held.held, ", ") .. (held.deleting > MOST_NAMED and ", ..." or "")
      local state = ("%s still holds %s"):format(
        held.key,
        shared.count(held.deleting, "deleted object")
      )
      error(
        ("%s: %s; see finlua status. The engine adds the keys again in %d s"):format(
          state,
          names,
          STOP_SECONDS
        ),
        0
      )
    elseif held and held.deleting ~= told then
      log.info(
        ("waiting for the cleanup of %s by %s"):format(
          shared.count(held.deleting, "object"),
          held.key
        )
      )
      told = held.deleting
    elseif not held and live > 0 and not is_derived then
      local started = time.now()
      pass_all(work, nil, true)
      deadline = deadline + (time.now() - started)
    end
  until live == 0 and not held
end

---@param work finlua.Uninstall
local function preview(work)
  local tallies, rows = json.array(), { { "KEY", "LIVE, TO LOSE IT", "DELETED, TO BE CLEANED UP" } }
  for i, key in ipairs(work.keys) do
    tallies[i] = pass(work, key)
    rows[i + 1] = { tallies[i].key, tostring(tallies[i].live), tostring(tallies[i].deleting) }
  end
  if work.command.options.output == "json" then
    print(json.encode({ keys = tallies }, { indent = 2 }))
  else
    shared.print_table(rows)
  end
end

---@param command finlua.Command
return function(command)
  local deadline = time.now() + shared.timeout(command, 300)
  local keys, homes = find_keys(command)
  local work = {
    command = command,
    keys = keys,
    homes = homes,
    renewed_at = math.huge,
    removals = {},
    removed = 0,
  }
  preview(work)
  check_policies(keys)
  if not command.options.yes then
    return log.info "--yes does it, while the engine still runs"
  elseif #keys == 0 then
    return log.info "there are no keys"
  end
  write_stops(work)
  clear(work, nil, deadline)
  if keys[#keys].is_derived then
    clear(work, true, math.max(deadline, time.now() + 30))
  end
  write_stops(work, true)
  time.sleep(QUIET_SECONDS) -- so that an engine which starts after this command can tell
  log.info(
    ("removed %s, and no object has one now; remove the engine within ten minutes"):format(
      shared.count(work.removed, "key")
    )
  )
end
