#include "reconcile/task/task.h"

#include <stdlib.h>
#include <string.h>

#include "object/meta.h"

enum {
    SNAPSHOT_BUDGET = 4 << 20, /* for all tasks; past it a run reads its object */
    WHOLE_SNAPSHOT_SECONDS = 1,
    SNAPSHOT_SECONDS = 10
};

/* Whether it will run with no further event. */
static bool is_busy(const fl_task *task)
{
    if (task->rest == FL_REST_HOLD)
        return task->hold == FL_HOLD_DELAY;
    return task->rest != FL_REST_AFTER && task->rest != FL_REST_HOST && task->rest != FL_REST_SPENT;
}

static void set_rest(fl_task *task, fl_rest rest, fl_hold hold)
{
    const size_t was_busy = is_busy(task);

    task->rest = rest;
    task->hold = hold;
    task->group->busy += is_busy(task) - was_busy;
    task->group->reconciler->busy += is_busy(task) - was_busy;
}

static bool is_watched(const fl_task *task)
{
    return !task->group->subject || task->group->subject->is_watched;
}

fl_task *fl_task_find(const fl_tasks *group, const char *id)
{
    fl_map_node *node = group->by_id.count ? fl_map_find(&group->by_id, id) : NULL;

    return node ? FL_OWNER(node, fl_task, node) : NULL;
}

static fl_task *new_task(fl_tasks *group, const char *id, const char *namespace, const char *name)
{
    const size_t size = strlen(id) + 1 + strlen(namespace) + 1 + strlen(name) + 1;
    fl_task *task = calloc(1, offsetof(fl_task, text) + size);

    if (!task)
        return NULL;
    char *own_namespace = stpcpy(task->text, id) + 1,
         *own_name = stpcpy(own_namespace, namespace) + 1;
    stpcpy(own_name, name);
    task->node.key = task->text;
    task->namespace = own_namespace;
    task->name = own_name;
    task->group = group;
    task->rest = FL_REST_SPENT;
    task->standing.due_at = (int64_t)fl_reconciler_now(group->reconciler);
    const bool has_joined = fl_ticket_join(&task->ticket, group->lane, namespace);
    if (!has_joined || !fl_map_insert(&group->by_id, &task->node)) {
        if (has_joined)
            fl_ticket_leave(&task->ticket);
        free(task);
        return NULL;
    }
    fl_task_reopen(task);
    return task;
}

fl_task *fl_task_for(fl_tasks *group, const fl_kind *kind, const char *namespace, const char *name,
                     const char *uid)
{
    fl_auto_buf label = {0};

    if (!*uid)
        fl_object_label(&label, kind->kind, namespace, name);
    const char *id = *uid ? uid : fl_buf_text(&label);
    fl_task *task = fl_task_find(group, id);
    if (!task && !label.failed)
        task = new_task(group, id, namespace, name);
    if (!task)
        return NULL;
    task->kind = kind; /* a reload may have chosen another version of the resource */
    task->has_uid = *uid;
    if (task->phase != FL_PHASE_DONE)
        task->ending = FL_END_NONE;
    return task;
}

fl_task *fl_task_for_object(fl_tasks *group, const fl_kind *kind, const fl_json *object)
{
    fl_task *task =
        fl_task_for(group, kind, fl_meta_string(object, FL_META_namespace),
                    fl_meta_string(object, FL_META_name), fl_meta_string(object, FL_META_uid));

    if (task)
        task->was_seen = true;
    return task;
}

void fl_task_reopen(fl_task *task)
{
    task->attempts = task->failures = 0;
    task->ending = FL_END_NONE;
    fl_task_advance(task, task->group->type->first);
    fl_task_wake(task);
}

/* Running */

static void recall(fl_run *run)
{
    const fl_task *task = run->task;
    const double age = fl_clock_now(fl_task_options(task)->clock) - task->snapshot_at;

    if (!task->snapshot ||
        age >= (task->is_snapshot_whole ? WHOLE_SNAPSHOT_SECONDS : SNAPSHOT_SECONDS))
        return;
    fl_json *object = fl_json_parse(task->snapshot, strlen(task->snapshot), &(fl_error){0});
    if (!task->is_snapshot_whole) {
        run->editor.seen = object;
        return;
    }
    run->newer = fl_json_keep_if(object, task->version && fl_meta_version(object) >= task->version);
    run->has_shared_read = run->is_newer_whole = run->newer != NULL;
}

