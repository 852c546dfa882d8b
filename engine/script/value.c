#include "script/value.h"

#include <lauxlib.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "script/platform.h"

/* Their addresses are keys in the registry. */
static const char SHARED[FL_SHARED_COUNT], ARRAY_KEY;
const char FL_VALUE_HIDDEN;

static int null_to_string(lua_State *L)
{
    lua_pushliteral(L, "null");
    return 1;
}

void fl_value_open(lua_State *L)
{
    lua_newuserdatauv(L, 0, 0);
    lua_createtable(L, 0, 3);
    lua_pushcfunction(L, null_to_string);
    lua_setfield(L, -2, "__tostring");
    lua_pushliteral(L, "null");
    lua_setfield(L, -2, "__name");
    lua_pushboolean(L, false);
    lua_setfield(L, -2, "__metatable");
    lua_setmetatable(L, -2);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &SHARED[FL_NULL]);

    lua_pushliteral(L, "__array");
    lua_rawsetp(L, LUA_REGISTRYINDEX, &ARRAY_KEY);
    lua_newtable(L);
    lua_pushboolean(L, true);
    lua_setfield(L, -2, "__array");
    lua_rawsetp(L, LUA_REGISTRYINDEX, &SHARED[FL_ARRAY_METATABLE]);
    lua_newtable(L);
    lua_rawsetp(L, LUA_REGISTRYINDEX, &SHARED[FL_OBJECT_METATABLE]);
}

void fl_value_push_shared(lua_State *L, fl_shared which)
{
    lua_rawgetp(L, LUA_REGISTRYINDEX, &SHARED[which]);
}

/* To JSON. Nothing here allocates in Lua, so nothing throws. */

/* A longer cycle meets the limit on depth instead. */
enum { LONGEST_CYCLE = 100 };

enum { LONG_LIST = 16 };

#define MIXED "is neither a list (keys 1 to n, no gaps) nor a map (string keys)"

typedef struct reading {
    lua_State *L;
    const void *open[LONGEST_CYCLE]; /* the outermost of the tables being read */
    int depth;
    size_t values, text;
    bool is_for_text;    /* see fl_value_write */
    const char *problem; /* NULL for a failure means out of memory */
    char path[160];      /* to the problem, filled from its end */
    size_t path_at;
} reading;

static fl_json *refuse(reading *r, const char *problem)
{
    r->problem = problem;
    return NULL;
}

/* Puts a step before the path so far. Of a path that is too long the innermost part stays. */
static FL_NOT_INLINED bool note_step(reading *r, const char *key, lua_Integer index)
{
    char step[48];
    const size_t size = (size_t)(key ? snprintf(step, sizeof step, ".%.40s", key)
                                     : snprintf(step, sizeof step, "[" LUA_INTEGER_FMT "]", index));

    if (size <= r->path_at)
        memcpy(r->path + (r->path_at -= size), step, size);
    return false;
}

static bool is_text(reading *r, const char *bytes, size_t size)
{
    if ((r->text += size) > FL_VALUE_TEXT_LIMIT)
        return refuse(r, "is past the limit of 64 MiB of text");
    return fl_utf8_valid(bytes, size) || refuse(r, "is not UTF-8; encode bytes as base64");
}

static fl_json *read_value(reading *r);

static bool is_marked(lua_State *L)
{
    if (!lua_getmetatable(L, -1))
        return false;
    lua_rawgetp(L, LUA_REGISTRYINDEX, &ARRAY_KEY);
    lua_rawget(L, -2);
    const bool marked = lua_toboolean(L, -1);
    lua_pop(L, 2);
    return marked;
}

/* The length of a list; -1 if it has a gap or another key. It is 0 for an empty table, and for one
 * whose first key is a string, whose other keys read_members then checks. */
static lua_Integer measure(lua_State *L)
{
    lua_Integer count = 0, highest = 0;

    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1), count++) {
        const lua_Integer index = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;

        if (index < 1) {
            const bool is_map = !count && lua_type(L, -2) == LUA_TSTRING;

            lua_pop(L, 2);
            return is_map && !is_marked(L) ? 0 : -1;
        }
        highest = index > highest ? index : highest;
    }
    return highest == count ? count : -1;
}

