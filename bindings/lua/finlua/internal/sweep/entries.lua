-- For finlua sweep: what may have been left outside, from an inventory or from a file.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local files = require "finlua.internal.sweep.files"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"

local entries = {}

local IS_MISSED = {
  lost = true,
  abandoned = true,
  released = false,
  cleaned = false,
  retired = false,
  retained = false,
  restored = false,
  soft_deleted = false,
}

---@class finlua.SweepEntry
---@field key string
---@field object finlua.Object With its type.
---@field kind finlua.Kind

---@type table<finlua.Registration, finlua.Kind[]>
local known_kinds = {}

---@param finalizer finlua.Registration
---@return finlua.Kind[]
local function kinds_of(finalizer)
  known_kinds[finalizer] = known_kinds[finalizer]
    or kinds.of(finalizer.resources, function(_, why)
      local advice = "If its CRD has been deleted, apply that again and then sweep: a missing kind "
        .. "does not prove that its objects are gone"
      command.fail("%s: %s. %s", finalizer.key, why, advice)
    end)
  return known_kinds[finalizer]
end

---The one of the key's kinds that the object is of.
---@param finalizer finlua.Registration
---@param obj finlua.Object
---@return finlua.Kind?
local function kind_for(finalizer, obj)
  local own = kinds_of(finalizer)
  for _, kind in ipairs(own) do
    local is_named = obj:get_kind() == kind.kind or obj:get_kind() == "" and #own == 1
    if is_named and (obj:get_api_version() == "" or obj:get_gvk().group == kind.group) then
      return kind
    end
  end
  return nil
end

---@param value any
---@return finlua.Object
local function as_object(value)
  return native.object(type(value) == "table" and value or error("it is not an object", 0))
end

---A name or namespace that is missing or malformed would find no object, and so look like an orphan's.
---@param finalizer finlua.Registration
---@param obj finlua.Object
---@return finlua.SweepEntry
local function new_entry(finalizer, obj)
  local kind, name, namespace = kind_for(finalizer, obj), obj:get_name(), obj:get_namespace()
  if not kind and obj:get_kind() == "" then
    error("it needs a kind, since the key has several resources", 0)
  elseif not kind then
    return command.fail("%s is not of the resources of %s", obj:get_kind(), finalizer.key)
  elseif name == "" then
    error("it has no metadata.name", 0)
  elseif name:find "[/%%%c]" or name:find "^%.%.?$" or name:find "^%s" or name:find "%s$" then
    command.fail("no object can have the name %q", name)
  elseif kind.namespaced and namespace == "" then
    error("it has no metadata.namespace", 0)
  elseif kind.namespaced and not namespace:find "^[%l%d][%l%d-]*$" then
    command.fail("%q is no namespace", namespace)
  end
  obj.apiVersion = obj:get_api_version() ~= "" and obj.apiVersion
    or (kind.group == "" and "" or kind.group .. "/") .. kind.version
  obj.kind, obj.metadata.namespace = kind.kind, kind.namespaced and namespace or nil
  obj:set_uid(obj:get_uid()) -- "" counts as none
  return { key = finalizer.key, object = obj, kind = kind }
end

---@param entry finlua.SweepEntry
---@param by "namespace"|"labels"|"all"
---@return boolean
local function is_selected(entry, by)
  local selected, failure = native.selects(entry.key, entry.object, by)
  return selected == nil and error(failure.message, 0) or selected == true
end

