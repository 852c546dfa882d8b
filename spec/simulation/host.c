#include <string.h>

#include "reconcile/direct.h"
#include "simulation.h"

static const fl_finalizer *find(const void *context, const char *name)
{
    const engine *e = context;

    fl_list_each (at, &e->reconciler->slots)
        if (strcmp(FL_OWNER(at, fl_slot, link)->key, name) == 0)
            return FL_OWNER(at, fl_slot, link)->finalizer;
    return NULL;
}

static bool names_kind(fl_direct *direct, const char *resource)
{
    return strcmp(resource, direct->kind->resource) == 0;
}

static bool turn(fl_direct *direct)
{
    world *w = ((engine *)direct->with.context)->world;

    world_step(w, w->clock.virtual_now + 1);
    return true;
}

static void ignore(void *context, const fl_report *report)
{
    (void)context, (void)report;
}

void host_call(engine *e)
{
    fl_json *object = e->reconciler ? users_read_any(e->world) : NULL;
    fl_direct direct = {.with = {.clock = &e->clock,
                                 .log = &e->log,
                                 .brakes = &e->brakes,
                                 .report = ignore,
                                 .context = e},
                        .serving = &e->reconciler,
                        .keys = {find, e},
                        .tallies = &e->tallies,
                        .kind = e->world->kind,
                        .names_kind = names_kind,
                        .turn = turn};
    fl_pass pass;

    if (!object)
        return;
    world_trace(e->world, "the host calls engine %d on %u", (int)(e - e->world->engines),
                life_of(object));
    fl_pass_begin(&pass, &(fl_registry){0}, object);
    pass.keys = json_of("{\"%s\":null,\"%s\":null}", KEY[0], KEY[1]);
    e->is_called = e->sight.was_called = true;
    fl_direct_run(&direct, &pass);
    e->is_called = false;
    fl_pass_free(&pass);
    fl_direct_forget(&e->tallies);
}
