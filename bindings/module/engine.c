/* Under finlua.engine: the public C functions, as they are. A harness will do for an engine. */
#include <math.h>
#include <poll.h>

#include "bindings/module/module.h"

#define ENGINE "finlua.engine"
#define check_name(L) fl_check_text(L, 2, "a name")

/* A bridge is a thread with a Lua function at its bottom, which the engine can then call. Lua must
 * keep it alive. */
typedef struct handle {
    finlua_engine *engine;
    lua_State *log, *outcome; /* bridges; either may be NULL */
} handle;

/* bridge(function) -> bridge */
static int new_bridge(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_State *bridge = lua_newthread(L);
    lua_pushvalue(L, 1);
    lua_xmove(L, bridge, 1);
    return 1;
}

static int call_protected(lua_State *L)
{
    fl_value_push(L, lua_touserdata(L, 1));
    if (lua_pcall(L, 1, 1, 0) == LUA_OK)
        return 1;
    luaL_tolstring(L, -1, NULL);
    return lua_error(L);
}

/* Takes the argument over. Gives the function's text, or NULL; that or the reason for a failure
 * lasts until the next call. Never throws. */
static bool call_bridge(lua_State *bridge, fl_json *argument, const char **text)
{
    lua_settop(bridge, 1);
    lua_pushcfunction(bridge, call_protected);
    lua_pushlightuserdata(bridge, argument);
    lua_pushvalue(bridge, 1);
    const bool ok = argument && lua_pcall(bridge, 2, 1, 0) == LUA_OK;
    fl_json_free(argument);
    *text = lua_type(bridge, -1) == LUA_TSTRING ? lua_tostring(bridge, -1)
            : ok                                ? NULL
                                                : "no reason given";
    return ok;
}

static finlua_engine *check_engine(lua_State *L)
{
    const handle *h = luaL_testudata(L, 1, ENGINE);

    if (h && !h->engine)
        fl_raise(L, "the engine is closed");
    return h ? h->engine : fl_testing_engine(L);
}

static void tell(lua_State *bridge, fl_json *record)
{
    const char *why;

    if (call_bridge(bridge, record, &why))
        return;
    lua_warning(bridge, "finlua: a callback failed: ", true);
    lua_warning(bridge, why, false);
}

static void on_log(void *context, const finlua_log_record *record)
{
    const handle *h = context;

    if (h->engine && h->log)
        tell(h->log, fl_json_map(FL_TEXT("level", fl_level_name(record->level)),
                                 FL_TEXT("key", record->key), FL_TEXT("object", record->object),
                                 FL_TEXT("message", record->message)));
}

static void on_outcome(void *context, const finlua_outcome_record *record)
{
    const handle *h = context;

    if (h->engine && h->outcome)
        tell(h->outcome,
             fl_json_map(FL_TEXT("outcome", fl_outcome_name(record->outcome)),
                         FL_TEXT("key", record->key), FL_TEXT("uid", record->uid),
                         FL_TEXT("object", record->object), FL_TEXT("message", record->message),
                         FL_INT("attempts", record->attempts)));
}

/* close(engine) */
static int close_engine(lua_State *L)
{
    handle *h = luaL_checkudata(L, 1, ENGINE);
    finlua_engine *engine = h->engine;

    h->engine = NULL;
    if (finlua_engine_free(engine) == FINLUA_OK)
        return 0;
    h->engine = engine;
    return fl_raise(L, "an engine cannot be closed from inside one of its callbacks");
}

static double number_of(const fl_json *options, const char *name)
{
    double value = 0;

    fl_json_to_double(fl_json_get(options, name), &value);
    return value;
}

static bool flag_of(const fl_json *options, const char *name)
{
    return fl_json_is_true(fl_json_get(options, name));
}

/* new(log bridge, outcome bridge, fields of finlua_options) -> engine */
static int new_engine(lua_State *L)
{
    const fl_json *given = fl_check_json(L, 3, "options")->json;
    handle *h = fl_userdata_new(L, ENGINE, sizeof *h, 0, close_engine);
    const finlua_options options = {.size = sizeof options,
                                    .log = on_log,
                                    .log_context = h,
                                    .outcome = on_outcome,
                                    .outcome_context = h,
                                    .log_level = (finlua_level)number_of(given, "log_level"),
                                    .script_memory = (size_t)number_of(given, "script_memory"),
                                    .script_cpu = number_of(given, "script_cpu"),
                                    .attempt_timeout = number_of(given, "attempt_timeout"),
                                    .follow_scripts = flag_of(given, "follow_scripts")};
    fl_error err;

    h->log = lua_tothread(L, 1);
    h->outcome = lua_tothread(L, 2);
    return finlua_engine_new(&options, &h->engine, &err) ? fl_raise_error(L, &err) : 1;
}

