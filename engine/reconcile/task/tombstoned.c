#include "reconcile/task/tombstoned.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/request.h"
#include "core/records/home.h"
#include "object/patch.h"
#include "reconcile/holds/holds.h"
#include "reconcile/holds/rivals.h"
#include "reconcile/report/annotation.h"
#include "reconcile/report/report.h"
#include "reconcile/task/cleanup.h"
#include "reconcile/task/namesake.h"
#include "reconcile/task/retry.h"
#include "reconcile/task/soft_delete.h"

enum { ASK_AGAIN_SECONDS = 15 }; /* whether one that another engine serves has become ours */

typedef struct fl_tombstoned {
    char name[FL_RECORD_NAME_SIZE]; /* of its Secret */
    bool is_late;
    fl_edited_fn done; /* of the read or the write under way */
    fl_plan_fn plan;
} fl_tombstoned;

/* Entries and their tasks */

static fl_reconciler *reconciler_of(const fl_indexed *entry)
{
    return fl_home_of(entry)->reconciler;
}

static fl_task *task_of(const fl_indexed *entry)
{
    const fl_slot *slot = fl_slot_find(reconciler_of(entry), entry->key);

    return slot ? fl_task_find(&slot->cleanups[FL_TOMBSTONED], entry->uid) : NULL;
}

/* A tombstone outlives the `-n` that it was written under, unless another engine has that now. */
static bool is_served(const fl_indexed *entry, const fl_slot *slot)
{
    const fl_reconciler_options *options = &slot->reconciler->options;

    return !fl_slot_yields(slot, entry->namespace) &&
           (entry->is_own || !*entry->namespace || !fl_json_first(options->namespaces) ||
            fl_json_has_string(options->namespaces, entry->namespace) ||
            !fl_rivals_cover(slot->reconciler->rivals, slot->finalizer->names, entry->namespace));
}

static fl_task *make_task(const fl_indexed *entry, fl_slot *slot)
{
    fl_task *task = fl_task_for(&slot->cleanups[FL_TOMBSTONED], entry->kind, entry->namespace,
                                entry->name, entry->uid);

    if (task && !task->tombstoned) {
        if (!(task->tombstoned = calloc(1, sizeof *task->tombstoned))) {
            fl_task_discard(task, FL_END_DISMISSED);
            return NULL;
        }
        fl_tombstone_name(task->tombstoned->name, entry->key, entry->uid);
    }
    if (!task)
        return NULL;
    task->tombstoned->is_late = entry->is_late;
    task->standing.due_at = entry->deleted_at;
    task->standing.period = entry->period;
    task->standing.is_orphaned = entry->is_orphaned;
    task->standing.is_plain = entry->is_plain;
    task->standing.is_history_read = true;
    task->standing.is_overdue = entry->is_overdue;
    task->standing.is_from_elsewhere =
        entry->home != fl_hash(fl_home_of(entry)->adoptions.home_uid);
    return task;
}

static void on_time(fl_timer *timer)
{
    fl_indexed *entry = FL_OWNER(timer, fl_indexed, timer);
    fl_slot *slot = fl_slot_find(reconciler_of(entry), entry->key);
    fl_task *task = task_of(entry);

    if (task && (task->hold == FL_HOLD_NAMESAKE || task->hold == FL_HOLD_SOFT_DELETE)) {
        task->standing.namesake_at = 0;
        fl_task_wake(task);
    } else if (!task && slot && !(is_served(entry, slot) && make_task(entry, slot))) {
        fl_timer_start(entry->index->clock, timer, ASK_AGAIN_SECONDS, on_time);
    }
}

static void tell_savers(const fl_indexed *entry, const fl_slot *slot)
{
    static const fl_origin origins[] = {FL_STORED, FL_LATE};

    for (size_t i = 0; i < FL_COUNT(origins); i++) {
        fl_task *saver = fl_task_find(&slot->cleanups[origins[i]], entry->uid);

        if (saver)
            fl_soft_delete_notice(saver);
    }
}

