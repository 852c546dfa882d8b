-- For finlua status: its tree as text. Lines and colours are only for a terminal.

---@type finlua.native
local native = ...
local Leases = require "commands.leases"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local shell = require "commands.status.shell"

local STYLES = { subject = "1", cause = "31", faint = "2", command = "36", warning = "33" }

---All text goes through here, so no name or message can steer the terminal.
---@param style string?
---@param text string
---@return string
local function paint(style, text)
  text = native.printable(text)
  return native.has_colour and style and ("\27[%sm%s\27[0m"):format(STYLES[style], text) or text
end

---@param indent string
---@param is_last boolean
---@return string first
---@return string rest
local function branch(indent, is_last)
  if not native.is_terminal then
    return indent .. "  ", indent .. "  "
  end
  return indent .. (is_last and "└─ " or "├─ "), indent .. (is_last and "   " or "│  ")
end

---@param reason table
---@return string
local function headline(reason)
  local message =
    paint(not reason.blockers[1] and not reason.calm and "cause" or nil, reason.message)
  if reason.key then
    return paint(nil, reason.key) .. (reason.message ~= "" and ": " .. message or "")
  end
  return reason.message ~= "" and message or ""
end

---@type fun(lines: string[], at: table, first: string, rest: string, namespace: string?)
local add_node

---@param lines string[]
---@param reason table
---@param indent string
---@param namespace string?
local function add_details(lines, reason, indent, namespace)
  local margin = indent .. (not native.is_terminal and "  " or reason.blockers[1] and "│  " or "")
  for _, item in ipairs(reason.evidence) do
    lines[#lines + 1] = margin
      .. paint(
        "faint",
        (item.weak and "Weak guess: " or item.guess and "Guess: " or "Seen: ") .. item.text
      )
  end
  for _, step in ipairs(reason.next) do
    lines[#lines + 1] = margin .. paint(nil, step.text .. ": ") .. paint("command", step.command)
    lines[#lines + 1] = step.mayLeak
      and margin .. paint("warning", "  That may leak " .. step.mayLeak)
    lines[#lines + 1] = step.destroys
      and margin .. paint("cause", "  That destroys " .. step.destroys)
  end
  for i, blocker in ipairs(reason.blockers) do
    local first, rest = branch(indent, i == #reason.blockers)
    add_node(lines, blocker, first, rest, namespace)
  end
end

function add_node(lines, at, first, rest, namespace)
  local label = check.label {
    kind = at.kind,
    metadata = { name = at.name, namespace = at.namespace ~= namespace and at.namespace or nil },
  }
  local line = first
    .. paint("subject", label)
    .. (at.count > 1 and (" and %d more alike"):format(at.count - 1) or "")
    .. (first == "" and at.seconds and (", deleted %s ago"):format(command.age(at.seconds)) or "")
    .. (
      at.deselectedSeconds and (", deselected %s ago"):format(command.age(at.deselectedSeconds))
      or ""
    )
  namespace = at.kind == "Namespace" and at.name or at.namespace or namespace
  if #at.reasons == 1 then
    local said = headline(at.reasons[1])
    lines[#lines + 1] = line .. (said ~= "" and ": " .. said or "")
    add_details(lines, at.reasons[1], rest, namespace)
    return
  end
  lines[#lines + 1] = line .. (#at.reasons == 0 and ": nothing holds it" or "")
  for i, reason in ipairs(at.reasons) do
    local own_first, own_rest = branch(rest, i == #at.reasons)
    local said = headline(reason)
    lines[#lines + 1] = own_first .. (said ~= "" and said or "its contents go first")
    add_details(lines, reason, own_rest, namespace)
  end
end

---@param report { pauses: table[], engines: table[], tombstones: table[], inventories: table[]? }
---@param nodes table[]
---@return string[] lines
return function(report, nodes)
  local lines = {}
  for _, pause in ipairs(report.pauses) do
    local listing = shell.line("finlua restore {home}", { home = pause.namespace })
    local advice = ("  %d waiting. To list what can be brought back: "):format(pause.waiting)
    lines[#lines + 1] = paint("warning", pause.key .. " is paused" .. Leases.describe(pause))
    lines[#lines + 1] = pause.deselected == pause.waiting
        and ("  %d waiting, which live and are no longer selected"):format(pause.waiting)
      or advice .. paint("command", listing)
    lines[#lines + 1] = ""
  end
  for _, waiting in ipairs(report.tombstones) do
    local text = "%s has %s, the first due in %s. To list them: "
    local values = { home = waiting.home, namespace = command.namespaces[1] }
    local listing = shell.line("finlua restore {home} {namespace}", values)
    lines[#lines + 1] = paint(
      nil,
      text:format(
        waiting.key,
        command.count(waiting.count, "tombstone"),
        command.age(waiting.dueSeconds)
      )
    ) .. paint("command", listing)
    lines[#lines + 1] = ""
  end
  for _, entry in ipairs(report.inventories or {}) do
    lines[#lines + 1] = paint("warning", entry.message)
    lines[#lines + 1] = ""
  end
  for i, entry in ipairs(report.engines) do
    lines[#lines + 1] = paint("warning", entry.message)
    lines[#lines + 1] = i == #report.engines and "" or nil
  end
  for i, at in ipairs(nodes) do
    add_node(lines, at, "", "", nil)
    lines[#lines + 1] = i < #nodes and "" or nil
  end
  return lines
end
