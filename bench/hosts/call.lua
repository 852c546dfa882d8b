-- call.lua SCRIPT OBJECT TIMES
local finlua = require "finlua"

local engine = require("finlua.engine").new {
  functions = {
    clean = function()
      return true
    end,
  },
}
engine:load(arg[1], assert(io.open(arg[1])):read "a")
local obj = finlua.object(assert(io.open(arg[2])):read "a")
for _ = 1, tonumber(arg[3]) do
  assert(#engine:finalize(obj).object:get_finalizers() == 0)
end
