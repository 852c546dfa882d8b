-- The commands that take many objects send their requests side by side, and keep their guards.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, COUNT, eventually = Stage.KEY, 20, support.eventually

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

  describe("restores them", function()
    local home

    local function start(extra)
      home = cluster.namespace()
      return stage:start({ extra = extra }, nil, "--own-namespace", home)
    end

    local function count(method, path)
      return #proxy:matching(function(request)
        return request.method == method and request.path:find(path)
      end)
    end

    local function restore()
      return stage:finlua({ "restore", "--yes", "--own-namespace", home }, proxy.kubeconfig)
    end

    local function is_release(request)
      return request.method == "PATCH"
        and request.body:find "finalizers"
        and request.path:match "o%d+$"
    end

    local function hold_all()
      local engine = start "delay = 3600"
      delete_all()
      eventually(function()
        return support.count(json.encode(stage.objects:list()), "the key has a delay") == COUNT
      end)
      engine.stop()
    end

    local function edit(name, text)
      stage.objects:patch(name, { metadata = { labels = { text = text } }, data = { text = text } })
    end

    local function is_back(name, text)
      local obj = stage.objects:get(name)
      assert.same({ false, text, text }, { obj:is_deleting(), obj:get_labels().text, obj.data.text })
    end

    it("from lists, and with one release each", function()
      hold_all()
      edit("o01", "kept")
      assert.equal(0, restore().status)
      assert.same({ 0, 2 * COUNT }, { count("GET", "/o%d+$"), count("PATCH", "/o%d+$") })
      is_back("o01", "kept")
    end)

    it("with what is written between their saving and their release", function()
      hold_all()
      local edits = {}
      function proxy.intercept(request)
        local name = is_release(request)
        if name and (edits[name] or 0) < 2 then
          edits[name] = (edits[name] or 0) + 1
          edit(name, "edit" .. edits[name])
        end
      end
      assert.equal(0, restore().status)
      for _, name in ipairs(names) do
        is_back(name, "edit2")
      end
    end)

    it("but not one that keeps changing, until a later run has saved its last state", function()
      hold_all()
      local edits = 0
      function proxy.intercept(request)
        if is_release(request) == "o01" then
          edits = edits + 1
          edit("o01", "edit" .. edits)
        end
      end
      local result = restore()
      support.contains(result.stdout, "somebody keeps changing it")
      assert.same({ 1, { K } }, { result.status, stage:keys "o01" })
      proxy.intercept = nil
      edit("o01", "last")
      assert.equal(0, restore().status)
      is_back("o01", "last")
    end)

    it("but takes no key off a namesake, and waits for a finalizer that has come since", function()
      start "delay = 3600"
      delete_all()
      eventually(function()
        return support.count(json.encode(stage.objects:list()), "the key has a delay") == COUNT
      end)
      local namesake, is_orphaning
      function proxy.intercept(request)
        local is_whole = not (request.headers.accept or ""):find "Metadata"
        if request.query.limit and request.path:find "/configmaps$" and is_whole then
          request:reply(403, cluster.status(403, "Forbidden"), cluster.JSON) -- so each is read alone
          return true
        elseif is_release(request) == "o01" and not namesake then
          stage:set_keys("o01", {})
          namesake = stage:doom("o01"):get_uid()
        elseif is_release(request) == "o02" and not is_orphaning then
          is_orphaning = true
          stage.objects:delete("o02", { propagation = "Orphan" })
        elseif request.path:find "/o02$" and (stage:keys "o02" or {})[1] == "orphan" then
          stage:set_keys("o02", {}) -- as the garbage collector would
        end
      end
      local result = restore()
      assert.equal(COUNT - 1, support.count(result.stdout, " restored"), result.stdout)
      assert.same({ namesake, { K } }, { stage.objects:get("o01"):get_uid(), stage:keys "o01" })
      assert.is_false(stage.objects:get("o02"):is_deleting())
    end)

    describe("into a namespace that has gone", function()
      local namespaces

      before_each(function()
        namespaces = cluster.admin.resource "namespaces"
        start "soft_delete = 3600"
        delete_all()
        stage:is_empty()
        namespaces:delete(stage.namespace)
        local emptied = namespaces:get(stage.namespace)
        emptied.spec.finalizers = json.array()
        namespaces:update(emptied, { subresource = "finalize" })
      end)

      it("which it reads once", function()
        assert.equal(0, restore().status)
        local path = "/namespaces/" .. stage.namespace:gsub("%p", "%%%0") .. "$"
        assert.same({ 1, COUNT }, { count("GET", path), #stage.objects:list() })
      end)

      it("but not into one that somebody makes first", function()
        function proxy.intercept(request)
          if request.method == "POST" and request.path:find "/namespaces$" then
            namespaces:create { metadata = { name = stage.namespace } }
          end
        end
        local result = restore()
        support.contains(result.stdout, "somebody has made the namespace")
        support.lacks(result.stderr, "is made again")
        assert.same({ 1, 0 }, { result.status, #stage.objects:list() })
      end)
    end)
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

  it("goes on after a refusal, and names each object that had one", function()
    stage:save "main.lua"
    stage:create("a", nil, { metadata = {} })
    for i = 1, 70 do -- more than are worked on at once
      stage:create("p" .. i, { K })
    end
    local lift = stage:forbid "!(object.metadata.name in ['a', 'o01', 'p9'])"
    support.defer(lift)
    local result = stage:finlua { "uninstall", stage.folder, "--yes" }
    assert.equal(1, result.status)
    support.contains(result.stderr, "/o01 keeps " .. K)
    support.contains(result.stderr, "/p9 keeps " .. K)
    support.contains(result.stderr, "2 keys could not be removed")
    for obj in stage.objects:each() do
      assert.equal(obj:get_name() == "o01" or obj:get_name() == "p9", obj:has_finalizer(K))
    end
  end)

  it("says that it was interrupted, if it changes anything", function()
    local is_waiting
    function proxy.intercept(request)
      is_waiting = is_waiting or cluster.is_about_leases(request)
      return cluster.is_about_leases(request)
    end
    stage:save "main.lua"
    for args, changes in pairs {
      [{ "retire", K, "--yes" }] = true,
      [{ "uninstall", stage.folder, "--yes" }] = true,
      [{ "adopt", "--yes" }] = true,
      [{ "approve", K, "cm/o01" }] = true,
      [{ "retry", K }] = true,
      [{ "retire", K }] = false,
    } do
      table.move({ "-n", stage.namespace, "--kubeconfig", proxy.kubeconfig }, 1, 4, #args + 1, args)
      is_waiting = false
      local process = support.spawn(support.program, args)
      eventually(function()
        return is_waiting
      end)
      process:signal "sigterm"
      assert.equal(128 + 15, process:wait().status)
      assert.equal(changes, process:log():find "interrupted" ~= nil, args[1])
    end
  end)
end)
