#include "core/rests.h"

static double left_of(const fl_json *rest, double now)
{
    double until = now;

    fl_json_to_double(fl_json_get(rest, "until"), &until);
    return until > now ? until - now : 0;
}

void fl_rests_begin(fl_rests *rests, const char *who, int status, double now, double seconds)
{
    fl_json_each (rest, rests->by_who)
        if (left_of(rest, now) == 0)
            fl_json_free(fl_json_detach(rests->by_who, rest));
    if (seconds <= left_of(fl_json_get(rests->by_who, who), now))
        return;
    if (!rests->by_who)
        rests->by_who = fl_json_new_object();

    fl_json *rest = fl_json_ensure(rests->by_who, who, FL_JSON_OBJECT);
    if (fl_json_set(rest, "status", fl_json_new_int(status)))
        fl_json_set(rest, "until", fl_json_new_double(now + seconds));
}

double fl_rests_left(const fl_rests *rests, const char *who, double now, int *status)
{
    const fl_json *rest = fl_json_get(rests->by_who, who);

    *status = (int)fl_json_get_int(rest, "status");
    return left_of(rest, now);
}

void fl_rests_free(fl_rests *rests)
{
    fl_json_free(rests->by_who);
    rests->by_who = NULL;
}
