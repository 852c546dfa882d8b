/* A script's own coroutines. When the engine suspends one, for I/O or at the end of a slice, the
 * suspension passes on through each coroutine that resumed it, unseen by the script. */
#include <lauxlib.h>

#include "script/sandbox/sandbox.h"
#include "script/vm.h"

typedef enum { AS_RESUME, AS_WRAP } style;

static bool is_resumable(lua_State *L, lua_State *thread)
{
    lua_Debug frame;

    if (thread == L || *fl_thread_mark_of(thread) != FL_THREAD_SCRIPT)
        return false;
    return lua_status(thread) == LUA_YIELD ||
           (lua_status(thread) == LUA_OK && !lua_getstack(thread, 0, &frame) && lua_gettop(thread));
}

/* The error is on top of the stack. */
static int fail(lua_State *L, style how)
{
    if (how == AS_WRAP)
        return lua_error(L);
    lua_pushboolean(L, false);
    lua_insert(L, -2);
    return 2;
}

static int fail_with(lua_State *L, style how, const char *message)
{
    lua_pushstring(L, message);
    return fail(L, how);
}

static int died(lua_State *L, lua_State *thread, style how)
{
    if (*fl_vm_of(L)->verdict)
        *fl_thread_mark_of(thread) = FL_THREAD_STOPPED;
    else if (how == AS_WRAP)
        fl_thread_close(thread, L);
    lua_xmove(thread, L, 1);
    fl_vm_poll(L);
    return fail(L, how);
}

static int go_on(lua_State *L, int status, lua_KContext how);

/* The thread is at index 1, and its arguments are on its own stack. */
static int drive(lua_State *L, int arguments, style how)
{
    lua_State *thread = lua_tothread(L, 1);
    fl_platform *platform = &fl_vm_of(L)->platform;
    int results, status;

    while ((status = lua_resume(thread, L, arguments, &results)) == LUA_YIELD &&
           platform->suspending) {
        if (lua_isyieldable(L)) {
            *fl_thread_mark_of(thread) = FL_THREAD_ENGINE;
            return lua_yieldk(L, 0, how, go_on);
        }
        platform->suspending = false;
        if (platform->scope->awaited) {
            fl_operation_close(platform->scope->awaited);
            return fl_raise(L, "no I/O or waiting is possible inside table.sort, string.gsub, an "
                               "error handler or require; do it before or after");
        }
        fl_vm_poll(L);
        arguments = 0;
    }
    if (status != LUA_OK && status != LUA_YIELD)
        return died(L, thread, how);
    if (!lua_checkstack(L, results + 1)) {
        lua_pop(thread, results);
        return fail_with(L, how, "too many results to resume");
    }
    if (how == AS_RESUME)
        lua_pushboolean(L, true);
    lua_xmove(thread, L, results);
    return results + (how == AS_RESUME);
}

static int go_on(lua_State *L, int status, lua_KContext how)
{
    (void)status;
    *fl_thread_mark_of(lua_tothread(L, 1)) = FL_THREAD_SCRIPT;
    return drive(L, 0, (style)how);
}

static int start(lua_State *L, style how)
{
    lua_State *thread = lua_tothread(L, 1);
    const int arguments = lua_gettop(L) - 1;

    luaL_argexpected(L, thread, 1, "coroutine");
    if (!is_resumable(L, thread))
        return fail_with(L, how, "cannot resume a coroutine that is dead or running");
    if (!lua_checkstack(thread, arguments))
        return fail_with(L, how, "too many arguments to resume");
    lua_xmove(L, thread, arguments);
    return drive(L, arguments, how);
}

static int resume(lua_State *L)
{
    return start(L, AS_RESUME);
}

static int call_wrapped(lua_State *L)
{
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_insert(L, 1);
    return start(L, AS_WRAP);
}

static int wrap(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_State *thread = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, thread, 1);
    lua_pushcclosure(L, call_wrapped, 1);
    return 1;
}

/* Before 5.4.5, Lua does not count nested closes against its limit on the C stack. */
static int guard_close(lua_State *L)
{
    enum { DEEPEST = 8 };
    lua_State *thread = lua_tothread(L, 1);
    fl_vm *vm = fl_vm_of(L);
    lua_Debug frame;

    if (thread && *fl_thread_mark_of(thread) != FL_THREAD_SCRIPT)
        return fail_with(L, AS_RESUME, "cannot close a coroutine that is running or was stopped");
    if (!thread || (lua_status(thread) == LUA_OK && lua_getstack(thread, 0, &frame)))
        return fl_sandbox_original(L); /* Lua's own function raises the right error */
    if (vm->closing == DEEPEST)
        return fl_raise(L, "coroutine.close is nested more than %d deep", DEEPEST);
    vm->closing++;
    const int results = fl_sandbox_original(L);
    vm->closing--;
    return results;
}

void fl_sandbox_guard_coroutines(lua_State *L)
{
    static const luaL_Reg own[] = {{"resume", resume}, {"wrap", wrap}, {NULL, NULL}};

    luaL_setfuncs(L, own, 0);
    fl_sandbox_guard(L, "close", guard_close);
}
