/* A token bucket: so many a second, after a burst. */
#ifndef FL_BASE_BUCKET_H
#define FL_BASE_BUCKET_H

#include "base/error.h"

/* Set `rate` and `burst`, and it starts full. A rate of 0 is no limit. */
typedef struct fl_bucket {
    double rate, burst;
    double full_at; /* when it will be full again; 0 fills it */
} fl_bucket;

/* Seconds until it has a token. */
double fl_bucket_wait(const fl_bucket *bucket, double now);

void fl_bucket_take(fl_bucket *bucket, double now);

#endif
