#include "kube/kube.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "kube/codec.h"
#include "kube/discovery.h"
#include "kube/openapi.h"
#include "kube/sift.h"

#define AS(kind) ";as=" kind ";g=meta.k8s.io;v=v1"
#define ACCEPT_METADATA(kind)                                                                      \
    "application/vnd.kubernetes.protobuf" AS(kind) ",application/json" AS(kind) ",application/"    \
                                                                                "json"

enum {
    SIFTED_FROM = 16 << 10,    /* bytes, which no refusal has */
    MOST_LEFT = 8 << 20,       /* bytes of a list that is sifted as it arrives */
    WATCH_GRACE = 5,           /* past a watch's own timeout, the connection counts as dead */
    ENDLESS_WATCH = 3600 + 60, /* the server ends one without a timeout within the hour */
    COLLECTION_TIMEOUT = 120   /* the server's own limit is 60 s, and a list takes time to arrive */
};

typedef struct kube {
    fl_store store;
    fl_clock *clock;
    fl_log *log;
    fl_session *session;
    fl_discovery *discovery;
} kube;

typedef struct operation {
    fl_call call;
    kube *kube;
    fl_call *exchange;
    fl_handler handler;
    fl_request *request; /* without its body */
    fl_timer timer;      /* refuses a request that must not be sent */
    fl_strainer strainer;
    fl_sifter sifter;
    bool opened, delivering, cancelled;
} operation;

static void cancel(fl_call *call)
{
    operation *op = FL_OWNER(call, operation, call);

    op->cancelled = true;
    if (op->delivering)
        return;
    fl_call_cancel(&op->exchange);
    fl_timer_stop(op->kube->clock, &op->timer);
    fl_request_free(op->request);
    free(op);
}

static void finish(operation *op, const fl_error *err, fl_json *body)
{
    const fl_handler handler = op->handler;

    if (err && err->status == FINLUA_ERR_UNKNOWN_KIND)
        fl_discovery_doubt(op->kube->discovery);
    cancel(&op->call);
    handler.done(handler.context, err, body);
}

/* Hands over the events that are whole. False if the operation has ended. */
static bool deliver_events(operation *op, const fl_http_reply *reply)
{
    const bool is_protobuf = fl_codec_is_protobuf(reply);
    fl_frame frame = {0};
    size_t used = 0;
    bool ok = true;
    fl_error err;

    op->delivering = true;
    if (!op->opened && op->handler.opened)
        op->handler.opened(op->handler.context);
    op->opened = true;
    while (!op->cancelled &&
           (ok = fl_codec_frame(op->request, is_protobuf, fl_buf_text(reply->body) + used,
                                reply->body->size - used, &frame, &err)) &&
           frame.size) {
        used += frame.size;
        op->handler.event(op->handler.context, frame.type, frame.object);
        fl_json_free(frame.object);
    }
    fl_buf_consume(reply->body, used);
    op->delivering = false;
    if (ok && !op->cancelled)
        return true;
    if (ok)
        cancel(&op->call);
    else
        finish(op, &err, frame.object);
    return false;
}

static void on_data(void *context, const fl_http_reply *reply)
{
    deliver_events(context, reply);
}

static void on_queued(void *context, bool is_queued)
{
    const operation *op = context;

    if (op->handler.queued)
        op->handler.queued(op->handler.context, is_queued);
}

static void on_done(void *context, const fl_error *failure, const fl_http_reply *reply)
{
    operation *op = context;
    fl_error err;

    op->exchange = NULL;
    if (failure) {
        finish(op, failure, NULL);
    } else if (op->request->verb != FL_WATCH || reply->status / 100 != 2) {
        fl_json *body = fl_codec_reply(op->request, reply, &err);

        if (op->request->skips_unusable && fl_json_get(body, FL_SKIPPED))
            fl_logf(op->kube->log, FINLUA_ERROR, FL_NO_SUBJECT,
                    "a list of %s has what cannot be used, and that is left out: %s",
                    op->request->kind->name, fl_json_get_string(body, FL_SKIPPED));
        finish(op, err.status ? &err : NULL, body);
    } else if (deliver_events(op, reply)) {
        const char *rest = fl_buf_text(reply->body);

        fl_error_set(&err, FINLUA_ERR_NETWORK, "the watch ended in the middle of an event");
        finish(op, strspn(rest, " \r\n") < reply->body->size ? &err : NULL, NULL);
    }
}

