-- What the ready-made finalizers share: their options, and builtin:NAME.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local finlua = require "finlua"
local kube = require "finlua.kube"

local ready = { raise = check.raise, label = check.label, each = check.each, choose = check.value }

---The options of `finlua.register` that a ready-made finalizer passes on.
---@class finlua.ReadyOptions: finlua.KeyOptions
---@field resource? finlua.Resource|finlua.Resource[]
---@field retain? boolean `true` also keeps the data of an object that is no longer selected.

---Each says how `--set` gives it: a list with commas, a table as YAML or JSON.
---@alias finlua.ReadyRule "text"|"boolean"|"number"|"list"|"table"|"function"|"any"

local SHARED = native.ready_options()

---Splits the options into those for `finlua.register` and the finalizer's own, which it checks. A
---list may be given as its one item.
---@param options table?
---@param rules table<string, finlua.ReadyRule>
---@param ... string The names of those that are required.
---@return finlua.Options registration
---@return table own
function ready.options(options, rules, ...)
  local known, registration, own = {}, {}, {}
  for name, rule in pairs(check.merged(SHARED, rules)) do
    known[name] = (SHARED[name] or rule == "list") and "any" or rule
  end
  for name, value in pairs(check.options(options, known)) do
    if rules[name] == "list" and (type(value) ~= "table" or value[1] == nil) then
      value = { value }
    elseif rules[name] == "list" then
      value = check.merged(check.list(name, value))
    end
    (SHARED[name] and registration or own)[name] = value
  end
  check.required(own, "this finalizer", ...)
  if (own.client_certificate == nil) ~= (own.client_key == nil) then
    check.raise "client_certificate and client_key go together"
  end
  return registration, own
end

---Registers a ready-made finalizer. With `retain = true` it keeps what is no longer selected.
---@param key string
---@param registration table
---@param defaults table? Of the options of `finlua.register`.
function ready.register(key, registration, defaults)
  local clean_up = registration.finalize
  if defaults and defaults.retain and registration.retain == false then
    check.raise "retain cannot be false: this finalizer always keeps what is retained"
  end
  registration = check.merged(defaults or {}, registration)
  if registration.retain then
    registration.finalize = function(obj, ctx)
      if not ctx.deselected and not ctx.selected then
        return finlua.retained "the object is no longer selected"
      end
      return clean_up(obj, ctx)
    end
  end
  finlua.register(key, registration)
end

---The defaults of one that destroys data.
ready.DESTROYS = { retain = true, brake = { max = 10, per = 300 } }

