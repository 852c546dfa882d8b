#include "reconcile/task/siblings.h"

#include "object/meta.h"

enum { LONGEST_WAIT_SECONDS = 2 };

static fl_run *sibling_in(const fl_slot *slot, const fl_run *run)
{
    const fl_task *task = fl_task_find(&slot->cleanups[FL_STORED], run->task->node.key);

    return task && task != run->task ? task->run : NULL;
}

/* The sibling in that slot, if it has yet to start and can start from the whole object. */
static fl_task *unstarted_in(const fl_slot *slot, const fl_run *run)
{
    fl_task *task = fl_task_find(&slot->cleanups[FL_STORED], run->task->node.key);

    if (!task || task->runs || task->round || task->rest == FL_REST_HOLD || !slot->finalizer ||
        slot->finalizer->metadata_only || task->standing.is_soft || task->standing.needs_tombstone)
        return NULL;
    return run->editor.seen_whole && !fl_task_options(task)->store->is_polled &&
                   fl_task_has_room_for_whole(task)
               ? task
               : NULL;
}

fl_release_reply fl_siblings_need(const fl_run *run)
{
    fl_release_reply need = FL_REPLY_KEYS;

    fl_list_each_of (fl_slot, link, slot, &run->task->group->reconciler->slots) {
        if (unstarted_in(slot, run))
            return FL_REPLY_WHOLE;
        if (sibling_in(slot, run))
            need = FL_REPLY_METADATA;
    }
    return need;
}

static void leave_to_unstarted(const fl_run *run)
{
    fl_list_each_of (fl_slot, link, slot, &run->task->group->reconciler->slots) {
        fl_task *sibling = unstarted_in(slot, run);

        if (sibling)
            fl_task_remember_whole(sibling, run->editor.seen);
    }
}

static void on_turn(fl_timer *timer)
{
    fl_run *run = FL_OWNER(timer, fl_run, timer);

    run->has_waited = run->following.next != NULL;
    fl_list_remove(&run->following);
    run->again(run);
}

/* Follows a sibling that has a request of this phase under way. */
static bool follow(fl_run *run, bool (*fits)(const fl_run *sibling), void (*again)(fl_run *run))
{
    fl_list_each_of (fl_slot, link, slot, &run->task->group->reconciler->slots) {
        fl_run *sibling = run->has_waited ? NULL : sibling_in(slot, run);

        if (sibling && sibling->editor.call && fits(sibling)) {
            run->again = again;
            fl_list_append(&sibling->followers, &run->following);
            fl_timer_start(fl_task_options(run->task)->clock, &run->timer, LONGEST_WAIT_SECONDS,
                           on_turn);
            return true;
        }
    }
    return false;
}

static void give(fl_run *sibling, const fl_editor *from)
{
    fl_json_free(sibling->newer);
    sibling->newer = fl_json_copy(from->seen);
    sibling->is_newer_whole = from->seen_whole;
}

/* Reading. Only a first run shares, since any later one must see what it has written itself. */

static bool is_first_read(const fl_run *run)
{
    return run->task->phase == FL_PHASE_READ && run->task->runs == 1 && !run->task->round;
}

static bool reads_whole(const fl_run *sibling)
{
    return is_first_read(sibling) && sibling->editor.whole && !sibling->is_outdated;
}

bool fl_siblings_await_read(fl_run *run, void (*again)(fl_run *run))
{
    if (!is_first_read(run))
        return false;
    if (!run->has_shared_read)
        return follow(run, reads_whole, again);
    fl_editor_see(&run->editor, run->newer, true);
    run->newer = NULL;
    return false;
}

void fl_siblings_share_read(fl_run *run)
{
    fl_list_drain_of (fl_run, following, next, &run->followers) {
        give(next, &run->editor);
        next->has_shared_read = next->newer != NULL;
        fl_timer_start(fl_task_options(run->task)->clock, &next->timer, 0, on_turn);
    }
    leave_to_unstarted(run);
}

/* Releasing */

static bool releases(const fl_run *sibling)
{
    return sibling->task->phase == FL_PHASE_RELEASE;
}

bool fl_siblings_await_release(fl_run *run, void (*again)(fl_run *run))
{
    const int64_t version = fl_meta_version(run->editor.seen);

    if (follow(run, releases, again))
        return true;

    /* Every write is guarded, so a wrong choice here costs only a read. */
    if (!run->task->round && version && fl_meta_version(run->newer) > version) {
        fl_editor_see(&run->editor, run->newer, run->is_newer_whole);
        run->newer = NULL;
    }
    return false;
}

void fl_siblings_pass_on(const fl_run *run)
{
    fl_list_each_of (fl_slot, link, slot, &run->task->group->reconciler->slots) {
        fl_run *sibling = sibling_in(slot, run);

        if (sibling && sibling->task->phase != FL_PHASE_READ)
            give(sibling, &run->editor);
    }
    leave_to_unstarted(run);
}
