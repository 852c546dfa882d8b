-- For finlua plan: what one key would do with a deleted object.

local Reason = require "commands.status.reason"

---@class finlua.Forecast
---@field fate "goes"|"hangs"|"unsure"
---@field reason finlua.Reason
---@field needs_gone? finlua.Target[] It hangs for as long as one of these exists.
---@field may_need_gone? finlua.Target[]
---@field needs_alive? finlua.Target[] If one of these is deleted too, it may hang.
---@field brake? { key: string, max: integer, stops_all: boolean, is_soft: boolean } That which counts the deletion.
---@field id? string That under which a script would clean up.

---@param fate "goes"|"hangs"|"unsure"
---@param cause string
---@param message string
---@return finlua.Forecast
return function(fate, cause, message)
  return { fate = fate, reason = Reason.new(cause, message) }
end
