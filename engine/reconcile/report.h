/* What the reconciler tells the log, the metrics, the cluster and its owner. */
#ifndef FL_RECONCILE_REPORT_H
#define FL_RECONCILE_REPORT_H

#include "client/events.h"
#include "reconcile/task.h"

void fl_reconciler_report(const fl_reconciler *reconciler, const fl_report *report);

/* Posts an Event, which nothing waits for. */
void fl_reconciler_notify(fl_reconciler *reconciler, const fl_event *event);
void fl_reconciler_drop_events(fl_reconciler *reconciler);

/* Posts one about the task's object, under its key. */
void fl_task_notify(const fl_task *task, fl_event event);

/* Logs a line about a cleanup. */
void fl_task_log(const fl_task *task, finlua_level level, const char *format, ...) FL_PRINTF(3);

/* A cleanup keeps its key for now, with this outcome. */
void fl_report_held(const fl_task *task, finlua_outcome outcome, const char *message);

/* A cleanup has ended. */
void fl_report_ending(const fl_task *task, fl_ending ending);

#endif
