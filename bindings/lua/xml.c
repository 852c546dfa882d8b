/* Under finlua.xml. */
#include "base/xml.h"

#include <stdlib.h>
#include <string.h>

#include "bindings/lua/bindings.h"

/* xml(text, metatable) -> a table whose one child is the root; or nil and a failure */
static int decode(lua_State *L)
{
    size_t size;
    const char *text = luaL_checklstring(L, 1, &size);
    fl_buf *flat = &fl_box_new(L)->buf;

    FL_OR_FAIL(L, fl_xml_flatten(flat, text, size, &err));
    luaL_checkstack(L, FL_XML_DEPTH_LIMIT + LUA_MINSTACK, NULL);
    lua_newtable(L);
    for (const char *at = flat->data; at < flat->data + flat->size; at += strlen(at) + 1) {
        if (*at == FL_XML_START) {
            lua_createtable(L, 0, 2);
            fl_set_field(L, "name", string, at + 1);
        } else if (*at == FL_XML_ATTRIBUTE) {
            luaL_getsubtable(L, -1, "attributes");
            lua_pushstring(L, at + 1);
            lua_pushstring(L, at += strlen(at) + 1);
            lua_rawset(L, -3);
            lua_pop(L, 1);
        } else {
            fl_set_field(L, "text", string, at + 1);
            lua_pushvalue(L, 2);
            lua_setmetatable(L, -2);
            lua_insert(L, -2);
            luaL_getsubtable(L, -1, "children");
            lua_pushvalue(L, -3);
            lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
            lua_pop(L, 1);
            lua_remove(L, -2);
        }
    }
    return 1;
}

/* Writing */

enum { DEEPEST = 1000 };

/* The places on the stack of the metatable of decoded elements, and of the names of the fields. */
enum { METATABLE = 2, NAME, ATTRIBUTES, TEXT, CHILDREN };

static void check_type(lua_State *L, const char *what, int type)
{
    if (lua_type(L, -1) != type)
        fl_raise(L, "%s must be a %s, not %s", what, lua_typename(L, type), luaL_typename(L, -1));
}

/* The text grows outside the script's memory cap. */
static void check_size(lua_State *L, const fl_buf *out)
{
    if (out->failed)
        fl_raise_no_memory(L);
    if (out->size > FL_XML_SIZE_LIMIT)
        fl_raise(L, "the XML is past the limit of 64 MiB");
}

/* Each of these takes what is on top of the stack, and leaves it there. */

static void write_text(lua_State *L, fl_buf *out)
{
    size_t size;

    check_type(L, "the text", LUA_TSTRING);
    const char *text = lua_tolstring(L, -1, &size);
    if (!fl_xml_escape(out, text, size))
        fl_raise(L, "XML cannot hold this text: it has a control character, or is not UTF-8");
    check_size(L, out);
}

static const char *check_name(lua_State *L)
{
    size_t size = 0;
    const char *name = lua_type(L, -1) == LUA_TSTRING ? lua_tolstring(L, -1, &size) : NULL;

    if (!size)
        fl_raise(L, "a name must be a string that is not empty");
    if (!fl_xml_is_name(name, size))
        fl_raise(L, "\"%s\" cannot be a name in XML", name);
    return name;
}

static size_t count_members(lua_State *L)
{
    size_t count = 0;

    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1))
        count++;
    return count;
}

static int by_text(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* In the order of their names. */
static void write_attributes(lua_State *L, fl_buf *out)
{
    const char *few[8], **names = few;
    const int table = lua_gettop(L);

    check_type(L, "attributes", LUA_TTABLE);
    const size_t count = count_members(L);
    if (count > FL_COUNT(few))
        names = lua_newuserdatauv(L, count * sizeof *names, 0);
    size_t found = 0;
    for (lua_pushnil(L); found < count && lua_next(L, table); names[found++] = check_name(L))
        lua_pop(L, 1);
    qsort(names, found, sizeof *names, by_text);
    for (size_t i = 0; i < found; i++) {
        fl_buf_putc(out, ' ');
        fl_buf_puts(out, names[i]);
        fl_buf_puts(out, "=\"");
        lua_getfield(L, table, names[i]);
        write_text(L, out);
        lua_pop(L, 1);
        fl_buf_putc(out, '"');
    }
    lua_settop(L, table);
}

/* Pushes a field of the element, and says whether it has that. Asking a decoded element for a table
 * that it lacks would make one. */
static bool push_field(lua_State *L, int element, bool is_decoded, int name)
{
    lua_pushvalue(L, name);
    (is_decoded ? lua_rawget : lua_gettable)(L, element);
    return lua_toboolean(L, -1);
}

static bool is_blank(lua_State *L)
{
    return lua_type(L, -1) == LUA_TSTRING &&
           strspn(lua_tostring(L, -1), " \t\n\v\f\r") == lua_rawlen(L, -1);
}

static void write_element(lua_State *L, fl_buf *out, int depth)
{
    const int element = lua_gettop(L), name = element + 1, children = element + 2;

    check_type(L, "the element", LUA_TTABLE);
    if (depth == DEEPEST)
        fl_raise(L, "the element holds itself, or is nested more than %d deep", DEEPEST);
    luaL_checkstack(L, LUA_MINSTACK, NULL);
    const bool is_decoded = lua_getmetatable(L, element) && lua_rawequal(L, -1, METATABLE);
    lua_settop(L, element);

    fl_buf_putc(out, '<');
    push_field(L, element, is_decoded, NAME);
    fl_buf_puts(out, check_name(L));
    if (push_field(L, element, is_decoded, ATTRIBUTES))
        write_attributes(L, out);
    lua_pop(L, 1);
    fl_buf_putc(out, '>');

    const bool has_list = push_field(L, element, is_decoded, CHILDREN);
    if (has_list)
        check_type(L, "children", LUA_TTABLE);
    const size_t count = has_list ? count_members(L) : 0;
    if (push_field(L, element, is_decoded, TEXT) && !(count && is_blank(L)))
        write_text(L, out);
    for (size_t i = 1; i <= count; i++) {
        lua_settop(L, children);
        if (lua_geti(L, children, (lua_Integer)i) == LUA_TNIL)
            fl_raise(L, "children must be a list with no nil in it, and item %d is nil", (int)i);
        write_element(L, out, depth + 1);
    }
    fl_buf_puts(out, "</");
    fl_buf_add(out, lua_tostring(L, name), lua_rawlen(L, name));
    fl_buf_putc(out, '>');
    check_size(L, out);
    lua_settop(L, element);
}

/* xml_encode(element, metatable) -> text */
static int encode(lua_State *L)
{
    lua_settop(L, METATABLE);
    lua_pushliteral(L, "name");
    lua_pushliteral(L, "attributes");
    lua_pushliteral(L, "text");
    lua_pushliteral(L, "children");
    fl_buf *out = &fl_box_new(L)->buf;
    lua_pushvalue(L, 1);
    write_element(L, out, 0);
    return fl_return_text(L, out);
}

/* xml_escape(text) -> text */
static int escape(lua_State *L)
{
    lua_settop(L, 1);
    fl_buf *out = &fl_box_new(L)->buf;
    lua_pushvalue(L, 1);
    write_text(L, out);
    return fl_return_text(L, out);
}

const fl_native fl_xml_natives[] = {{"xml", .plain = decode},
                                    {"xml_encode", .plain = encode},
                                    {"xml_escape", .plain = escape},
                                    {0}};
