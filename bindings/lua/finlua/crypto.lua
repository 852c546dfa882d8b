---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@class finlua.JwtOptions
---@field algorithm "HS256"|"RS256"
---@field key string The secret, or an RSA private key in PEM.
---@field key_id? string The header's `kid`.

local crypto = {}

---@param bytes string
---@return string # 32 raw bytes
function crypto.sha256(bytes)
  check.value("the data", bytes, "string")
  return native.digest("SHA256", bytes)
end

---@param key string
---@param bytes string
---@return string # 32 raw bytes
function crypto.hmac_sha256(key, bytes)
  check.value("the key", key, "text")
  check.value("the data", bytes, "string")
  return native.hmac_sha256(key, bytes)
end

---@param bytes string
---@param options? { url: boolean? } `url` gives the alphabet for URLs, without padding.
---@return string
function crypto.base64_encode(bytes, options)
  check.value("the data", bytes, "string")
  local text = native.base64(bytes)
  if check.options(options, { url = "boolean" }).url then
    text = text:gsub("[+/=]", { ["+"] = "-", ["/"] = "_", ["="] = "" })
  end
  return text
end

---Takes either alphabet, with or without padding. White space is skipped.
---@param text string
---@return string
function crypto.base64_decode(text)
  check.value("the text", text, "string")
  local plain = text:gsub("[-_ \t\r\n]", function(character)
    return character == "-" and "+" or character == "_" and "/" or ""
  end)
  return native.unbase64(plain .. ("="):rep(-#plain % 4)) or check.raise "the text is not base64"
end

---@param bytes string
---@return string # lower case
function crypto.hex_encode(bytes)
  check.value("the data", bytes, "string")
  local parts = {}
  for at = 1, #bytes, 64 do
    local piece = bytes:sub(at, at + 63)
    parts[#parts + 1] = ("%02x"):rep(#piece):format(piece:byte(1, -1))
  end
  return table.concat(parts)
end

---@param text string
---@return string
function crypto.hex_decode(text)
  check.value("the text", text, "string")
  if #text % 2 == 1 or text:find "%X" then
    check.raise "the text is not pairs of hexadecimal digits"
  end
  local parts = {}
  for at = 1, #text, 2 do
    parts[#parts + 1] = string.char(tonumber(text:sub(at, at + 1), 16))
  end
  return table.concat(parts)
end

---A signed JSON Web Token, which is masked from then on. The claims iat, nbf and exp lose their
---fraction, since many servers refuse one.
---@param claims table<string, any>
---@param options finlua.JwtOptions
---@return string
function crypto.jwt(claims, options)
  check.value("the claims", claims, "table")
  options =
    check.options(options, { algorithm = { "HS256", "RS256" }, key = "text", key_id = "text" })
  check.required(options, "jwt", "algorithm", "key")
  local payload = check.merged(claims)
  for _, name in ipairs { "iat", "nbf", "exp" } do
    payload[name] = type(claims[name]) == "number" and math.floor(claims[name]) or claims[name]
  end
  local url = { url = true }
  local header = { alg = options.algorithm, typ = "JWT", kid = options.key_id }
  local text = crypto.base64_encode(native.encode(header), url)
    .. "."
    .. crypto.base64_encode(native.encode(payload), url)
  local sign = options.algorithm == "RS256" and native.rsa_sign or native.hmac_sha256
  local token = text .. "." .. crypto.base64_encode(sign(options.key, text), url)
  native.mask(token)
  return token
end

return crypto
