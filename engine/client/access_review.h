/* Asks the server whether we may do what a key needs. */
#ifndef FL_CLIENT_ACCESS_REVIEW_H
#define FL_CLIENT_ACCESS_REVIEW_H

#include "core/ports.h"

/* `missing` names the rules that are lacking, and is "" for none. `denied` lists the namespaces in
 * which they are, with "" for the whole cluster. */
typedef void (*fl_reviewed_fn)(void *context, const char *missing, const fl_json *denied);

/* `uses` is a list as fl_uses_read gives it. What the server does not answer counts as allowed,
 * since the request itself will tell. */
fl_call *fl_access_review(fl_clock *clock, fl_store *store, const fl_json *uses,
                          fl_reviewed_fn done, void *context);

#endif
