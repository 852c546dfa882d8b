/* Serving a store: by steps, or in one blocking call. */
#include "api/engine.h"

static bool start(finlua_engine *engine, fl_error *err)
{
    if (!engine->runtime.scripts.services.store)
        return fl_fail(err, FINLUA_ERR_MISUSE, "the engine is not connected");
    if (engine->serving)
        return fl_fail(err, FINLUA_ERR_MISUSE, "the engine is already running");
    engine->draining = false;
    engine->serving = fl_engine_start(
        engine, (fl_reconciler_options){.report = fl_engine_report, .context = engine}, true, err);
    return engine->serving != NULL;
}

void fl_engine_heed_reload(finlua_engine *engine)
{
    if (atomic_exchange(&engine->reloads, 0))
        fl_script_set_reload(&engine->scripts);
}

/* Acts on the wishes of other threads, and says whether the engine still runs. */
static bool heed(finlua_engine *engine)
{
    fl_log *log = &engine->runtime.log;
    const unsigned running = fl_reconciler_running(engine->serving);

    if (!engine->stops) {
        fl_engine_heed_reload(engine);
        return true;
    }
    if (!engine->draining) {
        engine->draining = true;
        fl_script_set_leave(&engine->scripts);
        fl_reconciler_drain(engine->serving);
        if (running)
            fl_logf(log, FINLUA_INFO, FL_NO_SUBJECT,
                    "stopping once the work under way (%u) has finished", running);
    }
    if (running && engine->stops < 2)
        return true;
    fl_logf(log, FINLUA_INFO, FL_NO_SUBJECT, "stopped%s",
            running ? "; cancelled attempts keep their keys" : "");
    fl_engine_finish(engine, engine->serving);
    engine->serving = NULL;
    engine->stops = 0;
    return false;
}

finlua_status finlua_engine_run(finlua_engine *engine, finlua_error *error)
{
    fl_error err;

    if (!fl_engine_enter(engine, true, error))
        return FINLUA_ERR_MISUSE;
    const bool ok = start(engine, &err);
    while (ok && heed(engine))
        fl_loop_turn(engine->runtime.loop);
    return fl_engine_leave(engine, ok, &err, error);
}

finlua_status finlua_engine_start(finlua_engine *engine, int *descriptor, finlua_error *error)
{
    fl_error err;

    if (!fl_engine_enter(engine, descriptor, error))
        return FINLUA_ERR_MISUSE;
    const bool ok = ((*descriptor = fl_loop_descriptor(engine->runtime.loop)) >= 0 ||
                     fl_fail(&err, FINLUA_ERR_MEMORY, "out of descriptors")) &&
                    start(engine, &err);
    return fl_engine_leave(engine, ok, &err, error);
}

double finlua_engine_deadline(const finlua_engine *engine)
{
    if (!engine || !engine->serving)
        return -1;

    /* Another call that turned the loop may have taken the wake-up. */
    if (engine->draining ? engine->stops > 1 || !fl_reconciler_running(engine->serving)
                         : engine->stops || engine->reloads)
        return 0;
    return fl_clock_next(&engine->runtime.clock);
}

finlua_status finlua_engine_step(finlua_engine *engine, bool *running, finlua_error *error)
{
    fl_error err;

    if (!fl_engine_enter(engine, running, error))
        return FINLUA_ERR_MISUSE;
    const bool ok =
        engine->serving || fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is not running");
    if (ok)
        fl_loop_step(engine->runtime.loop);
    *running = ok && heed(engine);
    return fl_engine_leave(engine, ok, &err, error);
}

void finlua_engine_stop(finlua_engine *engine)
{
    if (!engine)
        return;
    engine->stops++;
    fl_loop_wake(engine->runtime.loop);
}

void finlua_engine_reload(finlua_engine *engine)
{
    if (!engine)
        return;
    engine->reloads = 1;
    fl_loop_wake(engine->runtime.loop);
}
