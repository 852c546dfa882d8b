#include "reconcile/report/annotation.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "core/records.h"
#include "core/registry.h"
#include "object/meta.h"
#include "object/names.h"
#include "object/patch.h"
#include "reconcile/report/report.h"

enum {
    MESSAGE_LIMIT = 512,
    NEWS_SECONDS = 5,    /* between writes that say something new */
    REPEAT_SECONDS = 60, /* between writes that repeat the last message */
    LONG_WAIT_SECONDS = 60,
    MOST_NOTES = 5, /* different Events of one key on one object */

    /* So that a mass of failures neither crowds out the cleanups nor fills the memory. What finds
     * no room waits for its object's next attempt, or for holds.c. */
    WRITES_AT_ONCE = 16, /* in one namespace; twice as many in all */
    MOST_WRITES = 4096
};

typedef struct fl_annotator {
    fl_ticket ticket;
    fl_editor editor;
    fl_task *task;
    fl_held held; /* its message is `message` */
    char message[];
} fl_annotator;

void fl_annotation_cancel(fl_task *task)
{
    if (!task->annotator)
        return;
    fl_editor_close(&task->annotator->editor);
    fl_ticket_leave(&task->annotator->ticket);
    task->group->reconciler->annotator_count--;
    free(task->annotator);
    task->annotator = NULL;
}

/* A host's own pause does not replace an earlier trip, since only the trip outlasts the process. */
static int64_t trip_to_keep(const fl_task *task, const fl_json *object)
{
    const fl_reconciler_options *options = fl_task_options(task);
    const fl_json *names = fl_task_slot(task)->finalizer->names;
    const fl_pause pause = fl_pause_of(&options->brakes->pauses, names);

    if (options->home || !pause.is_on)
        return 0;
    if (fl_json_is_true(fl_json_get(pause.record, "brake")))
        return pause.at;
    const int64_t noted = fl_held_tripped_at(object, names);
    return noted > pause.resumed_at ? noted : 0;
}

/* Only a key that would have to ask again says so. */
static bool notes_plain(const fl_task *task)
{
    const fl_finalizer *finalizer = fl_task_slot(task)->finalizer;

    return finalizer && finalizer->verify_cascade && task->standing.is_plain &&
           !task->standing.is_orphaned;
}

/* A hold may last, and an engine that starts must not write every object under it again. */
static bool says_so(const fl_task *task, const fl_json *object, const char *why)
{
    fl_auto_json *said = fl_held_read(object, fl_task_slot(task)->finalizer->names);
    return strcmp(fl_json_get_string(said, "message"), why) == 0 &&
           fl_held_tripped_at(object, fl_task_slot(task)->finalizer->names) ==
               trip_to_keep(task, object) &&
           fl_json_is_true(fl_json_get(said, "orphaned")) == task->standing.is_orphaned &&
           (!notes_plain(task) || fl_json_get(said, "orphaned"));
}

static fl_json *plan(fl_editor *editor, fl_error *err)
{
    fl_annotator *r = FL_OWNER(editor, fl_annotator, editor);
    const fl_finalizer *finalizer = fl_task_slot(r->task)->finalizer;
    char name[FL_ANNOTATION_NAME_SIZE];

    if (!finalizer || !fl_cleanup_is_due(finalizer, editor->seen) ||
        !fl_annotation_name(name, FL_HELD_PREFIX, finalizer->key) ||
        (*r->held.hold && says_so(r->task, editor->seen, r->message)))
        return fl_plan_nothing(err);
    r->held.is_orphaned = r->task->standing.is_orphaned;
    r->held.is_plain = notes_plain(r->task);
    r->held.tripped_at_ms = trip_to_keep(r->task, editor->seen);
    fl_auto_json *record = fl_held_new(&r->held, editor->seen, finalizer->names);
    char *text = record ? fl_json_print(record) : NULL;
    fl_json *patch = fl_patch_annotation(editor->seen, name, text, err);
    free(text);
    return patch;
}

static void on_written(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_task *task = FL_OWNER(editor, fl_annotator, editor)->task;

    if (result == FL_EDIT_FAILED)
        fl_logf(task->group->reconciler->options.log, FINLUA_DEBUG,
                (fl_subject){.key = fl_task_slot(task)->key}, "cannot note why %s is held: %s",
                task->name, err->message);
    fl_annotation_cancel(task);
}

