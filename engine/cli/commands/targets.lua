-- The key and the objects that a command such as `finlua retire KEY [KIND[/NAME]...]` acts on.

---@type finlua.native
local native = ...
local Home = require "finlua.internal.home"
local Leases = require "commands.leases"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"

local targets = {}

local MOST_TRIES = 16 -- of a write on an object that others keep changing

targets.NOT_HELD = "it is not being deleted and held by this key"

---@return string
function targets.key()
  local problem = native.check_key(command.operands[1], true)
  return problem and command.refuse("%s", problem) or command.operands[1]
end

---The same for a command that acts on the whole key.
---@return string
function targets.lone_key()
  if #command.operands > 1 then
    command.refuse("this is for a whole key, so it takes one and no %q", command.operands[2])
  end
  return targets.key()
end

---That of `--reason`, or "".
---@return string
function targets.reason()
  local reason = command.options.reason or ""
  return #reason <= 500 and utf8.len(reason) and reason
    or command.refuse "--reason must be at most 500 bytes of UTF-8"
end

---The key's tombstones in the namespaces of `-n`, as targets.
---@param leases finlua.Leases
---@param key string
---@param is_needed boolean? The command fails if they cannot be read, even for a key with no soft_delete.
---@return finlua.Target[]
function targets.tombstones(leases, key, is_needed)
  local names, found = leases:names(key), {}
  for _, shard in ipairs(leases:ever_having(names)) do
    is_needed = is_needed or (Leases.claim(shard, names) or {}).softDelete ~= nil
  end
  local function is_wanted(tombstone)
    local namespace = tombstone.obj.metadata.namespace
    return list.has(names, tombstone.header.key)
      and (not namespace or not command.namespaces[1] or list.has(command.namespaces, namespace))
  end
  for _, name in ipairs(leases:record_homes(names)) do
    local is_near = name == leases.given
      or not leases.given
        and list.find(leases:ever_having(names, name), function(shard)
          return Leases.overlap(shard, names) ~= "none"
        end)
    for _, tombstone in
      ipairs(
        Home.new(name)
          :try_tombstones(is_wanted, not (is_needed and is_near and leases:is_home(name)))
      )
    do
      found[#found + 1] =
        { obj = tombstone.obj, kind = Home.kind_of(tombstone), tombstone = tombstone }
    end
  end
  return found
end

---@param target finlua.Target
---@return boolean
local function has_wanted_uid(target)
  return target.obj:get_uid() == (command.options.uid or target.obj:get_uid())
end

---The object that KIND/NAME names, or its tombstones.
---@param operand string
---@param tombstones table<string, finlua.Target[]> By the names of their objects.
---@param is_meant fun(obj: finlua.Object): any Whether the command could act on an object that exists.
---@return finlua.Target[]
local function find_named(operand, tombstones, is_meant)
  local word, name = operand:match "^([^/]+)/([^/]+)$"
  local found = list.filter(tombstones[name] or {}, function(target)
    return Home.names_kind(word, target.kind)
  end)
  if found[1] and found[1].kind.namespaced and #command.namespaces ~= 1 then
    command.refuse("name the namespace of %s with one -n", operand)
  end
  local there = (not found[1] or kinds.find(word)) and cluster.get(operand)
  if there and (not found[1] or is_meant(there.obj)) then
    table.insert(found, 1, there)
  end
  found = list.filter(found, has_wanted_uid)
  local uids = {}
  for _, target in ipairs(found) do
    local since = target.obj:get_deletion_timestamp()
    list.include(
      uids,
      { target.obj:get_uid() .. (since and " (deleted " .. since .. ")" or " (live)") }
    )
  end
  if uids[2] then
    command.refuse(
      "%s names %d objects; give --uid with one of %s",
      operand,
      #uids,
      table.concat(uids, ", ")
    )
  end
  return found
end

---Acts on the named objects, those of the named kinds, or with neither on all; and on the same
---tombstones. It acts on many side by side, and `take` gets each result that is not nil, in order.
---@param leases finlua.Leases
---@param act fun(target: finlua.Target, is_named: boolean?): table?
---@param take fun(result: table)
---@param takes_live boolean? The command acts on objects that are not deleted too.
---@return integer # how many named objects do not exist
function targets.each(leases, act, take, takes_live)
  local key, words, wanted, named, missing = command.operands[1], {}, {}, {}, 0
  local operands, is_named, done = table.move(command.operands, 2, #command.operands, 1, {}), {}, 0
  local visit, finish = batch.queue(function(target)
    local result = act(target, is_named[target])
    if result ~= nil then
      done = done + 1
      command.progress("done with %s", command.count(done, "object"))
    end
    return result
  end, take)
  local tombstones = command.operands[2] and targets.tombstones(leases, key) or {}
  local function is_meant(obj)
    return (takes_live or obj:is_deleting() or native.holding(obj, leases:names(key)))
      and list.find(leases:names(key), function(name)
        return obj:has_finalizer(name)
      end)
  end
  local function has_tombstone_of(word)
    return list.find(tombstones, function(target)
      return Home.names_kind(word, target.kind)
    end)
  end
  local by_name = {}
  for _, target in ipairs(tombstones) do
    by_name[target.obj:get_name()] = list.extend(by_name[target.obj:get_name()] or {}, { target })
  end
  local found_for = batch.map(operands, function(operand)
    command.progress("reading %s", operand)
    return operand:find "/" and find_named(operand, by_name, is_meant)
  end)
  for i, operand in ipairs(operands) do
    local found = found_for[i]
    if found then
      list.extend(named, found)
      if not found[1] then
        command.warn("there is no %s%s", operand, command.options.uid and " with that UID" or "")
        missing = missing + 1
      end
    else
      local kind = (kinds.find(operand) or not has_tombstone_of(operand)) and cluster.kind(operand)
      words[#words + 1], wanted[#wanted + 1] = operand, kind or nil
      if #command.namespaces > 0 and kind and not kind.namespaced then
        local rule = "%s are not in a namespace, so -n cannot narrow them; name each as KIND/NAME"
        command.refuse(rule, operand)
      end
    end
  end
  for _, target in ipairs(named) do
    is_named[target] = true
    visit(target)
  end
  finish()
  if not command.operands[2] then
    cluster.note_hidden_kinds()
  end
  cluster.each(
    command.operands[2] and wanted or cluster.kinds_in_reach(),
    command.namespaces,
    function(target)
      if has_wanted_uid(target) then
        visit(target)
      end
    end
  )
  finish()

  -- They are read last, since the engine may have saved one while the objects were visited.
  for _, target in
    ipairs((words[1] or not command.operands[2]) and targets.tombstones(leases, key, true) or {})
  do
    local is_of_kind = not words[1]
      or list.find(words, function(word)
        return Home.names_kind(word, target.kind)
      end)
    if
      is_of_kind
      and has_wanted_uid(target)
      and (target.kind.namespaced or not command.namespaces[1])
    then
      visit(target)
    end
  end
  finish()
  return missing
end

---@param target finlua.Target
---@return string
function targets.label(target)
  return check.label(target.obj) .. (target.tombstone and " (tombstone)" or "")
end

---What `-o json` says of an object, for the command to add to.
---@param target finlua.Target
---@return table
function targets.entry(target)
  local obj = target.obj
  return {
    kind = obj.kind,
    namespace = obj.metadata.namespace,
    name = obj:get_name(),
    uid = target.tombstone and obj:get_uid(),
    tombstone = target.tombstone and target.tombstone.home.name .. "/" .. target.tombstone.name,
  }
end

---@param target finlua.Target
---@return finlua.Object? # the same object now, or nil if it is gone
function targets.reread(target)
  if target.tombstone then
    Home.refresh { target.tombstone }
    return not target.tombstone.is_gone and target.tombstone.obj or nil
  end
  local obj = target.obj
  local now = kinds.client(target.kind, obj:get_namespace()):get(obj:get_name())
  return now and now:get_uid() == obj:get_uid() and now or nil
end

---@param tombstone finlua.Tombstone
---@param plan fun(obj: finlua.Object, names: string[]): table<string, string>?
---@return finlua.Object?
local function annotate_tombstone(tombstone, plan)
  local annotations
  Home.annotate({ tombstone }, function()
    annotations = plan(tombstone.obj, native.recorded_names(tombstone.obj, tombstone.header.key))
    return annotations
  end, function(_, message)
    error(message, 0)
  end)
  return annotations and tombstone.obj
end

---Sets the annotations that `plan` gives, if the key holds the object. If the object has changed since
---`plan` saw it, it plans again.
---@param target finlua.Target
---@param known string[] Names of the key.
---@param plan fun(obj: finlua.Object, names: string[]): table<string, string>? nil writes nothing.
---@return finlua.Object? # as it was written
function targets.annotate(target, known, plan)
  if target.tombstone then
    return annotate_tombstone(target.tombstone, plan)
  end
  local client = kinds.client(target.kind, target.obj:get_namespace())
  ---@type finlua.Object?
  local seen = target.obj
  for try = 1, MOST_TRIES do
    local names = seen and native.holding(seen, known)
    local annotations = seen and names and plan(seen, names)
    if not seen or not annotations then
      break
    end
    local metadata = {
      uid = seen:get_uid(),
      resourceVersion = seen:get_resource_version(),
      annotations = annotations,
    }
    local ok, reply = pcall(client.patch, client, seen:get_name(), { metadata = metadata })
    local err = reply --[[@as finlua.Error]]
    if ok then
      return reply
    elseif type(err) ~= "table" or err.code ~= 409 and err.code ~= 404 or try == MOST_TRIES then
      error(err, 0)
    end
    seen = targets.reread(target)
  end
  return nil
end

return targets