---@return finlua.SweepEntry[]
function entries.of_inventories()
  local found, has_any = {}, false
  for _, finalizer in ipairs(command.finalizers) do
    if finalizer.has_inventory then
      has_any = kinds_of(finalizer) ~= nil
      command.progress("running the inventory of %s", finalizer.key)
      local items, failure = native.inventory(finalizer.key, command.timeout or 300)
      if not items or next(items) ~= nil and items[1] == nil then
        local why = items and "it must return a list, and not a map" or failure.message
        command.fail("the inventory of %s failed: %s", finalizer.key, why)
      end
      for i, item in ipairs(items) do
        local ok, entry = pcall(function()
          return new_entry(finalizer, as_object(item))
        end)
        if not ok then
          command.fail("the inventory of %s failed: entry %d: %s", finalizer.key, i, entry)
        end
        found[#found + 1] = is_selected(entry, "namespace") and entry or nil
      end
    end
  end
  return has_any and found
    or command.refuse "no key here has an inventory; add one, or give --from FILE"
end

local matches = 0 -- documents of `--from` that are about the scripts' keys
local strangers = {} ---@type table<string, integer> How many of the others there are, by what they are about.

---@param what string
local function leave_out(what)
  strangers[what] = (strangers[what] or 0) + 1
end

---A slip in the kind must not pass for an object that no key has.
---@param obj finlua.Object
local function leave_out_manifest(obj)
  for _, finalizer in ipairs(command.finalizers) do
    for _, kind in ipairs(kinds_of(finalizer)) do
      if obj:get_kind() ~= kind.kind and obj:get_kind():lower() == kind.kind:lower() then
        command.fail("there is no kind %q; did you mean %q?", obj:get_kind(), kind.kind)
      end
    end
  end
  leave_out(("the kind %s of %s"):format(obj:get_kind(), obj:get_api_version()))
end

---@param document table
---@param found finlua.SweepEntry[]
local function add_manifest(document, found)
  if type(document.items) == "table" and tostring(document.kind):find "List$" then
    for _, item in ipairs(document.items) do
      local is_bare = type(item) == "table" and not item.kind
      local type_of = { apiVersion = document.apiVersion, kind = document.kind:sub(1, -5) }
      add_manifest(is_bare and check.merged(item, type_of) or item, found)
    end
    return
  end
  local obj = as_object(document)
  if obj:get_kind() == "" or obj:get_api_version() == "" then
    error("it is neither a manifest, with apiVersion and kind, nor a line of an audit", 0)
  elseif obj:get_namespace() == "" and #command.namespaces == 1 then
    obj:set_namespace(command.namespaces[1])
  end
  local is_retained = (obj:get_annotations()["finlua/retain"] or "false") ~= "false"
  local is_known = false
  for _, finalizer in ipairs(command.finalizers) do
    local kind = kind_for(finalizer, obj)
    local entry = kind and not is_retained and new_entry(finalizer, obj:deep_copy())
    found[#found + 1] = entry and is_selected(entry, "all") and entry or nil
    is_known = is_known or kind ~= nil
  end
  if not is_known then
    return leave_out_manifest(obj)
  end
  matches = matches + 1
end

---@param line table
---@return finlua.SweepEntry? # nil if its key is not loaded
local function read_audit_line(line)
  local finalizer, about = command.registrations[line.key], line.object
  if line.v ~= 1 then
    command.fail("its audit has version %s, and this finlua reads 1", json.encode(line.v))
  elseif IS_MISSED[line.outcome] == nil then
    command.fail("an audit has no outcome %s", json.encode(line.outcome))
  elseif type(about) ~= "table" or type(line.retained) ~= "boolean" then
    error("a line of an audit needs object and retained", 0)
  end
  local metadata = {
    namespace = about.namespace,
    name = about.name,
    uid = not about.copy and about.id or about.uid,
    labels = about.labels,
  }
  local obj = as_object { apiVersion = about.apiVersion, kind = about.kind, metadata = metadata }
  if not finalizer or not kind_for(finalizer, obj) then
    leave_out(("the key %s on %s"):format(line.key, obj:get_kind()))
    return nil
  end
  matches = matches + 1
  return new_entry(finalizer, obj)
end

---From manifests and audits. A cleanup that one line has lost, another may have finished or retired.
---@return finlua.SweepEntry[]
---@return integer damaged How many lines could not be read.
function entries.of_sources()
  local found, missed, settled = {}, {}, {}
  local damaged = files.each_document("from", function(document)
    if document.outcome and not document.kind then
      local entry = read_audit_line(document)
      local is_missed = IS_MISSED[document.outcome]
      if entry and document.outcome == "soft_deleted" then
        return -- the line of its tombstone follows
      elseif
        entry
        and is_missed
        and not document.retained
        and not document.object.copy
        and is_selected(entry, "labels")
      then
        missed[#missed + 1] = entry
      elseif entry and not document.deselected then -- its object may have got the key again
        settled[entry.key .. " " .. entry.object:get_uid()] = true
      end
    elseif not (document.level and document.message) then -- a Pod's log has both
      add_manifest(document, found)
    end
  end)
  local left_out = check.sorted_keys(strangers)
  for i, what in ipairs(left_out) do
    left_out[i] = ("%s (%d)"):format(what, strangers[what])
  end
  if left_out[1] and matches == 0 then
    command.refuse("--from has only what no script here has: %s", table.concat(left_out, ", "))
  elseif left_out[1] then
    command.warn("left out, since no script here has it: %s", table.concat(left_out, ", "))
  end
  for _, entry in ipairs(missed) do
    found[#found + 1] = not settled[entry.key .. " " .. entry.object:get_uid()] and entry or nil
  end
  return found, damaged
end

---From what `-o json` has printed.
---@param cluster string
---@return finlua.SweepEntry[]
function entries.of_plans(cluster)
  local found = {}
  files.each_document("filename", function(plan)
    local orphans = plan.orphans
    if plan.v == nil or type(orphans) ~= "table" or next(orphans) ~= nil and orphans[1] == nil then
      error("it is not what finlua sweep -o json prints, with v, cluster and a list of orphans", 0)
    elseif plan.v ~= 1 then
      command.fail("it has version %s, and this finlua reads 1", json.encode(plan.v))
    elseif plan.cluster ~= cluster then
      command.fail("it is from another cluster: %s, and this one is %s", plan.cluster, cluster)
    end
    for i, orphan in ipairs(orphans) do
      local ok, entry = pcall(function()
        local key = type(orphan) == "table" and orphan.key or error("it has no key", 0)
        local finalizer = command.registrations[key]
          or command.fail("no script here has its key %s", key)
        return new_entry(finalizer, as_object(orphan.object))
      end)
      if not ok then
        command.fail("orphan %d: %s", i, entry)
      elseif is_selected(entry, "namespace") then
        found[#found + 1] = entry
      else
        local label = check.label(entry.object)
        command.warn("%s is left out: it is outside the namespaces of %s", label, entry.key)
      end
    end
  end)
  return found
end

return entries
