#include "daemon/inventories.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "reconcile/report/stats.h"
#include "script/command.h"

#define MODULE "finlua.internal.inventory"

enum {
    FIRST_SECONDS = 60, /* before the first look, so that a start has the server to itself */
    LOOK_SECONDS = 3600 /* at most between looks at the record, which another replica may write */
};

struct fl_inventories {
    finlua_engine *engine;
    fl_json *keys; /* by key: {dueMs, every, seen} by the engine's clock, and {count, failed} */
    char *key;     /* the one that was started last */
    int64_t round; /* counts the looks at the scripts, to tell which keys have gone */

    /* The command has services of its own, so that no script ever sees a command's rights. */
    fl_script_options options;
    fl_lua_command command;
};

static int64_t now_ms(const fl_inventories *all)
{
    return (int64_t)(fl_clock_now(&all->engine->runtime.clock) * 1000);
}

static bool set_int(fl_json *state, const char *field, int64_t value)
{
    return fl_json_set(state, field, fl_json_new_int(value));
}

static void on_done(void *context, const fl_result *result)
{
    fl_inventories *all = context;
    fl_json *state = fl_json_get(all->keys, all->key);
    const fl_buf *output = &all->command.output;
    fl_auto_json *said = result->outcome == FINLUA_RELEASED
                             ? fl_json_parse(fl_buf_text(output), output->size, &(fl_error){0})
                             : NULL;

    all->command.call = NULL;
    if (!said)
        fl_logf(&all->engine->runtime.log, FINLUA_WARN, (fl_subject){.key = all->key},
                "cannot take the inventory, so orphans are not known: %s", result->message);
    if (!state)
        return;
    set_int(state, "failed", !said || *fl_json_get_string(said, "problem"));
    if (fl_json_get(said, "count"))
        set_int(state, "count", fl_json_get_int(said, "count"));
    if (said)
        set_int(state, "dueMs",
                now_ms(all) +
                    (int64_t)fmin((double)fl_json_get_int(said, "waitMs"), LOOK_SECONDS * 1000.0));
}

/* As much of finlua.internal.command as the module reads. */
static fl_json *describe(const finlua_engine *engine, const fl_finalizer *f)
{
    fl_json *given = fl_json_map(FL_TEXT("name", engine->service.name_at_start),
                                 FL_COPY("namespaces", engine->namespaces),
                                 FL_FLAG("is_connected", true), FL_FLAG("is_daemon", true));
    fl_json *list = fl_json_ensure(given, "finalizers", FL_JSON_ARRAY);

    return fl_json_keep_if(
        given,
        list && fl_json_append(list, fl_json_map(FL_TEXT("key", f->key), FL_COPY("names", f->names),
                                                 FL_COPY("resources", f->resources),
                                                 FL_FLAG("has_inventory", true),
                                                 FL_INT("every_ms", f->inventory_every * 1000),
                                                 FL_INT("soft_delete", ceil(f->soft_delete)))));
}

static void start(fl_inventories *all, const fl_finalizer *finalizer)
{
    finlua_engine *engine = all->engine;
    const fl_argument arguments[] = {
        {.name = "home", .value = fl_engine_lease_home(engine)},
        {.name = "own-namespace", .value = fl_engine_records_home(engine)},
        {0}};
    fl_auto_json *given = describe(engine, finalizer);
    fl_source_file *sources = NULL;

    if (!given || !fl_text_replace(&all->key, finalizer->key))
        return;
    fl_lua_command_free(&all->command);
    all->options = engine->runtime.scripts;
    all->options.services.command = &all->command;
    all->options.services.configmaps = NULL;
    all->command = (fl_lua_command){.module = MODULE,
                                    .arguments = arguments,
                                    .services = &all->options.services,
                                    .keys = fl_script_set_keys(&engine->scripts),
                                    .given = given,
                                    .open = all->options.open_command};
    fl_sources_put(&sources, MODULE, "", 0);
    all->command.call = fl_script_eval(&all->options, sources, on_done, all);
    all->command.given = NULL;
    all->command.arguments = NULL;
}

