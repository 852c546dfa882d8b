local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local support = require "spec.support.init"
local uv = require "luv"

local K, eventually = Stage.KEY, support.eventually

-- A cleanup that fails and would not be tried again for an hour.
local STUCK = { body = 'error "stuck"', extra = "retry = { min = 3600 }" }

cluster.suite(describe, pending)("reloading", function()
  local stage

  local function start_stuck(kubeconfig)
    local engine = stage:launch(kubeconfig)
    stage:doom "a"
    engine:logs "attempt 1 failed"
    return engine
  end

  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  for how, save in pairs {
    ["in place"] = function(path, text)
      support.write(path, text)
    end,
    ["in place, with the same size and time"] = function(path, text)
      local before = uv.fs_stat(path)
      support.write(path, text .. (" "):rep(before.size - #text))
      uv.fs_utime(path, before.atime.sec, before.mtime.sec + before.mtime.nsec / 1e9)
    end,
    ["by renaming over it, among swap and backup files"] = function(path, text)
      support.write(path:gsub("main.lua", ".main.lua.swp"), "\0")
      uv.fs_symlink("nobody@nowhere", (path:gsub("main.lua", ".#main.lua")))
      os.rename(path, path .. "~")
      os.rename(support.write(path .. ".tmp", text), path)
    end,
    ["twice in one second"] = function(path, text, engine)
      support.write(path, support.read(path) .. "\n")
      engine:logs "attempt 2 failed"
      support.write(path, text)
    end,
    ["in two halves"] = function(path, text, engine)
      support.write(path, "")
      engine:logs "never calls finlua.register"
      support.write(path, text:sub(1, -10))
      engine:logs("the old version keeps serving", 2)
      support.write(path, text)
    end,
    ["by replacing its folder"] = function(path, text, engine)
      local folder = path:match "(.*)/"
      os.rename(folder, support.folder() .. "/old")
      engine:logs "its scripts keep serving"
      uv.fs_mkdir(folder, tonumber("700", 8))
      support.write(path, text)
    end,
  } do
    it("drains held objects when the fix is saved " .. how, function()
      local path = stage:save("main.lua", STUCK)
      local engine = start_stuck()
      save(path, stage:script { body = "return true" }, engine)
      stage:is_gone "a"
      support.lacks(engine:log(), "no owner")
    end)
  end

  it("follows a ConfigMap's ..data link, to a script's module too", function()
    local script = stage:script { body = 'return require("rule").verdict', extra = STUCK.extra }
    stage.folder = support.folder {
      ["..1/main.lua"] = script,
      ["..1/lib/rule.lua"] = "return { verdict = false }",
      ["..2/main.lua"] = script,
      ["..2/lib/rule.lua"] = "return { verdict = ",
      ["..3/main.lua"] = script,
      ["..3/lib/rule.lua"] = "return { verdict = true }",
    }
    local function link(target, name)
      uv.fs_symlink(target, stage.folder .. "/..tmp")
      os.rename(stage.folder .. "/..tmp", stage.folder .. "/" .. name)
    end
    link("..1", "..data")
    link("..data/main.lua", "main.lua")
    link("..data/lib", "lib")
    local engine = start_stuck()
    link("..2", "..data")
    engine:logs "lib/rule.lua:1: unexpected symbol near <eof> (the old version keeps serving)"
    link("..3", "..data")
    stage:is_gone "a"
  end)

  it("tries held objects again on SIGHUP", function()
    stage:save("main.lua", STUCK)
    local engine = start_stuck()
    engine:signal "sighup"
    engine:logs "attempt 2 failed"
  end)

  for why, text in pairs {
    ["main.lua:3: unexpected symbol"] = ")",
    ["main.lua:3: boom"] = 'error "boom"',
    ["main.lua:3: stopped: it ran for more than"] = "while true do end",
    ['main.lua:3: finalizer for key "example.com/other" already registered'] = 'require("finlua").register("example.com/other", { resource = "cm", all = true, finalize = print })',
  } do
    it("keeps the old version, and says once: " .. why, function()
      local other = { key = "example.com/other", select = 'selector = "other"' }
      stage:save("other.lua", other)
      local engine = stage:start()
      stage:save("main.lua", stage:script({ body = "return false" }) .. text)
      engine:logs(why)
      other.extra = "timeout = 9"
      stage:save("other.lua", other)
      engine:logs("reloaded " .. stage.folder .. "/other.lua")
      stage:doom "a"
      stage:is_gone "a"
      assert.equal(1, support.count(engine:log(), why))
    end)
  end

  it("moves a key to another file in one change, and not while that file is broken", function()
    local keeper = stage:script { key = "example.com/keeper", select = 'selector = "none"' }
    stage:save("main.lua", keeper .. stage:script(STUCK))
    local engine = start_stuck()
    stage:save("a.lua", stage:script() .. ")")
    stage:save("main.lua", keeper)
    engine:logs "which does not load"
    stage:catch_up()
    stage:save "a.lua"
    stage:is_gone "a"
    support.lacks(engine:log(), "no owner")
  end)

  for how, text in pairs {
    ["in a comment"] = '-- was finlua.register("$KEY", {\n--[[ local key = "$KEY" ]]\n)',
    ["in after"] = 'finlua.register("example.com/b", { after = { "$KEY" } }))',
    ["in a test of the object"] = 'return obj:has_finalizer "$KEY" or key == "$KEY" )',
  } do
    it("lets a deleted script go, although a broken one quotes its key " .. how, function()
      stage:save("main.lua", STUCK)
      local engine = start_stuck()
      stage:save("broken.lua", support.fill(text, { KEY = K }))
      engine:logs "(not loaded)"
      os.remove(stage.folder .. "/main.lua")
      engine:logs "the key has no owner"
      support.lacks(engine:log(), "moves to")
    end)
  end

  for how, text in pairs {
    ["through a variable"] = "local url = 'a--b' local KEY <const> = '$KEY' )",
    ["as an alias"] = 'finlua.register("example.com/b", { aliases = { "old", "$KEY" } }))',
  } do
    it("keeps a key with its old file while a broken one claims it " .. how, function()
      stage:save("main.lua", STUCK)
      local engine = start_stuck()
      stage:save("broken.lua", support.fill(text, { KEY = K }))
      os.remove(stage.folder .. "/main.lua")
      engine:logs "which does not load"
      support.lacks(engine:log(), "no owner")
    end)
  end

  it("does not let a running attempt release a key that became its alias meanwhile", function()
    local B = "example.com/b"
    local function script(options)
      options.body = options.body or 'http.delete(finlua.config.url .. "/new") return true'
      return stage:script(options)
    end
    stage.service:hold()
    local engine =
      stage:start(script(STUCK) .. script { key = B, body = Stage.CALL .. "return true" })
    stage:doom("a", { K, B })
    engine:logs "attempt 1 failed"
    stage.service:request(1)
    stage:save("main.lua", script { key = B, extra = ("aliases = { %q }"):format(K) })
    engine:logs "reloaded"
    stage.service.requests[1]:reply(204)
    assert.equal("/new", stage.service:request(2).path)
    assert.same({ K }, stage:keys "a")
    stage.service.requests[2]:reply(204)
    stage:is_gone "a"
  end)

  it("does not start a renamed key beside its running attempt", function()
    stage.service:hold()
    local engine = stage:start(Stage.PATIENT)
    stage:doom "a"
    stage.service:request(1)
    stage:save("main.lua", { key = "example.com/b", extra = ("aliases = { %q }"):format(K) })
    engine:logs "waiting: an attempt under an earlier name is still running"
    assert.equal(1, #stage.service.requests)
    stage.service:answer(204)
    stage.service.requests[1]:reply(204)
    stage:is_gone "a"
  end)

  it("lets a running attempt finish on its own version", function()
    stage.service:hold()
    local engine = stage:start { body = Stage.CALL .. 'print "old version" return true' }
    stage:doom "a"
    stage.service:request(1)
    stage:save("main.lua", { body = 'error "new version"' })
    engine:logs "reloaded"
    stage.service.requests[1]:reply(204)
    engine:logs "old version"
    stage:is_gone "a"
    support.lacks(engine:log(), "new version")
  end)

  it("applies a new selection to what exists, and restarts no other watch", function()
    local proxy = cluster.proxy()
    local secrets = cluster.admin.resource("secrets"):namespace(stage.namespace)
    secrets:create { metadata = { name = "s", labels = { b = "" } } }
    stage:create("a", nil, { metadata = { labels = { a = "" } } })
    stage:create("b", nil, { metadata = { labels = { b = "" } } })
    stage:create("c", nil, { metadata = {}, data = { c = "" } })
    local engine = stage:start(
      { select = 'selector = "a"', extra = 'namespaces = { "elsewhere" }' },
      proxy.kubeconfig
    )
    for name, select in pairs { a = 'selector = "a"', c = "when = function(o) return o.data end" } do
      stage:save("main.lua", { select = select })
      stage:has_keys(name, { K })
    end
    stage:save("main.lua", { select = 'selector = "b"' })
    engine:logs "/b: key added"
    engine:logs("watching", 4)

    local lists, watch = #proxy.lists(), proxy.watches()[#proxy.watches()]
    stage:save(
      "main.lua",
      (
        stage
          :script({ select = 'selector = "b"', body = "return true" })
          :gsub('"configmaps"', '{ "configmaps", "secrets" }')
      )
    )
    engine:logs "/s: key added"
    assert.same({ lists + 1, false }, { #proxy.lists(), watch:is_abandoned() })
  end)

  it("releases nothing when a script is removed, and takes the key up when it is back", function()
    stage:save("other.lua", { key = "example.com/other" })
    local engine = stage:start()
    os.remove(stage.folder .. "/main.lua")
    engine:logs("[" .. K .. "] the key has no owner")
    stage:doom("a", { K }, { metadata = {} })
    stage:catch_up "example.com/other"
    assert.same({ { K }, 0 }, { stage:keys "a", #stage.service.requests })
    stage:save "back.lua"
    stage:is_gone "a"
  end)

  it("says which resource a key has left, and nothing when only its name changes", function()
    local engine = stage:start()
    stage:save("main.lua", { resource = "cm" })
    engine:logs "reloaded"
    stage:catch_up()
    support.lacks(engine:log(), "no owner")
    stage:save("main.lua", { resource = "secrets" })
    engine:logs "the key has no owner on configmaps"
  end)

  it("keeps a module that is required late with its version", function()
    uv.fs_mkdir(stage.folder .. "/lib", tonumber("700", 8))
    stage:save("lib/late.lua", "return true")
    local engine = stage:start { body = 'return require "late"' }
    stage:save("lib/late.lua", "return return")
    engine:logs "the old version keeps serving"
    stage:doom "a"
    stage:is_gone "a"
  end)

  it("warns where -n or namespaces does not do what it seems to", function()
    stage:save("a.lua", { key = "example.com/a", resource = "nodes", select = 'selector = "no"' })
    local engine = stage:start { extra = 'namespaces = { "elsewhere" }' }
    engine:logs "nodes are not in a namespace, so -n does not narrow them"
    engine:logs("objects in " .. stage.namespace .. " get the key only if")
  end)

  it(
    "loses no cleanup in 1,000 reloads, one in ten broken, during a stream of deletions #long",
    function()
      local engine, seen, read = stage:start(), { good = 0, broken = 0 }, 0
      for i = 1, 1000 do
        local text = stage:script {
          body = ("time.sleep(0.02) -- version %d\n"):format(i) .. Stage.CALL .. "return true",
        }
        local kind = i % 10 == 0 and "broken" or "good"
        os.rename(
          stage:save("next.tmp", kind == "broken" and text .. ")" or text),
          stage.folder .. "/main.lua"
        )
        engine:signal "sighup"
        stage:doom("a" .. i)
        eventually(function()
          local _, last =
            engine:log():find(kind == "broken" and "keeps serving" or "reloaded", read + 1, true)
          read = last or read
          return last
        end)
        seen[kind] = seen[kind] + 1
      end
      engine:logs("key released", 1000)
      engine.stop()
      local cleaned = {}
      for _, request in ipairs(stage.service.requests) do
        cleaned[tonumber(request.path:match "%d+")] = true
      end
      assert.same(
        { { good = 900, broken = 100 }, 1000, 1000, {} },
        { seen, #cleaned, #stage.service.requests, stage.objects:list() }
      )
    end
  )
end)
