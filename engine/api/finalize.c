/* finlua_engine_finalize. */
#include "api/serve.h"
#include "object/meta.h"
#include "reconcile/direct.h"
#include "store/memory.h"

typedef struct call {
    fl_direct direct;
    finlua_engine *engine;
    fl_store *kinds; /* knows the built-in ones, and guesses at the object's */
} call;

static bool names_kind(fl_direct *direct, const char *resource)
{
    const fl_kind *kind = fl_memory_find(FL_OWNER(direct, call, direct)->kinds, resource);

    return kind && fl_kind_same_resource(kind, direct->kind);
}

static bool turn(fl_direct *direct)
{
    finlua_engine *engine = FL_OWNER(direct, call, direct)->engine;

    if (engine->stops)
        return false;
    fl_loop_turn(engine->runtime.loop);
    fl_engine_heed_lost_lease(engine);
    return true;
}

static bool take_turns(finlua_engine *engine, fl_pass *pass, bool *was_stopped, fl_error *err)
{
    call c = {.direct = {.with = fl_engine_options(engine),
                         .serving = &engine->serving,
                         .keys = fl_script_set_keys(&engine->scripts),
                         .tallies = &engine->tallies,
                         .names_kind = names_kind,
                         .turn = turn},
              .engine = engine,
              .kinds = fl_memory_new(&engine->runtime.clock)};
    const bool ok =
        ((c.kinds && (pass->keys = fl_script_set_list(&engine->scripts))) || fl_no_memory(err)) &&
        (c.direct.kind = fl_memory_guess(c.kinds, pass->object, err));

    if (ok)
        fl_direct_run(&c.direct, pass);
    if (c.kinds)
        c.kinds->free(c.kinds);
    *was_stopped = c.direct.was_stopped;
    return ok;
}

finlua_status finlua_engine_finalize(finlua_engine *engine, const char *json, size_t length,
                                     finlua_result **result, finlua_error *error)
{
    fl_error err;

    if (result)
        *result = NULL;
    if (!fl_engine_enter(engine, json && result, error))
        return FINLUA_ERR_MISUSE;
    if (!engine->service.is_running)
        engine->stops = 0;
    if (!engine->service.is_ending)
        fl_engine_heed_reload(engine);
    if (!fl_script_set_check(&engine->scripts, &err)) {
        err.status = FINLUA_ERR_INPUT; /* there is no result */
        return fl_engine_leave(engine, false, &err, error);
    }

    fl_json *object = fl_object_parse(json, length, &err);
    bool was_stopped = false;
    fl_pass pass;
    fl_pass_begin(&pass, &(fl_registry){0}, object);
    const bool ok = object && take_turns(engine, &pass, &was_stopped, &err) &&
                    fl_result_conclude(&pass, result, &err);
    if (*result && was_stopped)
        err.status = FINLUA_ERR_STOPPED;
    fl_pass_free(&pass);
    if (!engine->service.is_running)
        engine->stops = 0;
    return fl_engine_leave(engine, ok, &err, error);
}
