/* A harness is a cluster, whose store is the harness's own port. */
#include "bindings/module/module.h"
#include "core/deselection.h"
#include "object/meta.h"
#include "offline/harness.h"
#include "offline/manifests.h"
#include "offline/match.h"
#include "offline/trial.h"
#include "store/memory.h"

static fl_harness *check_harness(lua_State *L)
{
    return FL_OWNER(*fl_cluster_check(L, 1), fl_harness, port);
}

finlua_engine *fl_testing_engine(lua_State *L)
{
    return check_harness(L)->engine;
}

/* new() -> harness */
static int new_harness(lua_State *L)
{
    fl_store **store = fl_cluster_new(L);
    fl_harness *harness;

    FL_OR_RAISE(L, harness = fl_harness_new(&err));
    *store = &harness->port; /* Lua owns it now */
    fl_list_append(lua_touserdata(L, lua_upvalueindex(1)), &harness->link);
    return 1;
}

/* start(harness) */
static int start(lua_State *L)
{
    FL_RETURN_STATUS(L, fl_harness_start(check_harness(L), &err));
}

/* kill(harness) */
static int kill_engine(lua_State *L)
{
    fl_harness_kill(check_harness(L));
    return 0;
}

/* put(harness, name, text) -> an entry for each object of the manifest, as it is now stored */
static int put(lua_State *L)
{
    const fl_harness *harness = check_harness(L);
    const fl_services *services = fl_services_of(harness->engine);
    finlua_input input = {.name = luaL_checkstring(L, 2)};
    fl_error err;

    input.bytes = luaL_checklstring(L, 3, &input.length);
    fl_json *found = fl_box_new(L)->json = fl_json_new_array();
    const bool ok = fl_json_made(found, &err) &&
                    fl_manifests_read(found, &input, 1, services->log, &err) &&
                    fl_manifests_seed(services->store, found, &err);
    if (harness->reconciler)
        fl_reconciler_look_again(harness->reconciler);
    return fl_return_json(L, ok ? found : NULL, &err);
}

/* run(harness, seconds) -> the history so far, the seconds left, the time, and whether to crash */
static int run(lua_State *L)
{
    fl_harness *harness = check_harness(L);
    const double left = fl_harness_run(harness, luaL_checknumber(L, 2));
    fl_box *box = fl_box_new(L);

    if (!(box->json = fl_json_new_array()))
        return fl_raise_no_memory(L);
    fl_json_swap_items(box->json, harness->history);
    fl_value_push(L, box->json);
    lua_pushnumber(L, left);
    lua_pushnumber(L, fl_clock_wall(fl_services_of(harness->engine)->clock));
    lua_pushboolean(L, harness->crash.is_due);
    return 4;
}

static fl_json *take_json(lua_State *L, int index)
{
    fl_box *box = fl_check_json(L, index, "value");
    fl_json *value = box->json;

    box->json = NULL;
    return value;
}

/* match(replies, method, url, call) -> the reply that answers, with its new count of uses, or nil
 */
static int match(lua_State *L)
{
    const fl_http_request request = {.method = luaL_checkstring(L, 2),
                                     .url = luaL_checkstring(L, 3),
                                     .call = lua_tostring(L, 4)};

    fl_value_push(
        L, fl_match_answer(fl_check_json(L, 1, "replies")->json, FL_MATCH_AS_STUBS, &request));
    return 1;
}

/* uncovered(harness) -> for each key, the set of warnings about what its `uses` lacks */
static int uncovered(lua_State *L)
{
    fl_value_push(L, check_harness(L)->trace.warned);
    return 1;
}

/* answer(harness, id, answer) */
static int answer(lua_State *L)
{
    fl_harness *harness = check_harness(L);
    const lua_Integer id = luaL_checkinteger(L, 2);

    fl_harness_answer(harness, id, take_json(L, 3));
    return 0;
}

/* refuse(harness, rules) */
static int refuse(lua_State *L)
{
    fl_harness *harness = check_harness(L);
    fl_json *rules = take_json(L, 2);

    fl_json_free(harness->refusals);
    harness->refusals = rules;
    return 0;
}

/* delete_namespace(harness, name) */
static int delete_namespace(lua_State *L)
{
    FL_OR_RAISE(L, fl_memory_delete_namespace(fl_services_of(check_harness(L)->engine)->store,
                                              fl_check_text(L, 2, "the namespace"), &err));
    return 0;
}

/* sweep(harness, from, yes, timeout) starts one. */
static int sweep(lua_State *L)
{
    fl_harness *harness = check_harness(L);
    size_t size = 0;
    const char *from = lua_tolstring(L, 2, &size);
    const fl_argument arguments[] = {
        {.name = "output", .value = "json"},
        {.name = "from", .value = from ? "from" : NULL, .bytes = from, .size = size},
        {.name = "yes", .value = lua_toboolean(L, 3) ? "" : NULL},
        {.name = "timeout", .value = lua_tostring(L, 4)},
        {0}};

    fl_engine_start_command(harness->engine, &harness->command, FL_SWEEP_MODULE, arguments);
    return 0;
}

