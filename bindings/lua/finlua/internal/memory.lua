-- The store in memory as a cluster, for finlua's own contract suite.

---@type finlua.native
local native = ...

---@param rows? fun(operation: "read"|"write", resource: string, key: string, old: string?, json: string?): string?, string? The two functions of a host's store.
---@return finlua.Cluster
return function(rows)
  local bridge = rows and native.bridge(rows)
  local handle = assert(native.memory, "not in a script")(bridge)
  if bridge then
    require("finlua.internal.embedding").anchor(handle, bridge)
  end
  return require("finlua.internal.client").cluster(function()
    return handle
  end)
end
