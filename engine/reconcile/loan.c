#include "reconcile/loan.h"

#include <string.h>

#include "reconcile/cleanup.h"

void fl_loan_begin(fl_reconciler *reconciler, const fl_finalizer *finalizer, const char *uid)
{
    if (!reconciler)
        return;
    fl_list_each (at, &reconciler->slots) {
        fl_slot *slot = FL_OWNER(at, fl_slot, link);

        if (strcmp(slot->key, finalizer->key) == 0) {
            reconciler->loan = (fl_loan){.slot = slot, .finalizer = finalizer, .uid = uid};
            fl_lane_reserve(&slot->cleanups.lane);
        }
    }
}

fl_loan_state fl_loan_check(const fl_reconciler *reconciler)
{
    const fl_loan *loan = reconciler ? &reconciler->loan : NULL;

    if (!loan || !loan->slot)
        return FL_LOAN_GRANTED;
    if (fl_cleanup_find_running(reconciler, NULL, loan->finalizer, loan->uid))
        return FL_LOAN_BUSY;

    /* A success counts only if it answered for the same names. */
    const fl_task *task = fl_task_find(&loan->slot->cleanups, loan->uid);
    if (task && task->pending && task->pending->ending == FL_END_RELEASED &&
        task->phase != FL_PHASE_READ && fl_json_equal(task->pending->names, loan->finalizer->names))
        return task->phase == FL_PHASE_RELEASE ? FL_LOAN_NEEDLESS : FL_LOAN_SAVING;
    if (loan->ending == FL_END_RELEASED && (!task || task->phase == FL_PHASE_DONE))
        return FL_LOAN_NEEDLESS;
    return loan->slot->cleanups.lane.running > loan->slot->cleanups.lane.limit ? FL_LOAN_BUSY
                                                                               : FL_LOAN_GRANTED;
}

void fl_loan_end(fl_reconciler *reconciler)
{
    if (!reconciler || !reconciler->loan.slot)
        return;
    fl_list_each (at, &reconciler->slots) {
        fl_task *task = fl_task_find(&FL_OWNER(at, fl_slot, link)->cleanups, reconciler->loan.uid);

        if (task)
            fl_task_remember(task, NULL); /* the host is about to save the object */
        if (task && task->rest == FL_REST_LOAN)
            fl_task_wake(task);
    }
    fl_lane_give_back(&reconciler->loan.slot->cleanups.lane);
    if (!reconciler->loan.slot->finalizer)
        fl_refit_later(reconciler, 0);
    reconciler->loan.slot = NULL;
}
