/* Under finlua.json. */
#include "base/documents.h"
#include "base/text.h"
#include "bindings/lua/bindings.h"

/* encode(value, indent) -> text */
static int encode(lua_State *L)
{
    const int indent = (int)luaL_optinteger(L, 2, 0);

    lua_settop(L, 1);
    fl_buf *text = &fl_box_new(L)->buf;
    FL_OR_RAISE(L, fl_value_write(L, 1, "value", text, indent, &err));
    return fl_return_text(L, text);
}

/* The tree is built outside the script's memory cap, so its size is bounded first. */
static bool has_too_many_values(const char *text, size_t size)
{
    size_t count = 0;
    bool in_string = false;

    for (size_t i = 0; size > FL_VALUE_COUNT_LIMIT && i < size; i++) {
        if (in_string && text[i] == '\\')
            i++;
        else if (text[i] == '"')
            in_string = !in_string;
        else
            count += !in_string && (text[i] == ',' || text[i] == '[' || text[i] == '{');
    }
    return count > FL_VALUE_COUNT_LIMIT;
}

/* decode(text) -> value */
static int decode(lua_State *L)
{
    size_t size;
    fl_error err;

    if (lua_type(L, 1) != LUA_TSTRING)
        return fl_raise(L, "json.decode takes a string, not %s", luaL_typename(L, 1));
    const char *text = lua_tolstring(L, 1, &size);
    if (has_too_many_values(text, size))
        return fl_raise(L, "the JSON is past the limit of 2,000,000 values");

    const size_t mark = fl_text_starts(text, "\xEF\xBB\xBF") ? 3 : 0;
    fl_box *box = fl_box_new(L);
    return fl_return_json(L, box->json = fl_json_parse(text + mark, size - mark, &err), &err);
}

/* decode_document(name, text) -> the value of YAML or JSON text */
static int decode_document(lua_State *L)
{
    size_t size;
    const char *name = luaL_checkstring(L, 1), *text = luaL_checklstring(L, 2, &size);
    fl_box *box = fl_box_new(L);
    fl_error err;

    return fl_return_json(L, box->json = fl_document_read(name, text, size, &err), &err);
}

const fl_native fl_json_natives[] = {{"encode", .plain = encode},
                                     {"decode", .plain = decode},
                                     {"decode_document", .plain = decode_document},
                                     {0}};
