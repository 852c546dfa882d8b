/* The parameter of the guard: a Secret in the engine's home, whose annotations say where the engine
 * adds which key. The guard's policies read it in CEL, which cannot parse JSON, so each entry is a
 * line of words. docs/formats.md has the format. Nothing here does I/O.
 *
 * It is a Secret because the API server always watches those. For a kind that it watches only on a
 * policy's behalf, it keeps a stale copy for good once the last such policy has been deleted. */
#ifndef FL_CORE_RECORDS_GUARD_H
#define FL_CORE_RECORDS_GUARD_H

#include "core/after.h"
#include "core/records.h"

#define FL_GUARD_RESOURCE "secrets.v1."
#define FL_GUARD_NAME_PREFIX "finlua-guard-" /* and then the engine's name */
#define FL_GUARD_SELECTOR FL_RECORD_LABEL "=guard"
#define FL_GUARD_VERSION "v1"

enum { FL_GUARD_ENTRY_NAME_SIZE = 80 };

/* How the names of the entries begin, for what the key selects of one of its `resources`. */
void fl_guard_selection(char prefix[FL_GUARD_ENTRY_NAME_SIZE], const fl_finalizer *finalizer,
                        const char *resource);

/* Where one shard adds one key to one resource. */
typedef struct fl_keying {
    const fl_finalizer *finalizer;
    const char *resource;      /* as the script names it */
    const fl_kind *kind;       /* NULL while it is not known where the key is added */
    const fl_json *namespaces; /* a list; NULL or empty for all */
    const fl_json *left_out;   /* a list; may be NULL */
} fl_keying;

/* Adds the entry to a map of annotations, unless the key is added nowhere. What is not known stays
 * as `parameter` has it, which may be NULL. False when out of memory. */
bool fl_guard_add_entry(fl_json *entries, const fl_keying *keying, fl_shard shard,
                        const fl_json *parameter);

/* Adds this shard's entries in `parameter` whose keys are not among `keys`. */
bool fl_guard_keep_others(fl_json *entries, fl_keys keys, fl_shard shard, const fl_json *parameter);

/* The annotations to patch so that the shard has just these entries. Those of shards of another
 * count go, unless they say the same. */
fl_json *fl_guard_changes(const fl_json *entries, fl_shard shard, const fl_json *parameter);

/* The Secret with these annotations, to create or as a merge patch. */
fl_json *fl_guard_new(const char *name, const fl_json *annotations);

/* Whether the commands would find this Secret. */
bool fl_guard_is_labelled(const fl_json *parameter);

/* The annotations to patch so that the guard of the key lapses: for these resources, in these
 * namespaces. An absent or empty list stands for all. */
fl_json *fl_guard_lapse(const fl_json *parameter, const char *key, const fl_json *resources,
                        const fl_json *namespaces);

#endif
