/* A sliding window: at most so many events within any stretch of so many seconds. */
#ifndef FL_BASE_WINDOW_H
#define FL_BASE_WINDOW_H

#include <stdbool.h>
#include <stddef.h>

/* A `max` of 0 is no limit. */
typedef struct fl_quota {
    size_t max;
    double per;
} fl_quota;

/* When the recent events were, oldest first. A zeroed one is empty. */
typedef struct fl_window {
    double *times;
    size_t count, capacity;
} fl_window;

/* Seconds until one more event fits beside `promised` that are about to come. INFINITY if those
 * fill the quota by themselves. */
double fl_window_wait(const fl_window *window, fl_quota quota, size_t promised, double now);

/* False when out of memory. */
bool fl_window_add(fl_window *window, fl_quota quota, double now);

void fl_window_free(fl_window *window);

#endif