static void add_segment(fl_buf *path, const char *text)
{
    fl_buf_putc(path, '/');
    fl_text_url_escape(path, text, strlen(text));
}

static void add_parameter(fl_buf *path, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    fl_buf_printf(path, "%c%s=", strchr(fl_buf_text(path), '?') ? '&' : '?', name);
    fl_text_url_escape(path, value, strlen(value));
}

static void add_number(fl_buf *path, const char *name, int64_t value)
{
    char text[FL_NUMBER_SIZE];

    if (!value)
        return;
    snprintf(text, sizeof text, "%" PRId64, value);
    add_parameter(path, name, text);
}

static bool deletes(const fl_request *request)
{
    return request->verb == FL_DELETE || request->verb == FL_DELETE_COLLECTION;
}

static void write_path(fl_buf *path, const fl_request *request)
{
    const fl_kind *kind = request->kind;

    fl_buf_puts(path, *kind->group ? "/apis" : "/api");
    if (*kind->group)
        add_segment(path, kind->group);
    add_segment(path, kind->version);
    if (request->namespace) {
        fl_buf_puts(path, "/namespaces");
        add_segment(path, request->namespace);
    }
    add_segment(path, kind->resource);
    if (request->name)
        add_segment(path, request->name);
    for (const char *at = request->subresource; fl_text_given(at); at += *at == '/') {
        const size_t size = strcspn(at, "/");

        fl_buf_putc(path, '/');
        fl_text_url_escape(path, at, size);
        at += size;
    }
    add_parameter(path, "allowWatchBookmarks", request->bookmarks ? "true" : NULL);
    add_parameter(path, "continue", request->continue_token);
    add_parameter(path, "dryRun", request->dry_run && !deletes(request) ? "All" : NULL);
    add_parameter(path, "fieldManager", request->field_manager);
    add_parameter(path, "fieldSelector", request->field_selector);
    add_parameter(path, "force", request->force ? "true" : NULL);
    add_parameter(path, "labelSelector", request->label_selector);
    add_number(path, "limit", request->limit);
    add_parameter(path, "resourceVersion", request->resource_version);
    add_parameter(path, "resourceVersionMatch", request->resource_version_match);
    add_number(path, "timeoutSeconds", request->timeout_seconds);
    add_parameter(path, "watch", request->verb == FL_WATCH ? "true" : NULL);
}

/* With a body, the server reads a delete's dry run there and ignores the query. */
static char *write_delete_options(const fl_request *request)
{
    fl_auto_json *options = request->body ? fl_json_copy(request->body) : fl_json_new_object();
    const bool ok =
        fl_json_set_string(options, "kind", "DeleteOptions") &&
        fl_json_set_string(options, "apiVersion", "v1") &&
        (!request->dry_run || fl_json_append(fl_json_ensure(options, "dryRun", FL_JSON_ARRAY),
                                             fl_json_new_string("All")));
    return ok ? fl_json_print(options) : NULL;
}

static fl_exchange describe(const fl_request *request)
{
    static const char *const methods[] = {"GET", "GET",   "GET",    "POST",
                                          "PUT", "PATCH", "DELETE", "DELETE"};
    static const char *const patch_types[] = {
        "application/merge-patch+json", "application/json-patch+json",
        "application/strategic-merge-patch+json", "application/apply-patch+yaml"};
    const fl_verb verb = request->verb;
    fl_exchange exchange = {
        .method = methods[verb],
        .priority = request->priority,
        .allowance = verb == FL_WATCH ? NULL : request->allowance,
        .is_final = fl_text_equal(request->subresource, "eviction"),
        .accept = request->subresource ? "application/json, */*" : "application/json",
        .content_type = verb == FL_PATCH ? patch_types[request->patch_type] : "application/json"};

    if (request->metadata_only && !deletes(request))
        exchange.accept = verb == FL_LIST ? ACCEPT_METADATA("PartialObjectMetadataList")
                                          : ACCEPT_METADATA("PartialObjectMetadata");
    if (request->timeout_seconds)
        exchange.timeout = (double)request->timeout_seconds + WATCH_GRACE;
    else if (verb == FL_WATCH)
        exchange.timeout = ENDLESS_WATCH;
    else if (verb == FL_DELETE_COLLECTION || (verb == FL_LIST && request->limit != 1))
        exchange.timeout = COLLECTION_TIMEOUT;
    return exchange;
}

