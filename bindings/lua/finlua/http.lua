---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@alias finlua.Parameters table<string, string|number|boolean|(string|number|boolean)[]>

---@class finlua.HttpOptions
---@field expect? integer|integer[]|"any" The statuses that do not raise; any 2xx.
---@field html? boolean The service's own 404 is an HTML page. Without this, such a 404 raises.
---@field headers? table<string, string|number>
---@field query? finlua.Parameters Escaped and added to the URL.
---@field body? string
---@field json? any A body, encoded as JSON.
---@field form? finlua.Parameters A body, encoded as a form.
---@field bearer? string A token.
---@field basic? { username: string, password: string }
---@field oauth2? finlua.OAuth2 Logs in with client credentials, and keeps the token.
---@field aws? finlua.Aws Signs with Signature Version 4.
---@field timeout? number Seconds; 30.
---@field max_body? integer Bytes of the reply; 16 MiB.
---@field tls? finlua.Tls
---@field proxy? string A URL, or "" for none; else the environment decides.

---@class finlua.Response
---@field status integer
---@field headers table<string, string> Names in any case; repeated ones are joined by ", ".
---@field body string
---@field json fun(): any The body, decoded.

local RULES = {
  aws = "table",
  basic = "table",
  bearer = "text",
  body = "string",
  expect = "any",
  form = "table",
  headers = "table",
  html = "boolean",
  json = "any",
  max_body = "positive",
  oauth2 = "table",
  proxy = "string",
  query = "table",
  timeout = "seconds",
  tls = "table",
}
local TOKEN = "^[%w!#$%%&'*+.^_`|~-]+$"
local METHODS = { GET = true, HEAD = true, POST = true, PUT = true, PATCH = true, DELETE = true }

local http = {}

---@param name string
---@param value any
---@return string
local function scalar(name, value)
  if type(value) ~= "string" and type(value) ~= "number" and type(value) ~= "boolean" then
    check.raise("the value of %q must be a string, number or boolean, not %s", name, type(value))
  end
  return tostring(math.type(value) and math.tointeger(value) or value)
end

