#include "reconcile/task/swept.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "core/registry.h"
#include "object/patch.h"
#include "reconcile/report/report.h"
#include "reconcile/task/retry.h"

#define LOOK_SECONDS 0.25

typedef enum entry_state { NOT_BEGUN, BEGUN, CLEANED, LEFT } entry_state;

typedef struct fl_swept {
    struct sweep *sweep;
    fl_json *given;               /* in the sweep's `objects` */
    struct fl_swept *first, *end; /* the entries of the same object */
    entry_state state;
    fl_task *task;
    fl_edited_fn on_read;
    fl_plan_fn plan; /* of the journal, while the object is looked up before a step */

    /* What the task takes for its object: a deleted one, with the journal, and with the keys of the
     * entries that are not cleaned up yet. NULL while it has no task. */
    fl_json *stand_in;
} fl_swept;

typedef struct sweep {
    fl_call call;
    fl_reconciler *reconciler;
    fl_sweep_options options;
    fl_json *objects;
    fl_timer timer;
    double deadline;
    fl_error problem;
    bool is_over; /* it only waits for the attempts under way */
    size_t cleaned, count;
    fl_swept entries[];
} sweep;

static const fl_subject_type REHEARSED_SUBJECT;

static void look(fl_timer *timer);

static void look_within(sweep *s, double seconds)
{
    fl_timer_start(s->reconciler->options.clock, &s->timer, seconds, look);
}

static fl_json *new_stand_in(const fl_swept *entry)
{
    const fl_json *object = fl_json_get(entry->given, "object");
    fl_json *made = fl_json_new_object();
    fl_json *metadata = fl_json_ensure(made, "metadata", FL_JSON_OBJECT);
    char now[FL_TIMESTAMP_SIZE];

    fl_timestamp_format(now, (int64_t)fl_reconciler_now(entry->sweep->reconciler));
    return fl_json_keep_if(
        made, fl_json_copy_member(metadata, entry->given, "uid") &&
                  (!fl_meta_is_retained(object) ||
                   fl_json_add(metadata, "annotations",
                               fl_json_map(FL_TEXT(FL_RETAIN_ANNOTATION, "true")))) &&
                  fl_json_copy_member(metadata, fl_json_get(object, "metadata"), "labels") &&
                  fl_json_set_string(metadata, "deletionTimestamp", now));
}

/* Two entries may have the same key and object. The second then begins when the first has ended. */
static void begin(fl_swept *entry)
{
    sweep *s = entry->sweep;
    const fl_json *object = fl_json_get(entry->given, "object");
    fl_slot *slot = fl_slot_find(s->reconciler, fl_json_get_string(entry->given, "key"));
    const fl_kind *kind =
        fl_catalog_find(s->reconciler->options.store->catalog,
                        fl_json_get_string(entry->given, "resource"), &(fl_error){0});
    fl_task *task =
        slot && kind ? fl_task_for_object(&slot->cleanups[FL_SWEPT], kind, object) : NULL;

    if (task && !task->swept) {
        task->group->subject = s->options.is_rehearsal ? &REHEARSED_SUBJECT : &FL_SWEPT_SUBJECT;
        task->swept = entry;
        entry->task = task;
        entry->state = BEGUN;
    } else if (slot && kind && !task) {
        fl_error_no_memory(&s->problem);
    }
}

static void dismiss_all(sweep *s)
{
    s->is_over = true;
    for (fl_swept *entry = s->entries; entry < s->entries + s->count; entry++)
        if (entry->task)
            fl_task_dismiss(entry->task);
}

static void cancel(fl_call *call)
{
    sweep *s = FL_OWNER(call, sweep, call);

    s->is_over = true;
    for (fl_swept *entry = s->entries; entry < s->entries + s->count; entry++)
        if (entry->task)
            fl_task_discard(entry->task, FL_END_DISMISSED);
    fl_timer_stop(s->reconciler->options.clock, &s->timer);
    fl_json_free(s->objects);
    free(s);
}

