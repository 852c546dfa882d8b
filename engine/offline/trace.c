#include "offline/trace.h"

#include <string.h>

#include "base/text.h"
#include "core/records/home.h"
#include "core/uses.h"
#include "object/meta.h"
#include "object/patch.h"
#include "store/memory.h"

typedef struct search {
    fl_store *store;
    const char *key; /* NULL for a request made while a script loads, which any key may cover */
    fl_request request;
} search;

/* The engine needs these on a key's own resources anyway. */
static bool engine_may(const fl_request *request)
{
    if (request->subresource)
        return request->verb == FL_PATCH && strcmp(request->subresource, "status") == 0;
    return request->verb <= FL_WATCH || request->verb == FL_PATCH;
}

static bool lacks(void *context, fl_finalizer *finalizer)
{
    const search *s = context;

    if (s->key && strcmp(s->key, finalizer->key) != 0)
        return true;
    fl_json_each (name, engine_may(&s->request) ? finalizer->resources : NULL)
        if (fl_memory_names(s->store, fl_json_string(name), s->request.kind))
            return false;
    fl_json_each (name,
                  engine_may(&s->request) && !s->request.subresource ? finalizer->protects : NULL)
        if (fl_memory_names(s->store, fl_json_string(name), s->request.kind))
            return false;
    fl_json_each (use, finalizer->uses)
        if (fl_memory_names(s->store, fl_json_get_string(use, "resource"), s->request.kind) &&
            fl_use_allows(use, &s->request))
            return false;
    return true;
}

static void write_resource(fl_buf *out, const char *name, const fl_request *request)
{
    fl_buf_printf(out, "%s%s%s", name, request->subresource ? "/" : "",
                  request->subresource ? request->subresource : "");
}

static void check_uses(fl_trace *trace, fl_subject about, const fl_request *request)
{
    const fl_services *services = fl_services_of(trace->engine);
    search s = {services->store, about.key, *request};
    fl_auto_buf line = {0};

    if (!(s.request.kind = fl_memory_find(s.store, request->resource)) ||
        !fl_script_set_each(&trace->engine->scripts, lacks, &s))
        return;
    fl_buf_puts(&line, "uses does not cover: { resource = \"");
    write_resource(&line, s.request.kind->name, &s.request);
    fl_buf_printf(&line, "\", verbs = { \"%s\" } }", fl_verb_name(s.request.verb));
    if (s.request.namespace)
        fl_buf_printf(&line, " in namespace %s", s.request.namespace);

    fl_json *warned = fl_json_ensure(trace->warned, about.key ? about.key : "", FL_JSON_OBJECT);
    if (!fl_json_get(warned, fl_buf_text(&line))) {
        fl_json_add(warned, fl_buf_text(&line), fl_json_new_null());
        fl_logf(services->log, FINLUA_WARN, about, "%s", fl_buf_text(&line));
    }
}

static void on_request(fl_tracer *tracer, fl_subject about, const fl_request *request,
                       const fl_error *err)
{
    fl_trace *trace = FL_OWNER(tracer, fl_trace, tracer);
    const char *const parts[][2] = {{" ", request->name},
                                    {" in ", request->namespace},
                                    {" with labels ", request->label_selector},
                                    {" with fields ", request->field_selector}};
    fl_auto_buf line = {0};

    fl_buf_printf(&line, "%s ", fl_verb_name(request->verb));
    write_resource(&line, request->resource, request);
    for (size_t i = 0; i < FL_COUNT(parts); i++)
        if (parts[i][1])
            fl_buf_printf(&line, "%s%s", parts[i][0], parts[i][1]);
    fl_secrets_spare(&fl_services_of(trace->engine)->log->secrets, fl_buf_text(&line), false);
    fl_logf(fl_services_of(trace->engine)->log, FINLUA_INFO, about, "%s -> %s", fl_buf_text(&line),
            !err           ? "ok"
            : *err->reason ? err->reason
                           : "failed");
    check_uses(trace, about, request);
}

bool fl_trace_start(fl_trace *trace, finlua_engine *engine, bool live, fl_error *err)
{
    fl_services *services = fl_services_of(engine);

    *trace = (fl_trace){.tracer = {on_request}, .engine = engine, .warned = fl_json_new_object()};
    if (!live)
        fl_clock_make_virtual(services->clock, 1);
    services->tracer = &trace->tracer;
    services->calls = live ? FL_CALLS_SHOWN : FL_CALLS_ANSWERED;
    return (services->store = fl_memory_new(services->clock)) || fl_no_memory(err);
}

void fl_trace_stop(fl_trace *trace)
{
    fl_services_of(trace->engine)->tracer = NULL;
    fl_services_of(trace->engine)->calls = FL_CALLS_MADE;
    fl_json_free(trace->warned);
}

/* As a merge patch, without what other lines tell. Of a Secret, only the names of the fields. */
static void write_change(fl_buf *out, const fl_json *old, const fl_json *object)
{
    static const char *const noise[] = {"resourceVersion", "generation", "finalizers"};
    const bool is_secret = strcmp(fl_meta_string(object, FL_META_kind), "Secret") == 0;
    fl_auto_json *patch = fl_patch_rebase(old, object, old);
    fl_json *metadata = fl_json_get(patch, "metadata");

    for (size_t i = 0; i < FL_COUNT(noise); i++)
        fl_json_remove(metadata, noise[i]);
    fl_json *annotations = fl_json_get(metadata, "annotations");
    fl_json_each (annotation, annotations)
        if (fl_text_starts(fl_json_key(annotation), FL_JOURNAL_PREFIX) ||
            fl_text_starts(fl_json_key(annotation), FL_ID_PREFIX) ||
            fl_text_starts(fl_json_key(annotation), FL_SELECTION_PREFIX) ||
            fl_text_starts(fl_json_key(annotation), FL_RESTORING_PREFIX))
            fl_json_free(fl_json_detach(annotations, annotation));
    if (fl_json_is(annotations, FL_JSON_OBJECT) && !fl_json_first(annotations))
        fl_json_remove(metadata, "annotations");
    if (!fl_json_first(metadata))
        fl_json_remove(patch, "metadata");
    if (fl_json_first(patch))
        fl_buf_puts(out, "changed:");
    fl_json_each (member, patch) {
        fl_buf_printf(out, " %s", fl_json_key(member));
        if (!is_secret) {
            fl_buf_putc(out, '=');
            fl_json_write(out, member, 0);
        }
    }
}

void fl_trace_change(void *log, fl_event_type type, const fl_json *old, const fl_json *object)
{
    fl_auto_buf label = {0}, line = {0};

    if (!((fl_log *)log)->sink)
        return; /* as in each run of --crash */
    if (fl_text_equal(fl_meta_string(object, FL_META_namespace), FL_OFFLINE_HOME))
        return; /* the engine's own lines tell of its tombstones */
    fl_meta_label(&label, object);
    if (type != FL_MODIFIED)
        fl_buf_puts(&line, type == FL_ADDED ? "created" : "gone");
    else if (fl_meta_is_deleting(object) && !fl_meta_is_deleting(old))
        fl_buf_puts(&line, "being deleted");
    else
        write_change(&line, old, object);
    if (line.size)
        fl_logf(log, FINLUA_INFO, (fl_subject){.object = label.data}, "%s", line.data);
}
