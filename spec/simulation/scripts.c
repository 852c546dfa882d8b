#include <stdio.h>
#include <stdlib.h>

#include "core/options.h"
#include "simulation.h"

typedef struct runner {
    fl_runner port;
    engine *engine;
    unsigned key;
    script script;
} runner;

typedef struct attempt {
    fl_call call, *save;
    fl_timer timer;
    walk walk;
    bool has_stumbled; /* a step gave no value */
    const runner *runner;
    fl_json *object;
    effort *effort;
    effort *results; /* a host and a sweep save nothing, so theirs are kept apart */
    fl_result_fn done;
    void *context;
} attempt;

static void cancel(fl_call *call)
{
    attempt *a = FL_OWNER(call, attempt, call);

    a->effort->is_running = false;
    fl_call_cancel(&a->save);
    fl_timer_stop(&a->runner->engine->clock, &a->timer);
    fl_json_free(a->object);
    free(a);
}

static void finish(fl_timer *timer)
{
    attempt *a = FL_OWNER(timer, attempt, timer);
    const attempt ended = *a;
    world *w = a->runner->engine->world;
    const char *key = KEY[a->runner->key];
    fl_json *status =
        w->writes_changes ? fl_json_ensure(a->object, "status", FL_JSON_OBJECT) : NULL;
    char mark[48];
    fl_result result = {.outcome = FINLUA_RELEASED, .message = mark, .object = a->object};

    snprintf(mark, sizeof mark, "step %u for %u.", (unsigned)w->steps, life_of(a->object));
    effort *done = a->results;
    done->was_tried[0] = done->was_tried[a->runner->script.has_alias] = true;
    if (a->has_stumbled || world_chance(w, w->failure_rate)) {
        result.outcome = world_chance(w, 50) ? FINLUA_FAILED : FINLUA_WAITING;
        result.wait = world_seconds(w, 5);
        if (status)
            fl_json_set_string(status, "lastTry", mark);
    } else {
        done->has_succeeded[0] = done->has_succeeded[a->runner->script.has_alias] = true;
        done->remembered = done->has_stood_by ? 0 : a->runner->script.version;
        if (status) {
            fl_json_set_string(status, key, mark);
            fl_json_set_string(
                fl_json_ensure(fl_json_get(a->object, "metadata"), "annotations", FL_JSON_OBJECT),
                key, mark);
        }
    }
    a->object = NULL;
    cancel(&a->call);
    ended.done(ended.context, &result);
}

static void take_step(fl_timer *timer);

static void on_saved(void *context, const fl_error *err, fl_json *body)
{
    attempt *a = context;
    world *w = a->runner->engine->world;

    (void)err, (void)body;
    a->save = NULL;
    a->has_stumbled = !steps_run(&a->walk);
    fl_timer_start(&a->runner->engine->clock, &a->timer, world_seconds(w, 0.3), take_step);
}

static void take_step(fl_timer *timer)
{
    attempt *a = FL_OWNER(timer, attempt, timer);

    if (a->has_stumbled || !steps_begin(&a->walk))
        finish(timer);
    else if (fl_steps_are_unsaved(a->walk.steps))
        a->save = fl_steps_save(a->walk.steps, (fl_handler){.done = on_saved, .context = a});
    else
        on_saved(a, NULL, NULL);
}