/* An entry's task has just ended or come to rest, or some time has passed. */
static void look(fl_timer *timer)
{
    sweep *s = FL_OWNER(timer, sweep, timer);
    const fl_reconciler_options *options = &s->reconciler->options;
    const fl_reading reading = options->brakes->pauses.reading;
    const fl_handler handler = s->options.handler;
    size_t busy = 0;

    if (reading == FL_READING_FAILS || reading == FL_READING_FORBIDDEN)
        fl_error_set(&s->problem, FINLUA_ERR_REFUSED, "cannot read whether the key is paused%s",
                     *options->home ? ""
                                    : "; if Leases may not be listed in every namespace, name the "
                                      "engine's with --own-namespace");
    if (!s->is_over && (s->problem.status || fl_clock_now(options->clock) >= s->deadline))
        dismiss_all(s);
    for (fl_swept *entry = s->entries; !s->is_over && entry < s->entries + s->count; entry++)
        if (entry->state == NOT_BEGUN)
            begin(entry);
    fl_list_each_of (fl_slot, link, slot, &s->reconciler->slots)
        busy += slot->cleanups[FL_SWEPT].busy;
    if (s->options.progress)
        s->options.progress(handler.context, s->cleaned, s->count);
    if (busy) {
        look_within(s, LOOK_SECONDS);
        return;
    }
    const fl_error problem = s->problem;
    fl_json *objects = s->objects;
    s->objects = NULL;
    cancel(&s->call);
    handler.done(handler.context, problem.status ? &problem : NULL, objects);
}

fl_call *fl_sweep_start(fl_reconciler *reconciler, const fl_sweep_options *options)
{
    size_t count = 0;

    fl_json_each (entries, options->objects)
        count += fl_json_count(entries);
    sweep *s = calloc(1, sizeof *s + count * sizeof *s->entries);
    if (!s || !(s->objects = fl_json_copy(options->objects))) {
        free(s);
        return NULL;
    }
    s->call.cancel = cancel;
    s->reconciler = reconciler;
    s->options = *options;
    s->deadline = fl_clock_now(reconciler->options.clock) + options->timeout;
    fl_json_each (entries, s->objects) {
        fl_swept *first = s->entries + s->count, *end = first + fl_json_count(entries);

        fl_json_each (given, entries)
            s->entries[s->count++] =
                (fl_swept){.sweep = s, .given = given, .first = first, .end = end};
    }
    look_within(s, 0);
    return &s->call;
}

/* The subject */

static bool load(fl_run *run, fl_error *err)
{
    fl_swept *entry = run->task->swept;
    fl_json *keys = fl_json_new_array();

    for (const fl_swept *other = entry->first; other < entry->end; other++)
        if (other->state != CLEANED)
            keys = fl_json_keep_if(
                keys, fl_json_append(keys, fl_json_copy(fl_json_get(other->given, "key"))));
    if (!entry->stand_in)
        entry->stand_in = new_stand_in(entry);
    fl_editor_close(&run->editor);
    return (fl_json_set(fl_json_get(entry->stand_in, "metadata"), "finalizers", keys) &&
            (run->editor.seen = fl_json_copy(entry->stand_in))) ||
           fl_no_memory(err);
}

static void write_journal(fl_run *run, fl_plan_fn plan, fl_edited_fn done)
{
    fl_error err;
    fl_auto_json *patch = load(run, &err) ? plan(&run->editor, &err) : NULL;
    const bool ok = patch &&
                    (fl_patch_merge(run->task->swept->stand_in, patch) || fl_no_memory(&err)) &&
                    load(run, &err);

    done(&run->editor, ok ? FL_EDIT_WRITTEN : FL_EDIT_FAILED, &err);
}

static void on_looked_up(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    const fl_swept *entry = run->task->swept;
    fl_error own;

    if (result == FL_EDIT_READ)
        fl_task_end(run->task, FL_END_REVIVED);
    else if (result == FL_EDIT_FAILED)
        entry->on_read(editor, result, err);
    else if (entry->plan)
        write_journal(run, entry->plan, entry->on_read);
    else
        entry->on_read(editor, load(run, &own) ? FL_EDIT_READ : FL_EDIT_FAILED, &own);
}

/* An object of that name may have been applied again since the list was made, with any UID, so it
 * is looked up before each attempt and each step. `plan` is the journal's, or NULL for an attempt.
 */
static void look_up(fl_run *run, fl_plan_fn plan, fl_edited_fn done)
{
    run->task->swept->plan = plan;
    run->task->swept->on_read = done;
    run->editor.uid = NULL;
    fl_editor_read(&run->editor, false, on_looked_up);
}

