/* The task for one key's cleanup of one subject: read it, make an attempt, save the changes,
 * release the key. Every attempt of an engine starts here. */
#ifndef FL_RECONCILE_TASK_CLEANUP_H
#define FL_RECONCILE_TASK_CLEANUP_H

#include "reconcile/task/task.h"

extern const fl_task_type FL_CLEANUP;

/* What the task's object asks of the key that serves. */
fl_decision fl_cleanup_decide(const fl_task *task, const fl_json *object);

/* Keeps what the task must know of its object when it has none to hand. */
void fl_cleanup_note_state(fl_task *task, const fl_json *object, const fl_finalizer *finalizer);

/* The same, and hurries the task if `finlua retry` has asked for that. */
void fl_cleanup_see(fl_task *task, const fl_json *object);

/* Whose id the task's object has may have changed, so the task reads the object again. */
void fl_cleanup_doubt_ownership(fl_task *task);

/* A subject's `keep` that tells the log, the reconciler's owner and the annotation. */
void fl_cleanup_tell_why(fl_task *task, fl_note *note);

/* Has a resting task wait or go on, as the decision about its object says. */
void fl_cleanup_follow(fl_task *task, const fl_json *object, const fl_decision *decision);

#endif