---@param parameters finlua.Parameters
---@return string
local function encode_parameters(parameters)
  local parts = {}
  for _, name in ipairs(check.sorted_keys(parameters)) do
    local given = parameters[name]
    local values = type(given) == "table"
        and type((next(given))) == "number"
        and check.list(name, given)
      or { given }
    for _, value in ipairs(values) do
      parts[#parts + 1] = native.url_escape(name) .. "=" .. native.url_escape(scalar(name, value))
    end
  end
  return table.concat(parts, "&")
end

---@param options table
---@param ... string
---@return integer
local function count_given(options, ...)
  local count = 0
  for i = 1, next(options) and select("#", ...) or 0 do
    count = count + (options[(select(i, ...))] ~= nil and 1 or 0)
  end
  return count
end

---@param options finlua.HttpOptions
---@return string? body
---@return string? content_type
local function encode_body(options)
  if count_given(options, "body", "form", "json") > 1 then
    check.raise "give only one of body, json and form"
  elseif options.form then
    return encode_parameters(options.form), "application/x-www-form-urlencoded"
  elseif options.json ~= nil then
    return native.encode(options.json), "application/json"
  end
  return options.body, nil
end

---@param options finlua.HttpOptions
---@return string?
local function authorization(options)
  local credentials = options.bearer
  if options.basic then
    local basic = check.options(options.basic, { username = "string", password = "string" }, "basic")
    if not basic.username or not basic.password or basic.username:find ":" then
      check.raise "basic needs a username without a colon, and a password"
    end
    native.mask(basic.password)
    credentials = native.base64(basic.username .. ":" .. basic.password)
  end
  native.mask(credentials or "")
  return credentials and (options.basic and "Basic " or "Bearer ") .. credentials
end

---@param options finlua.HttpOptions
---@param content_type string?
---@param signed table<string, string?>? What a signature adds.
---@return string
local function encode_headers(options, content_type, signed)
  local lines, given = {}, {}
  ---@param name string
  ---@param value string?
  local function add(name, value)
    if not value or given[name:lower()] then
      return
    elseif not name:find(TOKEN) then
      check.raise("%q is not a valid header name", name)
    elseif value:find "[\0-\8\10-\31\127]" then
      check.raise("the value of header %s has a line break or control character", name)
    end
    given[name:lower()] = true
    lines[#lines + 1] = ("%s: %s\n"):format(name, value)
  end

  local credentials = authorization(options)
  add("Authorization", credentials)
  for _, name in ipairs(check.sorted_keys(options.headers or {})) do
    if given[name:lower()] then
      check.raise("header %s is given twice", name)
    end
    add(name, scalar(name, options.headers[name]))
  end
  for _, name in ipairs(check.sorted_keys(signed or {})) do
    add(name, signed and signed[name])
  end
  add("Content-Type", content_type or signed and options.body and "application/octet-stream" or nil)
  add("User-Agent", native.user_agent)
  add("Accept-Encoding", "gzip")
  return table.concat(lines)
end

local PLAIN_HEADERS = encode_headers {}

---@param status integer
---@return boolean
local function is_success(status)
  return status >= 200 and status < 300
end

---@return boolean
local function always()
  return true
end

---@param expect any
---@return fun(status: integer): boolean accepts
---@return string wanted
local function expectation(expect)
  if expect == nil or expect == "any" then
    return expect and always or is_success, "2xx"
  end
  local list, statuses, count = type(expect) == "table" and expect or { expect }, {}, 0
  for _, status in pairs(list) do
    count = count + 1
    if math.type(status) ~= "integer" or status < 100 or status > 599 then
      count = -1
      break
    end
    statuses[status] = true
  end
  if count < 1 or count ~= #list then
    check.raise 'expect must be a status, a list of statuses, or "any"'
  end
  return function(status)
    return statuses[status] == true
  end, table.concat(list, " or ")
end

local ANY_CASE = {
  __index = function(headers, name)
    return type(name) == "string" and rawget(headers, name:lower()) or nil
  end,
}

---@param status integer
---@param lines string
---@param body string
---@param moved_to string? Where redirects have led. It may hold a secret, so only `pages` sees it.
---@return finlua.Response
local function make_response(status, lines, body, moved_to)
  local headers = native.headers(lines)
  local methods = {
    json = function()
      return native.decode(body)
    end,
  }
  local response = { status = status, headers = setmetatable(headers, ANY_CASE), body = body }
  return setmetatable(response, { __index = methods, moved_to = moved_to })
end

---@param url string
---@param query finlua.Parameters?
---@return string
local function with_query(url, query)
  local encoded = query and encode_parameters(query) or ""
  if url:find "#" then
    check.raise "the URL has a #, which would cut it short; use http.escape"
  end
  return encoded == "" and url or url .. (url:find "?" and "&" or "?") .. encoded
end

---@param request { method: string, url: string }
---@return string
local function doing(request)
  return request.method .. " " .. native.url_redact(request.url)
end

---An error page tends to say why. Any other body may hold a secret.
---@param response finlua.Response
---@return string
local function excerpt_of(response)
  -- Masked before it is cut or squeezed, while each secret is still whole.
  local start = response.status >= 400 and response.body:sub(1, 20000) or ""
  local text = native.masked(#start == 20000 and start .. "..." or start)
  local excerpt = text:sub(1, 200):gsub("%s+", " "):match "^ ?(.-) ?$"
  return excerpt == "" and "" or (": %s%s"):format(excerpt, #text > 200 and "..." or "")
end

---@param url string
---@return string
local function origin_of(url)
  local scheme, authority = url:match "^([^:]*)://([^/?]*)"
  return ("%s://%s"):format(scheme, authority and (authority:gsub("^.*@", ""))):lower()
end

---While a service rests, a request to it fails as the one that began the rest did, and is not sent.
---@param request { method: string, url: string }
local function check_rest(request)
  local status, seconds = native.resting(origin_of(request.url))
  if status then
    check.fail(doing(request), {
      code = status,
      message = ("not sent: the service answered status %d with Retry-After"):format(status),
      response = make_response(status, ("retry-after: %d\n"):format(math.ceil(seconds)), ""),
    })
  end
end

---@param response finlua.Response
---@return boolean
local function is_html(response)
  local media, start =
    (response.headers["content-type"] or ""):lower(), response.body:sub(1, 200):lower()
  start = start:gsub("^\u{FEFF}", "")
  return media:find "^text/html" ~= nil
    or media:find "^application/xhtml" ~= nil
    or start:find "^%s*<!doctype html" ~= nil
    or start:find "^%s*<html" ~= nil
end

---A proxy with nothing behind it answers 404 with a page of its own. That error has the code 0, so
---that a script which catches 404 does not take it for "gone" either.
---@param request { method: string, url: string }
---@param response finlua.Response
---@param takes_html boolean?
local function check_404(request, response, takes_html)
  if is_html(response) and not takes_html then
    local message = "status 404 with an HTML page, as from a proxy with nothing behind it; "
      .. "if the service itself answers so, give html = true"
    check.fail(doing(request), { code = 0, message = message, response = response })
  end
  native.note_404(doing(request))
end

---Raises a `finlua.Error` when there is no response, or its status is not expected.
---@param method string
---@param url string
---@param options? finlua.HttpOptions
---@return finlua.Response
function http.request(method, url, options)
  check.value("the method", method, "text")
  check.value("the URL", url, "text")
  if not METHODS[method] and not method:find(TOKEN) then
    check.raise("%q is not a valid method", method)
  end
  options = check.options(options, RULES)
  local accepts, wanted = expectation(options.expect)
  if count_given(options, "aws", "basic", "bearer", "oauth2") > 1 then
    check.raise "give only one of aws, basic, bearer and oauth2"
  elseif options.oauth2 then
    return require "finlua.internal.oauth2"(http.request, method, url, options)
  end
  local request = check.tls(options.tls)
  local body, content_type = encode_body(options)
  request.method, request.url = method:upper(), with_query(url, options.query)
  request.body = body
  if request.method == "DELETE" and options.query and next(options.query) == nil then
    check.raise "the query is empty, so this could delete too much; if that is no slip, leave it out"
  end
  local signed = options.aws and require "finlua.internal.aws"(request, options.aws)
  local is_plain = not (content_type or signed or options.headers or options.basic or options.bearer)
  request.headers = is_plain and PLAIN_HEADERS or encode_headers(options, content_type, signed)
  request.timeout, request.max_body = options.timeout or 30, options.max_body or 16 * 1024 * 1024
  request.proxy = options.proxy

  if native.has_rests() then
    check_rest(request)
  end
  local status, lines, text, moved_to = native.http(request)
  if not status then
    return check.fail(doing(request), lines --[[@as finlua.Failure]])
  end
  local response = make_response(status, lines --[[@as string]], text, moved_to)
  if status == 404 then
    check_404(request, response, options.html)
  end
  if not accepts(status) then
    if status == 403 or status == 429 or status == 503 then
      native.rest(origin_of(request.url), status, lines --[[@as string]])
    end
    local message = ("status %d, expected %s%s"):format(status, wanted, excerpt_of(response))
    check.fail(doing(request), { code = status, message = message, response = response })
  end
  return response
end

---@param method string
---@return fun(url: string, options: finlua.HttpOptions?): finlua.Response
local function shorthand(method)
  return function(url, options)
    return http.request(method, url, options)
  end
end

http.get = shorthand "GET"
http.head = shorthand "HEAD"
http.post = shorthand "POST"
http.put = shorthand "PUT"
http.patch = shorthand "PATCH"
http.delete = shorthand "DELETE"

---@class finlua.PageOptions: finlua.HttpOptions
---@field next? fun(response: finlua.Response): finlua.Parameters? What the next page adds to `query` or changes in it; nil after the last.

---GETs each page of a list. Without `next` it follows `Link: rel="next"`, on the same origin. A page
---that fails or comes twice raises.
---@param url string
---@param options? finlua.PageOptions
---@return fun(): finlua.Response?
function http.pages(url, options)
  return require "finlua.internal.pages"(http.get, url, options)
end

---Makes exactly one path segment. Raises on "", "." and "..", which would name another thing.
---@param text string|integer
---@return string
function http.escape(text)
  if type(text) ~= "string" and math.type(text) ~= "integer" then
    check.raise("http.escape takes a string, not %s", type(text))
  elseif text == "" or text == "." or text == ".." then
    check.raise("%q cannot be a path segment", text)
  end
  return native.url_escape(tostring(text))
end

return http
