/* One run of one key on one deleted object: read it, attempt the cleanup, save the status, save
 * the other changes, release the key. A run that fails after a successful attempt is taken up
 * there by the next, so a refused write never repeats a cleanup. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "object/patch.h"
#include "reconcile/work.h"

static fl_run *run_of(fl_editor *editor)
{
    return FL_OWNER(editor, fl_run, editor);
}

static const fl_reconciler_options *options(const fl_run *run)
{
    return &run->task->source->reconciler->with;
}

static fl_subject subject(const fl_run *run)
{
    return (fl_subject){run->task->slot->key, run->label.data};
}

/* Aliases go by the version that serves now: a reload may have given one to another key. */
static const fl_finalizer *owner(const fl_run *run)
{
    return run->task->slot->finalizer ? run->task->slot->finalizer : run->finalizer;
}

static void tell(const fl_run *run, finlua_outcome outcome, const char *message)
{
    const fl_task *task = run->task;

    fl_reconciler_report(task->source->reconciler,
                         &(fl_report){.key = task->slot->key,
                                      .uid = task->node.key,
                                      .object = fl_buf_text(&run->label),
                                      .outcome = outcome,
                                      .message = message,
                                      .attempts = task->attempts,
                                      .updated = run->updated,
                                      .status_updated = run->status_updated});
}

static void release(fl_run *run);

/* Ends the run with the key still on. */
static void hold(fl_run *run, finlua_outcome outcome, double delay, const char *what,
                 const char *why)
{
    char next[64] = "";

    if (fl_task_has_future(run->task))
        snprintf(next, sizeof next, delay < 100 ? " (next try in %.3gs)" : " (next try in %.0fs)",
                 run->task->again ? 0 : delay);
    fl_logf(options(run)->log, outcome == FINLUA_FAILED ? FINLUA_WARN : FINLUA_INFO, subject(run),
            "%s%s%s%s", what, *why ? ": " : "", why, next);
    tell(run, outcome, why);
    fl_annotation_note(run->task, run->editor.seen, outcome, why, run->task->again ? 0 : delay);
    fl_task_retry(run->task, delay);
}

static void follow(fl_run *run, const fl_result *result, const char *what)
{
    fl_task *task = run->task;
    const fl_facts facts = {.age = fl_clock_wall(options(run)->clock) - (double)task->deleted_at,
                            .failures = task->failures,
                            .chance = fl_clock_chance(options(run)->clock),
                            .dry_run = options(run)->dry_run};
    const fl_next next = fl_after_attempt(owner(run), result, &facts);
    fl_buf note = {0};

    task->failures = next.failures;
    task->slot->counts.faults += facts.dry_run && next.action == FL_ACTION_BACK_OFF;
    if (next.action == FL_ACTION_GIVE_UP) {
        fl_explain_giving_up(&note, owner(run), result->message);
        free(task->gave_up);
        if (!(task->gave_up = fl_buf_take(&note))) {
            follow(run, &FL_OUT_OF_MEMORY, what);
            return;
        }
        fl_task_forget_unsaved(task);
        task->cleaned = true;
    }
    if (next.action == FL_ACTION_RELEASE || next.action == FL_ACTION_GIVE_UP)
        release(run);
    else
        hold(run, next.action == FL_ACTION_WAIT ? FINLUA_WAITING : FINLUA_FAILED, next.delay, what,
             result->message);
}

/* A step of the engine's own has failed, rather than the script. */
static void stumble(fl_run *run, const char *step, const fl_error *err)
{
    const fl_unsaved *unsaved = run->task->unsaved;
    fl_error told = *err;

    fl_error_wrap(&told, "cannot %s", step);
    run->task->stumbled = true;

    /* The cleanup has to run again anyway, and must not wait for a write that may never pass. */
    if (unsaved && !run->task->cleaned) {
        fl_error_set(&told, told.status, "attempt %u %s: %.400s; and %s", run->task->attempts,
                     unsaved->outcome == FINLUA_WAITING ? "waits" : "failed", unsaved->message,
                     told.message);
        fl_task_forget_unsaved(run->task);
    }
    follow(run,
           &(fl_result){.cause = unsaved ? FL_CAUSE_SAVE : FL_CAUSE_STORE, .message = told.message},
           "key held");
}

