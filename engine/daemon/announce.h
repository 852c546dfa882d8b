/* What an engine says of itself on its Lease: its keys, since when it has had them, and the keys
 * whose script has gone while objects still have them. docs/formats.md has the format. */
#ifndef FL_DAEMON_ANNOUNCE_H
#define FL_DAEMON_ANNOUNCE_H

#include "base/json.h"
#include "finlua/engine.h"

typedef struct fl_announcer fl_announcer;

fl_announcer *fl_announcer_new(finlua_engine *engine);

/* For the election's `describe`. */
bool fl_announcer_describe(void *announcer, fl_json *lease, bool is_takeover);

/* The rest take NULL. */
void fl_announcer_free(fl_announcer *announcer);

/* Follows the engine's scripts. Call it after each turn of the loop. */
void fl_announcer_follow(fl_announcer *announcer);

/* Looks for objects that have an ownerless key. Call it now and then. */
void fl_announcer_search(fl_announcer *announcer);

void fl_announcer_each_ownerless(const fl_announcer *announcer,
                                 void (*visit)(void *context, const char *key), void *context);

#endif
