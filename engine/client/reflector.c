#include "client/reflector.h"

#include <stdlib.h>

#include "base/list.h"
#include "base/text.h"
#include "object/meta.h"

enum {
    OBJECTS_A_PAGE = 500,

    /* After changes to this many objects, further ones wait for the end of the list. */
    MOST_AHEAD = 10000,

    /* Silence proves nothing, so a watch is short: its clean end shows the connection works. */
    WATCH_SECONDS = 20,

    /* How late a watch may open, or end, before it is doubted. */
    LATE_SECONDS = 4,

    /* A watch from a version that a restored etcd has not reached is silent, with no error. */
    RELIST_SECONDS = 3600,

    /* The server's cache can be stuck too, so a list in pages comes once a day. */
    MOST_SHORTCUTS = 24
};

static void resume(fl_timer *timer);

static void forget_version(fl_reflector *r)
{
    free(r->version);
    r->version = NULL;
}

static void stop_ahead(fl_reflector *r)
{
    fl_shortcut_stop(&r->shortcut);
    fl_call_cancel(&r->ahead);
    fl_text_replace(&r->ahead_version, NULL);
    fl_json_free(r->newer);
    r->newer = NULL;
    r->newer_count = 0;
}

static void retry(fl_reflector *r)
{
    stop_ahead(r);
    fl_call_cancel(&r->call);
    fl_timer_start(r->clock, &r->timer, fl_clock_backoff(r->clock, 0.1, 5, ++r->failures), resume);
}

static void fail(fl_reflector *r, const fl_error *err)
{
    const bool expired = err->status == FINLUA_ERR_EXPIRED;

    if (expired || err->status == FINLUA_ERR_MEMORY || err->status == FINLUA_ERR_INPUT)
        forget_version(r);
    r->synced = false;
    r->needs_pages = r->needs_pages || r->listed_at > 0;
    r->is_forbidden = err->code == 403;
    retry(r);
    if (expired && r->failures <= 3)
        return;
    r->was_broken = true;
    r->events->fails(r, err);
}

static void send(fl_reflector *r, const fl_request *request, fl_handler handler)
{
    handler.context = r;
    if (!(r->call = r->store->send(r->store, request, handler)))
        fail(r, &FL_NO_MEMORY);
}

