-- For finlua restore: what is to become of each deleted object. It changes nothing.

---@type finlua.native
local native = ...
local Site = require "finlua.internal.undo.site"
local batch = require "finlua.internal.batch"
local check = require "finlua.internal.check"
local command = require "finlua.internal.command"
local kinds = require "finlua.internal.kinds"
local list = require "finlua.internal.list"
local namespaces = require "finlua.internal.undo.namespaces"
local owners = require "finlua.internal.undo.owners"
local time = require "finlua.time"

local judge = {}

judge.CRD_IS_GOING = "custom resource definition is terminating"

local DELAY_MARGIN = 5 -- seconds of a delay that must be left, so that the mark is in time
local COLLECTOR = { "orphan", "foregroundDeletion" } -- the garbage collector's, which it takes off itself
local NOT_REPEATED = { pods = true, ["jobs.batch"] = true }

---Whether objects of the kind are created again.
---@param kind finlua.Kind
---@return boolean
function judge.is_repeated(kind)
  return not NOT_REPEATED[kind.name]
end

---The first finalizer that keeps the object from being let go, such as that of a claim which a Pod uses.
---@param obj finlua.Object
---@param is_ours fun(key: string): any
---@return string?
function judge.foreign_key(obj, is_ours)
  return list.find(obj:get_finalizers(), function(key)
    return not list.has(COLLECTOR, key) and not is_ours(key)
  end)
end

---Whether `finlua restore` has marked it, and nobody has approved its cleanup since.
---@param obj finlua.Object
---@param names string[]
---@return boolean
function judge.is_marked(obj, names)
  local mark, approval =
    native.marked(obj, names, "restoring"), native.marked(obj, names, "approved")
  return mark ~= nil and mark.atMs >= (approval and approval.atMs or 0)
end

---The annotations that make `is_marked` true, even if an approval has a later time.
---@param obj finlua.Object
---@param names string[]
---@param mark finlua.Mark
---@return table<string, string>
function judge.marking(obj, names, mark)
  local approval = native.marked(obj, names, "approved")
  local at_ms = math.max(mark.atMs, approval and approval.atMs or 0)
  return native.mark(obj, names, check.merged(mark, { atMs = at_ms }))
end

---Why it is taken only by name, if it is.
---@param obj finlua.Object
---@param names string[]
---@return string?
function judge.apart(obj, names)
  if judge.is_marked(obj, names) then
    return nil
  end
  return native.has_begun(obj, names) and "its cleanup has begun, so some of its data may be gone"
    or native.marked(obj, names, "approved") and "it is approved for its cleanup"
    or nil
end

---Whether the key's engine starts nothing on the held object for now. A running engine must have said so,
---since an attempt may have begun before a pause did.
---@param site finlua.Site
---@param serving finlua.Serving
---@param obj finlua.Object
---@return boolean
function judge.is_kept(site, serving, obj)
  local held = native.held(obj, serving.names) or {}
  if command.is_offline or serving.soft_delete or judge.is_marked(obj, serving.names) then
    return true
  elseif site.paused_at(serving) and (held.hold or not serving.is_running) then
    return true
  elseif held.hold == "delay" then
    return time.parse(held.next or "1970-01-01T00:00:00Z") > native.cluster_now() + DELAY_MARGIN
  end
  return held.cause == "after" or held.hold ~= nil and held.hold ~= "pause"
end

---The engine in whose home the key's tombstone goes.
---@param site finlua.Site
---@param item finlua.Deleted
---@param key string
---@return finlua.Serving?
---@return string? why There is none.
function judge.keeper(site, item, key)
  local near = list.filter(site:serving(key, item.kind), function(serving)
    return Site.covers(serving, item.obj:get_namespace())
  end)
  local usable = list.filter(near, function(serving)
    return serving.home and not site.doubts[serving.home]
  end)
  local running = list.find(usable, function(serving)
    return serving.is_running
  end)
  local doubted = list.find(near, function(serving)
    return serving.home
  end)
  return running or usable[1],
    doubted and site.doubts[doubted.home]
      or near[1] and ("the engine of %s has no home; run it with --own-namespace"):format(key)
      or ("no engine has %s in that namespace"):format(key)
end

---@param site finlua.Site
---@param item finlua.Deleted
---@return string? why It cannot be let go.
---@return string? apart Why only its name takes it.
local function judge_held(site, item)
  local obj, apart = assert(item.held), nil
  if not obj:is_deleting() then
    return "it exists, and is not being deleted"
  end
  local foreign = judge.foreign_key(obj, function(key)
    return site:serving(key, item.kind)[1]
  end)
  if foreign then
    return ("%s holds it, which is somebody else's key"):format(foreign)
  end
  for _, key in ipairs(obj:get_finalizers()) do
    local serving, why = judge.keeper(site, item, key)
    if not serving and not list.has(COLLECTOR, key) then
      return why
    elseif serving and list.has(item.keys, key) then
      apart = apart or judge.apart(obj, serving.names)
      if not apart and not judge.is_kept(site, serving, obj) then
        local unheld = "no hold keeps it, so its cleanup may be under way"
        if not item.operand then
          return ("%s; run finlua pause %s first, or name it"):format(unheld, key)
        end
        apart = unheld
      end
    end
  end
  return nil, apart
