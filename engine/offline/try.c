#include "offline/try.h"

#include "offline/manifests.h"
#include "offline/replies.h"
#include "offline/report.h"
#include "offline/trace.h"
#include "store/memory.h"

enum { DEFAULT_ATTEMPTS = 10 };

typedef struct seeding {
    fl_try_report *report;
    size_t subjects; /* how many of the objects still to be seeded are to be deleted */
} seeding;

static bool on_seeded(void *context, const fl_json *object, const fl_kind *kind, fl_error *err)
{
    seeding *s = context;
    const bool is_subject = s->subjects > 0;

    s->subjects -= is_subject;
    return fl_try_report_add(s->report, object, kind, is_subject, err);
}

static bool load_objects(fl_try_report *report, fl_store *store, const finlua_trial *trial,
                         fl_error *err)
{
    fl_log *log = report->bench.services->log;
    fl_json *found = fl_json_new_array();
    bool ok = (found || fl_no_memory(err)) &&
              fl_manifests_read(found, trial->objects, trial->object_count, log, err);
    const size_t subjects = fl_json_count(found);

    if (ok && !subjects)
        ok = fl_bad_input(err, "%s holds no objects", trial->objects->name);
    ok = ok && fl_manifests_read(found, trial->others, trial->other_count, log, err) &&
         fl_manifests_seed(store, found, on_seeded, &(seeding){report, subjects}, err);
    fl_json_free(found);
    return ok;
}

/* Until nothing is due now and nothing waits for later. */
static void settle(const fl_workbench *bench, const fl_reconciler *reconciler)
{
    const fl_clock *clock = bench->services->clock;

    while (!*bench->stops && (fl_clock_next(clock) == 0 || !fl_reconciler_is_idle(reconciler)) &&
           (!clock->is_virtual || fl_clock_next(clock) >= 0))
        fl_loop_turn(bench->loop);
}

static void on_deleted(void *context, const fl_error *err, fl_json *body)
{
    fl_try_report *report = context;

    fl_json_free(body);
    if (err && err->status == FINLUA_ERR_MEMORY)
        report->out_of_memory = true;
}

static void delete_subjects(fl_try_report *report, fl_store *store)
{
    fl_list_each (at, &report->cases) {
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
             !store->send(store, &request, (fl_handler){.done = on_deleted, .context = report})))
            report->out_of_memory = true;
        fl_json_free(object);
    }
    fl_clock_fire(report->bench.services->clock);
}

static bool run_trial(fl_try_report *report, const finlua_trial *trial, char **text, fl_error *err)
{
    const fl_workbench *bench = &report->bench;
    fl_store *store = bench->services->store;
    fl_reconciler_options options = bench->options(bench->engine);

    options.most_runs = trial->attempts ? (unsigned)trial->attempts : DEFAULT_ATTEMPTS;
    options.report = fl_try_report_outcome;
    options.context = report;
    fl_reconciler *reconciler = fl_script_set_serve(bench->scripts, options, false, err);
    size_t held = 0;

    if (!reconciler)
        return false;
    fl_memory_observe(store, fl_try_report_change, report);
    settle(bench, reconciler);
    delete_subjects(report, store);
    settle(bench, reconciler);
    fl_memory_observe(store, NULL, NULL);

    /* Among many scripts, some are for custom kinds that these files do not have. */
    const char *unknown = report->outcomes ? NULL : fl_reconciler_unknown_resource(reconciler);
    if (unknown)
        fl_error_set(err, FINLUA_ERR_SCRIPT, "no key was tried, and there is no resource \"%s\"",
                     unknown);
    fl_script_set_finish(bench->scripts, reconciler);
    if (!(*text = fl_try_report_render(report, trial->format, &held)))
        return fl_no_memory(err);
    if (unknown)
        return false;
    return !held || fl_fail(err, FINLUA_ERR_SCRIPT, "%zu key%s not released", held,
                            held == 1 ? " was" : "s were");
}

bool fl_try(fl_workbench bench, const finlua_trial *trial, char **text, fl_error *err)
{
    fl_services *services = bench.services;
    fl_http *live = bench.outbound->inner;
    fl_replies replies;
    fl_try_report report;
    fl_trace trace;

    const bool has_store = fl_trace_start(&trace, bench, trial->live, err);
    fl_try_report_init(&report, bench);
    bench.outbound->inner = &replies.http;
    const bool ok = fl_replies_init(&replies, services->clock, services->log, trial->replies,
                                    trial->live ? live : NULL, err) &&
                    has_store && load_objects(&report, services->store, trial, err) &&
                    run_trial(&report, trial, text, err);

    /* A script's informers may still be using the replies. */
    fl_script_set_clear(bench.scripts);
    bench.outbound->inner = live;
    fl_trace_stop(&trace);
    fl_replies_free(&replies);
    fl_try_report_free(&report);
    return ok;
}
