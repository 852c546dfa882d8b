-- Quotes, line breaks, escape codes and bad UTF-8 stay text, wherever they are shown or sent.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local http = require "finlua.http"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, contains, eventually = Stage.KEY, support.contains, support.eventually

-- A Role's name may hold all but / and %.
local ODD = "a\"'\\ ?#&=,+\r\n---\n\27[2J\xC2\x9B\xE2\x80\xA8\xE2\x80\xAEé"
local SHOWN = [[a"'\ ?#&=,+\r\n---\n\x1b[2J\xc2\x9b\xe2\x80\xa8\xe2\x80\xaeé]]
local FAIL = 'return nil, obj:get_name() .. "\\255"'

local function lines_of(text)
  assert.is_truthy(utf8.len(text))
  for _, pattern in ipairs { "[\0-\9\11-\31\127]", "\xC2[\x80-\x9F]", "\xE2\x80[\xA8-\xAE]" } do
    assert.is_nil(text:find(pattern), text)
  end
  local lines = {}
  for line in text:gmatch "([^\n]*)\n" do
    lines[#lines + 1] = line
  end
  return lines
end

cluster.suite(describe, pending)("odd text", function()
  local stage

  before_each(function()
    stage = Stage.new "roles"
  end)
  after_each(support.cleanup)

  it("in a name and an error breaks no URL, log line, Event or report", function()
    stage:create("a", { K }) -- where a URL that was cut short would lead
    stage:doom(ODD)
    local engine = stage:start { extra = "retry = { min = 600 }", body = FAIL }
    local events = cluster.admin.resource("events"):namespace(stage.namespace)
    local event = eventually(function()
      return stage.objects:get(ODD):get_annotations()["finlua." .. K] and events:list()[1]
    end)
    assert.same({ ODD, K .. ": " .. SHOWN .. "\\xff" }, { event.involvedObject.name, event.message })
    engine.stop()
    for _, line in ipairs(lines_of(engine:log())) do
      assert.matches("^%d+%-%d+%-%d+T%S+ %l+ ", line)
    end
    contains(engine:log(), SHOWN .. ": attempt 1 failed: " .. SHOWN .. "\\xff")

    local rows = lines_of(stage:finlua({ "status", "roles/" .. ODD, "-o", "table" }).stdout)
    contains(lines_of(stage:finlua({ "status", "roles/" .. ODD }).stdout)[1], SHOWN)
    assert.equal(2, #rows)
    assert.equal(2, support.count(rows[2], SHOWN))
    local report = stage:finlua({ "status", stage.folder, "-o", "json" }).stdout
    local entry = json.decode(table.concat(lines_of(report))).objects[1]
    assert.same({ ODD, ODD .. utf8.char(0xFFFD) }, { entry.name, entry.finalizers[1].message })
    assert.equal(3, #lines_of(stage:finlua({ "retire", K, "roles" }).stdout))
    assert.equal(1, #lines_of(stage:finlua({ "status", "roles/\255" .. ODD }).stderr))

    stage:save("main.lua", { body = 'print(obj:get_name() .. "\\0\\255") return true' })
    local printed = {}
    for _, line in
      ipairs(lines_of(stage:finlua({ "run", stage.folder, "--once", "--log-format=json" }).stderr))
    do
      local record = json.decode(line)
      printed[record.message] = record.object
    end
    assert.equal("Role " .. stage.namespace .. "/" .. SHOWN, printed[SHOWN .. "\\x00\\xff"])
    assert.same({ { K } }, { stage:keys "a", stage:keys(ODD) })
  end)

  it("in a field selector means the same to the server and in memory", function()
    stage:create "a"
    stage:create(ODD)
    local cases = {
      ["metadata.name=" .. ODD:gsub("[\\,=]", "\\%0")] = ODD,
      [",metadata.name=a,,metadata.name!=b,"] = "a",
      ["metadata.name=a=b"] = "refused 400",
      ["metadata.name=\\a"] = "refused 400",
      ["metadata.name=a\\"] = "refused 400",
    }
    local memory = support
      .harness(support.register("a", "", "return true")).kube
      .resource("roles")
      :namespace "default"
    memory:create { metadata = { name = "a" } }
    memory:create { metadata = { name = ODD } }
    for selector, wanted in pairs(cases) do
      for _, client in ipairs { stage.objects, memory } do
        local ok, found = pcall(client.list, client, { field_selector = selector })
        assert.equal(
          wanted,
          ok and #found == 1 and found[1]:get_name() or "refused " .. tostring(found.code)
        )
      end
    end
  end)

  it("in a key, a resource or a file's name reaches no metric", function()
    local engine = stage:start(nil, nil, "--listen", "127.0.0.1:0")
    stage:save("key.lua", { key = [[example.com/a\"} 1\n]] })
    stage:save(ODD .. ".lua", { key = "example.com/odd", resource = [[a\"} 1\n\0]] })
    engine:signal "sighup"
    engine:logs "the name must be 1 to 63"
    engine:logs "is not a resource name"
    lines_of(engine:log())
    local url = "http://127.0.0.1:" .. engine:log():match "listening on port (%d+)"
    local metrics = http.get(url .. "/metrics", { proxy = "" }).body
    for _, line in ipairs(lines_of(metrics)) do
      assert.is_truthy(
        line:find "^# "
          or line:gsub("\\.", ""):gsub('%l+="[^"]*",?', ""):find "^finlua_[%l_]+{?}? [%d.]+$",
        line
      )
    end
    contains(metrics, "\nfinlua_scripts_refused 2\n")
  end)

  it("in a script or a setting comes back from the manifests as it went in", function()
    local scripts =
      { ["plain.lua"] = " \n--[[\n---\n# a: b\n]]\n\n", ["odd.lua"] = "--[==[" .. ODD .. "]==]" }
    for name, text in pairs(scripts) do
      scripts[name] = text .. stage:script { key = "example.com/" .. name }
      stage:save(name, scripts[name])
    end
    local args = { "manifests", stage.folder, "--image", "no", "--set", "a=" .. ODD }
    local printed = support.finlua(args)
    assert.equal(0, printed.status, printed.stderr)
    local by_kind = {}
    local read = cluster.kubectl(
      { "label", "--local", "-f", "-", "a=b", "-o", "json" },
      { stdin = printed.stdout }
    )
    for text in read:gmatch "{\n.-\n}\n" do
      local obj = json.decode(text)
      by_kind[obj.kind] = obj
    end
    local container = by_kind.Deployment.spec.template.spec.containers[1]
    assert.same(scripts, by_kind.ConfigMap.data)
    assert.same({ "no", "--set=a=" .. ODD }, { container.image, container.args[3] })

    args[#args] = "a=\255"
    local refused = support.finlua(args)
    assert.same({ 2, "" }, { refused.status, refused.stdout })
    contains(refused.stderr, "--set a=\\xff is not UTF-8")
  end)

  it("in a record does not hold up finlua status", function()
    local annotations = { ["finlua.a.io/b"] = ('"aliases":['):rep(23000) }
    stage:doom("a", nil, { metadata = { annotations = annotations } })
    local shown = support.run("sh", {
      "-c",
      'ulimit -t 5 && exec "$@"',
      "sh",
      support.program,
      "status",
      "roles/a",
      "--kubeconfig",
      cluster.kubeconfig,
      "-n",
      stage.namespace,
    })
    assert.equal(0, shown.status, shown.stderr)
    contains(shown.stdout, K)
  end)
end)
