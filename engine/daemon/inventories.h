/* Runs each key's `inventory` when it is due, one at a time, beside the cleanups. The work is the
 * module finlua.internal.inventory, which compares as a sweep does. */
#ifndef FL_DAEMON_INVENTORIES_H
#define FL_DAEMON_INVENTORIES_H

#include "daemon/engine.h"

typedef struct fl_inventories fl_inventories;

/* Call it often. `*inventories` is NULL until the engine serves a key that has an inventory. */
void fl_inventories_follow(fl_inventories **inventories, finlua_engine *engine);

/* For each key that it has looked at. `orphans` is negative until an inventory has succeeded.
 * `inventories` may be NULL. */
void fl_inventories_each(const fl_inventories *inventories,
                         void (*visit)(void *context, const char *key, int64_t orphans,
                                       bool has_failed),
                         void *context);

/* Stops the one that runs. */
void fl_inventories_free(fl_inventories *inventories);

#endif
