/* Writes the record of core/records/selection.h: for the task that adds keys, which keeps it true,
 * and for a cleanup, which marks it as begun. */
#ifndef FL_RECONCILE_TASK_SELECTION_H
#define FL_RECONCILE_TASK_SELECTION_H

#include "reconcile/task/task.h"

/* The slot's bit if the object is selected again while its record says that it is not, or else 0.
 * The task that adds keys keeps the bit, so that holds count afresh even if the object has left
 * again before that is written. */
uint32_t fl_slot_came_back(const fl_slot *slot, const fl_json *object);

/* See fl_selection_is_spent. */
bool fl_slot_has_spent_record(const fl_slot *slot, const fl_json *object);

/* Whether the key's record on the object must change. Sets `*later` if that cannot be told yet. */
bool fl_slot_wants_record(fl_slot *slot, const fl_json *object, bool *later);

/* Adds that change to the patch, which may be giving the object the key. The key's other records
 * go with it, since they are about an earlier deselection. False when out of memory. */
bool fl_slot_plan_record(fl_slot *slot, const fl_json *object, bool gets_key, fl_json *patch,
                         bool *later);

/* Whether the run is for a deselection that has not begun. */
bool fl_run_may_turn_back(const fl_run *run);

/* Asks the selection again about such a run's object. If the cleanup must not go on, it ends the
 * task or the run, and says so. */
bool fl_run_turns_back(fl_run *run);

/* Marks the record as begun, unless the object has changed since it was judged. */
void fl_run_mark_begun(fl_run *run, fl_edited_fn done);

#endif
