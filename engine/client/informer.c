#include "client/informer.h"

#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/map.h"
#include "base/text.h"
#include "client/reflector.h"
#include "object/meta.h"

struct fl_informer {
    fl_reflector reflector;
    fl_store *const *store;
    fl_informer_events events;
    char *resource, *namespace, *default_namespace, *labels, *fields;
    fl_call *resolving;
    fl_timer timer; /* looks the resource up, or frees the cache after a stop */
    unsigned failures;
    fl_error failure;
    fl_map entries;
    bool stopped;
};

typedef struct entry {
    fl_map_node node;
    fl_json *object;
    bool listed;
    char key[];
} entry;

/* A space sorts before any character of a namespace. */
static char *key_of(const char *namespace, const char *name)
{
    fl_buf key = {0};

    fl_buf_printf(&key, "%s %s", namespace, name);
    return fl_buf_take(&key);
}

static entry *find(const fl_informer *informer, const char *key)
{
    fl_map_node *node = fl_map_find(&informer->entries, key);

    return node ? FL_OWNER(node, entry, node) : NULL;
}

static void notify(fl_informer *informer, fl_event_type type, const fl_json *object,
                   const fl_json *old)
{
    if (informer->events.changed)
        informer->events.changed(informer->events.context, type, object, old);
}

static void notify_settled(fl_informer *informer)
{
    if (informer->events.settled)
        informer->events.settled(informer->events.context);
}

static void evict(fl_informer *informer, entry *e, const fl_json *last)
{
    fl_map_remove(&informer->entries, &e->node);
    notify(informer, FL_DELETED, last ? last : e->object, NULL);
    fl_json_free(e->object);
    free(e);
}

static entry *add_entry(fl_informer *informer, const char *key)
{
    const size_t size = strlen(key) + 1;
    entry *e = calloc(1, sizeof *e + size);

    if (!e)
        return NULL;
    e->node.key = memcpy(e->key, key, size);
    if (fl_map_insert(&informer->entries, &e->node))
        return e;
    free(e);
    return NULL;
}

static bool same(const entry *e, const fl_json *object, fl_field field)
{
    return strcmp(fl_meta_string(e->object, field), fl_meta_string(object, field)) == 0;
}

static bool store_object(fl_informer *informer, const char *key, entry *e, const fl_json *object)
{
    if (e && same(e, object, FL_META_resource_version))
        return e->listed = true;

    fl_json *copy = fl_json_copy(object), *old = e ? e->object : NULL;
    if (!copy || (!e && !(e = add_entry(informer, key)))) {
        fl_json_free(copy);
        return false;
    }
    e->object = copy;
    e->listed = true;
    notify(informer, old ? FL_MODIFIED : FL_ADDED, copy, old);
    fl_json_free(old);
    return true;
}

static bool on_object(fl_reflector *reflector, const fl_json *object, bool deleted)
{
    fl_informer *informer = reflector->context;
    char *key =
        key_of(fl_meta_string(object, FL_META_namespace), fl_meta_string(object, FL_META_name));
    entry *e = key ? find(informer, key) : NULL;

    if (e && (deleted || !same(e, object, FL_META_uid))) {
        evict(informer, e, deleted ? object : NULL);
        e = NULL;
    }
    const bool ok = key && (deleted || store_object(informer, key, e, object));
    free(key);
    return ok;
}

static void unlist(fl_map_node *node, void *context)
{
    (void)context;
    FL_OWNER(node, entry, node)->listed = false;
}

static void evict_unlisted(fl_map_node *node, void *informer)
{
    if (!FL_OWNER(node, entry, node)->listed)
        evict(informer, FL_OWNER(node, entry, node), NULL);
}

static void on_list_begins(fl_reflector *reflector)
{
    fl_map_each(&((fl_informer *)reflector->context)->entries, unlist, NULL);
}

static void on_list_ends(fl_reflector *reflector)
{
    fl_map_each(&((fl_informer *)reflector->context)->entries, evict_unlisted, reflector->context);
}

static void on_watching(fl_reflector *reflector)
{
    fl_informer *informer = reflector->context;

    informer->failure.status = FINLUA_OK;
    informer->failures = 0;
    notify_settled(informer);
}

static void resolve(fl_timer *timer);

static void fail(fl_informer *informer, const fl_error *err, bool resolve_again)
{
    fl_clock *clock = informer->reflector.clock;

    informer->failure = *err;
    if (resolve_again && !informer->stopped)
        fl_timer_start(clock, &informer->timer,
                       fl_clock_backoff(clock, 0.25, 5, ++informer->failures), resolve);
    notify_settled(informer);
}

static void on_failure(fl_reflector *reflector, const fl_error *err)
{
    fail(reflector->context, err, err->status == FINLUA_ERR_UNKNOWN_KIND);
}

static const fl_reflector_events EVENTS = {.list_begins = on_list_begins,
                                           .object = on_object,
                                           .list_ends = on_list_ends,
                                           .watching = on_watching,
                                           .fails = on_failure};

static void on_resolved(void *context, const fl_error *err, const fl_kind *kind)
{
    fl_informer *informer = context;
    fl_request *scope = &informer->reflector.scope;

    informer->resolving = NULL;
    if (err) {
        fail(informer, err, true);
        return;
    }
    scope->kind = kind;
    scope->namespace = informer->namespace || !kind->namespaced ? informer->namespace
                                                                : informer->default_namespace;
    fl_reflector_start(&informer->reflector);
}

