-- For finlua status: its tree as text. Lines and colours are only for a terminal.

---@type finlua.native
local native = ...
local pauses = require "finlua.internal.commands.pauses"
local shared = require "finlua.internal.commands.shared"
local shell = require "finlua.internal.commands.status.shell"

local STYLES = { subject = "1", cause = "31", faint = "2", command = "36", warning = "33" }

---@class finlua.Page
---@field lines string[]
---@field is_terminal boolean
---@field has_colour boolean

---All text goes through here, so no name or message can steer the terminal.
---@param page finlua.Page
---@param style string?
---@param text string
---@return string
local function paint(page, style, text)
  text = native.printable(text)
  return page.has_colour and style and ("\27[%sm%s\27[0m"):format(STYLES[style], text) or text
end

---@param page finlua.Page
---@param indent string
---@param is_last boolean
---@return string first
---@return string rest
local function branch(page, indent, is_last)
  if not page.is_terminal then
    return indent .. "  ", indent .. "  "
  end
  return indent .. (is_last and "└─ " or "├─ "), indent .. (is_last and "   " or "│  ")
end

---@param page finlua.Page
---@param reason table
---@return string
local function headline(page, reason)
  local message = paint(page, not reason.blockers[1] and "cause" or nil, reason.message)
  if reason.key then
    return paint(page, nil, reason.key) .. (reason.message ~= "" and ": " .. message or "")
  end
  return reason.message ~= "" and message or ""
end

---@type fun(page: finlua.Page, at: table, first: string, rest: string, namespace: string?)
local add_node

---@param page finlua.Page
---@param reason table
---@param indent string
---@param namespace string?
local function add_details(page, reason, indent, namespace)
  local margin = indent .. (not page.is_terminal and "  " or reason.blockers[1] and "│  " or "")
  for _, item in ipairs(reason.evidence) do
    table.insert(
      page.lines,
      margin .. paint(page, "faint", (item.guess and "Guess: " or "Seen: ") .. item.text)
    )
  end
  for _, step in ipairs(reason.next) do
    table.insert(
      page.lines,
      margin .. paint(page, nil, step.text .. ": ") .. paint(page, "command", step.command)
    )
    page.lines[#page.lines + 1] = step.mayLeak
      and margin .. paint(page, "warning", "  That may leak " .. step.mayLeak)
  end
  for i, blocker in ipairs(reason.blockers) do
    local first, rest = branch(page, indent, i == #reason.blockers)
    add_node(page, blocker, first, rest, namespace)
  end
end

function add_node(page, at, first, rest, namespace)
  local label = shared.label {
    kind = at.kind,
    metadata = { name = at.name, namespace = at.namespace ~= namespace and at.namespace or nil },
  }
  local line = first
    .. paint(page, "subject", label)
    .. (at.count > 1 and (" and %d more alike"):format(at.count - 1) or "")
    .. (first == "" and at.seconds and (", deleted %s ago"):format(shared.age(at.seconds)) or "")
  namespace = at.kind == "Namespace" and at.name or at.namespace or namespace
  if #at.reasons == 1 then
    local said = headline(page, at.reasons[1])
    table.insert(page.lines, line .. (said ~= "" and ": " .. said or ""))
    add_details(page, at.reasons[1], rest, namespace)
    return
  end
  table.insert(page.lines, line .. (#at.reasons == 0 and ": nothing holds it" or ""))
  for i, reason in ipairs(at.reasons) do
    local own_first, own_rest = branch(page, rest, i == #at.reasons)
    local said = headline(page, reason)
    table.insert(page.lines, own_first .. (said ~= "" and said or "its contents go first"))
    add_details(page, reason, own_rest, namespace)
  end
end

---@param command finlua.Command
---@param paused table[]
---@param nodes table[]
---@return string[] lines
return function(command, paused, nodes)
  local page = {
    lines = {},
    is_terminal = command.options.terminal ~= nil,
    has_colour = command.options.colour ~= nil,
  }
  for _, pause in ipairs(paused) do
    local lift =
      shell.finlua(command, nil, "resume", pause.key, "--own-namespace=" .. pause.namespace)
    table.insert(
      page.lines,
      paint(page, "warning", pause.key .. " is paused" .. pauses.describe(pause))
    )
    table.insert(
      page.lines,
      ("  %d waiting. To list them, and with --yes to lift it: %s"):format(
        pause.waiting,
        paint(page, "command", lift)
      )
    )
    table.insert(page.lines, "")
  end
  for i, at in ipairs(nodes) do
    add_node(page, at, "", "", nil)
    page.lines[#page.lines + 1] = i < #nodes and "" or nil
  end
  return page.lines
end
