-- on_deselect, on a real API server.
local Installation = require "spec.support.installation"
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, contains, eventually = Stage.KEY, support.contains, support.eventually
local FINALIZE = 'on_deselect = "finalize", brake = { max = 1000, per = 60 }'
local TYPO = { select = 'selector = "managed=yse"', extra = FINALIZE }

cluster.suite(describe, pending)("a deselection", function()
  local stage

  local function command(name, ...)
    local args = { name, ... }
    args[#args + 1] = "--own-namespace=" .. stage.namespace
    local result = stage:finlua(args)
    assert.equal(0, result.status, result.stderr)
    return result.stdout
  end

  -- The service and the proxy go on answering meanwhile.
  local function pass(seconds)
    local deadline = support.now() + seconds
    eventually(function()
      return support.now() > deadline
    end)
  end

  local function label(name, value)
    stage.objects:patch(name, { metadata = { labels = { managed = value or json.null } } })
  end

  -- Waits until that many objects have this text in that annotation of the key's.
  local function counts(wanted, prefix, text)
    eventually(function()
      local count = 0
      for _, obj in ipairs(stage.objects:list()) do
        count = count + ((obj:get_annotations()[prefix .. K] or ""):find(text, 1, true) and 1 or 0)
      end
      return count == wanted
    end, 120)
  end

  local function are(wanted, state)
    counts(wanted, "selection.finlua.", ('"state":"%s"'):format(state))
  end

  local function are_under(wanted, hold)
    counts(wanted, "finlua.", ('"hold":"%s"'):format(hold))
  end

  before_each(function()
    stage = Stage.new()
  end)
  after_each(support.cleanup)

  it(
    "cleans up after 500 Services through five kills, and a typo in the selector after none",
    function()
      stage = Stage.new "services"
      local records, cleaned = {}, 0
      stage.service:answer(function(request)
        local name = request.path:sub(2)
        records[name], cleaned = nil, cleaned + (records[name] and 1 or 0)
        request:reply(204)
      end)
      local body = "time.sleep(math.random() / 5) " .. Stage.CALL .. "return true"
      local engine = stage:start { extra = FINALIZE, body = body }
      for i = 1, 550 do
        records["s" .. i] = true
        stage:create("s" .. i, nil, { spec = { type = "ExternalName", externalName = "a.test" } })
      end
      are(550, "selected")
      for round = 0, 4 do
        for i = 1, 100 do
          label("s" .. 100 * round + i)
        end
        eventually(function()
          return cleaned > 100 * round
        end, 60)
        engine.kill()
        engine = stage:launch()
      end
      are(500, "released")
      assert.same({ 500, 550 }, { cleaned, #stage.objects:list() })
      assert.same({ {}, { K } }, { stage:keys "s500", stage:keys "s501" })

      local calls = #stage.service.requests
      stage:save("main.lua", TYPO)
      engine:logs "its selection has changed"
      are_under(50, "pause")
      engine.kill()
      stage:launch():logs "waiting: the key is paused"
      contains(command("resume", K), "no; deselected")
      stage:save("main.lua", { extra = FINALIZE })
      are(50, "selected")
      command("resume", K, "--yes")
      label "s501"
      are(501, "released")
      assert.same({ 501, calls + 1 }, { cleaned, #stage.service.requests })
    end
  )

  for what, edit in pairs {
    selector = TYPO,
    namespaces = { extra = FINALIZE .. ', namespaces = { "typo" }' },
    when = { select = "when = function() return false end", extra = FINALIZE },
    release = { select = TYPO.select, extra = 'on_deselect = "release"' },
  } do
    it("pauses the key after an edit across a restart, until a resume: " .. what, function()
      local engine = stage:start { extra = FINALIZE }
      stage:create "a"
      are(1, "selected")
      engine.kill()
      stage:start(edit)
      are_under(1, "pause")
      assert.same({ 0, { K } }, { #stage.service.requests, stage:keys "a" })
      command("resume", K, "--yes")
      stage:has_keys("a", {})
      assert.equal(what == "release" and 0 or 1, #stage.service.requests)
    end)
  end

  it("pauses the key when a setting of its when has changed", function()
    local when = "when = function(obj) return obj:get_labels().managed == finlua.config.word end"
    local engine = stage:start({ select = when, extra = FINALIZE }, nil, "--set=word=yes")
    stage:create "a"
    are(1, "selected")
    engine.kill()
    stage:launch(nil, "--set=word=yse")
    are_under(1, "pause")
    assert.equal(0, #stage.service.requests)
  end)

  it("is shown, approved, retried and retired by the commands", function()
    local slow = FINALIZE .. ", approval = true, retry = { min = 600 }"
    local engine = stage:start { extra = slow }
    stage:create "a"
    stage:create "b"
    are(2, "selected")
    label "a"
    label "b"
    are_under(2, "approval")
    for _, shown in ipairs { command "status", command("status", "configmap/a") } do
      contains(shown, "deselected")
      contains(shown, "it needs an approval")
      support.lacks(shown, "finlua restore")
    end

    contains(stage:finlua({ "plan", "configmap/a" }).stdout, "it left the key's selection")

    stage.service:answer(500)
    command("approve", K, "configmap/a")
    engine:logs "attempt 1 failed"
    counts(1, "finlua.", '"outcome":"failed"')
    contains(stage:finlua({ "plan", "configmap/a" }).stdout, "its cleanup has begun")
    stage.service:answer(204)
    command("retry", K, "configmap/a")
    stage:has_keys("a", {})
    command("retire", K, "configmap/b", "--yes")
    engine:logs "finlua retire has taken the key"
  end)

  it("leaves no record once the key goes back to keep", function()
    local engine = stage:start { extra = FINALIZE .. ", approval = true" }
    stage:create "a"
    are(1, "selected")
    label "a"
    are_under(1, "approval")
    engine.kill()
    stage:start {}
    eventually(function()
      return not next(Stage.annotations(stage.objects:get "a"))
    end)
    assert.same({ K }, stage:keys "a")
  end)

  it("keeps a record of its release only while the object has no other key of ours", function()
    stage:save("other.lua", { key = "example.com/other", select = 'selector = "managed=other"' })
    stage:start { extra = FINALIZE }
    stage:create "a"
    are(1, "selected")
    label "a"
    are(1, "released")
    label("a", "other")
    stage:has_keys("a", { "example.com/other" })
    are(0, "released")
  end)

  it("takes no resume from before a restart for a later typo, but keeps a delay", function()
    local typo = { select = TYPO.select, extra = FINALIZE .. ", delay = 600" }
    local engine = stage:start { extra = FINALIZE }
    stage:create "a"
    are(1, "selected")
    stage:save("main.lua", typo)
    are_under(1, "pause")
    engine.kill()
    command("resume", K, "--yes")
    engine = stage:launch()
    engine:logs "its selection has changed"
    command("resume", K, "--yes")
    are_under(1, "delay")
    engine.kill()
    engine = stage:launch()
    engine:logs "the key has a delay"
    support.lacks(command "status", "paused")
  end)

  for what, refuses in pairs { ["can be written"] = false, ["is refused meanwhile"] = true } do
    it("counts a delay afresh after each flap of the label, when the record " .. what, function()
      local proxy, is_flapping = cluster.proxy(), false
      local engine = stage:start({ extra = FINALIZE .. ", delay = 3" }, proxy.kubeconfig)
      stage:create "a"
      are(1, "selected")
      function proxy.intercept(request)
        return is_flapping
          and request.body:find '\\"state\\":\\"d?e?selected'
          and (request:reply(500) or true)
      end
      for _ = 1, 8 do
        label "a"
        pass(0.5)
        is_flapping = refuses
        label("a", "yes")
        pass(0.3)
      end
      label "a"
      is_flapping = false
      pass(1.5)
      assert.equal(0, #stage.service.requests)
      support.lacks(engine:log(), "somebody keeps removing")
      are(1, "released")
      assert.equal(1, #stage.service.requests)
    end)
  end

  it("cleans up under release if the label goes only after the deletion", function()
    stage:start { extra = 'on_deselect = "release", delay = 2' }
    stage:create "a"
    are(1, "selected")
    stage.objects:delete "a"
    are_under(1, "delay")
    label "a"
    stage:is_gone "a"
    assert.equal(1, #stage.service.requests)
  end)

  it("keeps uninstall waiting, as a deletion does", function()
    stage:start { extra = FINALIZE .. ", approval = true" }
    stage:create "a"
    are(1, "selected")
    label "a"
    are_under(1, "approval")
    local result = stage:finlua {
      "uninstall",
      stage.folder,
      "--yes",
      "--timeout=2",
      "--own-namespace=" .. stage.namespace,
    }
    assert.same({ 1, { K } }, { result.status, stage:keys "a" })
    contains(result.stderr, stage.namespace .. "/a; see finlua status")
  end)

  it("reports a replace that drops the label and the key together as lost", function()
    local engine = stage:start { extra = FINALIZE }
    stage:create "a"
    stage:create "moved"
    are(2, "selected")
    stage:set_keys("moved", {})
    stage.objects:update { metadata = { name = "a" } }
    engine:logs "/a: the cleanup is lost: one write has taken the key off and deselected it"
    assert.same({ 0, 1 }, { #stage.service.requests, support.count(engine:log(), "is lost") })
  end)

  it("keeps the data of an object that is deleted before release could take its key", function()
    local engine = stage:start { extra = 'on_deselect = "release"' }
    for _, name in ipairs { "seen", "unseen", "selected" } do
      stage:create(name)
    end
    are(3, "selected")
    command("pause", K)
    label "seen"
    are(1, "deselected")
    contains(command("resume", K), "so it only loses the key")
    contains(command "status", "which live and are no longer selected")
    contains(command "status", "mend the script")
    engine.kill()
    label "unseen"
    stage.objects:delete_collection { all = true }
    command("resume", K, "--yes")
    stage:launch()
    stage:is_empty()
    assert.same({ 1, "/selected" }, { #stage.service.requests, stage.service.requests[1].path })
  end)

  cluster.since(30, it, pending)("leaves an object guarded that is selected again", function()
    stage = Stage.new(cluster.crd())
    stage:save("main.lua", { extra = FINALIZE })
    local installed = Installation.new(stage)
    installed:arm()
    local engine = installed:launch()
    are(1, "selected")
    label "keyless"
    are(1, "released")
    engine.kill()
    assert.is_nil(Installation.refusal(stage.objects, "keyless"))
    label("keyless", "yes")
    contains(Installation.refusal(stage.objects, "keyless"), "has yet to add")
  end)
end)
