/* Asks the server whether we may do what a key needs. */
#ifndef FL_CLIENT_ACCESS_REVIEW_H
#define FL_CLIENT_ACCESS_REVIEW_H

#include "core/ports.h"

/* `uses` is a list as fl_uses_read gives it. `missing` names the rules that are lacking, and is ""
 * for none. What the server does not answer counts as allowed, since the request itself will tell.
 */
fl_call *fl_access_review(fl_clock *clock, fl_store *store, const fl_json *uses,
                          void (*done)(void *context, const char *missing), void *context);

#endif