static void on_event(void *context, fl_event_type type, const fl_json *object)
{
    fl_reflector *r = context;
    const char *version = fl_meta_string(object, FL_META_resource_version);
    const int64_t number = r->reported_version ? fl_version_number(version) : 0;

    if (type != FL_BOOKMARK && number && number <= r->listed_version) {
        r->needs_pages = true;
        fl_reflector_start(r);
        return;
    }
    r->failures = 0;
    r->is_new = type == FL_ADDED;
    if ((type != FL_BOOKMARK && !(number && number <= r->reported_version) &&
         !r->events->object(r, object, type == FL_DELETED)) ||
        (*version && !fl_text_replace(&r->version, version)))
        fail(r, &FL_NO_MEMORY);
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
 * another history. Only a list shows that. A server that throttles us was not out of reach, so it
 * needs no new list. */
static void note_unreachable(fl_reflector *r, const fl_error *err)
{
    if (r->store->is_remote && !(err && err->code == 429))
        forget_version(r);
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
        note_unreachable(r, err);
    if (err) {
        fail(r, err);
    } else if (!r->version || now - r->listed_at > RELIST_SECONDS) {
        r->needs_pages = r->needs_pages || !r->version;
        fl_reflector_start(r);
    } else if (lasted) {
        watch(r);
    } else {
        retry(r);
    }
}

/* The store may be waiting out a Retry-After, of which we hear nothing. */
static void on_late(fl_timer *timer)
{
    FL_OWNER(timer, fl_reflector, timer)->synced = false;
}

static fl_request watch_from(const fl_reflector *r, const char *version)
{
    fl_request request = r->scope;

    request.verb = FL_WATCH;
    request.resource_version = version;
    request.bookmarks = true;
    request.timeout_seconds = r->store->is_remote ? WATCH_SECONDS : 0;
    return request;
}

static void watch(fl_reflector *r)
{
    const fl_request request = watch_from(r, r->version);

    r->watched_at = fl_clock_now(r->clock);
    if (r->store->is_remote)
        fl_timer_start(r->clock, &r->timer, LATE_SECONDS, on_late);
    send(r, &request, (fl_handler){.done = on_watch_end, .opened = on_opened, .event = on_event});
}

static void on_event_ahead(void *context, fl_event_type type, const fl_json *object)
{
    fl_reflector *r = context;
    const char *version = fl_meta_string(object, FL_META_resource_version),
               *uid = fl_meta_string(object, FL_META_uid);

    r->is_new = type == FL_ADDED;
    r->newer_count += !fl_json_get(r->newer, uid);
    if ((type != FL_BOOKMARK && !(fl_json_set(r->newer, uid, fl_json_new_null()) &&
                                  r->events->object(r, object, type == FL_DELETED))) ||
        (*version && !fl_text_replace(&r->ahead_version, version)))
        fail(r, &FL_NO_MEMORY);
    else if (r->newer_count >= MOST_AHEAD)
        fl_call_cancel(&r->ahead);
}

/* After a clean end the next page opens another. A failure is left to the watch after the list. */
static void on_end_ahead(void *context, const fl_error *err, fl_json *body)
{
    fl_reflector *r = context;

    r->ahead = NULL;
    fl_json_free(body);
    if (err)
        r->newer_count = MOST_AHEAD;
}

static void on_opened_ahead(void *context)
{
    (void)context;
}

/* Every page shows the objects as they were at the first one's version. */
static void watch_ahead(fl_reflector *r, const char *version)
{
    if (r->ahead || r->newer_count >= MOST_AHEAD ||
        !(r->newer || (r->newer = fl_json_new_object())) ||
        !(r->ahead_version || fl_text_replace(&r->ahead_version, version)))
        return;
    const fl_request request = watch_from(r, r->ahead_version);
    r->ahead = r->store->send(r->store, &request,
                              (fl_handler){.done = on_end_ahead,
                                           .opened = on_opened_ahead,
                                           .event = on_event_ahead,
                                           .context = r});
}

static void list_page(fl_reflector *r, const char *continue_token);

static bool report_items(fl_reflector *r, const fl_json *list)
{
    bool ok = true;

    r->is_in_page = true;
    r->is_new = false;
    fl_json_each (item, fl_json_get(list, "items"))
        ok = ok && (fl_json_get(r->newer, fl_meta_string(item, FL_META_uid)) ||
                    r->events->object(r, item, false));
    r->is_in_page = false;
    return ok;
}

static void end_list(fl_reflector *r, const char *version)
{
    if (!fl_text_replace(&r->version, version)) {
        fail(r, &FL_NO_MEMORY);
        return;
    }
    stop_ahead(r);
    r->listed_at = fl_clock_now(r->clock);
    r->needs_pages = false;
    r->events->list_ends(r);
    watch(r);
}

static bool take_from_shortcut(fl_shortcut *shortcut, const fl_json *list)
{
    return report_items(FL_OWNER(shortcut, fl_reflector, shortcut), list);
}

static void on_shortcut_done(fl_shortcut *shortcut, bool is_whole)
{
    fl_reflector *r = FL_OWNER(shortcut, fl_reflector, shortcut);
    const char *reported = r->ahead_version ? r->ahead_version : shortcut->version;

    if (!is_whole) {
        r->shortcuts = 0;
        list_page(r, shortcut->continue_token);
        fl_shortcut_stop(shortcut);
        return;
    }
    r->listed_version = fl_version_number(shortcut->version);
    r->reported_version = fl_version_number(reported);
    end_list(r, fl_version_number(shortcut->cache_version) < r->listed_version
                    ? shortcut->cache_version
                    : reported);
}

static bool try_shortcut(fl_reflector *r, const fl_json *first_page)
{
    const bool is_allowed = r->takes_shortcut && !r->needs_pages && r->shortcuts < MOST_SHORTCUTS;

    r->shortcut = (fl_shortcut){
        .store = r->store, .scope = r->scope, .take = take_from_shortcut, .done = on_shortcut_done};
    const bool has_begun =
        is_allowed && fl_shortcut_start(&r->shortcut, first_page, OBJECTS_A_PAGE, r->least_version);
    r->shortcuts = has_begun ? r->shortcuts + 1 : 0;
    return has_begun;
}

static void take_page(fl_reflector *r, const fl_json *page)
{
    const char *next = fl_meta_string(page, FL_META_continue),
               *version = fl_meta_string(page, FL_META_resource_version);
    const bool is_first = r->pages++ == 0;

    if (!report_items(r, page)) {
        fail(r, &FL_NO_MEMORY);
    } else if (*next) {
        if (r->watches_ahead && *version)
            watch_ahead(r, version);
        if (!is_first || !try_shortcut(r, page))
            list_page(r, next);
    } else {
        end_list(r, r->ahead_version ? r->ahead_version : version);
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
        note_unreachable(r, err);
        fail(r, err);
    } else {
        watch(r);
    }
}

/* Unlike a watch, a list tells us when the server has not reached our version. */
static void confirm_version(fl_reflector *r)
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
        confirm_version(r);
        return;
    }
    r->pages = 0;
    r->listed_version = r->reported_version = 0;
    r->events->list_begins(r);
    list_page(r, NULL);
}

void fl_reflector_start(fl_reflector *reflector)
{
    const int64_t watched = fl_version_number(reflector->version);

    reflector->least_version =
        watched > reflector->reported_version ? watched : reflector->reported_version;
    fl_reflector_stop(reflector);
    fl_timer_start(reflector->clock, &reflector->timer, 0, resume);
}

const char *fl_reflector_version_before(const fl_reflector *reflector)
{
    return reflector->ahead_version ? reflector->ahead_version : reflector->version;
}

void fl_reflector_stop(fl_reflector *reflector)
{
    fl_call_cancel(&reflector->call);
    fl_timer_stop(reflector->clock, &reflector->timer);
    forget_version(reflector);
    stop_ahead(reflector);
    reflector->synced = false;
}
