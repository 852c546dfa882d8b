/* What the engine's public functions share. */
#ifndef FL_API_ENGINE_H
#define FL_API_ENGINE_H

#include <stdatomic.h>

#include "api/api.h"
#include "api/runtime.h"
#include "script/set.h"

struct finlua_engine {
    fl_runtime runtime;
    fl_script_set scripts;
    fl_json *namespaces;
    atomic_int stops, reloads;
    bool busy;  /* inside a call, so any caller is inside a callback */
    bool tried; /* its store and clock are a trial's */
};

/* A public call that can log or run Lua stands between these two. */
bool fl_engine_enter(finlua_engine *engine, bool has_arguments, finlua_error *error);
finlua_status fl_engine_leave(finlua_engine *engine, bool ok, const fl_error *err,
                              finlua_error *error);

/* A reconciler that serves the engine's scripts. Of `options` it keeps what the engine lacks. */
fl_reconciler *fl_engine_start(finlua_engine *engine, fl_reconciler_options options, bool follow,
                               fl_error *err);
void fl_engine_finish(finlua_engine *engine, fl_reconciler *reconciler);

#endif