/* set(engine, name, value, is_secret) */
static int set(lua_State *L)
{
    size_t size;
    const char *name = check_name(L), *value = luaL_checklstring(L, 3, &size);

    FL_RETURN_STATUS(
        L, !finlua_engine_set(check_engine(L), name, value, size, lua_toboolean(L, 4), &err));
}

/* set_file(engine, name, path) */
static int set_file(lua_State *L)
{
    const char *name = check_name(L), *path = fl_check_text(L, 3, "a path");

    FL_RETURN_STATUS(L, !finlua_engine_set_file(check_engine(L), name, path, &err));
}

/* allow_host(engine, pattern) */
static int allow_host(lua_State *L)
{
    FL_RETURN_STATUS(L, !finlua_engine_allow_host(check_engine(L), check_name(L), &err));
}

/* operate(engine, fields of finlua_operation) */
static int operate(lua_State *L)
{
    finlua_engine *engine = check_engine(L);
    const fl_json *given = fl_check_json(L, 2, "options")->json;
    const finlua_operation operation = {
        .size = sizeof operation,
        .listen = fl_json_get_optional(given, "listen"),
        .name = fl_json_get_optional(given, "name"),
        .own_namespace = fl_json_get_optional(given, "own_namespace"),
        .shard = (size_t)number_of(given, "shard"),
        .shard_count = (size_t)number_of(given, "shard_count"),
        .timeout = number_of(given, "timeout"),
        .leader_elect = flag_of(given, "leader_elect"),
        .once = flag_of(given, "once"),
        .dry_run = flag_of(given, "dry_run"),
        .audit = fl_json_get_optional(given, "audit"),
        .scripts_from = fl_json_get_optional(given, "scripts_from")};

    FL_RETURN_STATUS(L, !finlua_engine_operate(engine, &operation, &err));
}

/* add_namespace(engine, name) */
static int add_namespace(lua_State *L)
{
    FL_RETURN_STATUS(L, !finlua_engine_add_namespace(check_engine(L), check_name(L), &err));
}

/* load(engine, path), or load(engine, name, text) */
static int load(lua_State *L)
{
    finlua_engine *engine = check_engine(L);
    finlua_input input = {.name = check_name(L)};

    input.bytes = luaL_optlstring(L, 3, NULL, &input.length);
    FL_RETURN_STATUS(L, input.bytes ? !finlua_engine_load_text(engine, &input, &err)
                                    : !finlua_engine_load(engine, input.name, &err));
}

/* unload(engine, name) */
static int unload(lua_State *L)
{
    FL_RETURN_STATUS(L, !finlua_engine_unload(check_engine(L), check_name(L), &err));
}

static void on_call(void *bridge, finlua_call *call, const char *argument)
{
    const char *text;

    if (call_bridge(bridge, fl_json_new_string(argument), &text))
        finlua_call_return(call, text);
    else
        finlua_call_fail(call, text);
}

/* define(engine, name, bridge) */
static int define(lua_State *L)
{
    const char *name = check_name(L);
    lua_State *bridge = lua_tothread(L, 3);

    FL_RETURN_STATUS(L, !finlua_engine_define(check_engine(L), name, on_call, NULL, bridge, &err));
}

/* connect(engine, options) */
static int connect_to(lua_State *L)
{
    finlua_engine *engine = check_engine(L);
    const finlua_cluster cluster = fl_cluster_from_json(fl_check_json(L, 2, "options")->json);

    FL_RETURN_STATUS(L, !finlua_engine_connect(engine, &cluster, &err));
}

/* finalize(engine, json) -> the result as JSON or nil, and the error's message if there is one */
static int finalize(lua_State *L)
{
    size_t size;
    finlua_engine *engine = check_engine(L);
    const char *json = luaL_checklstring(L, 2, &size);
    fl_buf *text = &fl_box_new(L)->buf;
    finlua_result *result;
    fl_error err;
    const finlua_status status = finlua_engine_finalize(engine, json, size, &result, &err);

    text->data = finlua_result_to_json(result);
    finlua_result_free(result);
    lua_pushstring(L, text->data);
    lua_pushstring(L, status ? err.message : NULL);
    return 2;
}

