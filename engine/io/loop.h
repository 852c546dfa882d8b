/* The event loop: a private libev loop that drives a clock's timers. */
#ifndef FL_IO_LOOP_H
#define FL_IO_LOOP_H

#include "base/clock.h"

typedef struct fl_loop fl_loop;

fl_loop *fl_loop_new(fl_clock *clock);
void fl_loop_free(fl_loop *loop);

/* Waits for something to happen and handles it. A virtual clock skips the wait. */
void fl_loop_turn(fl_loop *loop);

/* Handles what has happened, without waiting. */
void fl_loop_step(fl_loop *loop);

/* A descriptor that is readable whenever a step has I/O to handle. -1 if there are none left. */
int fl_loop_descriptor(fl_loop *loop);

/* Ends the wait. Safe in a signal handler and from another thread. */
void fl_loop_wake(fl_loop *loop);

/* Has `timer`, whose `fire` is set, fire after each wake-up. NULL for none. */
void fl_loop_on_wake(fl_loop *loop, fl_timer *timer);

/* For the rest of io. */

fl_clock *fl_loop_clock(const fl_loop *loop);

/* Has turns look for I/O no more often than this, so that each finds more. Steps always look. */
void fl_loop_gather(fl_loop *loop, double seconds);

enum { FL_READABLE = 1, FL_WRITABLE = 2 };

typedef struct fl_watch fl_watch;

/* It watches for nothing yet. NULL when out of memory. */
fl_watch *fl_watch_new(fl_loop *loop, int descriptor, void (*ready)(void *context, int events),
                       void *context);
void fl_watch_set(fl_watch *watch, int events);
void fl_watch_free(fl_watch *watch);

#endif
