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

---For an element's text or an attribute's value. Raises on what XML cannot hold.
---@param text string
---@return string
function xml.escape(text)
  return native.xml_escape(text)
end

---An element as text, for an API that wants back what it has sent. Text beside children goes first.
---@param element { name: string, attributes: table<string, string>?, text: string?, children: table[]? }
---@return string
function xml.encode(element)
  return native.xml_encode(element, METATABLE)
end

return xml
