/* Requests to one API server: with credentials, within the rate limit, and sent again after a 401
 * that new credentials may fix and after the delay that a Retry-After asks for. */
#ifndef FL_KUBE_SESSION_H
#define FL_KUBE_SESSION_H

#include "core/ports.h"

/* What the pointers name must outlive the session; the user agent is copied. */
typedef struct fl_session_options {
    fl_clock *clock;
    fl_log *log;
    fl_http *http;
    fl_spawner *spawner;
    const char *user_agent; /* NULL for finlua's own */
    double qps;             /* 0 for no limit; watches do not count */
    unsigned burst;
    fl_json *counts; /* of requests, by method and then by status; may be NULL */
} fl_session_options;

/* The longest reply, and the most of a watch that may wait unread. */
enum { FL_REPLY_LIMIT = 1 << 30 };

typedef struct fl_exchange {
    const char *method, *path; /* with its query */
    const char *accept, *content_type;
    const char *body; /* may be NULL */
    bool is_final;    /* a 429 is its answer, and says nothing of the server's load */
    double timeout;   /* 0 for the default */
    fl_priority priority;
    fl_allowance *allowance;
    fl_strainer *strainer;
} fl_exchange;

typedef struct fl_session fl_session;

/* Takes the profile over, also on failure. */
fl_session *fl_session_new(const fl_session_options *options, fl_json *profile, fl_error *err);
void fl_session_free(fl_session *session);

/* What the server's replies have said of its clock. It lasts as long as the session. */
const fl_sighting *fl_session_time(const fl_session *session);

/* `data` hears only of a reply with a 2xx status. */
fl_call *fl_session_send(fl_session *session, const fl_exchange *exchange, fl_http_handler handler);

#endif
