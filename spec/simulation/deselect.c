/* A run in which labels flap, selections are mistyped and mended, and engines crash.
 *
 * People mean the objects with the label "a". They resume the key only while the script is right
 * and the preview lists none of those. So nothing may ever
 * begin on an object with the label. */
#include <stdlib.h>

#include "base/text.h"
#include "simulation.h"

enum { SETTLE_SECONDS = 600 };

typedef enum slip { RIGHT, WRONG_LABEL, WRONG_NAMESPACE, RAISES } slip;

typedef struct deselecting {
    world *world;
    const fl_kind *kind;
    fl_json *names;
    unsigned born, version;
    slip slip;
    bool releases, has_when, has_delay, is_sharded;

    /* By UID, since it last got the key */
    bool was_due[LIVES], was_cleaned[LIVES], was_out[LIVES];
} deselecting;

static bool is_meant(const fl_json *object)
{
    return fl_json_get(fl_meta_get(object, FL_META_labels), "a");
}

/* The judge */

static void judge_change(void *context, fl_event_type type, const fl_json *old,
                         const fl_json *object)
{
    deselecting *d = context;
    const world *w = d->world;

    d->world->writes++;
    if (!fl_text_equal(fl_json_get_string(object, "kind"), d->kind->kind) || !old)
        return;
    const unsigned uid = life_of(object);
    const bool had_key = fl_meta_has_finalizer(old, KEY[0]),
               has_key = type != FL_DELETED && fl_meta_has_finalizer(object, KEY[0]);
    const bool has_left = !fl_meta_is_deleting(old) && !is_meant(old);

    if (fl_selection_read(object, d->names).state == FL_SELECTION_BEGUN &&
        fl_selection_read(old, d->names).state != FL_SELECTION_BEGUN) {
        if (!has_left || d->releases)
            judge_fail(w, "a cleanup begins on %u, which has not left the selection", uid);
        d->was_due[uid] = true;
    }
    d->was_out[uid] = had_key && (d->was_out[uid] || !is_meant(old));
    const bool may_be_let_go = fl_meta_is_deleting(old) ? d->was_out[uid] : has_left;
    if (had_key && !has_key && !d->was_cleaned[uid] && !(d->releases && may_be_let_go))
        judge_fail(w, "%u has lost its key with no cleanup", uid);
    if (!had_key && has_key)
        d->was_cleaned[uid] = false;
}

/* The script */

typedef struct cleaner {
    fl_runner port;
    deselecting *run;
    engine *engine;
    unsigned version;
    slip slip;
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
    deselecting *d = c->cleaner.run;
    const bool fails = world_chance(d->world, d->world->failure_rate);

    d->was_cleaned[c->uid] |= !fails;
    d->world->releases += !fails;
    cancel(&c->call);
    ended.done(ended.context,
               &(fl_result){.outcome = fails ? FINLUA_FAILED : FINLUA_RELEASED, .message = ""});
}

static fl_call *start(fl_runner *port, const fl_attempt *facts, const fl_json *object,
                      fl_result_fn done, void *context)
{
    const cleaner *r = FL_OWNER(port, cleaner, port);
    const unsigned uid = life_of(object);
    cleaning *c = must(malloc(sizeof *c));

    if (!fl_meta_is_deleting(object) && !(r->run->was_due[uid] && facts->is_deselected))
        judge_fail(r->run->world, "%u lives, and is cleaned up with no deselection on record", uid);
    *c = (cleaning){.call = {cancel}, .cleaner = *r, .uid = uid, .done = done, .context = context};
    fl_timer_start(&r->engine->clock, &c->timer, world_seconds(r->run->world, 2), finish);
    return &c->call;
}

static bool when(fl_runner *port, const fl_json *object, bool *holds, fl_error *err)
{
    const cleaner *r = FL_OWNER(port, cleaner, port);

    *holds = r->slip != WRONG_LABEL && r->slip != RAISES && is_meant(object);
    return r->slip != RAISES || fl_fail(err, FINLUA_ERR_SCRIPT, "when raises");
}

static uint64_t version_of(fl_runner *port)
{
    return 2ULL * FL_OWNER(port, cleaner, port)->version;
}

static void free_cleaner(fl_runner *port)
{
    free(FL_OWNER(port, cleaner, port));
}

