-- For busted specs: the real engine, on a cluster in memory, with fake HTTP and a virtual clock.

---@type finlua.native
local native = ...
local Client = require "finlua.internal.client"
local Replies = require "finlua.internal.testing.replies"
local check = require "finlua.internal.check"
local embedding = require "finlua.internal.embedding"

local harness = assert(native.harness)

---@class finlua.TestOptions: finlua.HostOptions
---@field scripts string|string[] Each a script, a folder or builtin:NAME.

---@class finlua.TestOutcome: finlua.Outcome
---@field attempts integer

---@class finlua.Test
---@field kube finlua.Cluster The cluster in memory, which refuses the test nothing.
---@field requests finlua.Request[] Every HTTP request and call on a connection so far.
---@field logs finlua.LogLine[]
---@field audit table[] The lines that `--audit` would have written.
---@field package core userdata
---@field package scripts string[]
---@field package replies finlua.Replies
---@field package refusals table[]
---@field package outcomes table<string, table<string, finlua.TestOutcome>> By UID and key.
---@field package abandoned table<finlua.TestOutcome, boolean> By `give_up_after`.
---@field package time number
local Test = {}
Test.__index = Test

---Raises with the end of the log, which tends to say why.
---@param self finlua.Test
---@param format string
---@param ... any
---@return any never
local function fail(self, format, ...)
  local lines = { format:format(...) }
  for i = math.max(1, #self.logs - 19), #self.logs do
    local line = self.logs[i]
    local about = (line.key ~= "" and "[" .. line.key .. "] " or "")
      .. (line.object ~= "" and line.object .. ": " or "")
    lines[#lines + 1] = ("  %-5s %s%s"):format(line.level, about, line.message)
  end
  return check.raise("%s", table.concat(lines, "\n"))
end

---@type fun(self: finlua.Test)
local start_again

---@param self finlua.Test
---@param seconds number
---@param is_over? fun(): any Ends it early.
local function run(self, seconds, is_over)
  repeat
    local history, left, time, must_crash = harness.run(self.core, seconds)
    local requests = {}
    seconds, self.time = left, time
    for _, entry in ipairs(history) do
      local kind = entry.type
      entry.type = nil
      if kind == "outcome" then
        self.outcomes[entry.uid] = self.outcomes[entry.uid] or {}
        self.outcomes[entry.uid][entry.key] =
          { outcome = entry.outcome, message = entry.message, attempts = entry.attempts }
        self.abandoned[self.outcomes[entry.uid][entry.key]] = entry.abandoned or nil
      elseif kind == "audit" then
        table.insert(self.audit, native.decode(entry.line))
      else
        table.insert(kind == "log" and self.logs or requests, entry)
      end
    end
    for _, entry in ipairs(requests) do
      local id, request = entry.id, Replies.read_request(entry)
      table.insert(self.requests, request)
      local answer = self.replies:answer(request)
      harness.answer(
        self.core,
        id,
        answer
          or fail(
            self,
            "unexpected request: %s %s",
            request.callee or request.method,
            request.call or request.url
          )
      )
    end
    if must_crash then
      start_again(self)
    end
  until #requests == 0 and not must_crash or is_over and is_over()
end

---@param self finlua.Test
---@param ok boolean
---@param message string?
local function expect(self, ok, message)
  if not ok then
    run(self, 0)
    fail(self, "%s", message)
  end
end

---@param self finlua.Test
local function load_scripts(self)
  for _, path in ipairs(self.scripts) do
    expect(self, embedding.core.load(self.core, path))
  end
end

function start_again(self)
  harness.kill(self.core)
  load_scripts(self)
  expect(self, harness.start(self.core))
end

---@param self finlua.Test
---@param obj any
---@return finlua.Client
---@return finlua.Object
local function client_for(self, obj)
  check.value("the object", obj, "table")
  obj = native.object(obj)
  local gvk = obj:get_gvk()
  local client = self.kube.resource { group = gvk.group, version = gvk.version, resource = gvk.kind }
  return obj:get_namespace() == "" and client or client:namespace(obj:get_namespace()), obj
end

---Lets time pass: backoffs, waits, sleeps and delays. Without it the clock stands still.
---@param seconds? number
function Test:advance(seconds)
  if (seconds or 0) ~= 0 then
    check.value("the time to advance", seconds, "seconds")
  end
  expect(self, harness.start(self.core))
  run(self, seconds or 0)
end

---Seconds since 1970, on the virtual clock.
---@return number
function Test:now()
  run(self, 0)
  return self.time
end

---@param self finlua.Test
---@param name string
---@param text string
---@return finlua.Object ...
local function put(self, name, text)
  local objects = harness.put(self.core, name, text)
  if #objects == 0 then
    check.raise("%s holds no objects", name)
  end
  self:advance()
  for i, entry in ipairs(objects) do
    objects[i] = self:get(entry.object) or native.object(entry.object)
  end
  return table.unpack(objects)
end

---Creates objects as they are given, status and all, and lets the engine add its keys.
---@param manifest string|table YAML or JSON text, or one object.
---@return finlua.Object ...
function Test:create(manifest)
  return put(
    self,
    "the manifest",
    type(manifest) == "string" and manifest or native.encode(manifest)
  )
end

---The same, from a file.
---@param path string
---@return finlua.Object ...
function Test:load(path)
  local text, failure = native.read_text(path)
  return put(self, path, text or check.raise("%s", failure.message))
end

---The object as it is now, or nil if it is gone.
---@param obj table
---@return finlua.Object?
function Test:get(obj)
  self:advance()
  local client, wanted = client_for(self, obj)
  local now = client:get(wanted:get_name())
  return now and now:get_uid() == wanted:get_uid() and now or nil
end

---Deletes objects, and lets the engine go as far as it can without time passing.
---@param ... table
function Test:delete(...)
  self:advance()
  for i = 1, math.max(1, select("#", ...)) do
    local client, obj = client_for(self, (select(i, ...)))
    if not client:delete(obj) then
      fail(self, "%s %s does not exist", obj:get_kind(), obj:get_name())
    end
  end
  self:advance()
end

---Deletes a namespace in the worst order: all that is in it goes at once, before any cleanup can run.
---@param name string
function Test:delete_namespace(name)
  self:advance()
  harness.delete_namespace(self.core, name)
  self:advance()
end

---As `finlua pause`. The pause lasts through `restart`.
---@param key string
---@param reason? string
function Test:pause(key, reason)
  self:advance()
  expect(self, embedding.core.pause(self.core, key, reason))
  self:advance()
end

---As `finlua resume --yes`.
---@param key string
function Test:resume(key)
  self:advance()
  expect(self, embedding.core.resume(self.core, key))
  self:advance()
end

---As `finlua approve`.
---@param key string
---@param ... table Objects that are being deleted or are deselected, or that have a tombstone.
function Test:approve(key, ...)
  check.value("the key", key, "text")
  for i = 1, math.max(1, select("#", ...)) do
    local client, wanted = client_for(self, (select(i, ...)))
    local obj = self:get(wanted)
    local patch = obj and harness.approval(self.core, obj, key)
    if patch and next(patch.metadata.annotations) then
      client:patch(wanted:get_name(), patch)
    elseif not harness.approve_tombstone(self.core, wanted:get_uid(), key) then
      return fail(self, "%s is not being deleted and held by %s", check.label(wanted), key)
    end
  end
  self:advance()
end

---Lets time pass until the command has ended.
---@param self finlua.Test
---@return table? output
---@return string? problem
local function finish_command(self)
  while not harness.command_result(self.core) do
    run(self, 3600, function()
      return harness.command_result(self.core)
    end)
  end
  local output, problem = harness.command_result(self.core)
  self:advance()
  return output ~= "" and native.decode(assert(output)) or nil, problem
end

---@class finlua.SweepOptions
---@field from? string|table[] Manifests or an audit in place of the inventories: text, or a list such as `t.audit`.
---@field yes? boolean Cleans up after the orphans too. Time passes for their waits and retries.
---@field timeout? number

---As `finlua sweep -o json`. It raises if that prints nothing.
---@param options? finlua.SweepOptions
---@return { orphans: table[], namesakes: table[] }
function Test:sweep(options)
  local given = check.options(options, { from = "any", yes = "boolean", timeout = "seconds" })
  local from = given.from
  if type(from) == "table" then
    local lines = {}
    for i, document in ipairs(check.list("from", from)) do
      lines[i] = native.encode(document)
    end
    from = table.concat(lines, "\n")
  end
  self:advance()
  harness.sweep(self.core, from, given.yes, given.timeout)
  local output, problem = finish_command(self)
  return output or fail(self, "%s", problem)
end

---Creates the object again as a restore from a backup or a clone does: with its annotations and keys, and a
---new UID. So the result is a copy.
---@param obj table
---@param metadata? table What differs, such as its name.
---@return finlua.Object
function Test:copy(obj, metadata)
  local copy = (self:get(obj) or native.object(obj)):deep_copy()
  for _, field in ipairs { "uid", "resourceVersion", "creationTimestamp", "deletionTimestamp" } do
    copy.metadata[field] = nil
  end
  copy.metadata = check.merged(copy.metadata, metadata or {})
  return (self:create(copy))
end

---@param self finlua.Test
---@param name "restore"|"adopt"
---@param obj table
---@param option string?
local function undo(self, name, obj, option)
  self:advance()
  harness.undo(self.core, name, select(2, client_for(self, obj)):get_uid(), option)
  local _, problem = finish_command(self)
  expect(self, not problem, problem)
end

---As `finlua adopt --yes`.
---@param copy table
---@param options? { fresh: boolean? }
function Test:adopt(copy, options)
  undo(self, "adopt", copy, check.options(options, { fresh = "boolean" }).fresh and "fresh" or nil)
end

---As `finlua restore --yes`, for an object that has a tombstone or is held.
---@param obj table
---@param options? { onto_existing: boolean? }
---@return finlua.Object # what has its id now
function Test:restore(obj, options)
  local given = check.options(options, { onto_existing = "boolean" })
  undo(self, "restore", obj, given.onto_existing and "onto-existing" or nil)
  local client, old = client_for(self, obj)
  return client:get(old:get_name()) or fail(self, "%s is not back", check.label(old))
end

---@alias finlua.TestTombstone { key: string, kind: string, namespace: string?, name: string, uid: string, due: integer }

---The tombstones that there are. Each is `due` in seconds since 1970.
---@return finlua.TestTombstone[]
function Test:tombstones()
  self:advance()
  return harness.tombstones(self.core)
end

---Adds an answer to HTTP requests. A request that has none fails the test.
---@param reply finlua.Reply|integer
function Test:reply(reply)
  self.replies:add(reply)
end

---Makes the cluster refuse the engine and its scripts a resource, or one verb on it.
---@param rule { resource: finlua.Resource, verb: string?, code: integer? } The code is 403 unless given.
---@return fun() # lifts the refusal
function Test:refuse(rule)
  local verbs = { "get", "list", "watch", "create", "update", "patch", "delete", "deletecollection" }
  local own = check.options(rule, { resource = "any", verb = verbs, code = "positive" })
  check.required(own, "a refusal", "resource")
  self.kube.metadata(own.resource):list { limit = 1 } -- raises for a resource that is misspelt
  own.resource, own.code = native.resource_name(own.resource), own.code or 403
  table.insert(self.refusals, own)
  harness.refuse(self.core, self.refusals)
  return function()
    own.resource = nil
    harness.refuse(self.core, self.refusals)
  end
end

---Kills the engine and starts a new one, which remembers nothing.
function Test:restart()
  start_again(self)
  self:advance()
end

---How a key's last turn on the object ended. The key may be left out if only one has acted on it.
---@param obj table
---@param key? string
---@return finlua.TestOutcome
function Test:outcome(obj, key)
  self:advance()
  local _, own = client_for(self, obj)
  local by_key = self.outcomes[own:get_uid()] or {}
  local keys = check.sorted_keys(by_key)
  if not key and #keys > 1 then
    fail(self, "name one of the keys: %s", table.concat(keys, ", "))
  end
  return by_key[key or keys[1]] or { outcome = "skipped", message = "", attempts = 0 }
end

---@class finlua.Expected
---@field key? string
---@field message? string Plain text that the message holds.
---@field attempts? integer

---@param wanted string
---@return fun(self: finlua.Test, obj: table, expected: finlua.Expected?)
local function assertion(wanted)
  return function(self, obj, expected)
    expected = check.options(expected, { key = "text", message = "text", attempts = "count" })
    local got = self:outcome(obj, expected.key)
    if got.outcome ~= wanted and not (wanted == "released" and got.outcome == "retained") then
      fail(self, "expected the outcome %s, and it is %s: %s", wanted, got.outcome, got.message)
    elseif expected.message and not got.message:find(expected.message, 1, true) then
      fail(self, "expected %q in the message: %s", expected.message, got.message)
    elseif (expected.attempts or got.attempts) ~= got.attempts then
      fail(self, "expected %d attempts, and there were %d", expected.attempts, got.attempts)
    end
  end
end

Test.assert_added = assertion "added"
Test.assert_failed = assertion "failed"
Test.assert_released = assertion "released"
Test.assert_restored = assertion "restored"
Test.assert_retained = assertion "retained"
Test.assert_soft_deleted = assertion "soft_deleted"
Test.assert_skipped = assertion "skipped"
Test.assert_waiting = assertion "waiting"

---Fails if a script has made a request that its `uses` does not cover.
function Test:assert_covered()
  self:advance()
  local uncovered = harness.uncovered(self.core)
  for _, key in ipairs(check.sorted_keys(uncovered)) do
    check.raise("[%s] %s", key, table.concat(check.sorted_keys(uncovered[key]), "; "))
  end
end

local testing = {}

---Loads scripts into an engine of its own, with an empty cluster.
---@param options finlua.TestOptions
---@return finlua.Test
function testing.new(options)
  local given = check.options(options, check.merged(embedding.RULES, { scripts = "any" }))
  check.required(given, "testing.new", "scripts")
  local core = harness.new()
  local self = setmetatable({
    core = core,
    kube = Client.cluster(function()
      return core
    end),
    scripts = type(given.scripts) == "table" and check.list("scripts", given.scripts)
      or { given.scripts },
    replies = Replies.new(),
    refusals = {},
    requests = {},
    logs = {},
    audit = {},
    outcomes = {},
    abandoned = {},
    time = 0,
  }, Test)
  embedding.configure(core, given)
  load_scripts(self)
  return self
end

---@alias finlua.SetUp fun(): finlua.Test, table

---Deletes the object, and crashes at that point.
---@param set_up finlua.SetUp
---@param point integer
---@param seconds number
---@return finlua.Test
---@return table<string, finlua.TestOutcome> # the keys that were not released by their cleanup
local function run_with_crash(set_up, point, seconds)
  local t, obj = set_up()
  if getmetatable(t) ~= Test or type(obj) ~= "table" then
    check.raise "the function must return a new test and the object to delete"
  end
  harness.arm(t.core, point)
  t:delete(obj)
  t:advance(seconds)
  local now, held, saved = t:get(obj), {}, {}
  for _, tombstone in ipairs(t:tombstones()) do
    t:advance(math.max(0, tombstone.due - t:now()) + seconds)
  end
  for _, tombstone in ipairs(t:tombstones()) do
    saved[tombstone.key] = tombstone.uid == obj.metadata.uid or saved[tombstone.key]
  end
  for key, last in pairs(t.outcomes[native.object(obj):get_uid()] or fail(t, "no key has acted")) do
    local is_off = last.outcome == "released" or last.outcome == "retained"
    local stays = now and (now:has_finalizer(key) or point == 0 and not is_off)
    held[key] = (t.abandoned[last] or stays or saved[key]) and last or nil
  end
  return t, held
end

---Runs a cleanup once, and then again with a crash at each of its requests and writes in turn. It fails
---unless every run ends released and nothing is sent again that is not idempotent.
---@param set_up finlua.SetUp Makes a new test each time, with its replies and the object to delete.
---@param options? { may_repeat: string[]?, seconds: number? } Parts of requests, such as "/login", that do no harm when repeated; the time for each run, an hour.
---@return { request: string, crashes: integer, idempotent: boolean }[] # all that was sent again
function testing.assert_survives_crashes(set_up, options)
  check.value("the set-up", set_up, "function")
  local given = check.options(options, { may_repeat = "table", seconds = "seconds" })
  local repeated, calm, point, points = setmetatable({}, native.array_metatable), nil, 0, 0
  while point <= points do
    local t, held = run_with_crash(set_up, point, given.seconds or 3600)
    local last, count
    calm = calm or t
    repeated, last, count = harness.crashed(t.core, calm.core, repeated)
    local when = point == 0 and "with no crash" or "with a crash after " .. last
    for key, outcome in pairs(held) do
      fail(t, "%s, %s is not released: %s", when, key, outcome.message)
    end
    for _, row in ipairs(repeated) do
      local is_harmless = row.idempotent
      for _, part in ipairs(check.list("may_repeat", given.may_repeat or {})) do
        is_harmless = is_harmless or row.request:find(part, 1, true)
      end
      if not is_harmless then
        fail(t, "%s, %s is sent again, and is not idempotent", when, row.request)
      end
    end
    point, points = point + 1, point == 0 and count or points
  end
  return repeated
end

return testing
