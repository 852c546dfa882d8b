/* Keeps a key's cleanups from starting under a hold, and trips its brake.
 *
 * A task under a hold rests, with no read. While the engine does not yet know enough to judge
 * holds, because it has not read the pauses or a brake lacks a full list, the key's whole lane is
 * closed. */
#ifndef FL_RECONCILE_HOLDS_HOLDS_H
#define FL_RECONCILE_HOLDS_HOLDS_H

#include "reconcile/task/task.h"

/* Counts an object of any shard for the key's brake. False when out of memory. */
bool fl_holds_count(fl_slot *slot, const fl_json *object);

/* Trips the brake if that is due, and opens or closes the lane. It says whether that is open. */
bool fl_holds_check_lane(fl_slot *slot);

/* The key's options or pause may have changed, so each of its tasks is looked at again, soon. */
void fl_holds_review(fl_slot *slot);

/* The same for every key. */
void fl_holds_review_all(fl_reconciler *reconciler);

/* Has the task rest under its hold, or wakes it if that has ended. It leaves alone one that has
 * more to do than to start an attempt. `object` may be NULL. */
void fl_holds_apply(fl_task *task, const fl_json *object);

/* The slot is about to serve this version. With another selection, no earlier resume counts. */
void fl_holds_note_selection(fl_slot *slot, const fl_finalizer *finalizer);

#endif
