#include "reconcile/task/release.h"

#include "reconcile/report/annotation.h"
#include "reconcile/report/report.h"
#include "reconcile/task/retry.h"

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

/* The keys of one object take turns, and each goes on from the last one's reply. Side by side, all
 * but one of their writes would be refused as stale. */

enum { LONGEST_TURN_SECONDS = 2 };

/* The run of this other key on the same object, or NULL. */
static fl_run *sibling_in(const fl_slot *slot, const fl_run *run)
{
    const fl_task *task = fl_task_find(&slot->cleanups[FL_STORED], run->task->node.key);

    return task && task != run->task ? task->run : NULL;
}

static void pass_on_reply(const fl_run *run)
{
    fl_list_each_of (fl_slot, link, slot, &run->task->group->reconciler->slots) {
        fl_run *sibling = sibling_in(slot, run);

        if (sibling) {
            fl_json_free(sibling->newer);
            sibling->newer = fl_json_copy(run->editor.seen);
        }
    }
}

static int64_t version_of(const fl_json *object)
{
    return fl_version_number(fl_meta_string(object, FL_META_resource_version));
}

/* Every write is guarded, so a wrong choice here costs only a read. */
static void take_newer(fl_run *run)
{
    if (run->task->round || version_of(run->newer) <= version_of(run->editor.seen) ||
        version_of(run->editor.seen) == 0)
        return;
    fl_json_free(run->editor.seen);
    run->editor.seen = run->newer;
    run->editor.seen_whole = false;
    run->newer = NULL;
}

static void on_turn(fl_timer *timer)
{
    fl_run *run = FL_OWNER(timer, fl_run, timer);

    run->has_waited = run->following.next != NULL;
    fl_list_remove(&run->following);
    fl_run_release(run);
}

/* False if it has to wait for a sibling. */
static bool take_turn(fl_run *run)
{
    if (fl_json_count(fl_meta_get(run->editor.seen, FL_META_finalizers)) < 2)
        return true;
    fl_list_each_of (fl_slot, link, slot, &run->task->group->reconciler->slots) {
        fl_run *sibling = sibling_in(slot, run);

        run->release.needs_reply = run->release.needs_reply || sibling;
        if (sibling && sibling->task->phase == FL_PHASE_RELEASE && sibling->editor.call &&
            !run->has_waited) {
            fl_list_append(&sibling->followers, &run->following);
            fl_timer_start(fl_task_options(run->task)->clock, &run->timer, LONGEST_TURN_SECONDS,
                           on_turn);
            return false;
        }
    }
    take_newer(run);
    return true;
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
        if (release->needs_reply && run->editor.seen)
            pass_on_reply(run);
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
    if (!take_turn(run))
        return;
    fl_run_choose_names(run);
    const fl_finalizer *heir =
        fl_reconciler_find(run->task->group->reconciler, run->finalizer->key);
    run->heirs = heir && !fl_json_equal(heir->names, run->keys) ? fl_json_copy(heir->names) : NULL;
    run->release = (fl_release){.editor = &run->editor,
                                .keys = run->keys,
                                .heirs = run->heirs,
                                .needs_reply = run->release.needs_reply,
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
