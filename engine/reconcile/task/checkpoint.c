#include "reconcile/task/checkpoint.h"

#include "object/meta.h"
#include "reconcile/report/report.h"
#include "reconcile/task/retry.h"

/* A write whose reply we no longer wait for may land all the same, so read before the next. */
static void abandon_write(fl_run *run)
{
    if (run->task->phase == FL_PHASE_CHECKPOINT)
        fl_editor_close(&run->editor);
}

static void on_asked(fl_steps *steps)
{
    fl_pending *pending = FL_OWNER(steps, fl_pending, steps);

    abandon_write(pending->task->run);
    pending->after_checkpoint = FL_PHASE_ATTEMPT;
    fl_task_advance(pending->task, FL_PHASE_CHECKPOINT);
}

static void on_queued(void *editor, bool is_queued)
{
    const fl_pending *pending = FL_OWNER(editor, fl_run, editor)->task->pending;

    if (pending && pending->steps.waiter.queued)
        pending->steps.waiter.queued(pending->steps.waiter.context, is_queued);
}

static bool is_held(const fl_steps *steps)
{
    const fl_task *task = FL_OWNER(steps, fl_pending, steps)->task;

    return fl_cleanup_decide_hold(task, fl_run_owner(task->run)).need != FL_NEEDS_ATTEMPT ||
           fl_slot_yields(fl_task_slot(task), task->namespace);
}

fl_steps *fl_checkpoint_prepare(fl_run *run)
{
    fl_task *task = run->task;

    run->editor.queued = on_queued;
    task->pending->task = task;
    task->pending->steps = (fl_steps){.clock = fl_task_options(task)->clock,
                                      .object = run->object,
                                      .names = task->pending->names,
                                      .counts = fl_task_slot(task)->counts.steps,
                                      .history = &task->history,
                                      .write = on_asked,
                                      .is_held = is_held};
    return &task->pending->steps;
}

/* The release removes the journal, so the last step's value is written only if something could come
 * between: changes to save, a reload, or a refusal of the release. */
fl_phase fl_checkpoint_after_attempt(fl_run *run)
{
    fl_pending *pending = run->task->pending;
    const bool is_released_next = pending->verdict && !pending->changes.after &&
                                  run->finalizer == fl_task_slot(run->task)->finalizer;

    abandon_write(run);
    fl_steps_stop(&pending->steps);
    pending->after_checkpoint = FL_PHASE_SAVE;
    return fl_steps_are_unsaved(&pending->steps) && !is_released_next ? FL_PHASE_CHECKPOINT
                                                                      : FL_PHASE_SAVE;
}

static bool is_due(const fl_run *run)
{
    const int64_t round = run->task->round;

    return (round ? fl_deselection_of(run->finalizer, run->editor.seen).round == round
                  : fl_meta_is_deleting(run->editor.seen)) &&
           fl_meta_has_any_finalizer(run->editor.seen, run->task->pending->names);
}

static fl_json *plan(fl_editor *editor, fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);

    return is_due(run)
               ? fl_steps_plan(&run->task->pending->steps, editor->seen, &run->is_stale, err)
               : fl_plan_nothing(err);
}

/* No pcall in the script can go on past a write that has failed. */
static void cancel_attempt(fl_run *run)
{
    fl_call_cancel(&run->attempt);
    run->task->pending->after_checkpoint = FL_PHASE_READ;
}

static void count_attempt(const fl_run *run, finlua_outcome outcome)
{
    fl_counts_attempt(&fl_task_slot(run->task)->counts, outcome,
                      fl_clock_now(fl_task_options(run->task)->clock) - run->attempted_at);
}

static void fail(fl_run *run, const fl_error *err)
{
    fl_pending *pending = run->task->pending;

    if (pending->verdict && pending->after_checkpoint == FL_PHASE_SAVE) {
        fl_task_advance(run->task, FL_PHASE_SAVE); /* a success needs no journal */
        return;
    }
    if (run->attempt)
        count_attempt(run, FINLUA_FAILED);
    cancel_attempt(run);
    fl_steps_stop(&pending->steps);
    fl_changes_clear(&pending->changes);
    fl_run_fail(run, "save the journal of steps", err);
}

static void go_on(fl_run *run)
{
    fl_task *task = run->task;
    fl_pending *pending = task->pending;

    if (!is_due(run)) {
        cancel_attempt(run); /* the next read decides what that means */
    } else if (run->attempt && run->is_stale) {
        fl_task_log(task, FINLUA_INFO, "somebody else has changed the journal, so it starts again");
        cancel_attempt(run);
    } else if (run->attempt && pending->steps.running &&
               (pending->steps.was_refused || is_held(&pending->steps))) {
        count_attempt(run, FINLUA_WAITING);
        cancel_attempt(run); /* the next run finds the hold */
    }
    fl_steps_saved(&pending->steps);
    if (!run->attempt)
        fl_steps_stop(&pending->steps);
    if (pending->after_checkpoint != FL_PHASE_READ) {
        fl_task_advance(task, pending->after_checkpoint);
        return;
    }
    if (!pending->verdict)
        fl_task_forget_pending(task);
    if (task->history.is_news)
        fl_cleanup_wait(task, run->editor.seen, 0, "somebody has reset its journal of steps");
    else
        fl_task_rest(task, FL_REST_TURN, 0, FL_PHASE_READ);
}

static void on_written(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_error dropped;

    fl_error_set(&dropped, FINLUA_ERR_REFUSED,
                 "the server accepted it and did not keep it; does a webhook change annotations?");
    if (result == FL_EDIT_FAILED)
        fail(run, err);
    else if (result == FL_EDIT_GONE)
        fl_task_end(run->task, FL_END_OBJECT_GONE);
    else if (is_due(run) && !fl_steps_are_on(&run->task->pending->steps, editor->seen))
        fail(run, &dropped);
    else
        go_on(run);
}

void fl_run_checkpoint(fl_run *run)
{
    run->task->group->subject->save_journal(run, plan, on_written);
}
