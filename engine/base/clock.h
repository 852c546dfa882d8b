/* Time, timers and chance. Everything that happens later in the engine happens from a timer here,
 * so a virtual clock with a seed makes a run instant and repeatable. */
#ifndef FL_BASE_CLOCK_H
#define FL_BASE_CLOCK_H

#include <stdbool.h>
#include <stdint.h>

/* Embed one in its owner. A zeroed timer is stopped. Starting one never allocates. */
typedef struct fl_timer {
    struct fl_timer *child, *next, *prev;
    double due;
    uint64_t order; /* breaks ties, first started first; 0 while stopped */
    void (*fire)(struct fl_timer *timer);
} fl_timer;

typedef struct fl_clock {
    fl_timer *first;
    uint64_t started, seed;
    bool is_virtual;
    double virtual_now, virtual_epoch;
} fl_clock;

/* Real seconds from some fixed point, whatever any clock says. */
double fl_monotonic(void);

void fl_clock_init(fl_clock *clock);

/* From now on time moves only by fl_clock_skip, and chance follows the seed. */
void fl_clock_make_virtual(fl_clock *clock, uint64_t seed);

/* Seconds for measuring intervals, and seconds since 1970. */
double fl_clock_now(const fl_clock *clock);
double fl_clock_wall(const fl_clock *clock);

/* Seconds until the next timer: 0 if it is due, negative if there is none. */
double fl_clock_next(const fl_clock *clock);

/* Moves a virtual clock on to its next timer. */
void fl_clock_skip(fl_clock *clock);

/* Fires the timers that are due. Those they start wait for the next call. */
void fl_clock_fire(fl_clock *clock);

/* Not for secrets. */
uint64_t fl_clock_random(fl_clock *clock);

/* From 0 up to, and not including, 1. */
double fl_clock_chance(fl_clock *clock);

/* The delay after the given number of failures in a row, from 1: it doubles from `min` to `max`,
 * with jitter that stays between the two. */
double fl_backoff(double min, double max, unsigned failures, double chance);
double fl_clock_backoff(fl_clock *clock, double min, double max, unsigned failures);

/* Restarts a running timer. */
void fl_timer_start(fl_clock *clock, fl_timer *timer, double delay, void (*fire)(fl_timer *timer));
void fl_timer_stop(fl_clock *clock, fl_timer *timer);
bool fl_timer_is_running(const fl_timer *timer);

#endif
