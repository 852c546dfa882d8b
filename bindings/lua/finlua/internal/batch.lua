-- For the commands: the same work on many things, side by side.

---@type finlua.native
local native = ...
local command = require "finlua.internal.command"

local batch = {}

---@class finlua.BatchRequest
---@field verb? "create"|"patch"|"delete" A get without one.
---@field limit? integer Makes it a list, of that many at most.
---@field continue? string
---@field resource string
---@field namespace? string
---@field name? string
---@field subresource? string
---@field body? table
---@field metadata_only? boolean
---@field dry_run? boolean

---@alias finlua.BatchFailure { message: string, code: integer, reason: string, is_absent: boolean }

local SIZE = 256 -- things whose replies are in memory together

-- Under --qps more would only queue, and keep what else the command must send waiting.
local QPS = tonumber(command.options.qps) or 0
local AT_ONCE = math.ceil(QPS > 0 and math.min(QPS, 64) or 64)

---Calls `work` for each item, side by side. After an error no more are begun; those under way are
---finished, and then the error of the earliest item is raised.
---@generic T, R
---@param items T[]
---@param work fun(item: T): R?
---@return R[] # at the places of their items
function batch.map(items, work)
  local results, begun, failed, problem = {}, 0, nil, nil
  native.side_by_side(math.min(#items, AT_ONCE), function()
    while begun < #items and not failed do
      begun = begun + 1
      local i = begun
      local ok, result = pcall(work, items[i])
      if ok then
        results[i] = result
      elseif not failed or i < failed then
        failed, problem = i, result
      end
    end
  end)
  if failed then
    error(problem, 0)
  end
  return results
end

---The same for items that come one by one, such as those of a list. `take` gets each result that is not
---nil, in the order of the items. Call `finish` after the last `add`.
---@generic T, R
---@param work fun(item: T): R?
---@param take? fun(result: R)
---@return fun(item: T) add
---@return fun() finish
function batch.queue(work, take)
  local items = {}
  local function finish()
    local results = batch.map(items, work)
    for i = 1, #items do
      if take and results[i] ~= nil then
        take(results[i])
      end
    end
    items = {}
  end
  return function(item)
    items[#items + 1] = item
    if #items == SIZE then
      finish()
    end
  end,
    finish
end

local DOING = { get = "reading", create = "creating", patch = "writing", delete = "deleting" }

---Sends what `request_for` gives for each item, unless that is nil, and hands the answers to `take` in the order of
---the items. Both run while other requests are under way.
---@generic T
---@param items T[]
---@param request_for fun(item: T): finlua.BatchRequest?
---@param take fun(item: T, reply: any, failure: finlua.BatchFailure?)
function batch.each(items, request_for, take)
  local places, results, taken, is_taking = {}, {}, 0, false
  for i = 1, #items do
    places[i] = i
  end
  batch.map(places, function(i)
    local request = request_for(items[i])
    if request then
      request.namespace = request.namespace ~= "" and request.namespace or nil
      command.progress("%s %d of %d", DOING[request.verb or "get"], i, #items)
    end
    results[i] = request and assert(native.batch_request(request)) or false
    while not is_taking and results[taken + 1] ~= nil do
      local result = results[taken + 1]
      taken, is_taking = taken + 1, true -- `take` may wait
      results[taken] = nil
      if result then
        take(items[taken], result.reply, result.failure)
      end
      is_taking = false
    end
  end)
end

local MOST_TRIES = 16

---The same for writes that are guarded by what was read. After a conflict, `refresh` is called for
---those items, and then `request_for` again.
---@generic T
---@param items T[]
---@param request_for fun(item: T): finlua.BatchRequest?
---@param take fun(item: T, reply: any, failure: finlua.BatchFailure?)
---@param refresh fun(stale: T[])
function batch.guarded(items, request_for, take, refresh)
  for try = 1, MOST_TRIES do
    local stale = {}
    batch.each(items, request_for, function(item, reply, failure)
      if failure and failure.code == 409 and try < MOST_TRIES then
        stale[#stale + 1] = item
      else
        take(item, reply, failure)
      end
    end)
    if not stale[1] then
      return
    end
    items = stale
    refresh(stale)
  end
end

return batch
