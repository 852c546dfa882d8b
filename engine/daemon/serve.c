#include "daemon/serve.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/announce.h"
#include "daemon/configmaps.h"
#include "daemon/guard.h"
#include "daemon/inventories.h"
#include "daemon/metrics.h"
#include "daemon/settings.h"
#include "reconcile/report/stats.h"
#include "reconcile/task/call.h"

#define LOOK_SECONDS 0.25
#define QUIET_SECONDS 0.5 /* for the events that the last writes have caused */

static bool take_lease(finlua_engine *engine, fl_error *err)
{
    fl_runtime *runtime = &engine->runtime;
    const finlua_operation *how = &engine->service.how;
    char hostname[256] = "", identity[sizeof hostname + 32];
    fl_auto_buf name = {0};

    gethostname(hostname, sizeof hostname - 1);
    snprintf(identity, sizeof identity, "%s_%016" PRIx64, hostname,
             fl_clock_random(&runtime->clock));
    fl_engine_write_name(engine, &name);
    if (how->shard_count > 1)
        fl_buf_printf(&name, "-%zu-of-%zu", how->shard, how->shard_count);
    if (!how->leader_elect)
        fl_buf_puts(&name, "-unelected");
    if (!name.failed && (engine->service.announcer = fl_announcer_new(engine)))
        engine->service.election =
            fl_election_new(&(fl_election_options){.clock = &runtime->clock,
                                                   .log = &runtime->log,
                                                   .store = runtime->scripts.services.store,
                                                   .namespace = fl_engine_lease_home(engine),
                                                   .name = name.data,
                                                   .identity = identity,
                                                   .describe = fl_announcer_describe,
                                                   .context = engine->service.announcer,
                                                   .only_announces = !how->leader_elect});
    return engine->service.election || fl_no_memory(err);
}

static bool take_up_work(finlua_engine *engine, fl_error *err)
{
    const finlua_operation *how = &engine->service.how;
    fl_reconciler_options options = fl_engine_options(engine);

    options.shard = (unsigned)how->shard;
    options.shard_count = (unsigned)how->shard_count;
    options.duty = how->dry_run ? FL_REHEARSES : how->on_demand ? FL_ON_DEMAND : FL_WATCHES;
    options.most_runs = how->dry_run;
    options.home = options.store && options.store->is_remote ? fl_engine_lease_home(engine) : NULL;
    options.name = how->dry_run ? NULL : engine->service.name_at_start;
    options.runs_once = how->once;
    options.is_elected = how->leader_elect;
    options.records_home = fl_engine_records_home(engine);
    options.started_at = engine->service.started_at;
    options.took_over_at = fl_clock_now(options.clock);
    if (how->leader_elect && *engine->service.predecessor_version)
        options.predecessor_version = engine->service.predecessor_version;
    return (engine->serving = fl_script_set_serve(&engine->scripts, options, !how->dry_run, err));
}

bool fl_engine_open_audit(finlua_engine *engine, fl_error *err)
{
    fl_service *service = &engine->service;

    return !service->audit_path || service->audit ||
           (service->audit =
                fl_appender_new(service->audit_path, STDOUT_FILENO, &engine->runtime.log, err));
}

fl_reconciler *fl_engine_sweeper(const fl_services *services, fl_error *err)
{
    finlua_engine *engine = FL_OWNER(services, finlua_engine, runtime.scripts.services);

    if (!services->store->is_remote)
        return engine->scripts.reconciler;
    if (!fl_engine_open_audit(engine, err))
        return NULL;
    fl_reconciler_options options = fl_engine_options(engine);
    options.duty = FL_ON_DEMAND;
    options.home = engine->service.names_its_home ? engine->runtime.own_namespace : "";
    return engine->serving = fl_script_set_serve(&engine->scripts, options, false, err);
}

/* The reconciler stays, since a host's calls go on. */
static void drop_work(finlua_engine *engine)
{
    fl_inventories_free(engine->service.inventories);
    engine->service.inventories = NULL;
    engine->serving = NULL;
    if (engine->scripts.reconciler)
        fl_engine_reconciler(engine, &(fl_error){0});
}

static bool stop_calls(finlua_engine *engine, bool cancels)
{
    engine->heed_inbox(engine);
    return engine->scripts.reconciler && fl_host_calls_stop(engine->scripts.reconciler, cancels);
}

