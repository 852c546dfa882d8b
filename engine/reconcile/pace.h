/* How fast one key works: how many attempts run at once, and how often it retries. */
#ifndef FL_RECONCILE_PACE_H
#define FL_RECONCILE_PACE_H

#include "reconcile/work.h"

/* Sets the key's lane up for its finalizer, at full speed. */
void fl_pace_reset(fl_slot *slot);

/* Learns from an attempt that has just ended, while its task is still running. */
void fl_pace_note(fl_slot *slot, const fl_result *result, bool was_retry);

#endif