/* Engines */

static void serve(deselecting *d, engine *e)
{
    cleaner *r = must(malloc(sizeof *r));
    fl_error err;

    *r = (cleaner){{.when = d->has_when ? when : NULL,
                    .start = start,
                    .free = free_cleaner,
                    .version = version_of},
                   d,
                   e,
                   d->version,
                   d->slip};
    fl_finalizer *finalizer = must(fl_finalizer_new(KEY[0], "simulation", &r->port));
    fl_json *options = json_of("{\"resource\":\"configmaps\",\"on_deselect\":\"%s\",\"delay\":%d,"
                               "\"brake\":{\"max\":1000,\"per\":1},\"retry\":{\"max\":20}}",
                               d->releases ? "release" : "finalize", d->has_delay * DELAY_SECONDS);
    if (!d->has_when)
        fl_json_set_string(options, "selector", d->slip == WRONG_LABEL ? "typo" : "a");
    if (d->slip == WRONG_NAMESPACE)
        fl_json_set(options, "namespaces", json_of("[\"typo\"]"));
    scripts_configure(d->world, finalizer, options);
    if (!fl_reconciler_put(e->reconciler, finalizer, &err))
        judge_fail(d->world, "cannot serve the key: %s", err.message);
    fl_finalizer_release(finalizer);
}

static void boot(deselecting *d, engine *e)
{
    e->reconciler = must(fl_reconciler_new(
        &(fl_reconciler_options){.clock = &e->clock,
                                 .log = &e->log,
                                 .store = &e->store,
                                 .brakes = &e->brakes,
                                 .home = "default",
                                 .name = "engine",
                                 .shard = d->is_sharded ? (unsigned)(e - d->world->engines) : 0,
                                 .shard_count = d->is_sharded ? ENGINES : 0}));
    serve(d, e);
}

static void crash(deselecting *d, engine *e)
{
    world_trace(d->world, "engine %d crashes", (int)(e - d->world->engines));
    fl_reconciler_free(e->reconciler);
    fl_brakes_free(&e->brakes);
    e->reconciler = NULL;
    e->sight = (sight){0};
}

/* People */

static void edit(deselecting *d, slip next)
{
    world *w = d->world;

    world_trace(w, "the script is edited, with slip %d", (int)next);
    d->slip = next;
    d->version++;
    for (engine *e = w->engines; e < w->engines + ENGINES; e++)
        if (e->reconciler)
            serve(d, e);
}

static void label(deselecting *d, const char *name, bool is_on)
{
    world_trace(d->world, "%s %s the label", name, is_on ? "gets" : "loses");
    fl_auto_json *there = world_ask(d->world, FL_GET, d->kind, name, NULL);
    if (!there && d->born < LIVES - 1) {
        fl_auto_json *object = json_of("{\"apiVersion\":\"v1\",\"kind\":\"ConfigMap\","
                                       "\"metadata\":{\"name\":\"%s\",\"uid\":\"%u\"}}",
                                       name, ++d->born);

        users_seed(d->world, object);
    }
    fl_json_free(
        world_ask(d->world, FL_PATCH, d->kind, name,
                  json_of("{\"metadata\":{\"labels\":{\"a\":%s}}}", is_on ? "\"\"" : "null")));
}

static void resume(deselecting *d)
{
    world *w = d->world;
    fl_pauses pauses = {0};
    char annotation[FL_PAUSE_NAME_SIZE];
    bool is_safe = d->slip == RIGHT;

    for (unsigned name = 0; name < NAMES; name++) {
        fl_auto_json *object = world_ask(w, FL_GET, d->kind, NAME[name], NULL);

        if (is_meant(object) && !fl_meta_is_deleting(object) &&
            fl_selection_read(object, d->names).state == FL_SELECTION_DESELECTED)
            is_safe = false;
    }
    fl_auto_json *lease = world_ask(w, FL_GET, w->lease_kind, FL_PAUSES_LEASE, NULL);
    fl_pauses_merge(&pauses, fl_meta_get(lease, FL_META_annotations));
    const fl_pause pause = fl_pause_of(&pauses, d->names);
    const fl_pause_change change = {.by = "", .reason = "", .now = fl_clock_wall(&w->clock)};
    fl_pause_annotation(annotation, FL_PAUSE_PREFIX, KEY[0]);
    if (is_safe && pause.is_on) {
        world_trace(w, "the key is resumed");
        holds_annotate_lease(w, annotation,
                             fl_pause_record_new(KEY[0], change, pause.at, pause.resumed_at));
    }
    fl_pauses_free(&pauses);
}

