-- Whatever `finlua run` can be told, each kind of host can set.
local support = require "spec.support.init"

-- The names in C, Lua, Python and Go, where they do not follow from that of the option.
local NAMES = {
  ["allow-host"] = { "finlua_engine_allow_host", "allow_hosts", "allow_hosts", "AllowHosts" },
  ["log-level"] = { "log_level", "log_level", "logger", "Logger" },
  ["script-cpu"] = { "script_cpu", "script_cpu", "script_cpu", "ScriptCPU" },
  ["set-file"] = { "finlua_engine_set_file", "secret_files", "secret_files", "SecretFiles" },
  namespace = { "finlua_engine_add_namespace", "namespaces", "namespaces", "Namespaces" },
  qps = { "qps", "qps", "qps", "QPS" },
  set = { "finlua_engine_set", "config", "config", "Config" },
}

-- The first is the default, and a host's own logger has the format.
local NEEDLESS = { ["all-namespaces"] = true, ["log-format"] = true, help = true }

local function names_of(option)
  local snake, camel = option:gsub("-", "_"), ("-" .. option):gsub("-(.)", string.upper)
  return table.unpack(NAMES[option] or { snake, snake, snake, camel })
end

local function lua_takes(name)
  local _, problem = pcall(require("finlua.engine").new, { [name] = coroutine.running() })
  local _, other = pcall(require("finlua.kube").connect, { [name] = coroutine.running() })
  return not (problem:find "unknown option" and other:find "unknown option")
end

describe("a host", function()
  after_each(support.cleanup)

  it("has every option of finlua run, and so every limit that can be changed", function()
    local help, missing, count = support.finlua({ "run", "--help" }).stdout, {}, 0
    local c = support.read "engine/include/finlua/engine.h"
      .. support.read "engine/include/finlua/client.h"
    local signature, body =
      support.read("bindings/python/finlua/_engine.py"):match "def __init__(%b())(.-)\n    def "
    local go = support.read "bindings/go/engine.go"

    for option in help:gmatch "\n +[-%a, ]-%-%-([%l-]+)" do
      local in_c, in_lua, in_python, in_go = names_of(option)
      for host, has in
        pairs(NEEDLESS[option] and {} or {
          C = c:find("[ *]" .. in_c .. "[;,(]") ~= nil,
          Lua = lua_takes(in_lua),
          Python = signature:find(" " .. in_python .. ":") ~= nil
            and body:find("[=( *]" .. in_python .. "%W") ~= nil,
          Go = go:find("%f[%w][oc]%." .. in_go .. "%W") ~= nil
            or go:find("options%." .. in_go) ~= nil,
        })
      do
        missing[#missing + 1] = not has and host .. " lacks --" .. option or nil
      end
      count = count + 1
    end
    assert.same({}, missing)
    assert.is_true(count >= 25)
    assert.is_false(lua_takes "colour")
    for option in support.read("docs/limits.md"):gmatch "`(%-%-[%l-]+)`[^|\n]*|\n" do
      support.contains(help, option .. " ")
    end
  end)
end)
