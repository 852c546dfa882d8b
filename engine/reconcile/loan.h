/* A running reconciler lends one key's work on one object to a host's direct call, so that the two
 * never attempt it at once, and the call counts towards the key's `concurrency`. */
#ifndef FL_RECONCILE_LOAN_H
#define FL_RECONCILE_LOAN_H

#include "reconcile/reconciler.h"

typedef enum fl_loan_state {
    FL_LOAN_GRANTED,
    FL_LOAN_BUSY,    /* ask again after a turn of the loop */
    FL_LOAN_SAVING,  /* the reconciler's attempt has succeeded, and its changes are not saved yet */
    FL_LOAN_NEEDLESS /* that attempt has succeeded, and all that is left is to take the key off */
} fl_loan_state;

/* There is one loan at a time. The arguments must outlive it. `reconciler` may be NULL, and then
 * the loan is always granted. */
void fl_loan_begin(fl_reconciler *reconciler, const fl_finalizer *finalizer, const char *uid);
fl_loan_state fl_loan_check(const fl_reconciler *reconciler);
void fl_loan_end(fl_reconciler *reconciler);

#endif
