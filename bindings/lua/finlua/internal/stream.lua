-- Reads a connection's bytes by count and by line.

---@class finlua.Stream
---@field private connection finlua.Connection
---@field private buffer string
---@field private at integer Where its unread part begins.
local Stream = {}
Stream.__index = Stream

---@param connection finlua.Connection
---@return finlua.Stream
function Stream.new(connection)
  return setmetatable({ connection = connection, buffer = "", at = 1 }, Stream)
end

---Reads until `find_end` gives the place in the buffer where what is wanted ends.
---@private
---@param find_end fun(taken: integer): integer?
---@return string
function Stream:take(find_end)
  local parts, taken = {}, 0
  while true do
    local last = find_end(taken)
    local part = self.buffer:sub(self.at, last)
    parts[#parts + 1], taken, self.at = part, taken + #part, self.at + #part
    self.connection:check_size(taken)
    if last then
      return table.concat(parts)
    end
    self.buffer, self.at = self.connection:receive(), 1
  end
end

---@param count integer
---@return string
function Stream:bytes(count)
  self.connection:check_size(count)
  return self:take(function(taken)
    local last = self.at + count - taken - 1
    return last <= #self.buffer and last or nil
  end)
end

---@return string # without its "\n" or "\r\n"
function Stream:line()
  local line = self:take(function()
    return (self.buffer:find("\n", self.at, true))
  end)
  return line:sub(1, line:sub(-2) == "\r\n" and -3 or -2)
end

return Stream