static bool follow(fl_indexed *entry, fl_slot *slot, const fl_json *view)
{
    fl_task *task = make_task(entry, slot);
    fl_auto_json *object = fl_json_copy(view);

    if (!task || !object || !fl_namesake_set_keys(task, slot->finalizer, object))
        return false;
    fl_cleanup_see(task, object);

    const fl_decision decision = fl_cleanup_decide(task, object);
    fl_cleanup_follow(task, view, &decision);
    return true;
}

bool fl_tombstoned_observe(fl_indexed *entry, const fl_json *view, bool is_new)
{
    fl_reconciler *reconciler = reconciler_of(entry);
    fl_slot *slot = fl_slot_find(reconciler, entry->key);
    const double now = fl_reconciler_now(reconciler);
    const double period = fmax(entry->period, slot ? slot->finalizer->soft_delete : 0);
    const double due = (double)entry->deleted_at + period;

    if (is_new)
        entry->is_overdue = now > due + (slot ? slot->finalizer->delay : 0) + FL_OVERDUE_SECONDS;
    if (!slot)
        return true;
    if (!fl_slot_yields(slot, entry->namespace) && !fl_holds_count(slot, view))
        return false;
    if (!fl_is_in_shard(&reconciler->options, entry->uid))
        return true;
    tell_savers(entry, slot);

    const bool is_marked = fl_annotation_find(view, FL_APPROVED_PREFIX, slot->finalizer->names) ||
                           fl_annotation_find(view, FL_RESTORING_PREFIX, slot->finalizer->names);
    const bool is_at_home = entry->home == fl_hash(fl_home_of(entry)->adoptions.home_uid);
    if (!fl_home_is_settled(reconciler->home) && !*reconciler->home->adoptions.home_uid)
        return true; /* they are listed again once the home's UID is known */
    if (task_of(entry) || ((now >= due || is_marked || !is_at_home) && is_served(entry, slot)))
        return follow(entry, slot, view);
    fl_timer_start(entry->index->clock, &entry->timer,
                   is_marked ? ASK_AGAIN_SECONDS
                             : fmax(0, due - now) + fl_facts_for(reconciler, slot->finalizer).slack,
                   on_time);
    return true;
}

void fl_tombstoned_note_retain(fl_reconciler *reconciler, const fl_kind *kind,
                               const fl_json *object)
{
    if (!fl_meta_is_retained(object) || !fl_meta_is_deleting(object))
        return;
    const char *uid = fl_meta_string(object, FL_META_uid);
    fl_indexed *first =
        fl_home_first(reconciler->home, kind, fl_meta_string(object, FL_META_namespace),
                      fl_meta_string(object, FL_META_name));

    fl_list_each_of (fl_slot, link, slot, &reconciler->slots) {
        const fl_finalizer *finalizer = slot->finalizer;
        const fl_indexed *entry = finalizer && fl_finalizer_retains(finalizer, object)
                                      ? fl_indexed_find(first, uid, finalizer->names)
                                      : NULL;
        fl_task *task = entry && is_served(entry, slot) ? make_task(entry, slot) : NULL;

        if (!task || task->standing.is_retained || task->phase != FL_PHASE_READ)
            continue;
        task->standing.is_retained = task->standing.was_retained = true;
        if (!task->run)
            fl_task_wake(task);
    }
}

/* A tombstone that goes before it is due gets a task only to report how. */
void fl_tombstoned_end(fl_indexed *entry, const fl_json *view)
{
    fl_reconciler *reconciler = reconciler_of(entry);
    fl_slot *slot = fl_slot_find(reconciler, entry->key);
    fl_task *task = task_of(entry);

    if (!task && view && slot && fl_is_in_shard(&reconciler->options, entry->uid) &&
        is_served(entry, slot))
        task = make_task(entry, slot);
    if (task && view)
        fl_cleanup_note_state(task, view, slot->finalizer);
    if (task)
        fl_task_cancel(task, FL_END_OBJECT_GONE);
    fl_namesake_went(reconciler, entry->kind, entry->namespace, entry->name, entry->uid);
}