/* undo(harness, "restore" or "adopt", uid, option) starts that command with --yes. */
static int undo(lua_State *L)
{
    fl_harness *harness = check_harness(L);
    const fl_argument arguments[] = {{.name = "command", .value = luaL_checkstring(L, 2)},
                                     {.name = "uid", .value = luaL_checkstring(L, 3)},
                                     {.name = "output", .value = "json"},
                                     {.name = "yes", .value = ""},
                                     {.name = lua_tostring(L, 4), .value = ""},
                                     {0}};

    fl_engine_start_command(harness->engine, &harness->command, FL_UNDO_MODULE, arguments);
    return 0;
}

/* command_result(harness) -> nothing while it runs; then its output, and its error if it has one */
static int command_result(lua_State *L)
{
    const fl_lua_command *ran = &check_harness(L)->command;

    if (ran->call)
        return 0;
    fl_return_text(L, &ran->output);
    lua_pushstring(L, ran->error.status ? ran->error.message : NULL);
    return 2;
}

/* approval(harness, obj, key) -> the patch that approves it, with no annotations if it is not held
 */
static int approval(lua_State *L)
{
    const fl_json *object = fl_check_json(L, 2, "obj")->json;
    fl_box *box = fl_box_new(L);
    const char *key = luaL_checkstring(L, 3);
    finlua_engine *engine = check_harness(L)->engine;
    const fl_keys keys = fl_script_set_keys(&engine->scripts);
    const fl_finalizer *finalizer = keys.find(keys.context, key);

    if (!finalizer || !fl_cleanup_is_due(finalizer, object))
        return 0;
    box->json = fl_engine_approvals(engine, object, key, "the test", "");
    return fl_return_json(L, box->json, &FL_NO_MEMORY);
}

/* approve_tombstone(harness, uid, key) -> whether there is one */
static int approve_tombstone(lua_State *L)
{
    lua_pushboolean(L, fl_trial_approve_tombstones(check_harness(L)->engine, luaL_checkstring(L, 2),
                                                   luaL_checkstring(L, 3), "the test"));
    return 1;
}

/* tombstones(harness) -> a list of { key, kind, namespace, name, uid, due } */
static int tombstones(lua_State *L)
{
    fl_box *all = fl_box_new(L), *list = fl_box_new(L);
    bool ok = (all->json = fl_trial_tombstones(check_harness(L)->engine)) &&
              (list->json = fl_json_new_array());

    fl_json_each (tombstone, all->json) {
        const fl_json *header = fl_json_get(tombstone, "header"),
                      *view = fl_json_get(tombstone, "view");
        int64_t deleted_at = 0;

        fl_meta_deleted_at(view, &deleted_at);
        ok = ok && fl_json_append(
                       list->json,
                       fl_json_map(FL_COPY("key", fl_json_get(header, "key")),
                                   FL_COPY("kind", fl_meta_get(view, FL_META_kind)),
                                   FL_COPY("namespace", fl_meta_get(view, FL_META_namespace)),
                                   FL_COPY("name", fl_meta_get(view, FL_META_name)),
                                   FL_COPY("uid", fl_meta_get(view, FL_META_uid)),
                                   FL_INT("due", deleted_at + fl_json_get_int(header, "period"))));
    }
    return fl_return_json(L, ok ? list->json : NULL, &FL_NO_MEMORY);
}

/* arm(harness, point) starts counting crash points; 0 crashes at none. */
static int arm(lua_State *L)
{
    fl_crash_arm(&check_harness(L)->crash, (size_t)luaL_checkinteger(L, 2));
    return 0;
}

/* crashed(harness, calm harness, repeated) -> that list with this run's repeats, what happened last
 * before the crash, and the number of crash points */
static int crashed(lua_State *L)
{
    const fl_crash *crash = &check_harness(L)->crash;
    const fl_crash *calm = &FL_OWNER(*fl_cluster_check(L, 2), fl_harness, port)->crash;
    fl_json *repeated = fl_check_json(L, 3, "repeated")->json;

    if (crash->out_of_memory || !fl_crash_compare(repeated, calm->ledger, crash->ledger))
        return fl_raise_no_memory(L);
    fl_value_push(L, repeated);
    lua_pushstring(L, fl_buf_text(&crash->last));
    lua_pushinteger(L, (lua_Integer)crash->points);
    return 3;
}

void fl_bind_testing(lua_State *L, fl_link *harnesses)
{
    static const luaL_Reg functions[] = {{"new", new_harness},
                                         {"start", start},
                                         {"kill", kill_engine},
                                         {"put", put},
                                         {"run", run},
                                         {"answer", answer},
                                         {"refuse", refuse},
                                         {"match", match},
                                         {"uncovered", uncovered},
                                         {"arm", arm},
                                         {"delete_namespace", delete_namespace},
                                         {"crashed", crashed},
                                         {"sweep", sweep},
                                         {"undo", undo},
                                         {"tombstones", tombstones},
                                         {"approve_tombstone", approve_tombstone},
                                         {"command_result", command_result},
                                         {"approval", approval},
                                         {NULL, NULL}};

    lua_newtable(L);
    lua_pushlightuserdata(L, harnesses);
    luaL_setfuncs(L, functions, 1);
    lua_setfield(L, -2, "harness");
}

bool fl_testing_tick(fl_link *harnesses)
{
    bool ticked = false;

    fl_list_each_of (fl_harness, link, harness, harnesses)
        ticked = fl_harness_tick(harness) || ticked;
    return ticked;
}
