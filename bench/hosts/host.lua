-- host.lua call|approve SCRIPT OBJECT TIMES
-- host.lua serve SCRIPT KUBECONFIG NAMESPACE HOME
local finlua = require "finlua"

local options = {
  functions = {
    clean = function()
      return true
    end,
  },
}
if arg[1] == "serve" then
  options.namespaces, options.own_namespace = { arg[4] }, arg[5]
  function options.on_log(line)
    io.stderr:write(("[%s] %s: %s\n"):format(line.key, line.object, line.message))
  end
end
local engine = require("finlua.engine").new(options)
engine:load(arg[2])
if arg[1] == "serve" then
  engine:connect { kubeconfig = arg[3] }
  return engine:run()
end
local deleted = finlua.object(assert(io.open(arg[3])):read "a")
for _ = 1, tonumber(arg[4]) do
  local obj = arg[1] == "approve" and engine:approve("example.com/k", deleted) or deleted
  assert(#engine:finalize(obj).object:get_finalizers() == 0)
end
