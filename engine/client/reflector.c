#include "client/reflector.h"

#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "object/meta.h"

enum {
    OBJECTS_A_PAGE = 500,

    /* Silence proves nothing, so a watch is short: its clean end shows the connection works. */
    WATCH_SECONDS = 20,

    /* How late a watch may open, or end, before it is doubted. */
    LATE_SECONDS = 4,

    /* A watch from a version that a restored etcd has not reached is silent, with no error. */
    RELIST_SECONDS = 3600
};

static void resume(fl_timer *timer);

static void forget_place(fl_reflector *r)
{
    free(r->version);
    r->version = NULL;
}

static void retry(fl_reflector *r)
{
    fl_call_cancel(&r->call);
    fl_timer_start(r->clock, &r->timer, fl_clock_backoff(r->clock, 0.1, 5, ++r->failures), resume);
}

static void fail(fl_reflector *r, const fl_error *err)
{
    const bool expired = err->status == FINLUA_ERR_EXPIRED;

    if (expired || err->status == FINLUA_ERR_MEMORY || err->status == FINLUA_ERR_INPUT)
        forget_place(r);
    r->synced = false;
    r->is_forbidden = err->code == 403;
    retry(r);
    if (expired && r->failures <= 3)
        return;
    r->was_broken = true;
    r->events->fails(r, err);
}

static void fail_for_memory(fl_reflector *r)
{
    fl_error err;

    fl_error_no_memory(&err);
    fail(r, &err);
}

static void send(fl_reflector *r, const fl_request *request, fl_handler handler)
{
    handler.context = r;
    if (!(r->call = r->store->send(r->store, request, handler)))
        fail_for_memory(r);
}

static void on_event(void *context, fl_event_type type, const fl_json *object)
{
    fl_reflector *r = context;
    const char *version = fl_meta_string(object, FL_META_resource_version);

    r->failures = 0;
    if ((type != FL_BOOKMARK && !r->events->object(r, object, type == FL_DELETED)) ||
        (*version && !fl_text_replace(&r->version, version)))
        fail_for_memory(r);
}

static void on_opened(void *context)
{
    fl_reflector *r = context;

    fl_timer_stop(r->clock, &r->timer);
    r->watched_at = fl_clock_now(r->clock);
    r->synced = true;
    r->is_forbidden = false;
    if (r->events->watching)
        r->events->watching(r);
    r->was_broken = false;
}

static void watch(fl_reflector *r);

/* A server that was out of reach may have been restored meanwhile, and have passed our version with
 * another history. Only a list shows that. One that throttles us is there, and is spared it. */
static void lose_touch(fl_reflector *r, const fl_error *err)
{
    if (r->store->is_remote && !(err && err->code == 429))
        forget_place(r);
}

static void on_watch_end(void *context, const fl_error *err, fl_json *body)
{
    fl_reflector *r = context;
    const double now = fl_clock_now(r->clock);
    const bool lasted = now - r->watched_at > 1;

    r->call = NULL;
    fl_json_free(body);
    if (lasted)
        r->failures = 0;
    if (now - r->watched_at > WATCH_SECONDS + LATE_SECONDS)
        lose_touch(r, err);
    if (err)
        fail(r, err);
    else if (!r->version || now - r->listed_at > RELIST_SECONDS)
        fl_reflector_start(r);
    else if (lasted)
        watch(r);
    else
        retry(r);
}

/* The store may be waiting out a Retry-After, of which we hear nothing. */
static void on_late(fl_timer *timer)
{
    FL_OWNER(timer, fl_reflector, timer)->synced = false;
}

static void watch(fl_reflector *r)
{
    fl_request request = r->scope;

    request.verb = FL_WATCH;
    request.resource_version = r->version;
    request.bookmarks = true;
    request.timeout_seconds = r->store->is_remote ? WATCH_SECONDS : 0;
    r->watched_at = fl_clock_now(r->clock);
    if (r->store->is_remote)
        fl_timer_start(r->clock, &r->timer, LATE_SECONDS, on_late);
    send(r, &request, (fl_handler){.done = on_watch_end, .opened = on_opened, .event = on_event});
}

static void list_page(fl_reflector *r, const char *continue_token);

static void take_page(fl_reflector *r, const fl_json *page)
{
    const char *next = fl_meta_string(page, FL_META_continue);

    fl_json_each (item, fl_json_get(page, "items")) {
        if (!r->events->object(r, item, false)) {
            fail_for_memory(r);
            return;
        }
    }
    if (*next) {
        list_page(r, next);
    } else if (!fl_text_replace(&r->version, fl_meta_string(page, FL_META_resource_version))) {
        fail_for_memory(r);
    } else {
        r->listed_at = fl_clock_now(r->clock);
        r->events->list_ends(r);
        watch(r);
    }
}

static void on_page(void *context, const fl_error *err, fl_json *page)
{
    fl_reflector *r = context;

    r->call = NULL;
    r->is_forbidden = false;
    if (err)
        fail(r, err);
    else
        take_page(r, page);
    fl_json_free(page);
}

static void list_page(fl_reflector *r, const char *continue_token)
{
    fl_request request = r->scope;

    request.verb = FL_LIST;
    request.limit = OBJECTS_A_PAGE;
    request.continue_token = continue_token;
    send(r, &request, (fl_handler){.done = on_page});
}

static void on_confirmed(void *context, const fl_error *err, fl_json *page)
{
    fl_reflector *r = context;

    r->call = NULL;
    fl_json_free(page);
    if (err) {
        lose_touch(r, err);
        fail(r, err);
    } else {
        watch(r);
    }
}

/* Unlike a watch, a list tells us when the server has not reached our version. */
static void confirm_place(fl_reflector *r)
{
    fl_request request = r->scope;

    request.verb = FL_LIST;
    request.metadata_only = true;
    request.limit = 1;
    request.resource_version = r->version;
    request.resource_version_match = "NotOlderThan";
    send(r, &request, (fl_handler){.done = on_confirmed});
}

static void resume(fl_timer *timer)
{
    fl_reflector *r = FL_OWNER(timer, fl_reflector, timer);

    if (r->version) {
        confirm_place(r);
        return;
    }
    r->events->list_begins(r);
    list_page(r, NULL);
}

void fl_reflector_start(fl_reflector *reflector)
{
    fl_reflector_stop(reflector);
    fl_timer_start(reflector->clock, &reflector->timer, 0, resume);
}

void fl_reflector_stop(fl_reflector *reflector)
{
    fl_call_cancel(&reflector->call);
    fl_timer_stop(reflector->clock, &reflector->timer);
    forget_place(reflector);
    reflector->synced = false;
}