static void disturb(deselecting *d)
{
    world *w = d->world;
    engine *e = &w->engines[world_pick(w, w->engine_count)];
    const unsigned choice = world_pick(w, 100);
    const char *name = NAME[world_pick(w, NAMES)];

    if (!e->reconciler && choice < 60)
        boot(d, e);
    else if (choice < 7)
        crash(d, e);
    else if (choice < 13)
        edit(d, WRONG_LABEL + world_pick(w, d->has_when ? 3 : 2));
    else if (choice < 25 && (d->slip != RIGHT || choice < 15))
        edit(d, RIGHT);
    else if (choice < 33)
        resume(d);
    else if (choice < 40)
        fl_json_free(world_ask(w, FL_DELETE, d->kind, name, NULL));
    else
        label(d, name, choice < 72);
}

/* What still has to happen, or NULL. */
static const char *unsettled(deselecting *d)
{
    for (unsigned name = 0; name < NAMES; name++) {
        fl_auto_json *object = world_ask(d->world, FL_GET, d->kind, NAME[name], NULL);

        if (fl_meta_is_deleting(object))
            return "a deleted object stays";
        if (fl_meta_has_finalizer(object, KEY[0]) != is_meant(object))
            return is_meant(object) ? "a selected object lacks the key" : "a key stays";
        if (is_meant(object) && fl_selection_read(object, d->names).state != FL_SELECTION_SELECTED)
            return "a selected object's record says otherwise";
    }
    return NULL;
}

static void settle(deselecting *d)
{
    world *w = d->world;

    world_trace(w, "the faults stop");
    w->fault_rate = w->failure_rate = 0;
    if (d->slip != RIGHT)
        edit(d, RIGHT);
    for (engine *e = w->engines; e < w->engines + w->engine_count; e++)
        if (!e->reconciler)
            boot(d, e);
    for (const double end = w->clock.virtual_now + SETTLE_SECONDS; unsettled(d);) {
        if (w->clock.virtual_now > end)
            judge_fail(w, "%s", unsettled(d));
        resume(d);
        world_pass_unjudged(w, 15);
    }
}

void deselect_run(world *w, uint64_t seed, bool is_traced)
{
    static const unsigned rates[] = {0, 0, 5, 20};
    fl_auto_json *names = json_of("[\"%s\"]", KEY[0]);
    deselecting d = {.world = w, .names = names};

    world_begin(w, seed, is_traced);
    d.kind = world_serve(w, "", "configmaps", "ConfigMap", true);
    d.releases = world_chance(w, 30);
    d.has_when = world_chance(w, 40);
    d.has_delay = world_chance(w, 30);
    w->engine_count = 1 + world_chance(w, 40);
    d.is_sharded = w->engine_count > 1 && world_chance(w, 50);
    w->fault_rate = rates[world_pick(w, FL_COUNT(rates))];
    w->failure_rate = 2 * rates[world_pick(w, FL_COUNT(rates))];
    w->latency = world_chance(w, 50) ? 0.02 : 0.5;
    fl_memory_observe(&w->memory->store, judge_change, &d);
    fl_list_init(&w->messages);
    for (engine *e = w->engines; e < w->engines + ENGINES; e++)
        world_equip(w, e);
    boot(&d, &w->engines[0]);

    for (unsigned left = 15 + world_pick(w, 45); left; left--) {
        disturb(&d);
        world_pass_unjudged(w, world_seconds(w, world_chance(w, 50) ? 2 * w->latency : 6));
    }
    settle(&d);
    for (engine *e = w->engines; e < w->engines + ENGINES; e++)
        crash(&d, e);
    wire_drop_all(w);
    w->memory->store.free(&w->memory->store);
    if (w->clock.first || w->engines[0].clock.first || w->engines[1].clock.first)
        judge_fail(w, "a timer has outlived its owner");
}
