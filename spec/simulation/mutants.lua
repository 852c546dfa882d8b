-- Plants one fault at a time in a copy of the sources, and sees that the simulation finds it:
-- ./dev mutants [PATTERN FOR THEIR NAMES]
-- With --check, it only sees that each fault still applies to the sources.

-- These are the seeds that ./dev test runs.
local SEEDS, COPY = 20000, "build-mutants"

-- What it does, the file under engine/, the text, and what stands in its place.
local MUTANTS = {
  {
    "reads a namesake as its own object",
    "client/editor.c",
    "strcmp(fl_meta_string(object, FL_META_uid), e->uid) != 0",
    "false",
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
    "core/policy.c",
    "if (result->outcome == FINLUA_RELEASED)",
    "if (result->outcome != FINLUA_WAITING)",
  },
  {
    "takes a wait for a success",
    "reconcile/task/cleanup.c",
    "if (result->outcome == FINLUA_RELEASED)\n        pending->verdict",
    "if (result->outcome != FINLUA_FAILED)\n        result->outcome = FINLUA_RELEASED, pending->verdict",
  },
  {
    "repeats a cleanup after a refused release",
    "reconcile/task/retry.c",
    "? task->phase",
    "? FL_PHASE_READ",
  },
  {
    "releases without saving after a refused save",
    "reconcile/task/retry.c",
    "? task->phase",
    "? FL_PHASE_RELEASE",
  },
  {
    "gives up early",
    "core/policy.c",
    "patience <= 0 &&",
    "patience <= 9 &&",
  },
  {
    "takes any failed read for an absence",
    "client/editor.c",
    "!err || err->status == FINLUA_ERR_NOT_FOUND",
    "true",
  },
  {
    "acts on DELETED",
    "reconcile/task/stored.c",
    "if (deleted || !fl_cleanup_is_due",
    "if (!fl_cleanup_is_due",
  },
  {
    "cleans up a live object",
    "core/finalizer.c",
    "return fl_meta_is_deleting(object) && fl_finalizer_holds",
    "return fl_finalizer_holds",
  },
  {
    "forgets a released UID at once",
    "reconcile/task/task.c",
    "if (is_kept)\n",
    "if (0)\n",
  },
  {
    "keeps tasks that a list did not show",
    "reconcile/watch/source.c",
    "if (!task->was_seen && (!task->ending || task->phase == FL_PHASE_DONE))",
    "if (0)",
  },
  {
    "skips the list after a reload",
    "reconcile/watch/binding.c",
    "source->must_list || !selects_alike",
    "source->must_list",
  },
  {
    "reads only a list's first page",
    "client/reflector.c",
    "} else if (*next) {",
    "} else if (0) {",
  },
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
    "reconcile/task/add.c",
    "back_off(run->task);",
    "fl_task_discard(run->task, FL_END_DISMISSED);",
  },
  { "ignores after", "core/after.c", "return name;", "return NULL;" },
  { "takes a Lease too soon", "client/election.c", "left <= 0", "left <= 7" },
  {
    "releases an alias that came after the attempt began",
    "reconcile/task/release.c",
    "fl_json_copy(run->task->pending->names)",
    "fl_json_copy(fl_run_owner(run)->names)",
  },
  {
    "forgets an alias that came after the attempt began",
    "reconcile/task/release.c",
    "if (has_new_alias)",
    "if (0)",
  },
  {
    "lets a host's call and the engine attempt one object at once",
    "reconcile/task/cleanup.c",
    "const fl_task *rival = find_rival(run);",
    "const fl_task *rival = NULL;",
  },
  {
    "never wakes the task that gave way to another",
    "reconcile/task/cleanup.c",
    "other->rest == FL_REST_OTHER_TASK",
    "false",
  },
  {
    "gives a host the key's release however the engine's own task has ended",
    "reconcile/task/stored.c",
    "&& ending == FL_END_RELEASED && fl_cleanup_has_succeeded(task)",
    "&& slot->finalizer",
  },
  {
    "leaves a host's calls and sweeps out of concurrency and rate",
    "reconcile/task/task.c",
    "need == FL_NEEDS_ATTEMPT ? &slot->lane",
    "need == FL_NEEDS_ATTEMPT && task->group != &slot->cleanups[FL_HOSTED] && "
      .. "task->group != &slot->cleanups[FL_SWEPT] ? &slot->lane",
  },
  {
    "sweep: cleans up beside an object of that name",
    "reconcile/task/swept.c",
    "if (result == FL_EDIT_READ)",
    "if (false)",
  },
  {
    "sweep: looks for the entry's UID, and not for its name",
    "reconcile/task/swept.c",
    "run->editor.uid = NULL;",
    "",
  },
  {
    "sweep: takes a failed read for an absence",
    "reconcile/task/swept.c",
    "else if (result == FL_EDIT_FAILED)",
    "else if (false)",
  },
  {
    "sweep: goes on after a key that was left",
    "reconcile/task/swept.c",
    "other->state != CLEANED",
    "other->state < CLEANED",
  },
  {
    "reports a release whose reply was lost as cancelled",
    "reconcile/task/cleanup.c",
    "ending = fl_ending_of(task->pending->verdict);",
    "(void)0;",
  },
  {
    "drops a task with no report",
    "reconcile/task/task.c",
    "if (task->phase == FL_PHASE_DONE)\n        return;",
    "if (task->phase == FL_PHASE_DONE || !(task->run || task->annotator))\n        return;",
  },
  {
    "keeps the slot of a key that has gone",
    "reconcile/reconciler.c",
    "            free_slot(slot);",
    "            (void)0;",
  },
  {
    "lets the Lease wait for the rate limit",
    "client/election.c",
    "FL_PRIORITY_LEASE};",
    "FL_PRIORITY_CLEANUP};",
  },
  {
    "adds keys in the queue of the cleanups' requests",
    "reconcile/task/add.c",
    ": FL_PRIORITY_KEYS",
    ": FL_PRIORITY_CLEANUP",
  },
  {
    "lets one namespace take every place for adding keys",
    "reconcile/task/add.c",
    "? AT_ONCE - AT_ONCE_IN_A_NAMESPACE : 0",
    "? 0 : 0",
  },
  { "lets one namespace take every worker", "reconcile/task/pace.c", "(limit + 7) / 8", "0" },
  {
    "retries with no budget",
    "reconcile/task/pace.c",
    "RETRIES_A_SECOND = 10",
    "RETRIES_A_SECOND = 0",
  },
  {
    "keeps the Lease's timings on a slow server",
    "client/election.c",
    "MOST_LATENCY = 15",
    "MOST_LATENCY = 0",
  },
  {
    "runs a step before its beginning is saved",
    "core/steps.c",
    "steps->was_refused || steps->beginning || ",
    "steps->was_refused || ",
  },
  {
    "runs a step whose value is saved",
    "core/steps.c",
    "    if (step->state == FL_STEP_DONE ||",
    "    step->state = step->state == FL_STEP_DONE ? FL_STEP_BEGUN : step->state;\n    if (",
  },
  {
    "forgets a value whose write was refused",
    "reconcile/task/retry.c",
    "owes_journal = task->pending &&",
    "owes_journal = false &&",
  },
  {
    "goes on although another engine has changed the journal",
    "core/steps.c",
    "*is_stale = !has_text(journal, steps->saved)",
    "*is_stale = false",
  },
  {
    "looks for the journal under the key's new name alone",
    "core/records/journal.c",
    "name && !journal; name = fl_json_next(name)",
    "name && !journal; name = NULL",
  },
  {
    "makes a step's id from the key's new name",
    "core/steps.c",
    'fl_json_get_string(journal, "key")',
    'fl_json_string(fl_json_first(fl_json_get(journal, "names")))',
  },
  {
    "lets a protected object go when the list of its users fails",
    "reconcile/protect/users.c",
    "} else if (err || !user) {",
    "} else if (!user) {",
  },
  {
    "reads only the first page of the users",
    "client/pager.c",
    "goes_on && *next",
    "goes_on && 0",
  },
  {
    "does not protect what is created after its user",
    "reconcile/protect/protect.c",
    "return consider(fl_protection_of(slot->finalizer), source->kind, object);",
    "return true;",
  },
  {
    "does not follow a reference that changes",
    "reconcile/protect/protect.c",
    "strlen(fl_json_string(name)) + 1);",
    "0);",
  },
  {
    "holds: ignores a pause",
    "core/policy.c",
    "if (facts->pause.is_on && standing.approved_at <= facts->pause.at)",
    "if (false)",
  },
  {
    "holds: lets an approval past a later pause",
    "core/policy.c",
    "standing.approved_at <= facts->pause.at",
    "!standing.approved_at",
  },
  {
    "holds: ignores approval",
    "core/policy.c",
    "if (!is_approved && finalizer->approval)",
    "if (false)",
  },
  {
    "holds: cuts a delay short",
    "core/policy.c",
    "finalizer->delay + facts->slack",
    "finalizer->delay / 2 + facts->slack",
  },
  {
    "holds: starts before the pauses are read",
    "reconcile/holds/pause_lease.c",
    "pauses_of(l)->reading = FL_READING_PENDING;",
    "",
  },
  {
    "holds: takes a missing record for a resume",
    "core/pauses.c",
    "ok = note_unsaved(pauses, fl_json_key(known)) && ok;",
    "fl_json_remove(pauses->records, fl_json_key(known));",
  },
  {
    "holds: does not look again after the read",
    "reconcile/task/cleanup.c",
    "else if (waits)",
    "else if (decision.need == FL_NEEDS_OTHER_KEY)",
  },
  {
    "holds: starts a step under a pause",
    "reconcile/task/checkpoint.c",
    "(pending->steps.was_refused || is_held(&pending->steps))",
    "pending->steps.was_refused",
  },
  {
    "holds: wakes nothing on a resume",
    "reconcile/holds/holds.c",
    " || task->rest == FL_REST_HOLD)\n            fl_task_wake(task);",
    " && task->rest != FL_REST_HOLD)\n            fl_task_wake(task);",
  },
  {
    "holds: lets one more past the brake",
    "core/brakes.c",
    "counted > quota.max",
    "counted > quota.max + 1",
  },
  {
    "holds: starts before the brake's first list",
    "reconcile/holds/holds.c",
    "has_listed(slot) ?",
    "true ?",
  },
  {
    "holds: ignores the rate",
    "reconcile/reconciler.c",
    "slot->lane.rate = slot->finalizer->rate;",
    "",
  },
  {
    "holds: lets a sweep past a pause",
    "core/policy.c",
    "if (facts->pause.is_on &&",
    "if (!facts->due && facts->pause.is_on &&",
  },
  {
    "unknown: takes a refusal of the pauses for none",
    "reconcile/holds/pause_lease.c",
    "pauses->reading = FL_READING_FORBIDDEN;",
    "pauses->reading = FL_READING_DONE;",
  },
  {
    "unknown: takes a kind that a starting server lacks for one with no objects",
    "reconcile/protect/users.c",
    'strcmp(err->reason, "UnknownResource") != 0',
    "err->status != FINLUA_ERR_UNKNOWN_KIND",
  },
  {
    "records: takes a mark that was copied from another object",
    "core/records/object.c",
    "fl_record_belongs_to(mark, object)",
    "true",
  },
  {
    "records: writes an undone pause again with no backoff",
    "reconcile/holds/pause_lease.c",
    "else if (wait > 0)",
    "else if (false)",
  },
  {
    "stops: adds a key under one",
    "reconcile/work.h",
    "!fl_namespaces_have(slot->stopped, namespace) &&",
    "",
  },
  {
    "stops: heeds one of another namespace",
    "reconcile/holds/stops.c",
    'if (!fl_json_get(stop, "namespaces"))',
    "if (true)",
  },
  {
    "rivals: goes before an earlier engine",
    "core/rivals.c",
    "return a->engine.is_elected;",
    "return false;",
  },
  {
    "rivals: keeps its tasks when one comes",
    "reconcile/holds/rivals.c",
    "fl_slot_each_task(slot, dismiss_if_yielded, NULL);",
    "(void)0;",
  },
  {
    "rivals: does not list again when one goes",
    "reconcile/holds/rivals.c",
    "fl_slot_list_again(slot, 0);",
    "(void)0;",
  },
  {
    "undo: cleans up before the time is up",
    "core/policy.c",
    "standing->is_soft = !lives && fl_soft_period(finalizer, facts->keys, object) > 0;",
    "",
  },
  {
    "undo: cleans up what is being restored",
    "core/policy.c",
    "if (standing.is_restoring)",
    "if (false)",
  },
  { "undo: cleans up a copy", "core/policy.c", "if (standing.ownership != FL_OWNER)", "if (false)" },
  {
    "undo: cleans up beside a namesake",
    "core/policy.c",
    "standing.namesake_at > standing.approved_at",
    "false",
  },
  {
    "undo: cleans up a retained object",
    "core/policy.c",
    "fl_finalizer_retains(finalizer, object) || standing->was_retained",
    "false",
  },
  {
    "undo: does not mark a tombstone as begun",
    "reconcile/task/tombstoned.c",
    "fl_editor_write(&run->editor, true, NULL, plan_beginning, on_edited);",
    "on_edited(&run->editor, FL_EDIT_READ, NULL);",
  },
  {
    "undo: takes a failed look for no namesake",
    "reconcile/task/namesake.c",
    "FINLUA_ERR_NOT_FOUND ? 0 : FL_NAMESAKE_UNKNOWN",
    "FINLUA_ERR_NOT_FOUND ? 0 : 0",
  },
  {
    "undo: releases the key before the tombstone is saved",
    "reconcile/task/soft_delete.c",
    "    if (is_saved(run))\n        conclude(run);\n    else if",
    "    if (true)\n        conclude(run);\n    else if",
  },
  {
    "undo: takes a refused tombstone for saved",
    "reconcile/task/soft_delete.c",
    'fl_run_fail(run, "save its tombstone", err);',
    "conclude(run);",
  },
  {
    "undo: never wakes a tombstone",
    "reconcile/task/tombstoned.c",
    "} else if (!task && slot &&",
    "} else if (false && slot &&",
  },
  {
    "undo: makes no late cleanup",
    "reconcile/watch/missed.c",
    "if (!u && is_new &&",
    "if (false && is_new &&",
  },
  {
    "undo: cleans up late from a part of the object",
    "reconcile/watch/missed.c",
    "if (ok && !is_whole) {",
    "if (false) {",
  },
  {
    "undo: keeps a late cleanup only in memory",
    "reconcile/task/late.c",
    "slot->reconciler->home && is_whole",
    "false",
  },
  {
    "deselect: trusts a selection that has changed",
    "core/deselection.c",
    "if (!has_left_by_itself(finalizer, object, last, facts))",
    "if (false)",
  },
  {
    "deselect: takes a resume for an earlier typo's",
    "reconcile/holds/holds.c",
    "slot->edit_seen_at = slot->resume_after = 0;",
    "slot->edit_seen_at = 1;",
  },
  { "deselect: overlooks a new when", "core/deselection.c", "runner->version(runner)", "0" },
  {
    "deselect: does not ask the selection again",
    "reconcile/task/cleanup.c",
    "fl_run_may_turn_back(run) && fl_run_turns_back(run)",
    "false",
  },
  {
    "deselect: begins on an object that has changed",
    "reconcile/task/selection.c",
    "fl_version_hash(editor->seen) != run->judged_version",
    "false",
  },
  {
    "deselect: attempts with no record of the beginning",
    "reconcile/task/cleanup.c",
    "fl_task_advance(task, FL_PHASE_BEGIN);",
    "fl_task_advance(task, FL_PHASE_ATTEMPT);",
  },
  {
    "deselect: releases an object that is selected again",
    "reconcile/task/release.c",
    "task->pending->judged_version == fl_version_hash(run->editor.seen)",
    "true",
  },
  {
    "deselect: takes a success for a later cleanup's",
    "reconcile/task/release.c",
    "record.state == FL_SELECTION_BEGUN && record.round == task->round",
    "true",
  },
}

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