static void resolve(fl_timer *timer)
{
    fl_informer *informer = FL_OWNER(timer, fl_informer, timer);
    fl_store *store = informer->reflector.store = *informer->store;
    fl_error err;

    fl_reflector_stop(&informer->reflector);
    if (!(informer->resolving = store->resolve(store, informer->resource, on_resolved, informer))) {
        fl_error_no_memory(&err);
        fail(informer, &err, true);
    }
}

fl_informer *fl_informer_new(fl_clock *clock, fl_store *const *store, const fl_request *request,
                             fl_informer_events events)
{
    fl_informer *informer = calloc(1, sizeof *informer);

    if (!informer)
        return NULL;
    informer->store = store;
    informer->events = events;
    informer->reflector = (fl_reflector){.clock = clock, .events = &EVENTS, .context = informer};
    if (!fl_text_replace(&informer->resource, request->resource) ||
        !fl_text_replace(&informer->namespace, request->namespace) ||
        !fl_text_replace(&informer->default_namespace, request->default_namespace) ||
        !fl_text_replace(&informer->labels, request->label_selector) ||
        !fl_text_replace(&informer->fields, request->field_selector)) {
        fl_informer_free(informer);
        return NULL;
    }
    informer->reflector.scope = (fl_request){.metadata_only = request->metadata_only,
                                             .label_selector = informer->labels,
                                             .field_selector = informer->fields};
    fl_timer_start(clock, &informer->timer, 0, resolve);
    return informer;
}

static void let_go(fl_timer *timer)
{
    fl_informer *informer = FL_OWNER(timer, fl_informer, timer);

    fl_reflector_stop(&informer->reflector);
    on_list_begins(&informer->reflector);
    on_list_ends(&informer->reflector);
    fl_map_free(&informer->entries);
}

void fl_informer_stop(fl_informer *informer)
{
    informer->events = (fl_informer_events){0};
    informer->stopped = true;
    fl_call_cancel(&informer->resolving);
    fl_timer_start(informer->reflector.clock, &informer->timer, 0, let_go);
}

void fl_informer_free(fl_informer *informer)
{
    if (!informer)
        return;
    fl_informer_stop(informer);
    fl_timer_stop(informer->reflector.clock, &informer->timer);
    let_go(&informer->timer);
    free(informer->resource);
    free(informer->namespace);
    free(informer->default_namespace);
    free(informer->labels);
    free(informer->fields);
    free(informer);
}

bool fl_informer_is_synced(const fl_informer *informer)
{
    return informer->reflector.synced && !informer->stopped;
}

const fl_error *fl_informer_failure(const fl_informer *informer)
{
    return informer->failure.status ? &informer->failure : NULL;
}

/* What the cache does not cover must not look absent. */
static bool check_read(const fl_informer *informer, fl_request *request, fl_error *err)
{
    const char *own = informer->reflector.scope.namespace;

    request->kind = informer->reflector.scope.kind;
    if (!request->namespace)
        request->namespace = own;
    return fl_request_check(request, err) &&
           (!own || fl_text_equal(own, request->namespace) ||
            fl_bad_input(err, "the informer covers only the namespace \"%s\"", own));
}

const fl_json *fl_informer_get(const fl_informer *informer, const char *namespace, const char *name,
                               fl_error *err)
{
    fl_request request = {.verb = FL_GET, .namespace = namespace, .name = name};

    if (!check_read(informer, &request, err))
        return NULL;
    char *key = key_of(request.namespace ? request.namespace : "", name);
    const entry *e = key ? find(informer, key) : NULL;
    if (!e)
        fl_error_set(err, key ? FINLUA_ERR_NOT_FOUND : FINLUA_ERR_MEMORY, "%s",
                     key ? "not found" : "out of memory");
    free(key);
    return e ? e->object : NULL;
}

typedef struct gathering {
    const char *namespace;
    const fl_selector *selector;
    fl_json *found;
    bool ok;
} gathering;

static void gather(fl_map_node *node, void *context)
{
    gathering *g = context;
    const fl_json *object = FL_OWNER(node, entry, node)->object;

    if ((!g->namespace || strcmp(g->namespace, fl_meta_string(object, FL_META_namespace)) == 0) &&
        (!g->selector || fl_selector_matches(g->selector, fl_meta_get(object, FL_META_labels))))
        g->ok = g->ok && fl_json_add(g->found, node->key, fl_json_copy(object));
}

fl_json *fl_informer_list(fl_informer *informer, const char *namespace, const fl_selector *selector,
                          fl_error *err)
{
    if (!check_read(informer, &(fl_request){.verb = FL_LIST, .namespace = namespace}, err))
        return NULL;

    gathering g = {namespace, selector, fl_json_new_object(), true};
    fl_json *list = fl_json_new_array();

    fl_map_each(&informer->entries, gather, &g);
    g.ok = g.ok && g.found && fl_json_sort(g.found);
    fl_json_each (item, g.found)
        g.ok = g.ok && fl_json_append(list, fl_json_detach(g.found, item));
    fl_json_free(g.found);
    return fl_json_keep_if(list, (g.ok && list) || fl_no_memory(err));
}
