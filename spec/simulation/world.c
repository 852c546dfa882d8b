#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulation.h"

enum {
    EPOCH = 1800000000,
    SETTLE_SECONDS = 240, /* a lost reply, a Lease, and the longest backoffs */
    RELIST_SECONDS = 3600,
    MOST_STEPS = 100000
};

#define each_engine(e, w)                                                                          \
    for (engine * (e) = (w)->engines; (e) < (w)->engines + (w)->engine_count; (e)++)

void *must(void *made)
{
    if (!made)
        abort();
    return made;
}

fl_json *json_of(const char *format, ...)
{
    char *text = NULL;
    va_list args;
    fl_error ignored;

    va_start(args, format);
    const int size = vasprintf(&text, format, args);
    va_end(args);
    fl_json *value = must(size < 0 ? NULL : fl_json_parse(text, (size_t)size, &ignored));
    free(text);
    return value;
}

unsigned world_pick(world *w, unsigned count)
{
    return (unsigned)((fl_clock_random(&w->clock) >> 32) % count);
}

bool world_chance(world *w, unsigned percent)
{
    return world_pick(w, 100) < percent;
}

double world_seconds(world *w, double most)
{
    return most * world_pick(w, 1000) / 1000;
}

void world_trace(const world *w, const char *format, ...)
{
    va_list args;

    if (!w->is_traced)
        return;
    printf("# %8.3f ", w->clock.virtual_now);
    va_start(args, format);
    vprintf(format, args);
    va_end(args);
    putchar('\n');
}

fl_json *world_ask(world *w, fl_verb verb, const fl_kind *kind, const char *name, fl_json *body)
{
    const fl_request request = {.verb = verb,
                                .kind = kind,
                                .namespace = "default",
                                .name = verb == FL_CREATE ? NULL : name,
                                .body = body};
    fl_json *reply = fl_memory_execute(w->memory, &request, &(fl_error){0});

    fl_json_free(body);
    return reply;
}

/* Engines */

static void on_log(void *context, const finlua_log_record *record)
{
    const engine *e = context;

    world_trace(e->world, "engine %d: [%s] %s: %s", (int)(e - e->world->engines), record->key,
                record->object, record->message);
}

static void serve(engine *e, unsigned key)
{
    const script *s = &e->world->scripts[key];
    fl_error err;

    fl_reconciler_remove(e->reconciler, (s->is_renamed ? KEY : NEW_NAME)[key]);
    if (!s->version) {
        fl_reconciler_remove(e->reconciler, (s->is_renamed ? NEW_NAME : KEY)[key]);
        return;
    }
    fl_finalizer *finalizer = scripts_load(e, key);
    if (!fl_reconciler_put(e->reconciler, finalizer, &err))
        judge_fail(e->world, "cannot serve a key: %s", err.message);
    fl_finalizer_release(finalizer);
}

/* As daemon/serve.c does after each turn. */
static void heed_election(engine *e)
{
    const bool leads = e->is_alive && (!e->election || fl_election_leads(e->election));

    if (!leads && e->reconciler) {
        fl_call_cancel(&e->sweep);
        fl_reconciler_free(e->reconciler);
        e->reconciler = NULL;
        judge_forget(e);
    } else if (leads && !e->reconciler) {
        e->sight.has_read = e->sight.has_listed = false;
        e->sight.rival_since = e->sight.stop_since = 0;
        e->sight.rewrites = 0;
        e->reconciler = must(fl_reconciler_new(
            &(fl_reconciler_options){.clock = &e->clock,
                                     .log = &e->log,
                                     .store = &e->store,
                                     .brakes = &e->brakes,
                                     .home = e->world->has_holds ? "default" : NULL,
                                     .name = "engine",
                                     .audit = e->world->audits ? &e->audit : NULL,
                                     .report = judge_report,
                                     .context = e}));
        for (unsigned key = 0; key < KEYS; key++)
            serve(e, key);
    }
}

static void boot(engine *e)
{
    char identity[32];

    snprintf(identity, sizeof identity, "%x", world_pick(e->world, UINT32_MAX));
    e->is_alive = true;
    if (e->world->elects)
        e->election = must(fl_election_new(&(fl_election_options){.clock = &e->clock,
                                                                  .log = &e->log,
                                                                  .store = &e->store,
                                                                  .namespace = "default",
                                                                  .name = "lease",
                                                                  .identity = identity}));
    heed_election(e);
}

static void crash(engine *e)
{
    fl_election_free(e->election);
    e->election = NULL;
    e->is_alive = false;
    heed_election(e);
    fl_brakes_free(&e->brakes);
    e->sight = (sight){0};
}

