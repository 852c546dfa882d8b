/* What the reconciler tells the log, the metrics, the cluster and its owner. */
#ifndef FL_RECONCILE_REPORT_REPORT_H
#define FL_RECONCILE_REPORT_REPORT_H

#include "client/events.h"
#include "reconcile/task/task.h"

void fl_reconciler_report(const fl_reconciler *reconciler, const fl_report *report);

/* Posts an Event, which nothing waits for. */
void fl_reconciler_notify(fl_reconciler *reconciler, const fl_event *event);
void fl_reconciler_drop_events(fl_reconciler *reconciler);

/* Whether to post an Event that matters too little to let many of its kind pile up. */
bool fl_reconciler_has_room_for_event(const fl_reconciler *reconciler);

/* Posts one about the task's object, under its key. */
void fl_task_notify(const fl_task *task, fl_event event);

/* Logs a line about a cleanup. */
void fl_task_log(const fl_task *task, finlua_level level, const char *format, ...) FL_PRINTF(3);

/* Logs why a cleanup keeps its key. */
void fl_note_log(const fl_task *task, const fl_note *note);

/* Tells the reconciler's owner. `ending` is FL_END_NONE while the cleanup goes on. */
void fl_report_outcome(const fl_task *task, finlua_outcome outcome, fl_ending ending,
                       const char *message);

/* An ending that users do not hear of as an outcome has FINLUA_SKIPPED. */
finlua_outcome fl_outcome_of(fl_ending ending);

/* Logs, counts and audits the end of a cleanup. Gives the message that goes with it. */
const char *fl_report_ending(const fl_task *task, fl_ending ending);

/* Its task is about to be freed. If the key or the object went first, the watch has shown by now
 * whether it was retired or is lost. */
void fl_report_close(fl_task *task);

/* This engine is taking these names off an object, under another name or in a host's call, so a
 * task that sees them go has lost nothing. */
void fl_report_expect_release(fl_reconciler *reconciler, const fl_json *names, const char *uid);

/* The task's cleanup will never run. */
void fl_report_lost(const fl_task *task, const char *why);

/* A selected object has been deleted without the key. `why` says what has kept it from a late
 * cleanup, or is NULL if it was to have none. */
void fl_report_missed(fl_slot *slot, const fl_json *object, const char *why);

/* The same for any object that no task has, with the whole message. */
void fl_report_unheld(fl_slot *slot, const fl_json *object, const char *message);

/* A line about the slot's key and that object, which may be NULL. */
void fl_slot_log(const fl_slot *slot, const fl_json *object, finlua_level level, const char *format,
                 ...) FL_PRINTF(4);

/* Counts and logs an error that the script has raised outside of an attempt. */
void fl_slot_fault(fl_slot *slot, const fl_json *object, const char *what, const fl_error *err);

/* Tells the owner of an outcome that has needed no task. */
void fl_slot_report(const fl_slot *slot, const fl_json *object, finlua_outcome outcome,
                    const char *message);

#endif
