-- What ./dev dist builds, run as a cluster would run it: by the plain manifests, and by real Helm.
local Installation = require "spec.support.installation"
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local kubelet = require "spec.support.kubelet"
local support = require "spec.support.init"

local K, TEAM, contains, eventually =
  Stage.KEY, "example.com/team", support.contains, support.eventually

describe("./dev dist", function()
  after_each(support.cleanup)

  it("gives a program that needs only the C library", function()
    for name in
      support
        .run("readelf", { "-d", support.build .. "/dist/finlua" }).stdout
        :gmatch "NEEDED.-%[(.-)%]"
    do
      assert(name:find "^lib[cm]%.so" or name:find "^ld%-linux", name)
    end
    contains(support.run(support.build .. "/dist/finlua", { "--version" }).stdout, "finlua 0.")
  end)

  it(
    "gives an image with a user of its own, and the licence and version of all that it holds",
    function()
      local root, config = kubelet.unpack()
      assert.same({ "65532:65532", { "/usr/bin/finlua" } }, { config.User, config.Entrypoint })
      for package in
        ("curl libmicrohttpd cjson libssl-dev lua5.4 libc6 libpq5 ca-certificates"):gmatch "%S+"
      do
        assert.matches("\nVersion: %d", support.read(root .. "/var/lib/dpkg/status.d/" .. package))
        assert.matches(
          "[Cc]opyright",
          support.read(root .. "/usr/share/doc/" .. package .. "/copyright")
        )
      end
      assert.is_nil(io.open(root .. "/bin/sh"))
    end
  )

  local with_chroot = os.execute "unshare --map-root-user true 2>/dev/null" and it or pending
  with_chroot("gives an image that reads UTF-16", function()
    local root, script = kubelet.unpack(), support.PRELUDE .. support.register("a", "", "")
    support.write(root .. "/s.lua", "\xFF\xFE" .. script:gsub(".", "%0\0"))
    local args = { "--map-root-user", "--root", root, "/usr/bin/finlua", "check", "/s.lua" }
    local result = support.run("unshare", args)
    assert.equal(0, result.status, result.stderr)
  end)
end)

