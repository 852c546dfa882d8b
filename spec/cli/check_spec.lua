local json = require "finlua.json"
local support = require "spec.support.init"

local contains = support.contains

local function script(key, options)
  return ('require("finlua").register(%q, { %s })'):format(
    key,
    options or 'resource = "cm", all = true, finalize = print'
  )
end

local function check(files, ...)
  return support.finlua({ "check", ".", ... }, { cwd = support.folder(files) })
end

describe("finlua check", function()
  after_each(support.cleanup)

  it("lists the keys of a folder's scripts, and skips what is not one", function()
    local result = check({
      ["b.lua"] = script "example.com/b",
      ["a.lua"] = "\n"
        .. script(
          "example.com/a",
          'resource = { "po", { group = "apps", version = "v1", resource = "deployments" } }, selector = "x", when = print, namespaces = { "n" }, finalize = print'
        ),
      ["a_spec.lua"] = "bad",
      [".#a.lua"] = "bad",
      ["a.lua~"] = "bad",
      ["sub/c.lua"] = "bad",
      ["dir.lua/c.lua"] = "bad",
    }, "-o", "json")
    assert.same({ 0, "" }, { result.status, result.stderr })
    assert.same({
      {
        key = "example.com/a",
        origin = "./a.lua:2",
        resources = { "po", "deployments.v1.apps" },
        selects = "x and when(obj) in n",
      },
      { key = "example.com/b", origin = "./b.lua:1", resources = { "cm" }, selects = "all" },
    }, json.decode(result.stdout).finalizers)
  end)

  it("names the line of a misspelt option, once", function()
    local result = check {
      ["dns.lua"] = script(
        "example.com/a",
        '\nresource = "cm",\nselecter = "a=b",\nfinalize = print'
      ),
    }
    assert.equal(1, result.status)
    assert.equal(
      'error ./dns.lua:3: unknown option "selecter" for key "example.com/a"; did you mean "selector"?\n',
      result.stderr
    )
  end)

  it("reports every mistake of every script, also under pcall", function()
    local result = check {
      ["a.lua"] = "local x =\n= 1",
      ["b.lua"] = script "bare" .. "\npcall(function() " .. script(
        "example.com/b",
        "timeout = 0, concurrency = 0"
      ) .. " end)",
      ["c.lua"] = script "example.com/c",
      ["d.lua"] = script "example.com/c",
      ["e.lua"] = "return {}",
    }
    assert.equal(1, result.status)
    contains(result.stderr, "./a.lua:2: unexpected symbol")
    contains(result.stderr, './b.lua:1: key "bare" must be domain/name')
    contains(result.stderr, './b.lua:2: key "example.com/b": timeout must be')
    contains(result.stderr, './b.lua:2: key "example.com/b": concurrency must be')
    contains(
      result.stderr,
      './d.lua:1: finalizer for key "example.com/c" already registered, at ./c.lua:1'
    )
    contains(result.stderr, "./e.lua: it never calls finlua.register")
    assert.equal(6, support.count(result.stderr, "\n"))
  end)

  for key, why in pairs {
    orphan = "belongs to Kubernetes",
    foregroundDeletion = "belongs to Kubernetes",
    kubernetes = "belongs to Kubernetes",
    ["kubernetes.io/pvc-protection"] = "belongs to Kubernetes",
    ["batch.kubernetes.io/job-tracking"] = "belongs to Kubernetes",
    ["Example.com/a"] = "lowercase DNS name",
    ["/a"] = "lowercase DNS name",
    ["example.com/a/b"] = "the name must be",
    ["example.com/"] = "the name must be",
    ["example.com/" .. ("a"):rep(64)] = "the name must be",
  } do
    it("refuses the key " .. key, function()
      contains(check({ ["a.lua"] = script(key) }).stderr, why)
    end)
  end

  for options, why in pairs {
    ["all = true, finalize = print"] = "resource is required",
    ['resource = "cm", all = true'] = "finalize is required",
    ['resource = "cm", finalize = print'] = "selector, when or all = true",
    ['resource = "cm", all = true, selector = "a", finalize = print'] = "cannot stand beside",
    ['resource = "apps/v1/deployments"'] = "is not a resource name",
    ['resource = { resorce = "pods" }'] = 'did you mean "resource"?',
    ['selector = " "'] = "selector is empty",
    ["selector = { matchLabels = {} }"] = "selector is empty",
    ['selector = { app = "web" }'] = 'unknown field "app"',
    ['selector = "a in b"'] = "expected (",
    ['selector = "a=b,"'] = "expected a label",
    ['selector = "a>b"'] = "need an integer",
    ['selector = "app: web"'] = 'label "app:"',
    ['namespaces = "default"'] = "namespaces must be a list",
    ["namespaces = {}"] = "namespaces must be a list",
    ['namespaces = { "team-*" }'] = 'namespace "team-*" must be',
    ['metadata_only = "yes"'] = "must be true or false",
    ['timeout = "30s"'] = "number of seconds",
    ["retry = { min = 5, max = 1 }"] = "retry.min is above retry.max",
    ["when = true"] = "when must be a function",
    ["print"] = "every option needs a name",
  } do
    it("refuses " .. options, function()
      local result = check { ["a.lua"] = script("example.com/a", options) }
      assert.equal(1, result.status)
      contains(result.stderr, why)
    end)
  end

  it(
    "loads scripts saved with CRLF, a byte-order mark, #! or UTF-16, with true line numbers",
    function()
      local text = "#!/usr/bin/env finlua\r\n" .. script "example.com/a" .. "\r\n"
      for _, saved in ipairs { text, "\xEF\xBB\xBF" .. text, "\xFF\xFE" .. text:gsub(".", "%0\0") } do
        contains(check({ ["a.lua"] = saved }).stdout, "./a.lua:2")
      end
    end
  )

  it("judges after and aliases across all the paths", function()
    local function keyed(name, option)
      return script(
        "example.com/" .. name,
        'resource = "cm", all = true, finalize = print, ' .. option
      )
    end
    local folder = support.folder {
      ["a.lua"] = keyed("a", 'after = { "old" }'),
      ["b.lua"] = keyed("b", 'aliases = { "old" }'),
      ["loop.lua"] = keyed("c", 'aliases = { "old" }, after = { "example.com/a" }'),
      ["self.lua"] = keyed("d", 'after = { "example.com/d" }'),
    }
    local function problem(...)
      local result = support.finlua({ "check", ... }, { cwd = folder })
      assert.equal(result.stderr == "" and 0 or 1, result.status)
      return result.stderr
    end
    assert.equal("", problem("a.lua", "b.lua"))
    contains(problem "a.lua", 'a.lua:1: key "example.com/a": after names "old", which no script')
    contains(
      problem("a.lua", "loop.lua"),
      "cycle: example.com/c before example.com/a before example.com/c"
    )
    contains(problem "self.lua", "self.lua:1: after makes a cycle")
    contains(problem("b.lua", "loop.lua"), 'finalizer for key "old" already registered, at b.lua:1')
  end)

  for option, why in pairs {
    ['aliases = { "orphan" }'] = "belongs to Kubernetes",
    ['aliases = { "example.com/a" }'] = "is already a name of this key",
    ['after = "example.com/b"'] = "after must be a list",
    ["give_up_after = 0"] = "give_up_after must be a number of seconds above 0",
    ['uses = { resource = "pods" }'] = "uses must be a list",
    ['uses = { { verbs = { "get" } } }'] = "uses[1]: resource is required",
    ['uses = { { resource = "pods", verbs = { "lsit" } } }'] = 'unknown verb "lsit"; did you mean "list"?',
  } do
    it("refuses " .. option, function()
      local text =
        script("example.com/a", 'resource = "cm", all = true, finalize = print,\n' .. option)
      assert.matches("a.lua:2: [^\n]*" .. why:gsub("%p", "%%%0"), check({ ["a.lua"] = text }).stderr)
    end)
  end

  it("allows no I/O while a script loads", function()
    contains(
      check({ ["a.lua"] = 'require("finlua.kube").resource("cm"):list()' }).stderr,
      "a.lua:1: no I/O or waiting is possible while a script loads"
    )
  end)
end)

