#include "base/window.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

double fl_window_wait(const fl_window *window, fl_quota quota, size_t promised, double now)
{
    if (!quota.max || window->count + promised < quota.max)
        return 0;
    if (promised >= quota.max)
        return INFINITY;
    return fmax(0, window->times[window->count + promised - quota.max] + quota.per - now);
}

static void drop_before(fl_window *window, double time)
{
    size_t old = 0;

    while (old < window->count && window->times[old] <= time)
        old++;
    window->count -= old;
    if (old)
        memmove(window->times, window->times + old, window->count * sizeof *window->times);
}

bool fl_window_add(fl_window *window, fl_quota quota, double now)
{
    if (!quota.max)
        return true;
    if (window->count == window->capacity) {
        drop_before(window, now - quota.per);

        const size_t capacity = 2 * window->count + 16;
        double *times = realloc(window->times, capacity * sizeof *times);
        if (!times)
            return false;
        window->times = times;
        window->capacity = capacity;
    }
    window->times[window->count++] = now;
    return true;
}

void fl_window_free(fl_window *window)
{
    free(window->times);
    *window = (fl_window){0};
}
