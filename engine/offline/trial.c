#include "offline/trial.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/identity.h"
#include "core/records/home.h"
#include "object/meta.h"
#include "object/names.h"
#include "offline/manifests.h"
#include "store/memory.h"

enum { DEFAULT_ATTEMPTS = 10 };

/* Its id is the UID that its file has, or else one that is made from its name. */
static bool make_copy(fl_json *object)
{
    const uint64_t hash = fl_hash(fl_meta_string(object, FL_META_name));
    char made[40];
    fl_error ignored;

    snprintf(made, sizeof made, "00000000-0000-4000-a000-%012" PRIx64, hash >> 16);
    return (fl_meta_get(object, FL_META_uid) ||
            fl_meta_set_string(object, FL_META_uid, made, &ignored)) &&
           fl_id_write(object, object, fl_id_to_write(object, NULL)) &&
           fl_meta_set_string(object, FL_META_uid, "", &ignored);
}

static bool load_objects(fl_try_report *report, fl_store *store, const finlua_trial *trial,
                         fl_error *err)
{
    fl_log *log = fl_services_of(report->engine)->log;
    fl_auto_json *found = fl_json_new_array();
    if (!fl_json_made(found, err) ||
        !fl_manifests_read(found, trial->objects, trial->object_count, log, err))
        return false;
    size_t subjects = fl_json_count(found); /* they come first */
    if (!subjects && trial->object_count)
        return fl_bad_input(err, "%s holds no objects", trial->objects->name);
    fl_json_each (entry, trial->copy ? found : NULL)
        if (!make_copy(fl_json_get(entry, "object")))
            return fl_no_memory(err);
    if (!fl_manifests_read(found, trial->others, trial->other_count, log, err) ||
        !fl_manifests_seed(store, found, err))
        return false;
    fl_json_each (entry, found) {
        const fl_json *object = fl_json_get(entry, "object");
        const fl_kind *kind = fl_memory_guess(store, object, err);

        if (!kind || !fl_try_report_add(report, object, kind, subjects > 0, err))
            return fl_manifests_blame(entry, err);
        subjects -= subjects > 0;
    }
    return true;
}

static bool start_engine(fl_trial *trial, fl_error *err)
{
    finlua_engine *engine = trial->report.engine;
    fl_reconciler_options options = fl_engine_options(engine);

    options.most_runs =
        trial->given->attempts ? (unsigned)trial->given->attempts : DEFAULT_ATTEMPTS;
    options.report = fl_try_report_outcome;
    options.context = &trial->report;
    options.records_home = FL_OFFLINE_HOME;
    return (trial->reconciler = fl_script_set_serve(&engine->scripts, options, false, err));
}

void fl_offline_stop(finlua_engine *engine)
{
    fl_script_set_finish(&engine->scripts);
    fl_rests_free(fl_services_of(engine)->rests);
    fl_brakes_forget(&engine->brakes);
}

/* In real time, a tombstone's days are not waited for. */
static bool is_over(const fl_trial *trial)
{
    return fl_reconciler_is_idle(trial->reconciler) &&
           (trial->given->live || !fl_reconciler_awaits_tombstone(trial->reconciler));
}

/* Until nothing is due now and nothing waits for later. */
static bool settle(fl_trial *trial, fl_error *err)
{
    finlua_engine *engine = trial->report.engine;
    const fl_clock *clock = fl_services_of(engine)->clock;

    while (!engine->stops &&
           (fl_clock_next(clock) == 0 || trial->command.call ||
            (!trial->holds_time && !is_over(trial))) &&
           (!clock->is_virtual || fl_clock_next(clock) >= 0)) {
        fl_loop_turn(engine->runtime.loop);
        if (!trial->crash.is_due)
            continue;
        trial->crash.is_due = false;
        fl_offline_stop(engine);
        if (!fl_script_set_restart(&engine->scripts, err) || !start_engine(trial, err))
            return false;
    }
    return true;
}

static void on_written(void *context, const fl_error *err, fl_json *body)
{
    fl_try_report *report = context;

    fl_json_free(body);
    if (err && err->status == FINLUA_ERR_MEMORY)
        report->out_of_memory = true;
}

