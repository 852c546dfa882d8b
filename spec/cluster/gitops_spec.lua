-- Deploying as Argo CD and Flux do, with Helm, Kustomize and server-side apply; and with finlua install.
local Installation = require "spec.support.installation"
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local K, TEAM, contains, eventually =
  Stage.KEY, "example.com/team", support.contains, support.eventually

local function succeeds(program, args)
  local result = support.run(program, args)
  assert.equal(0, result.status, result.stderr)
  return result.stdout
end

-- As Flux does, it marks all that it applies as its own.
local function kustomize(...)
  local files, marks = {}, { { pairs = { ["kustomize.toolkit.fluxcd.io/name"] = "app" } } }
  local kustomization = { resources = {}, labels = marks }
  for i, text in ipairs { ... } do
    files[i .. ".yaml"], kustomization.resources[i] = text, i .. ".yaml"
  end
  files["kustomization.yaml"] = json.encode(kustomization)
  return succeeds("kubectl", { "kustomize", support.folder(files) })
end

local function objects_of(args, text)
  local found =
    json.decode(cluster.kubectl({ "-o=json", "-f-", table.unpack(args) }, { stdin = text }))
  return found.items or { found }
end

-- It does not force, so a field that finlua had taken over would be a conflict.
local function apply(text)
  return objects_of(
    { "apply", "--server-side", "--field-manager=gitops", "--warnings-as-errors" },
    text
  )
end

local function deploy(text)
  support.defer(function()
    cluster.kubectl({ "delete", "--ignore-not-found", "--wait=false", "-f-" }, { stdin = text })
  end)
  apply(text)
end

local function has_no_drift(text)
  local before = objects_of({ "get" }, text)
  assert.same(before, apply(text)) -- with their resourceVersion
end

