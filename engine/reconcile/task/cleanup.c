#include "reconcile/task/cleanup.h"

#include <stdlib.h>
#include <string.h>

#include "core/policy.h"
#include "core/records.h"
#include "core/secrecy.h"
#include "object/meta.h"
#include "object/names.h"
#include "reconcile/holds/holds.h"
#include "reconcile/home/home.h"
#include "reconcile/report/annotation.h"
#include "reconcile/report/audit.h"
#include "reconcile/report/report.h"
#include "reconcile/task/checkpoint.h"
#include "reconcile/task/history.h"
#include "reconcile/task/namesake.h"
#include "reconcile/task/release.h"
#include "reconcile/task/retry.h"
#include "reconcile/task/selection.h"
#include "reconcile/task/soft_delete.h"

/* An earlier key that the object has missed is not on it, and goes first all the same. */
static fl_decision decide(const fl_task *task, const fl_finalizer *finalizer, const fl_json *object)
{
    const fl_facts facts = fl_cleanup_facts(task->group, finalizer);
    const fl_decision decision = fl_decide_deleted(finalizer, object, task->standing, &facts);
    const bool is_stored = task->group == &task->group->slot->cleanups[FL_STORED];
    const char *earlier = decision.need == FL_NEEDS_ATTEMPT && is_stored
                              ? fl_namesake_earlier_key(task, finalizer)
                              : NULL;

    return earlier ? (fl_decision){.need = FL_NEEDS_OTHER_KEY, .blocker = earlier} : decision;
}

fl_decision fl_cleanup_decide(const fl_task *task, const fl_json *object)
{
    return decide(task, fl_task_slot(task)->finalizer, object);
}

/* An earlier try may have saved a tombstone, under a version of the key that had soft_delete. */
static bool has_tombstone(const fl_task *task, const fl_finalizer *finalizer)
{
    fl_indexed *first =
        fl_home_first(task->group->reconciler->home, task->kind, task->namespace, task->name);

    return fl_indexed_find(first, task->node.key, finalizer->names) ||
           fl_indexed_find(first, task->node.key, finalizer->after);
}

/* Only a cluster has a garbage collector. In any other store, and on a host's object with no
 * version, the mark of orphaning stays. */
static bool is_known_plain(const fl_task *task, const fl_json *object,
                           const fl_finalizer *finalizer)
{
    const fl_store *store = fl_task_options(task)->store;

    return (store && !store->is_remote) || !*fl_meta_string(object, FL_META_resource_version) ||
           (finalizer->verify_cascade && fl_held_is_plain(object, finalizer->names));
}

/* The garbage collector soon takes its mark of orphaning off, so the task remembers that for good,
 * and the annotation has it too. */
void fl_cleanup_note_state(fl_task *task, const fl_json *object, const fl_finalizer *finalizer)
{
    const fl_facts facts = fl_cleanup_facts(task->group, finalizer);
    fl_standing *standing = &task->standing;
    fl_auto_json *mark = fl_mark_read(object, FL_RETIRED_PREFIX, finalizer->names);

    /* The ending of a deselection is told by what was known while it was due. */
    if (task->round && fl_deselection_of(finalizer, object).round != task->round)
        return;
    fl_standing_update(standing, finalizer, object, &facts);
    standing->is_orphaned = standing->is_orphaned || fl_was_orphaned(object);
    standing->is_plain = standing->is_plain || is_known_plain(task, object, finalizer);
    standing->is_retired = standing->is_retired || mark;
    if (!task->group->subject->is_gone)
        standing->needs_tombstone = has_tombstone(task, finalizer);
    fl_json_each (name, finalizer->names)
        if (fl_meta_has_finalizer(object, fl_json_string(name)))
            task->held_as = (uint32_t)fl_hash(fl_json_string(name));
    fl_audit_note_object(task, object, finalizer, mark);
}

void fl_cleanup_see(fl_task *task, const fl_json *object)
{
    const fl_finalizer *finalizer = fl_task_slot(task)->finalizer;
    const uint32_t retry = fl_retry_requests_hash(object, finalizer->names);

    fl_cleanup_note_state(task, object, finalizer);
    if (retry && retry != task->retry && task->runs)
        fl_task_hurry(task, FL_NEWS_OBJECT);
    task->retry = retry;
}