/* The list will be newer than any task that is done, so no event can be late for one any more. */
static void forget_if_done(fl_indexed *entry, void *unused)
{
    const fl_task *task = task_of(entry);

    (void)unused;
    if (!task || task->phase != FL_PHASE_DONE)
        return;
    fl_tombstoned_end(entry, NULL);
    fl_index_remove(entry);
}

void fl_tombstoned_unlist(fl_reconciler *reconciler)
{
    fl_index_each(&reconciler->home->index, forget_if_done, NULL);
}

/* The subject */

static void point_at_secret(const fl_task *task, fl_editor *editor)
{
    editor->kind = task->group->reconciler->home->tombstone_watch.reflector.scope.kind;
    editor->namespace = fl_task_options(task)->records_home;
    editor->name = task->tombstoned->name;
    editor->in_tombstone = true;
}

static void on_edited(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_task *task = run->task;
    const bool is_there = result == FL_EDIT_READ || result == FL_EDIT_WRITTEN;

    if (is_there)
        fl_cleanup_note_state(task, editor->seen, fl_run_owner(run));
    if (is_there && !fl_namesake_set_keys(task, run->finalizer, editor->seen))
        task->tombstoned->done(editor, FL_EDIT_FAILED, &FL_NO_MEMORY);
    else
        task->tombstoned->done(editor, result, err);
}

/* `finlua restore` marks the same Secret, so of the two only the first write lands unseen. */
static fl_json *plan_beginning(fl_editor *editor, fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);

    fl_cleanup_note_state(run->task, editor->seen, fl_run_owner(run));
    if (fl_json_get(fl_meta_get(editor->seen, FL_META_annotations), FL_BEGUN_ANNOTATION) ||
        fl_cleanup_decide_hold(run->task, fl_run_owner(run)).need != FL_NEEDS_ATTEMPT)
        return fl_plan_nothing(err);
    return fl_patch_annotation(editor->seen, FL_BEGUN_ANNOTATION, "true", err);
}

/* With soft_delete, a late cleanup can wait for `finlua restore` or `approve` as any other does. */
static void on_looked_before_attempt(fl_run *run, bool lives)
{
    const fl_task *task = run->task;

    if (lives && task->tombstoned->is_late && !task->standing.period &&
        !(run->finalizer->soft_delete > 0) && !task->standing.approved_at)
        fl_run_settle(run, FL_FORFEITED, "");
    else
        fl_editor_write(&run->editor, true, NULL, plan_beginning, on_edited);
}

static bool is_of_key(const fl_task *task, const fl_finalizer *finalizer)
{
    const fl_reconciler *reconciler = task->group->reconciler;
    const fl_catalog *const catalogs[] = {reconciler->options.store->catalog,
                                          &reconciler->home->index.kinds};

    fl_json_each (name, finalizer->resources) {
        const fl_kind *kind = NULL;

        for (size_t i = 0; !kind && i < FL_COUNT(catalogs); i++)
            kind = fl_catalog_find(catalogs[i], fl_json_string(name), &(fl_error){0});
        if (kind && fl_kind_same_resource(kind, task->kind))
            return true;
    }
    return false;
}

static fl_json *plan_retaining(fl_editor *editor, fl_error *err)
{
    return fl_meta_is_retained(editor->seen)
               ? fl_plan_nothing(err)
               : fl_patch_annotation(editor->seen, FL_RETAIN_ANNOTATION, "true", err);
}

static void on_retained(fl_editor *editor, fl_edit result, const fl_error *err)
{
    FL_OWNER(editor, fl_run, editor)->task->standing.was_retained =
        !fl_meta_is_retained(editor->seen);
    on_edited(editor, result, err);
}

