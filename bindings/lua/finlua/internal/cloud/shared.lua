-- What each cloud's sign-in needs.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local http = require "finlua.http"

local LONGEST_KEPT = 900 -- seconds, so that credentials that were revoked are soon replaced

local shared = { variable = native.variable }
local cache = require("finlua.internal.cache").new()

---@param name string
---@param hint string What sets it.
---@return string
function shared.required(name, hint)
  return native.variable(name) or check.raise("the engine's environment has no %s; %s", name, hint)
end

---@param source string The variable or field that names the file.
---@param path string
---@return string
function shared.read(source, path)
  local text, failure = native.read_text(path)
  return text or check.raise("%s: %s", source, failure.message)
end

---@param source string
---@param text any
---@return string # masked, and without the white space around it
function shared.secret(source, text)
  local secret = type(text) == "string" and text:match "^%s*(.*%S)"
    or check.raise("%s is empty or missing", source)
  native.mask(secret)
  return secret
end

---Platforms rotate these files, so it is read for each exchange.
---@param source string
---@param path string
---@return string
function shared.token_file(source, path)
  return shared.secret(("%s: %s"):format(source, path), shared.read(source, path))
end

---@param url string
---@return string? host
---@return boolean is_protected By TLS, or by never leaving the machine.
function shared.host_of(url)
  local scheme, host = url:match "^(https?)://(%b[])"
  if not host then
    scheme, host = url:match "^(https?)://([^/:?]*)"
  end
  local is_local = host == "localhost" or host == "[::1]" or (host or ""):find "^127%.[%d.]+$"
  return host, scheme == "https" or not not is_local and not url:find "@"
end

---A failure is raised as text, so that its status is never taken for that of the script's request.
---@param method string
---@param url string
---@param options finlua.HttpOptions
---@return finlua.Response
function shared.send(method, url, options)
  local ok, response = pcall(http.request, method, url, options)
  return ok and response or error(tostring(response) .. " (while signing in)", 0)
end

---@param source string
---@param text string
---@return table
function shared.decode(source, text)
  local ok, value = pcall(native.decode, text)
  return ok and type(value) == "table" and value
    or check.raise(
      "%s is not a JSON object%s",
      source,
      ok and "" or ": " .. tostring(value):match "line %d+.*" or ""
    )
end

---@param method string
---@param url string
---@param options finlua.HttpOptions
---@return table reply
---@return string source For messages.
function shared.send_for_json(method, url, options)
  local source = "the reply of " .. native.url_redact(url)
  return shared.decode(source, shared.send(method, url, options).body), source
end

---The reply of an OAuth 2 token endpoint.
---@param method string
---@param url string
---@param options finlua.HttpOptions
---@return string token
---@return number seconds
function shared.access_token(method, url, options)
  local reply, source = shared.send_for_json(method, url, options)
  return shared.secret("access_token in " .. source, reply.access_token),
    tonumber(reply.expires_in) or 300
end

---@generic T
---@param name any What tells it from other credentials.
---@param sign_in fun(): T, number They, and the seconds that they last.
---@return T
function shared.cached(name, sign_in)
  return cache:get(native.encode(name), function()
    local value, seconds = sign_in()
    return value, math.min(0.8 * seconds, LONGEST_KEPT)
  end)
end

return shared
