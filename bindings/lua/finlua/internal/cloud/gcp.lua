-- The engine's identity at Google Cloud: the file of GOOGLE_APPLICATION_CREDENTIALS, or else the
-- metadata server, which is how GKE gives it.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local crypto = require "finlua.crypto"
local shared = require "finlua.internal.cloud.shared"
local time = require "finlua.time"

local VARIABLE = "GOOGLE_APPLICATION_CREDENTIALS"

local gcp = { EVERYTHING = "https://www.googleapis.com/auth/cloud-platform" }

---@param path string
---@param map any
---@param name string
---@return string
local function field(path, map, name)
  local value = type(map) == "table" and map[name]
  return type(value) == "string" and value or check.raise("%s: %s is missing", path, name)
end

---@param path string
---@param source any
---@return string
local function subject_token(path, source)
  if type(source) ~= "table" or source.environment_id or not (source.file or source.url) then
    check.raise("%s: only a credential_source with a file or a url is supported", path)
  end
  local where = path .. ": credential_source"
  local text = source.file and shared.read(where, field(path, source, "file"))
    or shared.send("GET", field(path, source, "url"), { headers = source.headers }).body
  if type(source.format) == "table" and source.format.type == "json" then
    text = shared.decode(where, text)[field(path, source.format, "subject_token_field_name")]
  end
  return shared.secret(where .. ": the token", text)
end

---@param path string
---@param file table
---@param scopes string[]
---@return string token
---@return number seconds
local function federate(path, file, scopes)
  local account, project = file.service_account_impersonation_url, file.workforce_pool_user_project
  local token, seconds = shared.access_token("POST", field(path, file, "token_url"), {
    form = {
      grant_type = "urn:ietf:params:oauth:grant-type:token-exchange",
      audience = field(path, file, "audience"),
      scope = account and gcp.EVERYTHING or table.concat(scopes, " "),
      requested_token_type = "urn:ietf:params:oauth:token-type:access_token",
      subject_token = subject_token(path, file.credential_source),
      subject_token_type = field(path, file, "subject_token_type"),
      options = project and native.url_escape(native.encode { userProject = project }),
    },
  })
  if not account then
    return token, seconds
  end
  local lifetime = (file.service_account_impersonation or {}).token_lifetime_seconds or 3600
  local reply, source = shared.send_for_json(
    "POST",
    account,
    { bearer = token, json = { scope = scopes, lifetime = lifetime .. "s" } }
  )
  return shared.secret("accessToken in " .. source, reply.accessToken),
    time.parse(field(source, reply, "expireTime")) - time.now()
end

---@param path string
---@param file table
---@param scopes string[]
---@return string token
---@return number seconds
local function use_key(path, file, scopes)
  local claims = {
    iss = field(path, file, "client_email"),
    scope = table.concat(scopes, " "),
    aud = "https://oauth2.googleapis.com/token",
    iat = time.now(),
    exp = time.now() + 3600,
  }
  local key = shared.secret(path .. ": private_key", file.private_key)
  return shared.access_token("POST", field(path, file, "token_uri"), {
    form = {
      grant_type = "urn:ietf:params:oauth:grant-type:jwt-bearer",
      assertion = crypto.jwt(
        claims,
        { algorithm = "RS256", key = key, key_id = file.private_key_id }
      ),
    },
  })
end

---@param scopes string[]
---@return string token
---@return number seconds
function gcp.sign_in(scopes)
  local path = shared.variable(VARIABLE)
  if not path then
    local host = shared.variable "GCE_METADATA_HOST"
      or shared.variable "GCE_METADATA_ROOT"
      or "metadata.google.internal"
    return shared.access_token(
      "GET",
      ("http://%s/computeMetadata/v1/instance/service-accounts/default/token"):format(host),
      {
        headers = { ["Metadata-Flavor"] = "Google" },
        query = { scopes = table.concat(scopes, ",") },
        proxy = "",
      }
    )
  end
  local file = shared.decode(("%s: %s"):format(VARIABLE, path), shared.read(VARIABLE, path))
  local use = ({ external_account = federate, service_account = use_key })[file.type]
    or check.raise("%s: type must be external_account or service_account", path)
  return use(path, file, scopes)
end

return gcp
