-- If kubectl can reach a cluster, finlua can, and as the same user.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local kube = require "finlua.kube"
local server = require "spec.support.server"
local support = require "spec.support.init"
local uv = require "luv"

local contains = support.contains
local WHOAMI = 'kube.resource("selfsubjectreviews"):create({}).status.userInfo'
local V1 = "client.authentication.k8s.io/v1"

local function whoami(args, options)
  return support.finlua({ "eval", "-e", WHOAMI, table.unpack(args) }, options)
end

local function base64(path)
  return support.run("openssl", { "base64", "-A", "-in", path }).stdout
end

local function executable(path)
  uv.fs_chmod(path, tonumber("700", 8))
  return path
end

local function credential(status, version)
  return json.encode { apiVersion = version or V1, kind = "ExecCredential", status = status }
end

local function plugin(body, exec)
  exec = exec or {}
  exec.apiVersion, exec.interactiveMode = exec.apiVersion or V1, exec.interactiveMode or "Never"
  exec.command = exec.command or executable(support.file("plugin", "#!/bin/sh\n" .. body))
  return { exec = exec }
end

local function trusting(entry)
  entry.server = entry.server or cluster.url
  entry["certificate-authority"] = cluster.ca
  return entry
end

local function with(entry, user)
  return { "--kubeconfig", cluster.config(entry, user) }
end

local function as(user)
  return { token = cluster.token(user) }
end

