-- For finlua plan: the objects that a deletion could reach. Each namespace is read at most once.

---@type finlua.native
local native = ...
local batch = require "finlua.internal.batch"
local cluster = require "finlua.internal.cluster"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"

local census = {}

local PAGE = 500 -- objects

---@type table<string, finlua.Target>
local by_uid = {}

---@type table<string, table<string, finlua.Target[]>>
local indexes = { owner = {}, namespace = {}, kind = {} }

---The empty list, which nobody may change.
census.NONE = {}

local is_read = {} -- by namespace; "" is the whole cluster

---The kinds that could not be read.
---@type finlua.Kind[]
census.unread = {}

---@param index string
---@param name string
---@param target finlua.Target
local function put(index, name, target)
  local targets = indexes[index][name] or {}
  indexes[index][name], targets[#targets + 1] = targets, target
end

---Gives the census's own copy of the object, which is the first that it was given.
---@param target finlua.Target
---@return finlua.Target
function census.add(target)
  local metadata = target.obj.metadata
  if not by_uid[metadata.uid] then
    by_uid[metadata.uid] = target
    metadata.managedFields = metadata.finalizers and metadata.managedFields
    put("namespace", metadata.namespace or "", target)
    put("kind", target.kind.name, target)
    for _, owner in ipairs(metadata.ownerReferences or {}) do
      put("owner", owner.uid, target)
    end
  end
  return by_uid[metadata.uid]
end

---Reads the kinds side by side, a page of each at a time.
---@param open finlua.Kind[]
---@param namespace string
---@return finlua.Kind[] # those of which a page has failed
local function read_pages(open, namespace)
  local failed, tokens = {}, {}
  while open[1] do
    local asked = open
    open = {}
    batch.each(asked, function(kind)
      return {
        limit = PAGE,
        continue = tokens[kind],
        resource = kinds.full_name(kind),
        namespace = namespace,
        metadata_only = true,
      }
    end, function(kind, page)
      for _, item in ipairs(page and page.items or census.NONE) do
        census.add { obj = setmetatable(item, native.object_metatable), kind = kind }
      end
      tokens[kind] = page and page.metadata.continue
      failed[#failed + 1] = not page and kind or nil
      open[#open + 1] = (tokens[kind] or "") ~= "" and kind or nil
    end)
  end
  return failed
end

---What is in a namespace can own only what is there too, while any other object can own anything.
---@param namespace string
function census.read(namespace)
  if not is_read[""] and not is_read[namespace] then
    local again = read_pages(cluster.kinds(namespace ~= "" or nil), namespace)
    is_read[namespace] = true
    list.include(
      census.unread,
      cluster.each(again, { namespace ~= "" and namespace or nil }, census.add)
    )
  end
end

---@param uid string
---@return finlua.Target?
function census.get(uid)
  return by_uid[uid]
end

---Among what has been read: the dependents of a UID, the objects in a namespace, or those of a resource.
---@param index "owner"|"namespace"|"kind"
---@param name string
---@return finlua.Target[]
function census.by(index, name)
  return indexes[index][name] or census.NONE
end

return census
