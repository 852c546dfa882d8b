/* Requests by resource name, for scripts and hosts. */
#ifndef FL_CLIENT_REQUEST_H
#define FL_CLIENT_REQUEST_H

#include "core/ports.h"

/* Finds the resource, then sends the request. An object to be written gets the apiVersion and kind
 * it lacks. A request that cannot be right is refused before anything is sent. */
fl_call *fl_client_send(fl_clock *clock, fl_store *store, const fl_request *request,
                        fl_handler handler);

/* Whether the reply to a delete shows an object that is still there. */
bool fl_delete_is_pending(const fl_json *reply);

#endif
