-- Plants one fault at a time in a copy of the sources, and sees that the simulation finds it:
-- ./dev mutants

local SEEDS, COPY = 3000, "build-mutants"

-- What it does, the file under engine/, the text, and what stands in its place.
local MUTANTS = {
  {
    "reads a namesake as its own object",
    "client/editor.c",
    "err || strcmp(fl_meta_string(object, FL_META_uid), e->uid) != 0",
    "err",
  },
  {
    "drops the guards of a merge patch",
    "client/editor.c",
    "fl_json_keep_if(patch, fl_patch_guard_version(patch, e->seen))",
    "patch",
  },
  {
    "drops the UID guard of a JSON Patch",
    "object/patch.c",
    'add_test(ops, "/metadata/uid", fl_meta_get(seen, FL_META_uid)) &&',
    "",
  },
  {
    "drops the test of the list from a JSON Patch",
    "object/patch.c",
    'add_test(ops, path->data, old) &&\n                 add_op(ops, "add"',
    'add_op(ops, "add"',
  },
  {
    "releases on failure",
    "reconcile/cleanup.c",
    "if (outcome == FINLUA_RELEASED) {\n        release",
    "if (outcome != FINLUA_WAITING) {\n        release",
  },
  {
    "takes a wait for a success",
    "reconcile/cleanup.c",
    "task->cleaned = outcome == FINLUA_RELEASED;",
    "task->cleaned = outcome != FINLUA_FAILED;",
  },
  {
    "repeats a cleanup after a refused release",
    "reconcile/cleanup.c",
    "else if (task->cleaned)\n        release(run);",
    "",
  },
  {
    "releases without saving after a refused save",
    "reconcile/cleanup.c",
    "if (task->unsaved)\n        save(run);",
    "if (task->unsaved && !task->cleaned)\n        save(run);",
  },
  {
    "gives up early",
    "reconcile/cleanup.c",
    "time_to_give_up(run) > 0 ||",
    "time_to_give_up(run) > 9 ||",
  },
  {
    "takes any failed read for an absence",
    "client/editor.c",
    "err && err->status != FINLUA_ERR_NOT_FOUND ? FL_EDIT_FAILED : FL_EDIT_GONE",
    "FL_EDIT_GONE",
  },
  {
    "acts on DELETED",
    "reconcile/source.c",
    "if (deleted || !fl_finalizer_is_due",
    "if (!fl_finalizer_is_due",
  },
  {
    "cleans up a live object",
    "core/finalizer.c",
    "return fl_meta_is_deleting(object) && fl_finalizer_holds",
    "return fl_finalizer_holds",
  },
  {
    "forgets a released UID at once",
    "reconcile/task.c",
    "void fl_task_finish(fl_task *task)\n{\n    if (task->unwanted) {",
    "void fl_task_finish(fl_task *task)\n{\n    if (task) {",
  },
  {
    "keeps tasks that a list did not show",
    "reconcile/source.c",
    "if (task->listed || task->unwanted)",
    "if (task)",
  },
  {
    "skips the list after a reload",
    "reconcile/reconciler.c",
    "source->must_list || !selects_alike",
    "source->must_list",
  },
  { "reads only a list's first page", "client/reflector.c", "if (*next) {", "if (0) {" },
  {
    "skips the hourly list",
    "client/reflector.c",
    "RELIST_SECONDS = 3600",
    "RELIST_SECONDS = 360000",
  },
  {
    "skips the new list after a 410",
    "client/reflector.c",
    "if (expired || err->status",
    "if (err->status",
  },
  {
    "never retries a refused add",
    "reconcile/add_keys.c",
    "back_off(run->task);",
    "fl_task_free(run->task);",
  },
  { "ignores after", "core/after.c", "return name;", "return NULL;" },
  { "takes a Lease too soon", "client/election.c", "left <= 0", "left <= 7" },
}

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
  assert(first, ("%s no longer has the text for: %s"):format(mutant[2], name))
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
