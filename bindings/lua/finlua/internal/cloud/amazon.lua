-- What AWS's services share: their addresses, and XML replies.

local xml = require "finlua.xml"

local amazon = {}

-- The domain of each of Amazon's partitions but the usual one, by how its regions' names begin.
local DOMAINS = {
  ["cn-"] = "amazonaws.com.cn",
  ["eusc-"] = "amazonaws.eu",
  ["eu-isoe-"] = "cloud.adc-e.uk",
  ["us-iso-"] = "c2s.ic.gov",
  ["us-isob-"] = "sc2s.sgov.gov",
  ["us-isof-"] = "csp.hci.ic.gov",
}

---@param service string
---@param region string
---@return string
function amazon.url(service, region)
  local domain = DOMAINS[region:match "^%a+%-iso%a?%-" or region:match "^%a+%-"]
  return ("https://%s.%s.%s"):format(service, region, domain or "amazonaws.com")
end

---An element around all that a reply holds. So it may be empty, or in a test a part of a real one.
---@param body string
---@return finlua.Element
function amazon.read(body)
  return xml.decode("<reply>" .. body:gsub("^[^<]*<%?xml.-%?>", "") .. "</reply>")
end

---The outermost elements of this name, at any depth.
---@param element finlua.Element
---@param name string
---@param found? finlua.Element[]
---@return finlua.Element[]
function amazon.elements(element, name, found)
  found = found or {}
  for _, child in ipairs(rawget(element, "children") or {}) do
    if child.name == name then
      found[#found + 1] = child
    elseif rawget(child, "children") then
      amazon.elements(child, name, found)
    end
  end
  return found
end

---The text of the first one.
---@param element finlua.Element
---@param name string
---@return string?
function amazon.text(element, name)
  local first = amazon.elements(element, name)[1]
  return first and first.text
end

return amazon
