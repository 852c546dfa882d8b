#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "reconcile/work.h"

enum {
    SNAPSHOT_BUDGET = 4 << 20, /* for all tasks; past it a run reads its object */
    SNAPSHOT_SECONDS = 10
};

fl_map *fl_tasks_of(fl_source *source, fl_slot *slot)
{
    return slot ? &slot->tasks : &source->additions;
}

fl_task *fl_task_find(fl_source *source, fl_slot *slot, const fl_json *object)
{
    const fl_map *tasks = fl_tasks_of(source, slot);
    fl_map_node *node =
        tasks->count ? fl_map_find(tasks, fl_meta_string(object, FL_META_uid)) : NULL;

    return node ? FL_OWNER(node, fl_task, node) : NULL;
}

fl_task *fl_task_new(fl_source *source, fl_slot *slot, const fl_json *object)
{
    const char *const parts[] = {fl_meta_string(object, FL_META_uid),
                                 fl_meta_string(object, FL_META_namespace),
                                 fl_meta_string(object, FL_META_name)};
    const size_t size = strlen(parts[0]) + strlen(parts[1]) + strlen(parts[2]) + FL_COUNT(parts);
    fl_task *task = calloc(1, sizeof *task + size);

    if (!task)
        return NULL;
    char *namespace = stpcpy(task->text, parts[0]) + 1, *name = stpcpy(namespace, parts[1]) + 1;
    stpcpy(name, parts[2]);
    task->node.key = task->text;
    task->namespace = namespace;
    task->name = name;
    task->source = source;
    task->slot = slot;
    if (slot && !fl_meta_deleted_at(object, &task->deleted_at))
        task->deleted_at = (int64_t)fl_clock_wall(source->reconciler->with.clock);
    task->ticket.lane = slot ? &slot->lane : &source->reconciler->additions;
    if (!fl_map_insert(fl_tasks_of(source, slot), &task->node)) {
        free(task);
        return NULL;
    }
    source->reconciler->busy++;
    fl_ticket_schedule(&task->ticket, 0);
    return task;
}

static void set_state(fl_task *task, fl_task_state state)
{
    task->source->reconciler->busy -= task->state == FL_TASK_BUSY;
    task->source->reconciler->busy += state == FL_TASK_BUSY;
    task->state = state;
}

static void end_run(fl_task *task)
{
    fl_run *run = task->run;

    fl_ticket_withdraw(&task->ticket);
    if (!run)
        return;
    task->run = NULL;
    fl_call_cancel(&run->attempt);
    fl_editor_close(&run->editor);
    fl_finalizer_release(run->finalizer);
    fl_json_free(run->given);
    fl_buf_free(&run->label);
    free(run);
}

void fl_task_forget_unsaved(fl_task *task)
{
    if (task->unsaved)
        fl_changes_clear(&task->unsaved->changes);
    free(task->unsaved);
    task->unsaved = NULL;
}

void fl_task_free(fl_task *task)
{
    end_run(task);
    set_state(task, FL_TASK_FINISHED);
    fl_annotation_cancel(task);
    fl_task_remember(task, NULL);
    fl_task_forget_unsaved(task);
    fl_map_remove(fl_tasks_of(task->source, task->slot), &task->node);
    free(task->gave_up);
    free(task);
}

void fl_task_remember(fl_task *task, const fl_json *object)
{
    fl_reconciler *reconciler = task->source->reconciler;

    if (task->snapshot)
        reconciler->snapshot_bytes -= strlen(task->snapshot);
    free(task->snapshot);
    task->snapshot =
        object && reconciler->snapshot_bytes < SNAPSHOT_BUDGET ? fl_json_print(object) : NULL;
    if (task->snapshot)
        reconciler->snapshot_bytes += strlen(task->snapshot);
    task->snapshot_at = fl_clock_now(reconciler->with.clock);
}

fl_editor fl_task_editor(const fl_task *task)
{
    return (fl_editor){.store = task->source->reconciler->with.store,
                       .kind = task->source->kind,
                       .namespace = task->namespace,
                       .name = task->name,
                       .uid = task->node.key};
}

