/* The audit trail: one line of JSON when a key's work on an object ends. The line is a stored
 * format, which docs/formats.md describes. Without an audit, these functions do nothing. */
#ifndef FL_RECONCILE_REPORT_AUDIT_H
#define FL_RECONCILE_REPORT_AUDIT_H

#include "reconcile/task/task.h"

/* The object may be gone by the end, so a task keeps what its line will need. `retirement` is the
 * mark of `finlua retire`, or NULL. */
void fl_audit_note_object(fl_task *task, const fl_json *object, const fl_finalizer *finalizer,
                          const fl_json *retirement);

/* The run's attempt has just ended. */
void fl_audit_note_attempt(const fl_run *run);

/* `outcome` is such as "released". A NULL message stands for the reason of its retirement. */
void fl_audit_task(const fl_task *task, const char *outcome, const char *message);
void fl_audit_forget(fl_task *task);

/* The line for an object that went without the key, and so had no task. */
void fl_audit_missed(const fl_slot *slot, const fl_json *object, const char *outcome,
                     const char *message);

#endif