static void vanish(fl_run *run, const char *why)
{
    fl_logf(options(run)->log, run->task->attempts ? FINLUA_WARN : FINLUA_DEBUG, subject(run),
            "cleanup %s: %s", run->task->cleaned ? "done, but not saved" : "cancelled", why);
    fl_task_finish(run->task);
}

/* Deals with a step that did not work out, and says whether there was one. */
static bool stopped(fl_run *run, const char *step, fl_edit result, const fl_error *err)
{
    if (result == FL_EDIT_GONE)
        vanish(run, "the object is gone");
    else if (result == FL_EDIT_FAILED)
        stumble(run, step, err);
    return result == FL_EDIT_GONE || result == FL_EDIT_FAILED;
}

/* Releasing */

static bool drop_annotations(fl_run *run, fl_json *patch)
{
    const fl_json *annotations = fl_meta_get(run->editor.seen, FL_META_annotations);
    char name[FL_ANNOTATION_NAME_SIZE];

    run->drops_annotation = false;
    fl_json_each (key, run->keeps_annotation || !annotations ? NULL : owner(run)->names) {
        if (!fl_annotation_name(name, fl_json_string(key)) || !fl_json_get(annotations, name))
            continue;
        run->drops_annotation = true;
        if (!fl_json_add(
                fl_json_ensure(fl_json_get(patch, "metadata"), "annotations", FL_JSON_OBJECT), name,
                fl_json_new_null()))
            return false;
    }
    return true;
}

static fl_json *plan_release(fl_editor *editor, fl_error *err)
{
    fl_json *wanted = fl_json_new_object();
    const bool ok = fl_json_copy_member(fl_json_ensure(wanted, "metadata", FL_JSON_OBJECT),
                                        fl_json_get(editor->seen, "metadata"), "finalizers");

    /* Only a restored etcd brings an object back to life; it then needs its key. */
    fl_json_each (name, fl_meta_is_deleting(editor->seen) ? owner(run_of(editor))->names : NULL)
        fl_meta_remove_finalizer(wanted, fl_json_string(name));
    fl_json *patch = fl_plan_finalizers(editor->seen, ok ? wanted : NULL, err);
    fl_json_free(wanted);
    return fl_json_keep_if(patch, !fl_json_first(patch) ||
                                      drop_annotations(run_of(editor), patch) || fl_no_memory(err));
}

static void announce_release(const fl_run *run)
{
    const fl_task *task = run->task;
    fl_log *log = options(run)->log;

    ++*(task->gave_up ? &task->slot->counts.abandoned : &task->slot->counts.released);
    if (task->gave_up)
        fl_logf(log, FINLUA_WARN, subject(run), "key released WITHOUT cleanup: %s", task->gave_up);
    else if (task->attempts > 1)
        fl_logf(log, FINLUA_INFO, subject(run), "cleaned up on attempt %u, key released",
                task->attempts);
    else
        fl_logf(log, FINLUA_INFO, subject(run), "cleaned up, key released");
    if (task->gave_up && run->editor.seen)
        fl_reconciler_notify(task->slot->reconciler, &(fl_event){.object = run->editor.seen,
                                                                 .key = task->slot->key,
                                                                 .reason = "CleanupAbandoned",
                                                                 .note = task->gave_up,
                                                                 .is_warning = true});
    tell(run, FINLUA_RELEASED, task->gave_up ? task->gave_up : "");
}

static void on_released(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = run_of(editor);
    fl_task *task = run->task;

    if (result == FL_EDIT_FAILED && run->drops_annotation && err->code / 100 == 4) {
        run->keeps_annotation = true; /* a policy may guard annotations */
        release(run);
    } else if (result == FL_EDIT_FAILED) {
        stumble(run, "remove the key after cleanup", err);
    } else if (result == FL_EDIT_GONE || !fl_finalizer_holds(owner(run), editor->seen)) {
        run->updated = true;
        announce_release(run);
        fl_task_finish(task);
    } else if (result == FL_EDIT_WRITTEN) {
        follow(run,
               &(fl_result){.cause = FL_CAUSE_STORE,
                            .message = "the server put the key back; does a webhook add it?"},
               "key held");
    } else {
        task->unwanted = true;
        vanish(run, "the object is no longer being deleted");
    }
}

