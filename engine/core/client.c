#include "core/client.h"

#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "object/meta.h"

typedef struct pending {
    fl_call call;
    fl_call *inner;
    fl_timer timer;
    fl_clock *clock;
    fl_store *store;
    fl_handler handler;
    fl_order order;
    fl_json *body;
    char text[]; /* the order's strings */
} pending;

enum { STRING_COUNT = 12 };

static void list_strings(fl_order *order, const char **slots[STRING_COUNT])
{
    fl_request *r = &order->request;
    const char **all[STRING_COUNT] = {&order->resource,
                                      &order->default_namespace,
                                      &order->expected_kind,
                                      &r->namespace,
                                      &r->name,
                                      &r->subresource,
                                      &r->label_selector,
                                      &r->field_selector,
                                      &r->resource_version,
                                      &r->resource_version_match,
                                      &r->continue_token,
                                      &r->field_manager};

    memcpy(slots, all, sizeof all);
}

static void cancel(fl_call *call)
{
    pending *p = FL_OWNER(call, pending, call);

    fl_call_cancel(&p->inner);
    fl_timer_stop(p->clock, &p->timer);
    fl_json_free(p->body);
    free(p);
}

static void on_done(void *context, const fl_error *err, fl_json *body)
{
    pending *p = context;
    const fl_handler handler = p->handler;

    p->inner = NULL;
    cancel(&p->call);
    handler.done(handler.context, err, body);
}

static void on_opened(void *context)
{
    const pending *p = context;

    if (p->handler.opened)
        p->handler.opened(p->handler.context);
}

static void on_event(void *context, fl_event_type type, const fl_json *object)
{
    const pending *p = context;

    p->handler.event(p->handler.context, type, object);
}

static bool complete(pending *p, const fl_kind *kind, fl_error *err)
{
    fl_request *request = &p->order.request;
    const bool applies = request->verb == FL_PATCH && request->patch_type == FL_PATCH_APPLY;
    const bool writes_object =
        (applies || request->verb == FL_CREATE || request->verb == FL_UPDATE) &&
        (!request->subresource || strcmp(request->subresource, "status") == 0);

    request->kind = kind;
    if (!request->namespace && kind->namespaced)
        request->namespace = p->order.default_namespace;
    if (fl_text_given(p->order.expected_kind) && strcmp(p->order.expected_kind, kind->kind) != 0)
        return fl_bad_input(err, "the object is a %s, and this is a client for %s",
                            p->order.expected_kind, kind->name);
    if (!writes_object)
        return true;
    return (fl_meta_get(p->body, FL_META_api_version) ||
            fl_meta_set_string(p->body, FL_META_api_version, kind->api_version, err)) &&
           (fl_meta_get(p->body, FL_META_kind) ||
            fl_meta_set_string(p->body, FL_META_kind, kind->kind, err));
}

static void on_resolved(void *context, const fl_error *failure, const fl_kind *kind)
{
    pending *p = context;
    fl_error err;

    p->inner = NULL;
    if (!failure && complete(p, kind, &err)) {
        p->inner = p->store->send(
            p->store, &p->order.request,
            (fl_handler){.done = on_done, .opened = on_opened, .event = on_event, .context = p});
        if (p->inner)
            return;
        fl_error_no_memory(&err);
    }
    on_done(p, failure ? failure : &err, NULL);
}

static bool narrows(const char *selector)
{
    return selector && selector[strspn(selector, " \t\r\n,=")];
}

static bool check_reach(const fl_order *order, fl_error *err)
{
    const fl_request *request = &order->request;
    const bool narrow = narrows(request->label_selector) || narrows(request->field_selector);

    if (request->verb != FL_DELETE_COLLECTION || narrow != order->all)
        return true;
    return fl_bad_input(
        err, "deleting a collection needs either a selector that is not empty or all = true");
}

static void begin(fl_timer *timer)
{
    pending *p = FL_OWNER(timer, pending, timer);
    fl_error err;

    if (fl_request_check(&p->order.request, &err) && check_reach(&p->order, &err)) {
        if ((p->inner = p->store->resolve(p->store, p->order.resource, on_resolved, p)))
            return;
        fl_error_no_memory(&err);
    }
    on_done(p, &err, NULL);
}

fl_call *fl_client_send(fl_clock *clock, fl_store *store, const fl_order *order, fl_handler handler)
{
    const char **slots[STRING_COUNT];
    fl_order copy = *order;
    size_t size = 0;

    /* With no version the server must first prove its cache fresh, which fails on an older etcd.
     * "0" also starts with the existing objects, and then catches up. */
    if (copy.request.verb == FL_WATCH && !fl_text_given(copy.request.resource_version))
        copy.request.resource_version = "0";
    if (copy.request.verb == FL_PATCH && copy.request.patch_type == FL_PATCH_APPLY &&
        !copy.request.field_manager)
        copy.request.field_manager = "finlua"; /* other writes get it from the User-Agent */
    list_strings(&copy, slots);
    for (size_t i = 0; i < STRING_COUNT; i++)
        size += *slots[i] ? strlen(*slots[i]) + 1 : 0;

    pending *p = malloc(sizeof *p + size);
    fl_json *body = fl_json_copy(order->request.body);
    if (!p || (order->request.body && !body)) {
        free(p);
        fl_json_free(body);
        return NULL;
    }
    *p = (pending){
        .call = {cancel}, .clock = clock, .store = store, .handler = handler, .body = body};
    char *next = p->text;
    for (size_t i = 0; i < STRING_COUNT; i++) {
        const char *text = *slots[i];

        if (text) {
            *slots[i] = next;
            next = stpcpy(next, text) + 1;
        }
    }
    p->order = copy;
    p->order.request.body = body;
    fl_timer_start(clock, &p->timer, 0, begin);
    return &p->call;
}

bool fl_delete_is_pending(const fl_json *reply)
{
    int64_t grace;

    return fl_meta_is_deleting(reply) &&
           (fl_json_first(fl_meta_get(reply, FL_META_finalizers)) ||
            !fl_json_to_int(fl_meta_get(reply, FL_META_deletion_grace_period_seconds), &grace) ||
            grace != 0);
}
