-- For finlua restore and finlua adopt: the engines, what each serves, and what the command line picks.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"

---One engine's hold on one key.
---@class finlua.Serving
---@field engine string
---@field names string[] The key, and then its aliases.
---@field resources string[]
---@field protects? string[]
---@field namespaces? string[] All.
---@field selects_in? string[] Its script's `namespaces`, if that is known.
---@field soft_delete? integer
---@field home? finlua.Home nil for an engine that has none.
---@field is_running boolean
---@field doubt? string Why nothing in its home may be believed.
---@field kinds? finlua.Kind[]

---@class finlua.Site
---@field homes finlua.Home[]
---@field servings finlua.Serving[]
---@field doubts table<finlua.Home, string> Why nothing in that home may be believed.
---@field user fun(): string
---@field now_ms fun(): integer
---@field paused_at fun(serving: finlua.Serving): integer? When the key's pause began, if it is on.
---@field refusal fun(serving: finlua.Serving, kind: finlua.Kind, namespace: string): string? Why its engine may not patch those.
local Site = {}
Site.__index = Site

---@param fields table
---@return finlua.Site
function Site.new(fields)
  return setmetatable(fields, Site)
end

---The engine of `try` or of a test.
---@return finlua.Site
function Site.offline()
  local home, servings = Home.new(native.offline_home), {}
  for i, finalizer in ipairs(command.finalizers) do
    servings[i] = {
      engine = command.name,
      names = finalizer.names,
      resources = finalizer.resources,
      protects = finalizer.protects,
      home = home,
      is_running = false,
    }
  end
  local function nothing() end
  return Site.new {
    homes = { home },
    servings = servings,
    doubts = {},
    paused_at = nothing,
    refusal = nothing,
    user = function()
      return "the test"
    end,
    now_ms = function()
      return math.floor(native.cluster_now() * 1000)
    end,
  }
end

Site.PROTECTED = "protected."

---The key that `protects` derives is served on the protected resources.
---@param serving finlua.Serving
---@param is_derived boolean?
---@return finlua.Kind[]
function Site.kinds_of(serving, is_derived)
  if is_derived then
    return kinds.of(serving.protects or {})
  end
  serving.kinds = serving.kinds or cluster.kinds_of(serving.resources)
  return serving.kinds
end

---@param serving finlua.Serving
---@param namespace string
---@return boolean
function Site.covers(serving, namespace)
  return namespace == "" or not serving.namespaces or list.has(serving.namespaces, namespace)
end

---The engines that have this key on this kind.
---@param key string
---@param kind finlua.Kind
---@return finlua.Serving[]
function Site:serving(key, kind)
  local is_derived = key:sub(1, #Site.PROTECTED) == Site.PROTECTED
  local name = is_derived and key:sub(#Site.PROTECTED + 1) or key
  return list.filter(self.servings, function(serving)
    return list.has(serving.names, name)
      and list.find(Site.kinds_of(serving, is_derived), function(own)
        return own.name == kind.name
      end)
  end)
end

---The homes in which an adoption of the object must be recorded: those of the engines with its keys.
---@param keys string[]
---@param kind finlua.Kind
---@param namespace string
---@return finlua.Home[]
function Site:homes_of(keys, kind, namespace)
  local homes = {}
  for _, key in ipairs(keys) do
    for _, serving in ipairs(self:serving(key, kind)) do
      local counts = Site.covers(serving, namespace)
        and (serving.is_running or not self.doubts[serving.home or false])
      list.include(homes, { counts and serving.home or nil })
    end
  end
  return homes
end

---The kinds that the engines serve in the namespaces of `-n`, or in any.
---@param with_protected boolean?
---@return finlua.Kind[]
function Site:kinds(with_protected)
  local found, seen = {}, {}
  for _, serving in ipairs(self.servings) do
    local is_near = not command.namespaces[1]
      or list.find(command.namespaces, function(namespace)
        return Site.covers(serving, namespace)
      end)
    local own = is_near and list.extend({}, Site.kinds_of(serving)) or {}
    for _, kind in
      ipairs(list.extend(own, is_near and with_protected and Site.kinds_of(serving, true) or {}))
    do
      found[#found + 1], seen[kind.name] = not seen[kind.name] and kind or nil, true
    end
  end
  return found
end

---@param obj finlua.Object
---@return boolean
function Site.is_namespace(obj)
  return obj.kind == "Namespace" and obj.apiVersion == "v1"
end

---Whether the engine may add its key to the object. A Namespace goes by its own name.
---@param serving finlua.Serving
---@param kind finlua.Kind
---@param obj finlua.Object
---@return boolean
function Site:may_select(serving, kind, obj)
  local namespace = Site.is_namespace(obj) and obj:get_name() or obj:get_namespace()
  return Site.covers(serving, obj:get_namespace())
    and (namespace == "" or not serving.selects_in or list.has(serving.selects_in, namespace))
    and list.has(self:serving(serving.names[1], kind), serving)
end

---The same for the objects of one kind in one namespace.
---@param kind finlua.Kind
---@param obj finlua.Object
---@return string
function Site.collection(kind, obj)
  return kind.name .. "/" .. (obj.metadata.namespace or "")
end

---@param kind finlua.Kind
---@param obj finlua.Object
---@return string
function Site.place(kind, obj)
  return Site.collection(kind, obj) .. "/" .. obj.metadata.name
end

local uids = command.values "uid"

---Whether the command line picks the object. A Namespace is picked by `-n` too.
---@param kind finlua.Kind
---@param obj finlua.Object
---@return boolean is_picked
---@return string? operand The word that names it alone.
function Site.picks(kind, obj)
  local namespace = Site.is_namespace(obj) and obj.metadata.name or obj.metadata.namespace
  local is_near = not command.namespaces[1] or list.has(command.namespaces, namespace)
  local is_picked = is_near and not command.operands[1]
  if uids[1] and not list.has(uids, obj.metadata.uid) then
    return false
  end
  for _, operand in ipairs(command.operands) do
    local word, name = operand:match "^([^/]*)/?(.*)$"
    if (name == "" or name == obj.metadata.name) and Home.names_kind(word, kind) then
      if name ~= "" and kind.namespaced and #command.namespaces ~= 1 then
        command.refuse("name the namespace of %s with one -n", operand)
      elseif name ~= "" and (is_near or not kind.namespaced) then
        return true, operand
      end
      is_picked = is_picked or is_near
    end
  end
  return is_picked, is_picked and uids[1] and obj.metadata.uid or nil
end

---Refuses a kind that neither the server nor a tombstone has, since that must not pass for nothing to do.
---@param seen finlua.Kind[] Those of the tombstones.
function Site.check_operands(seen)
  for _, operand in ipairs(command.operands) do
    local word = operand:match "^([^/]+)$" or operand:match "^([^/]+)/[^/]+$"
    if not word then
      command.refuse("%q is neither KIND nor KIND/NAME", operand)
    elseif not list.find(seen, function(kind)
      return Home.names_kind(word, kind)
    end) then
      cluster.kind(word)
    end
  end
end

---The words of the command line that name one object each, and have found none.
---@param found table<string, true>
---@return string[]
function Site.unfound(found)
  local words = list.filter(command.operands, function(operand)
    return operand:find "/"
  end)
  return list.filter(words[1] and words or uids, function(word)
    return not found[word]
  end)
end

return Site
