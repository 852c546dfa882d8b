-- The aws option of finlua.http. The engine signs each request as it is sent. Here the URL is given
-- the one spelling on which every server agrees with the signature.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local crypto = require "finlua.crypto"

---@class finlua.AwsCredentials
---@field access_key_id string
---@field secret_access_key string
---@field session_token? string

---Keys with a region and a service, such as "s3"; or what `cloud.aws` gives.
---@class finlua.Aws
---@field service string
---@field region? string
---@field access_key_id? string
---@field secret_access_key? string
---@field session_token? string
---@field provider? fun(): table Gives the other fields, for each request.

local RULES = {
  access_key_id = "text",
  provider = "function",
  region = "text",
  secret_access_key = "text",
  service = "text",
  session_token = "text",
}

---@param text string
---@return string
local function canonical(text)
  return native.url_escape((text:gsub("%%(%x%x)", crypto.hex_decode)))
end

---@param query string
---@return string
local function canonical_query(query)
  local parts = {}
  for part in query:gmatch "[^&]+" do
    local name, value = part:gsub("%+", " "):match "^([^=]*)=?(.*)$"
    parts[#parts + 1] = { canonical(name), canonical(value) }
  end
  table.sort(parts, function(a, b)
    return a[1] < b[1] or a[1] == b[1] and a[2] < b[2]
  end)
  for i, part in ipairs(parts) do
    parts[i] = part[1] .. "=" .. part[2]
  end
  return table.concat(parts, "&")
end

---@param url string
---@return string
local function canonical_url(url)
  local origin, path, query = url:match "^([^/]*//[^/?]*)([^?]*)%??(.*)$"
  if not origin then
    return url
  end
  query = canonical_query(query)
  return origin .. path:gsub("[^/]+", canonical) .. (query == "" and "" or "?") .. query
end

---Makes a request ready for signing.
---@param request table For `native.http`.
---@param given finlua.Aws
---@return table<string, string?> # the headers to add
return function(request, given)
  local aws = check.options(given, RULES, "aws")
  if aws.provider then
    aws = check.merged(check.options(aws.provider(), RULES, "aws"), aws)
  end
  check.required(aws, "aws", "region", "service", "access_key_id", "secret_access_key")
  if (aws.region .. aws.service):find "[^%w-]" or aws.access_key_id:find "[%c%s/,]" then
    check.raise "aws.region, aws.service and aws.access_key_id must each be one word"
  end
  native.mask(aws.secret_access_key)
  native.mask(aws.session_token or "")
  request.url, request.aws_scope = canonical_url(request.url), aws.region .. ":" .. aws.service
  request.aws_access_key, request.aws_secret_key = aws.access_key_id, aws.secret_access_key
  return {
    ["X-Amz-Content-Sha256"] = crypto.hex_encode(crypto.sha256(request.body or "")),
    ["X-Amz-Security-Token"] = aws.session_token,
  }
end