static void post(const fl_annotator *r)
{
    fl_task *task = r->task;
    fl_reconciler *reconciler = task->group->reconciler;
    const bool failed = r->held.outcome == FINLUA_FAILED;
    fl_buf note = {0};

    if ((!failed &&
         (r->held.delay < 0 ||
          r->held.at + r->held.delay - (double)task->standing.due_at < LONG_WAIT_SECONDS)) ||
        !fl_reconciler_has_room_for_event(reconciler) ||
        (task->annotated != task->posted && task->notes++ >= MOST_NOTES))
        return;
    task->posted = task->annotated;
    fl_buf_printf(&note, "%s: %s", fl_task_slot(task)->key, r->message);
    fl_task_notify(task, (fl_event){.reason = failed ? "CleanupFailed" : "CleanupWaiting",
                                    .note = fl_buf_text(&note),
                                    .is_warning = failed,
                                    .is_quiet = true});
    fl_buf_free(&note);
}

static void start(fl_ticket *ticket)
{
    fl_annotator *r = FL_OWNER(ticket, fl_annotator, ticket);

    post(r);
    fl_editor_write(&r->editor, false, NULL, plan, on_written);
}

void fl_annotation_init(fl_reconciler *reconciler)
{
    fl_queue_init(&reconciler->annotations, reconciler->options.clock, start);
    fl_lane_init(&reconciler->annotation_lane, &reconciler->annotations, 2 * WRITES_AT_ONCE);
    reconciler->annotation_lane.spare = WRITES_AT_ONCE;
}

/* NULL if the annotation will still be fresh enough after the next attempt. */
static fl_annotator *new_annotator(fl_task *task, const fl_note *note)
{
    const double now = fl_reconciler_now(task->group->reconciler);
    char message[MESSAGE_LIMIT + 1];
    fl_auto_buf masked = {0};

    fl_log_mask(fl_task_options(task)->log, &masked, note->why, strlen(note->why));
    fl_text_copy(message, sizeof message, fl_buf_text(&masked));

    const uint32_t hash =
        (uint32_t)fl_hash(message) + fl_note_outcome(note) + 4U * task->standing.is_orphaned;
    const double next = now + (note->delay < 0 ? REPEAT_SECONDS : note->delay);
    if (next - task->annotated_at < (hash == task->annotated ? REPEAT_SECONDS : NEWS_SECONDS))
        return NULL;
    fl_annotator *r = malloc(sizeof *r + strlen(message) + 1);
    if (!r)
        return NULL;
    *r = (fl_annotator){.editor = fl_task_editor(task),
                        .task = task,
                        .held = {.outcome = fl_note_outcome(note),
                                 .cause = note->cause,
                                 .hold = FL_HOLD_NAMES[note->hold],
                                 .message = r->message,
                                 .attempts = task->attempts,
                                 .at = now,
                                 .delay = note->delay}};
    memcpy(r->message, message, strlen(message) + 1);
    task->annotated = hash;
    task->annotated_at = now;
    return r;
}

void fl_annotation_write(fl_task *task, const fl_note *note)
{
    fl_reconciler *reconciler = task->group->reconciler;
    const fl_store *store = reconciler->options.store;

    task->note_state = FL_NOTE_CURRENT;
    if ((!store->is_remote && !store->is_hosts) || task->ending ||
        (note->hold && !task->annotator && says_so(task, note->object, note->why)))
        return;
    if (!task->annotator && reconciler->annotator_count >= MOST_WRITES) {
        task->note_state = FL_NOTE_OWED;
        return;
    }
    fl_annotator *r = new_annotator(task, note);
    if (!r || !fl_ticket_join(&r->ticket, &reconciler->annotation_lane, task->namespace)) {
        free(r);
        return;
    }
    fl_annotation_cancel(task);
    task->annotator = r;

    /* Only a write that can start now keeps a copy of the object. The others read it again. */
    if (reconciler->annotator_count++ < WRITES_AT_ONCE)
        fl_object_trim(r->editor.seen = fl_json_copy(note->object));
    fl_ticket_schedule(&r->ticket, FL_TURN_FIRST, 0);
}

bool fl_annotation_put(fl_task *task, const fl_note *note, fl_json *object, bool is_early)
{
    const fl_finalizer *finalizer = fl_task_slot(task)->finalizer;
    const double age = fl_reconciler_now(task->group->reconciler) - task->annotated_at;

    /* A host that calls on the event for its own write must not get another write each time. */
    if (finalizer && !fl_annotation_find(object, FL_HELD_PREFIX, finalizer->names))
        task->annotated_at = 0; /* the host has not saved the last one */
    else if (is_early && !note->hold && age < NEWS_SECONDS)
        return false;
    fl_annotator *r = new_annotator(task, note);
    if (!r)
        return false;
    r->editor.seen = object;
    fl_auto_json *patch = plan(&r->editor, &(fl_error){0});
    const bool has_changed = fl_json_first(patch) && fl_patch_merge(object, patch);
    if (has_changed)
        post(r);
    free(r);
    return has_changed;
}