static void read_object(fl_run *run, fl_edited_fn done)
{
    look_up(run, NULL, done);
}

/* The stand-in's UID may be made up, so the id is the entry's own UID, or "". */
static bool begin_attempt(fl_run *run)
{
    const fl_swept *entry = run->task->swept;
    fl_steps *steps = &run->task->pending->steps;

    steps->object = entry->stand_in;
    steps->may_have_run = true;
    fl_json_free(run->object);
    run->object = fl_json_copy(fl_json_get(entry->given, "object"));
    return run->object && fl_text_replace(&run->id, fl_meta_string(run->object, FL_META_uid));
}

static void save_journal(fl_run *run, fl_plan_fn plan, fl_edited_fn done)
{
    if (run->attempt)
        look_up(run, plan, done);
    else
        write_journal(run, plan, done);
}

static void release(fl_run *run)
{
    fl_task_end(run->task, FL_END_RELEASED);
}

static void record(const fl_task *task, const char *outcome, const char *message)
{
    fl_swept *entry = task->swept;
    fl_auto_buf masked = {0};

    fl_log_mask(fl_task_options(task)->log, &masked, message, strlen(message));
    if (!fl_json_set_string(entry->given, "outcome", outcome) ||
        !fl_json_set_string(entry->given, "message", fl_buf_text(&masked)) ||
        !fl_json_set(entry->given, "attempts", fl_json_new_int(task->attempts)))
        fl_error_no_memory(&entry->sweep->problem);
}

/* Looking costs a visit to every entry, so only the last busy task of a key brings it forward. */
static void look_if_last(const fl_task *task)
{
    if (task->group->busy <= 1)
        look_within(task->swept->sweep, 0);
}

static void keep(fl_task *task, fl_note *note)
{
    fl_note_log(task, note);
    record(task, note->hold == FL_HOLD_PAUSE ? "paused" : fl_outcome_name(fl_note_outcome(note)),
           note->why);
    look_if_last(task);
}

static void end(fl_task *task, fl_ending ending, const char *message)
{
    fl_swept *entry = task->swept;

    if (ending == FL_END_RELEASED)
        record(task, task->pending->result.is_retained ? "retained" : "cleaned", message);
    else if (ending == FL_END_REVIVED)
        record(task, "exists", "it is no orphan now");
    entry->sweep->cleaned += ending == FL_END_RELEASED;
    entry->state = ending == FL_END_RELEASED ? CLEANED : LEFT;
    entry->task = NULL;
    fl_json_free(entry->stand_in);
    entry->stand_in = NULL;
    for (fl_swept *other = entry->first; ending == FL_END_RELEASED && other < entry->end; other++)
        if (other->task && other->task->rest == FL_REST_AFTER)
            fl_task_wake(other->task);
    look_if_last(task);
}

const fl_subject_type FL_SWEPT_SUBJECT = {.due = FL_DUE_SWEEP,
                                          .is_gone = true,
                                          .read = read_object,
                                          .begin_attempt = begin_attempt,
                                          .save_journal = save_journal,
                                          .save_changes = fl_run_drop_changes,
                                          .release = release,
                                          .keep = keep,
                                          .end = end};

/* A rehearsal. Its attempts end at their first step, so there is never a journal to save. */

static void read_rehearsed(fl_run *run, fl_edited_fn done)
{
    fl_error err;

    done(&run->editor, load(run, &err) ? FL_EDIT_READ : FL_EDIT_FAILED, &err);
}

static bool begin_rehearsal(fl_run *run)
{
    return begin_attempt(run) &&
           fl_text_replace(&run->id, fl_json_get_string(run->task->swept->given, "id"));
}

static void keep_rehearsed(fl_task *task, fl_note *note)
{
    record(task, fl_outcome_name(fl_note_outcome(note)), note->why);
    task->ending = FL_END_DISMISSED;
}

static const fl_subject_type REHEARSED_SUBJECT = {.due = FL_DUE_SWEEP,
                                                  .is_imagined = true,
                                                  .read = read_rehearsed,
                                                  .begin_attempt = begin_rehearsal,
                                                  .save_journal = write_journal,
                                                  .save_changes = fl_run_drop_changes,
                                                  .release = release,
                                                  .keep = keep_rehearsed,
                                                  .end = end};
