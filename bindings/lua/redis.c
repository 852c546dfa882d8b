/* Under finlua.redis: commands and replies in RESP2. */
#include <string.h>

#include "base/text.h"
#include "bindings/lua/bindings.h"

#define READER "finlua.redis_reader"

enum { DEEPEST = 32 };

static void add_head(luaL_Buffer *out, char kind, size_t number)
{
    char digits[FL_NUMBER_SIZE];

    luaL_addchar(out, kind);
    luaL_addlstring(out, digits, fl_text_from_int(digits, (int64_t)number));
    luaL_addlstring(out, "\r\n", 2);
}

/* redis_command(words) -> bytes */
static int command(lua_State *L)
{
    const size_t count = lua_rawlen(L, 1);
    luaL_Buffer out;

    luaL_checktype(L, 1, LUA_TTABLE);
    luaL_buffinit(L, &out);
    add_head(&out, '*', count);
    for (size_t i = 1, size; i <= count; i++) {
        if (lua_rawgeti(L, 1, (lua_Integer)i) != LUA_TSTRING)
            return fl_raise(L, "a key must be a string, not %s", luaL_typename(L, -1));
        const char *word = lua_tolstring(L, -1, &size); /* the table keeps it alive */
        lua_pop(L, 1);
        add_head(&out, '$', size);
        luaL_addlstring(&out, word, size);
        luaL_addlstring(&out, "\r\n", 2);
    }
    luaL_pushresult(&out);
    return 1;
}

/* One value, without the items of a list. */
typedef struct token {
    char kind;
    int64_t number; /* an integer, or the size of a string or a list, which is negative for nil */
    size_t text, size, end; /* offsets, but for the size of its text; `end` may be still to come */
} token;

typedef enum progress { INCOMPLETE, COMPLETE, MALFORMED } progress;

static progress read_token(const fl_buf *bytes, size_t at, token *t)
{
    const char *line = fl_buf_text(bytes) + at, *stop = memchr(line, '\n', bytes->size - at);
    char digits[FL_NUMBER_SIZE];

    *t = (token){.kind = *line, .text = at + 1, .end = bytes->size};
    if (at < bytes->size && !(t->kind && strchr("+-:$*", t->kind)))
        return MALFORMED;
    if (!stop)
        return INCOMPLETE;
    t->end = at + (size_t)(stop - line) + 1;
    t->size = (size_t)(stop - line) - 1 - (stop[-1] == '\r');
    if (t->kind == '+' || t->kind == '-')
        return COMPLETE;
    if (t->size >= sizeof digits)
        return MALFORMED;
    *(char *)mempcpy(digits, line + 1, t->size) = '\0';
    if (!fl_text_to_int(digits, &t->number) || (t->kind != ':' && t->number > INT64_MAX / 4))
        return MALFORMED;
    if (t->kind == '$' && t->number >= 0) {
        t->text = t->end;
        t->size = (size_t)t->number;
        t->end += t->size + 2;
    }
    return t->end <= bytes->size ? COMPLETE : INCOMPLETE;
}

/* What has come of one reply, and perhaps of later ones. */
typedef struct reader {
    fl_buf bytes;
    size_t checked;             /* the bytes that hold whole tokens */
    int depth;                  /* the lists that are open there */
    int64_t lacks[DEEPEST + 1]; /* by depth, how many items each has yet to get */
} reader;

/* Goes on through the tokens. `*size` gets the least that the reply can have. */
static progress find_end(reader *r, size_t *size)
{
    for (token t;;) {
        const progress found = read_token(&r->bytes, r->checked, &t);

        *size = t.end + (r->depth ? (size_t)r->lacks[r->depth] - 1 : 0);
        if (found != COMPLETE)
            return found;
        r->checked = t.end;
        if (t.kind == '*' && t.number > 0) {
            if (r->depth == DEEPEST)
                return MALFORMED;
            r->lacks[++r->depth] = t.number;
            continue;
        }
        while (r->depth && !--r->lacks[r->depth])
            r->depth--;
        if (!r->depth)
            return COMPLETE;
    }
}

/* Pushes the whole value at that offset, and gives its end. `problem` gets the first error. */
static size_t push_value(lua_State *L, const fl_buf *bytes, size_t at, token *problem)
{
    token t;

    read_token(bytes, at, &t);
    if (t.kind == '-' && !problem->kind)
        *problem = t;
    if (t.kind == ':') {
        lua_pushinteger(L, t.number);
    } else if (t.kind == '-' || t.number < 0) {
        lua_pushboolean(L, false);
    } else if (t.kind != '*') {
        lua_pushlstring(L, bytes->data + t.text, t.size);
    } else {
        luaL_checkstack(L, LUA_MINSTACK, NULL);
        lua_createtable(L, t.number < INT32_MAX ? (int)t.number : 0, 0);
        for (lua_Integer i = 1; i <= t.number; i++) {
            t.end = push_value(L, bytes, t.end, problem);
            lua_rawseti(L, -2, i);
        }
        fl_value_mark_list(L);
    }
    return t.end;
}

static int dispose(lua_State *L)
{
    fl_buf_free(&((reader *)lua_touserdata(L, 1))->bytes);
    return 0;
}

/* redis_reader() -> a reader for one connection */
static int new_reader(lua_State *L)
{
    fl_userdata_new(L, READER, sizeof(reader), 0, dispose);
    return 1;
}

/* redis_read(reader, bytes) -> the least size of the next reply; and if that is whole, its value,
 * in which nil is false, and its first error. Nothing for what is not RESP2. */
static int read_reply(lua_State *L)
{
    reader *r = luaL_checkudata(L, 1, READER);
    size_t size;
    const char *bytes = luaL_checklstring(L, 2, &size);
    token problem = {0};

    fl_buf_add(&r->bytes, bytes, size);
    if (r->bytes.failed)
        return fl_raise_no_memory(L);
    const progress found = find_end(r, &size);
    if (found == MALFORMED)
        return 0;
    lua_pushinteger(L, (lua_Integer)size);
    if (found == INCOMPLETE)
        return 1;

    /* The reader goes on to the next reply, even if there is no memory for this one. */
    r->checked = 0;
    fl_buf *whole = &fl_box_new(L)->buf;
    *whole = r->bytes;
    r->bytes = (fl_buf){0};
    fl_buf_add(&r->bytes, whole->data + size, whole->size - size);
    lua_pushinteger(L, (lua_Integer)size);
    push_value(L, whole, 0, &problem);
    if (!problem.kind)
        return 2;
    lua_pushlstring(L, whole->data + problem.text, problem.size);
    return 3;
}

const fl_native fl_redis_natives[] = {{"redis_command", .plain = command},
                                      {"redis_reader", .plain = new_reader},
                                      {"redis_read", .plain = read_reply},
                                      {0}};
