/* finlua_engine_try: the real reconciler, on the in-memory store. */
#include "api/manifests.h"
#include "api/record.h"
#include "api/replies.h"
#include "api/trace.h"
#include "store/memory.h"

enum { DEFAULT_ATTEMPTS = 10, MOST_ATTEMPTS = 1000000 };

typedef struct seeding {
    fl_record *record;
    size_t subjects; /* still to come */
} seeding;

static bool on_seeded(void *context, const fl_json *object, const fl_kind *kind, fl_error *err)
{
    seeding *s = context;
    const bool is_subject = s->subjects > 0;

    s->subjects -= is_subject;
    return fl_record_add(s->record, object, kind, is_subject, err);
}

static bool load_objects(fl_record *record, fl_store *store, const finlua_trial *trial,
                         fl_error *err)
{
    fl_log *log = &record->engine->runtime.log;
    fl_json *found = fl_json_new_array();
    bool ok = (found || fl_no_memory(err)) &&
              fl_manifests_read(found, trial->objects, trial->object_count, log, err);
    const size_t subjects = fl_json_count(found);

    if (ok && !subjects)
        ok = fl_bad_input(err, "%s holds no objects", trial->objects->name);
    ok = ok && fl_manifests_read(found, trial->others, trial->other_count, log, err) &&
         fl_manifests_seed(store, found, on_seeded, &(seeding){record, subjects}, err);
    fl_json_free(found);
    return ok;
}

/* Until nothing is due now and nothing waits for later. */
static void settle(finlua_engine *engine, const fl_reconciler *reconciler)
{
    const fl_clock *clock = &engine->runtime.clock;

    while (!engine->stops && (fl_clock_next(clock) == 0 || !fl_reconciler_is_idle(reconciler)) &&
           (!clock->is_virtual || fl_clock_next(clock) >= 0))
        fl_loop_turn(engine->runtime.loop);
}

static void on_deleted(void *context, const fl_error *err, fl_json *body)
{
    fl_record *record = context;

    fl_json_free(body);
    if (err && err->status == FINLUA_ERR_MEMORY)
        record->out_of_memory = true;
}

static void delete_subjects(fl_record *record, fl_store *store)
{
    fl_list_each (at, &record->cases) {
        const fl_case *c = FL_OWNER(at, fl_case, link);
        fl_json *object =
            fl_json_copy(fl_json_get(c->object, "metadata")); /* the delete replaces it */
        const fl_request request = {
            .verb = FL_DELETE,
            .kind = c->kind,
            .namespace = c->kind->namespaced ? fl_json_get_string(object, "namespace") : NULL,
            .name = fl_json_get_string(object, "name")};

        if (!object ||
            (c->is_subject && !c->gone &&
             !store->send(store, &request, (fl_handler){.done = on_deleted, .context = record})))
            record->out_of_memory = true;
        fl_json_free(object);
    }
    fl_clock_fire(&record->engine->runtime.clock);
}

static bool run_trial(fl_record *record, const finlua_trial *trial, char **report, fl_error *err)
{
    finlua_engine *engine = record->engine;
    fl_store *store = engine->runtime.scripts.services.store;
    const fl_reconciler_options options = {.most_runs = trial->attempts ? (unsigned)trial->attempts
                                                                        : DEFAULT_ATTEMPTS,
                                           .report = fl_record_outcome,
                                           .context = record};
    fl_reconciler *reconciler = fl_engine_start(engine, options, false, err);
    size_t held = 0;

    if (!reconciler)
        return false;
    fl_memory_observe(store, fl_record_change, record);
    settle(engine, reconciler);
    delete_subjects(record, store);
    settle(engine, reconciler);
    fl_memory_observe(store, NULL, NULL);

    /* Among many scripts, some are for custom kinds that these files do not have. */
    const char *unknown = record->outcomes ? NULL : fl_reconciler_unknown_resource(reconciler);
    if (unknown)
        fl_error_set(err, FINLUA_ERR_SCRIPT, "no key was tried, and there is no resource \"%s\"",
                     unknown);
    fl_engine_finish(engine, reconciler);
    if (!(*report = fl_record_render(record, trial->format, &held)))
        return fl_no_memory(err);
    if (unknown)
        return false;
    return !held || fl_fail(err, FINLUA_ERR_SCRIPT, "%zu key%s not released", held,
                            held == 1 ? " was" : "s were");
}

static bool check_trial(const finlua_engine *engine, const finlua_trial *trial, fl_error *err)
{
    if (engine->runtime.scripts.services.store)
        return fl_fail(err, FINLUA_ERR_MISUSE, "an engine that is connected cannot be tried");
    if (!trial->objects || !trial->object_count || (trial->other_count && !trial->others) ||
        (trial->replies && !(trial->replies->name && trial->replies->bytes)))
        return fl_fail(err, FINLUA_ERR_MISUSE,
                       "a trial needs objects, and each input a name and bytes");
    return trial->attempts <= MOST_ATTEMPTS ||
           fl_bad_input(err, "attempts must be at most %d", MOST_ATTEMPTS);
}

finlua_status finlua_engine_try(finlua_engine *engine, const finlua_trial *trial, char **report,
                                finlua_error *error)
{
    finlua_trial own;
    fl_replies replies;
    fl_record record;
    fl_trace trace;
    fl_error err;

    if (!fl_engine_enter(engine, trial && report, error))
        return FINLUA_ERR_MISUSE;
    *report = NULL;
    if (!fl_api_read_options(&own, sizeof own, FL_SIZE_THROUGH(finlua_trial, format), trial,
                             &err) ||
        !check_trial(engine, &own, &err))
        return fl_engine_leave(engine, false, &err, error);

    fl_runtime *runtime = &engine->runtime;
    const bool has_store = fl_trace_start(&trace, engine, own.live, &err);
    engine->tried = true;
    fl_record_init(&record, engine);
    runtime->outbound.inner = &replies.http;
    const bool ok = fl_replies_init(&replies, &runtime->clock, &runtime->log, own.replies,
                                    own.live ? runtime->curl : NULL, &err) &&
                    has_store &&
                    load_objects(&record, runtime->scripts.services.store, &own, &err) &&
                    run_trial(&record, &own, report, &err);

    /* A script's informers may still be using the replies. */
    fl_script_set_free(&engine->scripts);
    fl_script_set_init(&engine->scripts, &runtime->scripts);
    runtime->outbound.inner = runtime->curl;
    fl_trace_stop(&trace);
    fl_replies_free(&replies);
    fl_record_free(&record);
    return fl_engine_leave(engine, ok, &err, error);
}
