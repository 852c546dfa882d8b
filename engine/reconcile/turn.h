/* What one key does in its turn of a direct call: the call's `finalizer` on its object. */
#ifndef FL_RECONCILE_TURN_H
#define FL_RECONCILE_TURN_H

#include "reconcile/direct.h"

/* Does all that needs no attempt. True if one is due: the turn then has its tally, and says in
 * `kind` which kind of turn in the lane it needs. */
bool fl_turn_begin(fl_direct *t, fl_turn *kind);

/* Once the loan is no longer busy. The call's `end_turn` follows, now or when the attempt ends. */
void fl_turn_attempt(fl_direct *t, fl_loan_state loan);

/* Cancels the attempt, if there is one, and fails the key with the call's `stop_reason`. */
void fl_turn_stop(fl_direct *t);

/* Lets go of the tally and the steps. */
void fl_turn_end(fl_direct *t);

/* Drops the tallies that no turn has. */
void fl_tallies_forget(fl_map *tallies);

#endif
