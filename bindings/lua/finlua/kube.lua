---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local conditions = require "finlua.internal.conditions"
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

---@type userdata?
local usual

---A script has its engine's cluster. A plain Lua program has the one kubectl would use.
---@return userdata?
local function usual_handle()
  usual = usual or not native.register and native.connect {} or nil
  return usual
end

---@class finlua.kube: finlua.Cluster
local kube = Client.cluster(usual_handle)

kube.get_condition = conditions.get
kube.set_condition = conditions.set

---Another cluster. It connects with its first request.
---@param options finlua.ConnectOptions
---@return finlua.Cluster
function kube.connect(options)
  local handle = native.connect(check.options(options, Client.CONNECT))
  return Client.cluster(function()
    return handle
  end)
end

---A Secret's values, decoded, and masked from now on. It raises if there is no such Secret, and so
---does reading a name that it lacks; `rawget` reads an optional one.
---@param namespace string
---@param name string
---@return table<string, string>
function kube.secret(namespace, name)
  local secret = kube.resource("secrets"):namespace(namespace):get(name)
  local title, values = ("Secret %s/%s"):format(namespace, name), {}
  if not secret then
    return check.fail(
      native.spared(title),
      { code = 404, reason = "NotFound", message = "it does not exist" }
    )
  end
  for key, text in pairs(secret.data or {}) do
    values[key] = native.unbase64(text)
      or check.raise("%s: %q is not base64", native.spared(title), key)
    native.mask(values[key])
  end
  return setmetatable(values, {
    __index = function(_, key)
      check.raise("%s has no key %q", native.spared(title), tostring(key))
    end,
  })
end

---A new token of a ServiceAccount, which is masked from now on.
---@param namespace string
---@param name string
---@param options? { audiences: string[]?, seconds: integer? } The seconds are 600 unless given.
---@return string token
function kube.token(namespace, name, options)
  local given = check.options(options, { audiences = "table", seconds = "positive" })
  local token = kube.resource("serviceaccounts"):namespace(namespace):create({
    apiVersion = "authentication.k8s.io/v1",
    kind = "TokenRequest",
    metadata = { name = name },
    spec = {
      audiences = given.audiences and check.list("audiences", given.audiences),
      expirationSeconds = math.tointeger(given.seconds or 600),
    },
  }, { subresource = "token" }).status.token
  native.mask(token)
  return token
end

---Posts an Event about the object. A refusal is logged, and does not raise.
---@param obj table
---@param event { reason: string, message: string?, type: "Normal"|"Warning"|nil }
---@return boolean posted
function kube.event(obj, event)
  check.value("the object", obj, "table")
  local given =
    check.options(event, { reason = "text", message = "string", type = { "Normal", "Warning" } })
  check.required(given, "an Event", "reason")
  if #given.reason > 128 or given.reason:find "%W" then
    check.raise "an Event's reason must be one word in CamelCase"
  end
  local about =
    native.object { apiVersion = obj.apiVersion, kind = obj.kind, metadata = obj.metadata }
  local note = (given.message or ""):gsub("\0", "\\0")
  return native.event(usual_handle(), about, given.reason, note, given.type == "Warning")
end

---Starts a Job once for this object and key, and returns it only when it is complete. Until then it
---ends the attempt as waiting. It raises if the Job has failed.
---@param obj table
---@param job table A Job without a name; in the object's namespace, unless it names another.
---@param options? finlua.RunJobOptions
---@return finlua.Object
function kube.run_job(obj, job, options)
  return require("finlua.internal.job").run(kube, obj, job, options)
end

---Evicts Pods, and returns only if all are gone. Otherwise it ends the attempt as waiting.
---@param pods table A Pod, or a list of them.
---@param options? finlua.EvictOptions
function kube.evict(pods, options)
  require("finlua.internal.waiting").evict(kube, pods, options)
end

return kube
