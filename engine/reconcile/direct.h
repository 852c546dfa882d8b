/* A host's direct call: each key's turn on one object that the host reads and saves itself. It
 * blocks, and turns the loop while an attempt waits. */
#ifndef FL_RECONCILE_DIRECT_H
#define FL_RECONCILE_DIRECT_H

#include "base/map.h"
#include "core/after.h"
#include "core/registry.h"
#include "reconcile/reconciler.h"

typedef struct fl_direct {
    fl_reconciler_options with;    /* its clock, log, brakes, audit, own namespace and report */
    fl_reconciler *const *serving; /* the engine's, which a turn may free and set to NULL */
    fl_keys keys;
    fl_map *tallies;     /* of attempts and failures, kept from call to call */
    const fl_kind *kind; /* the object's */

    /* Whether a name in a key's `resource` stands for that kind. */
    bool (*names_kind)(struct fl_direct *direct, const char *resource);

    /* Turns the loop once, or is false if the call must stop. */
    bool (*turn)(struct fl_direct *direct);
    bool was_stopped;
} fl_direct;

/* Gives each of the pass's keys its turn, in their order as far as `after` allows. */
void fl_direct_run(fl_direct *direct, fl_pass *pass);

void fl_direct_forget(fl_map *tallies);

#endif