/* Writes and frees each item in turn, so that the tree of a long list is never whole. */
static FL_NOT_INLINED fl_json *write_list(reading *r, lua_Integer length)
{
    fl_auto_buf text = {0};
    bool ok = true;

    r->is_for_text = false; /* or the text of inner lists would be copied once for each level */
    for (lua_Integer i = 1; ok && i <= length; i++) {
        lua_rawgeti(r->L, -1, i);
        fl_auto_json *item = read_value(r);
        lua_pop(r->L, 1);
        ok = item || note_step(r, NULL, i);
        fl_buf_putc(&text, i == 1 ? '[' : ',');
        fl_json_write(&text, item, 0);
    }
    r->is_for_text = true;
    fl_buf_putc(&text, ']');
    return ok && !text.failed ? fl_json_new_written(text.data, text.size) : NULL;
}

static fl_json *read_list(reading *r, lua_Integer length)
{
    if (r->is_for_text && length >= LONG_LIST)
        return write_list(r, length);
    fl_json *array = fl_json_new_array();
    bool ok = array != NULL;

    for (lua_Integer i = 1; ok && i <= length; i++) {
        lua_rawgeti(r->L, -1, i);
        ok = fl_json_append(array, read_value(r)) || note_step(r, NULL, i);
        lua_pop(r->L, 1);
    }
    return fl_json_keep_if(array, ok);
}

static FL_NOT_INLINED bool add_packed(fl_json *object, const char *key, size_t size, fl_json *value)
{
    fl_auto_buf packed = {0};

    fl_json_pack(&packed, key, size);
    return fl_json_add(packed.failed ? NULL : object, packed.data, value);
}

static bool read_member(reading *r, fl_json *object, bool only_new)
{
    size_t size;
    const char *key = lua_type(r->L, -2) == LUA_TSTRING ? lua_tolstring(r->L, -2, &size) : NULL;

    if (!key)
        return refuse(r, MIXED);
    if (only_new && fl_json_get(object, key))
        return true;
    fl_json *value = is_text(r, key, size) ? read_value(r) : NULL;
    return (strlen(key) == size ? fl_json_add(object, key, value)
                                : add_packed(object, key, size, value)) ||
           note_step(r, key, 0);
}

static bool read_members(reading *r, fl_json *object, bool only_new)
{
    for (lua_pushnil(r->L); lua_next(r->L, -2); lua_pop(r->L, 1)) {
        if (!read_member(r, object, only_new)) {
            lua_pop(r->L, 2);
            return false;
        }
    }
    return true;
}

static fl_json *read_map(reading *r)
{
    fl_json *object = fl_json_new_object();
    bool ok = read_members(r, object, false);

    if (ok && lua_getmetatable(r->L, -1)) {
        ok = lua_rawgetp(r->L, -1, &FL_VALUE_HIDDEN) != LUA_TTABLE || read_members(r, object, true);
        lua_pop(r->L, 2);
    }
    return fl_json_keep_if(object, ok && fl_json_sort(object));
}

static fl_json *read_table(reading *r)
{
    const void *table = lua_topointer(r->L, -1);

    for (int i = 0; i < r->depth && i < LONGEST_CYCLE; i++)
        if (r->open[i] == table)
            return refuse(r, "is a table that holds itself");
    if (r->depth == FL_JSON_DEPTH_LIMIT)
        return refuse(r, FL_JSON_TOO_DEEP);
    if (!lua_checkstack(r->L, 7))
        return NULL;

    const lua_Integer length = measure(r->L);
    if (length < 0)
        return refuse(r, MIXED);
    if (r->depth < LONGEST_CYCLE)
        r->open[r->depth] = table;
    r->depth++;
    fl_json *value = length || is_marked(r->L) ? read_list(r, length) : read_map(r);
    r->depth--;
    return value;
}