void fl_cleanup_doubt_ownership(fl_task *task)
{
    if (task->run && task->standing.ownership != FL_OWNER_UNKNOWN)
        return;
    task->standing.ownership = FL_OWNER;
    if (task->hold == FL_HOLD_COPY || task->hold == FL_HOLD_UNREAD)
        fl_task_wake(task);
}

void fl_cleanup_tell_why(fl_task *task, fl_note *note)
{
    /* The event that shows the other key gone may have come during the read. */
    if (note->rest == FL_REST_AFTER && task->run && !task->group->subject->is_gone) {
        note->rest = FL_REST_WAIT;
        note->delay = 1;
    }
    fl_note_log(task, note);
    fl_report_outcome(task, fl_note_outcome(note), FL_END_NONE, note->why);
    fl_annotation_write(task, note);
}

void fl_cleanup_follow(fl_task *task, const fl_json *object, const fl_decision *decision)
{
    if (decision->need == FL_NEEDS_OTHER_KEY) {
        if (fl_cleanup_is_about_to_read(task))
            fl_cleanup_hold(task, object, decision);
        return;
    }
    if (task->rest == FL_REST_AFTER)
        fl_task_wake(task);
    fl_holds_apply(task, object);
}

/* Reading */

static bool share_a_name(const fl_finalizer *a, const fl_finalizer *b)
{
    fl_json_each (name, a->names)
        if (fl_json_has_string(b->names, fl_json_string(name)))
            return true;
    return false;
}

/* Another task that is at work on the same object under one of the key's names, or NULL. */
static const fl_task *find_rival(const fl_run *run)
{
    fl_list_each_of (fl_slot, link, slot, &run->task->group->reconciler->slots) {
        for (fl_origin origin = 0;
             (slot->lane.running || slot->quick_lane.running) && origin < FL_ORIGIN_COUNT;
             origin++) {
            const fl_tasks *group = &slot->cleanups[origin];
            const fl_task *task =
                group == run->task->group ? NULL : fl_task_find(group, run->task->node.key);

            if (task && task->run && task->phase != FL_PHASE_READ &&
                share_a_name(task->run->finalizer, run->finalizer))
                return task;
        }
    }
    return NULL;
}

/* An attempt needs a place in the key's own lane, and a tombstone the whole object. */
static bool is_ready_for(const fl_run *run, fl_need need)
{
    fl_task *task = run->task;
    const fl_slot *slot = fl_task_slot(task);

    if (need != FL_NEEDS_ATTEMPT)
        return need != FL_NEEDS_TOMBSTONE || run->editor.seen_whole;
    return !fl_task_change_lane(task, need) && fl_ticket_lane(&task->ticket) == &slot->lane &&
           fl_slot_wait_for_rate(slot) == 0;
}

/* A task is for one deletion or one deselection. The watch makes the task for the next. */
static bool is_for(const fl_task *task, const fl_finalizer *finalizer, const fl_json *object)
{
    return task->group != &fl_task_slot(task)->cleanups[FL_STORED]
               ? fl_meta_is_deleting(object)
               : fl_deselection_of(finalizer, object).round == task->round;
}

static void on_read(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_task *task = run->task;
    fl_slot *slot = fl_task_slot(task);

    if (fl_run_is_stopped_by(run, "read the object", result, err))
        return;
    fl_cleanup_note_state(task, editor->seen, fl_run_owner(run));

    /* The lane was open when the run began, but a list may have begun since. */
    const bool is_open = fl_holds_check_lane(slot); /* this may trip the brake */
    const fl_decision decision = decide(task, fl_run_owner(run), editor->seen);
    const bool waits = decision.need == FL_NEEDS_HOLD || decision.need == FL_NEEDS_OTHER_KEY;
    const fl_task *rival = find_rival(run);
    if (decision.need == FL_NEEDS_NOTHING || !is_for(task, fl_run_owner(run), editor->seen))
        fl_task_end(task, fl_ending_of_needless(task, editor->seen));
    else if (task->pending && !fl_meta_has_any_finalizer(editor->seen, task->pending->names))
        fl_run_finish(run);
    else if (run->finalizer != slot->finalizer || task->ending || !is_open ||
             (!waits && !is_ready_for(run, decision.need)))
        fl_task_rest(task, FL_REST_TURN, 0, FL_PHASE_READ); /* a reload may have come meanwhile */
    else if (waits)
        fl_cleanup_hold(task, editor->seen, &decision);
    else if (rival && fl_task_slot(rival) == slot)
        fl_task_rest(task, FL_REST_OTHER_TASK, -1, FL_PHASE_READ);
    else if (rival)
        fl_cleanup_wait(task, editor->seen, 1, "an attempt under an earlier name is still running");
    else if (fl_run_may_turn_back(run) && fl_run_turns_back(run))
        return;
    else if (decision.need == FL_NEEDS_ATTEMPT && fl_run_may_turn_back(run) &&
             fl_task_options(task)->duty != FL_REHEARSES)
        fl_task_advance(task, FL_PHASE_BEGIN);
    else if (decision.need == FL_NEEDS_HISTORY)
        fl_task_advance(task, FL_PHASE_HISTORY);
    else if (decision.need == FL_NEEDS_RETAINING)
        fl_run_settle(run, FL_SUCCEEDED, fl_explain_retaining(task->standing));
    else
        fl_task_advance(task, decision.need == FL_NEEDS_TOMBSTONE ? FL_PHASE_TOMBSTONE
                                                                  : FL_PHASE_ATTEMPT);
}