-- Each gives the expected user, then the arguments and options for both programs.
local WAYS = {
  ["a token"] = function()
    return "alice", with(nil, as "alice")
  end,
  ["a token file, over a token"] = function()
    return "bob",
      with(nil, {
        token = cluster.token "alice",
        tokenFile = support.file("t", cluster.token "bob" .. "\r\n"),
      })
  end,
  ["a scheme in capitals"] = function()
    return "bob", with(trusting { server = cluster.url:gsub("^https", "HTTPS") }, as "bob")
  end,
  ["a second document in the kubeconfig"] = function()
    local text = "# YAML\n" .. cluster.config_text(nil, as "bob") .. "\n---\nkind: Other\n"
    return "bob", { "--kubeconfig", support.file("config", text) }
  end,
  ["a plugin that prints YAML"] = function()
    local text = "apiVersion: %s\nkind: ExecCredential\nstatus:\n  token: '%s'"
    return "bob", with(nil, plugin(('echo "' .. text .. '"'):format(V1, cluster.token "bob")))
  end,
  ["certificate files"] = function()
    return "certified",
      with(nil, {
        ["client-certificate"] = cluster.dir .. "/client.crt",
        ["client-key"] = cluster.dir .. "/client.key",
      })
  end,
  ["inline certificates"] = function()
    local user = {
      ["client-certificate-data"] = base64(cluster.dir .. "/client.crt"),
      ["client-key-data"] = base64(cluster.dir .. "/client.key"),
    }
    return "certified",
      with(
        { server = cluster.url .. "/", ["certificate-authority-data"] = base64(cluster.ca) },
        user
      )
  end,
  ["~/.kube/config with relative paths"] = function()
    local text = cluster.config_text(
      { server = cluster.url, ["certificate-authority"] = "../ca.crt" },
      { tokenFile = "t" }
    )
    local home = support.folder {
      [".kube/config"] = text,
      [".kube/t"] = cluster.token "carol",
      ["ca.crt"] = support.read(cluster.ca),
    }
    return "carol", {}, { env = { HOME = home } }
  end,
  ["merged files, of which the first wins"] = function()
    local first = support.folder {
      config = "users: [{ name: u, user: { tokenFile: t } }]",
      t = cluster.token "bob",
    }
    local last = support.file("config", "current-context: none")
    local list = ("%s/none::%s/config:%s:%s"):format(
      first,
      first,
      cluster.config(nil, as "alice"),
      last
    )
    return "bob", {}, { env = { KUBECONFIG = list } }
  end,
  ["--kubeconfig over KUBECONFIG"] = function()
    return "bob", with(nil, as "bob"), { env = { KUBECONFIG = cluster.config(nil, as "alice") } }
  end,
  ["--context"] = function()
    local more = ("contexts: [{ name: two, context: { cluster: c, user: two } }]\nusers: [{ name: two, user: { token: '%s' } }]"):format(
      cluster.token "carol"
    )
    return "carol",
      { "--context", "two" },
      { env = { KUBECONFIG = cluster.config() .. ":" .. support.file("more", more) } }
  end,
  ["impersonation"] = function()
    local user = as "admin"
    user.as, user["as-uid"], user["as-groups"] = "dave", "42", { "a", "b" }
    user["as-user-extra"] = { ["example.com/scope"] = { "x", "y" } }
    return "dave", with(nil, user)
  end,
  ["insecure-skip-tls-verify"] = function()
    return "admin", with { server = cluster.url, ["insecure-skip-tls-verify"] = true }
  end,
  ["tls-server-name"] = function()
    local relay = server.relay(cluster.port, "127.0.0.2")
    return "admin",
      with(trusting {
        server = "https://127.0.0.2:" .. relay.port,
        ["tls-server-name"] = "kubernetes.default",
      })
  end,
  ["an IPv6 address"] = function()
    local relay = server.relay(cluster.port, "::1")
    return relay.port and "admin",
      relay.port and with(trusting {
        server = "https://[::1]:" .. relay.port,
        ["tls-server-name"] = "kubernetes.default",
      })
  end,
  ["a path prefix"] = function()
    local proxy = cluster.proxy()
    function proxy.intercept(request)
      local head, found = request.head:gsub(" /k8s/c%-1/", " /", 1)
      request.head = head
      return found == 0 and not request:reply(404)
    end
    return "admin", with { server = proxy.url .. "/k8s/c-1" }
  end,
  ["proxy-url"] = function()
    local entry = {
      server = "https://api.invalid",
      ["tls-server-name"] = "kubernetes.default",
      ["proxy-url"] = server.tunnel(cluster.port).url,
    }
    return "admin", with(trusting(entry)), { env = { NO_PROXY = "*" } }
  end,
  ["HTTPS_PROXY"] = function()
    local entry =
      trusting { server = "https://api.invalid:6443", ["tls-server-name"] = "kubernetes.default" }
    return "admin",
      with(entry),
      { env = { HTTPS_PROXY = server.tunnel(cluster.port).url, NO_PROXY = "localhost,i.invalid" } }
  end,
  ["no proxy for loopback"] = function()
    return "admin",
      with(),
      { env = { https_proxy = server.dead_url(), ALL_PROXY = server.dead_url() } }
  end,
  ["a plugin with arguments, variables and cluster information"] = function()
    local body = ('case "$KUBERNETES_EXEC_INFO" in *\'"server":"%s"\'*) printf "$1" "$TOKEN";; esac'):format(
      cluster.url
    )
    local exec = {
      args = { credential { token = "%s" } },
      env = { { name = "TOKEN", value = cluster.token "alice" } },
      provideClusterInfo = true,
    }
    return "alice", with(nil, plugin(body, exec)), { env = { TOKEN = "wrong" } }
  end,
  ["a v1beta1 plugin beside the kubeconfig that gives a certificate"] = function()
    local status = {
      clientCertificateData = support.read(cluster.dir .. "/client.crt"),
      clientKeyData = support.read(cluster.dir .. "/client.key"),
    }
    local user = { exec = { apiVersion = V1 .. "beta1", command = "./plugin" } }
    local folder = support.folder {
      config = cluster.config_text(nil, user),
      plugin = "#!/bin/sh\ncat <<'E'\n" .. credential(status, V1 .. "beta1") .. "\nE",
    }
    executable(folder .. "/plugin")
    return "certified", { "--kubeconfig", folder .. "/config" }
  end,
  ["a token, over a plugin"] = function()
    local user = plugin "exit 1"
    user.token = cluster.token "bob"
    return "bob", with(nil, user)
  end,
}

