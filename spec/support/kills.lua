-- Deletes objects while the engine is killed again and again, and checks that each was cleaned up
-- before its key went. Gives the numbers of kills and of repeated cleanups.
local Stage = require "spec.support.stage"
local assert = require "luassert"
local support = require "spec.support.init"

-- An engine lives for up to `lifetime` seconds after its first cleanup, in which `batch` objects
-- are deleted, so it dies with work at every step.
return function(count, batch, lifetime)
  local stage = Stage.new()
  local audit, kills, deleted = stage:audit(), 0, 0
  local function delete_one()
    deleted = deleted + 1
    stage.objects:delete("o" .. deleted)
  end
  for i = 1, count do
    stage:create("o" .. i, { Stage.KEY })
  end
  stage:save("main.lua", {
    body = "time.sleep(math.random() / 5) " .. Stage.CALL .. 'obj.data = { a = "b" } return true',
  })
  while deleted < count do
    local engine, before, first = stage:launch(), #stage.service.requests, deleted
    delete_one()
    stage.service:request(before + 1)
    local started, life = support.now(), lifetime * (0.5 + math.random() / 2)
    support.eventually(function()
      local share = math.min(1, (support.now() - started) / life)
      while deleted < math.min(count, first + batch * share) do
        delete_one()
      end
      return share == 1
    end, 120)
    engine.kill()
    kills = kills + 1
  end
  stage:launch():logs "watching"
  stage:is_empty(120)
  assert.same({ count, {} }, { audit.cleaned, audit.untimely })
  return kills, audit.repeated
end