---Adds to what the registration uses.
---@param registration finlua.Options
---@param resource finlua.Resource
---@param verbs string[]
---@param namespace string? Where; anywhere.
function ready.use(registration, resource, verbs, namespace)
  local uses = check.merged(check.list("uses", registration.uses or {}))
  uses[#uses + 1] = { resource = resource, verbs = verbs, namespaces = namespace and { namespace } }
  registration.uses = uses
end

---Adds a name, beside each object, to what the registration protects.
---@param registration finlua.Options
---@param resource string
---@param name string
function ready.protect(registration, resource, name)
  local others = registration.protects and registration.protects[resource]
  registration.protects = check.merged(registration.protects or {}, {
    [resource] = function(obj)
      return { name, table.unpack(check.list("what protects gives", others and others(obj) or {})) }
    end,
  })
end

---@param option string
---@param value string
---@return string namespace
---@return string name
function ready.reference(option, value)
  local namespace, name = value:match "^([^/]+)/([^/]+)$"
  if not namespace then
    check.raise("%s must be NAMESPACE/NAME", option)
  end
  return namespace, name
end

---@class finlua.TlsOptions: finlua.ReadyOptions
---@field ca? string PEM text.
---@field server_name? string The name in the server's certificate, if that is not its host's.
---@field client_certificate? string PEM text.
---@field client_key? string PEM text. Give it with --set-file.

---@param own table<string, finlua.ReadyRule>
---@return table<string, finlua.ReadyRule>
function ready.tls_rules(own)
  return check.merged(
    { ca = "text", server_name = "text", client_certificate = "text", client_key = "text" },
    own
  )
end

---@param own finlua.TlsOptions
---@return finlua.Tls
function ready.tls(own)
  return {
    ca = own.ca,
    server_name = own.server_name,
    certificate = own.client_certificate,
    key = own.client_key,
  }
end

---@class finlua.ServerOptions: finlua.TlsOptions
---@field host string
---@field port? integer
---@field password? string Give it with --set-file, so that it is masked and followed.
---@field tls? boolean Insists on TLS, as any other option for it does.

---@param own table<string, finlua.ReadyRule>
---@return table<string, finlua.ReadyRule>
function ready.server_rules(own)
  return check.merged(
    ready.tls_rules { host = "text", port = "number", password = "text", tls = "boolean" },
    own
  )
end

---The options of `connect`.
---@param own finlua.ServerOptions
---@param more table
---@return table
function ready.server(own, more)
  local given = ready.tls(own)
  local tls = next(given) and given or own.tls
  return check.merged({ host = own.host, port = own.port, password = own.password, tls = tls }, more)
end

---Gives a function that calls `look`, and takes it as finding nothing if the resource is optional
---and not installed.
---@param resources finlua.Resource[]
---@param optional finlua.Resource[]? Some of those.
---@return fun(resource: finlua.Resource, look: fun(): any): any
function ready.if_installed(resources, optional)
  local names, is_optional = {}, {}
  for i, resource in ipairs(resources) do
    names[i] = native.resource_name(resource)
  end
  for _, resource in ipairs(optional or {}) do
    check.value("optional resource", native.resource_name(resource), names)
    is_optional[native.resource_name(resource)] = true
  end
  return function(resource, look)
    local name = native.resource_name(resource)
    local ok, result = pcall(look)
    if ok then
      return result
    elseif
      not is_optional[name]
      or type(result) ~= "table"
      or result.reason ~= "UnknownResource"
    then
      error(result, 0)
    end
    native.log_info(name, "is not installed")
  end
end

---Comes before a wait for another object that needs this one. `finlua status` then follows that.
ready.note_needed = native.note_needed

---The object that an owner reference points at, or nil if it is gone.
---@param obj finlua.Object
---@param owner { apiVersion: string, kind: string, name: string, uid: string }
---@return finlua.Object?
function ready.find_owner(obj, owner)
  local resource = { group = owner.apiVersion:match "^(.*)/" or "", resource = owner.kind }
  local kind, client = native.kinds(nil, native.resource_name(resource)), kube.metadata(resource)
  local found = ready.if_installed({ resource }, { resource })(resource, function()
    local is_global = kind and not kind.namespaced
    return (is_global and client or client:namespace(obj:get_namespace())):get(owner.name)
  end)
  return found and found:get_uid() == owner.uid and found or nil
end

---@param obj finlua.Object
---@return boolean
function ready.is_secret(obj)
  local gvk = obj:get_gvk()
  return gvk.group == "" and gvk.kind == "Secret"
end

---A copy to send away, without managedFields and kubectl's record of the last apply. Other tools
---copy an object into its annotations too, each under its own name and in its own encoding, so a
---Secret's annotations go only with its data.
---@param obj finlua.Object
---@param is_whole boolean? Whether the receiver may have all that is in the object.
---@return finlua.Object
function ready.portable(obj, is_whole)
  local copy, annotations = obj:deep_copy(), obj:get_annotations()
  annotations["kubectl.kubernetes.io/last-applied-configuration"] = nil
  if not is_whole and ready.is_secret(obj) then
    annotations, copy.data, copy.stringData = {}, nil, nil
  end
  for name in pairs(is_whole and {} or annotations) do
    if name:find "/last%-handled%-configuration" then -- kopf's, under any prefix
      annotations[name] = nil
    end
  end
  copy:set_annotations(annotations)
  copy:set_managed_fields(nil)
  return copy
end

---Just enough of an object to delete it, so that a long list fits in memory.
---@param obj finlua.Object
---@return table
function ready.handle(obj)
  local metadata = obj.metadata
  return {
    kind = obj.kind,
    metadata = { name = metadata.name, namespace = metadata.namespace, uid = metadata.uid },
  }
end

---The annotation by which an object's owner asks that its data be kept.
---@param obj finlua.Object
---@return boolean
function ready.is_retained(obj)
  local value = obj:get_annotations()["finlua/retain"]
  return value ~= nil and value ~= "false"
end

---@param name string
---@param text string
---@param rule finlua.ReadyRule
---@return any
local function convert(name, text, rule)
  if rule == "boolean" then
    check.value("value of " .. name, text, { "true", "false" })
    return text == "true"
  elseif rule == "number" then
    return tonumber(text) or check.raise("%s must be a number", name)
  elseif rule == "table" then
    return native.decode_document(name, text)
  elseif rule == "list" then
    local list = {}
    for item in text:gmatch "[^,%s]+" do
      list[#list + 1] = item
    end
    return list[1] and list or check.raise("%s is empty", name)
  end
  return text
end

---@return string[]
local function builtins()
  local names = {}
  for _, module in ipairs(check.sorted_keys(native.sources())) do
    names[#names + 1] = module:match "^finlua%.scripts%.(.*)"
  end
  return names
end

---builtin:NAME. A setting NAME.OPTION is for it alone, and wins over a plain OPTION.
---@param name string
function ready.run(name)
  check.value("builtin", name, builtins())
  local module = require("finlua.scripts." .. name)
  local rules, options = check.merged(SHARED, module.RULES, { key = "text" }), {}
  for setting, text in pairs(finlua.config) do
    local prefix, option = setting:match "^(.*)%.(.*)$"
    if prefix == name or rules[setting] then
      native.use_setting(setting)
    end
    if prefix == name then
      check.value("option", option, check.sorted_keys(rules))
      options[option] = convert(setting, text, rules[option])
    elseif rules[setting] and not rawget(finlua.config, name .. "." .. setting) then
      options[setting] = convert(setting, text, rules[setting])
    elseif not prefix and not rules[setting] then
      local hint = native.unknown("option", setting, check.sorted_keys(rules)):match "did you mean.*"
      if hint then
        native.log_warn(("it has no option %q; %s"):format(setting, hint))
      end
    end
  end
  local key = options.key or check.raise "name its key with --set key=DOMAIN/NAME"
  options.key = nil
  module.register(key, options)
end

return ready
