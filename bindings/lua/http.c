/* Under finlua.http, which has checked the options. */
#include <string.h>

#include "base/text.h"
#include "bindings/lua/bindings.h"

static void on_done(void *context, const fl_error *err, const fl_http_reply *reply)
{
    fl_operation *operation = context;

    if (reply) {
        operation->status = reply->status;
        operation->bytes = *reply->body;
        *reply->body = (fl_buf){0};
        fl_buf_puts(&operation->headers, reply->headers);
        if (reply->url && !(operation->json = fl_json_new_string(reply->url)))
            err = &FL_NO_MEMORY;
    }
    fl_operation_end(operation, err);
}

static int answered(lua_State *L, int status, lua_KContext index)
{
    const fl_operation *operation = fl_operation_resumed(L, index);

    (void)status;
    if (operation->err.status)
        return fl_return_failure(L, &operation->err, NULL);
    if (operation->headers.failed)
        return fl_raise_no_memory(L);
    lua_pushinteger(L, operation->status);
    lua_pushlstring(L, fl_buf_text(&operation->headers), operation->headers.size);
    lua_pushlstring(L, fl_buf_text(&operation->bytes), operation->bytes.size);
    lua_pushstring(L, operation->json ? fl_json_string(operation->json) : NULL);
    return 4;
}

/* http(request) -> status, header lines, body and where redirects led; or nil and a failure */
static int send_request(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);

    luaL_checktype(L, 1, LUA_TTABLE);
    fl_http_request request = {.method = fl_field_text(L, 1, "method"),
                               .url = fl_field_text(L, 1, "url"),
                               .headers = fl_field_text(L, 1, "headers"),
                               .timeout = fl_field_number(L, 1, "timeout"),
                               .body_limit = (size_t)fl_field_number(L, 1, "max_body"),
                               .proxy = fl_field_text(L, 1, "proxy"),
                               .tls = fl_field_tls(L, 1),
                               .call = fl_field_text(L, 1, "call"),
                               .callee = fl_field_text(L, 1, "callee"),
                               .aws = {.scope = fl_field_text(L, 1, "aws_scope"),
                                       .access_key = fl_field_text(L, 1, "aws_access_key"),
                                       .secret_key = fl_field_text(L, 1, "aws_secret_key")},
                               .allowance = platform->allowance,
                               .about = platform->scope->about};
    lua_getfield(L, 1, "body");
    request.body = lua_tolstring(L, -1, &request.body_size);

    if (platform->services->dry_run && !fl_text_equal(request.method, "GET") &&
        !fl_text_equal(request.method, "HEAD")) {
        fl_buf *doing = &fl_box_new(L)->buf;

        fl_buf_printf(doing, "send %s ", request.method);
        fl_url_redact(doing, platform->services->log, request.url);
        fl_end_dry_run(L, fl_buf_text(doing));
    }
    fl_http *http = platform->services->http;
    fl_operation *operation = fl_operation_new(L);
    lua_toclose(L, -1);
    if (!(operation->call =
              http->send(http, &request, (fl_http_handler){.done = on_done, .context = operation})))
        return fl_raise_no_memory(L);
    return fl_operation_await(L, lua_gettop(L), answered);
}

/* The running key and the origin at index 1. NULL outside an attempt, where nothing rests. */
static const char *push_who(lua_State *L)
{
    const char *key = fl_platform_of(L)->scope->about.key;

    return key ? lua_pushfstring(L, "%s %s", key, luaL_checkstring(L, 1)) : NULL;
}

/* rest(origin, status, header lines) obeys the Retry-After of a reply that the script raises. */
static int begin_rest(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);
    const fl_clock *clock = platform->services->clock;
    const fl_http_reply reply = {.status = (int)luaL_checkinteger(L, 2),
                                 .headers = luaL_checkstring(L, 3)};
    const double seconds = fl_http_retry_after(&reply, fl_clock_wall(clock));
    const char *who = push_who(L);

    if (who && seconds > 0) {
        fl_rests_begin(platform->services->rests, who, reply.status, fl_clock_now(clock), seconds);
        platform->scope->rest = seconds;
    }
    return 0;
}

/* resting(origin) -> the status that began its rest and the seconds that are left, or nothing */
static int check_rest(lua_State *L)
{
    const fl_platform *platform = fl_platform_of(L);
    const fl_services *services = platform->services;
    const char *who = push_who(L);
    int status = 0;
    const double left =
        who ? fl_rests_left(services->rests, who, fl_clock_now(services->clock), &status) : 0;

    if (left <= 0)
        return 0;
    platform->scope->rest = left;
    lua_pushinteger(L, status);
    lua_pushnumber(L, left);
    return 2;
}

/* has_rests() -> false if no origin rests, which spares the caller finding out its own. */
static int has_rests(lua_State *L)
{
    lua_pushboolean(L, fl_platform_of(L)->services->rests->by_who != NULL);
    return 1;
}

/* headers(lines) -> a table by name, in which the values of a repeated name are joined by ", " */
static int split_headers(lua_State *L)
{
    const char *line = luaL_checkstring(L, 1);

    lua_createtable(L, 0, 4);
    for (const char *colon, *end; (colon = strchr(line, ':')) && (end = strchr(colon, '\n'));
         line = end + 1) {
        const char *value = colon + 1 + strspn(colon + 1, " \t");

        lua_pushlstring(L, line, (size_t)(colon - line));
        lua_pushvalue(L, -1);
        const bool is_repeated = lua_rawget(L, -3) != LUA_TNIL;
        if (is_repeated)
            lua_pushliteral(L, ", ");
        else
            lua_pop(L, 1);
        lua_pushlstring(L, value, (size_t)(end - value));
        lua_concat(L, is_repeated ? 3 : 1);
        lua_rawset(L, -3);
    }
    return 1;
}

/* note_404(request): a release that follows says so, since a wrong URL gives 404 too. */
static int note_404(lua_State *L)
{
    fl_buf *seen = fl_platform_of(L)->scope->saw_404;

    if (seen && !seen->size)
        fl_buf_puts(seen, luaL_checkstring(L, 1));
    return 0;
}

static int url_redact(lua_State *L)
{
    const char *url = luaL_checkstring(L, 1);
    fl_buf *out = &fl_box_new(L)->buf;

    fl_url_redact(out, fl_platform_of(L)->services->log, url);
    return fl_return_text(L, out);
}

const fl_native fl_http_natives[] = {{"rest", .plain = begin_rest},
                                     {"note_404", .plain = note_404},
                                     {"resting", .plain = check_rest},
                                     {"has_rests", .plain = has_rests},
                                     {"headers", .plain = split_headers},
                                     {"url_escape", .on_text = fl_text_url_escape},
                                     {"url_redact", .plain = url_redact},
                                     {"base64", .on_text = fl_base64_encode},
                                     {"http", .waiting = send_request},
                                     {"user_agent", .text = FL_USER_AGENT},
                                     {0}};
