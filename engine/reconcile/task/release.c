#include "reconcile/task/release.h"

#include "reconcile/report/annotation.h"
#include "reconcile/report/report.h"
#include "reconcile/task/retry.h"
#include "reconcile/task/siblings.h"

/* A reload may have changed the aliases since the attempt began. The attempt answers for no alias
 * that is new, and an alias that was dropped may be another key's by now. */
bool fl_run_choose_names(fl_run *run)
{
    run->keys = fl_json_copy(run->task->pending->names);
    fl_json_each (name, run->keys)
        if (!fl_json_has_string(fl_run_owner(run)->names, fl_json_string(name)))
            fl_json_free(fl_json_detach(run->keys, name));
    fl_report_expect_release(run->task->group->reconciler, run->keys, run->task->node.key);
    return run->keys;
}

void fl_run_finish(fl_run *run)
{
    fl_task *task = run->task;
    const bool has_new_alias = !task->ending && !task->round && task->group->subject->is_watched &&
                               fl_finalizer_is_due(fl_run_owner(run), run->editor.seen);

    fl_task_end(task, fl_ending_of(task->pending->verdict));
    if (has_new_alias)
        fl_task_reopen(task);
}

/* A success answers for its own deselection alone. With no attempt, the decision holds only for the
 * state that it was made on, since the object may be selected again by now. */
static bool may_release_deselected(const fl_release *release)
{
    const fl_run *run = FL_OWNER(release, fl_run, release);
    const fl_task *task = run->task;
    const fl_selection record = fl_selection_read(run->editor.seen, task->pending->names);

    if (task->pending->judged_version)
        return task->pending->judged_version == fl_version_hash(run->editor.seen);
    return record.state == FL_SELECTION_BEGUN && record.round == task->round;
}

/* The guard would otherwise take the object for one that a mover has stripped. */
static bool mark_released(const fl_release *release, fl_json *patch)
{
    const fl_run *run = FL_OWNER(release, fl_run, release);

    return fl_selection_write(patch, run->editor.seen, run->finalizer->key,
                              (fl_selection){.state = FL_SELECTION_RELEASED});
}

static void on_unmet(fl_run *run)
{
    fl_task *task = run->task;

    if (!task->round) {
        fl_task_end(task, FL_END_REVIVED);
    } else if (!task->pending->judged_version) {
        fl_task_end(task, fl_ending_of_needless(task, run->editor.seen));
    } else {
        fl_task_forget_pending(task);
        fl_task_rest(task, FL_REST_TURN, 0, FL_PHASE_READ);
    }
}

static void on_released(fl_release *release, fl_released result, const fl_error *err)
{
    fl_run *run = FL_OWNER(release, fl_run, release);
    fl_error put_back;

    /* A webhook may give the key straight back to an object that is selected again. */
    if (result == FL_RELEASE_PUT_BACK && run->task->round &&
        fl_selection_read(run->editor.seen, run->keys).state == FL_SELECTION_RELEASED)
        result = FL_RELEASE_DONE;
    switch (result) {
    case FL_RELEASE_DONE:
        if (release->reply != FL_REPLY_KEYS && run->editor.seen)
            fl_siblings_pass_on(run);
        fl_run_finish(run);
        break;
    case FL_RELEASE_UNMET:
        on_unmet(run);
        break;
    case FL_RELEASE_PUT_BACK:
        fl_error_set(&put_back, FINLUA_ERR_REFUSED,
                     "the server put the key back; does a webhook add it?");
        fl_run_fail(run, "remove the key after cleanup", &put_back);
        break;
    case FL_RELEASE_FAILED:
        fl_run_fail(run, "remove the key after cleanup", err);
        break;
    }
}

void fl_run_release(fl_run *run)
{
    fl_error err;

    fl_annotation_cancel(run->task);
    if (fl_siblings_await_release(run, fl_run_release))
        return;
    fl_run_choose_names(run);
    const fl_finalizer *heir =
        fl_reconciler_find(run->task->group->reconciler, run->finalizer->key);
    run->heirs = heir && !fl_json_equal(heir->names, run->keys) ? fl_json_copy(heir->names) : NULL;
    run->release = (fl_release){.editor = &run->editor,
                                .keys = run->keys,
                                .heirs = run->heirs,
                                .reply = fl_siblings_need(run),
                                .done = on_released};
    if (run->task->round) {
        run->release.condition = run->task->pending->judged_version ? FL_IF_LIVE : FL_IN_ANY_STATE;
        run->release.is_allowed = may_release_deselected;
        run->release.amend = mark_released;
    }
    if (run->keys) {
        fl_release_start(&run->release);
        return;
    }
    fl_error_no_memory(&err);
    on_released(&run->release, FL_RELEASE_FAILED, &err);
}