bool fl_task_begin(fl_task *task)
{
    const fl_reconciler_options *with = &task->source->reconciler->with;
    fl_run *run = task->run = calloc(1, sizeof *run);
    fl_error ignored;

    task->runs++;
    task->again = false;
    if (!run)
        return false;
    run->task = task;
    run->finalizer = task->slot ? fl_finalizer_retain(task->slot->finalizer) : NULL;
    run->editor = fl_task_editor(task);
    if (task->snapshot && fl_clock_now(with->clock) - task->snapshot_at < SNAPSHOT_SECONDS)
        run->editor.seen = fl_json_parse(task->snapshot, strlen(task->snapshot), &ignored);
    fl_task_remember(task, NULL);
    fl_object_label(&run->label, task->source->kind->kind, task->namespace, task->name);
    return !run->label.failed;
}

bool fl_task_has_future(const fl_task *task)
{
    const unsigned most = task->source->reconciler->with.most_runs;

    return !task->unwanted && (!most || task->runs < most);
}

void fl_task_retry(fl_task *task, double delay)
{
    end_run(task);
    if (task->unwanted)
        fl_task_free(task);
    else if (!fl_task_has_future(task))
        set_state(task, FL_TASK_PARKED);
    else if (task->again)
        fl_task_hurry(task);
    else
        fl_ticket_schedule(&task->ticket, delay);
}

void fl_task_finish(fl_task *task)
{
    if (task->unwanted) {
        fl_task_free(task);
        return;
    }
    end_run(task);
    fl_task_forget_unsaved(task);
    set_state(task, FL_TASK_FINISHED);
}

void fl_task_hurry(fl_task *task)
{
    task->again = task->run != NULL;
    if (task->run || task->state != FL_TASK_BUSY)
        return;

    /* What was refused or given up may be the very thing the new script mends. */
    if (task->unsaved || task->gave_up) {
        fl_task_forget_unsaved(task);
        fl_text_replace(&task->gave_up, NULL);
        task->cleaned = false;
    }
    task->failures = 0;
    fl_ticket_schedule(&task->ticket, 0);
}

static const fl_finalizer *find_served(const void *context, const char *name)
{
    const fl_reconciler *reconciler = context;

    fl_list_each (at, &reconciler->slots) {
        const fl_finalizer *finalizer = FL_OWNER(at, fl_slot, link)->finalizer;

        if (finalizer && fl_json_has_string(finalizer->names, name))
            return finalizer;
    }
    return NULL;
}

const char *fl_task_blocker(const fl_task *task, const fl_json *object)
{
    const fl_finalizer *finalizer = task->run ? task->run->finalizer : task->slot->finalizer;

    return fl_decide(finalizer, object, &(fl_facts){.keys = {find_served, task->slot->reconciler}})
        .blocker;
}

void fl_task_heed_after(fl_task *task, const fl_json *object)
{
    const char *blocker = fl_task_blocker(task, object);
    fl_buf label = {0}, message = {0};

    if (!blocker && task->state == FL_TASK_BLOCKED) {
        set_state(task, FL_TASK_BUSY);
        fl_ticket_schedule(&task->ticket, 0);
    }
    if (!blocker || task->state != FL_TASK_BUSY || task->run || task->cleaned)
        return;
    fl_ticket_withdraw(&task->ticket);
    set_state(task, FL_TASK_BLOCKED);
    fl_object_label(&label, task->source->kind->kind, task->namespace, task->name);
    fl_buf_printf(&message, "%s goes first", blocker);
    fl_logf(task->slot->reconciler->with.log, FINLUA_INFO,
            (fl_subject){task->slot->key, label.data}, "waiting: %s", fl_buf_text(&message));
    fl_reconciler_report(task->slot->reconciler, &(fl_report){.key = task->slot->key,
                                                              .uid = task->node.key,
                                                              .object = fl_buf_text(&label),
                                                              .outcome = FINLUA_WAITING,
                                                              .message = fl_buf_text(&message),
                                                              .attempts = task->attempts});
    fl_annotation_note(task, object, FINLUA_WAITING, fl_buf_text(&message), -1);
    fl_buf_free(&label);
    fl_buf_free(&message);
}
