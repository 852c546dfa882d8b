/* What the public client and its informers share. */
#ifndef FL_API_CLIENT_H
#define FL_API_CLIENT_H

#include "api/api.h"
#include "api/runtime.h"
#include "core/client.h"

struct finlua_client {
    fl_runtime runtime;
    fl_link informers;
    char *last_status;
    bool busy; /* the loop is turning, so any caller is inside a callback */
};

/* Reads a caller's request of any release. The order has no body yet. */
bool fl_client_read_request(const finlua_client *client, const finlua_request *given, fl_verb verb,
                            finlua_request *request, fl_order *order, fl_error *err);

void fl_client_turn(finlua_client *client);
void fl_client_free_informers(finlua_client *client);

#endif
