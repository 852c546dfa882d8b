#include "reconcile/report/audit.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "core/records.h"
#include "object/meta.h"

enum { FORMAT = 1, DIGEST_SIZE = 65 };

/* Its texts are JSON, which is far smaller than a tree. Each may be NULL. */
typedef struct fl_trail {
    char *labels, *steps, *reason;
    char *id; /* no JSON; NULL if it is the UID */
    bool is_copy;
    size_t step_count;
    bool is_retained, is_whole; /* it lacks nothing for want of memory */
    char script[DIGEST_SIZE];
} fl_trail;

static void keep_text(fl_trail *trail, char **slot, const fl_json *value)
{
    char *text = value ? fl_json_print(value) : NULL;

    trail->is_whole = trail->is_whole && (text || !value);
    free(*slot);
    *slot = text;
}

/* An event may be older than what the attempt knows, so the longer list stands. */
static void note_steps(fl_trail *trail, const fl_json *journal)
{
    fl_auto_json *names = fl_json_new_array();
    bool ok = true;

    fl_json_each (entry, fl_json_get(journal, "steps"))
        if (fl_step_state_of(entry) == FL_STEP_DONE)
            ok = ok && fl_json_append(names, fl_json_copy(fl_json_get(entry, "name")));
    if (ok && fl_json_count(names) > trail->step_count) {
        trail->step_count = fl_json_count(names);
        keep_text(trail, &trail->steps, names);
    }
}

static void note_script(fl_trail *trail, const fl_finalizer *finalizer)
{
    fl_runner *runner = finalizer->runner;

    fl_text_copy(trail->script, sizeof trail->script, runner->digest ? runner->digest(runner) : "");
}

static void note_object(fl_trail *trail, const fl_json *object, const fl_finalizer *finalizer,
                        const fl_adoptions *adoptions)
{
    const fl_identity identity = fl_identity_of(object, adoptions, finalizer->copies);
    const bool has_own = strcmp(identity.id, fl_meta_string(object, FL_META_uid)) == 0;
    char annotation[FL_ANNOTATION_NAME_SIZE];

    trail->is_whole = fl_text_replace(&trail->id, has_own ? NULL : identity.id);
    trail->is_copy =
        identity.ownership != FL_OWNER && (!has_own || identity.ownership == FL_DISPLACED);
    trail->is_retained = fl_meta_is_retained(object);
    keep_text(trail, &trail->labels, fl_meta_get(object, FL_META_labels));
    if (fl_journal_may_exist(object, finalizer->names)) {
        fl_auto_json *journal =
            fl_journal_read(object, finalizer->names, annotation, &(fl_error){0});

        note_steps(trail, journal);
    }
}

void fl_audit_note_object(fl_task *task, const fl_json *object, const fl_finalizer *finalizer,
                          const fl_json *retirement)
{
    if (!fl_task_options(task)->audit || finalizer->is_derived ||
        (!task->round && !fl_meta_is_deleting(object)) ||
        (!task->trail && !(task->trail = calloc(1, sizeof *task->trail))))
        return;
    note_object(task->trail, object, finalizer, task->group->reconciler->adoptions);
    if (!task->attempts)
        note_script(task->trail, finalizer);
    if (retirement)
        fl_text_replace(&task->trail->reason, fl_json_get_string(retirement, "reason"));
}

void fl_audit_note_attempt(const fl_run *run)
{
    fl_trail *trail = run->task->trail;
    const fl_steps *steps = &run->task->pending->steps;

    if (!trail)
        return;
    note_script(trail, run->finalizer);
    if (steps->journal)
        note_steps(trail, steps->journal);
}

static void clear(fl_trail *trail)
{
    free(trail->labels);
    free(trail->steps);
    free(trail->reason);
    free(trail->id);
}

void fl_audit_forget(fl_task *task)
{
    if (task->trail)
        clear(task->trail);
    free(task->trail);
    task->trail = NULL;
}

static bool add_stored(fl_json *to, const char *name, const char *text)
{
    return fl_json_add(to, name, fl_json_parse(text, strlen(text), &(fl_error){0}));
}

