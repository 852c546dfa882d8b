/* Siblings are the tasks of this engine's keys on one stored object. They share their first read.
 * They also release in turns, each from the reply to the last: side by side, all but one of their
 * writes would be refused as stale.
 *
 * No key waits for another key's queue, so a sibling may not be running yet. Such a sibling keeps
 * the whole object as its snapshot, and uses it if it starts within a second and its watch has
 * shown nothing newer. */
#ifndef FL_RECONCILE_TASK_SIBLINGS_H
#define FL_RECONCILE_TASK_SIBLINGS_H

#include "reconcile/task/task.h"

/* How much of the reply to this run's release the siblings can use. */
fl_release_reply fl_siblings_need(const fl_run *run);

/* Each is true if the run has to wait for a sibling, and then calls `again` later. Otherwise the
 * run's editor has what the siblings have passed on, if that is newer. */
bool fl_siblings_await_read(fl_run *run, void (*again)(fl_run *run));
bool fl_siblings_await_release(fl_run *run, void (*again)(fl_run *run));

/* Passes the run's state of the object on: a release's reply to all siblings, or a read to those
 * that have yet to read. */
void fl_siblings_pass_on(const fl_run *run);
void fl_siblings_share_read(fl_run *run);

#endif
