/* What a host gives an engine: its store, its functions and its objects. */
#ifndef FL_API_HOST_H
#define FL_API_HOST_H

#include "api/engine.h"

/* The store for finlua_engine_use_store. */
fl_store *fl_host_store(fl_runtime *runtime, const finlua_store *given, fl_error *err);
fl_store *fl_host_async_store(fl_runtime *runtime, const finlua_async_store *given, fl_error *err);

/* After the scripts are freed, and before the runtime is. */
void fl_functions_close(fl_runtime *runtime);

/* Before the mailbox is closed. The store frees the rest. NULL is fine. */
void fl_database_close(struct fl_database *database);

void fl_submissions_open(finlua_engine *engine);

/* Takes no more, and halts the engine, which ends them all. */
void fl_submissions_close(finlua_engine *engine);

#endif
