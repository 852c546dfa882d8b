-- What `finlua manifests` works out with no cluster.
local support = require "spec.support.init"

local contains = support.contains

local function manifests(options, ...)
  local script = support.PRELUDE .. support.register("a", options, "return true")
  local folder = support.folder {
    ["a.lua"] = script,
    ["b.lua"] = support.PRELUDE .. support.register("b", "", ""),
  }
  return support.finlua { "manifests", folder, "--image=finlua", ... }
end

describe("finlua manifests", function()
  after_each(support.cleanup)

  it("gives a grace period that covers the longest attempt", function()
    contains(manifests("").stdout, "terminationGracePeriodSeconds: 70\n")
    contains(manifests("timeout = 600").stdout, "terminationGracePeriodSeconds: 610\n")
  end)

  it("sets a memory limit that follows from the scripts", function()
    assert.matches('limits:%s+memory: "?640Mi', manifests("").stdout)
    assert.matches('limits:%s+memory: "?316Mi', manifests("", "--script-memory=10").stdout)
  end)

  it("writes the admission policy in the version that is asked for", function()
    local group = "apiVersion: admissionregistration.k8s.io/"
    assert.equal(4, support.count(manifests("", "--admission-policy").stdout, group .. "v1beta1\n"))
    assert.equal(
      4,
      support.count(
        manifests("", "--admission-policy", "--admission-api=v1", "--no-guard").stdout,
        group .. "v1\n"
      )
    )
    local wrong = manifests("", "--admission-policy", "--admission-api=v2")
    assert.same({ 2, "" }, { wrong.status, wrong.stdout })
    contains(wrong.stderr, "must be v1 or v1beta1")
  end)

  it("keeps its rights in the namespaces of -n by a policy, unless told not to", function()
    contains(manifests("", "-n", "shop").stdout, "policyName: rights.")
    support.lacks(manifests("", "-n", "shop", "--no-rights-policy").stdout, "rights.")
    support.lacks(manifests("", "-n", "shop", "--no-rights-policy").stdout, "kind: Cluster")
    support.lacks(manifests("").stdout, "rights.")
  end)

  it("prints a guard for each key, unless told not to", function()
    assert.equal(2, support.count(manifests("").stdout, "policyName: guard."))
    support.lacks(manifests("", "--no-guard").stdout, "Validating")
    support.lacks(manifests("", "--own-namespace=default").stdout, "Validating")
  end)

  it("guards no Pods and no key with when, but the CRD of such a key", function()
    local function guarded(options)
      local script = support.PRELUDE
        .. ('finlua.register("example.com/a", { %s, finalize = print })'):format(options)
      local result =
        support.finlua { "manifests", support.file("a.lua", script), "--image=i", "--name=e" }
      assert.equal(0, result.status, result.stderr)
      local names = {}
      for name in result.stdout:gmatch "policyName: guard%.(%w+)%.e%.finlua" do
        names[#names + 1] = name
      end
      return names, result.stderr
    end
    assert.same({ "1" }, (guarded 'resource = { "pods", "ingresses" }, all = true'))
    assert.same({ "1", "crds" }, (guarded 'resource = "widgets.example.com", all = true'))
    assert.same({ "crds" }, (guarded 'resource = "widgets.example.com", when = print'))
    local names, warning = guarded 'resource = "cm", selector = "size>5"'
    assert.same({}, names)
    contains(warning, "gets no guard")
  end)

  it("names the engine's home, and prints nothing whose removal would take it along", function()
    local result = manifests "soft_delete = 60"
    contains(result.stdout, "--own-namespace=finlua")
    support.lacks(result.stdout, "kind: Namespace")
    assert.equal("", result.stderr)
  end)

  it("never takes default for a home", function()
    local result = manifests("", "--own-namespace=default")
    contains(result.stderr, "default is never an engine's home")
    support.lacks(result.stdout, "--own-namespace")
    support.lacks(result.stdout, "secrets")

    local script = support.PRELUDE .. support.register("a", "soft_delete = 60", "")
    for _, option in ipairs { "--image=finlua", "--scripts-for=e" } do
      result = support.finlua {
        "manifests",
        support.file("a.lua", script),
        "--own-namespace=default",
        option,
      }
      assert.same({ 2, "" }, { result.status, result.stdout })
      contains(result.stderr, "has soft_delete, which needs a home")
    end
  end)

  local with_helm = support.program_exists "helm" and it or pending
  with_helm("writes a chart that never takes default for a home", function()
    local chart = support.folder() .. "/e"
    local function render(options, namespace, ...)
      assert.equal(0, manifests(options, "--helm", chart, ...).status)
      return support.run("helm", {
        "template",
        "r",
        chart,
        "-n",
        namespace,
        "--kubeconfig",
        support.file("none", ""),
        "--api-versions=batch/v1/Job",
      })
    end
    local at_home, homeless = render("soft_delete = 60", "mine").stdout, render("", "default").stdout
    contains(at_home, "- --log-format=json\n        - --own-namespace=mine\n")
    contains(at_home, "- secrets\n")
    assert.equal(1, support.count(homeless, "--own-namespace"), "only the hook has it")
    support.lacks(homeless, "- secrets\n")
    contains(render("soft_delete = 60", "default").stderr, "has soft_delete, which needs a home")
    contains(render("", "default", "--admission-policy").stderr, "admission policy only in a home")
  end)

  it("puts nothing outside a namespace that has the engine too, and warns of deleting it", function()
    local result = manifests("", "-n", "shop", "--own-namespace", "shop", "--no-guard")
    contains(result.stderr, "deleting the namespace shop would delete the engine")
    for _, word in ipairs { "namespace: default", "kind: Cluster", "kind: Validating" } do
      support.lacks(result.stdout, word)
    end
  end)
end)
