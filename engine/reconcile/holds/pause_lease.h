/* Keeps the engine's pauses and the cluster's in step, through the Lease FL_PAUSES_LEASE, and
 * confirms there the pauses that `finlua pause` waits for. docs/formats.md has the formats. */
#ifndef FL_RECONCILE_HOLDS_PAUSE_LEASE_H
#define FL_RECONCILE_HOLDS_PAUSE_LEASE_H

#include "reconcile/work.h"

typedef struct fl_pause_lease fl_pause_lease;

/* The pauses count as unread from now on. `changed` is called whenever they may have changed. */
fl_pause_lease *fl_pause_lease_new(fl_reconciler *reconciler,
                                   void (*changed)(fl_reconciler *reconciler));

/* Each of these takes NULL. */
void fl_pause_lease_free(fl_pause_lease *lease);

/* Writes what the cluster lacks, soon. */
void fl_pause_lease_sync(fl_pause_lease *lease);

/* Whether a write is due or under way, and has not failed yet. */
bool fl_pause_lease_is_writing(const fl_pause_lease *lease);

#endif
