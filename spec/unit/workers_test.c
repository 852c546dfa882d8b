/* The workers of a command, which run side by side and share its tables. */
#include <lauxlib.h>

#include "api/command.h"
#include "test.h"

/* Each worker computes for several slices, alone and then with workers of its own. */
static const char MODULE[] =
    "local native, inside, done = ..., 0, 0\n"
    "local function work()\n"
    "  inside = inside + 1\n"
    "  for _ = 1, 2e6 do assert(inside == 1, 'two ran at once') end\n"
    "  inside, done = inside - 1, done + 1\n"
    "  require('finlua.time').sleep(0.001)\n"
    "end\n"
    "return function() return function()\n"
    "  native.side_by_side(3, work)\n"
    "  native.side_by_side(2, function() native.side_by_side(2, work) end)\n"
    "  assert(done == 7)\n"
    "end end";

static void add_module(lua_State *L)
{
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    assert_int_equal(luaL_loadstring(L, MODULE), LUA_OK);
    lua_pushvalue(L, -3);
    lua_call(L, 1, 1);
    lua_setfield(L, -2, "workers");
    lua_pop(L, 1);
}

static void one_that_is_cut_off_goes_on_before_any_other(void **state)
{
    fl_lua_command command = {
        .module = "workers", .arguments = &(fl_argument){0}, .extend = add_module};
    finlua_engine *engine;
    finlua_error error;

    (void)state;
    assert_ok(finlua_engine_new(NULL, &engine, NULL));
    if (fl_engine_run_command(engine, &command, &error))
        fail_msg("%s", error.message);
    fl_lua_command_free(&command);
    assert_ok(finlua_engine_free(engine));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_that_is_cut_off_goes_on_before_any_other)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