cluster.suite(describe, pending)("the image", function()
  local stage, home
  local can_chroot = os.execute "unshare --map-root-user true 2>/dev/null"
      and cluster.since(21, it, pending)
    or pending
  local with_helm = support.program_exists "helm" and can_chroot or pending

  local function mine(resource)
    return cluster.admin.resource(resource):namespace(home)
  end

  local function apply(args)
    args[#args + 1] = cluster.minor < 30 and "--no-guard" or nil
    local printed = support.finlua { "manifests", "--own-namespace", home, table.unpack(args) }
    assert.equal(0, printed.status, printed.stderr)
    support.defer(function()
      cluster.kubectl({ "delete", "--ignore-not-found", "-f", "-" }, { stdin = printed.stdout })
    end)
    cluster.kubectl(
      { "apply", "--server-side", "--warnings-as-errors", "-f", "-" },
      { stdin = printed.stdout }
    )
    return printed.stdout
  end

  local function start()
    return kubelet.run(home, mine("deployments"):get("e").spec.template.spec)
  end

  local function stop(engine)
    engine:signal "sigterm"
    assert.equal(0, engine:wait().status)
  end

  local function spawn_helm(...)
    return support.spawn("helm", { "--kubeconfig", cluster.kubeconfig, "-n", home, ... })
  end

  local function helm(...)
    local result = spawn_helm(...):wait()
    assert.equal(0, result.status, result.stdout .. result.stderr)
    return result.stdout
  end

  local function write_chart(chart, ...)
    local args = { "manifests", stage.folder, "--image=finlua", "--helm", chart, ... }
    args[#args + 1] = cluster.minor < 30 and "--no-guard" or nil
    local result = support.finlua(args)
    assert.equal(0, result.status, result.stderr)
    return result
  end

  -- Runs helm uninstall, and its hook's Job as the Job controller and the kubelet would.
  local function uninstall(meanwhile)
    local removal = spawn_helm("uninstall", "r")
    local job = eventually(function()
      return mine("jobs"):get "e-uninstall"
    end)
    local hook = kubelet.run(home, job.spec.template.spec)
    meanwhile(hook)
    assert.equal(0, hook:wait().status, hook:log())
    cluster.finish_job(mine "jobs", "e-uninstall")
    assert.equal(0, removal:wait().status, removal:log())
  end

  before_each(function()
    stage = Stage.new(cluster.crd())
    home = cluster.namespace(nil, {
      ["pod-security.kubernetes.io/enforce"] = "restricted",
      ["pod-security.kubernetes.io/warn"] = "restricted",
    })
    mine("secrets"):create {
      metadata = { name = "old" },
      stringData = { a = "swordfish", b = "other" },
    }
  end)
  after_each(support.cleanup)

  can_chroot("runs by the plain manifests, with the rights it needs and no more", function()
    stage.folder =
      support.folder { ["lib/a/check.lua"] = 'return function(text) return text == "hunter2" end\n' }
    stage:save("main.lua", {
      extra = 'uses = { { resource = "secrets", verbs = { "get" } } }',
      body = [[
        assert(require "a.check"(finlua.config.token) and finlua.config.price == "$(5): yes")
        assert(finlua.config.password == "swordfish")
        kube.resource("secrets"):namespace(obj:get_namespace()):get "any"
        obj.status = { attempt = ctx.attempt }
        return ctx.attempt > 1]],
    })
    local printed = apply {
      stage.folder,
      "--image=finlua",
      "--name=e",
      "-n",
      stage.namespace,
      "--set=price=$(5): yes",
      "--set-file=token=" .. support.file("t", "hunter2\n"),
      "--set-secret=password=old/a",
      "--service-account-annotation=example.com/role=a=b",
    }
    for _, word in ipairs { "runAsUser", "runAsGroup" } do
      support.lacks(printed, word)
    end
    assert.equal("a=b", mine("serviceaccounts"):get("e"):get_annotations()["example.com/role"])

    local engine = start()
    stage:create "a"
    stage:has_keys("a", { K })
    stage.objects:delete "a"
    stage:is_gone "a"
    eventually(function()
      return cluster.admin.resource("events"):namespace(stage.namespace):list()[1]
    end)
    stop(engine)
    support.lacks(engine:log(), '"level":"error"')
    support.lacks(engine:log(), "lacks")
    assert.equal("", mine("leases"):get("e").spec.holderIdentity)

    for _, request in ipairs {
      { "delete", stage.resource, "-n", stage.namespace },
      { "list", "secrets", "-n", stage.namespace },
      { "update", "secrets", "-n", home },
      { "get", "namespaces/default" },
      { "list", "leases", "-A" },
      { "list", "configmaps", "-n", home },
      { "update", "leases/other", "-n", home },
    } do
      local as = "--as=system:serviceaccount:" .. home .. ":e"
      local answer = support.run(
        "kubectl",
        { "--kubeconfig", cluster.kubeconfig, "auth", "can-i", as, table.unpack(request) }
      )
      assert.equal("no\n", answer.stdout)
    end
  end)

  with_helm(
    "is installed by Helm, takes a team's script, is upgraded, uninstalled and installed again",
    function()
      local chart, team = support.folder() .. "/e", Stage.new(cluster.crd())
      local options =
        { "-n", stage.namespace, "-n", team.namespace, "--set=url=" .. stage.service.url }
      local values = support.file(
        "values.json",
        json.encode { secrets = { password = { name = "old", key = "a" } } }
      )
      stage:save("main.lua", {
        body = 'assert(finlua.config.password == "swordfish" and #{{}} == 1) '
          .. Stage.CALL
          .. "return true",
      })
      write_chart(chart, table.unpack(options))
      helm("lint", "--strict", chart)
      helm("install", "r", chart, "-f", values)
      local engine = start()
      stage:catch_up()

      -- A team adds a script that fails, and mends it.
      local for_team = {
        team.folder,
        "--scripts-for=e",
        "--name=team",
        "-n",
        stage.namespace,
        "-n",
        team.namespace,
      }
      team:save("main.lua", { key = TEAM, body = 'error "a slip"' })
      apply(for_team)
      team:catch_up(TEAM)
      team:doom("slipped", { TEAM })
      engine:logs "a slip"
      team:save("main.lua", { key = TEAM, body = "return true" })
      apply(for_team)
      team:is_gone "slipped"

      stage:save("more.lua", { key = "example.com/more", select = 'selector = "more=yes"' })
      write_chart(chart, table.unpack(options))
      helm("upgrade", "r", chart, "-f", values)
      local old = engine
      engine = start()
      stop(old)
      stage:create("more", nil, { metadata = { labels = { more = "yes" } } })
      stage:has_keys("more", { "example.com/more" })

      stage.service:hold()
      for i = 1, 20 do
        stage:doom("pending" .. i)
      end
      stage:create("shared", { Stage.FOREIGN })
      stage:has_keys("shared", { Stage.FOREIGN, K })
      uninstall(function(hook)
        hook:logs "waiting for the cleanup of 20 objects"
        assert.same({ Stage.FOREIGN, K }, stage:keys "shared")
        stage:create "latecomer"
        stage.service:answer(204)
        for _, request in ipairs(stage.service.requests) do
          request:reply(204)
        end
      end)
      engine:signal "sigkill"
      for i = 1, 20 do
        assert.is_nil(stage.objects:get("pending" .. i))
        assert.truthy(stage.service:matching(function(request)
          return request.path == "/pending" .. i
        end)[1])
      end
      for _, place in ipairs { stage, team } do
        for obj in place.objects:each() do
          assert.same(obj:get_name() == "shared" and { Stage.FOREIGN } or {}, obj:get_finalizers())
        end
      end
      assert.is_nil(mine("deployments"):get "e")
      assert.truthy(mine("secrets"):get "old")

      mine("leases"):delete "e" -- or the killed engine's would have to run out
      helm("install", "r", chart, "-f", values)
      engine = start()
      stage:has_keys("latecomer", { K })
      team:catch_up(TEAM)
      stop(engine)
      helm("uninstall", "r", "--no-hooks")
    end
  )

  local with_guard = cluster.minor >= 30 and with_helm or pending
  with_guard(
    "has a guard, which the hook of helm uninstall ends although the engine is down",
    function()
      local chart = support.folder() .. "/e"
      stage:save "main.lua"
      write_chart(chart, "-n", stage.namespace)
      helm("install", "r", chart)
      local engine = start()
      eventually(function()
        return mine("secrets"):get "finlua-guard-e"
      end)
      stop(engine)
      stage:create "a"
      eventually(function()
        return Installation.refusal(stage.objects, "a")
      end)
      uninstall(function()
        eventually(function()
          return not Installation.refusal(stage.objects, "a")
        end)
      end)
      assert.is_nil(cluster.admin.resource("validatingadmissionpolicies"):get("guard.1.e." .. home))
    end
  )

  local with_policies = cluster.minor >= 34 and with_helm or pending
  with_policies("has a hook that stops its admission policy, unless it fails", function()
    local chart = support.folder() .. "/e"
    stage:save "main.lua"
    write_chart(chart, "--admission-policy", "-n", stage.namespace)
    helm("install", "r", chart)
    local function keys_of_a_new_object()
      local ok, obj = pcall(
        stage.objects.create,
        stage.objects,
        { metadata = { name = "probe", labels = { managed = "yes" } } },
        { dry_run = true }
      )
      return ok and obj:get_finalizers() or { "unknown" }
    end
    eventually(function()
      return keys_of_a_new_object()[1] == K
    end, 90)
    stage:create "a"

    -- A hook that fails leaves all as it was, although no engine runs to mend it.
    local engine = start()
    eventually(function()
      return mine("secrets"):get "finlua-guard-e"
    end)
    stop(engine)
    stage:doom "held"
    local function notes()
      local all = {}
      for secret in mine("secrets"):each { selector = "finlua/record" } do
        all[secret:get_name()] = secret:get_annotations()
      end
      return all
    end
    local before, removal = notes(), spawn_helm("uninstall", "r")
    local job = eventually(function()
      return mine("jobs"):get "e-uninstall"
    end)
    table.insert(job.spec.template.spec.containers[1].args, "--timeout=1")
    local hook = kubelet.run(home, job.spec.template.spec)
    assert.equal(1, hook:wait().status, hook:log())
    contains(hook:log(), "still holds 1 deleted object")
    local now = require("finlua.time").format(os.time())
    local failed =
      { { type = "FailureTarget", status = "True" }, { type = "Failed", status = "True" } }
    mine("jobs"):patch(
      "e-uninstall",
      { status = { startTime = now, failed = 1, conditions = failed } },
      { subresource = "status" }
    )
    assert.equal(1, removal:wait().status)
    assert.same(before, notes())
    eventually(function()
      return keys_of_a_new_object()[1] == K
    end)
    assert.same({ K }, stage:keys "a")

    stage:set_keys("held", {})
    mine("jobs"):delete("e-uninstall", { propagation = "Background" })
    uninstall(function()
      eventually(function()
        return #keys_of_a_new_object() == 0
      end)
    end)
    assert.same({}, stage:keys "a")
    assert.is_nil(cluster.admin.resource("mutatingadmissionpolicybindings"):get("1.e." .. home))
  end)

  with_helm(
    "has a chart that keeps any text, holds no secret, and takes a platform's values",
    function()
      local chart = support.folder() .. "/e"
      local texts = {
        ["main.lua"] = stage:script() .. '-- {{ .Values }} é😀 "yes" # \t\r\n  \n---\n\n\n',
        ["odd.lua"] = stage:script { key = "example.com/odd" }
          .. "-- <no value> \127 \xE9 @FINLUA_NAMESPACE@",
      }
      stage.folder = support.folder(texts)
      local result = write_chart(
        chart,
        "--shards=2",
        "--set=a={{ $(b)",
        "--set-file=token=" .. support.file("t", "hunter2")
      )
      contains(result.stderr, "put the value of token into the Secret e")
      assert.equal(
        1,
        support.run("grep", { "-r", "-e", "hunter2", "-e", "aHVudGVyMg", chart }).status
      )

      local values = {
        image = "other:1",
        imagePullSecrets = { { name = "pull" } },
        serviceAccount = { annotations = { ["example.com/role"] = "r" } },
        podLabels = { team = "a", ["app.kubernetes.io/name"] = "ignored" },
        resources = { limits = { memory = "1Gi" } },
        nodeSelector = { pool = "system" },
        tolerations = { { operator = "Exists" } },
        env = { { name = "A", value = "b" } },
        settings = { count = 10000000 },
        uninstall = { enabled = false },
      }
      support.write(chart .. "/values.yaml", support.read(chart .. "/values.yaml") .. "# mine\n")
      contains(write_chart(chart, "--shards=2", "--set=a={{ $(b)").stdout, "kept ")
      helm("install", "r", chart, "-f", support.file("values.json", json.encode(values)))
      local scripts, template =
        mine("configmaps"):get "e-scripts", mine("deployments"):get("e-1-of-2").spec.template
      local pod, container = template.spec, template.spec.containers[1]
      assert.same(texts, {
        ["main.lua"] = scripts.data["main.lua"],
        ["odd.lua"] = require("finlua.crypto").base64_decode(scripts.binaryData["odd.lua"]),
      })
      assert.same({
        "other:1",
        values.imagePullSecrets,
        values.nodeSelector,
        values.tolerations,
        values.env,
        "a",
        "1Gi",
        "32Mi",
      }, {
        container.image,
        pod.imagePullSecrets,
        pod.nodeSelector,
        pod.tolerations,
        container.env,
        template.metadata.labels.team,
        container.resources.limits.memory,
        container.resources.requests.memory,
      })
      contains(table.concat(container.args, "\n"), "--set=a={{ $$(b)\n")
      contains(table.concat(container.args, "\n"), "--set=count=10000000")
      assert.equal("r", mine("serviceaccounts"):get("e"):get_annotations()["example.com/role"])
      assert.equal(2, #mine("poddisruptionbudgets"):list())
      helm("uninstall", "r") -- with a hook it would wait for the Job

      local monitored = helm(
        "template",
        "r",
        chart,
        "--set=monitoring.serviceMonitor=true,monitoring.alertRules=true"
      )
      contains(monitored, "kind: ServiceMonitor")
      support.lacks(monitored:match "kind: ServiceMonitor.-matchLabels:(.-)endpoints", "/instance")
      contains(monitored, '"{{ $labels.key }} has held an object')
      contains(spawn_helm("template", "r", chart, "--set=podlabels.a=b"):wait().stderr, "podlabels")
      contains(
        support.finlua({ "manifests", stage.folder, "--image=i", "--helm", stage.folder }).stderr,
        "is no chart of finlua's"
      )
    end
  )
end)
