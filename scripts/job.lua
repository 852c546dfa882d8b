-- Runs a Job to its end. Its containers learn of the object from their environment.

local kube = require "finlua.kube"
local ready = require "finlua.internal.ready"

---@class finlua.JobOptions: finlua.ReadyOptions
---@field job table A Job without a name.
---@field retry? boolean|{ min: number?, max: number? } `true` replaces a Job that has failed.

local job = { RULES = { job = "table" } }

---Kubernetes expands $(NAME) in a value, and takes $$ for $.
---@param pod table
---@param obj finlua.Object
local function describe(pod, obj)
  for _, list in ipairs { pod.containers, pod.initContainers } do
    for _, container in ipairs(list) do
      local env = {}
      for _, field in ipairs { "kind", "namespace", "name", "uid" } do
        local value = obj["get_" .. field](obj):gsub("%$", "$$")
        env[#env + 1] = { name = "FINLUA_" .. field:upper(), value = value }
      end
      container.env = table.move(container.env or {}, 1, #(container.env or {}), #env + 1, env)
    end
  end
end

---@param key string
---@param options finlua.JobOptions
function job.register(key, options)
  local registration, own = ready.options(options, job.RULES, "job")
  local template = require("finlua.internal.job").read(own.job)
  local namespace, replaces = template.metadata.namespace, options.retry == true
  if type(options.retry) == "boolean" then
    registration.retry = nil
  end
  ready.use(registration, "jobs.batch", { "get", "create", replaces and "delete" or nil }, namespace)
  ready.use(registration, "pods", { "list" }, namespace)

  registration.metadata_only = true
  function registration.finalize(obj)
    local copy = template:deep_copy()
    describe(copy.spec.template.spec, obj)
    kube.run_job(obj, copy, { retry = replaces })
    return true
  end
  ready.register(key, registration)
end

return job
