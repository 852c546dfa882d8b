/* While `finlua uninstall` runs, its keys are not added. It asks for that with a stop: an
 * annotation on the Lease of pauses. docs/formats.md has the format. */
#ifndef FL_RECONCILE_HOLDS_STOPS_H
#define FL_RECONCILE_HOLDS_STOPS_H

#include "reconcile/work.h"

/* Keeps the stops among the Lease's annotations, which may be NULL, and applies them. */
void fl_stops_take(fl_reconciler *reconciler, const fl_json *annotations);

/* Sets each slot's `stopped`, now and as the stops expire. */
void fl_stops_apply(fl_reconciler *reconciler);

void fl_stops_free(fl_reconciler *reconciler);

#endif
