#include "bindings/lua/open.h"

#include <string.h>

#include "base/text.h"
#include "bindings/lua/bindings.h"
#include "core/options.h"
#include "script/command.h"
#include "script/outcome.h"
#include "script/script.h"

#define NATIVE "finlua.native" /* in the registry */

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

static bool is_withheld(const fl_platform *platform, const fl_setting *setting)
{
    return setting->is_secret && platform->add_own_settings;
}

static int note_unset(lua_State *L)
{
    fl_platform *platform = fl_platform_of(L);

    if (lua_type(L, 2) != LUA_TSTRING)
        return 0;
    if (lua_getfield(L, LUA_REGISTRYINDEX, FL_MISSING_SETTINGS) == LUA_TTABLE &&
        lua_getfield(L, -1, lua_tostring(L, 2)) != LUA_TNIL)
        return fl_raise(
            L, "the setting \"%s\" has no value: its Secret is missing, empty or unreadable",
            lua_tostring(L, 2));
    for (const fl_setting *setting = platform->services->settings; setting; setting = setting->next)
        if (is_withheld(platform, setting) && strcmp(setting->name, lua_tostring(L, 2)) == 0)
            return fl_raise(
                L,
                "the setting \"%s\" is a secret of the engine's, which a ConfigMap's script does "
                "not see; "
                "give the ConfigMap its own, with finlua manifests --scripts-for and --set-secret",
                setting->name);
    fl_text_copy(platform->unset_setting, sizeof platform->unset_setting, lua_tostring(L, 2));
    return 0;
}

/* config() -> the table of settings */
static int config(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);

    lua_newtable(L);
    for (const fl_setting *setting = platform->services->settings; setting;
         setting = setting->next) {
        if (is_withheld(platform, setting))
            continue;
        lua_pushlstring(L, fl_buf_text(&setting->value), setting->value.size);
        lua_setfield(L, -2, setting->name);
    }
    if (platform->add_own_settings)
        platform->add_own_settings(L);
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

    fl_platform_of(L)->scope->waits++;
    if (lua_type(L, 1) != LUA_TNUMBER || !(seconds >= 0 && seconds <= FL_LONGEST_DELAY))
        return fl_raise(L, "finlua.wait takes a number of seconds from 0 to 30 days, and a reason");
    if (!lua_isnoneornil(L, 2) && lua_type(L, 2) != LUA_TSTRING)
        return fl_raise(L, "the reason for finlua.wait must be a string, not %s",
                        luaL_typename(L, 2));
    lua_settop(L, 2);
    fl_outcome_push_wait(L, seconds, 2);
    return 1;
}

/* retained(reason) is finlua.retained. */
static int retained(lua_State *L)
{
    fl_platform_of(L)->scope->has_retained = true;
    if (lua_type(L, 1) != LUA_TSTRING || !lua_rawlen(L, 1))
        return fl_raise(L, "finlua.retained takes the reason why the data is kept, as a string");
    fl_outcome_push_retained(L, 1);
    return 1;
}

/* note_needed(): if the attempt ends in a wait, another object needs this one. */
static int note_needed(lua_State *L)
{
    fl_platform_of(L)->scope->cause = FL_CAUSE_NEEDED;
    return 0;
}

/* use_setting(name) */
static int use_setting(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1);

    for (fl_setting *setting = fl_platform_of(L)->services->settings; setting;
         setting = setting->next)
        setting->is_used = setting->is_used || strcmp(setting->name, name) == 0;
    return 0;
}

/* ready_options() -> the rule of each option that a ready-made finalizer passes on, by name */
static int ready_options(lua_State *L)
{
    lua_newtable(L);
    for (const fl_option *option = FL_OPTIONS; option->name; option++) {
        lua_pushstring(L, option->rule);
        lua_setfield(L, -2, option->name);
    }
    return 1;
}

/* key() -> the key whose attempt is running, or nil */
static int running_key(lua_State *L)
{
    lua_pushstring(L, fl_platform_of(L)->scope->about.key);
    return 1;
}

/* sources() -> the text of each module, by name */
static int sources(lua_State *L)
{
    return fl_return_embedded(L, fl_embedded_modules);
}

static const fl_native OWN[] = {{"config", .plain = config},
                                {"key", .plain = running_key},
                                {"printable", .on_text = fl_text_printable},
                                {"position", .plain = position},
                                {"sources", .plain = sources},
                                {"unknown", .plain = unknown},
                                {"use_setting", .plain = use_setting},
                                {"wait", .plain = wait_for},
                                {"retained", .plain = retained},
                                {"note_needed", .plain = note_needed},
                                {"ready_options", .plain = ready_options},
                                {0}};

void fl_bindings_open(lua_State *L, const luaL_Reg *extra)
{
    static const fl_native *const lists[] = {OWN,
                                             fl_claim_natives,
                                             fl_connections_natives,
                                             fl_crypto_natives,
                                             fl_functions_natives,
                                             fl_http_natives,
                                             fl_identity_natives,
                                             fl_informer_natives,
                                             fl_json_natives,
                                             fl_kube_natives,
                                             fl_redis_natives,
                                             fl_registry_natives,
                                             fl_schema_natives,
                                             fl_steps_natives,
                                             fl_time_natives,
                                             fl_xml_natives};

    luaL_getsubtable(L, LUA_REGISTRYINDEX, NATIVE);
    luaL_setfuncs(L, extra, 0);
    for (size_t i = 0; i < FL_COUNT(lists); i++)
        fl_add_natives(L, lists[i]);
    fl_bind_log(L);
    fl_bind_object(L);
    fl_value_push_shared(L, FL_NULL);
    lua_setfield(L, -2, "null");
    fl_value_push_shared(L, FL_ARRAY_METATABLE);
    lua_setfield(L, -2, "array_metatable");
    fl_preload(L, fl_embedded_modules);
}

int fl_bindings_open_sandbox(lua_State *L)
{
    static const luaL_Reg extra[] = {{"register", fl_script_register}, {NULL, NULL}};

    fl_bindings_open(L, extra);
    lua_register(L, "print", fl_print);
    return 0;
}

void fl_bindings_open_command(lua_State *L)
{
    const fl_lua_command *command = fl_platform_of(L)->services->command;

    lua_getfield(L, LUA_REGISTRYINDEX, NATIVE);
    fl_bind_command(L);
    fl_add_natives(L, fl_batch_natives);
    fl_add_natives(L, fl_record_natives);
    fl_add_natives(L, fl_release_natives);
    fl_add_natives(L, fl_sweep_natives);
    if (command->extend)
        command->extend(L);
    lua_pushcfunction(L, fl_script_require);
    lua_pushstring(L, command->module);
    lua_call(L, 1, 1);
}
