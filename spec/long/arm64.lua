-- ./dev test spec/long/arm64.lua: the image of ./dev dist --arm64, under qemu-user.
-- luacheck: std +busted
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local kubelet = require "spec.support.kubelet"
local support = require "spec.support.init"

cluster.suite(describe, pending)("the image for two platforms #arm64", function()
  after_each(support.cleanup)

  it("is one archive", function()
    local raw = support.run("skopeo", { "inspect", "--raw", "oci-archive:" .. kubelet.ARCHIVE })
    local found = {}
    for i, entry in ipairs(json.decode(raw.stdout).manifests) do
      found[i] = entry.platform.os .. "/" .. entry.platform.architecture
    end
    assert.same({ "linux/amd64", "linux/arm64" }, found)
  end)

  it("adds keys, cleans up and retries on arm64, with only its own files", function()
    local stage, root = Stage.new(), kubelet.unpack "arm64"
    support.contains(support.run("file", { root .. "/usr/bin/finlua" }).stdout, "ARM aarch64")
    assert.equal(0, support.run("cp", { "/usr/bin/qemu-aarch64-static", cluster.ca, root }).status)
    local entry = { server = cluster.url, ["certificate-authority"] = "/apiserver.crt" }
    support.write(root .. "/kubeconfig", cluster.config_text(entry))
    support.write(
      root .. "/main.lua",
      stage:script { body = 'assert(ctx.attempt > 1, "a slip") ' .. Stage.CALL .. "return true" }
    )
    local function spawn(command, ...)
      local args = {
        "--map-root-user",
        "--root",
        root,
        "/qemu-aarch64-static",
        "/usr/bin/finlua",
        command,
        "--kubeconfig=/kubeconfig",
        ...,
      }
      return support.spawn("unshare", args)
    end

    local audit = stage:audit()
    local engine =
      spawn("run", "/main.lua", "-n", stage.namespace, "--set=url=" .. stage.service.url)
    support.recent_log = function()
      return engine:log()
    end
    for i = 1, 50 do
      stage:create("a" .. i)
    end
    for i = 1, 50 do
      stage:has_keys("a" .. i, { Stage.KEY })
      stage.objects:delete("a" .. i)
    end
    stage:is_empty(120)
    assert.same({ 50, {} }, { audit.cleaned, audit.untimely })
    engine:signal "sigterm"
    assert.equal(0, engine:wait().status, engine:log())

    local url = require("spec.support.server").dead_url()
    local connect =
      'require("finlua.postgres").connect { host = "127.0.0.1", port = %s, user = "u", database = "d" }'
    local refused = spawn("eval", "-e", connect:format(url:match ":(%d+)")):wait()
    support.contains(refused.stderr:lower(), "refused") -- so libpq has loaded
  end)
end)