void fl_engine_halt(finlua_engine *engine)
{
    fl_service *service = &engine->service;

    service->is_ending = true;
    stop_calls(engine, true);
    drop_work(engine);
    fl_configmaps_free(service->configmaps);
    service->configmaps = NULL;
    fl_guard_free(service->guard);
    service->guard = NULL;
    fl_text_replace(&service->name_at_start, NULL);
    fl_election_free(service->election);
    fl_announcer_free(service->announcer);
    service->announcer = NULL;
    fl_listener_free(service->listener);
    fl_appender_free(service->audit);
    service->audit = NULL;
    drop_work(engine); /* again, so that the reconciler forgets the audit */
    fl_timer_stop(&engine->runtime.clock, &service->timer);
    service->election = NULL;
    service->listener = NULL;
    service->is_running = service->is_ending = engine->scripts.paces_loads = false;
    engine->runtime.scripts.services.home = NULL;
    engine->stops = 0;
}

static void look(fl_timer *timer)
{
    finlua_engine *engine = FL_OWNER(timer, finlua_engine, service.timer);

    fl_appender_check(engine->service.audit);
    fl_configmaps_report(engine->service.configmaps);
    fl_announcer_search(engine->service.announcer);
    fl_inventories_follow(&engine->service.inventories, engine);
    fl_guard_follow(&engine->service.guard, engine);
    if (fl_engine_reread_settings(engine, false))
        engine->reloads = 1;
    fl_timer_start(&engine->runtime.clock, timer, LOOK_SECONDS, look);
}

/* A host names a namespace for its Leases, and does not expect that to cost it any keys. */
static void tell_of_own_namespace(finlua_engine *engine)
{
    const char *own = engine->runtime.own_namespace;
    const bool is_default = fl_text_equal(own, "default");

    if (fl_text_given(own) && !fl_json_first(engine->namespaces) &&
        (is_default || engine->service.how.on_demand))
        fl_logf(&engine->runtime.log, is_default ? FINLUA_WARN : FINLUA_INFO, FL_NO_SUBJECT,
                "%s is the engine's own namespace, so objects there get a key only if its script's "
                "namespaces option names it",
                own);
}

bool fl_engine_begin_run(finlua_engine *engine, fl_error *err)
{
    fl_runtime *runtime = &engine->runtime;
    fl_service *service = &engine->service;

    if (!runtime->scripts.services.store && (!service->how.on_demand || service->scripts_from))
        return fl_fail(err, FINLUA_ERR_MISUSE, "the engine is not connected");
    if (service->is_running)
        return fl_fail(err, FINLUA_ERR_MISUSE, "the engine is already running");
    if (service->how.dry_run && engine->has_host_store)
        return fl_fail(err, FINLUA_ERR_MISUSE,
                       "a dry run is for a cluster, and not the host's store");
    const fl_store *store = runtime->scripts.services.store;
    const bool has_lease =
        service->how.leader_elect || (store && store->is_remote && !service->how.dry_run);
    fl_buf name = {0};

    fl_engine_write_name(engine, &name);
    runtime->scripts.services.home = fl_engine_records_home(engine);
    engine->scripts.refuses_soft_delete = service->how.on_demand || !fl_engine_records_home(engine);
    service->is_running = engine->scripts.paces_loads = true;
    service->started_at = service->busy_at = fl_clock_now(&runtime->clock);
    if (!((service->name_at_start = fl_buf_take(&name)) || fl_no_memory(err)) ||
        (service->scripts_from &&
         !((service->configmaps =
                fl_configmaps_new(engine, fl_engine_lease_home(engine), service->scripts_from)) ||
           fl_no_memory(err))) ||
        !fl_script_set_check(&engine->scripts, err) || !fl_engine_open_audit(engine, err) ||
        (service->listen &&
         !(service->listener =
               fl_listener_new(runtime->loop, service->listen, fl_engine_answer, engine, err))) ||
        (has_lease && !take_lease(engine, err)) ||
        !(service->how.leader_elect ? fl_engine_reconciler(engine, err) != NULL
                                    : take_up_work(engine, err))) {
        fl_engine_halt(engine);
        return false;
    }
    if (service->listener)
        fl_logf(&runtime->log, FINLUA_INFO, FL_NO_SUBJECT, "listening on port %d",
                fl_listener_port(service->listener));
    tell_of_own_namespace(engine);
    service->verdict.status = FINLUA_OK;
    fl_timer_start(&runtime->clock, &service->timer, LOOK_SECONDS, look);
    return true;
}

void fl_engine_heed_reload(finlua_engine *engine)
{
    if (!atomic_exchange(&engine->reloads, 0))
        return;
    fl_engine_reread_settings(engine, true);
    fl_script_set_reload(&engine->scripts);
}

static bool leads(const finlua_engine *engine)
{
    return !engine->service.how.leader_elect || !engine->service.election ||
           fl_election_leads(engine->service.election);
}

void fl_engine_heed_lost_lease(finlua_engine *engine)
{
    if (engine->serving && !leads(engine))
        drop_work(engine);
}