static void reload(world *w, unsigned key, bool removes)
{
    script *s = &w->scripts[key];

    /* One at a time: the order of an initialiser's calls is the compiler's to choose. */
    s->version = removes ? 0 : ++w->versions;
    s->label = world_pick(w, 2);
    s->concurrency = world_chance(w, 30) ? 1 : 32;
    s->metadata_only = world_chance(w, 60);
    s->has_when = world_chance(w, 20);
    s->has_alias = world_chance(w, 60);
    s->is_renamed = w->renames && world_chance(w, 40);
    w->has_renamed = w->has_renamed || s->is_renamed;
    world_trace(w, "reload: %s, version %u, label %s, metadata_only %d, when %d, alias %d",
                KEY[key], s->version, LABEL[s->label], s->metadata_only, s->has_when, s->has_alias);
    each_engine (e, w)
        if (e->reconciler)
            serve(e, key);
}

static void edit(fl_timer *timer)
{
    world *w = FL_OWNER(timer, world, edit);

    reload(w, w->edited_key, false);
}

void world_edit_soon(world *w, unsigned key)
{
    w->edited_key = key;
    fl_timer_start(&w->clock, &w->edit, world_seconds(w, 1), edit);
}

/* Time */

void world_step(world *w, double limit)
{
    double next = w->clock.first ? fmin(limit, w->clock.first->due) : limit;

    each_engine (e, w)
        if (e->clock.first)
            next = fmin(next, fmax(e->clock.first->due, e->sleeps_until));
    w->clock.virtual_now = fmax(w->clock.virtual_now, next);
    each_engine (e, w) {
        e->clock.virtual_now = w->clock.virtual_now;
        e->latest_wall = fmax(e->latest_wall, fl_clock_wall(&e->clock));
    }
    fl_clock_fire(&w->clock);
    each_engine (e, w) {
        if (e->sleeps_until <= w->clock.virtual_now) {
            fl_clock_fire(&e->clock);
            heed_election(e);
        }
    }
    judge_step(w);
    if (++w->steps > MOST_STEPS)
        judge_fail(w, "the engine spins");
}

static void pass(world *w, double seconds)
{
    for (const double end = w->clock.virtual_now + seconds; w->clock.virtual_now < end;)
        world_step(w, end);
}

void world_pass_unjudged(world *w, double seconds)
{
    for (const double end = w->clock.virtual_now + seconds; w->clock.virtual_now < end;) {
        double next = w->clock.first ? fmin(end, w->clock.first->due) : end;

        for (engine *e = w->engines; e < w->engines + ENGINES; e++)
            next = e->clock.first ? fmin(next, e->clock.first->due) : next;
        w->clock.virtual_now = fmax(w->clock.virtual_now, next);
        for (engine *e = w->engines; e < w->engines + ENGINES; e++)
            e->clock.virtual_now = w->clock.virtual_now;
        fl_clock_fire(&w->clock);
        for (engine *e = w->engines; e < w->engines + ENGINES; e++)
            fl_clock_fire(&e->clock);
        if (++w->steps > 2ULL * MOST_STEPS)
            judge_fail(w, "the engine spins");
    }
}

/* One run */

static void disturb(world *w)
{
    engine *e = &w->engines[world_pick(w, w->engine_count)];
    const unsigned choice = world_pick(w, 100), key = world_pick(w, KEYS);

    if (!e->is_alive && choice < 50) {
        boot(e);
    } else if (choice < 5) {
        world_trace(w, "engine %d crashes", (int)(e - w->engines));
        crash(e);
    } else if (choice < 8) {
        e->sleeps_until = w->clock.virtual_now + world_seconds(w, 25);
    } else if (choice < 11 && !w->has_delay) { /* the store here never tells the time */
        e->clock.virtual_epoch = EPOCH - 4000 + world_seconds(w, 8000);
    } else if (choice < 20) {
        reload(w, key, choice < 13);
    } else if (choice < 27) {
        host_call(e);
    } else if (choice < 29) {
        sweep_start(e);
    } else if (choice < 35) {
        others_act(w);
    } else if (w->protects && choice < 55) {
        secrets_act(w);
    } else if (w->has_holds && choice >= 75) {
        holds_act(w);
    } else {
        users_act(w, NULL);
    }
}

const fl_kind *world_serve(world *w, const char *group, const char *resource, const char *name,
                           bool namespaced)
{
    fl_kind *kind =
        must(fl_catalog_put(&w->memory->catalog, group, "v1", resource, name, name, NULL));

    kind->namespaced = namespaced;
    kind->has_status = !*group;
    return kind;
}

