/* Under finlua.tcp, finlua.redis and finlua.postgres, which have checked the options. A connection
 * is an operation, so it ends with its attempt. */
#include <string.h>

#include "base/text.h"
#include "bindings/lua/bindings.h"

enum { MOST_CONNECTIONS = 16, IS_CONNECTION = -1 /* as an operation's status */ };

static void on_done(void *context, const fl_error *err, const fl_buf *bytes)
{
    fl_operation *operation = context;

    operation->err = err ? *err : (fl_error){0};
    fl_buf_add(&operation->bytes, bytes->data, bytes->size);
    fl_operation_signal(operation);
}

static int fail(lua_State *L, fl_operation *operation)
{
    if (operation->err.status != FINLUA_ERR_REFUSED)
        fl_operation_close(operation);
    return fl_return_failure(L, &operation->err, NULL);
}

static int connected(lua_State *L, int status, lua_KContext index)
{
    fl_operation *operation = fl_operation_resumed(L, index);

    (void)status;
    lua_pushvalue(L, (int)index);
    return operation->err.status ? fail(L, operation) : 1;
}

static void check_room(lua_State *L, const fl_scope *scope)
{
    int count = 0;

    fl_list_each (at, &scope->operations)
        count += FL_OWNER(at, fl_operation, link)->status == IS_CONNECTION;
    if (count >= MOST_CONNECTIONS)
        fl_raise(L, "%d connections are open already; close those that are done with",
                 MOST_CONNECTIONS);
}

/* dial(endpoint) -> a connection, which offline leads nowhere; or nil and a failure */
static int dial(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);
    fl_dialer *dialer = platform->services->dialer;

    luaL_checktype(L, 1, LUA_TTABLE);
    const fl_protocol protocol = fl_field_flag(L, 1, "is_postgres") ? FL_POSTGRES : FL_TCP;
    const fl_endpoint endpoint = {.url = fl_field_text(L, 1, "url"),
                                  .proxy = fl_field_text(L, 1, "proxy"),
                                  .tls = fl_field_tls(L, 1),
                                  .timeout = fl_field_number(L, 1, "timeout"),
                                  .user = fl_field_text(L, 1, "user"),
                                  .password = fl_field_text(L, 1, "password"),
                                  .database = fl_field_text(L, 1, "database"),
                                  .prefers_tls = fl_field_flag(L, 1, "prefers_tls"),
                                  .query_timeout = fl_field_number(L, 1, "query_timeout"),
                                  .reply_limit = (size_t)fl_field_number(L, 1, "max_reply")};

    fl_end_dry_run(L, lua_pushfstring(L, "connect to %s", fl_field_text(L, 1, "label")));
    check_room(L, platform->scope);
    fl_operation *operation = fl_operation_new(L);
    operation->status = IS_CONNECTION;
    if (platform->services->calls == FL_CALLS_ANSWERED) {
        operation->ready = true;
        return dialer->allows(dialer, &endpoint, &operation->err) ? 1 : fail(L, operation);
    }
    fl_error err;
    fl_connection *connection = dialer->open(dialer, protocol, &endpoint,
                                             (fl_connection_handler){on_done, operation}, &err);
    if (!connection) {
        operation->err = err;
        return fail(L, operation);
    }
    operation->call = &connection->call;
    return fl_operation_await(L, lua_gettop(L), connected);
}

static void push_cell(lua_State *L, char letter, const char *text, size_t size)
{
    if (letter == FL_PG_BOOLEAN)
        lua_pushboolean(L, *text == 't');
    else if (letter != FL_PG_NUMBER || !lua_stringtonumber(L, text)) /* NaN stays text */
        lua_pushlstring(L, text, size);
}

/* The stack of a query: the rows so far, the tag, and then the names of the columns. */
enum { PARAMETERS = 3, ROWS, TAG };

enum { BYTES_A_TURN = 256 << 10 };

/* Adds some rows from that offset of an answer, which core/connections.h describes. Gives the
 * offset of the next. */
static size_t add_rows(lua_State *L, const fl_buf *answer, size_t at)
{
    const size_t enough = at + BYTES_A_TURN;
    lua_Integer count = (lua_Integer)lua_rawlen(L, ROWS);
    int columns = lua_gettop(L) - TAG, column = 0;

    for (size_t size; at < answer->size; at += size + 2) {
        const char letter = answer->data[at], *text = answer->data + at + 1;

        if (letter == FL_PG_ROW && at >= enough)
            break;
        size = strlen(text);
        if (letter == FL_PG_COLUMN) {
            luaL_checkstack(L, LUA_MINSTACK, NULL);
            lua_pushlstring(L, text, size);
            columns++;
        } else if (letter == FL_PG_TAG) {
            lua_pushlstring(L, text, size);
            lua_replace(L, TAG);
        } else if (letter == FL_PG_ROW) {
            lua_settop(L, TAG + columns);
            lua_createtable(L, 0, columns);
            lua_pushvalue(L, -1);
            lua_rawseti(L, ROWS, ++count);
            column = 0;
        } else if (++column <= columns && letter != FL_PG_NULL) {
            lua_pushvalue(L, TAG + column);
            push_cell(L, letter, text, size);
            lua_rawset(L, -3);
        }
    }
    lua_settop(L, TAG + columns);
    return at;
}

static void on_next_turn(fl_timer *timer)
{
    fl_operation_signal(FL_OWNER(timer, fl_operation, timer));
}

