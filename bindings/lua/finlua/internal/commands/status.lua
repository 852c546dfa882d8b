-- finlua status

---@type finlua.native
local native = ...
local annotations = require "finlua.internal.commands.annotations"
local json = require "finlua.json"
local kube = require "finlua.kube"
local log = require "finlua.log"
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"
local time = require "finlua.time"

local OVERDUE_SECONDS = 120
local MOST_WITH_EVENTS = 50 -- of a namespace's contents

local KNOWN = {
  foregroundDeletion = "Kubernetes deletes its dependents first",
  orphan = "Kubernetes detaches its dependents first",
  ["kubernetes.io/pvc-protection"] = "a Pod still uses it",
  ["kubernetes.io/pv-protection"] = "a claim is still bound to it",
}

---@param obj finlua.Object
---@param key string
---@return string?
local function manager_of(obj, key)
  for _, entry in ipairs(obj:get_managed_fields()) do
    local metadata = type(entry.fieldsV1) == "table" and entry.fieldsV1["f:metadata"]
    local keys = metadata and metadata["f:finalizers"]
    if keys and keys["v:" .. json.encode(key)] then
      return entry.manager
    end
  end
  return nil
end

---@param obj finlua.Object
---@param owners table<string, string> The key of each name that the given scripts have.
---@return table
local function describe(obj, owners)
  local holders, seen = json.array(), {}
  for _, key in ipairs(obj:get_finalizers()) do
    if not seen[key] then
      local names = annotations.names(obj, owners[key] or key)
      names[#names + 1] = key
      local holder = annotations.held(obj, names)
      holder.steps, holder.journalProblem = annotations.steps(obj, names)
      holder.key, holder.manager = key, manager_of(obj, key)
      holder.ours = (holder.outcome or holder.steps) ~= nil
        or owners[key] ~= nil
        or holder.manager == "finlua"
      holders[#holders + 1], seen[key] = holder, true
    end
  end
  return {
    apiVersion = obj.apiVersion,
    kind = obj.kind,
    namespace = obj.metadata.namespace,
    name = obj:get_name(),
    uid = obj:get_uid(),
    deleting = obj:is_deleting(),
    seconds = obj:is_deleting() and math.floor(time.deletion_age(obj) or 0) or nil,
    finalizers = holders,
  }
end

---@param holder table
---@return string
local function next_try(holder)
  local seconds = holder.next and time.parse(holder.next) - native.cluster_now()
  if not seconds then
    return ""
  elseif seconds < -OVERDUE_SECONDS then
    return shared.age(-seconds) .. " overdue"
  end
  return seconds < 1 and "now" or "in " .. shared.age(seconds)
end

---@param holder table
---@return string
local function why(holder)
  if holder.outcome then
    local overdue = next_try(holder):find "overdue" and "is its engine running? last " or ""
    return ("%s%s: %s"):format(overdue, holder.outcome, holder.message or "")
  elseif holder.event then
    return "last Event: " .. holder.event
  elseif holder.ours then
    return "no attempt has ended yet; is its engine running?"
  end
  return KNOWN[holder.key]
    or holder.manager and "added by " .. holder.manager
    or "its owner is not known; is its controller running?"
end

---Such as: steps: snapshot (done), delete (in hand)
---@param holder table
---@return string?
local function progress(holder)
  local parts = {}
  for i, step in ipairs(holder.steps or {}) do
    parts[i] = ("%s (%s)"):format(step.name, step.state == "begun" and "in hand" or step.state)
  end
  local is_news = holder.journalProblem and not (holder.message or ""):find "the journal"
  return parts[1] and "steps: " .. table.concat(parts, ", ")
    or is_news and holder.journalProblem
    or nil
end

---@param entries table[]
local function print_entries(entries)
  local rows = { { "OBJECT", "DELETED", "KEY", "ATTEMPTS", "NEXT TRY", "WHY" } }
  for _, entry in ipairs(entries) do
    local label = shared.label { kind = entry.kind, metadata = entry }
    local age = entry.deleting and shared.age(entry.seconds) .. " ago" or "no"
    for _, holder in ipairs(entry.finalizers) do
      rows[#rows + 1] = {
        label,
        age,
        holder.key,
        tostring(holder.attempts or ""),
        next_try(holder),
        entry.deleting and why(holder) or "",
      }
      rows[#rows + 1] = progress(holder) and { "", "", "", "", "", progress(holder) }
    end
    if #entry.finalizers == 0 then
      local reason = entry.kind == "Namespace"
          and "Kubernetes empties it first; see finlua status namespace/" .. entry.name
        or entry.kind == "Pod" and "its kubelet has not confirmed that it has stopped"
      rows[#rows + 1] = { label, age, "-", "", "", entry.deleting and reason or "" }
    end
  end
  shared.print_table(rows)
end

---What is left in a namespace, and what its controller says.
---@param command finlua.Command
---@param entry table
local function look_inside(command, entry)
  local kinds = {}
  for _, kind in ipairs(shared.all_kinds()) do
    kinds[#kinds + 1] = kind.namespaced and kind or nil
  end
  entry.contents, entry.conditions, entry.others = json.array(), json.array(), 0
  shared.each(command, kinds, { entry.name }, function(obj)
    if obj:is_deleting() or #obj:get_finalizers() > 0 then
      table.insert(entry.contents, describe(obj, {}))
    else
      entry.others = entry.others + 1
    end
  end)
  local whole = kube.resource("namespaces"):get(entry.name)
  for _, condition in ipairs(whole and whole.status and whole.status.conditions or {}) do
    entry.conditions[#entry.conditions + 1] = condition.status == "True" and condition.message or nil
  end
end

---Where the engine may not write the object at all, it has only Events to say so.
---@param entry table
local function add_events(entry)
  local found, latest = {}, {}
  for _, namespace in ipairs { "default", entry.namespace } do -- a terminating one takes no more
    local events = kube.resource("events"):namespace(namespace)
    local ok, list =
      pcall(events.list, events, { field_selector = "involvedObject.uid=" .. entry.uid })
    table.move(ok and list or {}, 1, ok and #list or 0, #found + 1, found)
  end
  for _, event in ipairs(found) do
    local at =
      tostring(type(event.series) == "table" and event.series.lastObservedTime or event.eventTime)
    for _, holder in ipairs(entry.finalizers) do
      if event.reportingInstance == holder.key and at > (latest[holder] or "") then
        holder.event, latest[holder] = event.message, at
      end
    end
  end
end

---@param command finlua.Command
---@return table[]
local function explain(command)
  local entries = json.array()
  for i, operand in ipairs(command.operands) do
    local obj, kind = shared.get(command, operand)
    entries[i] = describe(obj or shared.refuse("there is no %s, and no such script", operand), {})
    add_events(entries[i])
    if kind.name == "namespaces" and entries[i].deleting then
      look_inside(command, entries[i])
      for _, inner in ipairs {
        table.unpack(entries[i].contents, 1, math.min(#entries[i].contents, MOST_WITH_EVENTS)),
      } do
        add_events(inner)
      end
    end
  end
  return entries
end

---@param command finlua.Command
---@return table[]
local function survey(command)
  local entries, kinds, owners, seen = json.array(), {}, {}, {}
  for _, finalizer in ipairs(command.finalizers) do
    for _, name in ipairs(finalizer.names) do
      owners[name] = finalizer.key
    end
    for _, name in ipairs(finalizer.resources) do
      local kind = shared.find(name)
      if not kind then
        table.insert(command.unread, name)
      elseif not seen[kind.name] then
        kinds[#kinds + 1], seen[kind.name] = kind, true
      end
    end
  end
  shared.each(
    command,
    #command.finalizers > 0 and kinds or shared.kinds_in_reach(command),
    command.namespaces,
    function(obj)
      entries[#entries + 1] = obj:is_deleting() and describe(obj, owners) or nil
    end
  )
  table.sort(entries, function(a, b)
    return a.seconds > b.seconds or a.seconds == b.seconds and a.uid < b.uid
  end)
  return entries
end

---The pauses that are on, each with how many of these objects wait for it.
---@param command finlua.Command
---@param entries table[]
---@return table[]
local function find_pauses(command, entries)
  local all = pauses.read(command)
  local active = pauses.active(all) --[[@as table[] ]]
  for _, pause in ipairs(active) do
    local is_own = {}
    for _, name in ipairs(pauses.names(all, pause.key)) do
      is_own[name] = true
    end
    pause.waiting = 0
    for _, entry in ipairs(entries) do
      local waits = false
      for _, holder in ipairs(entry.deleting and entry.finalizers or {}) do
        waits = waits or is_own[holder.key]
      end
      pause.waiting = pause.waiting + (waits and 1 or 0)
    end
  end
  return active
end

---@param command finlua.Command
return function(command)
  local entries = command.options.extra == "objects" and explain(command) or survey(command)
  local paused = find_pauses(command, entries)
  for _, pause in ipairs(command.options.output ~= "json" and paused or {}) do
    print(("%s is paused%s"):format(native.printable(pause.key), pauses.describe(pause)))
    print(
      ("  %d wait. To lift it: finlua resume %s --own-namespace %s\n"):format(
        pause.waiting,
        native.printable(pause.key),
        pause.namespace
      )
    )
  end
  if command.options.output == "json" then
    print(
      json.encode(
        { pauses = paused, objects = entries, unread = json.array(command.unread) },
        { indent = 2 }
      )
    )
  elseif #entries == 0 then
    log.info "nothing is being deleted"
  else
    print_entries(entries)
    for _, entry in ipairs(entries) do
      if entry.contents then
        print(
          ("\nIn %s are %d objects with no finalizer%s"):format(
            entry.name,
            entry.others,
            #entry.contents > 0 and ", and these:" or "."
          )
        )
        if #entry.contents > 0 then
          print_entries(entry.contents)
        end
        for _, message in ipairs(entry.conditions) do
          print("Kubernetes says: " .. native.printable(message))
        end
      end
    end
  end
  shared.check_read(command)
end
