/* JSON text, and JSON to Lua and back. */
#include <lauxlib.h>

#include "fuzz/fuzz.h"
#include "script/value.h"

void fuzz_check_json_text(const fl_json *value)
{
    for (int indent = 0; indent <= 2; indent += 2) {
        fl_buf text = {0}, again = {0};
        fl_error err;

        fl_json_write(&text, value, indent);
        REQUIRE(fl_utf8_valid(text.data, text.size));
        REQUIRE(indent || !strchr(text.data, '\n'));
        fl_json *back = fl_json_parse(text.data, text.size, &err);
        REQUIRE(back && fl_json_equal(value, back) && fl_json_equal(back, value));
        fl_json_write(&again, back, indent);
        REQUIRE(strcmp(text.data, again.data) == 0);
        fl_json_free(back);
        fl_buf_free(&text);
        fl_buf_free(&again);
    }
}

void fuzz_check_lua(const fl_json *value)
{
    lua_State *L = luaL_newstate();
    fl_error err;

    fl_value_open(L);
    fl_value_push(L, value);
    fl_json *back = fl_value_to_json(L, -1, "value", &err);
    REQUIRE(lua_gettop(L) == 1);
    REQUIRE(back && fl_json_equal(value, back));
    fuzz_check_json_text(back);
    fl_json_free(back);
    lua_close(L);
}

void fuzz_json(const char *bytes, size_t size)
{
    fl_error err;
    fl_json *value = fl_json_parse(bytes, size, &err);

    if (!value) {
        REQUIRE(err.status == FINLUA_ERR_INPUT && fl_text_starts(err.message, "line "));
        return;
    }
    REQUIRE(fl_utf8_valid(bytes, size));
    fuzz_check_json_text(value);
    fuzz_check_lua(value);
    fl_json_free(value);
}