fl_json *fl_trial_tombstones(finlua_engine *engine)
{
    fl_store *store = fl_services_of(engine)->store;
    fl_error ignored;
    fl_auto_json *secrets =
        fl_memory_ask(store,
                      &(fl_request){.verb = FL_LIST,
                                    .kind = fl_memory_find(store, FL_TOMBSTONE_RESOURCE),
                                    .namespace = FL_OFFLINE_HOME},
                      &ignored);
    fl_json *found = secrets ? fl_json_new_array() : NULL;

    fl_json_each (secret, fl_json_get(secrets, "items")) {
        fl_auto_json *header = fl_tombstone_header(secret, &ignored);

        found = fl_json_keep_if(
            found,
            !header ||
                fl_json_append(found,
                               fl_json_map(FL_TEXT("name", fl_meta_string(secret, FL_META_name)),
                                           FL_COPY("header", header),
                                           FL_VALUE("view", fl_tombstone_view(secret, header, false,
                                                                              &ignored)))));
    }
    return found;
}

bool fl_trial_approve_tombstones(finlua_engine *engine, const char *uid, const char *key,
                                 const char *by)
{
    fl_store *store = fl_services_of(engine)->store;
    fl_auto_json *all = fl_trial_tombstones(engine);
    bool found = false;

    fl_json_each (tombstone, all) {
        const fl_json *view = fl_json_get(tombstone, "view");
        fl_auto_json *patch = !uid || strcmp(uid, fl_meta_string(view, FL_META_uid)) == 0
                                  ? fl_engine_approvals(engine, view, key, by, "")
                                  : NULL;

        if (!fl_json_first(fl_meta_get(patch, FL_META_annotations)))
            continue;
        found = true;
        fl_json_free(
            fl_memory_ask(store,
                          &(fl_request){.verb = FL_PATCH,
                                        .kind = fl_memory_find(store, FL_TOMBSTONE_RESOURCE),
                                        .namespace = FL_OFFLINE_HOME,
                                        .name = fl_json_get_string(tombstone, "name"),
                                        .body = patch},
                          &(fl_error){0}));
    }
    return found;
}

typedef enum act { DELETE, DESELECT, APPROVE } act;

static fl_json *patch_for(const fl_try_report *report, const fl_case *c, act what)
{
    if (what == DESELECT)
        return fl_json_map(FL_MAP("metadata", FL_VALUE("labels", fl_json_new_null())));
    return what == APPROVE ? fl_engine_approvals(report->engine, c->object, NULL, "finlua try", "")
                           : NULL;
}

/* Does that to each object of the trial. */
static void write_subjects(fl_try_report *report, fl_store *store, act what)
{
    const fl_verb verb = what == DELETE ? FL_DELETE : FL_PATCH;

    fl_list_each_of (fl_case, link, c, &report->cases) {
        if (!c->is_subject || c->gone)
            continue;
        fl_auto_json *patch = patch_for(report, c, what);
        fl_auto_json *object = fl_json_copy(c->object); /* the write replaces it */
        const fl_request request = {
            .verb = verb,
            .kind = c->kind,
            .namespace = c->kind->namespaced ? fl_meta_string(object, FL_META_namespace) : NULL,
            .name = fl_meta_string(object, FL_META_name),
            .body = patch};
        if ((verb == FL_PATCH && !patch) || !object ||
            !store->send(store, &request, (fl_handler){.done = on_written, .context = report}))
            report->out_of_memory = true;
    }
}

static bool sweep(fl_trial *trial, fl_error *err)
{
    const char *format = trial->given->format == FINLUA_FORMAT_TABLE ? "table" : "json";
    const fl_argument arguments[] = {
        {.name = "yes", .value = ""}, {.name = "output", .value = format}, {0}};

    fl_engine_start_command(trial->report.engine, &trial->command, FL_SWEEP_MODULE, arguments);
    if (!settle(trial, err))
        return false;
    fl_lua_command_stop(&trial->command);
    trial->report.sweep = &trial->command.output;
    return !trial->command.output.failed || fl_no_memory(err);
}

