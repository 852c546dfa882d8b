/* Serving a store. A running engine has a reconciler unless it
 * stands by for a Lease. */
#ifndef FL_DAEMON_SERVE_H
#define FL_DAEMON_SERVE_H

#include "daemon/engine.h"

bool fl_engine_begin_run(finlua_engine *engine, fl_error *err);

/* Acts on what the last turn and other threads have brought, and says whether the engine still
 * runs. */
bool fl_engine_heed(finlua_engine *engine);

/* Reloads the scripts, if that was asked for. */
void fl_engine_heed_reload(finlua_engine *engine);

/* Cancels the work of an engine that no longer leads. */
void fl_engine_heed_lost_lease(finlua_engine *engine);

/* For a command's `sweeper`. On a cluster, the engine serves until it is halted; offline, it serves
 * already. */
fl_reconciler *fl_engine_sweeper(const fl_services *services, fl_error *err);

/* Ends a run at once. */
void fl_engine_halt(finlua_engine *engine);

/* Does nothing if it has none, or that is open. */
bool fl_engine_open_audit(finlua_engine *engine, fl_error *err);

#endif
