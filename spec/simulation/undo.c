#include "undo.h"

#include <stdlib.h>

#include "core/options.h"

enum {
    PERIOD = 60,
    READY_SECONDS = 10, /* for an engine to watch, or to save a tombstone, when nothing is spoilt */
    SETTLE_SECONDS = 3000
};

fl_json *undo_ask(undoing *u, fl_verb verb, const fl_kind *kind, const char *name, fl_json *body)
{
    const fl_request request = {.verb = verb,
                                .kind = kind,
                                .namespace = kind == u->kind ? "default" : HOME,
                                .name = verb == FL_CREATE ? NULL : name,
                                .body = body};
    fl_json *reply = fl_memory_execute(u->world->memory, &request, &(fl_error){0});

    fl_json_free(body);
    return reply;
}

/* Cleanups */

typedef struct cleaner {
    fl_runner port;
    undoing *undoing;
    engine *engine;
} cleaner;

typedef struct cleaning {
    fl_call call;
    fl_timer timer;
    cleaner cleaner;
    unsigned uid;
    fl_result_fn done;
    void *context;
} cleaning;

static void cancel(fl_call *call)
{
    cleaning *c = FL_OWNER(call, cleaning, call);

    fl_timer_stop(&c->cleaner.engine->clock, &c->timer);
    free(c);
}

static void finish(fl_timer *timer)
{
    cleaning *c = FL_OWNER(timer, cleaning, timer);
    const cleaning ended = *c;
    undoing *u = c->cleaner.undoing;
    const bool fails = world_chance(u->world, u->world->failure_rate);

    u->fates[c->uid].was_cleaned |= !fails;
    u->world->releases += !fails;
    cancel(&c->call);
    ended.done(ended.context,
               &(fl_result){.outcome = fails ? FINLUA_FAILED : FINLUA_RELEASED, .message = ""});
}

static fl_call *start(fl_runner *port, const fl_attempt *facts, const fl_json *object,
                      fl_result_fn done, void *context)
{
    const cleaner *r = FL_OWNER(port, cleaner, port);
    cleaning *c = must(malloc(sizeof *c));

    undo_judge_attempt(r->undoing, object, facts->id);
    *c = (cleaning){
        .call = {cancel}, .cleaner = *r, .uid = life_of(object), .done = done, .context = context};
    fl_timer_start(&r->engine->clock, &c->timer, world_seconds(r->undoing->world, 2), finish);
    return &c->call;
}

static void free_cleaner(fl_runner *port)
{
    free(FL_OWNER(port, cleaner, port));
}

/* Engines */

static void boot(undoing *u, engine *e)
{
    cleaner *r = must(malloc(sizeof *r));
    fl_error err;

    *r = (cleaner){{.start = start, .free = free_cleaner}, u, e};
    e->booted_at = u->world->clock.virtual_now;
    e->reconciler = must(fl_reconciler_new(&(fl_reconciler_options){.clock = &e->clock,
                                                                    .log = &e->log,
                                                                    .store = &e->store,
                                                                    .brakes = &e->brakes,
                                                                    .records_home = HOME}));
    fl_finalizer *finalizer = must(fl_finalizer_new(KEY[0], "simulation", &r->port));
    fl_json *options = json_of(
        "{\"resource\":\"configmaps\",\"all\":true,\"metadata_only\":%s,\"retry\":{\"max\":20}}",
        u->is_metadata_only ? "true" : "false");
    if (u->period)
        fl_json_set(options, "soft_delete", fl_json_new_int(u->period));
    scripts_configure(u->world, finalizer, options);
    if (!fl_reconciler_put(e->reconciler, finalizer, &err))
        judge_fail(u->world, "cannot serve the key: %s", err.message);
    fl_finalizer_release(finalizer);
}

