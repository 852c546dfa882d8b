#include "reconcile/report/report.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "object/meta.h"
#include "reconcile/report/audit.h"

/* So that a mass of Events neither crowds out the cleanups nor fills the memory. */
enum { MOST_EVENTS = 64 };

typedef struct posting {
    fl_link link;
    fl_reconciler *reconciler;
    fl_call *call;
} posting;

void fl_reconciler_report(const fl_reconciler *reconciler, const fl_report *report)
{
    if (reconciler->options.report)
        reconciler->options.report(reconciler->options.context, report);
}

static void on_posted(void *context, const fl_error *err)
{
    posting *p = context;

    (void)err;
    p->reconciler->event_count--;
    fl_list_remove(&p->link);
    free(p);
}

void fl_reconciler_notify(fl_reconciler *reconciler, const fl_event *event)
{
    const fl_reconciler_options *options = &reconciler->options;
    const bool may_write = options->duty == FL_WATCHES || options->duty == FL_ON_DEMAND;
    posting *p = may_write && options->store ? calloc(1, sizeof *p) : NULL;

    if (p && (p->call = fl_event_post(options->clock, options->log, options->store, event,
                                      on_posted, p))) {
        p->reconciler = reconciler;
        reconciler->event_count++;
        fl_list_append(&reconciler->events, &p->link);
    } else {
        free(p);
    }
}

bool fl_reconciler_has_room_for_event(const fl_reconciler *reconciler)
{
    const fl_store *store = reconciler->options.store;

    return reconciler->event_count < MOST_EVENTS && store && !store->is_hosts;
}

void fl_reconciler_drop_events(fl_reconciler *reconciler)
{
    fl_list_drain_of (posting, link, each, &reconciler->events) {
        fl_call_cancel(&each->call);
        free(each);
    }
    reconciler->event_count = 0;
}

void fl_task_notify(const fl_task *task, fl_event event)
{
    fl_auto_json *object = fl_task_identity(task);

    event.object = object;
    event.key = fl_task_slot(task)->key;
    if (object)
        fl_reconciler_notify(task->group->reconciler, &event);
}

/* A running task has its label ready; for another, it is made in `spare`. */
static const char *label_of(const fl_task *task, fl_buf *spare)
{
    if (!task->run)
        fl_task_label(spare, task);
    return fl_buf_text(task->run ? &task->run->label : spare);
}

void fl_task_log(const fl_task *task, finlua_level level, const char *format, ...)
{
    fl_auto_buf label = {0};
    va_list args;

    va_start(args, format);
    fl_vlogf(fl_task_options(task)->log, level,
             (fl_subject){fl_task_slot(task)->key, label_of(task, &label), fl_task_uid(task)},
             format, args);
    va_end(args);
}

void fl_slot_log(const fl_slot *slot, const fl_json *object, finlua_level level, const char *format,
                 ...)
{
    fl_auto_buf label = {0};
    va_list args;

    if (object)
        fl_meta_label(&label, object);
    va_start(args, format);
    fl_vlogf(slot->reconciler->options.log, level,
             (fl_subject){slot->key, label.data, fl_meta_string(object, FL_META_uid)}, format,
             args);
    va_end(args);
}

void fl_slot_fault(fl_slot *slot, const fl_json *object, const char *what, const fl_error *err)
{
    const bool is_due =
        fl_complaint_is_due(&slot->complaint, slot->reconciler->options.clock, err->message);

    slot->counts.faults++;
    fl_slot_log(slot, object, is_due ? FINLUA_ERROR : FINLUA_DEBUG, "%s: %s", what, err->message);
}

void fl_slot_report(const fl_slot *slot, const fl_json *object, finlua_outcome outcome,
                    const char *message)
{
    fl_auto_buf label = {0};

    fl_meta_label(&label, object);
    fl_reconciler_report(slot->reconciler, &(fl_report){.key = slot->key,
                                                        .uid = fl_meta_string(object, FL_META_uid),
                                                        .object = fl_buf_text(&label),
                                                        .outcome = outcome,
                                                        .message = message});
}

void fl_note_log(const fl_task *task, const fl_note *note)
{
    char next[64] = "";

    if (note->delay >= 0 && fl_task_has_future(task))
        snprintf(next, sizeof next,
                 note->delay < 100 ? " (next try in %.3gs)" : " (next try in %.0fs)", note->delay);
    fl_task_log(task, fl_note_outcome(note) == FINLUA_FAILED ? FINLUA_WARN : FINLUA_INFO,
                "%s%s%s%s", note->headline, *note->why ? ": " : "", note->why, next);
}

static const char *detail_of(const fl_task *task, fl_ending ending)
{
    if (ending == FL_END_SOFT_DELETED)
        return "soft_deleted";
    return ending == FL_END_RELEASED && task->pending->result.is_retained ? "retained" : NULL;
}

