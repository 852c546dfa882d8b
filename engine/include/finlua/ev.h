/* Runs an engine on the host's libev loop. It is all inline, so it uses the host's own libev. */
#ifndef FINLUA_EV_H
#define FINLUA_EV_H

#include <ev.h>

#include "finlua/engine.h"

/* The host owns it, and does not move it while it is attached. */
typedef struct finlua_ev {
    finlua_engine *engine;
    ev_io io;
    ev_timer timer;
    ev_prepare prepare;
} finlua_ev;

/* It detaches by itself once the engine has stopped. Call this to free the engine sooner. */
static inline void finlua_ev_detach(struct ev_loop *loop, finlua_ev *link)
{
    ev_io_stop(loop, &link->io);
    ev_timer_stop(loop, &link->timer);
    ev_prepare_stop(loop, &link->prepare);
}

static inline void finlua_ev_on_ready_(struct ev_loop *loop, ev_io *io, int events)
{
    finlua_ev *link = (finlua_ev *)io->data;
    bool running = true;

    (void)events;
    if (finlua_engine_step(link->engine, &running, NULL) != FINLUA_OK || !running)
        finlua_ev_detach(loop, link);
}

static inline void finlua_ev_on_due_(struct ev_loop *loop, ev_timer *timer, int events)
{
    finlua_ev_on_ready_(loop, &((finlua_ev *)timer->data)->io, events);
}

static inline void finlua_ev_before_wait_(struct ev_loop *loop, ev_prepare *prepare, int events)
{
    finlua_ev *link = (finlua_ev *)prepare->data;
    const double seconds = finlua_engine_deadline(link->engine);

    (void)events;
    ev_timer_stop(loop, &link->timer);
    ev_now_update(loop);
    ev_timer_set(&link->timer, seconds, 0);
    if (seconds >= 0)
        ev_timer_start(loop, &link->timer);
}

/* Starts the engine, as finlua_engine_start does, and has the loop drive it. */
static inline finlua_status finlua_ev_attach(struct ev_loop *loop, finlua_ev *link,
                                             finlua_engine *engine, finlua_error *error)
{
    int descriptor = -1;
    const finlua_status status =
        finlua_engine_start(loop && link ? engine : NULL, &descriptor, error);

    if (status != FINLUA_OK || !link)
        return status;
    link->engine = engine;
    ev_io_init(&link->io, finlua_ev_on_ready_, descriptor, EV_READ);
    ev_timer_init(&link->timer, finlua_ev_on_due_, 0, 0);
    ev_prepare_init(&link->prepare, finlua_ev_before_wait_);
    link->io.data = link->timer.data = link->prepare.data = link;
    ev_io_start(loop, &link->io);
    ev_prepare_start(loop, &link->prepare);
    return FINLUA_OK;
}

#endif
