/* The subject that is a tombstone. One that waits for its time has only an entry in the home's
 * index, and gets its task when it is due or a command has marked it. */
#ifndef FL_RECONCILE_TASK_TOMBSTONED_H
#define FL_RECONCILE_TASK_TOMBSTONED_H

#include "reconcile/home/home.h"
#include "reconcile/task/task.h"

extern const fl_subject_type FL_TOMBSTONED_SUBJECT;

/* Another key may hold an object after its tombstones are saved. If the object gets `finlua/retain`
 * then, this has the annotation written on them. Call it only for an object of this shard. */
void fl_tombstoned_note_retain(fl_reconciler *reconciler, const fl_kind *kind,
                               const fl_json *object);

/* These three are for fl_home_events. */
void fl_tombstoned_unlist(fl_reconciler *reconciler);
bool fl_tombstoned_observe(fl_indexed *entry, const fl_json *view, bool is_new);
void fl_tombstoned_end(fl_indexed *entry, const fl_json *view);

#endif
