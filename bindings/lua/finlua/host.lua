-- The functions of the program that embeds the engine. Each takes one JSON value and gives one; null
-- is nil. One that fails, or that the host does not have, raises when it is called.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@type table<string, fun(argument: any): any>
local host = setmetatable({}, {
  __index = function(_, name)
    return function(argument, ...)
      if select("#", ...) > 0 then
        check.raise("host.%s takes one value; put several in a table", name)
      end
      local answer, failure = native.call_host(name, argument == nil and native.null or argument)
      if failure then
        check.fail("host." .. name, failure)
      elseif answer == native.null then
        return nil
      end
      return answer
    end
  end,
})

return host
