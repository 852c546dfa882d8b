-- Plants one fault at a time in a copy of the sources, and sees that the simulation finds it:
-- ./dev mutants [PATTERN FOR THEIR NAMES]
-- With --check, it only sees that each fault still applies to the sources.

-- These are the seeds that ./dev test runs.
local SEEDS, COPY = 20000, "build-mutants"

local MUTANTS = dofile "spec/simulation/faults.lua"

local only_checks = arg[1] == "--check"
local pattern = not only_checks and arg[1] or ""

for i = #MUTANTS, 1, -1 do
  if not MUTANTS[i][1]:find(pattern) then
    table.remove(MUTANTS, i)
  end
end

local function succeeds(command)
  return os.execute(command .. " >" .. COPY .. "/log 2>&1")
end

local function read(path)
  local file = assert(io.open(path))
  return file:read "a", file:close()
end

local function simulate()
  local built = succeeds(("cmake --build %s/build -j 2 --target simulate"):format(COPY))
  assert(built, read(COPY .. "/log"))
  return succeeds(("%s/build/spec/simulate 1 %d"):format(COPY, SEEDS))
end

local stale = 0
for _, mutant in ipairs(MUTANTS) do
  local is_there, text = pcall(read, "engine/" .. mutant[2])
  if not (is_there and text:find(mutant[3], 1, true)) then
    stale = stale + 1
    print(("engine/%s no longer has the text for: %s"):format(mutant[2], mutant[1]))
  end
end
if stale > 0 or only_checks then
  os.exit(stale == 0)
end

assert(os.execute(("rm -rf %s && mkdir %s"):format(COPY, COPY)))
assert(
  succeeds(
    "cp -R CMakeLists.txt LICENSE README.md bindings docs engine examples scripts spec " .. COPY
  )
)
assert(succeeds(("cmake -S %s -B %s/build -DFINLUA_TESTS=ON"):format(COPY, COPY)))
assert(simulate(), "the simulation fails with no fault planted")

local missed = 0
for _, mutant in ipairs(MUTANTS) do
  local name, path = mutant[1], COPY .. "/engine/" .. mutant[2]
  local text = read(path)
  local first, last = text:find(mutant[3], 1, true)
  io.open(path, "w"):write(text:sub(1, first - 1), mutant[4], text:sub(last + 1)):close()
  if simulate() then
    missed = missed + 1
    print("MISSED " .. name)
  else
    print(("caught %s: %s"):format(name, read(COPY .. "/log"):match "seed [^\n]*"))
  end
  io.stdout:flush()
  io.open(path, "w"):write(text):close()
end
print(("%d of %d caught"):format(#MUTANTS - missed, #MUTANTS))
os.exit(missed == 0)