static bool open_run(fl_task *task)
{
    fl_run *run = task->run = calloc(1, sizeof *run);

    if (!run)
        return false;
    run->task = task;
    fl_list_init(&run->followers);
    run->editor = fl_task_editor(task);
    recall(run);
    fl_task_remember(task, NULL);
    fl_task_label(&run->label, task);
    task->group->type->prepare(run);
    return !run->label.failed;
}

static void close_run(fl_task *task)
{
    fl_run *run = task->run;

    fl_ticket_withdraw(&task->ticket);
    if (!run)
        return;
    task->run = NULL;
    fl_call_cancel(&run->attempt);
    fl_call_cancel(&run->call);
    fl_timer_stop(fl_task_options(task)->clock, &run->timer);
    fl_list_remove(&run->following);
    fl_list_drain_of (fl_run, following, next, &run->followers)
        fl_timer_start(fl_task_options(task)->clock, &next->timer, 0, next->timer.fire);
    fl_json_free(run->newer);
    fl_editor_close(&run->editor);
    free(run->id);
    fl_finalizer_release(run->finalizer);
    fl_json_free(run->keys);
    fl_json_free(run->heirs);
    fl_json_free(run->object);
    fl_buf_free(&run->label);
    free(run);
    if (task->group->type->after_run)
        task->group->type->after_run(task);
}

void fl_task_start(fl_ticket *ticket)
{
    fl_task *task = FL_OWNER(ticket, fl_task, ticket);

    set_rest(task, FL_REST_NONE, FL_HOLD_NONE);
    task->runs++;
    task->news = FL_NEWS_NONE;
    if (open_run(task))
        fl_task_advance(task, task->phase);
    else
        fl_task_rest(task, FL_REST_BACKOFF, 1, task->phase);
}

void fl_task_advance(fl_task *task, fl_phase phase)
{
    task->phase = phase;
    if (task->run)
        task->group->type->phases[phase](task->run);
}

/* Resting */

bool fl_task_has_future(const fl_task *task)
{
    const unsigned most = is_watched(task) ? fl_task_options(task)->most_runs : 0;

    return !task->ending && (!most || task->runs < most);
}

static fl_turn turn_after(const fl_task *task, fl_rest rest)
{
    return rest == FL_REST_BACKOFF ? FL_TURN_RETRY : task->attempts ? FL_TURN_AGAIN : FL_TURN_FIRST;
}

void fl_task_rest_under(fl_task *task, fl_rest why, fl_hold hold, double delay, fl_phase phase)
{
    if (task->ending) {
        fl_task_end(task, task->ending);
        return;
    }
    const bool is_spent = task->run && !fl_task_has_future(task);
    close_run(task);
    fl_task_advance(task, phase);
    set_rest(task, is_spent ? FL_REST_SPENT : why, is_spent ? FL_HOLD_NONE : hold);
    if (task->news && is_busy(task))
        fl_task_hurry(task, task->news);
    else if (delay >= 0 && is_busy(task))
        fl_ticket_schedule(&task->ticket, turn_after(task, why), delay);
}

void fl_task_rest(fl_task *task, fl_rest why, double delay, fl_phase phase)
{
    fl_task_rest_under(task, why, FL_HOLD_NONE, delay, phase);
}

void fl_task_wake(fl_task *task)
{
    set_rest(task, FL_REST_TURN, FL_HOLD_NONE);
    fl_ticket_schedule(&task->ticket, turn_after(task, FL_REST_TURN), 0);
}

bool fl_task_change_lane(fl_task *task, fl_need need)
{
    fl_slot *slot = fl_task_slot(task);

    return fl_ticket_move(&task->ticket,
                          need == FL_NEEDS_ATTEMPT ? &slot->lane : &slot->quick_lane);
}

void fl_task_hurry(fl_task *task, fl_news news)
{
    if (news > task->news)
        task->news = news;
    if (task->run || !is_busy(task))
        return;
    task->failures = 0;
    if (task->news == FL_NEWS_SCRIPT && task->group->type->reconsider)
        fl_task_advance(task, task->group->type->reconsider(task));
    task->news = FL_NEWS_NONE;
    fl_task_wake(task);
}

/* Ending */

static void finish(fl_task *task, fl_ending ending)
{
    if (task->phase == FL_PHASE_DONE)
        return;
    task->ending = task->group->type->report ? task->group->type->report(task, ending) : ending;
    close_run(task);
    fl_task_remember(task, NULL);
    fl_task_forget_pending(task);
    fl_task_advance(task, FL_PHASE_DONE);
    set_rest(task, FL_REST_SPENT, FL_HOLD_NONE);
}