static fl_call *start(fl_runner *port, const fl_attempt *facts, const fl_json *object,
                      fl_result_fn done, void *context)
{
    const runner *r = FL_OWNER(port, runner, port);
    world *w = r->engine->world;
    attempt *a = must(malloc(sizeof *a));
    const fl_tasks *group = ((const fl_run *)context)->task->group;
    const fl_origin origin = (fl_origin)(group - group->slot->cleanups);
    effort(*results)[KEYS] = origin == FL_STORED ? r->engine->efforts : r->engine->unsaved_efforts;

    if (r->key == 0)
        judge_holds_on_attempt(r->engine, life_of(object), origin);
    judge_attempt(r->engine, r->key, &r->script, life_of(object), origin);
    *a = (attempt){.call = {cancel},
                   .runner = r,
                   .object = must(fl_json_copy(object)),
                   .effort = &r->engine->efforts[life_of(object)][r->key],
                   .results = &results[life_of(object)][r->key],
                   .done = done,
                   .context = context};
    a->walk = (walk){.engine = r->engine,
                     .key = r->key,
                     .first = r->script.version,
                     .done = origin == FL_STORED ? a->effort : NULL,
                     .object = a->object,
                     .steps = facts->steps};
    a->effort->is_running = true;
    if (w->is_fickle && world_chance(w, 50))
        world_edit_soon(w, r->key);
    fl_timer_start(&r->engine->clock, &a->timer,
                   world_chance(w, w->failure_rate / 4) ? facts->timeout : world_seconds(w, 1),
                   take_step);
    return &a->call;
}

static bool when(fl_runner *port, const fl_json *object, bool *holds, fl_error *err)
{
    const runner *r = FL_OWNER(port, runner, port);

    *holds = fl_json_get(fl_meta_get(object, FL_META_labels), LABEL[r->script.label]);
    return !world_chance(r->engine->world, r->engine->world->fault_rate) || fl_no_memory(err);
}

static fl_json *needs(fl_runner *port, const char *resource, const fl_json *object, fl_error *err)
{
    world *w = FL_OWNER(port, runner, port)->engine->world;

    (void)resource;
    fl_error_no_memory(err);
    return world_chance(w, w->fault_rate / 4) ? NULL : json_of("[\"%s\"]", secret_of(object));
}

static void free_runner(fl_runner *port)
{
    free(FL_OWNER(port, runner, port));
}

void scripts_configure(const world *w, fl_finalizer *finalizer, fl_json *options)
{
    fl_error err;

    fl_json_each (option, options)
        if (!fl_finalizer_set(finalizer, fl_json_key(option), option, &err))
            judge_fail(w, "cannot register: %s", err.message);
    fl_json_free(options);
}

fl_finalizer *scripts_load(engine *e, unsigned key)
{
    const world *w = e->world;
    const script *s = &w->scripts[key];
    runner *r = must(malloc(sizeof *r));

    *r = (runner){
        {.when = s->has_when ? when : NULL, .needs = needs, .start = start, .free = free_runner},
        e,
        key,
        *s};
    fl_finalizer *finalizer =
        must(fl_finalizer_new((s->is_renamed ? NEW_NAME : KEY)[key], "simulation", &r->port));
    fl_json *options =
        json_of("{\"resource\":\"services\",\"metadata_only\":%s,\"concurrency\":%u,\"timeout\":15,"
                "\"retry\":{\"max\":20},\"late\":false}",
                s->metadata_only ? "true" : "false", s->concurrency);
    if (s->has_alias && !s->is_renamed)
        fl_json_set(options, "aliases", json_of("[\"%s\"]", ALIAS[key]));
    if (s->is_renamed)
        fl_json_set(options, "aliases",
                    json_of(s->has_alias ? "[\"%s\",\"%s\"]" : "[\"%s\"]", KEY[key], ALIAS[key]));
    if (!s->has_when || s->is_renamed)
        fl_json_set_string(options, "selector", s->is_renamed ? "nothing" : LABEL[s->label]);
    if (w->protects && key == 0)
        finalizer->protects = json_of("[\"secrets\"]");
    if (w->is_ordered && key == 1)
        fl_json_set(options, "after", json_of("[\"%s\"]", KEY[0]));
    if (w->gives_up)
        fl_json_set(options, "give_up_after", fl_json_new_int(GIVE_UP_SECONDS));
    if (key == 0)
        holds_configure(w, options);
    scripts_configure(w, finalizer, options);
    return finalizer;
}
