/* Running an engine, by steps or in one blocking call. */
#include <malloc.h>
#include <string.h>

#include "api/engine.h"
#include "base/text.h"
#include "daemon/serve.h"
#include "object/names.h"
#include "object/selector.h"

enum { ONCE_SECONDS = 300, MOST_SHARDS = 1000, TRIM_SECONDS = 5 };

static bool check_scripts_from(const char *text, fl_error *err)
{
    fl_auto_selector *selector = fl_selector_parse(text, err);

    if (selector && !fl_selector_is_empty(selector))
        return true;
    if (selector)
        fl_error_set(err, FINLUA_ERR_INPUT, "an empty selector would take every ConfigMap");
    return fl_fail_in(err, "the selector for scripts");
}

static bool check_operation(const finlua_operation *o, fl_error *err)
{
    if (o->shard_count > MOST_SHARDS || (o->shard && o->shard >= o->shard_count))
        return fl_bad_input(err, "a shard is I/N, with I from 0 to N - 1 and N at most %d",
                            MOST_SHARDS);
    if (o->leader_elect && o->dry_run)
        return fl_bad_input(err, "a dry run writes no Lease");
    if (o->on_demand && (o->once || o->dry_run || o->leader_elect || o->shard_count > 1))
        return fl_bad_input(err, "an engine on demand works on all that it is given, so it has no "
                                 "shards, no election, no dry run and no end of its own");
    if (o->audit && o->dry_run)
        return fl_bad_input(err, "a dry run ends no cleanup, so it writes no audit");
    if (!(o->timeout >= 0) || (o->timeout > 0 && !o->once && !o->dry_run))
        return fl_bad_input(err, "a timeout is for a run that ends by itself, and is above 0");
    if (o->name && (strlen(o->name) > 40 || !fl_check_namespace(o->name, err)))
        return fl_bad_input(
            err, "the name must be 1 to 40 of a-z 0-9 -, with a letter or digit at both ends");
    return (!o->own_namespace || fl_check_namespace(o->own_namespace, err)) &&
           (!o->scripts_from || check_scripts_from(o->scripts_from, err));
}

finlua_status finlua_engine_operate(finlua_engine *engine, const finlua_operation *operation,
                                    finlua_error *error)
{
    finlua_operation own;

    FL_ENTER(operation);
    fl_service *service = &engine->service;
    const bool ok = (!service->is_running ||
                     fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is already running")) &&
                    fl_api_read(finlua_operation, &own, operation, &err) &&
                    check_operation(&own, &err) &&
                    ((fl_text_replace(&service->listen, own.listen) &&
                      fl_text_replace(&service->name, own.name) &&
                      fl_text_replace(&service->audit_path, own.audit) &&
                      fl_text_replace(&service->scripts_from, own.scripts_from) &&
                      (!own.own_namespace ||
                       fl_text_replace(&engine->runtime.own_namespace, own.own_namespace))) ||
                     fl_no_memory(&err));
    if (ok) {
        service->names_its_home = own.own_namespace;
        own.listen = own.audit = own.name = own.own_namespace = own.scripts_from = NULL;
        own.once = own.once || own.dry_run;
        own.timeout = own.timeout > 0 ? own.timeout : ONCE_SECONDS;
        service->how = own;
        engine->scripts.refuses_protects = own.on_demand || engine->database;
        engine->scripts.refuses_soft_delete = own.on_demand;
        engine->runtime.scripts.services.dry_run = own.dry_run;
    }
    return FL_LEAVE(ok);
}

/* By itself glibc keeps the pages of the largest burst, if anything lives above them. */
static void trim_heap(void)
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

finlua_status finlua_engine_run(finlua_engine *engine, finlua_error *error)
{
    FL_ENTER(true);
    if (!fl_engine_begin_run(engine, &err))
        return FL_LEAVE(false);
    for (double trimmed_at = engine->service.started_at; fl_engine_heed(engine);) {
        if (fl_clock_now(&engine->runtime.clock) - trimmed_at > TRIM_SECONDS) {
            trim_heap();
            trimmed_at = fl_clock_now(&engine->runtime.clock);
        }
        fl_loop_turn(engine->runtime.loop);
    }
    return fl_engine_leave(engine, !engine->service.verdict.status, &engine->service.verdict,
                           error);
}

finlua_status finlua_engine_start(finlua_engine *engine, int *descriptor, finlua_error *error)
{
    FL_ENTER(descriptor);
    const bool ok = ((*descriptor = fl_loop_descriptor(engine->runtime.loop)) >= 0 ||
                     fl_fail(&err, FINLUA_ERR_MEMORY, "out of descriptors")) &&
                    fl_engine_begin_run(engine, &err);
    return FL_LEAVE(ok);
}

double finlua_engine_deadline(const finlua_engine *engine)
{
    return engine && engine->service.is_running ? fl_clock_next(&engine->runtime.clock) : -1;
}

finlua_status finlua_engine_step(finlua_engine *engine, bool *running, finlua_error *error)
{
    FL_ENTER(running);
    if (!(*running = engine->service.is_running))
        return FL_LEAVE(fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is not running"));
    fl_loop_step(engine->runtime.loop);
    *running = fl_engine_heed(engine);
    return fl_engine_leave(engine, *running || !engine->service.verdict.status,
                           &engine->service.verdict, error);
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
