/* Under finlua.kube, which has checked the options: requests, watches and further clusters. */
#include <string.h>

#include "base/text.h"
#include "bindings/lua/bindings.h"
#include "client/events.h"
#include "client/request.h"
#include "core/uses.h"
#include "object/selector.h"

#define CLUSTER "finlua.cluster"

/* What may wait for a watch's reader. */
enum { BACKLOG_LIMIT = 256 << 20 };

enum { CLUSTER_ARGUMENT = 1, REQUEST_ARGUMENT };

static int dispose_cluster(lua_State *L)
{
    fl_store **store = lua_touserdata(L, 1);

    if (*store)
        (*store)->free(*store);
    *store = NULL;
    return 0;
}

fl_store **fl_cluster_new(lua_State *L)
{
    return fl_userdata_new(L, CLUSTER, sizeof(fl_store *), 0, dispose_cluster);
}

fl_store **fl_cluster_check(lua_State *L, int index)
{
    return luaL_checkudata(L, index, CLUSTER);
}

/* connect(options) -> cluster */
static int connect_to(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);
    const fl_json *options = fl_check_json(L, 1, "options")->json;
    fl_store **store = fl_cluster_new(L);

    FL_OR_RAISE(L, *store = platform->services->connect(platform->services, options,
                                                        platform->turn != NULL, &err));
    return 1;
}

static int choice(lua_State *L, const char *name, const char *const *choices)
{
    lua_getfield(L, REQUEST_ARGUMENT, name);
    const int index = luaL_checkoption(L, -1, choices[0], choices);
    lua_pop(L, 1);
    return index;
}

fl_store *const *fl_check_request(lua_State *L, fl_request *request)
{
    static const char *const verbs[] = {
        "get", "list", "watch", "create", "update", "patch", "delete", "delete_collection", NULL};
    static const char *const patch_types[] = {"merge", "json", "strategic", "apply", NULL};
    const fl_platform *platform = fl_platform_of(L);
    const fl_services *services = platform->services;
    const bool own = lua_isnil(L, CLUSTER_ARGUMENT);
    const int at = REQUEST_ARGUMENT;

    luaL_checktype(L, at, LUA_TTABLE);

    *request =
        (fl_request){.resource = fl_field_text(L, at, "resource"),
                     .default_namespace = own ? services->default_namespace : NULL,
                     .expected_kind = fl_field_text(L, at, "kind"),
                     .all = fl_field_flag(L, at, "all"),
                     .verb = (fl_verb)choice(L, "verb", verbs),
                     .namespace = fl_field_text(L, at, "namespace"),
                     .name = fl_field_text(L, at, "name"),
                     .subresource = fl_field_text(L, at, "subresource"),
                     .metadata_only = fl_field_flag(L, at, "metadata_only"),
                     .patch_type = (fl_patch_type)choice(L, "type", patch_types),
                     .label_selector = fl_field_text(L, at, "selector"),
                     .field_selector = fl_field_text(L, at, "field_selector"),
                     .resource_version = fl_field_text(L, at, "resource_version"),
                     .resource_version_match = fl_field_text(L, at, "resource_version_match"),
                     .continue_token = fl_field_text(L, at, "continue"),
                     .limit = (int64_t)fl_field_number(L, at, "limit"),
                     .timeout_seconds = (int64_t)fl_field_number(L, at, "timeout"),
                     .bookmarks = fl_field_flag(L, at, "bookmarks"),
                     .field_manager = fl_field_text(L, at, "field_manager"),
                     .force = fl_field_flag(L, at, "force"),
                     .dry_run = fl_field_flag(L, at, "dry_run")};

    /* A script acts under the engine's account; a command and a program, under their user's. */
    request->screen.hides_records =
        own && !platform->turn && (!services->command || platform->scope->about.key);
    request->screen.hides_secrets_in = platform->add_own_settings ? &services->home : NULL;
    if (own && services->store && services->store->is_polled)
        fl_raise(L, "finlua.kube cannot read the host's tables; ask one of the host's functions");
    return own ? &services->store : fl_cluster_check(L, CLUSTER_ARGUMENT);
}

/* Shows the request that the arguments describe, if the engine is traced. `err` may be NULL. */
static void show(lua_State *L, const fl_error *err)
{
    const fl_platform *platform = fl_platform_of(L);
    fl_tracer *tracer = platform->services->tracer;
    fl_request request;

    if (platform->services->command && !platform->scope->about.key)
        return; /* a command's own */
    if (tracer && fl_check_request(L, &request) == &platform->services->store)
        tracer->request(tracer, platform->scope->about, &request, err && err->status ? err : NULL);
}

/* show_request(cluster, request) */
static int show_request(lua_State *L)
{
    show(L, NULL);
    return 0;
}

