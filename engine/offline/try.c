/* `finlua try`: one trial and, if crashes are asked for, one more for each of its crash points. */
#include <stdlib.h>

#include "offline/trace.h"
#include "offline/trial.h"
#include "store/memory.h"

enum { MOST_ATTEMPTS = 1000000 };

/* The scripts' informers use the old store until the scripts have been restarted. */
static bool start_afresh(finlua_engine *engine, fl_error *err)
{
    fl_services *services = fl_services_of(engine);
    fl_store *old = services->store;

    if (!(services->store = fl_memory_new(services->clock))) {
        services->store = old;
        return fl_no_memory(err);
    }
    const bool ok = fl_script_set_restart(&engine->scripts, err);
    if (!ok)
        fl_script_set_clear(&engine->scripts);
    old->free(old);
    fl_brakes_free(&engine->brakes);
    fl_clock_make_virtual(services->clock, 1); /* for the same UIDs */
    return ok;
}

static bool crash_once(fl_json *crashes, const fl_trial *calm, size_t at, fl_error *err)
{
    finlua_engine *engine = calm->report.engine;
    fl_trial trial;

    const bool ok = fl_trial_run(&trial, engine, calm->given, at, err) &&
                    ((fl_crash_compare(fl_json_get(crashes, "repeated"), calm->crash.ledger,
                                       trial.crash.ledger) &&
                      fl_try_report_list_held(&trial.report, fl_buf_text(&trial.crash.last),
                                              fl_json_get(crashes, "held"))) ||
                     fl_no_memory(err));
    const bool is_fresh = start_afresh(engine, ok ? err : &(fl_error){0});
    fl_trial_free(&trial);
    return ok && is_fresh;
}

/* {points, runs, repeated, held}. These runs log nothing. */
static fl_json *crash_in_turn(const fl_trial *calm, fl_error *err)
{
    fl_log *log = fl_services_of(calm->report.engine)->log;
    const finlua_log_fn sink = log->sink;
    const size_t points = calm->crash.points,
                 runs = points < calm->given->crashes ? points : calm->given->crashes;
    fl_json *crashes = fl_json_map(FL_INT("points", points), FL_INT("runs", runs),
                                   FL_VALUE("repeated", fl_json_new_array()),
                                   FL_VALUE("held", fl_json_new_array()));

    log->sink = NULL;
    bool ok = fl_json_made(crashes, err) && start_afresh(calm->report.engine, err);
    for (size_t at = 1; ok && at <= runs; at++)
        ok = crash_once(crashes, calm, at, err);
    log->sink = sink;
    return fl_json_keep_if(crashes, ok);
}

static bool conclude(const fl_trial *trial, char **text, fl_error *err)
{
    size_t held = 0;

    /* A crash says nothing about a cleanup that does not finish without one. */
    if (!(*text = fl_try_report_render(&trial->report, trial->given->format, NULL, &held)))
        return fl_no_memory(err);
    if (*trial->unknown)
        return fl_fail(err, FINLUA_ERR_SCRIPT, "no key was tried, and there is no resource \"%s\"",
                       trial->unknown);
    if (trial->given->sweep && trial->command.error.status) {
        fl_logf(fl_services_of(trial->report.engine)->log, FINLUA_ERROR, FL_NO_SUBJECT, "%s",
                trial->command.error.message);
        return fl_fail(err, FINLUA_ERR_SCRIPT, "%s", trial->command.error.message);
    }
    if (!held && trial->given->crashes) {
        fl_auto_json *crashes = crash_in_turn(trial, err);

        free(*text);
        *text = crashes ? fl_try_report_render(&trial->report, trial->given->format, crashes, &held)
                        : NULL;
        if (!crashes)
            return false;
        held = fl_json_count(fl_json_get(crashes, "held"));
    }
    if (!*text)
        return fl_no_memory(err);
    return !held || fl_fail(err, FINLUA_ERR_SCRIPT, "%zu key%s not released", held,
                            held == 1 ? " was" : "s were");
}

static bool check_trial(const finlua_engine *engine, const finlua_trial *trial, fl_error *err)
{
    if (engine->runtime.scripts.services.store)
        return fl_fail(err, FINLUA_ERR_MISUSE, "an engine that is connected cannot be tried");
    if ((trial->object_count ? !trial->objects : !trial->sweep) ||
        (trial->other_count && !trial->others) ||
        (trial->replies && !(trial->replies->name && trial->replies->bytes)))
        return fl_fail(err, FINLUA_ERR_MISUSE,
                       "a trial needs objects, and each input a name and bytes");
    if (trial->crashes && trial->live)
        return fl_bad_input(err, "--crash would repeat real requests, so it cannot go with --live");
    if (trial->crashes && (trial->sweep || trial->restore))
        return fl_bad_input(err, "--crash is for the engine, so it cannot go with --%s",
                            trial->sweep ? "sweep" : "restore");
    if (trial->deselect && (trial->restore || trial->delete_namespaces))
        return fl_bad_input(err, "--deselect deletes nothing, so it cannot go with --%s",
                            trial->restore ? "restore" : "delete-namespace");
    if (trial->restore && trial->approve)
        return fl_bad_input(err,
                            "--approve has the objects cleaned up, so it cannot go with --restore");
    return trial->attempts <= MOST_ATTEMPTS ||
           fl_bad_input(err, "attempts must be at most %d", MOST_ATTEMPTS);
}

finlua_status finlua_engine_try(finlua_engine *engine, const finlua_trial *trial, char **report,
                                finlua_error *error)
{
    finlua_trial own;
    fl_trial run;
    fl_trace trace;

    FL_ENTER(trial && report);
    *report = NULL;
    if (!fl_api_read(finlua_trial, &own, trial, &err) || !check_trial(engine, &own, &err))
        return FL_LEAVE(false);
    engine->tried = true;
    fl_script_set_finish(&engine->scripts); /* its timers are of the real clock */
    const bool has_store = fl_trace_start(&trace, engine, own.live, &err);
    const bool ok =
        has_store && fl_trial_run(&run, engine, &own, 0, &err) && conclude(&run, report, &err);

    /* A script's informers may still be using the replies. */
    fl_script_set_clear(&engine->scripts);
    fl_trace_stop(&trace);
    if (has_store)
        fl_trial_free(&run);
    return FL_LEAVE(ok);
}
