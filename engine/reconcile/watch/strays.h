/* A stray is a live object that has lost its key and left the selection in one write, as by
 * `kubectl replace`. Nothing on it shows that, so a key with on_deselect = "finalize" remembers the
 * UIDs that it selects. Somebody may have meant to skip the cleanup, so a stray is only reported.
 */
#ifndef FL_RECONCILE_WATCH_STRAYS_H
#define FL_RECONCILE_WATCH_STRAYS_H

#include "reconcile/work.h"

/* Whether fl_strays_observe would do anything about a live object that lacks the key. */
bool fl_strays_mind(const fl_slot *slot, const fl_json *object);

void fl_strays_observe(const fl_source *source, fl_slot *slot, const fl_json *object, bool deleted);

void fl_strays_free(fl_slot *slot);

#endif