static void on_opened(void *context)
{
    fl_operation *operation = context;

    operation->status = 200;
    fl_operation_signal(operation);
}

/* An event waits as one line: a digit for its type, then its object. */
static void on_event(void *context, fl_event_type type, const fl_json *object)
{
    fl_operation *operation = context;
    fl_buf *backlog = &operation->bytes;
    fl_error err;

    if (operation->offset > backlog->size / 2) {
        fl_buf_consume(backlog, operation->offset);
        operation->offset = 0;
    }
    fl_buf_putc(backlog, (char)('0' + type));
    fl_json_write(backlog, object, 0);
    fl_buf_putc(backlog, '\n');
    if (!backlog->failed && backlog->size - operation->offset <= BACKLOG_LIMIT) {
        fl_operation_signal(operation);
        return;
    }
    fl_call_cancel(&operation->call);
    fl_error_set(&err, FINLUA_ERR_MEMORY, "the watch's events come faster than they are read");
    fl_operation_end(operation, &err);
}

/* Leaves the operation on top of the stack. It keeps the cluster alive. */
static fl_operation *start(lua_State *L)
{
    fl_request request;
    fl_store *store = *fl_check_request(L, &request);

    lua_settop(L, REQUEST_ARGUMENT);
    if (request.verb > FL_WATCH && fl_platform_of(L)->services->dry_run)
        fl_end_dry_run(L, lua_pushfstring(L, "%s %s %s", fl_verb_name(request.verb),
                                          request.resource, request.name ? request.name : ""));
    if (lua_getfield(L, REQUEST_ARGUMENT, "body") != LUA_TNIL)
        request.body = fl_check_json(L, -1, "body")->json;

    request.allowance = fl_platform_of(L)->allowance;
    fl_operation *operation = fl_operation_new(L);
    lua_pushvalue(L, CLUSTER_ARGUMENT);
    lua_setiuservalue(L, -2, 1);
    if (!store)
        fl_raise(L, "there is no cluster");
    operation->call = fl_client_send(operation->clock, store, &request,
                                     (fl_handler){.done = fl_keep_answer,
                                                  .opened = on_opened,
                                                  .event = on_event,
                                                  .context = operation,
                                                  .queued = fl_operation_queued});
    if (!operation->call)
        fl_raise_no_memory(L);
    return operation;
}

/* A dry run prints the call that a script would make, which may hold what it has read. */
static bool mask_if_secret(fl_log *log, const fl_json *object)
{
    const bool is_secret = fl_text_equal(fl_json_get_string(object, "kind"), "Secret");
    bool ok = true;

    fl_json_each (item, fl_json_get(object, "items"))
        ok = ok && mask_if_secret(log, item);
    fl_json_each (entry, is_secret ? fl_json_get(object, "data") : NULL) {
        fl_auto_buf value = {0};

        ok = ok && (!fl_base64_decode(&value, fl_json_string(entry)) ||
                    fl_secrets_add(&log->secrets, fl_buf_text(&value), value.size, false));
    }
    return ok;
}

static int answered(lua_State *L, int status, lua_KContext index)
{
    const fl_operation *operation = fl_operation_resumed(L, index);

    (void)status;
    show(L, &operation->err);
    if (operation->err.status)
        return fl_return_failure(L, &operation->err, operation->json);
    const fl_services *services = fl_platform_of(L)->services;
    if (services->dry_run && !mask_if_secret(services->log, operation->json))
        return fl_raise_no_memory(L);
    fl_value_push_object(L, operation->json);
    lua_pushboolean(L, fl_delete_is_pending(operation->json));
    return 2;
}

/* request(cluster, request) -> the reply and whether it shows a deletion pending; or nil and a
 * failure */
static int request(lua_State *L)
{
    start(L);
    lua_toclose(L, -1);
    return fl_operation_await(L, lua_gettop(L), answered);
}

static int opened(lua_State *L, int status, lua_KContext index)
{
    fl_operation *operation = fl_operation_resumed(L, index);

    (void)status;
    show(L, operation->status ? NULL : &operation->err);
    if (!operation->status && operation->err.status)
        return fl_return_failure(L, &operation->err, operation->json);
    lua_pushvalue(L, (int)index);
    return 1;
}

/* watch(cluster, request) -> a closable watch, once it is open; or nil and a failure */
static int watch(lua_State *L)
{
    start(L);
    return fl_operation_await(L, lua_gettop(L), opened);
}

