---@type finlua.native
local native = ...

---Each writes its arguments as one line, with the key and the object. A table is written as JSON.
---@class finlua.log
---@field debug fun(...: any)
---@field info fun(...: any)
---@field warn fun(...: any)
---@field error fun(...: any)
---@field mask fun(secret: string) Keeps a value out of logs, Events and status from now on.
local log = {
  debug = native.log_debug,
  info = native.log_info,
  warn = native.log_warn,
  error = native.log_error,
  mask = native.mask,
}

return log
