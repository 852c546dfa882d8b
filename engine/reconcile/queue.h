/* Work that waits for its turn. Each lane has its own limit, so a lane that hangs holds up no
 * other, and lanes take turns. */
#ifndef FL_RECONCILE_QUEUE_H
#define FL_RECONCILE_QUEUE_H

#include "base/clock.h"
#include "base/list.h"

typedef struct fl_queue fl_queue;

typedef struct fl_lane {
    fl_link link; /* in the queue while it has a ticket it may start */
    fl_link ready;
    fl_queue *queue;
    unsigned limit, running;
} fl_lane;

/* Embed one in the work, and set `lane`. It is idle, delayed, ready or running. */
typedef struct fl_ticket {
    fl_link link;
    fl_timer timer;
    fl_lane *lane;
    bool running;
} fl_ticket;

struct fl_queue {
    fl_clock *clock;
    void (*start)(fl_ticket *ticket);
    fl_link lanes;
    fl_lane *last; /* starts its tickets only after the other lanes have started theirs */
    fl_timer timer;
    unsigned running;
    bool paused;
};

void fl_queue_init(fl_queue *queue, fl_clock *clock, void (*start)(fl_ticket *ticket));

/* Starts nothing more, for good. */
void fl_queue_pause(fl_queue *queue);

void fl_lane_init(fl_lane *lane, fl_queue *queue, unsigned limit);
void fl_lane_set_limit(fl_lane *lane, unsigned limit);

/* Takes a place in the lane for work that has no ticket, or gives it back. The lane may be over its
 * limit then, and that work must wait until it is not. */
void fl_lane_reserve(fl_lane *lane);
void fl_lane_give_back(fl_lane *lane);

/* Ends what the ticket was doing, and makes it due after `delay`. */
void fl_ticket_schedule(fl_ticket *ticket, double delay);

/* Ends what the ticket was doing, and leaves it idle. */
void fl_ticket_withdraw(fl_ticket *ticket);

#endif
