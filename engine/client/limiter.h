/* The order and pace of requests to one server, for --qps and --burst.
 *
 * A request takes its token when it is sent, so one that is cancelled while it waits costs nothing.
 * The priorities take turns, so a drain does not hold up the adding of keys. The Lease never waits.
 */
#ifndef FL_CLIENT_LIMITER_H
#define FL_CLIENT_LIMITER_H

#include "base/bucket.h"
#include "base/list.h"
#include "core/ports.h"

typedef struct fl_limiter {
    fl_clock *clock;
    fl_bucket bucket;
    double quiet_until; /* the server has asked for no requests before then */
    fl_link waiting[FL_PRIORITY_LEASE];
    unsigned next;    /* the priority whose turn it is */
    unsigned opening; /* lists and watches that have been sent and not answered */
    fl_timer timer;
} fl_limiter;

/* Embed one in a request, and set the first group of fields. */
typedef struct fl_waiter {
    fl_priority priority;
    bool is_free;                         /* it needs no token, as a watch does not */
    void (*go)(struct fl_waiter *waiter); /* called from the loop */

    fl_link link;
    bool is_opening;
} fl_waiter;

/* A `qps` of 0 is no limit. */
void fl_limiter_init(fl_limiter *limiter, fl_clock *clock, double qps, unsigned burst);

/* Whether the request may be sent now. If not, it is queued and its `go` is called later. */
bool fl_limiter_admit(fl_limiter *limiter, fl_waiter *waiter);

/* The request has been answered or cancelled. Calling it twice does no harm. */
void fl_limiter_leave(fl_limiter *limiter, fl_waiter *waiter);

#endif