static fl_json *describe(const fl_json *object, const fl_trail *trail)
{
    const fl_json *metadata = fl_json_get(object, "metadata");
    fl_json *made = fl_json_new_object();

    return fl_json_keep_if(
        made, object && add_stored(made, "labels", trail->labels ? trail->labels : "{}") &&
                  fl_json_copy_member(made, object, "apiVersion") &&
                  fl_json_copy_member(made, object, "kind") &&
                  fl_json_copy_member(made, metadata, "namespace") &&
                  fl_json_copy_member(made, metadata, "name") &&
                  fl_json_set_string(made, "uid", fl_meta_string(object, FL_META_uid)) &&
                  (!trail->id || fl_json_set_string(made, "id", trail->id)) &&
                  (!trail->is_copy || fl_json_add(made, "copy", fl_json_new_bool(true))));
}

typedef struct entry {
    const char *key, *outcome, *message;
    const fl_json *object; /* NULL for want of memory */
    int64_t deleted_at;
    unsigned attempts;
    bool is_deselected;
} entry;

static void append(const fl_reconciler_options *options, entry e, const fl_trail *trail)
{
    char time[FL_TIMESTAMP_SIZE], deleted_at[FL_TIMESTAMP_SIZE] = "";
    fl_auto_buf line = {0}, message = {0};
    fl_auto_json *fields = fl_json_new_object();

    /* A cleanup that has run has not kept the data, whatever the object asked for. */
    const bool is_retained = strcmp(e.outcome, "retained") == 0 ||
                             (trail->is_retained && strcmp(e.outcome, "released") != 0 &&
                              strcmp(e.outcome, "cleaned") != 0);

    fl_timestamp_format_micro(time, fl_store_now(options->store, options->clock));
    fl_timestamp_format(deleted_at, e.deleted_at);
    fl_log_mask(options->log, &message, e.message, strlen(e.message));
    const bool ok =
        trail->is_whole && !message.failed && fl_json_add(fields, "v", fl_json_new_int(FORMAT)) &&
        fl_json_set_string(fields, "time", time) && fl_json_set_string(fields, "key", e.key) &&
        fl_json_set_string(fields, "outcome", e.outcome) &&
        fl_json_add(fields, "object", describe(e.object, trail)) &&
        fl_json_add(fields, "retained", fl_json_new_bool(is_retained)) &&
        fl_json_set_string(fields, "deletedAt", deleted_at) &&
        (!e.is_deselected || fl_json_add(fields, "deselected", fl_json_new_bool(true))) &&
        fl_json_add(fields, "attempts", fl_json_new_int(e.attempts)) &&
        add_stored(fields, "steps", trail->steps ? trail->steps : "[]") &&
        fl_json_set_string(fields, "script", trail->script) &&
        fl_json_set_string(fields, "message", fl_buf_text(&message));
    if (ok)
        fl_json_write(&line, fields, 0);
    fl_buf_putc(&line, '\n');
    options->audit->append(options->audit, ok && !line.failed ? line.data : NULL, line.size);
}

void fl_audit_task(const fl_task *task, const char *outcome, const char *message)
{
    const fl_trail *trail = task->trail ? task->trail : &(fl_trail){0};
    const char *reason = trail->reason ? trail->reason : "";

    if (!fl_task_options(task)->audit || fl_task_slot(task)->is_derived)
        return;
    fl_auto_json *object = fl_task_identity(task);
    append(fl_task_options(task),
           (entry){fl_task_slot(task)->key, outcome, message ? message : reason, object,
                   task->standing.due_at, task->attempts, task->round != 0},
           trail);
}

void fl_audit_missed(const fl_slot *slot, const fl_json *object, const char *outcome,
                     const char *message)
{
    const fl_reconciler_options *options = &slot->reconciler->options;
    int64_t deleted_at = (int64_t)fl_reconciler_now(slot->reconciler);
    fl_trail trail = {0};

    if (!options->audit)
        return;
    fl_meta_deleted_at(object, &deleted_at);
    note_object(&trail, object, slot->finalizer, slot->reconciler->adoptions);
    note_script(&trail, slot->finalizer);
    append(options, (entry){slot->key, outcome, message, object, deleted_at, 0, false}, &trail);
    clear(&trail);
}