void world_begin(world *w, uint64_t seed, bool is_traced)
{
    *w = (world){.seed = seed,
                 .is_traced = is_traced,
                 .clock = {.is_virtual = true, .virtual_epoch = EPOCH, .seed = seed}};
    w->memory = FL_OWNER(must(fl_memory_new(&w->clock)), fl_memory, store);
    fl_catalog_free(&w->memory->catalog); /* a short one is quicker */
    w->kind = world_serve(w, "", "services", "Service", true);
    w->secret_kind = world_serve(w, "", "secrets", "Secret", true);
    w->review_kind = world_serve(w, "authorization.k8s.io", "selfsubjectaccessreviews",
                                 "SelfSubjectAccessReview", false);
    w->lease_kind = world_serve(w, "coordination.k8s.io", "leases", "Lease", true);
    world_serve(w, "events.k8s.io", "events", "Event", true);
}

void world_equip(world *w, engine *e)
{
    e->world = w;
    e->clock =
        (fl_clock){.is_virtual = true, .virtual_epoch = EPOCH, .seed = fl_clock_random(&w->clock)};
    e->log = (fl_log){.sink = w->is_traced ? on_log : NULL,
                      .context = e,
                      .level = FINLUA_DEBUG,
                      .clock = &e->clock};
    wire_init(e);
}

static void create(world *w)
{
    static const unsigned rates[] = {0, 5, 15, 40};

    w->engine_count = 1 + world_chance(w, 40);
    w->elects = w->engine_count > 1 && world_chance(w, 50);
    w->fault_rate = rates[world_pick(w, FL_COUNT(rates))];
    w->meddling_rate = rates[world_pick(w, FL_COUNT(rates))];
    w->failure_rate = 2 * rates[world_pick(w, FL_COUNT(rates))];
    w->drop_rate = !w->elects && world_chance(w, 15) ? 25 : 0;
    w->rewinds = world_chance(w, 20);
    w->loses_kind = world_chance(w, 10);
    w->is_hot = world_chance(w, 20);
    w->is_fickle = world_chance(w, 20);
    w->gives_up = world_chance(w, 20);
    w->is_ordered = world_chance(w, 30);
    w->writes_changes = world_chance(w, 40);
    w->has_steps = world_chance(w, 40);
    w->renames = w->has_steps && world_chance(w, 40);
    w->protects = !w->renames && !w->loses_kind && world_chance(w, 25);
    w->latency = world_chance(w, 50) ? 0.02 : 0.5;
    w->audits = world_chance(w, 30);
    holds_choose(w);
    fl_memory_observe(&w->memory->store, judge_write, w);
    fl_list_init(&w->messages);
    for (unsigned key = 0; key < KEYS; key++)
        reload(w, key, false);
    each_engine (e, w) {
        world_equip(w, e);
        e->audit.append = judge_audit;
        boot(e);
    }
}

/* Passes ten seconds, and says whether one of them was the tenth in a row without a write. Objects
 * that rightly wait have their annotations refreshed, so the pause may begin at any second. */
static bool pass_and_hear_pause(world *w, unsigned *quiet_seconds)
{
    bool has_paused = false;

    for (int second = 0; second < 10; second++) {
        const uint64_t writes = w->writes;

        pass(w, 1);
        *quiet_seconds = writes == w->writes ? *quiet_seconds + 1 : 0;
        has_paused = has_paused || *quiet_seconds >= 10;
    }
    return has_paused;
}

/* Nothing here gives a running engine a nudge, but for a script that has to come back. */
static void settle(world *w)
{
    const double deadline = w->clock.virtual_now + SETTLE_SECONDS + w->has_hole * RELIST_SECONDS;

    world_trace(w, "the faults stop");
    w->fault_rate = w->meddling_rate = w->failure_rate = w->drop_rate = 0;
    w->is_fickle = w->renames = false;
    fl_timer_stop(&w->clock, &w->edit);
    others_leave(w);
    for (unsigned key = 0; key < KEYS; key++)
        if (!w->scripts[key].version || w->scripts[key].is_renamed)
            reload(w, key, false);
    if (!w->engines[0].is_alive && !w->engines[1].is_alive)
        boot(&w->engines[0]);
    unsigned quiet_seconds = 0;
    for (bool has_paused = false; judge_unsettled(w) || !has_paused;) {
        if (w->clock.virtual_now > deadline)
            judge_fail(w, "%s", judge_unsettled(w) ? judge_unsettled(w) : "the writes never end");
        holds_lift(w);
        has_paused = pass_and_hear_pause(w, &quiet_seconds);
    }
}

void world_run(world *w, uint64_t seed, bool is_traced)
{
    world_begin(w, seed, is_traced);
    create(w);
    for (unsigned left = 5 + world_pick(w, 35); left; left--) {
        disturb(w);
        pass(w, world_seconds(w, world_chance(w, 50) ? 0.1 : 3));
    }
    settle(w);
    each_engine (e, w)
        crash(e);
    wire_drop_all(w);
    w->memory->store.free(&w->memory->store);
    if (w->clock.first || w->engines[0].clock.first || w->engines[1].clock.first)
        judge_fail(w, "a timer has outlived its owner");
}
