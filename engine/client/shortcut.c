#include "client/shortcut.h"

#include "base/text.h"
#include "object/meta.h"
#include "object/selector.h"

enum {
    LEAST_PAGES = 4,
    KEPT_A_PAGE = 4, /* each costs a request, and a page costs the server more than that many */
    MOST_KEPT = 1000
};

static void read_next(fl_shortcut *s);

static void on_read(void *context, const fl_error *err, fl_json *given)
{
    fl_shortcut *s = context;
    fl_auto_json *list = given;

    s->call = NULL;
    if (err || !s->take(s, list))
        s->done(s, false);
    else
        read_next(s);
}

/* A get could not ask for a version. */
static void read_next(fl_shortcut *s)
{
    const fl_json *item = s->next;
    fl_request request = s->scope;
    fl_auto_buf selector = {0};

    if (!item) {
        s->done(s, true);
        return;
    }
    s->next = fl_json_next(item);
    fl_selector_for_name(&selector, fl_meta_string(item, FL_META_name));
    request.verb = FL_LIST;
    request.namespace = s->scope.kind->namespaced ? fl_meta_string(item, FL_META_namespace) : NULL;
    request.field_selector = selector.data;
    request.resource_version = s->version;
    request.resource_version_match = "Exact";
    if (selector.failed || !(s->call = s->store->send(s->store, &request,
                                                      (fl_handler){.done = on_read, .context = s})))
        s->done(s, false);
}

static bool count_and_sift(void *context, const fl_json *object)
{
    fl_shortcut *s = context;
    const bool keeps = s->scope.sieve.keeps(s->scope.sieve.context, object);

    s->uncounted -= !keeps;
    return keeps;
}

/* The version of a quiet kind's cache stays at that kind's last change, so an earlier one does not
 * prove that the cache is behind. Another number of objects does. */
static void on_cached(void *context, const fl_error *err, fl_json *list)
{
    fl_shortcut *s = context;
    const fl_json *items = fl_json_get(list, "items");
    const char *version = fl_meta_string(list, FL_META_resource_version);
    const int64_t number = fl_version_number(version);

    s->call = NULL;
    s->cached = list;
    s->next = fl_json_first(items);
    if (err || *fl_meta_string(list, FL_META_continue) || !number || number < s->least_version ||
        (number <= fl_version_number(s->version) &&
         s->uncounted != (int64_t)fl_json_count(items)) ||
        !fl_text_replace(&s->cache_version, version))
        s->done(s, false);
    else
        read_next(s);
}

bool fl_shortcut_start(fl_shortcut *shortcut, const fl_json *first_page, int64_t page_size,
                       int64_t least_version)
{
    const char *version = fl_meta_string(first_page, FL_META_resource_version);
    const int64_t left = fl_json_get_int(fl_json_get(first_page, "metadata"), "remainingItemCount");
    const int64_t most = left / page_size * KEPT_A_PAGE;
    fl_request request = shortcut->scope;

    if (left < LEAST_PAGES * page_size || !fl_version_number(version) ||
        fl_version_number(version) < least_version || /* etcd has been restored */
        fl_json_count(fl_json_get(first_page, "items")) > KEPT_A_PAGE ||
        !fl_text_replace(&shortcut->version, version) ||
        !fl_text_replace(&shortcut->continue_token, fl_meta_string(first_page, FL_META_continue)))
        return false;
    shortcut->least_version = least_version;
    shortcut->uncounted = page_size + left;
    request.verb = FL_LIST;
    request.resource_version = "0";
    request.limit = page_size; /* the cache ignores it, and a kind with no cache stops there */
    request.detail = FL_BRIEF;
    request.sieve =
        (fl_sieve){count_and_sift, shortcut, most < MOST_KEPT ? (size_t)most : MOST_KEPT};
    shortcut->call = shortcut->store->send(shortcut->store, &request,
                                           (fl_handler){.done = on_cached, .context = shortcut});
    return shortcut->call != NULL;
}

void fl_shortcut_stop(fl_shortcut *shortcut)
{
    fl_call_cancel(&shortcut->call);
    fl_text_replace(&shortcut->version, NULL);
    fl_text_replace(&shortcut->continue_token, NULL);
    fl_text_replace(&shortcut->cache_version, NULL);
    fl_json_free(shortcut->cached);
    shortcut->cached = NULL;
}
