-- Deletes the keys under the object's prefix, which must point back at it by itself or by one key.

local finlua = require "finlua"
local ids = require "finlua.internal.ids"
local log = require "finlua.log"
local ready = require "finlua.internal.ready"
local redis = require "finlua.redis"

---@class finlua.RedisFinalizerOptions: finlua.ServerOptions
---@field username? string
---@field database? integer
---@field prefix finlua.Name
---@field owner_key? string The key, after the prefix, that holds the object's id unless the prefix does; "finlua-owner-uid".

local finalizer = {
  RULES = ready.server_rules {
    username = "text",
    database = "number",
    prefix = "any",
    owner_key = "text",
  },
}

---@param key string
---@param options finlua.RedisFinalizerOptions
function finalizer.register(key, options)
  local registration, own = ready.options(options, finalizer.RULES, "host", "prefix")
  local prefixes_of, owner_key = ids.namer("prefix", own.prefix), own.owner_key or "finlua-owner-uid"

  function registration.finalize(obj, ctx)
    local own_ids, prefixes, is_ours = ids.of(obj, ctx), prefixes_of(obj, ctx), {}
    if not prefixes[1] then
      return finlua.retained "its keys are to be kept"
    end
    for _, prefix in ipairs(prefixes) do
      is_ours[prefix] = ids.are_in(prefix, own_ids)
      if not is_ours[prefix] and prefix:find "[%w.-]$" then
        local problem =
          "the prefix %q must end with a separator such as a colon, or it would match a longer name"
        return nil, problem:format(prefix)
      end
    end
    local server =
      redis.connect(ready.server(own, { username = own.username, database = own.database }))
    for _, prefix in ipairs(prefixes) do
      is_ours[prefix] = is_ours[prefix]
        or ids.include(server:call("GET", prefix .. owner_key), own_ids)
      if not is_ours[prefix] and server:scan(redis.escape(prefix) .. "*")() then
        local problem = "the key %s does not hold the object's id, %s, so the data may be another's. Annotate the "
          .. "object with finlua/retain=true to keep it; setting that key has it deleted"
        return nil, problem:format(prefix .. owner_key, ctx.id)
      end
    end
    for _, prefix in ipairs(prefixes) do
      -- The owner's key goes last, so that the next attempt still finds it.
      local count = is_ours[prefix] and server:delete_prefix(prefix, { last = prefix .. owner_key })
        or 0
      if count > 0 then
        log.info(count, "keys under", prefix, "deleted")
      else
        log.info("there are no keys under", prefix)
      end
    end
    return true
  end
  ready.register(key, registration, ready.DESTROYS)
end

return finalizer
