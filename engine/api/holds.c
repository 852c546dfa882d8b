/* What a host does about holds: pausing a key, reading its pause, and approving an object. */
#include <stdlib.h>
#include <string.h>

#include "api/engine.h"
#include "base/text.h"
#include "core/deselection.h"
#include "daemon/serve.h"
#include "object/meta.h"
#include "object/patch.h"

enum { WAIT_SECONDS = 60 };

static const fl_finalizer *find_key(finlua_engine *engine, const char *key, fl_error *err)
{
    const fl_keys keys = fl_script_set_keys(&engine->scripts);
    const fl_finalizer *finalizer = keys.find(keys.context, key);

    if (!finalizer)
        fl_error_set(err, FINLUA_ERR_INPUT, "no script here has the key \"%s\"", key);
    return finalizer;
}

static bool mask_reason(finlua_engine *engine, const char *reason, fl_buf *masked, fl_error *err)
{
    if (strlen(reason) > FL_PAUSE_REASON_LIMIT || !fl_utf8_valid(reason, strlen(reason)))
        return fl_bad_input(err, "the reason must be at most %d bytes of UTF-8",
                            FL_PAUSE_REASON_LIMIT);
    fl_log_mask(&engine->runtime.log, masked, reason, strlen(reason));
    return !masked->failed || fl_no_memory(err);
}

static bool change(finlua_engine *engine, const char *key, bool is_on, const char *reason,
                   fl_error *err)
{
    const fl_services *services = &engine->runtime.scripts.services;
    const fl_finalizer *finalizer = find_key(engine, key, err);
    fl_auto_buf masked = {0};

    if (!finalizer || !mask_reason(engine, reason, &masked, err))
        return false;
    const fl_pause_change wanted = {.is_on = is_on,
                                    .by = "the host",
                                    .reason = fl_buf_text(&masked),
                                    .now = fl_store_now(services->store, services->clock)};
    if (!fl_pauses_set(&engine->brakes.pauses, finalizer->names, wanted))
        return fl_no_memory(err);
    if (engine->scripts.reconciler)
        fl_reconciler_heed_pauses(engine->scripts.reconciler);
    return true;
}

finlua_status finlua_engine_pause(finlua_engine *engine, const char *key, const char *reason,
                                  finlua_error *error)
{
    FL_ENTER(key);
    return FL_LEAVE(change(engine, key, true, reason ? reason : "", &err));
}

finlua_status finlua_engine_resume(finlua_engine *engine, const char *key, finlua_error *error)
{
    FL_ENTER(key);
    return FL_LEAVE(change(engine, key, false, "", &err));
}

/* Waiting for the store */

typedef struct waiting {
    fl_call *call; /* NULL once it is answered */
    fl_timer timer;
    const fl_kind *kind;
    fl_json *reply;
    fl_error *err;
} waiting;

static void wake(fl_timer *timer)
{
    (void)timer;
}

static void on_reply(void *context, const fl_error *err, fl_json *reply)
{
    waiting *w = context;

    w->call = NULL;
    w->reply = fl_json_keep_if(reply, !err);
    if (err)
        *w->err = *err;
}

static void on_resolved(void *context, const fl_error *err, const fl_kind *kind)
{
    ((waiting *)context)->kind = kind;
    on_reply(context, err, NULL);
}

/* Turns the loop until the call is answered or, if there is none, the pauses are read. */
static void wait_for(finlua_engine *engine, waiting *w)
{
    const bool has_call = w->call;

    fl_timer_start(&engine->runtime.clock, &w->timer, WAIT_SECONDS, wake);
    while ((has_call ? w->call != NULL : engine->brakes.pauses.reading == FL_READING_PENDING) &&
           fl_timer_is_running(&w->timer) && !engine->stops) {
        fl_loop_turn(engine->runtime.loop);
        fl_engine_heed_lost_lease(engine);
    }
    fl_timer_stop(&engine->runtime.clock, &w->timer);
    if (w->call && engine->stops)
        fl_error_set(w->err, FINLUA_ERR_STOPPED, "the engine was stopped");
    else if (w->call)
        fl_error_set(w->err, FINLUA_ERR_NETWORK, "the store has not answered for %d s",
                     WAIT_SECONDS);
    fl_call_cancel(&w->call);
}

static fl_json *ask(finlua_engine *engine, const fl_request *request, fl_error *err)
{
    fl_store *store = fl_services_of(engine)->store;
    waiting w = {.err = err};

    if (!(w.call = store->send(store, request, (fl_handler){.done = on_reply, .context = &w})))
        return fl_error_no_memory(err);
    wait_for(engine, &w);
    return w.reply;
}

/* Reading a pause */

