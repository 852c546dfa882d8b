#include "base/bucket.h"

#include <math.h>

double fl_bucket_wait(const fl_bucket *bucket, double now)
{
    const double wait =
        bucket->rate > 0 ? bucket->full_at - (bucket->burst - 1) / bucket->rate - now : 0;

    return wait > 1e-6 ? wait : 0; /* rounding must not leave a wait too short for any timer */
}

void fl_bucket_take(fl_bucket *bucket, double now)
{
    if (bucket->rate > 0)
        bucket->full_at = fmax(bucket->full_at, now) + 1 / bucket->rate;
}