static void on_opened(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_task *task = run->task;
    fl_error stray;

    task->standing.namesake_at = 0;
    if (result == FL_EDIT_READ && !is_of_key(task, run->finalizer)) {
        fl_error_set(&stray, FINLUA_ERR_INPUT,
                     "its tombstone is of %s, which the key does not serve", task->kind->name);
        on_edited(editor, FL_EDIT_FAILED, &stray);
    } else if (result == FL_EDIT_READ && task->standing.was_retained) {
        fl_editor_write(editor, true, NULL, plan_retaining, on_retained);
    } else if (result == FL_EDIT_READ && fl_namesake_set_keys(task, run->finalizer, editor->seen) &&
               fl_cleanup_decide(task, editor->seen).need == FL_NEEDS_ATTEMPT) {
        fl_namesake_look(run, on_looked_before_attempt);
    } else {
        on_edited(editor, result, err);
    }
}

static void read_object(fl_run *run, fl_edited_fn done)
{
    run->task->tombstoned->done = done;
    fl_editor_read(&run->editor, true, on_opened);
}

static void on_looked_before_step(fl_run *run, bool lives)
{
    (void)lives;
    fl_editor_write(&run->editor, false, NULL, run->task->tombstoned->plan, on_edited);
}

static void save_journal(fl_run *run, fl_plan_fn plan, fl_edited_fn done)
{
    run->task->tombstoned->done = done;
    run->task->tombstoned->plan = plan;
    if (run->attempt && run->task->pending->steps.running)
        fl_namesake_look(run, on_looked_before_step);
    else
        on_looked_before_step(run, false);
}

static void on_removed(void *context, const fl_error *err, fl_json *reply)
{
    fl_run *run = context;

    run->call = NULL;
    fl_json_free(reply);
    if (err && err->status != FINLUA_ERR_NOT_FOUND)
        fl_run_fail(run, "remove its tombstone", err);
    else
        fl_task_end(run->task, fl_ending_of(run->task->pending->verdict));
}

static void release(fl_run *run)
{
    const fl_reconciler_options *options = fl_task_options(run->task);
    const fl_request request = {.verb = FL_DELETE,
                                .resource = FL_TOMBSTONE_RESOURCE,
                                .namespace = options->records_home,
                                .name = run->task->tombstoned->name};

    fl_annotation_cancel(run->task);
    if (!(run->call = fl_client_send(options->clock, options->store, &request,
                                     (fl_handler){.done = on_removed, .context = run})))
        on_removed(run, &FL_NO_MEMORY, NULL);
}

/* Its entry keeps the time of a hold that may last for weeks, which is no work in hand. */
static void keep(fl_task *task, fl_note *note)
{
    const fl_finalizer *finalizer = fl_task_slot(task)->finalizer;
    fl_indexed *entry = fl_indexed_find(
        fl_home_first(task->group->reconciler->home, task->kind, task->namespace, task->name),
        task->node.key, finalizer ? finalizer->names : NULL);
    const double wait = note->hold == FL_HOLD_NAMESAKE      ? fl_namesake_wait(task)
                        : note->hold == FL_HOLD_SOFT_DELETE ? note->delay
                                                            : -1;

    if (entry && wait >= 0)
        fl_timer_start(entry->index->clock, &entry->timer, wait, on_time);
    if (note->hold != FL_HOLD_SOFT_DELETE && note->hold != FL_HOLD_RESTORE) /* the Secret says so */
        fl_cleanup_tell_why(task, note);
}

static void end(fl_task *task, fl_ending ending, const char *message)
{
    fl_report_outcome(task, fl_outcome_of(ending), ending, message);
}

static void close_task(fl_task *task)
{
    free(task->tombstoned);
}

const fl_subject_type FL_TOMBSTONED_SUBJECT = {.due = FL_DUE_TOMBSTONE,
                                               .is_watched = true,
                                               .is_gone = true,
                                               .locate = point_at_secret,
                                               .read = read_object,
                                               .save_journal = save_journal,
                                               .save_changes = fl_run_drop_changes,
                                               .release = release,
                                               .keep = keep,
                                               .end = end,
                                               .close = close_task};