end

---@param site finlua.Site
---@param item finlua.Deleted
---@return string? why
---@return string? apart
local function judge_tombstones(site, item)
  local apart
  for _, tombstone in ipairs(item.tombstones) do
    local home, key = tombstone.home, tombstone.header.key
    local serving = list.find(site:serving(key, item.kind), function(serving)
      return serving.home == home
    end)
    if site.doubts[home] then
      return site.doubts[home]
    elseif not kinds.find(item.kind.name) then
      return ("the server has no %s; apply its CRD first"):format(item.kind.name)
    elseif not serving then
      return ("no engine in %s serves %s on %s"):format(home.name, key, item.kind.name)
    end
    item.servings = list.include(item.servings or {}, { serving })
    apart = apart or judge.apart(tombstone.obj, list.extend({ key }, serving.names))
    if tombstone.header.home ~= home:uid() and not judge.is_marked(tombstone.obj, { key }) then
      apart = "its tombstone comes from another home, whose engine may still clean it up"
    end
  end
  return nil, apart
end

---@param site finlua.Site
---@param item finlua.Deleted
---@return finlua.Home[]
function judge.homes(site, item)
  local homes = site:homes_of(item.keys, item.kind, item.obj:get_namespace())
  for _, tombstone in ipairs(item.tombstones) do
    list.include(homes, { item.keys[1] and tombstone.home or nil })
  end
  return homes
end

---Whether an earlier run has created the namesake, or given it the id.
---@param item finlua.Deleted
---@param homes finlua.Home[]
---@return boolean
local function is_own_work(item, homes)
  local origins = native.origins(item.namesake) or {}
  return list.find(item.tombstones, function(tombstone)
    return list.has(origins.tombstones, tombstone.token)
  end) ~= nil or not item.is_copy and list.find(homes, function(home)
    local adoption = home:adoptions().by_id[item.id]
    return adoption and adoption.uid == item.namesake:get_uid()
  end) ~= nil
end

---An id that a home does not know it to own stays a copy's.
---@param site finlua.Site
---@param item finlua.Deleted
---@return boolean is_displaced
local function identify(site, item)
  local homes, is_displaced = judge.homes(site, item), false
  local identity = native.identity(item.obj, {}, "")
  item.id, item.is_copy = identity.id, identity.ownership == "copy"
  for _, home in ipairs(homes) do
    identity = home:identity(item.obj)
    if identity.ownership == "owner" and not site.doubts[home] then
      item.id, item.is_copy = identity.id, false
    end
  end
  for _, home in ipairs(homes) do
    local adoption = home:adoptions().by_id[item.id]
    local is_taken = adoption and adoption.uid ~= item.obj:get_uid() and not site.doubts[home]
    local is_marked = item.tombstones[1]
      and judge.is_marked(item.tombstones[1].obj, { item.tombstones[1].header.key })
    is_displaced = is_displaced
      or is_taken and (not item.is_copy or is_marked and item.namesake and adoption.uid == item.namesake:get_uid())
      or false
  end
  return is_displaced
end

---@param site finlua.Site
---@param item finlua.Deleted
---@return string? action
---@return string? why
local function judge_namesake(site, item)
  local namesake, homes = assert(item.namesake), judge.homes(site, item)
  if is_own_work(item, homes) then
    return native.origins(namesake) and "finish" or "onto"
  elseif namesake:is_deleting() then
    return nil, "another object of that name is being deleted"
  elseif item.is_copy or item.is_protected then
    return nil, "an object of that name exists"
  end
  local lost = (homes[1] and homes[1]:identity(namesake) or native.identity(namesake, {}, "")).id
  if not command.options["onto-existing"] then
    return nil,
      ("an object of that name exists; --onto-existing gives it this one's data, and it loses its id %s"):format(
        lost
      )
  elseif lost ~= item.id then
    table.insert(item.notes, ("it loses the id %s, and nothing cleans up after that"):format(lost))
  end
  return "onto"
end

---Nothing records which keys an object has had, so this names those that it may have had.
---@param site finlua.Site
---@param item finlua.Deleted
local function note_other_keys(site, item)
  for _, serving in ipairs(item.is_protected and {} or site.servings) do
    local key = serving.names[1]
    local is_here = list.find(item.keys, function(own)
      return list.has(serving.names, own)
    end)
    if not is_here and site:may_select(serving, item.kind, item.obj) then
      list.include(item.notes, { ("if it had %s, that has cleaned up already"):format(key) })
    end
  end
