-- Where other clients and servers set the rule.
local cluster = require "spec.support.cluster"
local server = require "spec.support.server"
local support = require "spec.support.init"

local contains = support.contains

local function eval(code, kubeconfig, env)
  return support.finlua(
    { "eval", "--kubeconfig", kubeconfig, "-n", "default", "-e", code },
    { env = env }
  )
end

cluster.suite(describe, pending)("as client-go does,", function()
  after_each(support.cleanup)

  it("a watch asks for no compression, and a list does", function()
    local proxy = cluster.proxy()
    local code =
      'local maps = kube.resource "cm" maps:list() for _ in maps:watch { timeout = 1 } do end'
    assert.equal("", eval(code, proxy.kubeconfig).stderr)
    assert.equal("gzip", proxy.lists()[1].headers["accept-encoding"])
    assert.is_nil(proxy.watches()[1].headers["accept-encoding"])
  end)

  it("a Status with no kind answers a delete, and nothing else", function()
    local proxy = cluster.proxy()
    function proxy.intercept(request)
      if request.path:find "/configmaps" then
        request:reply(200, '{"metadata":{},"status":"Success"}', cluster.JSON)
        return true
      end
    end
    assert.equal("deleted\n", eval('kube.resource("cm"):delete "a"', proxy.kubeconfig).stdout)
    contains(eval('kube.resource("cm"):get "a"', proxy.kubeconfig).stderr, "it has no kind")
  end)

  it("SSL_CERT_FILE stands for the system's CAs", function()
    local kubeconfig, code =
      cluster.config { server = cluster.url }, '#kube.resource("ns"):list() > 0'
    contains(eval(code, kubeconfig).stderr, "certificate")
    assert.equal("true\n", eval(code, kubeconfig, { SSL_CERT_FILE = cluster.ca }).stdout)
  end)

  it("a proxy-url keeps the port that it has", function()
    local tunnel = server.tunnel(cluster.port)
    local kubeconfig = cluster.config {
      server = cluster.url,
      ["certificate-authority"] = cluster.ca,
      ["proxy-url"] = tunnel.url,
    }
    assert.equal("true\n", eval('#kube.resource("ns"):list() > 0', kubeconfig).stdout)
    assert.equal("CONNECT", tunnel.requests[1].method)
  end)
end)
