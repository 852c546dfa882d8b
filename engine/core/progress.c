/* Says on a held object why it is held: an annotation for `finlua status`, and Events. Nothing
 * waits for either. The annotation is a stored format, which docs/operations.md describes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "core/registry.h"
#include "core/work.h"
#include "object/meta.h"

enum {
    FORMAT = 1,
    MESSAGE_LIMIT = 512,
    NEWS_SECONDS = 5,    /* between writes that say something new */
    REPEAT_SECONDS = 60, /* between those that do not */
    LONG_WAIT_SECONDS = 60,
    MOST_NOTES = 5 /* different Events of one key on one object */
};

struct fl_recorder {
    fl_editor editor;
    fl_task *task;
    char *text;
};

bool fl_progress_name(char name[FL_PROGRESS_NAME_SIZE], const char *key)
{
    const size_t domain = strcspn(key, "/");

    snprintf(name, FL_PROGRESS_NAME_SIZE, "finlua.%s", key);
    return key[domain] && domain + strlen("finlua.") <= 253;
}

void fl_progress_cancel(fl_task *task)
{
    if (!task->recorder)
        return;
    fl_editor_close(&task->recorder->editor);
    free(task->recorder->text);
    free(task->recorder);
    task->recorder = NULL;
}

/* The patch repeats the finalizer list, so that it is guarded by it and cannot land after a
 * release. */
static fl_json *plan(fl_editor *editor, fl_error *err)
{
    const fl_recorder *r = FL_OWNER(editor, fl_recorder, editor);
    const fl_finalizer *finalizer = r->task->slot->finalizer;
    fl_json *patch = fl_json_new_object();
    char name[FL_PROGRESS_NAME_SIZE];

    if (patch && (!finalizer || !fl_finalizer_is_due(finalizer, editor->seen) ||
                  !fl_progress_name(name, finalizer->key)))
        return patch;
    fl_json *metadata = fl_json_ensure(patch, "metadata", FL_JSON_OBJECT);
    return fl_json_keep_if(
        patch,
        (metadata &&
         fl_json_copy_member(metadata, fl_json_get(editor->seen, "metadata"), "finalizers") &&
         fl_json_set_string(fl_json_ensure(metadata, "annotations", FL_JSON_OBJECT), name,
                            r->text)) ||
            fl_no_memory(err));
}

static void on_written(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_task *task = FL_OWNER(editor, fl_recorder, editor)->task;

    if (result == FL_EDIT_FAILED)
        fl_logf(task->slot->reconciler->with.log, FINLUA_DEBUG, (fl_subject){task->slot->key, NULL},
                "cannot record why %s is held: %s", task->name, err->message);
    fl_progress_cancel(task);
}

static bool set_time(fl_json *record, const char *key, double seconds)
{
    char text[FL_TIMESTAMP_SIZE];

    return fl_timestamp_format(text, (int64_t)seconds) && fl_json_set_string(record, key, text);
}

static bool add_aliases(fl_json *record, const fl_finalizer *finalizer)
{
    bool ok = true;

    fl_json_each (name, finalizer ? finalizer->names : NULL)
        if (name != fl_json_first(finalizer->names))
            ok = ok && fl_json_append(fl_json_ensure(record, "aliases", FL_JSON_ARRAY),
                                      fl_json_copy(name));
    return ok;
}

static char *compose(const fl_task *task, finlua_outcome outcome, const char *message, double now,
                     double delay)
{
    fl_json *record = fl_json_new_object();
    const bool ok = fl_json_add(record, "v", fl_json_new_int(FORMAT)) &&
                    fl_json_set_string(record, "outcome", fl_outcome_name(outcome)) &&
                    fl_json_add(record, "attempts", fl_json_new_int(task->attempts)) &&
                    fl_json_set_string(record, "message", message) && set_time(record, "at", now) &&
                    (delay < 0 || set_time(record, "next", now + delay + 0.5)) &&
                    add_aliases(record, task->slot->finalizer);
    char *text = ok ? fl_json_print(record) : NULL;

    fl_json_free(record);
    return text;
}

static void write_record(fl_task *task, const fl_json *object, char *text)
{
    fl_progress_cancel(task);
    if (!text || !(task->recorder = malloc(sizeof *task->recorder))) {
        free(text);
        return;
    }
    *task->recorder = (fl_recorder){.editor = fl_task_editor(task), .task = task, .text = text};
    fl_object_trim(task->recorder->editor.seen = fl_json_copy(object));
    fl_editor_write(&task->recorder->editor, false, NULL, plan, on_written);
}

static void post(fl_task *task, const fl_json *object, finlua_outcome outcome, const char *message,
                 uint32_t hash)
{
    fl_buf note = {0};

    if (!object || (hash != task->posted && task->notes++ >= MOST_NOTES))
        return;
    task->posted = hash;
    fl_buf_printf(&note, "%s: %s", task->slot->key, message);
    fl_reconciler_notify(
        task->slot->reconciler,
        &(fl_notice){.object = object,
                     .key = task->slot->key,
                     .reason = outcome == FINLUA_FAILED ? "CleanupFailed" : "CleanupWaiting",
                     .note = fl_buf_text(&note),
                     .is_warning = outcome == FINLUA_FAILED,
                     .is_quiet = true});
    fl_buf_free(&note);
}

void fl_progress_note(fl_task *task, const fl_json *object, finlua_outcome outcome, const char *why,
                      double delay)
{
    const fl_reconciler_options *with = &task->slot->reconciler->with;
    const double now = fl_clock_wall(with->clock);
    char message[MESSAGE_LIMIT + 1];
    fl_buf masked = {0};

    if (!with->store->is_remote || with->dry_run || task->unwanted)
        return;
    fl_log_mask(with->log, &masked, why, strlen(why));
    fl_text_copy(message, sizeof message, fl_buf_text(&masked));
    fl_buf_free(&masked);

    /* What counts is how old the record would be by the next chance to write it. */
    const uint32_t hash = (uint32_t)fl_hash(message) + outcome;
    const double next = now + (delay < 0 ? REPEAT_SECONDS : delay);
    if (next - task->recorded_at < (hash == task->recorded ? REPEAT_SECONDS : NEWS_SECONDS))
        return;
    task->recorded = hash;
    task->recorded_at = now;
    write_record(task, object, compose(task, outcome, message, now, delay));
    if (outcome == FINLUA_FAILED ||
        (delay >= 0 && next - (double)task->deleted_at >= LONG_WAIT_SECONDS))
        post(task, object, outcome, message, hash);
}
