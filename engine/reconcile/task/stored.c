#include "reconcile/task/stored.h"

#include "core/records.h"
#include "object/names.h"
#include "reconcile/report/report.h"
#include "reconcile/task/cleanup.h"
#include "reconcile/task/release.h"
#include "reconcile/task/retry.h"
#include "reconcile/task/save.h"
#include "reconcile/task/siblings.h"
#include "reconcile/task/tombstoned.h"

bool fl_stored_observe(fl_source *source, fl_slot *slot, const fl_json *object, bool deleted,
                       bool is_next)
{
    fl_tasks *group = &slot->cleanups[FL_STORED];
    fl_task *task;

    /* A DELETED event still shows the key that was removed last. */
    if (deleted || !fl_cleanup_is_due(slot->finalizer, object)) {
        task = fl_task_find(group, fl_meta_string(object, FL_META_uid));
        if (task && !deleted)
            fl_cleanup_note_state(task, object, slot->finalizer);
        if (task)
            fl_task_cancel(task,
                           deleted ? FL_END_OBJECT_GONE : fl_ending_of_needless(task, object));
        return true;
    }
    const int64_t round = fl_deselection_of(slot->finalizer, object).round;
    task = fl_task_find(group, fl_meta_string(object, FL_META_uid));
    if (task && task->round != round)
        fl_task_discard(task, task->ending ? task->ending : fl_ending_of_needless(task, object));

    const size_t count = group->by_id.count;
    if (!(task = fl_task_for_object(group, source->kind, object)))
        return false;

    /* Any earlier state of the deleted object would have made the task. */
    task->standing.is_plain = task->standing.is_plain || (is_next && group->by_id.count > count);
    task->source = source;
    task->round = round;
    task->version = fl_meta_version(object);
    if (task->run)
        task->run->is_outdated = true;

    /* An event may be late, and its journal would then have a step run that is done by now. */
    if (!task->runs && task->phase == FL_PHASE_READ && slot->finalizer->metadata_only && !round &&
        !source->whole && task->rest != FL_REST_HOLD && !fl_task_options(task)->store->is_polled)
        fl_task_remember(task,
                         fl_journal_may_exist(object, slot->finalizer->names) ? NULL : object);
    fl_cleanup_see(task, object);

    const fl_decision decision = fl_cleanup_decide(task, object);
    fl_cleanup_follow(task, object, &decision);
    return true;
}

static void share_read(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);

    if (result == FL_EDIT_READ)
        fl_siblings_share_read(run);
    run->on_read(editor, result, err);
}

static void read_or_follow(fl_run *run)
{
    const bool whole = !run->finalizer->metadata_only || run->finalizer->runner->when ||
                       run->task->standing.is_soft || run->task->standing.needs_tombstone;

    if (whole && fl_siblings_await_read(run, read_or_follow))
        return;
    const bool has_enough = run->editor.seen && (!whole || run->has_shared_read);

    run->has_shared_read = false;
    if (has_enough)
        run->on_read(&run->editor, FL_EDIT_READ, NULL);
    else
        fl_editor_read(&run->editor, whole, share_read);
}

static void read_object(fl_run *run, fl_edited_fn done)
{
    run->on_read = done;
    read_or_follow(run);
}

static void save_journal(fl_run *run, fl_plan_fn plan, fl_edited_fn done)
{
    fl_editor_write(&run->editor, false, NULL, plan, done);
}

/* At a start, the object may have been listed before its tombstones were. */
static void release(fl_run *run)
{
    fl_tombstoned_note_retain(run->task->group->reconciler, run->task->kind, run->editor.seen);
    fl_run_release(run);
}

/* A host's call that waits for the same object needs no attempt of its own now. */
static void end(fl_task *task, fl_ending ending, const char *message)
{
    const fl_slot *slot = fl_task_slot(task);
    fl_task *hosted = fl_task_find(&slot->cleanups[FL_HOSTED], task->node.key);

    fl_report_outcome(task, fl_outcome_of(ending), ending, message);
    if (hosted && !hosted->run && ending == FL_END_RELEASED && fl_cleanup_has_succeeded(task))
        fl_task_discard(hosted, FL_END_SUPERSEDED);
}

const fl_subject_type FL_STORED_SUBJECT = {.is_watched = true,
                                           .keeps_tombstones = true,
                                           .read = read_object,
                                           .save_journal = save_journal,
                                           .save_changes = fl_run_save,
                                           .release = release,
                                           .keep = fl_cleanup_tell_why,
                                           .end = end};

/* A dry run. Its attempts end at their first step, so there is never a journal to save. */

static void tell_what_would_happen(fl_run *run)
{
    fl_pending *pending = run->task->pending;
    const fl_result *result = &pending->result;
    const bool is_fault = result->outcome == FINLUA_FAILED && result->cause != FL_CAUSE_DRY_RUN;
    const char *headline =
        pending->verdict ? "dry run: the key would be released" : "the key stays";

    if (run->task->standing.is_soft)
        fl_task_log(run->task, FINLUA_INFO,
                    "dry run: it would be saved as a tombstone, whose cleanup is tried here");
    pending->verdict = FL_KEY_STAYS;
    fl_cleanup_keep(run->task, (fl_note){.rest = is_fault ? FL_REST_BACKOFF : FL_REST_WAIT,
                                         .headline = headline,
                                         .why = result->message});
}

static void keep_for_good(fl_task *task, fl_note *note)
{
    note->delay = -1;
    fl_task_slot(task)->counts.faults += note->rest == FL_REST_BACKOFF;
    fl_note_log(task, note);
    fl_report_outcome(task, fl_note_outcome(note), FL_END_NONE, note->why);
    note->rest = FL_REST_SPENT;
    note->hold = FL_HOLD_NONE;
}

const fl_subject_type FL_REHEARSED_SUBJECT = {.is_watched = true,
                                              .read = read_object,
                                              .save_changes = tell_what_would_happen,
                                              .keep = keep_for_good,
                                              .end = end};