cluster.suite(describe, pending)("getting in", function()
  local with_whoami = cluster.since(28, it, pending)

  after_each(support.cleanup)

  for name, way in pairs(WAYS) do
    with_whoami("gives kubectl's user with " .. name, function()
      local user, args, options = way()
      if not user then
        return pending "this machine has no IPv6 loopback"
      end
      local ours = whoami(args, options)
      assert.equal(0, ours.status, ours.stderr)
      assert.equal(user, json.decode(ours.stdout).username)
      assert.equal(name == "insecure-skip-tls-verify", ours.stderr:find "is not verified" ~= nil)
      local theirs =
        support.run("kubectl", { "auth", "whoami", "-o", "json", table.unpack(args) }, options)
      assert.equal(0, theirs.status, theirs.stderr)
      assert.same(json.decode(theirs.stdout).status.userInfo, json.decode(ours.stdout))
    end)
  end

  with_whoami("works from a server, CA and credentials in memory", function()
    local options = { server = cluster.url, ca = support.read(cluster.ca) }
    options.certificate, options.key =
      support.read(cluster.dir .. "/client.crt"), support.read(cluster.dir .. "/client.key")
    assert.equal(
      "certified",
      kube.connect(options).resource("selfsubjectreviews"):create({}).status.userInfo.username
    )
    local call = ('kube.connect({ server = %q, ca = %q, token = %q }).resource("selfsubjectreviews")'):format(
      cluster.url,
      options.ca,
      cluster.token "bob"
    )
    support.succeeds(
      ('assert(%s:create({}).status.userInfo.username == "bob")'):format(call),
      "--live"
    )
  end)

  it("sends no credentials over plain HTTP", function()
    local service = server.service(500)
    whoami(with { server = service.url })
    assert.is_nil(service.requests[1].headers.authorization)
  end)

  it("says what is wrong with a configuration", function()
    local function refused(status, why, args)
      local result = whoami(args)
      assert.same({ status, 1 }, { result.status, support.count(result.stderr, "\n") })
      contains(result.stderr, why)
      support.lacks(result.stderr, cluster.token "admin")
    end
    refused(
      2,
      'there is no context "x"; there are: test',
      { "--kubeconfig", cluster.kubeconfig, "--context", "x" }
    )
    refused(
      2,
      "config: line 2: not valid YAML",
      { "--kubeconfig", support.file("config", "a: b\n\tc") }
    )
    refused(2, "is not a kubeconfig", { "--kubeconfig", "examples/service.yaml" })
    refused(2, "the cluster has no server", with {})
    refused(
      2,
      "certificate-authority-data is not base64",
      with { server = cluster.url, ["certificate-authority-data"] = "!" }
    )
    refused(
      2,
      "has no client-key",
      with(nil, { ["client-certificate"] = cluster.dir .. "/client.crt" })
    )
    refused(
      2,
      "the token has a line break",
      with(nil, { token = cluster.token "admin" .. "\nX: y" })
    )
    refused(
      2,
      "tokenFile must name a file",
      with(nil, { tokenFile = cluster.token("admin"):rep(4) })
    )
    refused(1, "is not an ExecCredential", with(nil, plugin("echo " .. cluster.token "admin")))
    refused(2, "interactiveMode is Always", with(nil, plugin("", { interactiveMode = "Always" })))
    refused(1, "certificate", with { server = cluster.url })
    refused(
      1,
      "certificate",
      with { server = cluster.url, ["certificate-authority"] = cluster.dir .. "/client-ca.crt" }
    )
    refused(1, "401 Unauthorized", with(nil, { token = "wrong" }))
    refused(1, "status 3: please log in", with(nil, plugin "echo please log in >&2; exit 3"))
    refused(
      1,
      "No such file or directory; install it",
      with(nil, plugin("", { command = "no-such-plugin", installHint = "install it" }))
    )
    refused(1, "neither a token nor", with(nil, plugin(("echo '%s'"):format(credential {}))))
  end)

  describe("with a plugin", function()
    -- Gives the users of three requests, and how often the plugin ran.
    local function runs(first, later)
      local folder = support.folder { ["1"] = credential(first), ["2"] = credential(later or first) }
      local body = ("cd %s; if [ -e ran ]; then cat 2; else cat 1; fi; echo >>ran"):format(folder)
      local code = ("for _ = 1, 3 do print(%s.username) end"):format(WHOAMI)
      local result = support.finlua { "eval", "-e", code, table.unpack(with(nil, plugin(body))) }
      assert.equal(0, result.status, result.stderr)
      return { result.stdout, #support.read(folder .. "/ran") }
    end

    with_whoami("keeps a credential until it expires, and asks again after a 401", function()
      assert.same({ ("alice\n"):rep(3), 1 }, runs(as "alice", as "bob"))
      assert.same(
        { ("bob\n"):rep(3), 2 },
        runs(
          { token = cluster.token "alice", expirationTimestamp = "2020-01-01T00:00:00Z" },
          as "bob"
        )
      )

      -- The server then closes the connection, which now and then cuts another request off.
      for _ = 1, 40 do
        assert.same({ ("bob\n"):rep(3), 2 }, runs({ token = "revoked" }, as "bob"))
      end
    end)

    it("stays responsive while it runs, and passes on its prompt", function()
      local stage = Stage.new()
      stage:save "main.lua"
      local engine =
        stage:launch(cluster.config(nil, plugin "echo open the browser >&2; exec sleep 120"))
      engine:logs "the credential plugin says: open the browser"
      engine.stop()
    end)
  end)

  it("works in a Pod, leaves the Pod's namespace alone, and follows its token", function()
    local stage, own = Stage.new(), Stage.new()
    local accounts = cluster.admin.resource("sa"):namespace(own.namespace)
    local function token_of(name)
      accounts:create { metadata = { name = name } }
      for _, namespace in ipairs { stage.namespace, own.namespace } do
        cluster.grant(
          ("system:serviceaccount:%s:%s"):format(own.namespace, name),
          namespace,
          { { apiGroups = { "" }, resources = { "configmaps" }, verbs = { "*" } } }
        )
      end
      cluster.let_read_pauses(
        ("system:serviceaccount:%s:%s"):format(own.namespace, name),
        own.namespace
      )
      return accounts:create({ metadata = { name = name }, spec = {} }, { subresource = "token" }).status.token
    end
    local old = token_of "old"
    local account = support.folder {
      token = old,
      ["ca.crt"] = support.read(cluster.ca),
      namespace = own.namespace,
    }
    local env = {
      KUBERNETES_SERVICE_HOST = "127.0.0.1",
      KUBERNETES_SERVICE_PORT = cluster.port,
      FINLUA_SERVICE_ACCOUNT_DIR = account,
    }
    own:create "ours"
    local engine = support.daemon({
      stage:save("main.lua", { body = "return true" }),
      "-n",
      stage.namespace,
      "-n",
      own.namespace,
    }, { env = env })
    engine:logs "watching"
    stage:catch_up()
    assert.same({}, own:keys "ours")

    support.write(account .. "/token", token_of "new")
    accounts:delete "old"
    local revoked = kube
      .connect({ server = cluster.url, ca = support.read(cluster.ca), token = old })
      .metadata("cm")
      :namespace(own.namespace)
    support.eventually(function()
      return not pcall(revoked.list, revoked)
    end)
    stage:doom "a"
    stage:is_gone "a"
    support.lacks(engine:log(), "401")
  end)
end)
