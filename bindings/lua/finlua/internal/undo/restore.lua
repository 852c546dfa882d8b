-- finlua restore

local Home = require "finlua.internal.home"
local Site = require "finlua.internal.undo.site"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local cluster = require "finlua.internal.cluster"
local command = require "finlua.internal.command"
local create = require "finlua.internal.undo.create"
local find = require "finlua.internal.undo.find"
local json = require "finlua.json"
local judge = require "finlua.internal.undo.judge"
local let_go = require "finlua.internal.undo.let_go"
local list = require "finlua.internal.list"
local namespaces = require "finlua.internal.undo.namespaces"
local owners = require "finlua.internal.undo.owners"
local time = require "finlua.time"

local AT_A_TIME = 250 -- objects that are in memory whole

local WORDS = {
  create = { "would be restored", "restored" },
  finish = { "would be restored", "restored" },
  onto = { "its namesake would get its id", "its namesake has its id" },
  cancel = { "has come back before; its tombstone would go", "had come back before" },
}

---@param items finlua.Deleted[]
---@return finlua.Deleted[]
local function pending(items)
  return list.filter(items, function(item)
    return item.action and not item.why and not item.is_done
  end)
end

---The engine marks the same Secret before it begins, so a cleanup and a restore never both do.
---@param items finlua.Deleted[]
---@param mark finlua.Mark
local function mark_tombstones(items, mark)
  local tombstones, item_of = Home.gather(items, "tombstones")
  Home.annotate(tombstones, function(tombstone)
    local item, names = item_of[tombstone], { tombstone.header.key }
    local apart = item.action ~= "cancel" and not item.operand and judge.apart(tombstone.obj, names)
    item.why = item.why or apart or nil
    return not item.why
        and not judge.is_marked(tombstone.obj, names)
        and judge.marking(tombstone.obj, names, mark)
      or nil
  end, function(tombstone, message)
    item_of[tombstone].why = message
  end)
end

---A protected object that has not gone is needed by others, and now by the restored ones too.
---@param items finlua.Deleted[]
local function settle_protected(items)
  batch.each(items, function(item)
    return owners.request(item.kind, item.obj, { metadata_only = true })
  end, function(item, reply, failure)
    if reply and reply.metadata.uid == item.obj:get_uid() then
      item.action, item.stays = "cancel", true
    elseif failure and not failure.is_absent then
      item.why = "it cannot be read: " .. failure.message
    end
  end)
end

