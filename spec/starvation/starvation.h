/* Fails each allocation in turn, in a whole engine: all but libcurl, libev and libyaml. */
#ifndef FL_SPEC_STARVATION_H
#define FL_SPEC_STARVATION_H

#include "base/list.h"
#include "core/ports.h"

/* allocator.c. The linker sends the library's malloc and its kin through it. */

typedef struct ration {
    bool is_on;   /* off while the test itself allocates */
    long made;    /* requests while it was on */
    long first;   /* the first of them that fails, from 1 */
    long refused; /* how many fail in a row */
    long live;    /* blocks, the test's own too */
} ration;

extern ration the_ration;
void ration_init(void);

/* server.c: an API server with one Service, and the service that the script calls. */

typedef struct server {
    fl_http http;
    fl_clock *clock;
    fl_store *store;
    const fl_kind *kind;
    fl_link exchanges;
    fl_json *object; /* its last state */
    bool is_gone;
    unsigned refused_calls, accepted_calls;
} server;

void server_open(server *s, fl_clock *clock);
void server_delete(server *s);

#endif
