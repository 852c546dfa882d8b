-- The commands that take many objects send their requests side by side, and keep their guards.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, COUNT = Stage.KEY, 20

cluster.suite(describe, pending)("a command on many objects", function()
  local stage, proxy, names

  -- The server gets no request of that method on an object until each object has one waiting.
  -- `meanwhile` is called then, the first time.
  local function gather(method, meanwhile)
    local waiting, is_over = {}, false
    function proxy.intercept(request)
      if is_over or request.method ~= method or not request.path:find "/configmaps/o%d+$" then
        return false
      end
      waiting[#waiting + 1] = request
      is_over = #waiting == COUNT
      if is_over and meanwhile then
        meanwhile()
      end
      for i = is_over and COUNT or 0, 1, -1 do
        proxy.forward(waiting[i])
      end
      return true
    end
  end

  local function succeeds(...)
    local result = stage:finlua({ ... }, proxy.kubeconfig)
    assert.equal(0, result.status, result.stderr)
    return result
  end

  local function delete_all()
    for _, name in ipairs(names) do
      stage.objects:delete(name)
    end
  end

  before_each(function()
    stage, proxy, names = Stage.new(), cluster.proxy(), {}
    for i = 1, COUNT do
      names[i] = ("o%02d"):format(i)
      stage:create(names[i], { K })
    end
  end)
  after_each(support.cleanup)

  it("reads and approves them at once, and reports them in the order given", function()
    local operands = {}
    for i, name in ipairs(names) do
      operands[COUNT + 1 - i] = "cm/" .. name
    end
    delete_all()
    for _, method in ipairs { "GET", "PATCH" } do
      gather(method)
      local report = json.decode(succeeds("approve", K, "-o", "json", table.unpack(operands)).stdout)
      for i, operand in ipairs(operands) do
        assert.equal(operand, "cm/" .. report.objects[i].name)
      end
    end
  end)

  it(
    "retires them at once, each after its mark, and spares a namesake that comes meanwhile",
    function()
      delete_all()
      gather("PATCH", function()
        stage:set_keys("o01", {})
        stage:create("o01", { K })
      end)
      succeeds("retire", K, "cm", "--yes")
      local left = stage.objects:list()
      assert.same({ 1, { K }, {} }, { #left, left[1]:get_finalizers(), Stage.annotations(left[1]) })
      local is_marked = {}
      for _, request in ipairs(proxy.patches()) do
        local is_release = request.body:find '"finalizers"' ~= nil
        assert.equal(is_release, is_marked[request.path] or false, request.body)
        is_marked[request.path] = true
      end
    end
  )

  it("uninstalls from them at once, but not from one that is deleted meanwhile", function()
    stage:save "main.lua"
    gather("PATCH", function()
      stage.objects:delete "o01"
    end)
    local result =
      stage:finlua({ "uninstall", stage.folder, "--yes", "--timeout=1" }, proxy.kubeconfig)
    support.contains(result.stderr, "still holds 1 deleted object")
    for i, name in ipairs(names) do
      assert.same(i == 1 and { K } or {}, stage:keys(name))
    end
  end)

  it("shows its progress on a terminal", function()
    function proxy.intercept(request)
      return request.method == "PATCH" and proxy.delay(request, 0.5)
    end
    delete_all()
    local line = ("%s retry %s cm -n %s --kubeconfig %s"):format(
      support.program,
      K,
      stage.namespace,
      proxy.kubeconfig
    )
    local shown = support.run("script", { "-qec", line, "/dev/null" }, { env = { TERM = "xterm" } })
    support.contains(shown.stdout, "... done with 1 object\r\27[K")
  end)

  it("stops at a refusal, and says which object had it", function()
    stage:save "main.lua"
    function proxy.intercept(request)
      if request.method == "PATCH" and request.path:find "/configmaps/o" then
        request:reply(403, cluster.status(403, "Forbidden"), cluster.JSON)
        return true
      end
    end
    local result = stage:finlua({ "uninstall", stage.folder, "--yes" }, proxy.kubeconfig)
    assert.equal(1, result.status)
    support.contains(result.stderr, "/o01 keeps " .. K)
  end)
end)
