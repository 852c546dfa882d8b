/* The registry by itself: keys in sorted order, applied to one object with no I/O, as
 * controller-runtime's pkg/finalizer does.
 *
 * A pass hands each cleanup to its caller rather than calling it, so that a Lua caller can yield.
 */
#ifndef FL_CORE_REGISTRY_H
#define FL_CORE_REGISTRY_H

#include "core/ports.h"

/* A JSON map, sorted, from each key to the number of keys registered before it. */
typedef struct fl_registry {
    fl_json *keys;
} fl_registry;

/* Gives the key's index, which counts from 0 in the order of registration. */
bool fl_registry_add(fl_registry *registry, const char *key, size_t *index, fl_error *err);
void fl_registry_free(fl_registry *registry);

/* The error for a key that is taken. */
void fl_error_taken(fl_error *err, const char *key);

const char *fl_outcome_name(finlua_outcome outcome);

typedef struct fl_pass {
    fl_json *object;   /* as it stands after the keys so far */
    fl_json *outcomes; /* a map from each key so far to {outcome, message} */
    fl_buf errors;
    bool updated, status_updated;
    double retry_after; /* the shortest wait; negative if no key waits */
    fl_json *keys, *current;
    bool out_of_memory; /* sticky; the pass then ends and its object must be dropped */
} fl_pass;

/* Takes the object over. Free the pass whatever happens. */
void fl_pass_begin(fl_pass *pass, const fl_registry *registry, fl_json *object);

/* Goes on to the next key whose cleanup must run on a copy of `pass->object`. NULL at the end. */
const char *fl_pass_next(fl_pass *pass, size_t *index);

/* How that cleanup ended. */
void fl_pass_report(fl_pass *pass, const fl_result *result);

/* The parts of that, for a caller that has its own order. The first makes the result a failure if
 * its changes are not allowed, with the message in `err`. */
void fl_pass_take_changes(fl_pass *pass, fl_result *result, fl_error *err);
void fl_pass_retry_in(fl_pass *pass, double seconds);
void fl_pass_note(fl_pass *pass, const char *key, finlua_outcome outcome, const char *message);

void fl_pass_free(fl_pass *pass);

#endif
