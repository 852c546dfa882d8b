-- finlua status -o table: a row for each key that holds an object.

---@type finlua.native
local native = ...
local holders = require "finlua.internal.commands.status.holders"
local shared = require "finlua.internal.commands.shared"

local KNOWN = {
  foregroundDeletion = "Kubernetes deletes its dependents first",
  orphan = "Kubernetes detaches its dependents first",
  ["kubernetes.io/pvc-protection"] = "a Pod still uses it",
  ["kubernetes.io/pv-protection"] = "a claim is still bound to it",
}

---@param holder table
---@return string
local function why(holder)
  if holder.outcome and not (holder.event and holders.next_try(holder):find "overdue") then
    local overdue = holders.next_try(holder):find "overdue" and "is its engine running? last " or ""
    return ("%s%s: %s"):format(overdue, holder.outcome, holder.message or "")
  elseif holder.event then
    return "last Event: " .. holder.event
  elseif holder.ours then
    return "no attempt has ended yet; is its engine running?"
  end
  return KNOWN[holder.key]
    or holder.manager and "added by " .. holder.manager
    or "its owner is not known; is its controller running?"
end

---@param entries table[]
local function print_entries(entries)
  local rows = { { "OBJECT", "DELETED", "KEY", "ATTEMPTS", "NEXT TRY", "WHY" } }
  for _, entry in ipairs(entries) do
    local label = shared.label { kind = entry.kind, metadata = entry }
    local age = entry.deleting and shared.age(entry.seconds) .. " ago" or "no"
    for _, holder in ipairs(entry.finalizers) do
      rows[#rows + 1] = {
        label,
        age,
        holder.key,
        tostring(holder.attempts or ""),
        holders.next_try(holder),
        entry.deleting and why(holder) or "",
      }
      rows[#rows + 1] = holders.progress(holder) and { "", "", "", "", "", holders.progress(holder) }
    end
    if #entry.finalizers == 0 then
      local reason = entry.kind == "Namespace"
          and "Kubernetes empties it first; see finlua status namespace/" .. entry.name
        or entry.kind == "Pod" and "its kubelet has not confirmed that it has stopped"
      rows[#rows + 1] = { label, age, "-", "", "", entry.deleting and reason or "" }
    end
  end
  shared.print_table(rows)
end

---@param entries table[]
return function(entries)
  print_entries(entries)
  for _, entry in ipairs(entries) do
    if entry.contents then
      print(
        ("\nIn %s are %d objects with no finalizer%s"):format(
          entry.name,
          entry.others,
          #entry.contents > 0 and ", and these:" or "."
        )
      )
      if #entry.contents > 0 then
        print_entries(entry.contents)
      end
      for _, message in ipairs(entry.conditions) do
        print("Kubernetes says: " .. native.printable(message))
      end
    end
  end
end