static bool is_null(lua_State *L)
{
    fl_value_push_shared(L, FL_NULL);
    const bool same = lua_rawequal(L, -1, -2);
    lua_pop(L, 1);
    return same || lua_isnil(L, -1);
}

static fl_json *read_string(reading *r)
{
    size_t size;
    const char *bytes = lua_tolstring(r->L, -1, &size);

    return is_text(r, bytes, size) ? fl_json_new_text(bytes, size) : NULL;
}

/* Reads the top of the stack, and leaves it there. */
static fl_json *read_value(reading *r)
{
    lua_State *L = r->L;

    if (++r->values > FL_VALUE_COUNT_LIMIT)
        return refuse(r, "is past the limit of 2,000,000 values");
    switch (lua_type(L, -1)) {
    case LUA_TBOOLEAN:
        return fl_json_new_bool(lua_toboolean(L, -1));
    case LUA_TNUMBER:
        if (lua_isinteger(L, -1))
            return fl_json_new_int(lua_tointeger(L, -1));
        return isfinite(lua_tonumber(L, -1)) ? fl_json_new_double(lua_tonumber(L, -1))
                                             : refuse(r, "is infinite or NaN");
    case LUA_TSTRING:
        return read_string(r);
    case LUA_TTABLE:
        return read_table(r);
    case LUA_TFUNCTION:
        return refuse(r, "is a function, which JSON cannot hold");
    default:
        return is_null(L) ? fl_json_new_null() : refuse(r, "is of a type that JSON cannot hold");
    }
}

static fl_json *convert(lua_State *L, int index, const char *name, bool is_for_text, fl_error *err)
{
    reading r = {.L = L, .is_for_text = is_for_text, .path_at = sizeof r.path - 1};
    fl_json *value = NULL;

    if (lua_checkstack(L, 3)) {
        lua_pushvalue(L, index);
        value = read_value(&r);
        lua_pop(L, 1);
    }
    if (r.problem)
        fl_error_set(err, FINLUA_ERR_INPUT, "%s%s %s", name, r.path + r.path_at, r.problem);
    else if (!value)
        fl_error_no_memory(err);
    return value;
}

fl_json *fl_value_to_json(lua_State *L, int index, const char *name, fl_error *err)
{
    return convert(L, index, name, false, err);
}

bool fl_value_write(lua_State *L, int index, const char *name, fl_buf *out, int indent,
                    fl_error *err)
{
    fl_auto_json *value = convert(L, index, name, !indent, err);

    if (value)
        fl_json_write(out, value, indent);
    return value != NULL;
}

static bool text_is(lua_State *L, int index, const char *packed)
{
    size_t size;
    const char *text = lua_type(L, index) == LUA_TSTRING ? lua_tolstring(L, index, &size) : NULL;

    return text && strlen(packed) == size && memcmp(text, packed, size) == 0 &&
           !memchr(text, FL_PACKED_NUL[0], size);
}

static bool table_is_still(lua_State *L, const fl_json *value, bool is_array)
{
    size_t count = 0;
    bool same = lua_checkstack(L, 5) && is_marked(L) == is_array;

    fl_json_each (item, same && is_array ? value : NULL) {
        lua_rawgeti(L, -1, (lua_Integer)++count);
        same = same && !lua_isnil(L, -1) && fl_value_is_still(L, item);
        lua_pop(L, 1);
    }
    if (!same)
        return false;
    count = 0;
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1), count++) {
        const fl_json *member =
            lua_type(L, -2) == LUA_TSTRING ? fl_json_get(value, lua_tostring(L, -2)) : NULL;

        if (!is_array &&
            !(member && text_is(L, -2, fl_json_key(member)) && fl_value_is_still(L, member))) {
            lua_pop(L, 2);
            return false;
        }
    }
    return count == fl_json_count(value);
}

