-- For finlua status: one look at the cluster. It reads only what a rule asks for, and each thing once. What
-- cannot be read is noted in the command's problems, and stops nothing.

local Client = require "finlua.internal.client"
local holders = require "finlua.internal.commands.status.holders"
local kube = require "finlua.kube"
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"

local MOST_SCANS = 10 -- of every kind in one namespace

---An object with its kind. It may have only its metadata.
---@class finlua.Target
---@field obj finlua.Object
---@field kind finlua.Kind
---@field is_whole? boolean

---What a scan has kept: the objects that are being deleted or have a finalizer or an owner.
---@class finlua.Contents
---@field targets finlua.Target[]
---@field others table<finlua.Kind, integer> How many of each kind are neither being deleted nor have a finalizer.
---@field samples table<finlua.Kind, finlua.Target> One of those.
---@field unread finlua.Kind[]

---@class finlua.World
---@field command finlua.Command
---@field owners table<string, string> The key of each name that the given scripts have.
---@field follow fun(target: finlua.Target): finlua.Node
---@field package cache table<string, any>
---@field package scans table<string, finlua.Contents> By namespace; "" is all that is in none.
---@field package scan_count integer
---@field package dependents table<string, finlua.Target[]> By the UID of their owner.
---@field package everywhere? finlua.Kind[] Those that could not be read, once all kinds are scanned in all namespaces.
local World = {}
World.__index = World

---@param command finlua.Command
---@return finlua.World
function World.new(command)
  local owners = {}
  for _, finalizer in ipairs(command.finalizers) do
    for _, name in ipairs(finalizer.names) do
      owners[name] = finalizer.key
    end
  end
  return setmetatable(
    { command = command, owners = owners, cache = {}, scans = {}, scan_count = 0, dependents = {} },
    World
  )
end

---Gives what `make` does, and calls that once for each id.
---@generic T
---@param id string
---@param make fun(): T, any
---@return T
---@return any
function World:once(id, make)
  self.cache[id] = self.cache[id] or { make() }
  return self.cache[id][1], self.cache[id][2]
end

---@param resource string|finlua.Kind
---@return finlua.Kind?
local function kind_of(resource)
  return type(resource) == "table" and resource
    or (
      shared.find(resource --[[@as string]])
    )
end

---@param kind finlua.Kind
---@param namespace string?
---@param is_whole boolean?
---@return finlua.Client
local function client_for(kind, namespace, is_whole)
  local client = (is_whole and kube.resource or kube.metadata) {
    group = kind.group,
    version = kind.version,
    resource = kind.resource,
  }
  return kind.namespaced and (namespace or "") ~= "" and client:namespace(namespace --[[@as string]])
    or Client.everywhere(client)
end

---The whole object; nil and true if it is known not to exist.
---@param resource string|finlua.Kind
---@param namespace string?
---@param name any
---@return finlua.Target?
---@return boolean? is_absent
function World:get(resource, namespace, name)
  local kind = kind_of(resource)
  if
    not kind
    or type(name) ~= "string"
    or name == ""
    or name:find "[/%%]"
    or kind.namespaced and (namespace or "") == ""
  then
    return nil
  end
  return self:once(
    ("get %s %s %s"):format(kind.name, kind.namespaced and namespace or "", name),
    function()
      local client = client_for(kind, namespace, true)
      local ok, obj = pcall(client.get, client, name)
      if not ok then
        shared.note_problem(self.command, kind.name, obj)
      end
      return ok and obj and { obj = obj, kind = kind, is_whole = true } or nil, ok and not obj
    end
  )
end

---@param target finlua.Target
---@return table # with an empty spec and status where it has none, or cannot be read
function World:whole(target)
  local found = target.is_whole and target
    or self:get(target.kind, target.obj:get_namespace(), target.obj:get_name())
  local obj = found and found.obj --[[@as table]] or {}
  return {
    spec = type(obj.spec) == "table" and obj.spec or {},
    status = type(obj.status) == "table" and obj.status or {},
  }
end

---nil if it cannot be read.
---@param resource string|finlua.Kind
---@param namespace string? All.
---@param options? { whole: boolean?, selector: string?, field_selector: string? }
---@return finlua.Target[]?
function World:list(resource, namespace, options)
  local kind, given = kind_of(resource), options or {}
  if not kind then
    return nil
  end
  local id = ("list %s %s %s %s %s"):format(
    kind.name,
    namespace,
    given.whole,
    given.selector,
    given.field_selector
  )
  return (
    self:once(id, function()
      local client, found = client_for(kind, namespace, given.whole), {}
      shared.progress(self.command, "reading %s", kind.name)
      local ok, list = pcall(
        client.list,
        client,
        { selector = given.selector, field_selector = given.field_selector }
      )
      for i, obj in ipairs(ok and list or {}) do
        found[i] = { obj = obj, kind = kind, is_whole = given.whole }
      end
      if not ok then
        shared.note_problem(self.command, kind.name, list)
      end
      return ok and found or nil
    end)
  )
end

---The kind that an owner reference or a message names.
---@param name any Such as "ReplicaSet".
---@param api_version any
---@return finlua.Kind?
function World:kind_named(name, api_version)
  local group = type(api_version) == "string" and (api_version:match "^(.*)/" or "")
  return (
    self:once(("kind %s %s"):format(name, group), function()
      for _, kind in ipairs(shared.all_kinds()) do
        if kind.kind == name and kind.group == (group or kind.group) then
          return kind
        end
      end
      return nil
    end)
  )