static void crash(undoing *u, engine *e)
{
    const double now = u->world->clock.virtual_now;

    world_trace(u->world, "an engine crashes");
    fl_reconciler_free(e->reconciler);
    fl_brakes_free(&e->brakes);
    e->reconciler = NULL;
    for (fate *f = u->fates + 1; f <= u->fates + u->born; f++)
        if (!f->had_key && !f->has_tombstone && f->deleted_at > now - READY_SECONDS)
            f->may_be_lost = true;
}

/* Whether an engine has been watching since before the object was made. */
static bool is_watched(const undoing *u, const fate *f)
{
    const world *w = u->world;

    for (const engine *e = w->engines; !w->fault_rate && e < w->engines + ENGINES; e++)
        if (e->reconciler && e->booted_at < f->born_at - READY_SECONDS)
            return true;
    return false;
}

/* Users */

unsigned undo_create(undoing *u, unsigned name, unsigned id)
{
    fl_auto_json *taken = undo_ask(u, FL_GET, u->kind, NAME[name], NULL);

    if (taken || u->born == LIVES - 1)
        return 0;
    const unsigned uid = ++u->born;
    fate *f = &u->fates[uid];
    fl_auto_json *object = json_of(
        "{\"apiVersion\":\"v1\",\"kind\":\"ConfigMap\","
        "\"metadata\":{\"name\":\"%s\",\"uid\":\"%u\",\"annotations\":{}},\"data\":{\"a\":\"b\"}}",
        NAME[name], uid);
    fl_json *metadata = fl_json_get(object, "metadata");

    *f = (fate){.name = name,
                .id = id ? id : uid,
                .owner = uid,
                .is_retained = !id && world_chance(u->world, 10),
                .born_at = u->world->clock.virtual_now};
    if (id) {
        fl_json_set(metadata, "annotations", json_of("{\"id.finlua/ConfigMap\":\"%u\"}", id));
        fl_json_set(metadata, "finalizers", json_of("[\"%s\"]", KEY[0]));
    }
    if (f->is_retained)
        fl_json_set(metadata, "annotations", json_of("{\"finlua/retain\":\"true\"}"));
    world_trace(u->world, "%u is made as %s, with the id %u", uid, NAME[name], f->id);
    users_seed(u->world, object);
    return uid;
}

void undo_strip(undoing *u, unsigned uid)
{
    fl_json_free(undo_ask(u, FL_PATCH, u->kind, NAME[u->fates[uid].name],
                          json_of("{\"metadata\":{\"finalizers\":null}}")));
}

static void delete_object(undoing *u, unsigned uid)
{
    fate *f = &u->fates[uid];

    if (!f->exists || f->deleted_at > 0 || (u->has_guard && !f->has_key && !f->is_retained))
        return;
    world_trace(u->world, "%u is deleted", uid);
    f->may_be_lost = f->may_be_lost || (!f->has_key && (f->had_key || !is_watched(u, f)));
    fl_json_free(undo_ask(u, FL_DELETE, u->kind, NAME[f->name], NULL));
}

static void disturb(undoing *u)
{
    world *w = u->world;
    engine *e = &w->engines[world_pick(w, w->engine_count)];
    const unsigned choice = world_pick(w, 100), name = world_pick(w, NAMES);
    const unsigned uid = u->born ? u->born - world_pick(w, u->born < 4 ? u->born : 4) : 0;

    if (!e->reconciler && choice < 60) {
        boot(u, e);
    } else if (choice < 8) {
        crash(u, e);
    } else if (choice < 25) {
        undo_create(u, name, 0);
    } else if (choice < 35) {
        const unsigned made = undo_create(u, name, 0);
        world_pass_unjudged(w, world_seconds(w, 2 * w->latency));
        delete_object(u, made);
    } else if (choice < 39) {
        undo_create(u, name, u->fates[uid].id);
    } else if (choice < 41 && u->fates[uid].exists) {
        u->fates[uid].may_be_lost = true;
        undo_strip(u, uid);
    } else if (choice < 70) {
        delete_object(u, uid);
    } else if (choice < 85 && u->fates[uid].has_tombstone) { /* just as its time is up */
        const double due = u->fates[uid].deleted_at + u->period + world_seconds(w, 3);
        world_pass_unjudged(w, due - w->clock.virtual_now);
        restorer_start(u, uid);
    } else {
        restorer_start(u, uid);
    }
}