/* Runs `finlua restore` or `finlua adopt` on all that it finds, with no time passing before. */
static bool undo(fl_trial *trial, const char *name, fl_error *err)
{
    const fl_argument arguments[] = {
        {.name = "command", .value = name}, {.name = "yes", .value = ""}, {0}};

    trial->holds_time = true;
    bool ok = settle(trial, err);
    if (ok)
        fl_engine_start_command(trial->report.engine, &trial->command, FL_UNDO_MODULE, arguments);
    ok = ok && settle(trial, err);
    trial->holds_time = false;
    fl_lua_command_stop(&trial->command);
    return ok && (!trial->command.error.status ||
                  fl_fail(err, FINLUA_ERR_SCRIPT, "%s: %s", name, trial->command.error.message));
}

static bool admit(void *crash, const fl_request *request, fl_error *err)
{
    (void)err;
    fl_crash_note(crash, request);
    return true;
}

static bool play(fl_trial *trial, size_t crash_at, fl_error *err)
{
    const fl_services *services = fl_services_of(trial->report.engine);

    if (!start_engine(trial, err) || !settle(trial, err) ||
        (trial->given->adopt && !undo(trial, "adopt", err)))
        return false;
    fl_list_each_of (fl_case, link, c, &trial->report.cases) {
        char namespace[256];

        fl_text_copy(namespace, sizeof namespace, fl_meta_string(c->object, FL_META_namespace));
        if (trial->given->delete_namespaces && c->is_subject && *namespace &&
            !fl_memory_delete_namespace(services->store, namespace, err))
            return false;
    }
    write_subjects(&trial->report, services->store, trial->given->deselect ? DESELECT : DELETE);
    if (trial->given->approve)
        write_subjects(&trial->report, services->store, APPROVE);
    if (trial->given->crashes)
        fl_crash_arm(&trial->crash, crash_at);
    fl_clock_fire(services->clock);
    if ((trial->given->restore && !undo(trial, "restore", err)) || !settle(trial, err))
        return false;

    /* A brake that the deletions have tripped came after those approvals. */
    if (trial->given->approve) {
        write_subjects(&trial->report, services->store, APPROVE);
        fl_trial_approve_tombstones(trial->report.engine, NULL, NULL, "finlua try");
        if (!settle(trial, err))
            return false;
    }

    /* Among many scripts, some are for custom kinds that these files do not have. */
    const char *unknown = trial->report.outcomes || trial->given->sweep
                              ? NULL
                              : fl_reconciler_unknown_resource(trial->reconciler);
    fl_text_copy(trial->unknown, sizeof trial->unknown, unknown ? unknown : "");
    return (!trial->crash.out_of_memory || fl_no_memory(err)) &&
           (!trial->given->sweep || sweep(trial, err));
}

bool fl_trial_run(fl_trial *trial, finlua_engine *engine, const finlua_trial *given,
                  size_t crash_at, fl_error *err)
{
    fl_http *live = engine->runtime.outbound.inner;
    fl_services *services = fl_services_of(engine);

    *trial = (fl_trial){.given = given, .report.engine = engine};
    fl_list_init(&trial->report.cases);
    fl_crash_init(&trial->crash, services->log, &trial->replies.http);
    if (!fl_replies_init(&trial->replies, services->clock, services->log, given->replies,
                         given->live ? live : NULL, err) ||
        !load_objects(&trial->report, services->store, given, err))
        return false;
    engine->runtime.outbound.inner = &trial->crash.http;
    fl_memory_observe(services->store, fl_try_report_change, &trial->report);
    fl_memory_guard(services->store, admit, &trial->crash);
    const bool ok = play(trial, crash_at, err);
    fl_memory_observe(services->store, NULL, NULL);
    fl_memory_guard(services->store, NULL, NULL);
    fl_offline_stop(engine);
    engine->runtime.outbound.inner = live;
    return ok;
}

void fl_trial_free(fl_trial *trial)
{
    fl_lua_command_free(&trial->command);
    fl_json_free(trial->replies.answers);
    fl_crash_free(&trial->crash);
    fl_try_report_free(&trial->report);
}