/* The exchange is sent again after a refusal, whose body is therefore left alone. */
static bool strain(fl_strainer *strainer, fl_buf *body)
{
    fl_sifter *sifter = &FL_OWNER(strainer, operation, strainer)->sifter;

    if (body->size < SIFTED_FROM && !sifter->start)
        return true;
    fl_sift(sifter, body);
    return sifter->start && sifter->kept <= sifter->sieve.most && body->size < MOST_LEFT;
}

static bool start(operation *op, const fl_request *request)
{
    fl_exchange exchange = describe(request);
    const bool has_body = deletes(request) || request->body;
    char *body = NULL;
    fl_auto_buf path = {0};

    if (has_body)
        body = deletes(request) ? write_delete_options(request) : fl_json_print(request->body);
    write_path(&path, request);
    op->strainer.strain = strain;
    op->sifter = (fl_sifter){.kind = request->kind, .sieve = request->sieve};
    exchange.strainer = request->sieve.most ? &op->strainer : NULL;
    exchange.path = path.data;
    exchange.body = body;
    if (!path.failed && (body || !has_body))
        op->exchange =
            fl_session_send(op->kube->session, &exchange,
                            (fl_http_handler){.done = on_done,
                                              .data = request->verb == FL_WATCH ? on_data : NULL,
                                              .context = op,
                                              .queued = on_queued});
    free(body);
    return op->exchange != NULL;
}

static void refuse(fl_timer *timer)
{
    operation *op = FL_OWNER(timer, operation, timer);
    fl_error err;

    fl_request_check(op->request, &err);
    finish(op, &err, NULL);
}

static fl_call *send(fl_store *store, const fl_request *request, fl_handler handler)
{
    operation *op = malloc(sizeof *op);
    fl_request bodiless = *request;
    fl_error err;

    if (!op)
        return NULL;
    bodiless.body = NULL;
    *op = (operation){.call = {cancel}, .kube = FL_OWNER(store, kube, store), .handler = handler};
    const bool is_valid = fl_request_check(request, &err);
    if (!(op->request = fl_request_copy(&bodiless)) || (is_valid && !start(op, request))) {
        cancel(&op->call);
        return NULL;
    }
    if (!is_valid)
        fl_timer_start(op->kube->clock, &op->timer, 0, refuse);
    return &op->call;
}

static fl_call *resolve(fl_store *store, const char *name, fl_resolved_fn done, void *context)
{
    return fl_discovery_resolve(FL_OWNER(store, kube, store)->discovery, name, done, context);
}

static fl_call *get_schema(fl_store *store, const fl_kind *kind, fl_handler handler)
{
    return fl_openapi_get(FL_OWNER(store, kube, store)->session, kind, handler);
}

static void free_kube(fl_store *store)
{
    kube *k = FL_OWNER(store, kube, store);

    fl_discovery_free(k->discovery);
    fl_session_free(k->session);
    free(k);
}

fl_store *fl_kube_new(const fl_session_options *options, fl_json *profile, fl_error *err)
{
    fl_session *session = fl_session_new(options, profile, err);

    if (!session)
        return NULL;
    kube *k = malloc(sizeof *k);
    fl_discovery *discovery = k ? fl_discovery_new(options->clock, session) : NULL;
    if (!discovery) {
        free(k);
        fl_session_free(session);
        return fl_error_no_memory(err);
    }
    *k = (kube){.store = {.resolve = resolve,
                          .send = send,
                          .describe = get_schema,
                          .free = free_kube,
                          .catalog = fl_discovery_catalog(discovery),
                          .is_remote = true,
                          .time = fl_session_time(session)},
                .clock = options->clock,
                .log = options->log,
                .session = session,
                .discovery = discovery};
    return &k->store;
}
