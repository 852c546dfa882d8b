-- The in-memory store as a cluster, for finlua's own contract suite.

---@type finlua.native
local native = ...

---@return finlua.Cluster
return function()
  local handle = assert(native.memory, "not in a script")()
  return require("finlua.internal.client").cluster(function()
    return handle
  end)
end
