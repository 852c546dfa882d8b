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
    MOST_NOTES = 5, /* different Events of one key on one object */

    /* So that a mass of failures neither crowds out the cleanups nor fills the memory. What finds
     * no room waits for its object's next attempt. */
    RECORDS_AT_ONCE = 16,
    MOST_RECORDS = 4096,
    MOST_NOTICES = 64
};

struct fl_recorder {
    fl_ticket ticket;
    fl_editor editor;
    fl_task *task;
    finlua_outcome outcome;
    unsigned attempts;
    double at, delay;
    char message[];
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
    fl_ticket_withdraw(&task->recorder->ticket);
    task->slot->reconciler->record_count--;
    free(task->recorder);
    task->recorder = NULL;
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

static char *compose(const fl_recorder *r)
{
    fl_json *record = fl_json_new_object();
    const bool ok = fl_json_add(record, "v", fl_json_new_int(FORMAT)) &&
                    fl_json_set_string(record, "outcome", fl_outcome_name(r->outcome)) &&
                    fl_json_add(record, "attempts", fl_json_new_int(r->attempts)) &&
                    fl_json_set_string(record, "message", r->message) &&
                    set_time(record, "at", r->at) &&
                    (r->delay < 0 || set_time(record, "next", r->at + r->delay + 0.5)) &&
                    add_aliases(record, r->task->slot->finalizer);
    char *text = ok ? fl_json_print(record) : NULL;

    fl_json_free(record);
    return text;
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
    char *text = compose(r);
    const bool ok =
        metadata && text &&
        fl_json_copy_member(metadata, fl_json_get(editor->seen, "metadata"), "finalizers") &&
        fl_json_set_string(fl_json_ensure(metadata, "annotations", FL_JSON_OBJECT), name, text);
    free(text);
    return fl_json_keep_if(patch, ok || fl_no_memory(err));
}

static void on_written(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_task *task = FL_OWNER(editor, fl_recorder, editor)->task;

    if (result == FL_EDIT_FAILED)
        fl_logf(task->slot->reconciler->with.log, FINLUA_DEBUG, (fl_subject){task->slot->key, NULL},
                "cannot record why %s is held: %s", task->name, err->message);
    fl_progress_cancel(task);
}

static fl_json *identity_of(const fl_task *task)
{
    const fl_kind *kind = task->source->kind;
    fl_json *object = fl_json_new_object();
    fl_error ignored;

    return fl_json_keep_if(
        object, object &&
                    fl_meta_set_gvk(object, kind->group, kind->version, kind->kind, &ignored) &&
                    fl_meta_set_string(object, FL_META_name, task->name, &ignored) &&
                    fl_meta_set_string(object, FL_META_namespace, task->namespace, &ignored) &&
                    fl_meta_set_string(object, FL_META_uid, task->node.key, &ignored));
}

static void post(const fl_recorder *r)
{
    fl_task *task = r->task;
    fl_reconciler *reconciler = task->slot->reconciler;
    const bool failed = r->outcome == FINLUA_FAILED;
    fl_buf note = {0};

    if ((!failed &&
         (r->delay < 0 || r->at + r->delay - (double)task->deleted_at < LONG_WAIT_SECONDS)) ||
        reconciler->notice_count >= MOST_NOTICES ||
        (task->recorded != task->posted && task->notes++ >= MOST_NOTES))
        return;
    task->posted = task->recorded;
    fl_buf_printf(&note, "%s: %s", task->slot->key, r->message);
    fl_json *object = identity_of(task);
    if (object)
        fl_reconciler_notify(reconciler,
                             &(fl_notice){.object = object,
                                          .key = task->slot->key,
                                          .reason = failed ? "CleanupFailed" : "CleanupWaiting",
                                          .note = fl_buf_text(&note),
                                          .is_warning = failed,
                                          .is_quiet = true});
    fl_json_free(object);
    fl_buf_free(&note);
}

static void start(fl_ticket *ticket)
{
    fl_recorder *r = FL_OWNER(ticket, fl_recorder, ticket);

    post(r);
    fl_editor_write(&r->editor, false, NULL, plan, on_written);
}

void fl_progress_init(fl_reconciler *reconciler)
{
    fl_queue_init(&reconciler->records, reconciler->with.clock, start);
    fl_lane_init(&reconciler->record_lane, &reconciler->records, RECORDS_AT_ONCE);
}

void fl_progress_note(fl_task *task, const fl_json *object, finlua_outcome outcome, const char *why,
                      double delay)
{
    fl_reconciler *reconciler = task->slot->reconciler;
    const fl_reconciler_options *with = &reconciler->with;
    const double now = fl_clock_wall(with->clock);
    char message[MESSAGE_LIMIT + 1];
    fl_buf masked = {0};

    if (!with->store->is_remote || with->dry_run || task->unwanted ||
        (!task->recorder && reconciler->record_count >= MOST_RECORDS))
        return;
    fl_log_mask(with->log, &masked, why, strlen(why));
    fl_text_copy(message, sizeof message, fl_buf_text(&masked));
    fl_buf_free(&masked);

    /* What counts is how old the record would be by the next chance to write it. */
    const uint32_t hash = (uint32_t)fl_hash(message) + outcome;
    const double next = now + (delay < 0 ? REPEAT_SECONDS : delay);
    if (next - task->recorded_at < (hash == task->recorded ? REPEAT_SECONDS : NEWS_SECONDS))
        return;
    fl_progress_cancel(task);
    fl_recorder *r = task->recorder = malloc(sizeof *r + strlen(message) + 1);
    if (!r)
        return;
    *r = (fl_recorder){.ticket.lane = &reconciler->record_lane,
                       .editor = fl_task_editor(task),
                       .task = task,
                       .outcome = outcome,
                       .attempts = task->attempts,
                       .at = now,
                       .delay = delay};
    memcpy(r->message, message, strlen(message) + 1);
    task->recorded = hash;
    task->recorded_at = now;

    /* One that has to wait reads its object when its turn comes. */
    if (reconciler->record_count++ < RECORDS_AT_ONCE)
        fl_object_trim(r->editor.seen = fl_json_copy(object));
    fl_ticket_schedule(&r->ticket, 0);
}
