-- An App goes only after the ConfigMaps that carry its label have gone.
local finlua = require "finlua"
local kube = require "finlua.kube"

finlua.register("example.com/dependents", {
  resource = "apps.example.com",
  all = true,
  uses = { { resource = "configmaps", verbs = { "get", "list", "delete" } } },
  finalize = function(app)
    local configmaps = kube.metadata("configmaps"):namespace(app:get_namespace())
    local selector = { matchLabels = { ["example.com/app"] = app:get_name() } }
    local left = {}
    for dependent in configmaps:each { selector = selector } do
      if configmaps:delete(dependent) == "deleting" then
        left[#left + 1] = dependent:get_name()
      end
    end
    app.status = { remaining = #left }
    if #left > 0 then
      return finlua.wait(2, "still there: " .. table.concat(left, ", "))
    end
    return true
  end,
})