/* A long answer takes several turns of the loop, and gives up its memory as the rows take theirs.
 */
static int take_rows(lua_State *L, int status, lua_KContext index)
{
    fl_operation *operation = fl_operation_resumed(L, index);

    (void)status;
    if (operation->err.status)
        return fail(L, operation);
    if (operation->bytes.failed)
        return fl_raise_no_memory(L);
    operation->offset = add_rows(L, &operation->bytes, operation->offset);
    if (operation->offset < operation->bytes.size) {
        if (operation->offset > operation->bytes.size / 4) {
            fl_buf_consume(&operation->bytes, operation->offset);
            fl_buf_shrink(&operation->bytes);
            operation->offset = 0;
        }
        fl_timer_start(operation->clock, &operation->timer, 0, on_next_turn);
        operation->ready = false;
        return fl_operation_await(L, (int)index, take_rows);
    }
    fl_buf_free(&operation->bytes);
    lua_settop(L, TAG);
    return 2;
}

static int answered(lua_State *L, int status, lua_KContext index)
{
    fl_operation *operation = fl_operation_resumed(L, index);
    fl_box *box = fl_box_new(L);

    (void)status;
    box->buf = operation->bytes;
    operation->bytes = (fl_buf){0};
    return operation->err.status ? fail(L, operation) : fl_return_text(L, &box->buf);
}

static bool is_usable(lua_State *L)
{
    const fl_operation *operation = luaL_checkudata(L, 1, FL_OPERATION);

    return operation->scope == fl_platform_of(L)->scope && operation->ready;
}

/* is_open(connection) -> whether this attempt may ask it something now */
static int is_open(lua_State *L)
{
    lua_pushboolean(L, is_usable(L));
    return 1;
}

/* ask(connection, text or nil, parameters or nil) -> bytes, or with parameters the rows and the tag
 * of a query; or nil and a failure. Each parameter is a string, or false for NULL. */
static int ask(lua_State *L)
{
    fl_operation *operation = lua_touserdata(L, 1);
    fl_ask asked = {0};

    if (!is_usable(L) || !operation->call)
        return fl_raise(L, "the connection is closed");
    lua_settop(L, PARAMETERS);
    asked.text = lua_tolstring(L, 2, &asked.size);
    asked.count = (int)lua_rawlen(L, PARAMETERS);

    const char **parameters = lua_newuserdatauv(L, (size_t)asked.count * sizeof(char *), 0);
    for (int i = 0; i < asked.count; i++, lua_pop(L, 1))
        parameters[i] =
            lua_rawgeti(L, PARAMETERS, i + 1) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
    asked.parameters = parameters;

    fl_connection *connection = FL_OWNER(operation->call, fl_connection, call);
    fl_operation_close(
        fl_operation_new(L)); /* raises, before anything is sent, if it cannot wait */
    lua_newtable(L);
    fl_value_mark_list(L);
    operation->ready = false;
    operation->offset = 0;
    fl_buf_free(&operation->bytes); /* what is left of a query that failed */
    connection->ask(connection, &asked);
    lua_replace(L, ROWS);
    lua_settop(L, ROWS);
    lua_pushnil(L);
    return fl_operation_await(L, 1, lua_istable(L, PARAMETERS) ? take_rows : answered);
}

/* hang_up(connection) */
static int hang_up(lua_State *L)
{
    fl_operation *operation = luaL_checkudata(L, 1, FL_OPERATION);

    if (operation->scope == fl_platform_of(L)->scope)
        fl_operation_close(operation);
    return 0;
}

/* count_transaction(is_open): one has begun, or has ended. */
static int count_transaction(lua_State *L)
{
    fl_scope *scope = fl_platform_of(L)->scope;

    if (lua_toboolean(L, 1))
        scope->transactions++;
    else if (scope->transactions)
        scope->transactions--;
    return 0;
}

/* in_transaction() -> whether the attempt has one open, on any connection */
static int in_transaction(lua_State *L)
{
    lua_pushboolean(L, fl_platform_of(L)->scope->transactions > 0);
    return 1;
}

/* has_deadline() -> whether this is an attempt, whose time limit ends any wait */
static int has_deadline(lua_State *L)
{
    const fl_timer *deadline = fl_platform_of(L)->scope->deadline;

    lua_pushboolean(L, deadline && fl_timer_is_running(deadline));
    return 1;
}

/* calls() -> "answered" offline, "shown" in a live trial, and else nil */
static int calls(lua_State *L)
{
    static const char *const names[] = {NULL, "shown", "answered"};

    lua_pushstring(L, names[fl_platform_of(L)->services->calls]);
    return 1;
}

/* load_postgres() raises without libpq, unless nothing will connect */
static int load_postgres(lua_State *L)
{
    const fl_services *services = fl_platform_of(L)->services;
    fl_error err;

    return services->calls == FL_CALLS_ANSWERED || services->dialer->load_postgres(&err)
               ? 0
               : fl_raise_error(L, &err);
}

const fl_native fl_connections_natives[] = {{"hang_up", .plain = hang_up},
                                            {"is_open", .plain = is_open},
                                            {"count_transaction", .plain = count_transaction},
                                            {"in_transaction", .plain = in_transaction},
                                            {"has_deadline", .plain = has_deadline},
                                            {"calls", .plain = calls},
                                            {"load_postgres", .plain = load_postgres},
                                            {"dial", .waiting = dial},
                                            {"ask", .waiting = ask},
                                            {0}};
