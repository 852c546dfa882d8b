-- Large input works, and past a limit comes a refusal, within a cap on memory and CPU time.
local json = require "finlua.json"
local support = require "spec.support.init"

local contains = support.contains

-- ASan reserves terabytes of addresses and is slow, so it has no cap on memory, and no bulk.
local IS_SANITIZED = support.build:find "sanitize$"
local CAPS = "ulimit -t 40" .. (IS_SANITIZED and "" or " && ulimit -v 1500000 && ulimit -s 4096")

local function capped(args, files)
  return support.run(
    "sh",
    { "-c", CAPS .. ' && exec "$@"', "sh", support.program, table.unpack(args) },
    { cwd = support.folder(files) }
  )
end

local HEAD =
  '{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"name":"w","namespace":"n"},'
local YAML_HEAD = "apiVersion: example.com/v1\nkind: Widget\nmetadata: { name: w, namespace: ns }\n"

-- One attempt of a finalize function's body.
local function try(body, manifest, file)
  local script = 'finlua.register("example.com/a", { resource = "widgets", all = true, finalize = function(obj)\n'
    .. 'local client = kube.resource("widgets"):namespace(obj:get_namespace()) %s return true end })'
  return capped(
    { "try", "s.lua", "-f", file or "o.yaml", "--attempts=1", "--script-cpu=60", "-o", "json" },
    { ["s.lua"] = support.PRELUDE .. script:format(body), ["o.yaml"] = manifest or YAML_HEAD }
  )
end

local function released(result)
  assert.equal(0, result.status, result.stderr:sub(-2000))
  return json.decode(result.stdout).objects[1].object
end

local function numbered(count, format, separator)
  local parts = {}
  for i = 1, count do
    parts[i] = format:gsub("@", i)
  end
  return table.concat(parts, separator)
end

describe("under a cap on memory and time", function()
  after_each(support.cleanup)

  local function in_bulk(name, test)
    if not IS_SANITIZED then
      it(name, test)
    end
  end

  in_bulk("a script adds 200,000 keys to one map", function()
    local result = try 'obj.spec = {} for i = 1, 2e5 do obj.spec["k" .. i] = i end'
    assert.equal(0, result.status, result.stderr:sub(-2000))
    assert.equal(200000, select(2, result.stdout:gsub('"k(%d+)": %1', "")))
  end)

  in_bulk("a kubeconfig has 100,000 users", function()
    local result = capped(
      { "status", "--kubeconfig", "k" },
      { k = ('{"users":[%s,{"name":"u7"}]}'):format(numbered(1e5, '{"name":"u@"}', ",")) }
    )
    contains(result.stderr, 'k: user "u7" is there twice')
  end)

  it("a script changes the bottom of an object that is 10,000 deep", function()
    local obj = released(
      try(
        "local at = obj:deep_copy() obj.spec = at.spec at = at.spec while at.a do at = at.a end at.b = 2",
        HEAD .. '"spec":' .. ('{"a":'):rep(9998) .. '{"b":1}' .. ("}"):rep(9999)
      )
    )
    assert.equal(('{"a":'):rep(9998) .. '{"b":2}' .. ("}"):rep(9998), json.encode(obj.spec))
  end)

  local function json_patch(count, op)
    return ('local ops = {} for i = 1, %d do ops[i] = %s end client:patch("w", ops, { type = "json" })'):format(
      count,
      op
    )
  end
  for why, body in pairs {
    ["more than 10,000 operations"] = json_patch(10001, '{ op = "add", path = "/a", value = 1 }'),
    ["copies more than 64 MiB"] = json_patch(
      99,
      '{ op = "copy", from = "/metadata", path = "/metadata/" .. i }'
    ),
    ["its result is nested more than 10,100 deep"] = "local t = {} for _ = 1, 6000 do t = { a = t } end "
      .. json_patch(2, '{ op = "add", path = ("/a"):rep(i * 6000 - 5999), value = t }'),
    ["past the limit of 2,000,000 values"] = 'json.decode("[" .. ("0,"):rep(2e6) .. "0]")',
    ["past the limit of 64 MiB of text"] = 'local t, s = {}, ("x"):rep(1e6) for i = 1, 1e4 do t[i] = s end obj.spec = t',
    ["not enough memory: the script may use 64 MiB"] = 'local t = {} for i = 1, 1e4 do t[i] = ("x"):rep(1e6) end',
  } do
    local test = why:find "MiB" and in_bulk or it
    test("an attempt fails with: " .. why, function()
      local result = try(body)
      assert.equal(1, result.status, result.stderr)
      contains(result.stderr, why)
    end)
  end

  in_bulk("a script that is larger than its memory is refused", function()
    local result = capped(
      { "check", "s.lua", "--script-memory=2" },
      { ["s.lua"] = ("print 'x'\n"):rep(5e5) }
    )
    assert.not_equal(0, result.status)
    contains(result.stdout .. result.stderr, "the script may use 2 MiB")
  end)

  local bomb = "a0: &a0 [x]\n"
  for i = 1, 30 do
    bomb = bomb .. ("a%d: &a%d [%s]\n"):format(i, i, ("*a" .. i - 1):rep(8, ","))
  end
  for _, case in ipairs {
    { "JSON that is too deep", "nested more than 10,100 deep", HEAD .. '"a":' .. ("["):rep(1e6) },
    { "YAML that is too deep", "nested more than 1000 deep", "a: " .. ("["):rep(1e6) },
    { "an alias bomb", "aliases expand to more than 64 MiB", bomb },
    {
      "merges in merges",
      "aliases expand to more than 64 MiB",
      "a: " .. ("{<<: "):rep(900) .. "{" .. numbered(2000, "k@: 1", ",") .. ("}"):rep(901),
    },
    { "a file with no end", "larger than 256 MiB", "", "/dev/zero" },
  } do
    local test = case[2]:find "MiB" and in_bulk or it
    test(case[1] .. " is refused", function()
      local result = try("", case[3], case[4])
      assert.equal(2, result.status, result.stderr)
      contains(result.stderr, case[2])
    end)
  end
end)