describe("the command line", function()
  after_each(support.cleanup)

  it("has help and a version", function()
    assert.matches("^finlua %d+%.%d+%.%d+\n$", support.finlua({ "--version" }).stdout)
    contains(support.finlua({ "--help" }).stdout, "finlua try")
    contains(support.finlua({ "try", "-h" }).stdout, "--attempts N")
  end)

  for line, why in pairs {
    [""] = "Usage:",
    ["rum"] = 'unknown command "rum"',
    ["run"] = "name a script",
    ["run nowhere.lua"] = "cannot read nowhere.lua",
    ["run spec/unit"] = "holds no scripts",
    ["run examples/dns-record.lua"] = "no cluster is configured",
    ["run examples/dns-record.lua --kube x"] = "unknown option --kube",
    ["run examples/dns-record.lua --context="] = "--context needs a value",
    ["run examples/dns-record.lua -n A"] = 'namespace "A" must be',
    ["check examples/dns-record.lua --set x"] = "--set needs NAME=VALUE",
    ["check examples/dns-record.lua --set-file x=nowhere"] = "cannot read nowhere",
    ["check examples/dns-record.lua -o yaml"] = "must be table or json",
    ["try examples/dns-record.lua"] = "-f FILE",
    ["try examples/dns-record.lua -f examples/service.yaml --attempts 1.5"] = "whole number",
    ["try examples/dns-record.lua -f examples/service.yaml --reply 99"] = "from 200 to 599",
    ["try examples/dns-record.lua -f examples/service.yaml --reply 200 --live"] = "not both",
    ["try examples/dns-record.lua -f examples/service.yaml --allow-host http://a/"] = "must be HOST",
    ["eval"] = "give one file",
  } do
    it("ends with 2 for: finlua " .. line, function()
      local args = {}
      for word in line:gmatch "%S+" do
        args[#args + 1] = word
      end
      local result = support.finlua(args)
      assert.same({ 2, "" }, { result.status, result.stdout })
      contains(result.stderr, why)
    end)
  end

  for _, text in ipairs { "redis says: out of memory", "redis says: not enough memory" } do
    it("names the file and line of a script that raises " .. text, function()
      local folder = support.folder { ["s.lua"] = ("\nerror(%q)"):format(text) }
      local result = support.finlua({ "check", "s.lua" }, { cwd = folder })
      assert.equal(1, result.status)
      support.contains(result.stderr, "s.lua:2: " .. text)
    end)
  end
end)
