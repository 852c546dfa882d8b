-- ./dev test bench/features_spec.lua: the program's CPU for each feature, on some objects and on 100 times
-- as many. Work that grows in proportion has a ratio of 100 at most.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, FEW, MANY = Stage.KEY, 20, 2000
local figures = {}

local function note(work, count, cpu)
  figures[work] = figures[work] or cpu
  if count == MANY then
    local text = "%-32s %d: %6.3f s  %d: %6.3f s  ratio %5.1f  each further: %4.0f us"
    local few = figures[work]
    print(text:format(work, FEW, few, MANY, cpu, cpu / few, 1e6 * (cpu - few) / (MANY - FEW)))
  end
end

local function time(work, count, args)
  local result = support.run("python3", { "bench/measure.py", support.program, table.unpack(args) })
  assert.equal(0, result.status, result.stderr:sub(-2000))
  note(work, count, json.decode(result.stdout).cpu)
end

local INVENTORY = [[inventory = function()
  local all = {}
  for i = 1, %d do
    all[i] = { apiVersion = "v1", kind = "ConfigMap", metadata = { name = "o" .. i, namespace = %q } }
  end
  return all
end]]
local DESELECT = 'on_deselect = "finalize", brake = { max = 100000, per = 60 }'

describe("offline", function()
  after_each(support.cleanup)

  it("trials and manifests", function()
    for _, count in ipairs { FEW, MANY } do
      local objects = {}
      for i = 1, count do
        objects[i] = ("{ apiVersion: v1, kind: ConfigMap, metadata: { name: o%d, labels: { a: b } } }"):format(
          i
        )
      end
      local file = support.file("o.yaml", table.concat(objects, "\n---\n"))
      local function script(extra)
        local options =
          { resource = "cm", select = 'selector = "a=b"', body = "return true", extra = extra }
        return support.file("s.lua", Stage.script({}, options))
      end
      local function try(work, extra, ...)
        time("try: " .. work, count, { "try", script(extra), "-f", file, ... })
      end
      try "a deletion"
      try("soft delete", "soft_delete = 3600")
      try("restore", "soft_delete = 3600", "--restore")
      try("adopt", nil, "--copy", "--adopt")
      try("deselection", DESELECT, "--deselect")
      try("sweep", INVENTORY:format(count, "gone"), "--sweep")

      local args = { "manifests", script(), "--image=finlua", "--own-namespace=home" }
      for i = 1, count / 10 do
        args[#args + 1] = "--namespace=n" .. i
      end
      time("manifests, a tenth as many -n", count, args)
    end
  end)
end)

cluster.suite(describe, pending)("on a server", function()
  after_each(support.cleanup)

  it("engines and commands", function()
    for _, count in ipairs { FEW, MANY } do
      local stage, home = Stage.new(), cluster.namespace()
      local function command(work, ...)
        local args =
          { "--kubeconfig", cluster.kubeconfig, "-n", stage.namespace, "--own-namespace", home }
        time(work, count, table.move(args, 1, #args, select("#", ...) + 1, { ... }))
      end
      local function each(act)
        for i = 1, count do
          act("o" .. i, i)
        end
      end
      local engine
      local function start(extra)
        engine = stage:start(
          { extra = extra, body = "return true" },
          nil,
          "--own-namespace",
          home,
          "--name=e"
        )
      end
      local function serve(work, act, line)
        local function cpu()
          return support.read(("/proc/%d/schedstat"):format(engine.pid)):match "%d+" / 1e9
        end
        local before = cpu()
        each(act)
        engine:logs(line, count, 300)
        note(work, count, cpu() - before)
      end

      each(function(name, i)
        local id = { ["id.finlua/ConfigMap"] = ("%08x-0000-4000-8000-%012x"):format(count, i) }
        local metadata =
          { name = name, labels = { managed = "yes" }, finalizers = { K }, annotations = id }
        stage.objects:create { metadata = metadata, data = { text = ("x"):rep(1000) } }
      end)
      start("soft_delete = 3600, " .. INVENTORY:format(count, stage.namespace))
      command("adopt", "adopt", "--yes")
      command("inventory", "sweep", stage.folder)
      command("plan", "plan", "namespace/" .. stage.namespace)
      serve("run: soft delete", function(name)
        stage.objects:delete(name)
      end, "saved as a tombstone")
      command("restore", "restore", "--yes")
      engine.stop()

      start(DESELECT)
      support.eventually(function()
        Stage.pass(0.5)
        for obj in stage.objects:each() do
          if not json.encode(obj:get_annotations()):find "selection.finlua" then
            return false
          end
        end
        return true
      end, 300)
      serve("run: deselection", function(name)
        stage.objects:patch(name, { metadata = { labels = json.null } })
      end, "key released")
      engine.stop()
    end
  end)
end)