static bool is_named(const undoing *u, unsigned name, unsigned but)
{
    for (unsigned uid = 1; uid <= u->born; uid++)
        if (uid != but && u->fates[uid].exists && u->fates[uid].name == name)
            return true;
    return false;
}

/* People finish the restores that they began, retire the copies, and delete all else. */
static void tidy(undoing *u)
{
    for (unsigned uid = 1; uid <= u->born; uid++) {
        fate *f = &u->fates[uid];
        const bool is_copy = u->fates[f->id].owner != uid;
        fl_auto_json *tombstone = restorer_read(u, uid);

        delete_object(u, uid);
        f->may_be_lost = f->may_be_lost || is_copy;
        if (is_copy && f->exists)
            undo_strip(u, uid);
        if (tombstone && is_copy)
            fl_json_free(undo_ask(u, FL_DELETE, u->world->secret_kind,
                                  fl_meta_string(tombstone, FL_META_name), NULL));
        else if (tombstone && restorer_has_marked(tombstone) && !is_named(u, f->name, uid))
            restorer_start(u, uid);
    }
}

static void settle(undoing *u)
{
    world *w = u->world;

    world_trace(w, "the faults stop");
    w->fault_rate = w->failure_rate = 0;
    u->has_guard = true;
    if (!w->engines[0].reconciler)
        boot(u, &w->engines[0]);
    for (const double end = w->clock.virtual_now + SETTLE_SECONDS; undo_judge_unsettled(u);) {
        if (w->clock.virtual_now > end)
            judge_fail(w, "%s", undo_judge_unsettled(u));
        tidy(u);
        world_pass_unjudged(w, 15);
    }
}

static void seed_namespace(world *w, const char *name)
{
    fl_auto_json *namespace = json_of("{\"apiVersion\":\"v1\",\"kind\":\"Namespace\","
                                      "\"metadata\":{\"name\":\"%s\",\"uid\":\"%s\"}}",
                                      name, name);

    users_seed(w, namespace);
}

void undo_run(world *w, uint64_t seed, bool is_traced)
{
    static const unsigned rates[] = {0, 0, 5, 20};
    undoing u = {.world = w};

    world_begin(w, seed, is_traced);
    u.kind = world_serve(w, "", "configmaps", "ConfigMap", true);
    world_serve(w, "", "namespaces", "Namespace", false);
    seed_namespace(w, HOME);
    seed_namespace(w, "default");
    u.period = world_chance(w, 70) ? PERIOD : 0;
    u.has_guard = world_chance(w, 40);
    u.is_metadata_only = world_chance(w, 50);
    w->engine_count = 1 + world_chance(w, 25);
    w->fault_rate = rates[world_pick(w, FL_COUNT(rates))];
    u.has_faults = w->fault_rate > 0;
    w->failure_rate = 2 * rates[world_pick(w, FL_COUNT(rates))];
    w->latency = world_chance(w, 50) ? 0.02 : 0.5;
    fl_memory_observe(&w->memory->store, undo_judge_write, &u);
    fl_list_init(&w->messages);
    for (engine *e = w->engines; e < w->engines + ENGINES; e++)
        world_equip(w, e);
    boot(&u, &w->engines[0]);

    for (unsigned left = 8 + world_pick(w, 25); left; left--) {
        world_pass_unjudged(w, world_seconds(w, world_chance(w, 50) ? 0.5 : 20));
        disturb(&u);
    }
    settle(&u);
    restorer_kill(&u);
    for (engine *e = w->engines; e < w->engines + ENGINES; e++)
        crash(&u, e);
    wire_drop_all(w);
    w->memory->store.free(&w->memory->store);
    if (w->clock.first || w->engines[0].clock.first || w->engines[1].clock.first)
        judge_fail(w, "a timer has outlived its owner");
}