---@param site finlua.Site
---@param found finlua.Found
local function carry_out(site, found)
  local deadline = time.now() + (command.timeout or 300)
  local mark = { kind = "restoring", atMs = site.now_ms(), by = site.user() }
  local done = 0

  ---@param items finlua.Deleted[]
  local function bring_back(items)
    for _, round in ipairs(owners.rounds(pending(items))) do
      for first = 1, #round, AT_A_TIME do
        local some = table.move(round, first, math.min(#round, first + AT_A_TIME - 1), 1, {})
        create(site, some, mark)
        done = done + #some
        command.progress("restored %d of %d", done, #found.deleted)
      end
    end
  end

  ---@param is_protected boolean
  ---@param is_held boolean
  local function those(is_protected, is_held)
    return list.filter(pending(found.deleted), function(item)
      return (item.is_protected or false) == is_protected and (item.held ~= nil) == is_held
    end)
  end

  mark_tombstones(pending(found.deleted), mark)
  let_go(site, found, mark, deadline)
  mark_tombstones(pending(found.deleted), mark) -- those that the engine has saved meanwhile
  judge.rights(site, namespaces.provide(pending(found.deleted), deadline, bring_back))
  bring_back(those(true, false))
  bring_back(those(false, false))
  local needed = those(true, true)
  settle_protected(needed)
  bring_back(needed)
end

---@param item finlua.Deleted
---@return table entry
---@return string[] row
local function describe(item)
  local obj, has_acted = item.obj, command.options.yes ~= nil
  local notes = list.extend({ item.why }, not item.why and item.notes or {})
  local state = item.stays and "stays, since others need it"
    or item.why and (item.action and "failed" or item.is_apart and "apart" or "left")
    or WORDS[item.action][has_acted and 2 or 1]
  local entry = {
    kind = obj.kind,
    namespace = obj.metadata.namespace,
    name = obj:get_name(),
    uid = obj:get_uid(),
    id = item.id,
    keys = json.array(item.keys),
    seconds = math.floor(math.max(0, time.deletion_age(obj) or 0)),
    action = not item.why and item.action or nil,
    restored = item.is_done == true and not item.stays,
    newUid = item.created and item.created:get_uid(),
    error = item.why,
    notes = json.array(item.notes),
  }
  local source = item.is_protected and "protected" or item.was_held and "held" or "tombstone"
  return entry,
    {
      check.label(obj),
      command.age(entry.seconds) .. " ago",
      source,
      state,
      table.concat(notes, "; "),
    }
end

---Those that only their names take come last.
---@param deleted finlua.Deleted[]
---@return integer count Of those that are restored, or would be.
---@return integer failed
local function report(deleted)
  local entries, rows, apart = json.array(), { { "OBJECT", "DELETED", "FROM", "STATE", "NOTE" } }, {}
  local count, failed = 0, 0
  for i, item in ipairs(deleted) do
    local entry, row = describe(item)
    entries[i] = entry
    table.insert(item.is_apart and apart or rows, row)
    count = count + (not item.why and item.action ~= "cancel" and 1 or 0)
    failed = failed + (item.why and (item.operand or not item.is_apart) and 1 or 0)
  end
  command.report({ objects = entries, unread = cluster.unread }, list.extend(rows, apart))
  return count, failed
end

---@param site finlua.Site
---@param deleted finlua.Deleted[]
local function tell_of_pauses(site, deleted)
  for _, serving in ipairs(site.servings) do
    local is_concerned = list.find(deleted, function(item)
      return item.is_done
        and list.has(item.keys, serving.names[1])
        and Site.covers(serving, item.obj:get_namespace())
    end)
    if is_concerned and not site.doubts[serving.home or false] and site.paused_at(serving) then
      command.info("%s is still paused; see finlua resume %s", serving.names[1], serving.names[1])
    end
  end
end

---@param site finlua.Site
return function(site)
  local found = find(site)
  for _, item in ipairs(found.deleted) do
    item.was_held = item.held ~= nil
  end
  judge.all(site, found.deleted)
  for _, name in ipairs(check.sorted_keys(namespaces.lacking(found.deleted))) do
    local first = namespaces.is_going(name) and "once it has gone, " or ""
    if not command.options.yes then
      command.info("%sthe namespace %s would be made again", first, name)
    end
  end

  -- What could not be read may hide a namesake, or another key's tombstone.
  if command.options.yes and not cluster.unread[1] then
    carry_out(site, found)
  elseif command.options.yes then
    command.options.yes = nil
    command.warn "nothing is changed, since not all could be read"
  end
  local count, failed = report(found.deleted)
  if count > 0 then
    local summary = command.options.yes and "restored %s" or "--yes restores %s"
    command.info(summary, command.count(count, "object"))
    command.info "what had no key of finlua's does not come back, nor what other keys have cleaned up"
  elseif not found.deleted[1] and not cluster.unread[1] then
    command.info "there is nothing to restore"
  end
  tell_of_pauses(site, found.deleted)
  cluster.check_read()
  if found.missing[1] then
    command.fail("there is no tombstone or held object for %s", table.concat(found.missing, ", "))
  elseif failed > 0 and command.options.yes then
    local first = list.find(found.deleted, function(item)
      return item.why
    end)
    local why = command.is_offline and first and ": " .. first.why or ""
    command.fail("%s not restored%s", command.count(failed, "object"), why)
  end
  for _, home in ipairs(site.homes) do
    if home.damaged[1] and not site.doubts[home] then
      command.fail("%s in %s cannot be read", command.count(#home.damaged, "record"), home.name)
    end
  end
end
