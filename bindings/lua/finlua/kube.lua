---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local Client = require "finlua.internal.client"

---@class finlua.ConnectOptions
---@field kubeconfig? string A path. Not in a script.
---@field context? string Not in a script.
---@field server? string A URL, in the place of a kubeconfig.
---@field ca? string PEM text.
---@field certificate? string PEM text.
---@field key? string PEM text.
---@field token? string
---@field user_agent? string
---@field qps? number Requests a second; no limit.
---@field burst? integer

---@class finlua.Cluster
---@field resource fun(resource: finlua.Resource): finlua.Client A client for whole objects.
---@field metadata fun(resource: finlua.Resource): finlua.Client A client for type and metadata only.

local RULES = {
  burst = "positive",
  ca = "text",
  certificate = "text",
  context = "text",
  key = "text",
  kubeconfig = "text",
  qps = "number",
  server = "text",
  token = "text",
  user_agent = "text",
}

---@type userdata?
local usual

-- A script has its engine's cluster. A plain Lua program has the one kubectl would use.
---@class finlua.kube: finlua.Cluster
local kube = Client.cluster(function()
  usual = usual or not native.register and native.connect {} or nil
  return usual
end)

---Another cluster. It connects with its first request.
---@param options finlua.ConnectOptions
---@return finlua.Cluster
function kube.connect(options)
  local handle = native.connect(check.options(options, RULES))
  return Client.cluster(function()
    return handle
  end)
end

return kube
