-- The engine, for a plain Lua program. Its scripts run in sandboxes of their own, as under the CLI.

---@type finlua.native
local native = ...
local check = require "finlua.internal.check"
local embedding = require "finlua.internal.embedding"

local core, expect = embedding.core, embedding.expect

---@class finlua.LogLine
---@field level "debug"|"info"|"warn"|"error"
---@field key string
---@field object string
---@field message string

---@class finlua.OutcomeRecord: finlua.Outcome
---@field key string
---@field uid string
---@field object string Such as "Service default/web".
---@field attempts integer

---@class finlua.EngineOptions: finlua.HostOptions
---@field namespaces? string[] As with `-n`.
---@field allow_hosts? string[]
---@field secret_files? table<string, string> As with `--set-file`.
---@field script_memory? integer Bytes.
---@field script_cpu? number
---@field attempt_timeout? number
---@field log_level? "debug"|"info"|"warn"|"error"
---@field audit? string
---@field listen? string
---@field name? string
---@field own_namespace? string
---@field scripts_from? string
---@field leader_elect? boolean
---@field shard? integer From 0.
---@field shard_count? integer
---@field once? boolean
---@field dry_run? boolean
---@field timeout? number
---@field follow_scripts? boolean `finalize` first loads the script files that have changed.
---@field on_log? fun(line: finlua.LogLine)
---@field on_outcome? fun(record: finlua.OutcomeRecord)

---@class finlua.EngineResult: finlua.Result
---@field object finlua.Object What to save.

---@class finlua.Engine
---@field package handle userdata
local Engine = {}
Engine.__index = Engine

---A method that is the C function of that name, and raises its error.
---@param name string
---@return function
local function method(name)
  return function(self, ...)
    expect(core[name](self.handle, ...))
  end
end

---The engine checks an object as `finlua.object` does, so a table need not be copied first.
---@param obj table|string
---@return string
local function text_of(obj)
  return native.encode(type(obj) == "table" and obj or native.object(obj))
end

---Loads a script, a folder or builtin:NAME. With `text`, the path is only its name.
---@type fun(self: finlua.Engine, path: string, text?: string)
Engine.load = method "load"

---@type fun(self: finlua.Engine, path: string)
Engine.unload = method "unload"

---@param options? finlua.ConnectOptions With none, the cluster that kubectl would use.
function Engine:connect(options)
  expect(
    core.connect(self.handle, check.options(options, require("finlua.internal.client").CONNECT))
  )
end

---Gives each key its turn on one object, which is not changed.
---@param obj table|string
---@return finlua.EngineResult
---@return string? err Every failure.
function Engine:finalize(obj)
  local text, err = core.finalize(self.handle, text_of(obj))
  local report, outcomes = native.decode(text or check.raise("%s", err or "not enough memory")), {}
  for _, entry in ipairs(report.finalizers) do
    outcomes[entry.key] = { outcome = entry.outcome, message = entry.message }
  end
  return {
    object = setmetatable(report.object, native.object_metatable),
    updated = report.updated,
    status_updated = report.statusUpdated,
    retry_after = report.retryAfter,
    outcomes = outcomes,
  },
    err
end

---Watches the cluster and runs the scripts, until a callback calls `stop`.
---@type fun(self: finlua.Engine)
Engine.run = method "run"

---`run` on this program's own loop: call `step` whenever the descriptor is readable or it is due.
---@return integer descriptor
function Engine:start()
  return core.start(self.handle)
end

---Does what is due.
---@param wait? number Seconds for which it may first wait for something to do; 0.
---@return boolean running False once it has stopped.
---@return number due Seconds until the next step, at the latest.
function Engine:step(wait)
  check.value("wait", wait or 0, "number")
  return core.step(self.handle, wait or 0)
end

---Has every script file read again, at the next step or before the next `finalize`.
function Engine:reload()
  core.reload(self.handle)
end

---No attempt or step of the key starts until it is resumed.
---@type fun(self: finlua.Engine, key: string, reason?: string)
Engine.pause = method "pause"

---@type fun(self: finlua.Engine, key: string)
Engine.resume = method "resume"

---@class finlua.EnginePause
---@field by string
---@field reason string
---@field since number Seconds since 1970.
---@field brake boolean Whether the key's brake has tripped.

---@param key string
---@return finlua.EnginePause? pause Whether a person, this program or the key's brake has made it.
function Engine:paused(key)
  local it = native.decode(core.read_pause(self.handle, key))
  return it.paused and { by = it.by, reason = it.reason, since = it.atMs / 1000, brake = it.brake }
    or nil
end

---As `finlua approve`.
---@param key string
---@param obj table|string A deleted object, which is not changed.
---@param reason? string
---@return finlua.Object approved To be saved and finalized.
function Engine:approve(key, obj, reason)
  local text = core.approve(self.handle, key, text_of(obj), reason)
  return setmetatable(native.decode(text), native.object_metatable)
end

---The same for NAME or NAMESPACE/NAME in the cluster. It blocks until the approval is saved.
---@type fun(self: finlua.Engine, key: string, resource: string, name: string, reason?: string)
Engine.approve_stored = method "approve_stored"

function Engine:stop()
  core.stop(self.handle)
end

---Frees it now, and not when it is collected.
function Engine:close()
  core.close(self.handle)
end
Engine.__close = Engine.close

local engine = {}

local LEVELS = { debug = -1, info = 0, warn = 1, error = 2 }

-- The options that are fields of the C structs.
local FIELDS = {
  attempt_timeout = "seconds",
  audit = "text",
  dry_run = "boolean",
  follow_scripts = "boolean",
  leader_elect = "boolean",
  listen = "text",
  name = "text",
  once = "boolean",
  own_namespace = "text",
  script_cpu = "seconds",
  script_memory = "positive",
  scripts_from = "text",
  shard = "count",
  shard_count = "positive",
  timeout = "seconds",
}

local RULES = check.merged(check.merged(embedding.RULES, FIELDS), {
  allow_hosts = "table",
  log_level = { "debug", "info", "warn", "error" },
  namespaces = "table",
  on_log = "function",
  on_outcome = "function",
  secret_files = "table",
})

---@param options? finlua.EngineOptions
---@return finlua.Engine
function engine.new(options)
  local given = check.options(options, RULES)
  local fields = { log_level = LEVELS[given.log_level or "info"] }
  for name in pairs(FIELDS) do
    fields[name] = given[name]
  end
  local log = given.on_log and native.bridge(given.on_log)
  local outcome = given.on_outcome and native.bridge(given.on_outcome)
  local handle = core.new(log, outcome, fields)
  embedding.anchor(handle, log, outcome)
  embedding.configure(handle, given)
  for _, name in ipairs(check.list("namespaces", given.namespaces or {})) do
    expect(core.add_namespace(handle, name))
  end
  for _, pattern in ipairs(check.list("allow_hosts", given.allow_hosts or {})) do
    expect(core.allow_host(handle, pattern))
  end
  for name, path in pairs(given.secret_files or {}) do
    expect(core.set_file(handle, name, path))
  end
  expect(core.operate(handle, fields))
  return setmetatable({ handle = handle }, Engine)
end

return engine
