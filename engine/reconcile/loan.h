/* A running reconciler lends one key's work on one object to a host's direct call, so that the two
 * never attempt it at once, and the call counts towards the key's `concurrency` and metrics. */
#ifndef FL_RECONCILE_LOAN_H
#define FL_RECONCILE_LOAN_H

#include "base/list.h"
#include "reconcile/reconciler.h"

/* Zero it and set the first two fields, which must outlive it. */
typedef struct fl_loan {
    const fl_finalizer *finalizer;
    const char *uid;

    fl_link link;
    struct fl_slot *slot; /* NULL while no reconciler has lent it; it is then always granted */
    fl_ending ending;     /* of the reconciler's own task, if that has ended meanwhile */
} fl_loan;

typedef enum fl_loan_state {
    FL_LOAN_GRANTED,
    FL_LOAN_BUSY,    /* ask again soon */
    FL_LOAN_SAVING,  /* the reconciler's attempt has succeeded, and its changes are not saved yet */
    FL_LOAN_NEEDLESS /* that attempt has succeeded, and all that is left is to take the key off */
} fl_loan_state;

/* `reconciler` may be NULL, and may be freed before the loan ends. */
void fl_loan_begin(fl_loan *loan, fl_reconciler *reconciler);
fl_loan_state fl_loan_check(const fl_loan *loan);

/* The call's attempt has ended like this, after that many seconds. */
void fl_loan_count(const fl_loan *loan, finlua_outcome outcome, double seconds);
void fl_loan_end(fl_loan *loan);

#endif
