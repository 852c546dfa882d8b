-- finlua in plain Lua 5.4: objects, the registry, the engine and the client.
--   lua5.4 host.lua [KUBECONFIG NAMESPACE]
local finlua = require "finlua"

local KEY = "example.com/goodbye"
local obj = finlua.object "{ apiVersion: v1, kind: ConfigMap, metadata: { name: world } }"
obj:set_labels { greeted = "yes" }

-- The registry calls functions of this program.
local registry = finlua.registry()
registry:register(KEY, function()
  return true
end)
registry:finalize(obj)
print("the registry added", obj:get_finalizers()[1])

-- The engine runs scripts in sandboxes, which reach this program through its functions.
local engine, maps
engine = require("finlua.engine").new {
  namespaces = { arg[2] },
  functions = {
    say = function(text)
      print("the script says", text)
    end,
  },
  on_outcome = function(record)
    print(record.object, record.outcome)
    if maps and record.outcome == "added" then
      maps:delete "world"
    elseif maps then
      engine:stop()
    end
  end,
}
engine:load(
  "goodbye.lua",
  [[
  require("finlua").register("example.com/goodbye", {
    resource = "configmaps",
    selector = "greeted",
    finalize = function(obj)
      require("finlua.host").say("goodbye, " .. obj:get_name())
      return true
    end,
  })]]
)

if arg[1] then
  local options = { kubeconfig = arg[1] }
  maps = require("finlua.kube").connect(options).resource("configmaps"):namespace(arg[2])
  obj:remove_finalizer(KEY)
  maps:create(obj)
  engine:connect(options)
  engine:run()
else
  obj:set_deletion_timestamp "2026-01-01T00:00:00Z"
  print("keys left", #engine:finalize(obj).object:get_finalizers())
end
