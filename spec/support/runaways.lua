-- Bodies of finalize that try to take the engine down, each with the reason it must fail with.
local CPU, STALL, MEMORY = "of CPU", "cannot be paused", "--script-memory"
local SPIN = "function() while true do end end"

return {
  { "an endless loop", "while true do end", CPU },
  { "a loop round pcall", "while true do pcall(" .. SPIN .. ") end", CPU },
  { "a loop round xpcall", "while true do xpcall(" .. SPIN .. ", " .. SPIN .. ") end", CPU },
  { "a loop in a handler", "while true do xpcall(error, " .. SPIN .. ") end", STALL },
  {
    "a loop in a coroutine",
    "while true do coroutine.resume(coroutine.create(" .. SPIN .. ")) end",
    CPU,
  },
  {
    "a loop in __close",
    "do local c <close> = setmetatable({}, { __close = " .. SPIN .. " }) end",
    CPU,
  },
  {
    "a loop under a __close that loops",
    "local c <close> = setmetatable({}, { __close = " .. SPIN .. " }) while true do end",
    CPU,
  },
  {
    "a loop in the __close of a stopped coroutine",
    "coroutine.wrap(function() local c <close> = setmetatable({}, { __close = "
      .. SPIN
      .. " }) table.sort({ 1, 2 }, "
      .. SPIN
      .. ") end)()",
    STALL,
  },
  {
    "a loop in __gc",
    "setmetatable({}, { __gc = " .. SPIN .. " }) collectgarbage()",
    "cannot use __gc",
  },
  {
    "a __gc on the metatable of objects",
    "getmetatable(obj).__gc = " .. SPIN .. ' obj:deep_copy() collectgarbage() error "survived"',
    "survived",
  },
  { "a loop in __tostring", "error(setmetatable({}, { __tostring = " .. SPIN .. " }))", STALL },
  {
    "a loop in a sort comparator",
    "while true do pcall(table.sort, { 1, 2 }, " .. SPIN .. ") end",
    STALL,
  },
  { "endless recursion", "local function f() return 1 + f() end f()", "stack overflow", MEMORY },
  {
    "endless recursion through C",
    "local function f() ('x'):gsub('.', f) end f()",
    "stack overflow",
  },
  { "a huge string.rep", 'string.rep("x", 1 << 30)', MEMORY },
  { "an empty string.rep", 'error("done" .. (""):rep(math.maxinteger))', "done" },
  {
    "a huge table.concat",
    'local t, s = {}, ("x"):rep(1 << 20) for i = 1, 1e4 do t[i] = s end table.concat(t)',
    MEMORY,
  },
  { "a loop of heavy calls", 'local s = ("X"):rep(1 << 22) while true do s:lower() end', CPU },
  {
    "a sort of huge strings",
    'local t, s = {}, ("\\0"):rep(1 << 23) for i = 1, 999 do t[i] = s end table.sort(t)',
    STALL,
  },
  {
    "a gsub of empty captures",
    'string.rep("x", 1e6):gsub("()", ("%0"):rep(1e6))',
    "too many captures",
  },
  { "a load from a C function", "assert(load(os.clock))", STALL, "near" },
  { "a huge table.move", "table.move({}, 1, math.maxinteger - 1, 2)", "too large" },
  {
    "a table.insert with a huge __len",
    "table.insert(setmetatable({}, { __len = function() return 1 << 60 end }), 1, 1)",
    "too large",
  },
  { "a pattern that backtracks", 'string.rep("a", 60):find(("a*"):rep(30) .. "b")', STALL },
  { "a %z that backtracks", 'string.rep("\\0", 60):find(("%z*"):rep(30) .. "b")', STALL },
  {
    "a chain of coroutines that close each other",
    "local last for _ = 1, 3e4 do local before = last last = coroutine.create(function() "
      .. "local c <close> = setmetatable({}, { __close = function() assert(coroutine.close(before)) end }) "
      .. "coroutine.yield() end) coroutine.resume(last) end assert(coroutine.close(last))",
    "nested more than 8 deep",
  },
  { "a gsub that backtracks", 'string.rep("a", 1 << 20):gsub(".-.-b", "")', STALL },
  { "a cyclic table in json", "local t = {} t[1] = t json.encode(t)", "holds itself" },
  {
    "a deep table in json",
    "local t = {} for _ = 1, 1e5 do t = { t } end json.encode(t)",
    "10,100 deep",
  },
  {
    "a table that multiplies in json",
    "local t = {} for _ = 1, 60 do t = { t, t } end json.encode(t)",
    "past the limit",
  },
  { "an error that is not a string", "error()", "not a string, but nil" },
  { "a yield to the engine", "coroutine.yield()", "outside a coroutine" },
  { "a flood of log lines", "while true do pcall(print, 'x') end", "more than 10000 lines", CPU },
}
