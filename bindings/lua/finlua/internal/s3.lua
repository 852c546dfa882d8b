-- What the ready-made S3 finalizers share: credentials, requests, and reading replies.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local finlua = require "finlua"
local http = require "finlua.http"
local kube = require "finlua.kube"
local ready = require "finlua.internal.ready"
local time = require "finlua.time"

---@class finlua.S3Options: finlua.ReadyOptions
---@field region string
---@field endpoint? string Amazon's for the region.
---@field ca? string PEM text.
---@field credentials? string NAMESPACE/NAME, or NAME beside the object, of a Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and perhaps AWS_SESSION_TOKEN.
---@field role_arn? string Assumed with a token of `service_account`.
---@field service_account? string NAMESPACE/NAME.
---@field sts_endpoint? string Amazon's for the region.

local s3 = {}

---@type table<string, finlua.ReadyRule>
local RULES = {
  ca = "text",
  credentials = "text",
  endpoint = "text",
  region = "text",
  role_arn = "text",
  service_account = "text",
  sts_endpoint = "text",
}

---@param own table<string, finlua.ReadyRule>
---@return table<string, finlua.ReadyRule>
function s3.rules(own)
  return check.merged(RULES, own)
end

local ENTITIES = { amp = "&", apos = "'", gt = ">", lt = "<", quot = '"' }

---@param entity string
---@return string?
local function decode_entity(entity)
  local code = entity:match "^#x(%x+)$" and tonumber(entity:sub(3), 16)
    or tonumber(entity:match "^#(%d+)$")
  return code and utf8.char(math.floor(code)) or ENTITIES[entity]
end

---What is inside each element of this name. S3's own elements have no attributes and do not nest.
---@param xml string
---@param name string
---@return string[]
function s3.elements(xml, name)
  local found, at = {}, 1
  while true do
    local _, opened = xml:find("<" .. name .. ">", at, true)
    local closes = opened and xml:find("</" .. name .. ">", opened, true)
    if not closes then
      return found
    end
    found[#found + 1], at = xml:sub(opened + 1, closes - 1), closes
  end
end

---The text of the first one.
---@param xml string
---@param name string
---@return string?
function s3.text(xml, name)
  local raw = s3.elements(xml, name)[1]
  return raw and (raw:gsub("&([#%w]+);", decode_entity))
end

-- The domain of each of Amazon's partitions but the usual one, by how its regions' names begin.
local DOMAINS = {
  ["cn-"] = "amazonaws.com.cn",
  ["eusc-"] = "amazonaws.eu",
  ["eu-isoe-"] = "cloud.adc-e.uk",
  ["us-iso-"] = "c2s.ic.gov",
  ["us-isob-"] = "sc2s.sgov.gov",
  ["us-isof-"] = "csp.hci.ic.gov",
}

---@param service string
---@param region string
---@return string
local function amazon_url(service, region)
  local domain = DOMAINS[region:match "^%a+%-iso%a?%-" or region:match "^%a+%-"]
  return ("https://%s.%s.%s"):format(service, region, domain or "amazonaws.com")
end

local sessions = finlua.cache()

---@param options finlua.S3Options
---@return finlua.AwsCredentials
---@return number seconds
local function assume_role(options)
  local namespace, name = ready.reference("service_account", options.service_account)
  local url = options.sts_endpoint or amazon_url("sts", options.region) .. "/"
  local body = http.post(url, {
    tls = { ca = options.ca },
    form = {
      Action = "AssumeRoleWithWebIdentity",
      Version = "2011-06-15",
      RoleArn = options.role_arn,
      RoleSessionName = "finlua",
      WebIdentityToken = kube.token(namespace, name, { audiences = { "sts.amazonaws.com" } }),
    },
  }).body

  ---@param element string
  ---@return string
  local function field(element)
    return s3.text(body, element)
      or check.raise("the reply of %s has no %s", native.url_redact(url), element)
  end
  return {
    access_key_id = field "AccessKeyId",
    secret_access_key = field "SecretAccessKey",
    session_token = field "SessionToken",
  },
    0.8 * (time.parse(field "Expiration") - time.now())
end

---@param options finlua.S3Options
---@param obj finlua.Object
---@return finlua.AwsCredentials
local function credentials(options, obj)
  if options.role_arn then
    local name =
      table.concat({ options.role_arn, options.service_account, options.sts_endpoint }, " ")
    return sessions:get(name, function()
      return assume_role(options)
    end)
  end
  local secret = options.credentials:find "/"
      and kube.secret(ready.reference("credentials", options.credentials))
    or kube.secret(obj:get_namespace(), options.credentials)
  return {
    access_key_id = secret.AWS_ACCESS_KEY_ID,
    secret_access_key = secret.AWS_SECRET_ACCESS_KEY,
    session_token = rawget(secret, "AWS_SESSION_TOKEN"),
  }
end

---Checks the options, and adds what they need to the registration's `uses`.
---@param registration finlua.Options
---@param options finlua.S3Options
function s3.prepare(registration, options)
  if options.credentials and not options.role_arn and not options.credentials:find "/" then
    ready.protect(registration, "secrets", options.credentials)
  elseif options.credentials and not options.role_arn then
    local namespace = ready.reference("credentials", options.credentials)
    ready.use(registration, "secrets", { "get" }, namespace)
  elseif options.role_arn and options.service_account and not options.credentials then
    local namespace = ready.reference("service_account", options.service_account)
    ready.use(registration, "serviceaccounts/token", { "create" }, namespace)
  else
    check.raise "give either credentials, or role_arn and service_account"
  end
end

---@alias finlua.S3 fun(method: string, path: string, request: finlua.HttpOptions?): finlua.Response

---A function that sends signed requests to one bucket, for one attempt.
---@param options finlua.S3Options
---@param obj finlua.Object
---@param bucket string
---@return finlua.S3
function s3.bucket(options, obj, bucket)
  local endpoint = options.endpoint or amazon_url("s3", options.region)
  local url = endpoint:gsub("/+$", "") .. "/" .. http.escape(bucket)
  local aws = check.merged(credentials(options, obj), { region = options.region, service = "s3" })
  return function(method, path, request)
    return http.request(
      method,
      url .. path,
      check.merged(request or {}, { aws = aws, tls = { ca = options.ca } })
    )
  end
end

---A 404 from anything else, such as a proxy, must not pass for a bucket that is gone.
---@param response finlua.Response
---@param harmless string? Another error code that is fine.
---@return boolean
function s3.is_gone(response, harmless)
  local code = response.status >= 400 and (s3.text(response.body, "Code") or "no error code")
  if code and code ~= "NoSuchBucket" and code ~= harmless then
    check.raise("S3 answered %d: %s", response.status, code)
  end
  return code == "NoSuchBucket"
end

---Deleting many objects at once needs a checksum, and so does a write to a bucket with Object Lock.
---@param body string
---@param content_type string
---@return table<string, string>
function s3.headers_for(body, content_type)
  return {
    ["Content-MD5"] = native.base64(native.digest("MD5", body)),
    ["Content-Type"] = content_type,
  }
end

return s3