/* run(engine) */
static int run(lua_State *L)
{
    FL_RETURN_STATUS(L, !finlua_engine_run(check_engine(L), &err));
}

/* start(engine) -> the descriptor */
static int start(lua_State *L)
{
    int descriptor;

    FL_OR_RAISE(L, !finlua_engine_start(check_engine(L), &descriptor, &err));
    lua_pushinteger(L, descriptor);
    return 1;
}

/* step(engine, seconds to wait at most) -> whether it still runs, and the seconds until the next */
static int step(lua_State *L)
{
    finlua_engine *engine = check_engine(L);
    const double due = finlua_engine_deadline(engine), most = fmin(luaL_checknumber(L, 2), 3600);
    struct pollfd wait = {.fd = fl_loop_descriptor(engine->runtime.loop), .events = POLLIN};
    bool running;

    if (most > 0 && due >= 0)
        poll(&wait, 1, (int)ceil(1000 * fmin(due, most)));
    FL_OR_RAISE(L, !finlua_engine_step(engine, &running, &err));
    lua_pushboolean(L, running);
    lua_pushnumber(L, fmax(0, finlua_engine_deadline(engine)));
    return 2;
}

/* reload(engine) */
static int reload(lua_State *L)
{
    finlua_engine_reload(check_engine(L));
    return 0;
}

/* stop(engine) */
static int stop(lua_State *L)
{
    finlua_engine_stop(check_engine(L));
    return 0;
}

/* pause(engine, key, reason) */
static int pause_key(lua_State *L)
{
    const char *key = fl_check_text(L, 2, "the key");
    const char *reason = fl_optional_text(L, 3, "the reason");

    FL_RETURN_STATUS(L, !finlua_engine_pause(check_engine(L), key, reason, &err));
}

/* resume(engine, key) */
static int resume_key(lua_State *L)
{
    FL_RETURN_STATUS(L, !finlua_engine_resume(check_engine(L), check_name(L), &err));
}

/* The text is NULL after an error. */
static int return_text(lua_State *L, const fl_buf *text, const fl_error *err)
{
    if (!text->data)
        return fl_raise_error(L, err);
    lua_pushstring(L, text->data);
    return 1;
}

/* read_pause(engine, key) -> JSON */
static int read_pause(lua_State *L)
{
    finlua_engine *engine = check_engine(L);
    const char *key = fl_check_text(L, 2, "the key");
    fl_buf *text = &fl_box_new(L)->buf;
    fl_error err;

    finlua_engine_read_pause(engine, key, &text->data, &err);
    return return_text(L, text, &err);
}

/* approve(engine, key, json, reason) -> JSON */
static int approve(lua_State *L)
{
    finlua_engine *engine = check_engine(L);
    const char *key = fl_check_text(L, 2, "the key"), *json = luaL_checkstring(L, 3);
    const char *reason = fl_optional_text(L, 4, "the reason");
    fl_buf *text = &fl_box_new(L)->buf;
    fl_error err;

    finlua_engine_approve(engine, key, json, reason, &text->data, &err);
    return return_text(L, text, &err);
}

/* approve_stored(engine, key, resource, name, reason) */
static int approve_stored(lua_State *L)
{
    const char *key = fl_check_text(L, 2, "the key");
    const char *resource = fl_check_text(L, 3, "the resource");
    const char *name = fl_check_text(L, 4, "the name");
    const char *reason = fl_optional_text(L, 5, "the reason");

    FL_RETURN_STATUS(
        L, !finlua_engine_approve_stored(check_engine(L), key, resource, name, reason, &err));
}

void fl_bind_engine(lua_State *L)
{
    static const luaL_Reg functions[] = {{"new", new_engine},
                                         {"close", close_engine},
                                         {"set", set},
                                         {"add_namespace", add_namespace},
                                         {"load", load},
                                         {"unload", unload},
                                         {"define", define},
                                         {"connect", connect_to},
                                         {"finalize", finalize},
                                         {"run", run},
                                         {"stop", stop},
                                         {"pause", pause_key},
                                         {"resume", resume_key},
                                         {"read_pause", read_pause},
                                         {"approve", approve},
                                         {"approve_stored", approve_stored},
                                         {"set_file", set_file},
                                         {"allow_host", allow_host},
                                         {"operate", operate},
                                         {"start", start},
                                         {"step", step},
                                         {"reload", reload},
                                         {NULL, NULL}};

    luaL_newlib(L, functions);
    lua_setfield(L, -2, "engine");
    fl_set_field(L, "bridge", cfunction, new_bridge);
}
