/* The HTTP port as scripts get it: it keeps to the allowed hosts, and follows the redirects that
 * are safe to follow.
 *
 * 307 and 308 keep their method. 301, 302 and 303 are followed for GET and HEAD only, since a
 * DELETE that ends as a GET of a login page would look like success. Only those two go on to
 * another origin, never from https to http, and without the client certificate and the caller's
 * headers. A redirect that is not followed is the reply.
 */
#ifndef FL_IO_OUTBOUND_H
#define FL_IO_OUTBOUND_H

#include "core/ports.h"

typedef struct fl_outbound {
    fl_http http; /* it has no `free` */
    fl_http *inner;
    fl_clock *clock;
    fl_json *allowed; /* HOST, HOST:PORT or *.DOMAIN; NULL allows all */
} fl_outbound;

void fl_outbound_init(fl_outbound *outbound, fl_clock *clock, fl_http *inner);
bool fl_outbound_allow(fl_outbound *outbound, const char *pattern, fl_error *err);

/* Whether both are allowed. `proxy` may be NULL. */
bool fl_outbound_check(const fl_outbound *outbound, const char *url, const char *proxy,
                       fl_error *err);
void fl_outbound_free(fl_outbound *outbound);

#endif
