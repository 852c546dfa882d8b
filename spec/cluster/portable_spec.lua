-- What ./dev dist makes for Python and Go, in a root that has nothing else of this machine's.
local Stage = require "spec.support.stage"
local cluster = require "spec.support.cluster"
local json = require "finlua.json"
local support = require "spec.support.init"

local contains, DIST = support.contains, support.build .. "/dist/"
local PYTHON, VENV = os.getenv "FINLUA_TEST_PYTHON", os.getenv "FINLUA_TEST_VENV"
local GO_HOST = os.getenv "FINLUA_TEST_STATIC_GO_HOST"

local function shell(script, ...)
  local result = support.spawn("bash", { "-euo", "pipefail", "-c", script, "bash", ... }):wait(120)
  assert.equal(0, result.status, result.stdout .. result.stderr)
  return result.stdout
end

-- A root with the C library and its loader, and the examples.
local function new_root()
  local root = support.folder()
  shell(
    [[libc=$(ldd /bin/true | grep -o '/[^ ]*libc\.so\.6')
      cp -L --parents $(ldd /bin/true | grep -o '/[^ ]*') "${libc%/*}/libm.so.6" "$1"
      cp -r examples "$1"]],
    root
  )
  return root
end

local function spawn_in(root, env, ...)
  return support.spawn("unshare", { "--map-root-user", "--root", root, ... }, { env = env })
end

local function run_in(root, env, ...)
  local result = spawn_in(root, env, ...):wait()
  assert.equal(0, result.status, result.stderr)
  return result.stdout .. result.stderr
end

local can_chroot = os.execute "unshare --map-root-user true 2>/dev/null" and describe or pending

can_chroot("the packages of ./dev dist #portable", function()
  after_each(support.cleanup)
  local with_python = VENV and it or pending

  local function install_wheel(root)
    shell('"$1/bin/pip" install -q --no-index --target "$2/opt" "$3"finlua-*.whl', VENV, root, DIST)
  end

  with_python(
    "have a wheel, built from the sdist, whose command and host need only Python",
    function()
      local root = new_root()
      install_wheel(root)
      local try =
        "/opt/bin/finlua try /examples/dns-record.lua -f /examples/service.yaml --set dns_url=https://dns.example.com --reply 204"
      local words = {}
      for word in try:gmatch "%S+" do
        words[#words + 1] = word
      end
      contains(run_in(root, nil, table.unpack(words)), "cleaned up, key released")

      -- Python, with its own modules and the libraries that it and ctypes load.
      local python = shell(
        [[python=$(realpath "$1")
        library=$("$python" -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')
        tar -c --exclude={site-packages,test,__pycache__,'config-*'} "$library" 2>/dev/null | tar -x -C "$2"
        cp -L --parents "$python" $(ldd "$python" "$library"/lib-dynload/_ctypes.* | grep -oP '=> \K/\S+' | sort -u) "$2"
        printf %s "$python"]],
        PYTHON,
        root
      )
      assert.equal(
        "",
        shell([[find "$1" -regex '.*/lib\(curl\|ssl\|crypto\|lua\|yaml\|ev\)[-.0-9]*\.so.*']], root)
      )
      local env = {
        PYTHONPATH = "/opt",
        PYTHONHOME = python:match "(.*)/bin/",
        LD_LIBRARY_PATH = python:match "(.*)/bin/" .. "/lib",
      }
      local printed = run_in(root, env, python, "/examples/embed/host.py", "shop")
      assert.equal("12", json.decode(printed:match "[^\n]+").object.data.balance)
    end
  )

  with_python(
    "have a wheel for glibc 2.34, with the licence of each library that it carries",
    function()
      local root = support.folder()
      install_wheel(root)
      local info = shell('printf %s "$1"/opt/finlua-*.dist-info', root)
      contains(support.read(info .. "/WHEEL"), "Tag: py3-none-manylinux_2_34_")
      for package in
        ("curl libssl-dev nghttp2 zlib1g-dev libmicrohttpd cjson expat libev libyaml-dev libnanopb-dev lua5.4"):gmatch "%S+"
      do
        assert.matches(
          "[Cc]opyright",
          support.read(("%s/licenses/%s/copyright"):format(info, package))
        )
      end
      contains(support.read(info .. "/licenses/common-licenses/Apache-2.0"), "Apache License")
      contains(support.read(info .. "/licenses/LICENSE"), "MIT")
    end
  )

  with_python("and pip bring the command from a git URL too", function()
    contains(support.run(VENV .. "/bin/finlua", { "--version" }).stdout, "finlua 0.")
  end)

  local with_cluster = VENV and cluster.suite(it, pending) or pending
  with_cluster("trust the CAs of other distributions, and none where there are none", function()
    local root = new_root()
    install_wheel(root)
    support.write(root .. "/kubeconfig", cluster.config_text { server = cluster.url })
    local function connect()
      local code = 'print(require("finlua.kube").resource("namespaces"):get("default"):get_name())'
      return spawn_in(root, nil, "/opt/bin/finlua", "eval", "--kubeconfig=/kubeconfig", "-e", code):wait()
    end
    contains(connect().stderr, "certificate")
    for _, path in ipairs {
      "/etc/ssl/certs/ca-certificates.crt",
      "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
      "/etc/pki/tls/certs/ca-bundle.crt",
      "/etc/ssl/ca-bundle.pem",
      "/etc/ssl/cert.pem",
    } do
      shell('rm -rf "$1/etc" && install -D "$2" "$1$3"', root, cluster.ca, path)
      local result = connect()
      assert.equal("default\n", result.stdout, path .. result.stderr)
    end
  end)

  it("have a static library that shows a host no names but finlua's", function()
    local names =
      shell('nm -g --defined-only -j "$1"static/lib/libfinlua.a | grep -v "^$\\|:$"', DIST)
    contains(names, "finlua_engine_new\n")
    assert.equal("", (names:gsub("finlua_[%w_]+\n", "")))
  end)

  local with_go = GO_HOST and cluster.suite(it, pending) or pending
  with_go("have a static library, with which a Go host needs only the C library", function()
    local stage, root = Stage.new "services", new_root()
    local entry = { server = cluster.url, ["certificate-authority"] = "/ca" }
    shell('cp "$2" "$1/host" && cp "$3" "$1/ca"', root, GO_HOST, cluster.ca)
    support.write(root .. "/kubeconfig", cluster.config_text(entry))
    local host = spawn_in(
      root,
      nil,
      "/host",
      "-kubeconfig=/kubeconfig",
      "-namespace=" .. stage.namespace,
      "-script=/examples/dns-record.lua",
      "-dns-url=" .. stage.service.url
    )
    support.recent_log = function()
      return host:log()
    end
    local service = stage:create("web", nil, {
      metadata = { labels = { dns = "managed" } },
      spec = { type = "ExternalName", externalName = "example.com" },
    })
    stage:has_keys("web", { "example.com/dns-record" })
    stage.objects:delete "web"
    stage:is_gone "web"
    assert.equal("/records/" .. service:get_uid(), stage.service.requests[1].path)
  end)
end)