/* False if the work cannot be taken up. */
static bool heed_election(finlua_engine *engine)
{
    fl_engine_heed_lost_lease(engine);
    if (!leads(engine) || engine->serving || engine->service.is_ending)
        return true;
    return take_up_work(engine, &engine->service.verdict);
}

static bool has_run_once(finlua_engine *engine)
{
    fl_service *service = &engine->service;
    const double now = fl_clock_now(&engine->runtime.clock);
    const fl_stats stats =
        engine->serving ? fl_reconciler_stats(engine->serving, NULL) : (fl_stats){.is_busy = true};

    if (stats.is_busy || stats.starting > stats.denied ||
        fl_configmaps_are_busy(service->configmaps) ||
        fl_script_set_is_loading(&engine->scripts, ""))
        service->busy_at = now;
    if (now - service->started_at >= service->how.timeout)
        engine->stops = 2;
    return now - service->busy_at >= QUIET_SECONDS;
}

static void count_held(void *context, const fl_key_stats *stats)
{
    finlua_engine *engine = context;
    fl_error *verdict = &engine->service.verdict;

    if (stats->counts->faults)
        fl_error_set(verdict, FINLUA_ERR_SCRIPT, "the script of %s failed", stats->key);
    if (engine->service.how.dry_run)
        fl_logf(&engine->runtime.log, FINLUA_INFO, (fl_subject){.key = stats->key},
                "dry run: %" PRIu64 " objects would get the key, and %zu wait for its cleanup",
                stats->counts->added, stats->held);
    else if (stats->held)
        fl_error_set(verdict, FINLUA_ERR_SCRIPT, "%s still holds %zu object%s", stats->key,
                     stats->held, stats->held == 1 ? "" : "s");
}

static void name_unwatched(void *engine, const char *key, const char *resource, bool is_up)
{
    if (!is_up)
        fl_error_set(&((finlua_engine *)engine)->service.verdict, FINLUA_ERR_SCRIPT,
                     "%s could not find or watch %s", key, resource);
}

static void name_rival(void *engine, const char *key, const char *rival, bool goes_first)
{
    if (goes_first)
        fl_error_set(&((finlua_engine *)engine)->service.verdict, FINLUA_ERR_SCRIPT,
                     "it stands by for %s, which the engine %s has", key, rival);
}

static void judge_once(finlua_engine *engine)
{
    fl_error *verdict = &engine->service.verdict;

    if (!engine->serving) {
        fl_error_set(verdict, FINLUA_ERR_SCRIPT,
                     "it does not hold the Lease, so its work is not done");
        return;
    }
    const fl_stats stats = fl_reconciler_stats(
        engine->serving,
        &(fl_stats_visitor){
            .key = count_held, .watch = name_unwatched, .rival = name_rival, .context = engine});
    if (!verdict->status && (stats.adding || stats.denied))
        fl_error_set(verdict, FINLUA_ERR_SCRIPT, "some objects did not get their keys");
    if (!fl_configmaps_are_read(engine->service.configmaps))
        fl_error_set(verdict, FINLUA_ERR_SCRIPT, "the ConfigMaps of scripts could not be read");
    else if (!verdict->status && fl_script_set_problem(&engine->scripts, FL_CONFIGMAP))
        fl_error_set(verdict, FINLUA_ERR_SCRIPT, "a script of a ConfigMap does not load");
}

bool fl_engine_heed(finlua_engine *engine)
{
    fl_service *service = &engine->service;
    fl_log *log = &engine->runtime.log;
    const bool can_go_on = heed_election(engine);

    if (!service->is_ending && can_go_on && !(service->how.once && has_run_once(engine)) &&
        !engine->stops) {
        fl_engine_heed_reload(engine);
        fl_announcer_follow(service->announcer);
        engine->heed_inbox(engine);
        return true;
    }
    const unsigned running =
        (engine->serving ? fl_reconciler_drain(engine->serving) : 0) + stop_calls(engine, false);
    if (!service->is_ending && engine->serving) {
        fl_script_set_stop_following(&engine->scripts);
        if (running && engine->stops < 2)
            fl_logf(log, FINLUA_INFO, FL_NO_SUBJECT,
                    "stopping once the work under way (%u) has finished", running);
    }
    const bool was_ending = service->is_ending;
    service->is_ending = true;
    if (running && engine->stops < 2)
        return true;
    if (engine->serving || !was_ending) {
        if (service->how.once && can_go_on)
            judge_once(engine);
        fl_logf(log, FINLUA_INFO, FL_NO_SUBJECT, "stopped%s",
                running ? "; cancelled attempts keep their keys" : "");
        drop_work(engine);
    }
    if (service->election && !fl_election_resign(service->election))
        return true;
    fl_engine_halt(engine);
    return false;
}