static void release(fl_run *run)
{
    run->releasing = true;
    run->editor.reply = FL_BRIEF;
    fl_annotation_cancel(run->task);
    fl_editor_write(&run->editor, false, NULL, plan_release, on_released);
}

/* Everything is saved: act on how the attempt ended. `message` may be the task's own. */
static void conclude(fl_run *run, const fl_result *result)
{
    fl_unsaved *unsaved = run->task->unsaved;
    char what[48];

    run->task->unsaved = NULL;
    snprintf(what, sizeof what, "attempt %u failed", run->task->attempts);
    follow(run, result, result->outcome == FINLUA_WAITING ? "waiting" : what);
    if (unsaved)
        fl_changes_clear(&unsaved->changes);
    free(unsaved);
}

/* Saving */

/* The status while that is unsaved, and then the rest. */
static fl_json *plan_save(fl_editor *editor, fl_error *err)
{
    const fl_changes *changes = &run_of(editor)->task->unsaved->changes;
    fl_json *patch = fl_patch_rebase(changes->before, changes->after, editor->seen);

    fl_json_each (member, patch)
        if ((strcmp(fl_json_key(member), "status") == 0) != changes->status_updated)
            fl_json_free(fl_json_detach(patch, member));
    if (!patch)
        fl_error_no_memory(err);
    return patch;
}

static bool was_kept(fl_editor *editor)
{
    fl_error ignored;
    fl_json *remaining = plan_save(editor, &ignored);
    const bool kept = !fl_json_first(remaining);

    fl_json_free(remaining);
    return kept;
}

static void save(fl_run *run);

/* Discovery can be behind on whether a custom kind has a status subresource. The wrong route
 * answers 404, or 200 with the status dropped, and then the other is tried. */
static void on_status_saved(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = run_of(editor);
    const bool no_route = result == FL_EDIT_FAILED && err->code == 404;
    const bool dropped = result == FL_EDIT_WRITTEN && !was_kept(editor);

    if (!run->rerouted && !fl_group_is_built_in(editor->kind->group) &&
        (run->status_by_subresource ? no_route : dropped)) {
        run->rerouted = true;
        save(run);
        return;
    }
    if (!(no_route && run->rerouted) && stopped(run, "save the status", result, err))
        return;
    if (dropped || no_route)
        fl_logf(options(run)->log, FINLUA_WARN, subject(run),
                "the server did not keep the status as written; does the schema have its fields?");
    else if (result == FL_EDIT_WRITTEN)
        fl_logf(options(run)->log, FINLUA_INFO, subject(run), "status saved");
    run->status_updated = true;
    run->task->unsaved->changes.status_updated = false;
    save(run);
}

static void on_object_saved(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = run_of(editor);

    if (stopped(run, "save the object", result, err))
        return;
    if (result == FL_EDIT_WRITTEN && !was_kept(editor))
        fl_logf(options(run)->log, FINLUA_WARN, subject(run),
                "the server did not keep the changes as written; does the schema have its fields?");
    else if (result == FL_EDIT_WRITTEN)
        fl_logf(options(run)->log, FINLUA_INFO, subject(run), "changes saved");
    run->updated = true;
    run->task->unsaved->changes.updated = false;
    save(run);
}

static bool goes_past_metadata(const fl_json *object)
{
    return fl_json_count(object) > 3; /* apiVersion, kind, metadata */
}

static void save(fl_run *run)
{
    const fl_unsaved *unsaved = run->task->unsaved;
    const fl_changes *changes = &unsaved->changes;

    run->status_by_subresource = run->editor.kind->has_status != run->rerouted;
    if (changes->status_updated)
        fl_editor_write(&run->editor, true, run->status_by_subresource ? "status" : NULL, plan_save,
                        on_status_saved);
    else if (changes->updated)
        fl_editor_write(&run->editor,
                        goes_past_metadata(changes->before) || goes_past_metadata(changes->after),
                        NULL, plan_save, on_object_saved);
    else
        conclude(run, &(fl_result){unsaved->outcome, unsaved->cause, unsaved->wait,
                                   unsaved->message, NULL});
}

/* The attempt */

