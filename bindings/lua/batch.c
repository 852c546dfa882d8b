/* Under the commands: functions that run side by side, and the requests of a batch. */
#include <string.h>

#include "bindings/lua/bindings.h"
#include "client/request.h"

/* A coroutine that `side_by_side` runs. */
typedef struct worker {
    lua_State *thread;     /* NULL once it has returned */
    fl_operation *awaited; /* its own stack keeps that alive */
    bool is_cut_off;       /* its slice ended in the middle of its code */
} worker;

static bool can_go_on(const worker *w)
{
    return w->thread && (!w->awaited || w->awaited->ready || !w->awaited->scope);
}

/* Runs it until it waits, its slice is over, or it returns. */
static void resume(lua_State *L, worker *w)
{
    fl_platform *platform = fl_platform_of(L);
    int results;
    const int status = lua_resume(w->thread, L, 0, &results);

    w->is_cut_off = false;
    if (status == LUA_YIELD) {
        w->awaited = platform->scope->awaited;
        w->is_cut_off = !w->awaited;
        platform->scope->awaited = NULL;
        platform->suspending = false;
    } else if (status == LUA_OK) {
        w->thread = NULL;
    } else {
        lua_xmove(w->thread, L, 1);
        lua_error(L);
    }
}

/* Workers share tables, so no other may run while one is cut off. */
static void run_workers(lua_State *L, worker *workers, size_t count)
{
    size_t first = 0;

    for (size_t i = 0; i < count; i++) {
        worker *w = &workers[i];

        first = w->is_cut_off ? i : first;
        if (w->awaited && w->thread && w->awaited->follows_any)
            w->awaited->ready = true; /* it has workers of its own */
    }
    for (size_t i = 0; i < count; i++) {
        worker *w = &workers[(first + i) % count];

        if (can_go_on(w))
            resume(L, w);
        if (w->is_cut_off)
            return;
    }
}

/* The workers are below the operation at `index`, which any other of the scope makes ready. */
static int take_turns(lua_State *L, int status, lua_KContext index)
{
    fl_operation *any = lua_touserdata(L, (int)index);
    worker *workers = lua_touserdata(L, (int)index - 1);
    const size_t count = lua_rawlen(L, (int)index - 1) / sizeof *workers;
    bool is_over = true, must_wait = true;

    (void)status;
    run_workers(L, workers, count);
    for (const worker *w = workers; w < workers + count; w++) {
        is_over = is_over && !w->thread;
        must_wait = must_wait && !can_go_on(w);
    }
    if (is_over)
        return 0;
    any->ready = false;
    if (must_wait)
        return fl_operation_await(L, (int)index, take_turns);
    fl_platform_of(L)->suspending = true;
    return lua_yieldk(L, 0, index, take_turns);
}

/* side_by_side(count, work) calls `work` that many times, and returns when all have. Only while one
 * call waits do the others go on. An error is raised at once, and leaves them where they are. */
static int side_by_side(lua_State *L)
{
    const int count = (int)luaL_checkinteger(L, 1);

    luaL_checktype(L, 2, LUA_TFUNCTION);
    lua_createtable(L, count, 0);
    worker *workers = lua_newuserdatauv(L, (size_t)count * sizeof *workers, 0);
    for (int i = 0; i < count; i++) {
        workers[i] = (worker){.thread = lua_newthread(L)};
        lua_rawseti(L, -3, i + 1);
        lua_pushvalue(L, 2);
        lua_xmove(L, workers[i].thread, 1);
    }
    fl_operation_new(L)->follows_any = true;
    lua_toclose(L, -1);
    return take_turns(L, LUA_OK, lua_gettop(L));
}

static fl_request request_of(const fl_json *given)
{
    const char *verb = fl_json_get_string(given, "verb");
    const int64_t limit = fl_json_get_int(given, "limit");

    return (fl_request){.limit = (int)limit,
                        .verb = limit                         ? FL_LIST
                                : strcmp(verb, "create") == 0 ? FL_CREATE
                                : strcmp(verb, "patch") == 0  ? FL_PATCH
                                : strcmp(verb, "delete") == 0 ? FL_DELETE
                                                              : FL_GET,
                        .continue_token = fl_json_get_optional(given, "continue"),
                        .resource = fl_json_get_string(given, "resource"),
                        .namespace = fl_json_get_optional(given, "namespace"),
                        .name = fl_json_get_optional(given, "name"),
                        .subresource = fl_json_get_optional(given, "subresource"),
                        .body = fl_json_get(given, "body"),
                        .metadata_only = fl_json_is_true(fl_json_get(given, "metadata_only")),
                        .dry_run = fl_json_is_true(fl_json_get(given, "dry_run"))};
}

static void on_done(void *operation, const fl_error *err, fl_json *body)
{
    if (err)
        fl_json_free(body);
    fl_json *result =
        !err ? fl_json_map(FL_VALUE("reply", body))
             : fl_json_map(FL_MAP("failure", FL_TEXT("message", err->message),
                                  FL_INT("code", err->code), FL_TEXT("reason", err->reason),
                                  FL_FLAG("is_absent", err->status == FINLUA_ERR_NOT_FOUND)));
    fl_keep_answer(operation, result ? NULL : &FL_NO_MEMORY, result);
}

/* batch_request(request) -> { reply } or { failure }. It is a get, a list, a create, a merge patch
 * or a delete. */
static int send(lua_State *L)
{
    const fl_request request = request_of(fl_check_json(L, 1, "the request")->json);
    fl_operation *operation = fl_operation_new(L);

    lua_toclose(L, -1);
    operation->call = fl_client_send(operation->clock, fl_platform_of(L)->services->store, &request,
                                     (fl_handler){.done = on_done, .context = operation});
    return operation->call ? fl_operation_await(L, lua_gettop(L), fl_return_answer)
                           : fl_raise_no_memory(L);
}

const fl_native fl_batch_natives[] = {
    {"side_by_side", .plain = side_by_side}, {"batch_request", .plain = send}, {0}};
