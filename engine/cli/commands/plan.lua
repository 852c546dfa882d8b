-- finlua plan

---@type finlua.native
local native = ...
local census = require "commands.plan.census"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local files = require "finlua.internal.sweep.files"
local json = require "finlua.json"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"
local make_nodes = require "commands.plan.nodes"
local outcome = require "commands.plan.outcome"
local refusals = require "commands.plan.refusals"
local render = require "commands.status.render"
local shape_tree = require "commands.status.tree"
local world = require "commands.status.world"

local CASCADES = { "background", "foreground", "orphan" }
local SUMMARY = {
  { "goes", "would go" },
  { "stays", "would stay" },
  { "hangs", "would hang" },
  { "unsure", "may or may not go" },
  { "refused", "would be refused" },
}

---What is not on the server needs no deleting, as with kubectl delete --ignore-not-found.
---@param document table
---@return finlua.Target?
local function find_document(document)
  local obj = native.object(document)
  local gvk, own = obj:get_gvk(), obj:get_namespace()
  local namespace = own ~= "" and own or not command.namespaces[2] and command.namespaces[1] or nil
  local kind = kinds.find(native.resource_name { group = gvk.group, resource = gvk.kind })
  if not obj.apiVersion or not obj.kind then
    error("it needs an apiVersion and a kind", 0)
  elseif not kind and kinds.find(gvk.kind) and not gvk.group:find "%." then
    error(("the server has no %s of %s"):format(gvk.kind, obj.apiVersion), 0)
  elseif obj:get_name() == "" then
    error("it has no name", 0)
  elseif kind and kind.namespaced and not namespace then
    error(("%s has no namespace; give one -n"):format(check.label(obj)), 0)
  end
  local found, is_absent = world.get(kind or "", namespace, obj:get_name())
  if kind and not found and not is_absent then
    list.include(cluster.unread, { kind.name })
  elseif not found then
    command.info("there is no %s", check.label(obj))
  end
  return found
end

---@return finlua.Target[]
local function find_named()
  local found = {}
  if not command.operands[1] and not command.options.filename then
    command.refuse "name the objects as KIND/NAME, or with -f FILE; see finlua plan --help"
  end
  for i, operand in ipairs(command.operands) do
    found[i] = cluster.get(operand) or command.refuse("there is no %s", operand)
  end
  files.each_document("filename", function(document)
    for _, item in ipairs(tostring(document.kind):find "List$" and document.items or { document }) do
      found[#found + 1] = find_document(item)
    end
  end)
  local is_wide = list.find(found, function(target)
    return not target.kind.namespaced
  end)
  for i, target in ipairs(found) do
    census.read(is_wide and "" or target.obj:get_namespace())
    found[i] = census.add(target)
  end
  return list.include({}, found)
end

---@param result finlua.Prospect
---@return table[] entries
---@return string[][] rows
---@return table<finlua.Fate, integer> counts
local function list_objects(result)
  local entries, rows, counts = json.array(), { { "OBJECT", "FATE", "WITH" } }, {}
  for i, target in ipairs(result.targets) do
    local metadata, fate, parent = target.obj.metadata, result.fates[target], result.parents[target]
    entries[i] = command.options.output == "json"
        and {
          apiVersion = target.obj.apiVersion,
          kind = target.kind.kind,
          namespace = metadata.namespace,
          name = metadata.name,
          uid = metadata.uid,
          fate = fate,
          later = result.later[target],
          with = parent and parent.obj.metadata.uid,
        }
      or nil
    rows[i + 1] = command.options.output == "table"
        and { check.label(target.obj), fate, parent and check.label(parent.obj) or "" }
      or nil
    counts[fate] = (counts[fate] or 0) + 1
  end
  return entries, rows, counts
end

return function()
  local how, format = command.options.cascade or "background", command.options.output or "tree"
  if not list.has(CASCADES, how) then
    command.refuse("--cascade must be background, foreground or orphan, and not %q", how)
  end
  world.begin()
  cluster.note_hidden_kinds() -- while discovery is fresh, and need not be waited for again
  local named = find_named()
  local result = outcome.of(named, how --[[@as finlua.Cascade]])
  local tree, entries, rows, counts = shape_tree(make_nodes(result)), list_objects(result)
  local problems = check.merged(cluster.problems)
  command.report(
    { objects = entries, tree = tree, unread = cluster.unread, problems = problems },
    rows
  )
  for _, line in
    ipairs(format == "tree" and render({ pauses = {}, engines = {}, tombstones = {} }, tree) or {})
  do
    print(line)
  end

  local parts = {}
  for _, part in ipairs(SUMMARY) do
    parts[#parts + 1] = counts[part[1]]
      and ("%s %s"):format(command.count(counts[part[1]], "object"), part[2])
  end
  command.info("%s", parts[1] and table.concat(parts, ", ") or "there is nothing to delete")
  if result.destroyed > 0 then
    command.warn("that destroys %d of the disks, snapshots or tombstones", result.destroyed)
  end
  if refusals.lacks_right then
    command.warn "you may not delete all of these, so no dry run has shown what a policy would refuse"
  end
  cluster.check_read()
  if counts.hangs or counts.refused or counts.unsure or result.may_fail then
    command.fail(
      "the deletion %s not finish by itself",
      (counts.hangs or counts.refused) and "would" or "may"
    )
  end
end
