/* The event loop: a private libev loop that drives a clock's timers. */
#ifndef FL_IO_LOOP_H
#define FL_IO_LOOP_H

#include "base/clock.h"

typedef struct fl_loop fl_loop;

fl_loop *fl_loop_new(fl_clock *clock);
void fl_loop_free(fl_loop *loop);

/* Waits for something to happen and handles it. A virtual clock skips the wait. */
void fl_loop_turn(fl_loop *loop);

/* Ends the wait. Safe in a signal handler and from another thread. */
void fl_loop_wake(fl_loop *loop);

/* For the rest of io. */
struct ev_loop *fl_loop_ev(const fl_loop *loop);
fl_clock *fl_loop_clock(const fl_loop *loop);

#endif