static void read_object(fl_run *run)
{
    const fl_decision decision = fl_cleanup_decide_hold(run->task, run->finalizer);

    /* With a result pending, the read may show that its write has landed. A tombstone
     * that lacks `finlua/retain` gets it when it is read. */
    if (decision.hold && !run->task->pending && !run->task->standing.was_retained)
        fl_cleanup_hold(run->task, run->editor.seen, &decision);
    else
        run->task->group->subject->read(run, on_read);
}

/* Whether it was written or the object had changed, the object is judged again. */
static void on_begun(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_error dropped;

    editor->pins_version = false;
    if (result == FL_EDIT_WRITTEN && fl_run_may_turn_back(run)) {
        fl_error_set(&dropped, FINLUA_ERR_REFUSED,
                     "the server did not keep it; does a webhook change annotations?");
        result = FL_EDIT_FAILED;
        err = &dropped;
    }
    if (!fl_run_is_stopped_by(run, "mark the cleanup as begun", result, err))
        on_read(editor, result, err);
}

static void begin(fl_run *run)
{
    fl_run_mark_begun(run, on_begun);
}

/* The attempt */

static void on_attempted(void *context, const fl_result *given)
{
    fl_run *run = context;
    fl_task *task = run->task;
    const fl_reconciler_options *options = fl_task_options(task);
    fl_pending *pending = task->pending;
    fl_result *result = &pending->result;
    fl_error err;

    run->attempt = NULL;
    *result = *given;
    fl_keep_secrets_out(options->log, run->object, result, &err);
    fl_changes_accept(&pending->changes, run->object, result, &err);
    pending->message = *result->message ? strdup(result->message) : NULL;
    result->message = pending->message ? pending->message : *result->message ? "out of memory" : "";
    fl_counts_attempt(&fl_task_slot(task)->counts, result->outcome,
                      fl_clock_now(options->clock) - run->attempted_at);
    fl_audit_note_attempt(run);
    fl_pace_note(&fl_task_slot(task)->pace, result, task->failures > 0);
    if (result->outcome == FINLUA_RELEASED)
        pending->verdict = FL_SUCCEEDED;
    fl_task_advance(task, fl_checkpoint_after_attempt(run));
}

/* All that a success will need is allocated first, so that none is ever forgotten. */
static bool make_ready(fl_run *run)
{
    fl_task *task = run->task;
    const bool must_trim = run->finalizer->metadata_only && run->editor.seen_whole;

    /* The other subjects change what they have read. */
    run->editor.is_lent = !must_trim && task->group == &fl_task_slot(task)->cleanups[FL_STORED];
    run->object = run->editor.is_lent ? run->editor.seen : fl_json_copy(run->editor.seen);
    fl_task_forget_pending(task);
    run->id = strdup(
        fl_identity_of(run->editor.seen, task->group->reconciler->adoptions, run->finalizer->copies)
            .id);
    if (must_trim)
        fl_object_trim(run->object);
    return run->object && run->id && (task->pending = calloc(1, sizeof *task->pending)) &&
           (task->pending->names = fl_json_copy(run->finalizer->names));
}

