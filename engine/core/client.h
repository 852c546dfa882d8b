/* Requests by resource name, for scripts and hosts. */
#ifndef FL_CORE_CLIENT_H
#define FL_CORE_CLIENT_H

#include "core/ports.h"

typedef struct fl_order {
    const char *resource;
    fl_request request;            /* without its kind */
    const char *default_namespace; /* for a namespaced kind, if the request has none */
    const char *expected_kind;     /* of the object that the name was taken from */
    bool all;                      /* a collection may be deleted with no selector */
} fl_order;

/* Finds the resource, then sends the request. An object to be written gets the apiVersion and kind
 * it lacks. A request that cannot be right is refused before anything is sent. */
fl_call *fl_client_send(fl_clock *clock, fl_store *store, const fl_order *order,
                        fl_handler handler);

/* Whether the reply to a delete shows an object that is still there. */
bool fl_delete_is_pending(const fl_json *reply);

#endif
