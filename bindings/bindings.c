/* Loading the modules, and the helpers they share. */
#include "bindings/bindings.h"

#include <string.h>

#include "base/text.h"
#include "core/finalizer.h"
#include "script/outcome.h"
#include "script/script.h"

fl_box *fl_check_json(lua_State *L, int index, const char *name)
{
    const int at = lua_absindex(L, index);
    fl_box *box = fl_box_new(L);
    fl_error err;

    if (!(box->json = fl_value_to_json(L, at, name, &err)))
        fl_raise(L, "%s", err.message);
    return box;
}

const char *fl_check_text(lua_State *L, int index, const char *what)
{
    size_t size = 0;

    if (lua_type(L, index) != LUA_TSTRING)
        fl_raise(L, "%s must be a string, not %s", what, luaL_typename(L, index));
    const char *text = lua_tolstring(L, index, &size);
    if (strlen(text) != size)
        fl_raise(L, "%s may not hold a NUL", what);
    return text;
}

static int push_field(lua_State *L, int index, const char *name)
{
    const int at = lua_absindex(L, index);

    lua_pushstring(L, name);
    return lua_rawget(L, at);
}

const char *fl_field_text(lua_State *L, int index, const char *name)
{
    const char *text = push_field(L, index, name) == LUA_TNIL ? NULL : fl_check_text(L, -1, name);

    lua_pop(L, 1);
    return text;
}

lua_Number fl_field_number(lua_State *L, int index, const char *name)
{
    push_field(L, index, name);
    const lua_Number number = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return number;
}

bool fl_field_flag(lua_State *L, int index, const char *name)
{
    push_field(L, index, name);
    const bool flag = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return flag;
}

int fl_return_failure(lua_State *L, const fl_error *err, const fl_json *status)
{
    static const char *const causes[] = {"",        "memory",       "input",     "input",
                                         "script",  "network",      "not_found", "conflict",
                                         "expired", "unknown_kind", "refused",   "stopped"};

    lua_pushnil(L);
    lua_createtable(L, 0, 5);
    lua_pushstring(L, err->message);
    lua_setfield(L, -2, "message");
    lua_pushinteger(L, err->code);
    lua_setfield(L, -2, "code");
    lua_pushstring(L, err->reason);
    lua_setfield(L, -2, "reason");
    lua_pushstring(L, causes[err->status]);
    lua_setfield(L, -2, "cause");
    fl_value_push(L, status);
    lua_setfield(L, -2, "status");
    return 2;
}

int fl_transform(lua_State *L, void (*write)(fl_buf *out, const char *bytes, size_t size))
{
    size_t size;
    const char *bytes = luaL_checklstring(L, 1, &size);
    fl_buf *out = &fl_box_new(L)->buf;

    write(out, bytes, size);
    if (out->failed)
        return fl_raise(L, "not enough memory");
    lua_pushlstring(L, fl_buf_text(out), out->size);
    return 1;
}

void fl_end_dry_run(lua_State *L, const char *doing)
{
    const fl_host *host = fl_host_of(L);

    if (host->services->dry_run && host->halt)
        host->halt(L, lua_pushfstring(L, FL_DRY_RUN "%s", doing));
}

/* position() -> "file:line: " in the user's code */
static int position(lua_State *L)
{
    fl_push_position(L);
    return 1;
}

