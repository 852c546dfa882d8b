#include "reconcile/queue.h"

static bool can_start(const fl_lane *lane)
{
    return lane->running < lane->limit && !fl_list_is_empty(&lane->ready);
}

static fl_lane *next_lane(fl_queue *queue)
{
    fl_list_each (at, &queue->lanes)
        if (FL_OWNER(at, fl_lane, link) != queue->last)
            return FL_OWNER(at, fl_lane, link);
    return fl_list_is_empty(&queue->lanes) ? NULL : queue->last;
}

static void dispatch(fl_timer *timer);

/* Keeps the lane in the queue exactly while it can start something. */
static void refresh(fl_lane *lane)
{
    fl_queue *queue = lane->queue;

    if (!can_start(lane)) {
        fl_list_remove(&lane->link);
        return;
    }
    if (!lane->link.next)
        fl_list_append(&queue->lanes, &lane->link);
    if (!queue->paused && !fl_timer_is_running(&queue->timer))
        fl_timer_start(queue->clock, &queue->timer, 0, dispatch);
}

static void dispatch(fl_timer *timer)
{
    enum { BATCH = 256 }; /* then the loop gets a turn */
    fl_queue *queue = FL_OWNER(timer, fl_queue, timer);
    fl_lane *lane;

    for (int started = 0; started < BATCH && (lane = next_lane(queue)); started++) {
        fl_ticket *ticket = FL_OWNER(fl_list_shift(&lane->ready), fl_ticket, link);

        ticket->running = true;
        lane->running++;
        queue->running++;
        fl_list_remove(&lane->link);
        refresh(lane);
        queue->start(ticket);
    }
    if ((lane = next_lane(queue)))
        refresh(lane);
}

void fl_queue_init(fl_queue *queue, fl_clock *clock, void (*start)(fl_ticket *ticket))
{
    *queue = (fl_queue){.clock = clock, .start = start};
    fl_list_init(&queue->lanes);
}

void fl_queue_pause(fl_queue *queue)
{
    queue->paused = true;
    fl_timer_stop(queue->clock, &queue->timer);
}

void fl_lane_init(fl_lane *lane, fl_queue *queue, unsigned limit)
{
    *lane = (fl_lane){.queue = queue, .limit = limit};
    fl_list_init(&lane->ready);
}

void fl_lane_set_limit(fl_lane *lane, unsigned limit)
{
    lane->limit = limit;
    refresh(lane);
}

void fl_lane_reserve(fl_lane *lane)
{
    lane->running++;
    refresh(lane);
}

void fl_lane_give_back(fl_lane *lane)
{
    lane->running--;
    refresh(lane);
}

static void fall_due(fl_timer *timer)
{
    fl_ticket *ticket = FL_OWNER(timer, fl_ticket, timer);

    fl_list_append(&ticket->lane->ready, &ticket->link);
    refresh(ticket->lane);
}

void fl_ticket_schedule(fl_ticket *ticket, double delay)
{
    fl_ticket_withdraw(ticket);
    if (delay > 0)
        fl_timer_start(ticket->lane->queue->clock, &ticket->timer, delay, fall_due);
    else
        fall_due(&ticket->timer);
}

void fl_ticket_withdraw(fl_ticket *ticket)
{
    fl_lane *lane = ticket->lane;

    fl_timer_stop(lane->queue->clock, &ticket->timer);
    fl_list_remove(&ticket->link);
    if (ticket->running) {
        ticket->running = false;
        lane->running--;
        lane->queue->running--;
    }
    refresh(lane);
}
