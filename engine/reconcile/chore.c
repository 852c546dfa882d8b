#include "reconcile/chore.h"

enum { LISTS_AT_ONCE = 8, WRITES_AT_ONCE = 16 /* in one namespace; twice as many in all */ };

static void on_turn(fl_ticket *ticket)
{
    fl_chore *chore = FL_OWNER(ticket, fl_chore, ticket);

    chore->start(chore);
}

void fl_chores_init(fl_reconciler *reconciler)
{
    fl_queue_init(&reconciler->chores, reconciler->with.clock, on_turn);
    fl_lane_init(&reconciler->list_lane, &reconciler->chores, LISTS_AT_ONCE);
    fl_lane_init(&reconciler->write_lane, &reconciler->chores, 2 * WRITES_AT_ONCE);
    reconciler->write_lane.spare = WRITES_AT_ONCE;
}

void fl_chores_free(fl_reconciler *reconciler)
{
    fl_lane_free(&reconciler->list_lane);
    fl_lane_free(&reconciler->write_lane);
}

bool fl_chore_begin(fl_chore *chore, fl_lane *lane, const char *namespace,
                    void (*start)(fl_chore *chore))
{
    if (!fl_ticket_join(&chore->ticket, lane, namespace))
        return false;
    chore->reconciler = FL_OWNER(lane->queue, fl_reconciler, chores);
    chore->reconciler->busy++;
    chore->start = start;
    fl_ticket_schedule(&chore->ticket, FL_TURN_FIRST, 0);
    return true;
}

void fl_chore_retry(fl_chore *chore)
{
    fl_ticket_schedule(&chore->ticket, FL_TURN_RETRY,
                       fl_clock_backoff(chore->reconciler->with.clock, 0.2, 30, ++chore->failures));
}

void fl_chore_end(fl_chore *chore)
{
    fl_ticket_leave(&chore->ticket);
    chore->reconciler->busy--;
}
