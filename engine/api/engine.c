#include "api/engine.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "bindings/open.h"
#include "object/names.h"

finlua_status finlua_engine_new(const finlua_options *options, finlua_engine **engine,
                                finlua_error *error)
{
    finlua_options own;
    fl_error err;

    if (!engine)
        return fl_api_misuse(error, "the place for the engine is NULL");
    *engine = NULL;
    if (!fl_api_read_options(&own, sizeof own, FL_SIZE_THROUGH(finlua_options, outcome_context),
                             options, &err))
        return fl_api_result(false, &err, error);
    if (!(own.script_cpu >= 0 && own.attempt_timeout >= 0 &&
          own.attempt_timeout <= FL_LONGEST_DELAY))
        return fl_api_misuse(error, "a limit is negative, or the timeout is above 30 days");

    finlua_engine *made = calloc(1, sizeof *made);
    if (!made)
        return fl_api_result(fl_no_memory(&err), &err, error);
    const bool ok =
        fl_runtime_open(&made->runtime, own.log, own.log_context, own.log_level, &err) &&
        ((made->namespaces = fl_json_new_array()) || fl_no_memory(&err));
    made->outcome = own.outcome;
    made->outcome_context = own.outcome_context;
    made->runtime.scripts.open_modules = fl_bindings_open_sandbox;
    made->runtime.scripts.limits =
        (fl_limits){.memory = own.script_memory ? own.script_memory : 64 << 20,
                    .cpu = own.script_cpu > 0 ? own.script_cpu : 5,
                    .timeout = own.attempt_timeout > 0 ? own.attempt_timeout : 60};
    fl_script_set_init(&made->scripts, &made->runtime.scripts);
    if (ok)
        *engine = made;
    else
        finlua_engine_free(made);
    return fl_api_result(ok, &err, error);
}

finlua_status finlua_engine_free(finlua_engine *engine)
{
    if (!engine || engine->busy)
        return engine ? FINLUA_ERR_MISUSE : FINLUA_OK;
    engine->busy = true; /* cancelling calls the host */
    fl_engine_halt(engine);
    free(engine->service.listen);
    free(engine->service.name);
    fl_script_set_free(&engine->scripts);
    fl_functions_close(&engine->runtime);
    fl_engine_forget_tallies(engine);
    fl_runtime_close(&engine->runtime);
    fl_json_free(engine->namespaces);
    free(engine);
    return FINLUA_OK;
}

bool fl_engine_admit(finlua_engine *engine, bool has_arguments, finlua_error *error)
{
    if (!engine || !has_arguments)
        fl_api_misuse(error, "a required argument is NULL");
    else if (engine->busy)
        fl_api_misuse(error, "an engine cannot be used from inside one of its callbacks");
    else if (engine->tried)
        fl_api_misuse(error, "an engine that has been tried can only be freed");
    else
        return engine->busy = true;
    return false;
}

finlua_status fl_engine_leave(finlua_engine *engine, bool ok, const fl_error *err,
                              finlua_error *error)
{
    engine->busy = false;
    return fl_api_result(ok, err, error);
}

finlua_status finlua_engine_allow_host(finlua_engine *engine, const char *pattern,
                                       finlua_error *error)
{
    fl_error err;

    if (!fl_engine_enter(engine, pattern, error))
        return FINLUA_ERR_MISUSE;
    return fl_engine_leave(engine, fl_outbound_allow(&engine->runtime.outbound, pattern, &err),
                           &err, error);
}

finlua_status finlua_engine_add_namespace(finlua_engine *engine, const char *name,
                                          finlua_error *error)
{
    fl_error err;

    if (!fl_engine_enter(engine, name, error))
        return FINLUA_ERR_MISUSE;
    const bool ok =
        (!engine->service.is_running ||
         fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is already running")) &&
        fl_check_namespace(name, &err) &&
        (fl_json_has_string(engine->namespaces, name) ||
         fl_json_append(engine->namespaces, fl_json_new_string(name)) || fl_no_memory(&err));
    return fl_engine_leave(engine, ok, &err, error);
}

finlua_status finlua_engine_load(finlua_engine *engine, const char *path, finlua_error *error)
{
    fl_error err;

    if (!fl_engine_enter(engine, path, error))
        return FINLUA_ERR_MISUSE;
    return fl_engine_leave(engine, fl_script_set_add(&engine->scripts, path, &err), &err, error);
}

finlua_status finlua_engine_load_text(finlua_engine *engine, const finlua_input *script,
                                      finlua_error *error)
{
    const finlua_input given = script ? *script : (finlua_input){0};
    fl_error err;

    if (!fl_engine_enter(engine, fl_text_given(given.name) && given.bytes, error))
        return FINLUA_ERR_MISUSE;
    return fl_engine_leave(
        engine, fl_script_set_put(&engine->scripts, given.name, given.bytes, given.length, &err),
        &err, error);
}

finlua_status finlua_engine_connect(finlua_engine *engine, const finlua_cluster *cluster,
                                    finlua_error *error)
{
    fl_error err;

    if (!fl_engine_enter(engine, true, error))
        return FINLUA_ERR_MISUSE;
    const bool ok = engine->runtime.scripts.services.store
                        ? fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is already connected")
                        : fl_runtime_connect(&engine->runtime, cluster, &err);
    return fl_engine_leave(engine, ok, &err, error);
}

fl_reconciler *fl_engine_start(finlua_engine *engine, fl_reconciler_options options, bool follow,
                               fl_error *err)
{
    fl_runtime *runtime = &engine->runtime;

    if (!fl_script_set_check(&engine->scripts, err))
        return NULL;
    options.clock = &runtime->clock;
    options.log = &runtime->log;
    options.store = runtime->scripts.services.store;
    options.namespaces = engine->namespaces;
    options.own_namespace = runtime->own_namespace;
    fl_reconciler *reconciler = fl_reconciler_new(&options);
    if (reconciler && fl_script_set_serve(&engine->scripts, reconciler, follow, err))
        return reconciler;
    fl_engine_finish(engine, reconciler);
    fl_error_no_memory(err);
    return NULL;
}

void fl_engine_finish(finlua_engine *engine, fl_reconciler *reconciler)
{
    fl_script_set_leave(&engine->scripts);
    fl_reconciler_free(reconciler);
}

void fl_engine_report(void *context, const fl_report *report)
{
    const finlua_engine *engine = context;
    fl_buf message = {0};

    if (!engine->outcome)
        return;
    fl_log_mask(&engine->runtime.log, &message, report->message, strlen(report->message));
    engine->outcome(engine->outcome_context,
                    &(finlua_outcome_record){.size = sizeof(finlua_outcome_record),
                                             .outcome = report->outcome,
                                             .attempts = report->attempts,
                                             .key = report->key,
                                             .uid = report->uid,
                                             .object = report->object,
                                             .message = fl_buf_text(&message)});
    fl_buf_free(&message);
}