static bool read_pause(finlua_engine *engine, const char *key, char **json, fl_error *err)
{
    const fl_store *store = fl_services_of(engine)->store;

    wait_for(engine, &(waiting){0});
    const fl_finalizer *finalizer = find_key(engine, key, err);
    if (!finalizer)
        return false;
    const fl_pause pause = fl_pause_of(&engine->brakes.pauses, finalizer->names);
    if (!pause.is_on &&
        (pause.reading != FL_READING_DONE || (store && store->is_remote && !engine->serving)))
        return fl_fail(err, FINLUA_ERR_NETWORK,
                       "the engine has not read the cluster's pauses; it does that while it runs "
                       "and leads, if it may read Leases");
    const fl_json *record = pause.is_on ? pause.record : NULL;
    fl_auto_json *view =
        fl_json_map(FL_FLAG("paused", pause.is_on), FL_TEXT("by", fl_json_get_string(record, "by")),
                    FL_TEXT("reason", fl_json_get_string(record, "reason")),
                    FL_INT("atMs", fl_json_get_int(record, "atMs")),
                    FL_FLAG("brake", fl_json_is_true(fl_json_get(record, "brake"))));
    return (view && (*json = fl_json_print(view))) || fl_no_memory(err);
}

finlua_status finlua_engine_read_pause(finlua_engine *engine, const char *key, char **json,
                                       finlua_error *error)
{
    if (json)
        *json = NULL;
    FL_ENTER(key && json);
    return FL_LEAVE(read_pause(engine, key, json, &err));
}

/* Approving */

static fl_json *new_approval(finlua_engine *engine, const char *key, const fl_json *object,
                             const char *reason, fl_error *err)
{
    fl_auto_buf masked = {0};

    const fl_finalizer *finalizer = find_key(engine, key, err);
    if (!finalizer || !mask_reason(engine, reason ? reason : "", &masked, err))
        return NULL;
    if (!*fl_meta_string(object, FL_META_uid))
        return fl_error_set(err, FINLUA_ERR_INPUT, "an approval needs the object's metadata.uid");
    fl_json *patch = fl_json_made(
        fl_engine_approvals(engine, object, key, "the host", fl_buf_text(&masked)), err);
    return fl_json_keep_if(patch,
                           patch && ((fl_cleanup_is_due(finalizer, object) &&
                                      fl_json_first(fl_meta_get(patch, FL_META_annotations))) ||
                                     fl_bad_input(err, "\"%s\" is not being deleted and held by %s",
                                                  fl_meta_string(object, FL_META_name), key)));
}

finlua_status finlua_engine_approve(finlua_engine *engine, const char *key, const char *json,
                                    const char *reason, char **approved, finlua_error *error)
{
    if (approved)
        *approved = NULL;
    FL_ENTER(key && json && approved);
    wait_for(engine, &(waiting){0}); /* it must be later than the pause that it passes */
    fl_auto_json *object = fl_object_parse(json, strlen(json), &err);
    fl_auto_json *patch = object ? new_approval(engine, key, object, reason, &err) : NULL;
    return FL_LEAVE(patch &&
                    ((fl_patch_merge(object, patch) && (*approved = fl_json_print(object))) ||
                     fl_no_memory(&err)));
}

/* The UID guards the write against a namesake. */
static bool approve(finlua_engine *engine, const char *key, fl_request request, const char *reason,
                    fl_error *err)
{
    fl_auto_json *object = ask(engine, &request, err);
    fl_auto_json *patch = object ? new_approval(engine, key, object, reason, err) : NULL;

    if (!patch || !fl_meta_set_string(patch, FL_META_uid, fl_meta_string(object, FL_META_uid), err))
        return false;
    request.verb = FL_PATCH;
    request.body = patch;
    fl_auto_json *reply = ask(engine, &request, err);
    return reply;
}

static bool approve_stored(finlua_engine *engine, const char *key, const char *resource,
                           const char *name, const char *reason, fl_error *err)
{
    fl_store *store = fl_services_of(engine)->store;
    const char *slash = strchr(name, '/');
    fl_auto_buf namespace = {0};
    waiting w = {.err = err};

    if (!store)
        return fl_fail(err, FINLUA_ERR_MISUSE,
                       "the engine has no cluster and no store, so give it the object itself");
    if (engine->service.how.dry_run)
        return fl_fail(err, FINLUA_ERR_MISUSE, "a dry run writes nothing");
    wait_for(engine, &(waiting){0});
    fl_buf_add(&namespace, name, slash ? (size_t)(slash - name) : 0);
    if (namespace.failed || !(w.call = store->resolve(store, resource, on_resolved, &w)))
        return fl_no_memory(err);
    wait_for(engine, &w);
    if (w.kind && w.kind->namespaced != (slash != NULL))
        return fl_bad_input(err, "the name must be %s", slash ? "NAME" : "NAMESPACE/NAME");
    const fl_request request = {.verb = FL_GET,
                                .kind = w.kind,
                                .namespace = slash ? fl_buf_text(&namespace) : NULL,
                                .name = slash ? slash + 1 : name,
                                .metadata_only = true};
    return w.kind && approve(engine, key, request, reason, err);
}

finlua_status finlua_engine_approve_stored(finlua_engine *engine, const char *key,
                                           const char *resource, const char *name,
                                           const char *reason, finlua_error *error)
{
    FL_ENTER(key && resource && name);
    return FL_LEAVE(approve_stored(engine, key, resource, name, reason, &err));
}