void fl_report_outcome(const fl_task *task, finlua_outcome outcome, fl_ending ending,
                       const char *message)
{
    const fl_run *run = task->run;
    fl_auto_buf label = {0};

    fl_reconciler_report(
        task->group->reconciler,
        &(fl_report){.key = fl_task_slot(task)->key,
                     .uid = fl_task_uid(task),
                     .object = label_of(task, &label),
                     .outcome = outcome,
                     .detail = detail_of(task, ending),
                     .ending = ending,
                     .message = message,
                     .attempts = task->attempts,
                     .updated = outcome == FINLUA_RELEASED || (run && run->updated),
                     .status_updated = run && run->status_updated});
}

finlua_outcome fl_outcome_of(fl_ending ending)
{
    return ending == FL_END_RELEASED || ending == FL_END_ABANDONED || ending == FL_END_SOFT_DELETED
               ? FINLUA_RELEASED
               : FINLUA_SKIPPED;
}

/* Without a watch, the engine knows only that the cleanup has succeeded. */
static void report_success(const fl_task *task)
{
    const fl_changes *unsaved = &task->pending->changes;
    const bool is_off = task->group->subject->is_watched;
    const char *remark = task->pending->result.message, *comma = *remark ? ", " : "";
    const char *key = !is_off                         ? ""
                      : task->group->subject->is_gone ? ", tombstone removed"
                                                      : ", key released";

    if (task->group->subject->is_imagined) {
        fl_task_log(task, FINLUA_INFO, "dry run: it would release the key");
        return;
    }
    if (task->pending->result.is_retained) {
        fl_task_slot(task)->counts.retained++;
        fl_task_log(task, FINLUA_INFO, "its data is retained%s: %s", key,
                    task->pending->result.message);
        fl_audit_task(task, "retained", task->pending->result.message);
        return;
    }
    fl_task_slot(task)->counts.released++;
    if (unsaved->updated || unsaved->status_updated)
        fl_task_log(task, FINLUA_WARN,
                    "cleaned up, but the key went before the changes were saved");
    else if (task->attempts > 1)
        fl_task_log(task, FINLUA_INFO, "cleaned up on attempt %u%s%s%s", task->attempts, key, comma,
                    remark);
    else
        fl_task_log(task, FINLUA_INFO, "cleaned up%s%s%s", key, comma, remark);
    fl_audit_task(task, is_off ? "released" : "cleaned", remark);
}

static void report_abandoned(const fl_task *task, const char *why)
{
    fl_task_slot(task)->counts.abandoned++;
    fl_task_log(task, FINLUA_WARN, "key released WITHOUT cleanup: %s", why);
    fl_task_notify(task, (fl_event){.reason = "CleanupAbandoned", .note = why, .is_warning = true});
    fl_audit_task(task, "abandoned", why);
}

static void report_soft_deleted(const fl_task *task)
{
    if (task->group->subject->is_gone && !task->standing.period) {
        fl_task_log(task, FINLUA_INFO,
                    "it was deleted before it had the key, so it is cleaned up late");
        return;
    }
    fl_task_slot(task)->counts.soft_deleted++;
    fl_task_log(task, FINLUA_INFO, "saved as a tombstone%s",
                task->group->subject->is_gone ? "" : ", key released");
    fl_audit_task(task, "soft_deleted", "");
}

static const char *const CAUSES[] = {
    [FL_END_RELEASED] = "",
    [FL_END_SOFT_DELETED] = "",
    [FL_END_FORFEITED] = "it never had the key, and another object has its name now",
    [FL_END_OBJECT_GONE] = "the object is gone",
    [FL_END_KEY_GONE] = "the key is gone",
    [FL_END_REVIVED] = "the object is no longer being deleted",
    [FL_END_SUPERSEDED] = "the engine's own attempt has succeeded",
    [FL_END_DISMISSED] = "this engine no longer serves the key"};

/* fl_report_close tells of a key or an object that is gone. A dismissal has one line for the whole
 * key, and none for each task. */
const char *fl_report_ending(const fl_task *task, fl_ending ending)
{
    if (ending == FL_END_REVIVED && task->round) {
        static const char why[] = "it is selected again, or is deleted, or the script has changed";

        fl_task_log(task, FINLUA_INFO, "its deselection is over: %s", why);
        return why;
    }
    const char *message = ending == FL_END_ABANDONED ||
                                  (ending == FL_END_RELEASED && task->pending->result.is_retained)
                              ? task->pending->result.message
                              : CAUSES[ending];

    if (ending == FL_END_RELEASED)
        report_success(task);
    else if (ending == FL_END_ABANDONED)
        report_abandoned(task, message);
    else if (ending == FL_END_SOFT_DELETED)
        report_soft_deleted(task);
    else if (ending == FL_END_FORFEITED)
        fl_report_lost(task, message);
    else if (ending != FL_END_OBJECT_GONE && ending != FL_END_KEY_GONE &&
             task->group->subject->is_watched)
        fl_task_log(task, ending == FL_END_REVIVED ? FINLUA_WARN : FINLUA_DEBUG,
                    "cleanup cancelled: %s", message);
    return message;
}

