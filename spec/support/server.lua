-- Loopback servers for the specs: a stand-in service, and a relay of raw bytes.
local support = require "spec.support.init"
local uv = require "luv"

local server = {}

-- A handle that has finished closing has no methods left.
local function is_closed(handle)
  local ok, closing = pcall(uv.is_closing, handle)
  return closing or not ok
end
server.is_closed = is_closed

local function close(handle)
  if not is_closed(handle) then
    handle:close()
  end
end
server.close = close

-- Calls `accept` with each connection. Gives the port, and a function that tracks more handles.
function server.listen(accept, host)
  local listener, handles = uv.new_tcp(), setmetatable({}, { __mode = "k" })
  local function track(handle)
    handles[handle] = true
    return handle
  end
  if not track(listener):bind(host or "127.0.0.1", 0) or not listener:getsockname() then
    close(listener)
    return nil
  end
  listener:listen(512, function()
    local client = track(uv.new_tcp())
    listener:accept(client)
    client:nodelay(true)
    accept(client)
  end)
  support.defer(function()
    for handle in pairs(handles) do
      close(handle)
    end
  end)
  return listener:getsockname().port, track
end

-- Copies one way until either side ends. While `frozen()` is true, bytes are swallowed.
function server.pump(from, to, frozen)
  from:read_start(function(_, data)
    if frozen and frozen() then
      return
    elseif data and not is_closed(to) then
      to:write(data)
    else
      close(from)
      if not is_closed(to) and not to:shutdown(function()
        close(to)
      end) then
        close(to)
      end
    end
  end)
end

local Request = {}
Request.__index = Request

function Request:reply(status, body, headers)
  local lines = { ("HTTP/1.1 %d X"):format(status), "Content-Length: " .. #(body or "") }
  for name, value in pairs(headers or {}) do
    lines[#lines + 1] = name .. ": " .. value
  end
  if not is_closed(self.client) then
    local content = self.method ~= "HEAD" and body or ""
    self.client:write(table.concat(lines, "\r\n") .. "\r\n\r\n" .. content)
  end
end

function Request:reset()
  close(self.client)
end

function Request:is_abandoned()
  return is_closed(self.client)
end

local function unescape(text)
  return (
    text:gsub("+", " "):gsub("%%(%x%x)", function(hex)
      return string.char(tonumber(hex, 16))
    end)
  )
end

-- The first whole request in the text, and the rest of it.
local function parse(text, client)
  local head_end = text:find("\r\n\r\n", 1, true)
  if not head_end then
    return nil, text
  end
  local request = { client = client, headers = {}, query = {}, at = support.now() }
  request.head = text:sub(1, head_end + 1)
  request.method, request.target = request.head:match "^(%S+) (%S+)"
  for name, value in request.head:gmatch "\n([^:\r]+): ?([^\r]*)" do
    request.headers[name:lower()] = value
  end
  local last = head_end + 3 + tonumber(request.headers["content-length"] or 0)
  if #text < last then
    return nil, text
  end
  request.body, request.path = text:sub(head_end + 4, last), request.target:match "^[^?]*"
  for name, value in request.target:gmatch "[?&]([^=&]+)=([^&]*)" do
    request.query[name] = unescape(value)
  end
  return setmetatable(request, Request), text:sub(last + 1)
end

local Service = {}
Service.__index = Service

-- From now on: a status, or a function that is given each request.
function Service:answer(how)
  self.handler = type(how) == "function" and how or function(request)
    request:reply(how)
  end
end

-- Keeps requests unanswered, for the test to reply to.
function Service:hold()
  self:answer(function() end)
end

-- Waits for the nth request.
function Service:request(n)
  return support.eventually(function()
    return self.requests[n]
  end)
end

function Service:matching(predicate)
  local found = {}
  for _, request in ipairs(self.requests) do
    found[#found + 1] = predicate(request) and request or nil
  end
  return found
end

function server.service(how)
  local self = setmetatable({ requests = {} }, Service)
  self:answer(how or 204)
  self.port, self.track = server.listen(function(client)
    local text = ""
    client:read_start(function(_, data)
      if not data then
        return close(client)
      end
      local request
      request, text = parse(text .. data, client)
      if request then
        table.insert(self.requests, request)
        self.handler(request)
      end
    end)
  end)
  self.url = "http://127.0.0.1:" .. self.port
  return self
end

-- Relays TCP to a loopback port. `freeze()` silences the open connections and keeps their sockets;
-- `reset()` breaks them; and while `is_closed` is set, so are new ones.
function server.relay(port, host)
  local self, frozen_below, track = { connections = 0 }, 0, nil
  local ends = setmetatable({}, { __mode = "k" })
  function self.freeze()
    frozen_below = self.connections + 1
  end
  function self.reset()
    for handle in pairs(ends) do
      close(handle)
    end
  end
  self.port, track = server.listen(function(client)
    if self.is_closed then
      return close(client)
    end
    self.connections = self.connections + 1
    local number, upstream = self.connections, track(uv.new_tcp())
    ends[client], ends[upstream] = true, true
    local function frozen()
      return number < frozen_below
    end
    upstream:connect("127.0.0.1", port, function(err)
      if err or is_closed(client) then
        close(client)
        return close(upstream)
      end
      upstream:nodelay(true)
      server.pump(client, upstream, frozen)
      server.pump(upstream, client, frozen)
    end)
  end, host)
  return self
end

-- A CONNECT proxy that takes every tunnel to one loopback port, whatever host was asked for.
function server.tunnel(port)
  local self
  self = server.service(function(request)
    local upstream = self.track(uv.new_tcp())
    request.client:read_stop()
    upstream:connect("127.0.0.1", port, function()
      request.client:write "HTTP/1.1 200 OK\r\n\r\n"
      server.pump(request.client, upstream)
      server.pump(upstream, request.client)
    end)
  end)
  return self
end

-- Ports that were free a moment ago, below the range that the kernel hands to clients.
function server.free_ports(count)
  local ports, port = {}, math.random(10000, 19000)
  while #ports < count do
    local socket = uv.new_tcp()
    port = port + 1
    ports[#ports + 1] = socket:bind("127.0.0.1", port) and socket:getsockname() and port or nil
    close(socket)
  end
  return ports
end

-- A URL at which nothing listens: the port is ours, bound and not listening.
function server.dead_url()
  local socket = uv.new_tcp()
  socket:bind("127.0.0.1", 0)
  support.defer(function()
    close(socket)
  end)
  return "http://127.0.0.1:" .. socket:getsockname().port
end

return server
