local Connection = require "finlua.internal.connection"
local Stream = require "finlua.internal.stream"
local check = require "finlua.internal.check"

---@class finlua.TcpOptions: finlua.DialOptions
---@field port integer|string
---@field proxy? string The URL of a SOCKS proxy, or of an HTTP one that makes tunnels.

---It ends with its attempt. Each call raises a `finlua.Error` if it cannot do all that it was asked.
---@class finlua.Tcp
---@field private connection finlua.Connection
---@field private stream finlua.Stream
local Tcp = {}
Tcp.__index = Tcp

---@param bytes string
function Tcp:send(bytes)
  check.value("what is sent", bytes, "string")
  self.connection:call(function()
    return { text = "send " .. bytes, effect = "write" }
  end, function()
    return self.connection:ask(bytes)
  end)
end

---@param count integer
---@return string # exactly that many bytes
function Tcp:receive(count)
  check.value("the count", count, "count")
  return self.connection:call(function()
    return { text = ("receive %d"):format(count), effect = "read" }
  end, function()
    return self.stream:bytes(math.floor(count))
  end) or ""
end

---@return string # without its "\n" or "\r\n"
function Tcp:receive_line()
  return self.connection:call(function()
    return { text = "receive_line", effect = "read" }
  end, function()
    return self.stream:line()
  end) or ""
end

function Tcp:close()
  self.connection:close()
end
Tcp.__close = Tcp.close

local tcp = {}

---@param options finlua.TcpOptions
---@return finlua.Tcp
function tcp.connect(options)
  local connection = Connection.open("tcp", Connection.options(options, { proxy = "text" }))
  return setmetatable({ connection = connection, stream = Stream.new(connection) }, Tcp)
end

return tcp