void fl_task_discard(fl_task *task, fl_ending ending)
{
    fl_tasks *group = task->group;

    finish(task, ending);
    if (group->type->close)
        group->type->close(task);
    fl_ticket_leave(&task->ticket);
    fl_map_remove(&group->by_id, &task->node);
    free(task);
    if (!group->by_id.count && group->slot && !group->slot->finalizer)
        fl_refit_later(group->reconciler, 0); /* the slot may be unused now */
}

void fl_task_end(fl_task *task, fl_ending ending)
{
    /* An event that is still on its way may show the object as it was before. */
    const bool is_kept = is_watched(task) && !task->ending && ending != FL_END_ADDED &&
                         ending != FL_END_REVIVED && ending != FL_END_SUPERSEDED &&
                         ending != FL_END_DISMISSED;

    if (is_kept)
        finish(task, ending);
    else
        fl_task_discard(task, ending);
}

static void discard_node(fl_map_node *node, void *unused)
{
    fl_task *task = FL_OWNER(node, fl_task, node);

    (void)unused;
    fl_task_discard(task, task->ending ? task->ending : FL_END_DISMISSED);
}

void fl_tasks_clear(fl_tasks *group)
{
    fl_map_each(&group->by_id, discard_node, NULL);
    fl_map_free(&group->by_id);
}

void fl_task_cancel(fl_task *task, fl_ending ending)
{
    if (task->run && (task->phase == FL_PHASE_ADD || task->phase == FL_PHASE_RELEASE))
        task->ending = ending;
    else
        fl_task_discard(task, ending);
}

void fl_task_dismiss(fl_task *task)
{
    if (!task->run)
        fl_task_discard(task, FL_END_DISMISSED);
    else if (!task->ending)
        task->ending = FL_END_DISMISSED;
}

/* What it keeps */

void fl_task_forget_pending(fl_task *task)
{
    if (!task->pending)
        return;
    fl_steps_free(&task->pending->steps);
    fl_changes_clear(&task->pending->changes);
    fl_json_free(task->pending->names);
    free(task->pending->message);
    free(task->pending);
    task->pending = NULL;
}

void fl_task_remember(fl_task *task, const fl_json *object)
{
    fl_reconciler *reconciler = task->group->reconciler;

    if (task->snapshot)
        reconciler->snapshot_bytes -= strlen(task->snapshot);
    free(task->snapshot);
    task->snapshot =
        object && reconciler->snapshot_bytes < SNAPSHOT_BUDGET ? fl_json_print(object) : NULL;
    if (task->snapshot) {
        char *fitted = strdup(task->snapshot); /* the printer leaves up to as much again unused */

        free(task->snapshot);
        task->snapshot = fitted;
        reconciler->snapshot_bytes += fitted ? strlen(fitted) : 0;
    }
    task->snapshot_at = fl_clock_now(reconciler->options.clock);
    task->is_snapshot_whole = false;
}

void fl_task_remember_whole(fl_task *task, const fl_json *object)
{
    fl_task_remember(task, object);
    task->is_snapshot_whole = true;
}

bool fl_task_has_room_for_whole(const fl_task *task)
{
    return task->group->reconciler->snapshot_bytes < SNAPSHOT_BUDGET / 2;
}

fl_editor fl_task_editor(const fl_task *task)
{
    const fl_subject_type *subject = task->group->subject;
    fl_editor editor = {.store = task->group->reconciler->options.store,
                        .kind = task->kind,
                        .namespace = task->namespace,
                        .name = task->name,
                        .uid = task->has_uid ? task->node.key : NULL};

    if (subject && subject->locate)
        subject->locate(task, &editor);
    return editor;
}

void fl_task_label(fl_buf *out, const fl_task *task)
{
    fl_object_label(out, task->kind->kind, task->namespace, task->name);
}

fl_json *fl_task_identity(const fl_task *task)
{
    const fl_kind *kind = task->kind;
    fl_json *object = fl_json_new_object();
    fl_error ignored;

    return fl_json_keep_if(
        object, object &&
                    fl_meta_set_gvk(object, kind->group, kind->version, kind->kind, &ignored) &&
                    fl_meta_set_string(object, FL_META_name, task->name, &ignored) &&
                    fl_meta_set_string(object, FL_META_namespace, task->namespace, &ignored) &&
                    fl_meta_set_string(object, FL_META_uid, fl_task_uid(task), &ignored));
}