end

---@param site finlua.Site
---@param item finlua.Deleted
local function judge_alone(site, item)
  local why, apart = judge_tombstones(site, item)
  if not why and item.held then
    local held_why, held_apart = judge_held(site, item)
    why, apart = held_why, apart or held_apart
  end
  if why then
    item.why, item.id = why, native.identity(item.obj, {}, "").id
    return
  end
  local is_displaced = identify(site, item)
  if item.namesake then
    item.action, item.why = judge_namesake(site, item)
  else
    item.action = "create"
  end
  local is_resumed = item.action == "finish"
    or item.action == "onto" and is_own_work(item, judge.homes(site, item))
  if is_displaced and not is_resumed then
    item.action = not item.held and "cancel" or nil
    item.why = item.held and "another object has adopted its id" or nil
  elseif item.action == "create" and not judge.is_repeated(item.kind) then
    item.action, item.why, item.is_apart = nil, "Pods and Jobs are not created again", true
  elseif item.action and apart and not is_resumed and not item.operand then
    item.action, item.why, item.is_apart = nil, apart .. "; name it to restore it", true
  elseif item.action and not is_resumed then
    item.notes[#item.notes + 1] = apart
    note_other_keys(site, item)
    item.notes[#item.notes + 1] = item.is_copy and "it was a copy, and comes back as one" or nil
  end
end

---Only one object can have a name, and an earlier run's choice stands.
---@param deleted finlua.Deleted[]
local function refuse_ambiguous(deleted)
  local by_place = {}
  for _, item in ipairs(deleted) do
    local place = Site.place(item.kind, item.obj)
    if item.action and item.action ~= "cancel" then
      by_place[place] = list.extend(by_place[place] or {}, { item })
    end
  end
  for _, rivals in pairs(by_place) do
    local chosen = list.find(rivals, function(item)
      return item.action == "finish"
    end)
    for _, item in ipairs(rivals[2] and rivals or {}) do
      if item ~= chosen then
        local text = "%d deleted objects had this name; to take this one, give --uid=%s"
        item.action, item.why = nil, text:format(#rivals, item.obj:get_uid())
      end
    end
  end
end

---@param site finlua.Site
---@param item finlua.Deleted
local function judge_rights(site, item)
  local keys = item.held and item.held:get_finalizers() or {}
  local servings = list.extend({}, item.servings or {})
  for _, key in ipairs(keys) do
    list.include(servings, { (judge.keeper(site, item, key)) })
  end
  for _, serving in ipairs(item.action and item.action ~= "cancel" and servings or {}) do
    local why = site.refusal(serving, item.kind, item.obj:get_namespace())
    if why then
      item.action, item.why = nil, why
    end
  end
end

---Where the engine's rights went with a Namespace, that can be asked only once it is back.
---@param site finlua.Site
---@param items finlua.Deleted[]
function judge.rights(site, items)
  local groups, by_place = {}, {} -- the answer is the same for a whole kind and namespace
  for _, item in ipairs(items) do
    local place = item.kind.name .. " " .. item.obj:get_namespace()
    if not by_place[place] then
      by_place[place] = {}
      groups[#groups + 1] = by_place[place]
    end
    table.insert(by_place[place], item)
  end
  batch.map(groups, function(group)
    for _, item in ipairs(group) do
      judge_rights(site, item)
    end
  end)
end

---A kind or a namespace that no engine watches any more was not listed, so those are looked up.
---@param site finlua.Site
---@param deleted finlua.Deleted[]
local function look_up_unlisted(site, deleted)
  local listed = {}
  for _, kind in ipairs(site:kinds(true)) do
    listed[kind.name] = true
  end
  batch.each(deleted, function(item)
    local is_unlisted = not listed[item.kind.name] and kinds.find(item.kind.name)
    return is_unlisted and owners.request(item.kind, item.obj, { metadata_only = true }) or nil
  end, function(item, reply, failure)
    local there = reply and native.object(reply)
    item.held = there and there:get_uid() == item.obj:get_uid() and there or nil
    item.namesake = not item.held and there or nil
    if failure and not failure.is_absent then
      command.fail("cannot look for %s: %s", check.label(item.obj), failure.message)
    end
  end)
end

---Sets each one's `action`, or `why` it has none.
---@param site finlua.Site
---@param deleted finlua.Deleted[]
function judge.all(site, deleted)
  look_up_unlisted(site, deleted)
  for _, item in ipairs(deleted) do
    judge_alone(site, item)
  end
  refuse_ambiguous(deleted)
  owners.judge(deleted)
  judge.rights(site, namespaces.judge(deleted))
end

return judge