end

---What `holders.describe` gives.
---@param target finlua.Target
---@return table
function World:entry(target)
  return (
    self:once("entry " .. target.obj:get_uid(), function()
      return holders.describe(target.obj, self.owners)
    end)
  )
end

---@return finlua.Pauses
function World:pauses()
  return (self:once("pauses", function()
    return pauses.read(self.command)
  end))
end

---@param event table
---@return string
local function time_of(event)
  for _, at in ipairs {
    type(event.series) == "table" and event.series.lastObservedTime or false,
    event.lastTimestamp or false,
    event.eventTime or false,
  } do
    if type(at) == "string" then
      return at
    end
  end
  return ""
end

---The object's Events, oldest first.
---@param target finlua.Target
---@return table[]
function World:events(target)
  local found, namespace = {}, target.obj:get_namespace()
  local options = { whole = true, field_selector = "involvedObject.uid=" .. target.obj:get_uid() }

  -- A terminating namespace takes no more, so theirs are in "default". Few users may read those.
  local known = self.command.problems.events
  for _, place in ipairs { "default", namespace ~= "" and namespace ~= "default" and namespace or nil } do
    self.command.problems.events = known
    for _, event in ipairs(self:list("events", place, options) or {}) do
      found[#found + 1] = event.obj
    end
  end
  table.sort(found, function(a, b)
    return time_of(a) < time_of(b)
  end)
  return found
end

---@return finlua.Contents
local function new_contents()
  return { targets = {}, others = {}, samples = {}, unread = {} }
end

---@param self finlua.World
---@param target finlua.Target
local function keep(self, target)
  local metadata, kind = target.obj.metadata, target.kind
  local contents = self.scans[metadata.namespace or ""] or new_contents()
  self.scans[metadata.namespace or ""] = contents
  if metadata.deletionTimestamp or metadata.finalizers then
    table.insert(contents.targets, target)
  else
    contents.others[kind], contents.samples[kind] = (contents.others[kind] or 0) + 1, target
    metadata.managedFields, metadata.annotations = nil, nil
  end
  for _, owner in ipairs(metadata.ownerReferences or {}) do
    self.dependents[owner.uid] = self.dependents[owner.uid] or {}
    table.insert(self.dependents[owner.uid], target)
  end
end

---Visits every object of these kinds. What cannot be read fails the command only if it `is_asked` for.
---@param kinds finlua.Kind[]
---@param namespaces string[] All if empty.
---@param is_asked boolean
---@param visit fun(target: finlua.Target)
---@return finlua.Kind[] # those that could not be read
function World:read_all(kinds, namespaces, is_asked, visit)
  local command, unread = self.command, {}
  local before = #command.unread
  for _, kind in ipairs(kinds) do
    local count = #command.unread
    shared.each(command, { kind }, namespaces, function(obj)
      visit { obj = obj, kind = kind }
    end)
    unread[#unread + 1] = #command.unread > count and kind or nil
  end
  while not is_asked and #command.unread > before do
    table.remove(command.unread)
  end
  return unread
end

---Reads all that the command's `-n` reaches, so that no rule has to scan again.
---@param visit fun(target: finlua.Target)
---@return finlua.Kind[] # those that could not be read
function World:survey(visit)
  local namespaces = self.command.namespaces
  local unread = self:read_all(
    shared.kinds_in_reach(self.command),
    namespaces,
    true,
    function(target)
      keep(self, target)
      visit(target)
    end
  )
  for _, namespace in ipairs(namespaces) do
    self.scans[namespace] = self.scans[namespace] or new_contents()
    self.scans[namespace].unread = unread
  end
  self.everywhere = #namespaces == 0 and unread or nil
  return unread
end

---What is in a namespace; nil once too many have been scanned.
---@param namespace string
---@param is_asked? boolean
---@return finlua.Contents?
function World:contents(namespace, is_asked)
  if self.everywhere then
    self.scans[namespace] = self.scans[namespace] or new_contents()
    self.scans[namespace].unread = self.everywhere
  elseif not self.scans[namespace] and (is_asked or self.scan_count < MOST_SCANS) then
    local kinds, contents = {}, new_contents()
    for _, kind in ipairs(shared.all_kinds()) do
      kinds[#kinds + 1] = kind.namespaced == (namespace ~= "") and kind or nil
    end
    self.scans[namespace], self.scan_count = contents, self.scan_count + 1
    contents.unread = self:read_all(kinds, { namespace }, is_asked or false, function(target)
      keep(self, target)
    end)
  end
  return self.scans[namespace]
end

---The objects that have this owner. It looks in the `likely` resource first, and further only if that has none.
---@param owner finlua.Target
---@param likely string?
---@return finlua.Target[]
function World:dependents_of(owner, likely)
  local uid, namespace = owner.obj:get_uid(), owner.obj:get_namespace()
  if likely and not self.everywhere and not self.scans[namespace] then
    local found = {}
    for _, target in ipairs(self:list(likely, namespace) or {}) do
      found[#found + 1] = target.obj:is_owned_by(owner.obj) and target or nil
    end
    if found[1] then
      return found
    end
  end
  if namespace == "" and not self.everywhere then
    self.scans, self.dependents = {}, {}
    self.everywhere = self:read_all(shared.all_kinds(), {}, false, function(target)
      keep(self, target)
    end)
  end
  self:contents(namespace)
  return self.dependents[uid] or {}
end

return World
