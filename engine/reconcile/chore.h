/* Work beside the tasks, which takes turns in a queue of its own and keeps the reconciler from
 * being idle. Embed a chore in the work, zeroed. */
#ifndef FL_RECONCILE_CHORE_H
#define FL_RECONCILE_CHORE_H

#include "reconcile/work.h"

typedef struct fl_chore {
    fl_ticket ticket;
    fl_reconciler *reconciler;
    void (*start)(struct fl_chore *chore);
    unsigned failures;
} fl_chore;

void fl_chores_init(fl_reconciler *reconciler);
void fl_chores_free(fl_reconciler *reconciler);

/* Makes it due now, in one of the reconciler's lanes for chores. False when out of memory. */
bool fl_chore_begin(fl_chore *chore, fl_lane *lane, const char *namespace,
                    void (*start)(fl_chore *chore));

/* Makes it due again after a backoff. */
void fl_chore_retry(fl_chore *chore);
void fl_chore_end(fl_chore *chore);

#endif