static int read_event(lua_State *L, int status, lua_KContext index)
{
    fl_operation *operation = fl_operation_resumed(L, index);
    const char *line = fl_buf_text(&operation->bytes) + operation->offset,
               *end = strchr(line, '\n');
    fl_error err;

    (void)status;
    if (!end)
        return operation->err.status ? fl_return_failure(L, &operation->err, operation->json) : 0;
    operation->offset += (size_t)(end + 1 - line);

    fl_box *box = fl_box_new(L);
    const char *type = fl_event_name((fl_event_type)(*line - '0'));
    if (!(box->json = fl_json_parse(line + 1, (size_t)(end - line), &err)))
        return fl_return_failure(L, &err, NULL);
    lua_pushstring(L, type);
    fl_value_push_object(L, box->json);
    return 2;
}

/* next_event(watch) -> type and object; nothing at the end; or nil and a failure */
static int next_event(lua_State *L)
{
    fl_operation *operation = luaL_checkudata(L, 1, FL_OPERATION);

    operation->ready = operation->ended || operation->offset < operation->bytes.size;
    return fl_operation_await(L, 1, read_event);
}

static void on_posted(void *operation, const fl_error *err)
{
    fl_keep_answer(operation, NULL, fl_json_new_bool(!err));
}

/* event(cluster, obj, reason, note, is_warning) -> whether it was posted */
static int post_event(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);
    fl_store *store = lua_isnil(L, 1) ? platform->services->store : *fl_cluster_check(L, 1);
    fl_event event = {.key = platform->scope->about.key,
                      .reason = luaL_checkstring(L, 3),
                      .note = luaL_checkstring(L, 4),
                      .is_warning = lua_toboolean(L, 5)};

    fl_end_dry_run(L, "post an Event");
    event.object = fl_check_json(L, 2, "obj")->json;
    fl_operation *operation = fl_operation_new(L);
    lua_toclose(L, -1);
    if (!store)
        return fl_raise(L, "there is no cluster");
    if (!(operation->call = fl_event_post(operation->clock, platform->services->log, store, &event,
                                          on_posted, operation)))
        return fl_raise_no_memory(L);
    return fl_operation_await(L, lua_gettop(L), fl_return_answer);
}

/* resource_name(value) -> the name as text */
static int resource_name(lua_State *L)
{
    lua_settop(L, 1);
    fl_box *box = fl_check_json(L, 1, "resource");

    FL_OR_RAISE(L, fl_resource_name(&box->buf, box->json, &err));
    return fl_return_text(L, &box->buf);
}

/* selector_text(value) -> a checked selector as text */
static int selector_text(lua_State *L)
{
    fl_box *box = fl_check_json(L, 1, "selector");
    fl_selector *selector;

    FL_OR_RAISE(L, selector = fl_selector_from_json(box->json, &err));
    fl_buf_puts(&box->buf, fl_selector_text(selector));
    fl_selector_free(selector);
    return fl_return_text(L, &box->buf);
}

static fl_json *describe(const fl_kind *kind)
{
    return fl_json_map(FL_TEXT("group", kind->group), FL_TEXT("version", kind->version),
                       FL_TEXT("resource", kind->resource), FL_TEXT("name", kind->name),
                       FL_TEXT("kind", kind->kind), FL_FLAG("namespaced", kind->namespaced),
                       FL_FLAG("has_status", kind->has_status));
}

/* kinds(cluster, name) -> the kind of that name, or nil and a failure. Without a name, every
 * resource at its preferred version. It goes by what the store knows from its last request. */
static int kinds(lua_State *L)
{
    const fl_store *store =
        lua_isnil(L, 1) ? fl_platform_of(L)->services->store : *fl_cluster_check(L, 1);
    const char *name = fl_optional_text(L, 2, "a resource");
    fl_box *box = fl_box_new(L);
    const fl_kind *named = NULL;

    if (!store)
        return fl_raise(L, "there is no cluster");
    FL_OR_FAIL(L, !name || (named = fl_catalog_find(store->catalog, name, &err)));
    bool ok = (box->json = named ? describe(named) : fl_json_new_array()) != NULL;
    for (const fl_kind *kind = name ? NULL : store->catalog->first; kind; kind = kind->next) {
        bool is_preferred = kind->rank > 0;

        for (const fl_kind *other = store->catalog->first; other; other = other->next)
            is_preferred = is_preferred && !(other->rank && other->rank < kind->rank &&
                                             fl_kind_same_resource(other, kind));
        ok = ok && (!is_preferred || fl_json_append(box->json, describe(kind)));
    }
    return fl_return_json(L, ok ? box->json : NULL, &FL_NO_MEMORY);
}

const fl_native fl_kube_natives[] = {
    {"connect", .plain = connect_to},          {"show_request", .plain = show_request},
    {"next_event", .plain = next_event},       {"resource_name", .plain = resource_name},
    {"selector_text", .plain = selector_text}, {"kinds", .plain = kinds},
    {"request", .waiting = request},           {"watch", .waiting = watch},
    {"event", .waiting = post_event},          {0}};
