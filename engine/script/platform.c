#include "script/platform.h"

#include <lauxlib.h>
#include <stdarg.h>
#include <string.h>

#include "base/text.h"
#include "core/steps.h"

static const char PLATFORM_KEY;

void fl_platform_attach(lua_State *L, fl_platform *platform)
{
    lua_pushlightuserdata(L, platform);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &PLATFORM_KEY);
}

fl_platform *fl_platform_of(lua_State *L)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &PLATFORM_KEY);
    fl_platform *platform = lua_touserdata(L, -1);
    lua_pop(L, 1);
    return platform;
}

void fl_scope_init(fl_scope *scope, const char *cannot_wait)
{
    *scope = (fl_scope){.cannot_wait = cannot_wait};
    fl_list_init(&scope->operations);
}

void fl_scope_close(fl_scope *scope)
{
    fl_list_drain (at, &scope->operations)
        fl_operation_close(FL_OWNER(at, fl_operation, link));
}

void fl_push_position(lua_State *L)
{
    enum { DEEPEST = 40 }; /* finding a level takes time in proportion to it */
    lua_Debug frame;

    for (int level = 0; level < DEEPEST && lua_getstack(L, level, &frame); level++) {
        lua_getinfo(L, "Sl", &frame);
        if (frame.currentline > 0 && !fl_text_starts(frame.source, "=finlua")) {
            lua_pushfstring(L, "%s:%d: ", *frame.source == '@' ? frame.source + 1 : frame.short_src,
                            frame.currentline);
            return;
        }
    }
    lua_pushliteral(L, "");
}

int fl_raise(lua_State *L, const char *format, ...)
{
    va_list args;

    fl_push_position(L);
    va_start(args, format);
    lua_pushvfstring(L, format, args);
    va_end(args);
    lua_concat(L, 2);
    return lua_error(L);
}

void fl_note_cause(lua_State *L, const fl_error *err)
{
    if (err->status == FINLUA_ERR_MEMORY)
        fl_platform_of(L)->scope->cause = FL_CAUSE_MEMORY;
}

int fl_raise_error(lua_State *L, const fl_error *err)
{
    fl_note_cause(L, err);
    return fl_raise(L, "%s", err->message);
}

int fl_raise_no_memory(lua_State *L)
{
    return fl_raise_error(L, &FL_NO_MEMORY);
}

void *fl_userdata_new(lua_State *L, const char *type, size_t size, int values,
                      lua_CFunction dispose)
{
    void *data = memset(lua_newuserdatauv(L, size, values), 0, size);

    /* Registered only when complete, in case memory runs out half way. */
    if (luaL_getmetatable(L, type) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_createtable(L, 0, 4);
        lua_pushstring(L, type);
        lua_setfield(L, -2, "__name");
        lua_pushboolean(L, false);
        lua_setfield(L, -2, "__metatable");
        if (dispose) {
            lua_pushcfunction(L, dispose);
            lua_setfield(L, -2, "__gc");
            lua_pushcfunction(L, dispose);
            lua_setfield(L, -2, "__close");
        }
        lua_pushvalue(L, -1);
        lua_setfield(L, LUA_REGISTRYINDEX, type);
    }
    lua_setmetatable(L, -2);
    return data;
}

void fl_operation_close(fl_operation *operation)
{
    if (operation->scope && operation->scope->awaited == operation)
        operation->scope->awaited = NULL;
    operation->scope = NULL;
    fl_list_remove(&operation->link);
    fl_list_remove(&operation->waiting);
    fl_call_cancel(&operation->call);
    fl_timer_stop(operation->clock, &operation->timer);
    fl_json_free(operation->json);
    operation->json = NULL;
    fl_buf_free(&operation->bytes);
    fl_buf_free(&operation->headers);
}

static int dispose(lua_State *L)
{
    fl_operation_close(lua_touserdata(L, 1));
    return 0;
}

static void check_can_wait(lua_State *L, const fl_platform *platform)
{
    if (platform->scope->cannot_wait)
        fl_raise(L, "no I/O or waiting is possible %s; do it in finalize",
                 platform->scope->cannot_wait);
    if (!platform->turn && !lua_isyieldable(L))
        fl_raise(L, "no I/O or waiting is possible inside table.sort, string.gsub, an error "
                    "handler or require; do it before or after");
}

fl_operation *fl_operation_new(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);

    check_can_wait(L, platform);
    fl_operation *operation = fl_userdata_new(L, FL_OPERATION, sizeof *operation, 1, dispose);
    operation->scope = platform->scope;
    operation->clock = platform->services->clock;
    fl_list_append(&platform->scope->operations, &operation->link);
    return operation;
}

void fl_operation_signal(fl_operation *operation)
{
    fl_scope *scope = operation->scope;

    operation->ready = true;
    if (scope && scope->awaited && (scope->awaited == operation || scope->awaited->follows_any)) {
        scope->awaited->ready = true;
        scope->awaited = NULL;
        scope->wake(scope);
    }
}

void fl_operation_queued(void *operation, bool is_queued)
{
    fl_scope *scope = ((fl_operation *)operation)->scope;

    if (scope && scope->set_queued)
        scope->set_queued(scope, is_queued);
}

void fl_operation_end(fl_operation *operation, const fl_error *err)
{
    operation->call = NULL;
    operation->ended = true;
    if (err)
        operation->err = *err;
    fl_operation_signal(operation);
}

static fl_operation *own_operation(lua_State *L, int index)
{
    fl_operation *operation = lua_touserdata(L, index);

    if (operation->scope != fl_platform_of(L)->scope)
        fl_raise(L, "this request was closed, or belongs to another attempt");
    return operation;
}

int fl_operation_await(lua_State *L, int index, lua_KFunction next)
{
    fl_operation *operation = own_operation(L, index);
    fl_platform *platform = fl_platform_of(L);

    check_can_wait(L, platform);
    while (platform->turn && !operation->ready && operation->scope)
        platform->turn(platform);
    if (platform->turn || operation->ready)
        return next(L, LUA_OK, index);
    platform->scope->awaited = operation;
    platform->suspending = true;
    return lua_yieldk(L, 0, index, next);
}

fl_operation *fl_operation_resumed(lua_State *L, lua_KContext index)
{
    fl_operation *operation = own_operation(L, (int)index);

    if (!operation->ready)
        fl_raise(L, "this coroutine was resumed while it waited");
    return operation;
}

static void on_steps_saved(void *operation, const fl_error *err, fl_json *unused)
{
    (void)unused;
    fl_operation_end(operation, err);
}

static int call_saved(lua_State *L, int status, lua_KContext index)
{
    (void)status;
    fl_operation_close(fl_operation_resumed(L, index));
    lua_pop(L, 1);
    return lua_tocfunction(L, lua_upvalueindex(1))(L);
}

static int save_and_call(lua_State *L)
{
    fl_steps *steps = fl_platform_of(L)->scope->steps;

    if (!fl_steps_are_unsaved(steps))
        return lua_tocfunction(L, lua_upvalueindex(1))(L);
    fl_operation *operation = fl_operation_new(L);
    operation->call = fl_steps_save(
        steps,
        (fl_handler){.done = on_steps_saved, .context = operation, .queued = fl_operation_queued});
    return fl_operation_await(L, lua_gettop(L), call_saved);
}

void fl_set_waiting_functions(lua_State *L, const luaL_Reg *functions)
{
    for (; functions->name; functions++) {
        lua_pushcfunction(L, functions->func);
        lua_pushcclosure(L, save_and_call, 1);
        lua_setfield(L, -2, functions->name);
    }
}
