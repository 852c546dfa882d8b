/* A field may be missing from its table for one of two reasons. It is refused if it has no value
 * that is safe to act on, and it is hidden if its reads are to be noted. */
#include "script/arguments.h"

#include <lauxlib.h>

#include "object/meta.h"
#include "script/naming.h"
#include "script/script.h"
#include "script/value.h"

static const char REFUSED; /* its address is a key in a metatable, as is FL_VALUE_HIDDEN's */

/* Pushes what the metatable of the first argument has for the second, under that key. */
static bool find_field(lua_State *L, const char *key)
{
    if (!lua_getmetatable(L, 1) || lua_rawgetp(L, -1, key) != LUA_TTABLE)
        return false;
    lua_pushvalue(L, 2);
    return lua_rawget(L, -2) != LUA_TNIL;
}

static int read_missing(lua_State *L)
{
    if (find_field(L, &REFUSED))
        return fl_raise(L, "%s", lua_tostring(L, -1));
    if (!find_field(L, &FL_VALUE_HIDDEN))
        return 0;
    fl_naming_note_field(L, lua_tostring(L, -1));
    return 1;
}

static int next_field(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_settop(L, 2);
    return lua_next(L, 1) ? 2 : 0;
}

/* Copies the fields of the table at `from` to the one on top of the stack. */
static void copy_fields(lua_State *L, int from)
{
    for (lua_pushnil(L); lua_next(L, from); lua_rawset(L, -4)) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
    }
}

/* `pairs` shows the hidden fields too. */
static int list_fields(lua_State *L)
{
    lua_getmetatable(L, 1);
    lua_rawgetp(L, -1, &FL_VALUE_HIDDEN);
    lua_pushcfunction(L, next_field);
    lua_newtable(L);
    copy_fields(L, lua_absindex(L, -3));
    copy_fields(L, 1);
    return 2;
}

/* Pops a value, and keeps it for that field of the table below, under a key of its metatable. */
static void set_aside(lua_State *L, const char *key, const char *name)
{
    if (!lua_getmetatable(L, -2)) {
        lua_createtable(L, 0, 4);
        luaL_setfuncs(L, (luaL_Reg[]){{"__index", read_missing}, {"__metatable", NULL}, {0}}, 0);
        lua_pushvalue(L, -1);
        lua_setmetatable(L, -4);
    }
    if (lua_rawgetp(L, -1, key) == LUA_TNIL) {
        lua_newtable(L);
        lua_copy(L, -1, -2);
        lua_rawsetp(L, -3, key);
    }
    if (key == &FL_VALUE_HIDDEN) {
        lua_pushcfunction(L, list_fields);
        lua_setfield(L, -3, "__pairs");
    }
    lua_pushvalue(L, -3);
    lua_setfield(L, -2, name);
    lua_pop(L, 3);
}

/* Each is for the table on top of the stack. */

static void refuse_field(lua_State *L, const char *name, const char *why)
{
    lua_pushstring(L, why);
    set_aside(L, &REFUSED, name);
}

static void hide_field(lua_State *L, const char *name)
{
    lua_getfield(L, -1, name);
    lua_pushnil(L);
    lua_setfield(L, -3, name);
    set_aside(L, &FL_VALUE_HIDDEN, name);
}

/* A UID or an id of nil or "" could name what is another object's. */
#define NO_SWEPT_UID "the swept object has no UID; have inventory give metadata.uid"

void fl_push_obj(lua_State *L, const fl_attempt *facts, const fl_json *object)
{
    fl_value_push_object(L, object);
    if (!facts->is_swept && !fl_naming_is_needed(facts->id, object))
        return;
    if (lua_getfield(L, -1, "metadata") == LUA_TTABLE) {
        if (fl_naming_is_needed(facts->id, object))
            hide_field(L, "uid");
        else
            refuse_field(L, "uid", NO_SWEPT_UID);
    }
    lua_pop(L, 1);
}

static int return_all(lua_State *L, int status, lua_KContext unused)
{
    (void)status, (void)unused;
    return lua_gettop(L);
}

/* ctx:step is written in Lua, and loaded by the first call. */
static int call_step(lua_State *L)
{
    lua_pushcfunction(L, fl_script_require);
    lua_pushliteral(L, "finlua.internal.step");
    lua_call(L, 1, 1);
    lua_insert(L, 1);
    lua_callk(L, lua_gettop(L) - 1, LUA_MULTRET, 0, return_all);
    return lua_gettop(L);
}

static void set_id(lua_State *L, const fl_attempt *facts, const fl_json *object)
{
    if (!facts->id || !*facts->id) {
        refuse_field(L, "id",
                     facts->is_swept ? NO_SWEPT_UID : "the object has no UID, and so no id");
        return;
    }
    lua_pushstring(L, facts->id);
    lua_setfield(L, -2, "id");
    if (fl_naming_is_needed(facts->id, object))
        hide_field(L, "id");
}

void fl_push_ctx(lua_State *L, const char *key, const fl_attempt *facts, const fl_json *object)
{
    luaL_checkstack(L, 8, NULL);
    lua_createtable(L, 0, 9);
    lua_pushboolean(L, fl_meta_is_retained(object));
    lua_setfield(L, -2, "retained");
    lua_pushboolean(L, facts->is_orphaned);
    lua_setfield(L, -2, "orphaned");
    lua_pushboolean(L, facts->is_swept);
    lua_setfield(L, -2, "swept");
    lua_pushboolean(L, facts->is_deselected);
    lua_setfield(L, -2, "deselected");
    lua_pushcfunction(L, call_step);
    lua_setfield(L, -2, "step");
    lua_pushstring(L, key);
    lua_setfield(L, -2, "key");
    lua_pushinteger(L, facts->number);
    lua_setfield(L, -2, "attempt");
    lua_pushboolean(L, fl_platform_of(L)->services->dry_run);
    lua_setfield(L, -2, "dry_run");
    set_id(L, facts, object);
    if (!facts->selection_error) {
        lua_pushboolean(L, facts->selected);
        lua_setfield(L, -2, "selected");
        return;
    }

    /* `when` has failed: reading ctx.selected raises, and ignoring it is fine. */
    lua_pushfstring(L, "ctx.selected is not known: %s", facts->selection_error);
    set_aside(L, &REFUSED, "selected");
}