bool fl_value_is_still(lua_State *L, const fl_json *value)
{
    const fl_json_type type = fl_json_type_of(value);
    int64_t integer;

    if (type == FL_JSON_STRING)
        return text_is(L, -1, fl_json_string(value));
    if (type == FL_JSON_BOOL)
        return lua_isboolean(L, -1) && lua_toboolean(L, -1) == fl_json_is_true(value);
    if (type == FL_JSON_NUMBER)
        return lua_isinteger(L, -1) && fl_json_to_int(value, &integer) &&
               lua_tointeger(L, -1) == integer;
    if (type == FL_JSON_NULL)
        return is_null(L);
    return lua_istable(L, -1) && table_is_still(L, value, type == FL_JSON_ARRAY);
}

/* To Lua */

static FL_NOT_INLINED void push_text(lua_State *L, const char *packed)
{
    const char *nul = strstr(packed, FL_PACKED_NUL);
    luaL_Buffer buffer;

    if (!nul) {
        lua_pushstring(L, packed);
        return;
    }
    luaL_buffinit(L, &buffer);
    for (; nul; packed = nul + 2, nul = strstr(packed, FL_PACKED_NUL)) {
        luaL_addlstring(&buffer, packed, (size_t)(nul - packed));
        luaL_addlstring(&buffer, "", 1);
    }
    luaL_addstring(&buffer, packed);
    luaL_pushresult(&buffer);
}

/* Scripts can reach these metatables, and a __gc would run where no budget stops it. */
static void set_metatable(lua_State *L, fl_shared which)
{
    fl_value_push_shared(L, which);
    lua_pushliteral(L, "__gc");
    lua_pushnil(L);
    lua_rawset(L, -3);
    lua_setmetatable(L, -2);
}

void fl_value_mark_list(lua_State *L)
{
    set_metatable(L, FL_ARRAY_METATABLE);
}

static void push_container(lua_State *L, const fl_json *value, bool is_array)
{
    const int count = (int)fl_json_count(value);
    lua_Integer index = 0;

    luaL_checkstack(L, 6, "a JSON value is nested too deep");
    lua_createtable(L, is_array ? count : 0, is_array ? 0 : count);
    fl_json_each (item, value) {
        if (is_array)
            lua_pushinteger(L, ++index);
        else
            push_text(L, fl_json_key(item));
        fl_value_push(L, item);
        lua_rawset(L, -3);
    }
    if (is_array)
        fl_value_mark_list(L);
}

static FL_NOT_INLINED void push_number(lua_State *L, const fl_json *value)
{
    int64_t integer;
    double real;

    if (fl_json_to_int(value, &integer))
        lua_pushinteger(L, integer);
    else if (fl_json_to_double(value, &real))
        lua_pushnumber(L, real);
    else
        fl_raise_no_memory(L);
}

void fl_value_push(lua_State *L, const fl_json *value)
{
    const fl_json_type type = fl_json_type_of(value);

    if (type == FL_JSON_STRING)
        push_text(L, fl_json_string(value));
    else if (type == FL_JSON_ARRAY || type == FL_JSON_OBJECT)
        push_container(L, value, type == FL_JSON_ARRAY);
    else if (type == FL_JSON_BOOL)
        lua_pushboolean(L, fl_json_is_true(value));
    else if (type == FL_JSON_NUMBER)
        push_number(L, value);
    else if (type == FL_JSON_NULL)
        fl_value_push_shared(L, FL_NULL);
    else
        lua_pushnil(L);
}

void fl_value_push_object(lua_State *L, const fl_json *object)
{
    fl_value_push(L, object);
    if (lua_istable(L, -1))
        set_metatable(L, FL_OBJECT_METATABLE);
}

static int dispose_box(lua_State *L)
{
    fl_box *box = lua_touserdata(L, 1);

    fl_json_free(box->json);
    box->json = NULL;
    fl_buf_free(&box->buf);
    return 0;
}

/* The collector cannot see what a box holds, so it is also closed when its function ends. */
fl_box *fl_box_new(lua_State *L)
{
    fl_box *box = fl_userdata_new(L, "finlua.box", sizeof *box, 0, dispose_box);

    lua_toclose(L, -1);
    return box;
}
