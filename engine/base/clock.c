/* The timers form a pairing heap: `prev` is a first child's parent, or else its left sibling. */
#include "base/clock.h"

#include <math.h>
#include <stddef.h>
#include <time.h>

static double read_clock(clockid_t id)
{
    struct timespec now;

    clock_gettime(id, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double fl_monotonic(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

void fl_clock_init(fl_clock *clock)
{
    *clock = (fl_clock){.seed = (uint64_t)(read_clock(CLOCK_REALTIME) * 1e6) ^ (uintptr_t)clock};
}

void fl_clock_make_virtual(fl_clock *clock, uint64_t seed)
{
    clock->virtual_now = floor(fl_clock_now(clock));
    clock->virtual_epoch = floor(fl_clock_wall(clock)) - clock->virtual_now;
    clock->seed = seed;
    clock->is_virtual = true;
}

double fl_clock_now(const fl_clock *clock)
{
    return clock->is_virtual ? clock->virtual_now : fl_monotonic();
}

double fl_clock_wall(const fl_clock *clock)
{
    return clock->is_virtual ? clock->virtual_epoch + clock->virtual_now
                             : read_clock(CLOCK_REALTIME);
}

double fl_clock_next(const fl_clock *clock)
{
    return clock->first ? fmax(0, clock->first->due - fl_clock_now(clock)) : -1;
}

void fl_clock_skip(fl_clock *clock)
{
    if (clock->first)
        clock->virtual_now = fmax(clock->virtual_now, clock->first->due);
}

void fl_clock_fire(fl_clock *clock)
{
    const double now = fl_clock_now(clock);
    const uint64_t last = clock->started;

    for (fl_timer *timer; (timer = clock->first) && timer->due <= now && timer->order <= last;) {
        fl_timer_stop(clock, timer);
        timer->fire(timer);
    }
}

/* SplitMix64. */
uint64_t fl_clock_random(fl_clock *clock)
{
    uint64_t bits = clock->seed += 0x9E3779B97F4A7C15U;

    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBU;
    return bits ^ bits >> 31;
}

double fl_clock_chance(fl_clock *clock)
{
    return (double)(fl_clock_random(clock) >> 11) / 0x1p53;
}

double fl_backoff(double min, double max, unsigned failures, double chance)
{
    const double step = ldexp(min, failures > 64 ? 63 : (int)failures - 1);
    const double high = fmin(max, 1.25 * step), low = fmax(min, high / 1.25);

    return low + (high - low) * chance;
}

double fl_clock_backoff(fl_clock *clock, double min, double max, unsigned failures)
{
    return fl_backoff(min, max, failures, fl_clock_chance(clock));
}

static fl_timer *meld(fl_timer *a, fl_timer *b)
{
    if (!a || !b)
        return a ? a : b;
    const bool b_first = b->due < a->due || (b->due == a->due && b->order < a->order);
    fl_timer *parent = b_first ? b : a, *child = b_first ? a : b;

    child->prev = parent;
    child->next = parent->child;
    if (child->next)
        child->next->prev = child;
    parent->child = child;
    return parent;
}

/* Pairs the siblings from the left, then melds the pairs from the right. */
static fl_timer *meld_siblings(fl_timer *timer)
{
    fl_timer *pairs = NULL, *root = NULL;

    while (timer) {
        fl_timer *second = timer->next, *rest = second ? second->next : NULL;
        fl_timer *pair = meld(timer, second);

        pair->next = pairs;
        pairs = pair;
        timer = rest;
    }
    while (pairs) {
        fl_timer *rest = pairs->next;

        root = meld(root, pairs);
        pairs = rest;
    }
    return root;
}

void fl_timer_start(fl_clock *clock, fl_timer *timer, double delay, void (*fire)(fl_timer *timer))
{
    fl_timer_stop(clock, timer);
    *timer =
        (fl_timer){.due = fl_clock_now(clock) + delay, .order = ++clock->started, .fire = fire};
    clock->first = meld(clock->first, timer);
}

void fl_timer_stop(fl_clock *clock, fl_timer *timer)
{
    if (!timer->order)
        return;
    timer->order = 0;
    if (timer == clock->first) {
        clock->first = NULL;
    } else {
        *(timer->prev->child == timer ? &timer->prev->child : &timer->prev->next) = timer->next;
        if (timer->next)
            timer->next->prev = timer->prev;
    }
    clock->first = meld(clock->first, meld_siblings(timer->child));
}

bool fl_timer_is_running(const fl_timer *timer)
{
    return timer->order != 0;
}
