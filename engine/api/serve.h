/* Serving a store, by steps or in one blocking call. A running engine has a reconciler unless it
 * stands by for a Lease. */
#ifndef FL_API_SERVE_H
#define FL_API_SERVE_H

#include "api/engine.h"

/* Reloads the scripts, if that was asked for. */
void fl_engine_heed_reload(finlua_engine *engine);

/* Cancels the work of an engine that no longer leads. */
void fl_engine_heed_lost_lease(finlua_engine *engine);

/* Ends a run at once. */
void fl_engine_halt(finlua_engine *engine);

#endif
