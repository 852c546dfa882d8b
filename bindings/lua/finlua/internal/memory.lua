-- The store in memory as a cluster, for finlua's own contract suite.

---@type finlua.native
local native = ...

---@param rows? fun(operation: "read"|"write", resource: string, key: string, old: string?, json: string?): string?, string? The two functions of a host's store.
---@param is_async? boolean They are reached as a store of the second form is.
---@return finlua.Cluster
return function(rows, is_async)
  local bridge = rows and native.bridge(rows)
  local handle = assert(native.memory, "not in a script")(bridge, is_async)
  if bridge then
    require("finlua.internal.embedding").anchor(handle, bridge)
  end
  return require("finlua.internal.client").cluster(function()
    return handle
  end)
end
