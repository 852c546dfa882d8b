#include "io/loop.h"

#include <ev.h>
#include <stdlib.h>

struct fl_loop {
    struct ev_loop *ev;
    fl_clock *clock;
    ev_timer deadline;
    ev_async wake;
};

/* Both only end the wait. */
static void on_deadline(struct ev_loop *ev, ev_timer *timer, int events)
{
    (void)ev, (void)timer, (void)events;
}

static void on_wake(struct ev_loop *ev, ev_async *async, int events)
{
    (void)ev, (void)async, (void)events;
}

fl_loop *fl_loop_new(fl_clock *clock)
{
    fl_loop *loop = calloc(1, sizeof *loop);

    if (!loop || !(loop->ev = ev_loop_new(EVFLAG_NOENV | EVFLAG_NOSIGMASK))) {
        free(loop);
        return NULL;
    }
    loop->clock = clock;
    ev_init(&loop->deadline, on_deadline);
    ev_async_init(&loop->wake, on_wake);
    ev_async_start(loop->ev, &loop->wake);
    return loop;
}

void fl_loop_free(fl_loop *loop)
{
    if (!loop)
        return;
    ev_async_stop(loop->ev, &loop->wake);
    ev_loop_destroy(loop->ev);
    free(loop);
}

void fl_loop_turn(fl_loop *loop)
{
    const double wait = fl_clock_next(loop->clock);

    if (loop->clock->is_virtual) {
        fl_clock_skip(loop->clock);
    } else if (wait == 0) {
        ev_run(loop->ev, EVRUN_NOWAIT);
    } else {
        ev_now_update(loop->ev); /* stale after long work */
        ev_timer_set(&loop->deadline, wait, 0);
        if (wait > 0)
            ev_timer_start(loop->ev, &loop->deadline);
        ev_run(loop->ev, EVRUN_ONCE);
        ev_timer_stop(loop->ev, &loop->deadline);
    }
    fl_clock_fire(loop->clock);
}

void fl_loop_wake(fl_loop *loop)
{
    ev_async_send(loop->ev, &loop->wake);
}

struct ev_loop *fl_loop_ev(const fl_loop *loop)
{
    return loop->ev;
}

fl_clock *fl_loop_clock(const fl_loop *loop)
{
    return loop->clock;
}
