#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "simulation.h"

static const char *const STEP[STEPS] = {"one", "two", "three"};

/* Each version of a script starts with another step. */
static unsigned current(const walk *at)
{
    return (at->first + at->next - 1) % STEPS;
}

bool steps_begin(walk *at)
{
    fl_error err;

    while (at->engine->world->has_steps && at->next < STEPS) {
        at->next++;
        if (!fl_step_begin(at->steps, STEP[current(at)], &at->step, &err))
            judge_fail(at->engine->world, "a step cannot begin: %s", err.message);
        if (at->step.state != FL_STEP_DONE)
            return true;
    }
    return false;
}

static int64_t version_of(const fl_json *object)
{
    return strtoll(fl_meta_string(object, FL_META_resource_version), NULL, 10);
}

/* Invariant 11. A value that another engine saves after the attempt's read cannot be known to it.
 */
static void judge_run(const walk *at, unsigned uid)
{
    world *w = at->engine->world;
    step_life *s = &w->lives[uid].steps[at->key][current(at)];
    const char *name = STEP[current(at)];
    const bool is_held = w->lives[uid].exists && w->lives[uid].has_key[at->key];

    if (is_held && !s->is_begun)
        judge_fail(w, "step %s runs on %u before its beginning is saved", name, uid);
    if (s->done_at && s->done_at <= version_of(at->object))
        judge_fail(w, "step %s runs on %u, whose journal has its value", name, uid);
    if (is_held && at->done->knows_value[current(at)])
        judge_fail(w, "step %s runs again on %u for want of a write", name, uid);
    if (is_held && s->has_run && strcmp(s->id, at->step.id) != 0)
        judge_fail(w, "step %s is repeated on %u with another id", name, uid);

    /* Of two engines at once, the one that saved the beginning may be the later to run. */
    if (is_held && !at->step.is_repeated &&
        (w->engine_count > 1 ? s->has_run_as_first : s->has_run))
        judge_fail(w, "step %s is repeated on %u, and does not know it", name, uid);
    s->has_run = s->is_begun;
    s->has_run_as_first = s->has_run && (s->has_run_as_first || !at->step.is_repeated);
    snprintf(s->id, sizeof s->id, "%s", at->step.id);
}

bool steps_run(walk *at)
{
    world *w = at->engine->world;
    const unsigned uid = life_of(at->object);
    fl_error err;

    world_trace(w, "step %s of %s runs on %u", STEP[current(at)], KEY[at->key], uid);
    if (at->key == 0)
        judge_pause(at->engine, uid, "a step");
    if (at->done)
        judge_run(at, uid);
    if (world_chance(w, w->failure_rate / 2)) {
        fl_step_leave(at->steps, FL_STEP_HAS_FAILED);
        return false;
    }
    if (!fl_step_succeed(at->steps, json_of("\"for %u.\"", uid), &at->engine->log, &err))
        judge_fail(w, "a step cannot end: %s", err.message);
    if (at->done)
        at->done->knows_value[current(at)] = true;
    return true;
}

static void judge_journal(world *w, const fl_json *object, unsigned key)
{
    const unsigned uid = life_of(object);
    fl_json *names = json_of("[\"%s\",\"%s\"]", KEY[key], ALIAS[key]);
    char annotation[FL_ANNOTATION_NAME_SIZE];
    fl_json *journal = must(fl_journal_read(object, names, annotation, &(fl_error){0}));

    for (unsigned i = 0; i < STEPS; i++) {
        const fl_step_state state = fl_step_state_of(fl_journal_find(journal, STEP[i]));
        step_life *s = &w->lives[uid].steps[key][i];

        if (((s->done_at && state != FL_STEP_DONE) || (s->is_begun && !state)) &&
            fl_meta_has_finalizer(object, KEY[key]))
            judge_fail(w, "the journal of %u has lost step %s", uid, STEP[i]);
        if (!state)
            *s = (step_life){0};
        s->is_begun = state != FL_STEP_ABSENT;
        if (state == FL_STEP_DONE && !s->done_at)
            s->done_at = version_of(object);
    }
    fl_json_free(journal);
    fl_json_free(names);
}

void judge_journals(world *w, const fl_json *object)
{
    for (unsigned key = 0; w->has_steps && key < KEYS; key++)
        judge_journal(w, object, key);
}
