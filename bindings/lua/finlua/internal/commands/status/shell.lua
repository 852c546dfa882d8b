-- For finlua status: the commands that it suggests. Any name stays text in them.

local shell = {}

---@param word string
---@return string
local function quote(word)
  if word:find "^[%w_./:=@,-]+$" then
    return word
  elseif not word:find "[^ -~]" then
    return "'" .. word:gsub("'", "'\\''") .. "'"
  end
  return "$'"
    .. word:gsub("[^%w_./-]", function(byte)
      return ("\\x%02x"):format(byte:byte())
    end)
    .. "'"
end

---The command goes to the cluster that was looked at.
---@param command finlua.Command
---@param words string[]
---@param namespace string?
---@return string
local function line(command, words, namespace)
  if (namespace or "") ~= "" then
    table.move({ "-n", namespace }, 1, 2, #words + 1, words)
  end
  for _, option in ipairs { "kubeconfig", "context" } do
    words[#words + 1] = command.options[option]
      and ("--%s=%s"):format(option, command.options[option])
  end
  for i, word in ipairs(words) do
    words[i] = quote(word)
  end
  return table.concat(words, " ")
end

---@param kind finlua.Kind
---@return string
function shell.resource(kind)
  return kind.group == "" and kind.kind:lower() or kind.name
end

---Such as: kubectl delete node n7
---@param command finlua.Command
---@param verb string
---@param target finlua.Target
---@param ... string
---@return string
function shell.kubectl(command, verb, target, ...)
  local resource, name = shell.resource(target.kind), target.obj:get_name()
  local words = name:find "^%-" and { "kubectl", verb, resource .. "/" .. name, ... }
    or { "kubectl", verb, resource, name, ... }
  return line(command, words, target.obj:get_namespace())
end

---@param command finlua.Command
---@param namespace string?
---@param ... string
---@return string
function shell.any(command, namespace, ...)
  return line(command, { ... }, namespace)
end

---@param command finlua.Command
---@param namespace string?
---@param ... string
---@return string
function shell.finlua(command, namespace, ...)
  return line(
    command,
    command.options.plugin and { "kubectl", "finlua", ... } or { "finlua", ... },
    namespace
  )
end

---Such as: finlua retry example.com/k configmap/a -n shop
---@param command finlua.Command
---@param verb string
---@param key string
---@param target finlua.Target
---@param ... string
---@return string
function shell.on_key(command, verb, key, target, ...)
  local operand = shell.resource(target.kind) .. "/" .. target.obj:get_name()
  return shell.finlua(command, target.obj:get_namespace(), verb, key, operand, ...)
end

return shell
