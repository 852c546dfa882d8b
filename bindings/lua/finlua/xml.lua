---@type finlua.native
local native = ...
local check = require "finlua.internal.check"

---@class finlua.Element
---@field name string Without its namespace prefix.
---@field attributes table<string, string> By their names as written.
---@field text string All that is directly inside it.
---@field children finlua.Element[]
local Element = {}

-- Most elements have neither of these tables, so they are made on first use.
local METATABLE = {
  __index = function(element, name)
    if name == "attributes" or name == "children" then
      element[name] = {}
    end
    return rawget(element, name) or Element[name]
  end,
}
local NONE = {}

---@param path string Names below this element, such as "Contents/Key". Namespaces do not count.
---@return finlua.Element[] # in the document's order
function Element:all(path)
  check.value("the path", path, "text")
  local found = { self }
  for step in (path .. "/"):gmatch "(.-)/" do
    local name = step:gsub("^[%w_.-]+:", ""):match "^[%a_\128-\255][%w_.\128-\255-]*$"
      or check.raise("%q is not a path such as Contents/Key", path)
    local below = {}
    for _, element in ipairs(found) do
      for _, child in ipairs(rawget(element, "children") or NONE) do
        below[#below + 1] = child.name == name and child or nil
      end
    end
    found = below
  end
  return found
end

---The first one. Raises if there is none.
---@param path string
---@return finlua.Element
function Element:find(path)
  return self:all(path)[1] or check.raise("the XML element %s has no %s", self.name, path)
end

local xml = {}

---Refuses a DOCTYPE, more than 64 MiB, and more than 128 levels.
---@param text string
---@return finlua.Element # the root
function xml.decode(text)
  check.value("the XML", text, "string")
  local document, failure = native.xml(text, METATABLE)
  return document and document.children[1] or check.raise("%s", failure.message)
end

---@param character string
---@return string
local function reference(character)
  return ("&#%d;"):format(character:byte())
end

---For an element's text or an attribute's value. Raises on what XML cannot hold.
---@param text string
---@return string
function xml.escape(text)
  check.value("the text", text, "string")
  if not utf8.len(text) or text:find "[\0-\8\11\12\14-\31]" or text:find "\xEF\xBF[\xBE\xBF]" then
    check.raise "XML cannot hold this text: it has a control character, or is not UTF-8"
  end
  return (text:gsub("[&<>\"'\t\n\r]", reference))
end

---@param name string
---@return string
local function check_name(name)
  check.value("a name", name, "text")
  return name:find "^[%a_\128-\255][%w_:.\128-\255-]*$" and name
    or check.raise("%q cannot be a name in XML", name)
end

---An element as text, for an API that wants back what it has sent. Text beside children goes first.
---@param element { name: string, attributes: table<string, string>?, text: string?, children: table[]? }
---@return string
function xml.encode(element)
  check.value("the element", element, "table")
  local parts, children = { "<", check_name(element.name) }, element.children or NONE
  for _, name in ipairs(check.sorted_keys(element.attributes or NONE)) do
    parts[#parts + 1] = (' %s="%s"'):format(check_name(name), xml.escape(element.attributes[name]))
  end
  local text = element.text or ""
  parts[#parts + 1] = ">" .. ((#children == 0 or text:find "%S") and xml.escape(text) or "")
  for _, child in ipairs(check.list("children", children)) do
    parts[#parts + 1] = xml.encode(child)
  end
  return ("%s</%s>"):format(table.concat(parts), element.name)
end

return xml