static void on_attempted(void *context, const fl_result *given)
{
    fl_run *run = context;
    fl_task *task = run->task;
    fl_result result = *given;
    fl_changes changes = {0};
    fl_error err;
    const fl_json *before = run->given ? run->given : run->editor.seen;

    run->attempt = NULL;
    fl_mask_status(options(run)->log, before, &result);
    fl_changes_accept(&changes, before, &result, &err);
    fl_counts_attempt(&task->slot->counts, result.outcome,
                      fl_clock_now(options(run)->clock) - run->attempted_at);
    if (options(run)->dry_run) {
        fl_changes_clear(&changes);
        follow(run, &result,
               result.outcome == FINLUA_RELEASED ? "dry run: the key would be released"
                                                 : "the key stays");
        return;
    }
    const size_t size = strlen(result.message) + 1;
    if (changes.after && !(task->unsaved = malloc(sizeof *task->unsaved + size))) {
        fl_changes_clear(&changes);
        result = FL_OUT_OF_MEMORY;
    }
    task->cleaned = result.outcome == FINLUA_RELEASED;
    if (!task->unsaved) {
        conclude(run, &result);
        return;
    }
    *task->unsaved = (fl_unsaved){changes, result.outcome, result.cause, result.wait};
    memcpy(task->unsaved->message, result.message, size);
    save(run);
}

static void attempt(fl_run *run)
{
    const fl_finalizer *finalizer = run->finalizer;
    const fl_json *object = run->editor.seen;
    fl_error err;

    /* Only a reload gets a blocked task here, and the list that follows it will hold it back. */
    if (fl_task_blocker(run->task, object)) {
        hold(run, FINLUA_WAITING, 1, "waiting", "a key that after names goes first");
        return;
    }
    run->task->stumbled = false;
    fl_attempt facts = {.about = subject(run),
                        .number = ++run->task->attempts,
                        .timeout = finalizer->timeout,
                        .object_lasts = true};
    if (!fl_finalizer_selects(finalizer, object, options(run)->own_namespace, &facts.selected,
                              &err))
        facts.selection_error = err.message;
    if (finalizer->metadata_only && run->editor.seen_whole) {
        object = run->given = fl_json_copy(object);
        fl_object_trim(run->given);
    }
    fl_logf(options(run)->log, FINLUA_DEBUG, facts.about, "attempt %u starts", facts.number);
    run->attempted_at = fl_clock_now(options(run)->clock);
    if (object)
        run->attempt =
            finalizer->runner->start(finalizer->runner, &facts, object, on_attempted, run);
    if (!run->attempt)
        conclude(run, &FL_OUT_OF_MEMORY);
}

static void on_read(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = run_of(editor);

    if (stopped(run, "read the object", result, err))
        return;
    if (!run->task->unwanted && fl_finalizer_is_due(owner(run), editor->seen)) {
        attempt(run);
        return;
    }
    run->task->unwanted = run->task->unwanted || !fl_meta_is_deleting(editor->seen);
    vanish(run, "the object no longer needs it");
}

void fl_cleanup_start(fl_task *task)
{
    if (!fl_task_begin(task)) {
        fl_task_retry(task, 1);
        return;
    }
    fl_run *run = task->run;
    const bool whole = !run->finalizer->metadata_only || run->finalizer->runner->when;

    if (task->unsaved)
        save(run);
    else if (task->cleaned)
        release(run);
    else if (run->editor.seen && !whole)
        attempt(run);
    else
        fl_editor_read(&run->editor, whole, on_read);
}

void fl_cleanup_cancel(fl_task *task, const char *why)
{
    const bool cleaned = task->cleaned && !task->gave_up;
    fl_buf label = {0};

    /* The event for our own release can overtake its reply. */
    if (task->run && task->run->releasing) {
        task->unwanted = true;
        return;
    }
    if (task->state == FL_TASK_BUSY || task->state == FL_TASK_BLOCKED) {
        fl_object_label(&label, task->source->kind->kind, task->namespace, task->name);
        fl_logf(task->source->reconciler->with.log, cleaned ? FINLUA_INFO : FINLUA_WARN,
                (fl_subject){task->slot->key, label.data}, "%s: %s",
                cleaned ? "cleaned up" : "cleanup cancelled", why);
        fl_buf_free(&label);
    }
    fl_task_free(task);
}
