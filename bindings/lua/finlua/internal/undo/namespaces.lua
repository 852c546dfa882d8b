-- For finlua restore: the Namespaces that the objects come back into.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local Site = require "finlua.internal.undo.site"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local kube = require "finlua.kube"
local list = require "finlua.internal.list"
local time = require "finlua.time"

local namespaces = {}

local client = kube.resource "namespaces.v1."

---As each was last read; false for one that does not exist.
---@type table<string, finlua.Object|false>
namespaces.seen = {}

---@param name string
---@return finlua.Object|false
local function read(name)
  namespaces.seen[name] = client:get(name) or false
  return namespaces.seen[name]
end

---Whether the namespace is being deleted, and takes all that is in it along.
---@param name string
---@return boolean
function namespaces.is_going(name)
  local namespace = namespaces.seen[name]
  return namespace and namespace:is_deleting() or false
end

---@param item finlua.Deleted
---@return string? uid Of the Namespace that it was in.
local function origin_of(item)
  return item.tombstones[1] and item.tombstones[1].header.namespaceUid
end

---@param item finlua.Deleted
---@param namespace finlua.Object
---@return string? why It must not go in there.
local function check_existing(item, namespace)
  local uid = origin_of(item)
  if
    uid
    and uid ~= namespace:get_uid()
    and not list.has((native.origins(namespace) or {}).from, uid)
    and not command.options["into-existing"]
  then
    local text = "somebody has made the namespace %s again since; --into-existing restores into that"
    return text:format(namespace:get_name())
  end
  return nil
end

---Leaves out what must not go into its namespace as that is now.
---@param deleted finlua.Deleted[]
---@return finlua.Deleted[] # those whose namespace exists
function namespaces.judge(deleted)
  local unseen = {}
  for _, item in ipairs(deleted) do
    local name = item.obj:get_namespace()
    if name ~= "" and item.action and item.action ~= "cancel" and namespaces.seen[name] == nil then
      unseen[name] = true
    end
  end
  batch.map(check.sorted_keys(unseen), read)
  return list.filter(deleted, function(item)
    local name = item.obj:get_namespace()
    if name == "" or not item.action or item.action == "cancel" then
      return name == ""
    end
    local namespace = namespaces.seen[name]
    local why = namespace and not namespace:is_deleting() and check_existing(item, namespace)
    if why then
      item.action, item.why = nil, why
    end
    return namespace and (item.held or not namespace:is_deleting())
  end)
end

---The items to be created, by their namespaces that are missing or going.
---@param items finlua.Deleted[]
---@return table<string, finlua.Deleted[]>
function namespaces.lacking(items)
  local found = {}
  for _, item in ipairs(items) do
    local name = item.obj:get_namespace()
    local is_missing = namespaces.seen[name] == false and not command.is_offline
    if item.action == "create" and not item.why and (is_missing or namespaces.is_going(name)) then
      found[name] = list.extend(found[name] or {}, { item })
    end
  end
  return found
end

---The UIDs that the items' Namespace has had.
---@param items finlua.Deleted[]?
---@return string[]
function namespaces.origins(items)
  local uids = {}
  for _, item in ipairs(items or {}) do
    list.include(uids, { origin_of(item) })
  end
  return uids
end

---@param name string
---@param items finlua.Deleted[]
---@param deadline number
---@return string? why
local function wait_until_gone(name, items, deadline)
  if command.is_offline then -- the store in memory has no controller to finish it
    client:patch(name, { metadata = { finalizers = native.null } })
    read(name)
    return nil
  end
  command.info("waiting for the namespace %s to go", name)
  while read(name) and namespaces.is_going(name) do
    if time.now() > deadline then
      local text =
        "the namespace %s is still going; see finlua status namespace/%s, and run this again"
      return text:format(name, name)
    end
    command.progress("waiting for the namespace %s to go, for %d objects", name, #items)
    time.sleep(0.25)
  end
  return nil
end

---@param name string
---@param items finlua.Deleted[]
---@return string? why
local function make(name, items)
  local labels
  batch.each({ items[1].tombstones[1] }, Home.request, function(_, secret)
    local ok, contents = pcall(native.tombstone_contents, secret)
    labels = ok and contents.namespaceLabels or nil
  end)
  local outline =
    { apiVersion = "v1", kind = "Namespace", metadata = { name = name, labels = labels } }
  local ok, reply =
    pcall(client.create, client, native.revived(outline, "", { from = namespaces.origins(items) }))
  if ok then
    namespaces.seen[name] = reply
    command.info("the namespace %s is made again", name)
  elseif not read(name) then -- or else somebody has made it meanwhile
    local err = reply --[[@as finlua.Error]]
    return ("its namespace cannot be made: %s"):format(type(err) == "table" and err.message or err)
  end
  return nil
end

---Waits for those that are going, and then makes the missing ones. `create` restores a Namespace that has
---a tombstone of its own.
---@param items finlua.Deleted[]
---@param deadline number
---@param create fun(items: finlua.Deleted[])
---@return finlua.Deleted[] # the items whose namespace is new
function namespaces.provide(items, deadline, create)
  local lacking, moved, why_not = namespaces.lacking(items), {}, {}
  local names, owns = check.sorted_keys(lacking), {}
  for _, item in ipairs(items) do
    if Site.is_namespace(item.obj) and not item.why then
      owns[item.obj:get_name()] = owns[item.obj:get_name()] or item
    end
  end
  batch.map(names, function(name)
    why_not[name] = namespaces.is_going(name) and wait_until_gone(name, lacking[name], deadline)
      or nil
  end)
  local restorable = {}
  for _, name in ipairs(names) do
    if owns[name] and not why_not[name] then
      owns[name].origins = namespaces.origins(lacking[name])
      restorable[#restorable + 1] = owns[name]
    end
  end
  create(restorable)
  batch.map(names, function(name)
    if why_not[name] then
      return
    elseif not owns[name] and not namespaces.seen[name] then
      why_not[name] = make(name, lacking[name])
    elseif owns[name] and owns[name].why then
      why_not[name] = "its namespace was not restored"
    else
      read(name)
    end
  end)
  for _, name in ipairs(names) do
    local namespace = namespaces.seen[name]
    for _, item in ipairs(lacking[name]) do
      item.why = why_not[name] or namespace and check_existing(item, namespace) or nil
      moved[#moved + 1] = not item.why and item or nil
    end
  end
  return moved
end

return namespaces
