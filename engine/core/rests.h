/* The services that have asked a key to leave them alone for a while, by Retry-After. */
#ifndef FL_CORE_RESTS_H
#define FL_CORE_RESTS_H

#include "base/json.h"

/* A zeroed one is empty. `who` names a key and an origin. Times are by fl_clock_now. */
typedef struct fl_rests {
    fl_json *by_who; /* {until, status} */
} fl_rests;

/* Without memory for it, there is no rest. */
void fl_rests_begin(fl_rests *rests, const char *who, int status, double now, double seconds);

/* The seconds that are left, or 0. `status` gets that of the reply which asked for them. */
double fl_rests_left(const fl_rests *rests, const char *who, double now, int *status);

/* It is then empty, and may be used again. */
void fl_rests_free(fl_rests *rests);

#endif