typedef struct search {
    const char *key;
    bool stands_by;
} search;

static void note_rival(void *context, const char *key, const char *engine, bool goes_first)
{
    search *s = context;

    (void)engine;
    s->stands_by = s->stands_by || (goes_first && strcmp(key, s->key) == 0);
}

static void follow_key(fl_inventories *all, const fl_finalizer *finalizer)
{
    fl_json *state = fl_json_ensure(all->keys, finalizer->key, FL_JSON_OBJECT);
    const int64_t every = (int64_t)(finalizer->inventory_every * 1000);
    search rivals = {.key = finalizer->key};

    if (!state || !set_int(state, "seen", all->round))
        return;
    if (fl_json_get_int(state, "every") != every &&
        !(set_int(state, "dueMs",
                  now_ms(all) + (int64_t)fmin((double)every, FIRST_SECONDS * 1e3)) &&
          set_int(state, "every", every)))
        return;
    if (all->command.call || now_ms(all) < fl_json_get_int(state, "dueMs") ||
        !fl_reconciler_knows_rivals(all->engine->serving) ||
        !set_int(state, "dueMs", now_ms(all) + (int64_t)fmin((double)every, LOOK_SECONDS * 1e3)))
        return;
    fl_reconciler_stats(all->engine->serving,
                        &(fl_stats_visitor){.rival = note_rival, .context = &rivals});
    if (rivals.stands_by)
        fl_json_remove(all->keys, finalizer->key);
    else
        start(all, finalizer);
}

typedef struct following {
    fl_inventories **all;
    finlua_engine *engine;
} following;

static bool follow_script(void *context, const fl_script *script)
{
    const following *f = context;

    for (size_t i = 0; i < script->finalizer_count; i++) {
        const fl_finalizer *finalizer = script->finalizers[i];

        if (!finalizer->runner->inventory || finalizer->inventory_every <= 0)
            continue;
        if (!*f->all && (*f->all = calloc(1, sizeof **f->all)))
            (*f->all)->engine = f->engine;
        if (*f->all && ((*f->all)->keys || ((*f->all)->keys = fl_json_new_object())))
            follow_key(*f->all, finalizer);
    }
    return true;
}

/* The first shard's leader does it for all of them. */
static bool has_duty(const finlua_engine *engine)
{
    const finlua_operation *how = &engine->service.how;
    const fl_store *store = engine->runtime.scripts.services.store;

    return engine->serving && !engine->service.is_ending && !how->shard && !how->once &&
           !how->on_demand && store && store->is_remote;
}

void fl_inventories_follow(fl_inventories **inventories, finlua_engine *engine)
{
    if (!has_duty(engine)) {
        fl_inventories_free(*inventories);
        *inventories = NULL;
        return;
    }
    if (*inventories)
        (*inventories)->round++;
    fl_script_set_each_script(&engine->scripts, follow_script, &(following){inventories, engine});

    fl_inventories *all = *inventories;
    if (!all)
        return;
    fl_json_each (state, all->keys)
        if (fl_json_get_int(state, "seen") != all->round)
            fl_json_free(fl_json_detach(all->keys, state));
}

void fl_inventories_each(const fl_inventories *inventories,
                         void (*visit)(void *context, const char *key, int64_t orphans,
                                       bool has_failed),
                         void *context)
{
    fl_json_each (state, inventories ? inventories->keys : NULL)
        if (fl_json_get(state, "failed"))
            visit(context, fl_json_key(state),
                  fl_json_get(state, "count") ? fl_json_get_int(state, "count") : -1,
                  fl_json_get_int(state, "failed") != 0);
}

void fl_inventories_free(fl_inventories *inventories)
{
    if (!inventories)
        return;
    fl_lua_command_free(&inventories->command);
    fl_json_free(inventories->keys);
    free(inventories->key);
    free(inventories);
}