static void attempt(fl_run *run)
{
    const fl_finalizer *finalizer = run->finalizer;
    fl_task *task = run->task;
    const fl_subject_type *subject = task->group->subject;
    const fl_reconciler_options *options = fl_task_options(task);

    if (run->attempt)
        return; /* it goes on after a checkpoint */
    fl_attempt facts = {.about = {finalizer->key, run->label.data, fl_task_uid(task)},
                        .kind = task->kind,
                        .is_orphaned = task->standing.is_orphaned,
                        .number = ++task->attempts,
                        .timeout = finalizer->timeout,
                        .is_deselected = task->standing.is_deselected,
                        .is_swept = subject->is_gone};
    fl_error err;

    if (subject->due == FL_DUE_SWEEP)
        facts.selected = true;
    else if (!fl_finalizer_selects(finalizer, run->editor.seen, options->own_namespace,
                                   &facts.selected, &err))
        facts.selection_error = err.message;
    fl_task_log(task, FINLUA_DEBUG, "attempt %u starts", facts.number);
    run->attempted_at = fl_clock_now(options->clock);
    if (make_ready(run) && fl_ticket_spend(&task->ticket) &&
        (facts.steps = fl_checkpoint_prepare(run)) &&
        (!subject->begin_attempt || subject->begin_attempt(run)) && (facts.id = run->id) &&
        (run->attempt =
             finalizer->runner->start(finalizer->runner, &facts, run->object, on_attempted, run)))
        return;
    fl_error_no_memory(&err);
    fl_run_fail(run, "start an attempt", &err);
}

static void save_changes(fl_run *run)
{
    run->task->group->subject->save_changes(run);
}

static void release(fl_run *run)
{
    run->task->group->subject->release(run);
}

/* Around its runs */

static void prepare(fl_run *run)
{
    run->finalizer = fl_finalizer_retain(fl_task_slot(run->task)->finalizer);
}

/* The run may have changed the object, so another task on that object must read it again. */
static void after_run(fl_task *task)
{
    for (fl_origin origin = 0; origin < FL_ORIGIN_COUNT; origin++) {
        const fl_tasks *group = &fl_task_slot(task)->cleanups[origin];
        fl_task *other = group == task->group ? NULL : fl_task_find(group, task->node.key);

        if (other)
            fl_task_remember(other, NULL);
        if (other && other->rest == FL_REST_OTHER_TASK)
            fl_task_wake(other);
    }
}

/* What was refused or given up may be the very thing that the new script mends, so only a success
 * that is saved stands. The pending result is kept for now: its write may have landed unseen. */
static fl_phase reconsider(fl_task *task)
{
    fl_pending *pending = task->pending;
    const bool stands = pending && pending->verdict && pending->verdict != FL_GIVEN_UP &&
                        !pending->changes.after && !pending->judged_version;

    if (task->phase != FL_PHASE_CHECKPOINT)
        return stands && task->phase == FL_PHASE_RELEASE ? FL_PHASE_RELEASE : FL_PHASE_READ;
    if (pending && !stands)
        pending->after_checkpoint = FL_PHASE_READ;
    return FL_PHASE_CHECKPOINT;
}

/* However the key went, a cleanup that had succeeded or been given up ends as that. */
static fl_ending report(fl_task *task, fl_ending ending)
{
    if ((ending == FL_END_OBJECT_GONE || ending == FL_END_KEY_GONE) && task->pending &&
        task->pending->verdict)
        ending = fl_ending_of(task->pending->verdict);
    fl_annotation_cancel(task);
    task->group->subject->end(task, ending, fl_report_ending(task, ending));
    return ending;
}

static void close_task(fl_task *task)
{
    fl_report_close(task);
    if (task->group->subject->close)
        task->group->subject->close(task);
}

const fl_task_type FL_CLEANUP = {.first = FL_PHASE_READ,
                                 .phases = {[FL_PHASE_READ] = read_object,
                                            [FL_PHASE_HISTORY] = fl_run_read_history,
                                            [FL_PHASE_BEGIN] = begin,
                                            [FL_PHASE_ATTEMPT] = attempt,
                                            [FL_PHASE_CHECKPOINT] = fl_run_checkpoint,
                                            [FL_PHASE_SAVE] = save_changes,
                                            [FL_PHASE_TOMBSTONE] = fl_run_save_tombstone,
                                            [FL_PHASE_RELEASE] = release},
                                 .prepare = prepare,
                                 .after_run = after_run,
                                 .reconsider = reconsider,
                                 .report = report,
                                 .close = close_task};
