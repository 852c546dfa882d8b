#include "daemon/engine.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "object/names.h"

void fl_engine_report(void *context, const fl_report *report)
{
    const finlua_engine *engine = context;
    fl_buf message = {0};

    if (!engine->outcome || report->outcome == FINLUA_SKIPPED)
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

fl_reconciler_options fl_engine_options(void *context)
{
    finlua_engine *engine = context;

    return (fl_reconciler_options){.clock = &engine->runtime.clock,
                                   .log = &engine->runtime.log,
                                   .store = engine->runtime.scripts.services.store,
                                   .namespaces = engine->namespaces,
                                   .own_namespace = engine->runtime.own_namespace,
                                   .brakes = &engine->brakes,
                                   .audit = engine->service.audit,
                                   .report = fl_engine_report,
                                   .context = context};
}

fl_reconciler *fl_engine_reconciler(finlua_engine *engine, fl_error *err)
{
    fl_reconciler_options options = fl_engine_options(engine);
    const bool follows = engine->service.is_running && !engine->service.is_ending;

    options.duty = FL_STANDS_BY;
    return engine->serving ? engine->serving
                           : fl_script_set_serve(&engine->scripts, options, follows, err);
}

const char *fl_engine_lease_home(const finlua_engine *engine)
{
    if (fl_text_given(engine->runtime.own_namespace))
        return engine->runtime.own_namespace;
    return fl_json_count(engine->namespaces) == 1
               ? fl_json_string(fl_json_first(engine->namespaces))
               : "default";
}

const char *fl_engine_records_home(const finlua_engine *engine)
{
    const char *own = engine->runtime.own_namespace;
    const fl_store *store = engine->runtime.scripts.services.store;

    if (!fl_text_given(own) || strcmp(own, "default") == 0 || !store || !store->is_remote)
        return NULL;
    return engine->service.names_its_home || fl_json_count(engine->namespaces) != 1 ||
                   !fl_json_has_string(engine->namespaces, own)
               ? own
               : NULL;
}

fl_json *fl_engine_approvals(finlua_engine *engine, const fl_json *object, const char *key,
                             const char *by, const char *reason)
{
    const fl_keys keys = fl_script_set_keys(&engine->scripts);
    const fl_pauses *pauses = &engine->brakes.pauses;
    const fl_services *services = &engine->runtime.scripts.services;
    const int64_t now = (int64_t)(fl_store_now(services->store, services->clock) * 1000);
    fl_json *patch = fl_json_new_object();
    fl_json *annotations = fl_json_ensure(fl_json_ensure(patch, "metadata", FL_JSON_OBJECT),
                                          "annotations", FL_JSON_OBJECT);
    char name[FL_ANNOTATION_NAME_SIZE];
    bool ok = annotations != NULL;

    fl_json_each (held, fl_meta_get(object, FL_META_finalizers)) {
        const fl_finalizer *finalizer = keys.find(keys.context, fl_json_string(held));

        if (!finalizer || (key && !fl_json_has_string(finalizer->names, key)) ||
            !fl_annotation_name(name, FL_APPROVED_PREFIX, finalizer->key))
            continue;
        const int64_t paused_at = fl_pause_of(pauses, finalizer->names).at;
        const int64_t at = now > paused_at ? now : paused_at + 1;
        ok = ok && fl_record_store(annotations, name, fl_mark_new(object, at, by, reason));
    }
    return fl_json_keep_if(patch, ok);
}

/* The default name is a stored format: engines of different releases must share one Lease. */
void fl_engine_write_name(const finlua_engine *engine, fl_buf *out)
{
    const fl_service *service = &engine->service;
    fl_auto_json *keys = fl_script_set_list(&engine->scripts);
    uint64_t hash = 0;

    fl_json_each (key, keys)
        hash += fl_hash(fl_json_key(key));
    fl_json_each (name, engine->namespaces)
        hash += fl_hash(fl_json_string(name));
    hash += service->scripts_from ? fl_hash(service->scripts_from) : 0;
    if (service->name || service->name_at_start)
        fl_buf_puts(out, service->name ? service->name : service->name_at_start);
    else
        fl_buf_printf(out, "finlua-%012" PRIx64, hash >> 16);
    out->failed = out->failed || !keys;
}