cluster.suite(describe, pending)("GitOps", function()
  local stage, engine_of, home
  local with_policies = cluster.since(34, it, pending)
  local with_helm = support.program_exists "helm" and with_policies or pending

  local function manifests(folder, ...)
    return succeeds(support.program, { "manifests", folder, "-n", stage.namespace, ... })
  end

  local function for_engine(...)
    local url = "--set=url=" .. stage.service.url
    return manifests(stage.folder, "--image=finlua", "--name=e", "--admission-policy", url, ...)
  end

  local function template(...)
    local chart = support.folder() .. "/e"
    for_engine("--helm", chart)
    return succeeds("helm", { "template", "r", chart, "-n", home, ... })
  end

  local function launch()
    local token = cluster.kubectl { "create", "token", "-n", home, "e" }
    engine_of.kubeconfig = cluster.config(nil, { token = token })
    return engine_of:launch()
  end

  local function owned(name, finalizers)
    local metadata = { name = name, namespace = stage.namespace, labels = { managed = "yes" } }
    metadata.finalizers = finalizers
    metadata.annotations = { ["argocd.argoproj.io/tracking-id"] = "app:/ConfigMap:" .. name }
    return json.encode {
      apiVersion = "v1",
      kind = "ConfigMap",
      metadata = metadata,
      data = { a = "1" },
    }
  end

  before_each(function()
    stage, home = Stage.new(), cluster.namespace()
    engine_of = setmetatable({ stage = stage, home = home }, Installation)
    stage:save("main.lua", {
      extra = "soft_delete = 3600",
      body = 'http.delete(finlua.config.url .. "/" .. ctx.id) return true',
    })
  end)
  after_each(support.cleanup)

  with_helm(
    "takes the chart through Kustomize and server-side apply twice, with no drift",
    function()
      local team = support.folder { ["main.lua"] = stage:script { key = TEAM } .. "-- ${HOME}\n" }
      local text = kustomize(
        template(),
        manifests(team, "--scripts-for=e", "--name=team", "--own-namespace=" .. home),
        owned("a", { Stage.FOREIGN }),
        owned "b"
      )
      deploy(text)
      support.defer(function()
        stage:set_keys("a", {})
        stage:set_keys("b", {})
      end)
      has_no_drift(text)

      local engine = launch()
      engine_of:announces("v1 ", 2)
      eventually(function()
        local scripts = engine_of:own("configmaps"):list()
        return #scripts == 3 and #stage:keys "a" == 3 and #stage:keys "b" == 2
      end)
      stage:create "pruned"
      eventually(function()
        return #stage:keys "pruned" == 2
      end)
      stage.objects:patch("pruned", {
        metadata = {
          labels = {
            ["kustomize.toolkit.fluxcd.io/name"] = "app",
            ["app.kubernetes.io/instance"] = "app",
          },
          annotations = { ["argocd.argoproj.io/tracking-id"] = "app" },
        },
      })
      stage.objects:delete "pruned"
      stage:is_gone "pruned"
      engine.stop()
      has_no_drift(text)
      local scripts = engine_of:own("configmaps"):get("team-scripts"):get_annotations()
      assert.equal("disabled", scripts["kustomize.toolkit.fluxcd.io/substitute"])

      -- What the engine has made bears no mark by which either tool would take it for its own, and prune it.
      local own = 0
      for _, resource in ipairs { "leases", "secrets", "configmaps" } do
        for obj in engine_of:own(resource):each() do
          local marks = json.encode(obj:get_labels())
          for name in pairs(obj:get_annotations()) do
            marks = marks .. name
          end
          if obj.metadata.managedFields[1].manager ~= "gitops" then
            own = own + 1
            for _, mark in ipairs { "fluxcd.io", "argoproj.io", "app.kubernetes.io/instance" } do
              support.lacks(marks, mark)
            end
          end
        end
      end
      assert.equal(4, own) -- the Lease, the guard's parameter, the tombstone, and the copy of the team's script
    end
  )

  with_helm("never renders the hook for a tool that would run it at installation", function()
    local as_argo_cd = template "--api-versions=batch/v1/Job"
    contains(as_argo_cd, "kind: Job")
    support.lacks(kustomize(as_argo_cd), "kind: Job")
    support.lacks(template(), "kind: Job")
  end)

  with_policies("takes the plain manifests the same way", function()
    stage:save("custom.lua", { key = TEAM, resource = cluster.crd() })
    local printed = for_engine(
      "--own-namespace=" .. home,
      "--shards=2",
      "--set-file=t=" .. support.file("t", "hunter2")
    )
    local text = kustomize(printed)
    deploy(text)
    has_no_drift(text)
  end)

  with_policies("gives an object its data back after a prune and a revert", function()
    deploy(kustomize(for_engine("--own-namespace=" .. home)))
    launch()
    stage:catch_up()
    local text = kustomize(owned "a")
    local id = apply(text)[1].metadata.uid
    stage:has_keys("a", { K })
    stage.objects:delete "a"
    stage:is_gone "a"
    apply(text)
    stage:has_keys("a", { K })
    local result = stage:finlua { "restore", "--own-namespace=" .. home, "--onto-existing", "--yes" }
    assert.equal(0, result.status, result.stdout .. result.stderr)
    has_no_drift(text)
    local obj = stage.objects:get "a"
    assert.same({ id, 0 }, { obj:get_annotations()[Stage.id_name(obj)], #stage.service.requests })
  end)

  with_policies("lets a team, and then the engine, uninstall while Git is applied again", function()
    local team = support.folder { ["main.lua"] = stage:script { key = TEAM } }
    local text = kustomize(
      for_engine("--own-namespace=" .. home, "--scripts-from=finlua/scripts-for=e"),
      manifests(team, "--scripts-for=e", "--name=team", "--own-namespace=" .. home)
    )
    deploy(text)
    launch()
    stage:create "a"
    eventually(function()
      return #stage:keys "a" == 2
    end)
    local function uninstall(folder)
      local result = stage:finlua { "uninstall", folder, "--own-namespace=" .. home, "--yes" }
      assert.equal(0, result.status, result.stderr)
      has_no_drift(text)
      local probe = { metadata = { name = "probe", labels = { managed = "yes" } } }
      return { stage:keys "a", stage.objects:create(probe, { dry_run = true }):get_finalizers() }
    end
    assert.same({ { K }, { K } }, uninstall(team))
    assert.same({ {}, {} }, uninstall(stage.folder))
  end)

  describe("finlua install", function()
    local function install(...)
      local args = {
        stage.folder,
        "--image=finlua",
        "--own-namespace=" .. home,
        "--set=url=" .. stage.service.url,
        ...,
      }
      return stage:finlua { "install", table.unpack(args) }
    end
    local with_tokens = cluster.since(24, it, pending)

    before_each(function()
      home = cluster.unique "new"
      engine_of.home = home
      stage:save "main.lua"
      support.defer(function()
        local printed = stage:finlua {
          "manifests",
          stage.folder,
          "--image=i",
          "--name=e",
          "--own-namespace=" .. home,
        }
        cluster.kubectl({ "delete", "--ignore-not-found", "-f-" }, { stdin = printed.stdout })
      end)
    end)

    with_tokens("takes a script to a running engine, and upgrades that", function()
      local result = install "--name=e"
      assert.equal(0, result.status, result.stderr)
      contains(result.stdout, ("Namespace %s created\n"):format(home))
      launch()
      stage:create "a"
      stage:has_keys("a", { K })
      stage.objects:delete "a"
      stage:is_gone "a"
      assert.equal("/a", stage.service.requests[1].path)

      local edited = support.read(stage:save("main.lua", { body = "return true" }))
      assert.equal(0, install("--name=e", "--image=newer").status)
      assert.equal(edited, engine_of:own("configmaps"):get("e-scripts").data["main.lua"])
      assert.equal(
        "newer",
        engine_of:own("deployments"):get("e").spec.template.spec.containers[1].image
      )
    end)

    with_tokens("writes nothing without a name, or if the cluster lacks a kind", function()
      local result = install()
      assert.equal(2, result.status)
      contains(result.stderr, "name the engine with --name")
      result = install(
        "--name=e",
        "--admission-policy",
        "--admission-api=" .. (cluster.minor < 36 and "v1" or "v1beta1")
      )
      contains(result.stderr, "the cluster has no MutatingAdmissionPolicy in")
      assert.is_nil(cluster.admin.resource("namespaces"):get(home))
    end)

    with_tokens("writes nothing beside an application of the same name", function()
      cluster.kubectl { "create", "namespace", home }
      engine_of:own("serviceaccounts"):create { metadata = { name = "e" } }
      local result = install "--name=e"
      assert.same({ 1, "" }, { result.status, result.stdout })
      contains(result.stderr, "ServiceAccount " .. home .. "/e exists and is not finlua's")
      assert.equal(0, #engine_of:own("rolebindings"):list())
    end)

    with_tokens("does not change what another tool has applied", function()
      cluster.kubectl { "create", "namespace", home }
      apply(stage:finlua({
        "manifests",
        stage.folder,
        "--image=theirs",
        "--name=e",
        "--own-namespace=" .. home,
      }).stdout)
      local result = install "--name=e"
      assert.equal(1, result.status)
      contains(result.stderr, '"gitops"')
      assert.equal(
        "theirs",
        engine_of:own("deployments"):get("e").spec.template.spec.containers[1].image
      )
    end)
  end)
end)