static uint64_t hash_release(const char *name, const char *uid)
{
    return fl_hash_bytes(fl_hash(name), uid, strlen(uid));
}

void fl_report_expect_release(fl_reconciler *reconciler, const fl_json *names, const char *uid)
{
    fl_json_each (name, names) {
        const uint64_t hash = hash_release(fl_json_string(name), uid);

        reconciler->releases[(hash >> 32) % FL_RECENT_RELEASES] = (uint32_t)hash;
    }
}

static bool was_expected(const fl_task *task)
{
    const fl_finalizer *finalizer = fl_task_slot(task)->finalizer;

    fl_json_each (name, finalizer ? finalizer->names : NULL) {
        const uint64_t hash = hash_release(fl_json_string(name), task->node.key);

        if (task->group->reconciler->releases[(hash >> 32) % FL_RECENT_RELEASES] == (uint32_t)hash)
            return true;
    }
    return false;
}

static void count_lost(fl_slot *slot, const fl_json *object, const char *why)
{
    fl_error note;

    fl_error_set(&note, FINLUA_OK, "%s: %s", slot->key, why);
    slot->counts.lost++;
    if (object && fl_reconciler_has_room_for_event(slot->reconciler) &&
        !slot->reconciler->queue.paused)
        fl_reconciler_notify(slot->reconciler, &(fl_event){.object = object,
                                                           .key = slot->key,
                                                           .reason = "CleanupLost",
                                                           .note = note.message,
                                                           .is_warning = true});
}

void fl_report_lost(const fl_task *task, const char *why)
{
    fl_auto_json *object = fl_task_identity(task);
    fl_error note;

    fl_error_set(&note, FINLUA_OK, "%s, and its cleanup has not succeeded", why);
    fl_task_log(task, FINLUA_WARN, "cleanup cancelled: %s, so the cleanup is lost", why);
    fl_audit_task(task, "lost", why);
    count_lost(fl_task_slot(task), object, note.message);
}

static void report_restored(const fl_task *task)
{
    fl_task_slot(task)->counts.restored++;
    fl_task_log(task, FINLUA_INFO, "cleanup cancelled: an object has its id again");
    fl_audit_task(task, "restored", "");
    fl_reconciler_report(task->group->reconciler, &(fl_report){.key = fl_task_slot(task)->key,
                                                               .uid = fl_task_uid(task),
                                                               .object = task->name,
                                                               .message = "",
                                                               .outcome = FINLUA_SKIPPED,
                                                               .detail = "restored"});
}

void fl_report_close(fl_task *task)
{
    const fl_subject_type *subject = task->group->subject;
    const fl_standing standing = task->standing;
    const bool went_first = subject->is_watched &&
                            (task->ending == FL_END_OBJECT_GONE || task->ending == FL_END_KEY_GONE);
    const bool is_news = went_first && (subject->is_gone || !was_expected(task));
    const bool counts =
        fl_task_options(task)->duty != FL_REHEARSES && !fl_task_slot(task)->is_derived;

    if (is_news && standing.is_retired) {
        fl_task_log(task, FINLUA_INFO, "cleanup cancelled: finlua retire has taken the %s",
                    subject->is_gone ? "tombstone" : "key");
        fl_audit_task(task, "retired", NULL);
    } else if (is_news && counts && standing.is_restoring && subject->is_gone) {
        report_restored(task);
    } else if (is_news && counts && (standing.is_restoring || standing.needs_tombstone)) {
        report_soft_deleted(task);
    } else if (is_news && counts) {
        fl_report_lost(task, subject->is_gone ? "its tombstone is gone" : CAUSES[task->ending]);
    } else if (went_first) {
        fl_task_log(task, FINLUA_DEBUG, "cleanup cancelled: %s", CAUSES[task->ending]);
    }
    fl_audit_forget(task);
}

void fl_report_unheld(fl_slot *slot, const fl_json *object, const char *message)
{
    if (fl_finalizer_retains(slot->finalizer, object)) {
        slot->counts.retained++;
        fl_audit_missed(slot, object, "retained", message);
        return;
    }
    fl_slot_log(slot, object, FINLUA_WARN, "the cleanup is lost: %s", message);
    fl_audit_missed(slot, object, "lost", message);
    count_lost(slot, object, message);
}

void fl_report_missed(fl_slot *slot, const fl_json *object, const char *why)
{
    fl_error note;

    fl_error_set(&note, FINLUA_OK, "it was deleted without the key, %s%s", why ? "and " : "",
                 why ? why : "so no cleanup has run");
    fl_report_unheld(slot, object, note.message);
}