/* unknown(what, word, names) -> the message for a word that is not among the names */
static int unknown(lua_State *L)
{
    enum { MOST = 32 };
    const char *names[MOST + 1] = {NULL};
    const char *what = luaL_checkstring(L, 1), *word = luaL_checkstring(L, 2);
    fl_error err;

    luaL_checktype(L, 3, LUA_TTABLE);
    for (int i = 0; i < MOST && lua_rawgeti(L, 3, i + 1) == LUA_TSTRING; i++) {
        names[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    fl_error_unknown(&err, what, word, names);
    lua_pushstring(L, err.message);
    return 1;
}

static int note_unset(lua_State *L)
{
    fl_host *host = fl_host_of(L);

    if (lua_type(L, 2) == LUA_TSTRING)
        fl_text_copy(host->unset_setting, sizeof host->unset_setting, lua_tostring(L, 2));
    return 0;
}

/* config() -> the table of settings */
static int config(lua_State *L)
{
    lua_newtable(L);
    for (const fl_setting *setting = fl_host_of(L)->services->settings; setting;
         setting = setting->next) {
        lua_pushlstring(L, fl_buf_text(&setting->value), setting->value.size);
        lua_setfield(L, -2, setting->name);
    }
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, note_unset);
    lua_setfield(L, -2, "__index");
    lua_setmetatable(L, -2);
    return 1;
}

/* wait(seconds, reason) is finlua.wait. Even a call that raises counts, so it never releases. */
static int wait_for(lua_State *L)
{
    const lua_Number seconds = lua_tonumber(L, 1);

    fl_host_of(L)->scope->waits++;
    if (lua_type(L, 1) != LUA_TNUMBER || !(seconds >= 0 && seconds <= FL_LONGEST_DELAY))
        return fl_raise(L, "finlua.wait takes a number of seconds from 0 to 30 days, and a reason");
    if (!lua_isnoneornil(L, 2) && lua_type(L, 2) != LUA_TSTRING)
        return fl_raise(L, "the reason for finlua.wait must be a string, not %s",
                        luaL_typename(L, 2));
    lua_settop(L, 2);
    fl_outcome_push_wait(L, seconds, 2);
    return 1;
}

/* use_setting(name) */
static int use_setting(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);

    for (fl_setting *setting = fl_host_of(L)->services->settings; setting; setting = setting->next)
        setting->is_used = setting->is_used || strcmp(setting->name, name) == 0;
    return 0;
}

/* key() -> the key whose attempt is running, or nil */
static int running_key(lua_State *L)
{
    lua_pushstring(L, fl_host_of(L)->scope->about.key);
    return 1;
}

/* sources() -> the text of each module, by name */
static int sources(lua_State *L)
{
    lua_newtable(L);
    for (const fl_embedded *module = fl_embedded_modules; module->name; module++) {
        lua_pushlstring(L, (const char *)module->text, module->size);
        lua_setfield(L, -2, module->name);
    }
    return 1;
}

/* Upvalues: the native table and the module. */
static int load_module(lua_State *L)
{
    const fl_embedded *module = lua_touserdata(L, lua_upvalueindex(2));

    if (luaL_loadbufferx(L, (const char *)module->text, module->size,
                         lua_pushfstring(L, "=%s", module->name), "t") != LUA_OK)
        return lua_error(L);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_call(L, 1, 1);
    return 1;
}

void fl_bindings_open(lua_State *L, const luaL_Reg *extra)
{
    static const luaL_Reg functions[] = {{"config", config},     {"key", running_key},
                                         {"position", position}, {"sources", sources},
                                         {"unknown", unknown},   {"use_setting", use_setting},
                                         {"wait", wait_for},     {NULL, NULL}};

    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_newtable(L);
    luaL_setfuncs(L, functions, 0);
    luaL_setfuncs(L, extra, 0);
    fl_bind_claim(L);
    fl_bind_commands(L);
    fl_bind_crypto(L);
    fl_bind_functions(L);
    fl_bind_http(L);
    fl_bind_informer(L);
    fl_bind_json(L);
    fl_bind_kube(L);
    fl_bind_log(L);
    fl_bind_object(L);
    fl_bind_registry(L);
    fl_bind_time(L);
    for (const fl_embedded *module = fl_embedded_modules; module->name; module++) {
        lua_pushvalue(L, -1);
        lua_pushlightuserdata(L, (void *)module);
        lua_pushcclosure(L, load_module, 2);
        lua_setfield(L, -3, module->name);
    }
    lua_remove(L, -2);
}

int fl_bindings_open_sandbox(lua_State *L)
{
    static const luaL_Reg extra[] = {{"register", fl_script_register}, {NULL, NULL}};

    fl_bindings_open(L, extra);
    lua_register(L, "print", fl_print);
    return 0;
}
