-- Cleanups of three parts, while the engine is killed again and again. The service reads the journal
-- at each call. Gives the numbers of kills and of repeated calls.
local Stage = require "spec.support.stage"
local assert = require "luassert"
local json = require "finlua.json"
local support = require "spec.support.init"

local BODY = [[
  for _, part in ipairs { "a", "b", "c" } do
    local function call(step)
      local query = step and { id = step.id, repeated = step.repeated }
      http.post(finlua.config.url .. "/" .. obj:get_name() .. "/" .. part, { query = query })
      time.sleep($PAUSE * math.random())
      return true
    end
    $CALL
  end
  return true]]

local function is_saved(obj, part)
  local text = obj:get_annotations()["steps.finlua." .. Stage.KEY]
  for _, step in ipairs(json.decode(text).steps) do
    if step.name == part then
      return step.state == "done"
    end
  end
  error("step " .. part .. " ran before its beginning was saved")
end

return function(count, has_steps, pause)
  local stage, ids, calls, faults, kills = Stage.new(), {}, 0, {}, 0
  stage.service:answer(function(request)
    local name, part = request.path:match "^/(.*)/(.*)$"
    local earlier, query = ids[request.path], request.query
    local obj = has_steps and not request:is_abandoned() and stage.objects:get(name)
    local ok, was_saved = pcall(is_saved, obj, part)
    if obj and (not ok or was_saved) then
      faults[#faults + 1] = ("%s: saved, or not begun: %s"):format(request.path, was_saved)
    elseif has_steps and earlier and (earlier ~= query.id or query.repeated ~= "true") then
      faults[#faults + 1] = request.target .. " is a repeat"
    end
    ids[request.path], calls = query.id or "", calls + (earlier and 0 or 1)
    request:reply(204)
  end)
  for i = 1, count do
    stage:doom("o" .. i)
  end
  local call = has_steps and "ctx:step(part, call)" or "call()"
  stage:save("main.lua", { body = support.fill(BODY, { PAUSE = pause, CALL = call }) })
  while #stage.objects:list { limit = 1 } > 0 do
    local engine, before = stage:launch(), #stage.service.requests
    support.eventually(function()
      return #stage.service.requests > before or #stage.objects:list { limit = 1 } == 0
    end)
    Stage.pass(1)
    engine.kill()
    kills = kills + 1
  end
  assert.same({ 3 * count, {} }, { calls, faults })
  return kills, #stage.service.requests - calls
end
