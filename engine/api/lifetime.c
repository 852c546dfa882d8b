/* Making an engine, giving it scripts and a cluster, and freeing it. */
#include <stdlib.h>

#include "api/host.h"
#include "api/mailbox.h"
#include "base/text.h"
#include "bindings/lua/open.h"
#include "daemon/settings.h"
#include "object/names.h"

finlua_status finlua_engine_new(const finlua_options *options, finlua_engine **engine,
                                finlua_error *error)
{
    finlua_options own;

    FL_REQUIRE(engine, "the place for the engine is NULL");
    *engine = NULL;
    if (!fl_api_read(finlua_options, &own, options, &err))
        return FL_RESULT(false);
    if (!(own.script_cpu >= 0 && own.attempt_timeout >= 0 &&
          own.attempt_timeout <= FL_LONGEST_DELAY))
        return fl_api_misuse(error, "a limit is negative, or the timeout is above 30 days");

    finlua_engine *made = calloc(1, sizeof *made);
    if (!made)
        return FL_RESULT(fl_no_memory(&err));
    const bool ok =
        fl_runtime_open(&made->runtime, own.log, own.log_context, own.log_level, &err) &&
        ((made->namespaces = fl_json_new_array()) || fl_no_memory(&err));
    made->outcome = own.outcome;
    made->outcome_context = own.outcome_context;
    made->runtime.scripts.open_modules = fl_bindings_open_sandbox;
    made->runtime.scripts.open_command = fl_bindings_open_command;
    made->runtime.scripts.limits =
        (fl_limits){.memory = own.script_memory ? own.script_memory : 64 << 20,
                    .cpu = own.script_cpu > 0 ? own.script_cpu : 5,
                    .timeout = own.attempt_timeout > 0 ? own.attempt_timeout : 60};
    fl_script_set_init(&made->scripts, &made->runtime.scripts);
    fl_submissions_open(made);
    made->follows_scripts = own.follow_scripts;
    if (ok)
        *engine = made;
    else
        finlua_engine_free(made);
    return FL_RESULT(ok);
}

finlua_status finlua_engine_free(finlua_engine *engine)
{
    if (!engine || engine->busy)
        return engine ? FINLUA_ERR_MISUSE : FINLUA_OK;
    engine->busy = true; /* cancelling calls the host */
    fl_submissions_close(engine);
    free(engine->service.listen);
    free(engine->service.name);
    free(engine->service.audit_path);
    free(engine->service.scripts_from);
    fl_script_set_clear(&engine->scripts);
    fl_functions_close(&engine->runtime);
    fl_brakes_free(&engine->brakes);
    fl_database_close(engine->database);
    fl_mailbox_close(engine->runtime.post);
    fl_runtime_close(&engine->runtime);
    fl_json_free(engine->namespaces);
    free(engine);
    return FINLUA_OK;
}

finlua_status finlua_engine_allow_host(finlua_engine *engine, const char *pattern,
                                       finlua_error *error)
{
    FL_ENTER(pattern);
    return FL_LEAVE(fl_outbound_allow(&engine->runtime.outbound, pattern, &err));
}

finlua_status finlua_engine_add_namespace(finlua_engine *engine, const char *name,
                                          finlua_error *error)
{
    FL_ENTER(name);
    const bool ok =
        (!engine->service.is_running ||
         fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is already running")) &&
        fl_check_namespace(name, &err) &&
        (fl_json_has_string(engine->namespaces, name) ||
         fl_json_append(engine->namespaces, fl_json_new_string(name)) || fl_no_memory(&err));
    return FL_LEAVE(ok);
}

finlua_status finlua_engine_set(finlua_engine *engine, const char *name, const char *value,
                                size_t size, bool secret, finlua_error *error)
{
    FL_ENTER(name && value);
    return FL_LEAVE(fl_engine_set(engine, name, value, size, secret, &err));
}

finlua_status finlua_engine_set_file(finlua_engine *engine, const char *name, const char *path,
                                     finlua_error *error)
{
    FL_ENTER(name && path);
    return FL_LEAVE(fl_engine_set_file(engine, name, path, &err));
}

finlua_status finlua_engine_load(finlua_engine *engine, const char *path, finlua_error *error)
{
    FL_ENTER(path);
    return FL_LEAVE(fl_script_set_add(&engine->scripts, path, &err));
}

finlua_status finlua_engine_load_text(finlua_engine *engine, const finlua_input *script,
                                      finlua_error *error)
{
    const finlua_input given = script ? *script : (finlua_input){0};

    FL_ENTER(fl_text_given(given.name) && given.bytes);
    return FL_LEAVE(
        fl_script_set_put(&engine->scripts, given.name, given.bytes, given.length, &err));
}

finlua_status finlua_engine_connect(finlua_engine *engine, const finlua_cluster *cluster,
                                    finlua_error *error)
{
    finlua_cluster own;

    FL_ENTER(true);
    const bool ok = engine->runtime.scripts.services.store
                        ? fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is already connected")
                        : fl_api_read(finlua_cluster, &own, cluster, &err) &&
                              fl_runtime_connect(&engine->runtime, &own, &err);
    return FL_LEAVE(ok);
}
