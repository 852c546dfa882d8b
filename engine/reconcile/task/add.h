/* The task that gives a live object keys: all that select it, in one write, or one that protects
 * it. The object's id goes with its keys, or is written by itself on one that has them. */
#ifndef FL_RECONCILE_TASK_ADD_H
#define FL_RECONCILE_TASK_ADD_H

#include "reconcile/task/task.h"

void fl_add_keys_init(fl_source *source);

/* Whether the object lacks the slot's key and is selected. `later` is set if `when` could not be
 * asked just now; its other failures are reported here. */
bool fl_slot_wants(fl_slot *slot, const fl_json *object, bool *later);

/* Whether the object has the slot's key, and lacks its id. */
bool fl_slot_wants_id(const fl_slot *slot, const fl_json *object);

/* Starts or ends the object's tasks, by whether it wants some key, or its id. False when out of
 * memory. */
bool fl_add_keys_observe(fl_source *source, const fl_json *object, bool wants_key, bool wants_id,
                         uint32_t came_back);

/* Has the object of this name given the key of the slot, which protects it. If the object
 * `was_seen` and has been deleted since, that is logged. False when out of memory. */
bool fl_add_protecting_key(fl_slot *slot, const fl_kind *kind, const char *namespace,
                           const char *name, bool was_seen);

#endif
