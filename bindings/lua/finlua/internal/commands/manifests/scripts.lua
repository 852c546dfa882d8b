-- The loaded scripts, with their modules, as the entries of ConfigMaps.

local check = require "finlua.internal.check"
local crypto = require "finlua.crypto"
local shared = require "finlua.internal.commands.shared"

local scripts = {}

local MOST_BYTES = 1024 * 1024 -- in a ConfigMap or a Secret

---One folder of scripts.
---@class finlua.Folder
---@field name string "scripts", "scripts-2" and so on.
---@field files table<string, string> The text of each, by its path in the folder.

---@param text string
---@return string
local function short_hash(text)
  return crypto.hex_encode(crypto.sha256(text)):sub(1, 8)
end

---A key of a ConfigMap or Secret for this name, which no other name has.
---@param name string
---@return string
function scripts.data_key(name)
  local is_plain = name:find "^%w[%w_.-]*$" and #name < 200
  return is_plain and name or "_" .. short_hash(name) .. "_" .. name:gsub("[^%w.-]", "_"):sub(-100)
end

---@param what string
---@param size integer
function scripts.check_size(what, size)
  if size > MOST_BYTES then
    shared.refuse("%s take %d bytes, and Kubernetes allows 1 MiB", what, size)
  end
end

---@param command finlua.Command
---@return finlua.Folder[]
---@return string[] builtins
function scripts.gather(command)
  local by_path, builtins, folders = {}, {}, {}
  for _, path in ipairs(check.sorted_keys(command.scripts)) do
    local folder, name = path:match "^(.-)([^/]*)$"
    local script = command.scripts[path]

    -- A folder's scripts are its *.lua, but for hidden files and specs.
    name = name:find "^[^.].*%.lua$" and not name:find "_spec%.lua$" and name
      or "script-" .. short_hash(name) .. ".lua"
    if path:find "^builtin:" then
      table.insert(builtins, path)
    else
      by_path[folder] = check.merged(by_path[folder] or {}, script.modules, { [name] = script.text })
    end
  end
  for number, path in ipairs(check.sorted_keys(by_path)) do
    local files, size = {}, 0
    for name, encoded in pairs(by_path[path]) do
      files[name] = crypto.base64_decode(encoded)
      size = size + #files[name]
    end
    scripts.check_size("the scripts of " .. (path == "" and "." or path), size)
    folders[number] = { name = "scripts" .. (number > 1 and "-" .. number or ""), files = files }
  end
  return folders, builtins
end

---The `data` and `binaryData` of the folder's ConfigMap.
---@param folder finlua.Folder
---@param key_for fun(path: string): string?
---@return table
function scripts.content(folder, key_for)
  local content = {}
  for path, text in pairs(folder.files) do
    local field, key =
      utf8.len(text) and not text:find "\0" and "data" or "binaryData", key_for(path)
    if key then
      content[field] = content[field] or {}
      content[field][key] = field == "data" and text or crypto.base64_encode(text)
    end
  end
  return content
end

---The key under which --scripts-from finds this file; nil for a module that no `require` can name.
---@param path string
---@return string?
function scripts.watched_key(path)
  if path:find "/" then
    return path:find "^[%w_/-]+%.lua$" and (path:gsub("/", ".")) or nil
  end
  return path:find "^lib%." and "script-" .. short_hash(path) .. ".lua" or scripts.data_key(path)
end

return scripts
