-- What finlua manifests prints, applied to the real server and run as its ServiceAccount. The test
-- plays the kubelet.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local crypto = require "finlua.crypto"
local support = require "spec.support.init"

local K, contains, eventually = Stage.KEY, support.contains, support.eventually

cluster.suite(describe, pending)("finlua manifests", function()
  local stage, home

  local function mine(resource)
    return cluster.admin.resource(resource):namespace(home)
  end

  local function apply(...)
    local printed = support.finlua {
      "manifests",
      stage.folder,
      "--image",
      "finlua",
      "--name",
      "e",
      "--own-namespace",
      home,
      ...,
    }
    assert.equal(0, printed.status, printed.stderr)
    support.defer(function()
      cluster.kubectl({ "delete", "-f", "-" }, { stdin = printed.stdout })
    end)
    cluster.kubectl({ "apply", "--warnings-as-errors", "-f", "-" }, { stdin = printed.stdout })
    return printed
  end

  local function put(path, text)
    os.execute(("mkdir -p '%s'"):format(path:match "(.*)/"))
    support.write(path, text)
  end

  -- Lays out the Pod's files under `root`, and gives its container.
  local function mount(root)
    local pod = mine("deployments"):get("e").spec.template.spec
    for i, volume in ipairs(pod.volumes) do
      local folder, paths = root .. pod.containers[1].volumeMounts[i].mountPath, {}
      for _, item in ipairs(volume.configMap and volume.configMap.items or {}) do
        paths[item.key] = item.path
      end
      local source = volume.secret and mine("secrets"):get(volume.secret.secretName)
        or mine("configmaps"):get(volume.configMap.name)
      for key, value in pairs(source.data) do
        put(
          folder .. "/" .. (paths[key] or key),
          volume.secret and crypto.base64_decode(value) or value
        )
      end
    end
    local account = root .. "/var/run/secrets/kubernetes.io/serviceaccount/"
    put(
      account .. "token",
      cluster.kubectl { "create", "token", "-n", home, pod.serviceAccountName }
    )
    put(account .. "ca.crt", support.read(cluster.ca))
    put(account .. "namespace", home)
    return pod.containers[1]
  end

  before_each(function()
    stage = Stage.new(cluster.crd())
    local restricted = {
      ["pod-security.kubernetes.io/enforce"] = "restricted",
      ["pod-security.kubernetes.io/warn"] = "restricted",
    }
    home = cluster.namespace(nil, restricted)
  end)
  after_each(support.cleanup)

  local with_seccomp = cluster.since(19, it, pending)
  local can_chroot = os.execute "unshare --map-root-user true 2>/dev/null" and with_seccomp
    or pending
  can_chroot(
    "runs from the image's files, with the rights it needs and no more #installed",
    function()
      put(stage.folder .. "/lib/a/check.lua", 'return function(text) return text == "hunter2" end\n')
      stage:save("main.lua", {
        extra = 'uses = { { resource = "secrets", verbs = { "get" } } }',
        body = [[
        assert(require "a.check"(finlua.config.token) and finlua.config.price == "$(5): yes")
        kube.resource("secrets"):namespace(obj:get_namespace()):get "any"
        obj.status = { attempt = ctx.attempt }
        return ctx.attempt > 1]],
      })
      local printed = apply(
        "-n",
        stage.namespace,
        "--set",
        "price=$(5): yes",
        "--set-file",
        "token=" .. support.file("t", "hunter2\n")
      )
      support.lacks(printed.stdout, "ClusterRole")
      local template = mine("deployments"):get("e").spec.template
      mine("pods"):create({ metadata = { name = "p" }, spec = template.spec }, { dry_run = true })

      local root = support.folder()
      assert.equal(0, support.run("engine/install/image-root.sh", { support.program, root }).status)
      local args = { "--map-user=65532", "--map-group=65532", "--root=" .. root, "/usr/bin/finlua" }
      for _, argument in ipairs(mount(root).args) do
        args[#args + 1] = argument:gsub("%$%$", "$"):gsub("^%-%-listen=.*", "--listen=127.0.0.1:0")
      end
      local engine = support.spawn(
        "unshare",
        args,
        { env = { KUBERNETES_SERVICE_HOST = "127.0.0.1", KUBERNETES_SERVICE_PORT = cluster.port } }
      )
      support.recent_log = function()
        return engine:log()
      end
      stage:create "a"
      stage:has_keys("a", { K })
      stage.objects:delete "a"
      stage:is_gone "a"
      eventually(function()
        return cluster.admin.resource("events"):namespace(stage.namespace):list()[1]
      end)
      engine:signal "sigterm"
      assert.equal(0, engine:wait().status)
      support.lacks(engine:log(), '"level":"error"')
      support.lacks(engine:log(), "lacks")
      assert.equal("", mine("leases"):get("e").spec.holderIdentity)

      for _, request in ipairs {
        { "delete", stage.resource, "-n", stage.namespace },
        { "list", "secrets", "-n", stage.namespace },
        { "get", "secrets", "-n", home },
        { "update", "leases/other", "-n", home },
      } do
        local as = "--as=system:serviceaccount:" .. home .. ":e"
        assert.equal(
          "no\n",
          support.run(
            "kubectl",
            { "--kubeconfig", cluster.kubeconfig, "auth", "can-i", as, table.unpack(request) }
          ).stdout
        )
      end
    end
  )

  with_seccomp("keeps any script's text, and gives each shard a Deployment", function()
    local text = stage:script() .. '-- é: "yes" # \t\r\n  \n---\n' .. "\n\n"
    stage:save("my script.lua", text)
    stage:save("latin.lua", stage:script { key = "example.com/latin" } .. "-- \xE9")
    apply("--shards", "2", "--kubeconfig", cluster.kubeconfig)
    local scripts = mine("configmaps"):get "e-scripts"
    assert.equal(text, select(2, next(scripts.data)))
    assert.equal("\xE9", crypto.base64_decode(scripts.binaryData["latin.lua"]):sub(-1))
    contains(
      table.concat(mine("deployments"):get("e-1-of-2").spec.template.spec.containers[1].args, " "),
      "--shard=1/2"
    )
    assert.truthy(cluster.admin.resource("clusterroles"):get(home .. ":e"))
  end)

  it("refuses a resource whose group it cannot know", function()
    stage:save("main.lua", { resource = "widget" })
    local result = support.finlua { "manifests", stage.folder, "--image", "finlua" }
    assert.same({ 2, "" }, { result.status, result.stdout })
    contains(result.stderr, "write it as PLURAL.GROUP")
  end)

  local with_mutating_policies = cluster.since(34, it, pending)
  with_mutating_policies(
    "has a policy, so that an object is cleaned up although it came and went while no engine ran",
    function()
      stage:save("main.lua", { select = 'selector = "managed in (yes, maybe), !skip, tier != db"' })
      stage:create "unprotected"
      stage.objects:delete "unprotected"
      apply("--admission-policy", "-n", stage.namespace)
      local function keys(labels, finalizers)
        local metadata = { name = "probe", labels = labels, finalizers = finalizers }
        return stage.objects:create({ metadata = metadata }, { dry_run = true }):get_finalizers()
      end
      eventually(function()
        local ok, found = pcall(keys, { managed = "maybe" })
        return ok and found[1] == K
      end, 90)
      assert.same(
        { { "a.io/f", K }, { K } },
        { keys({ managed = "yes" }, { "a.io/f" }), keys({ managed = "yes" }, { K }) }
      )
      assert.same({ {}, {}, {} }, {
        keys { managed = "no" },
        keys { managed = "yes", skip = "" },
        keys { managed = "yes", tier = "db" },
      })

      stage:create "protected"
      stage.objects:delete "protected"
      assert.equal(
        0,
        stage:finlua({ "run", stage.folder, "--once", "--set", "url=" .. stage.service.url }).status
      )
      assert.same({ 1, "/protected" }, { #stage.service.requests, stage.service.requests[1].path })
    end
  )
end)
