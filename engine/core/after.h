/* The `after` option, which is judged among all the keys of an engine. */
#ifndef FL_CORE_AFTER_H
#define FL_CORE_AFTER_H

#include "core/finalizer.h"

typedef struct fl_keys {
    /* The finalizer that has this key or alias, or NULL. */
    const fl_finalizer *(*find)(const void *context, const char *name);
    const void *context;
} fl_keys;

/* Refuses a finalizer that waits for itself and, once the keys are `complete`, one that waits for a
 * key that is not among them. */
bool fl_after_check(const fl_finalizer *finalizer, fl_keys keys, bool complete, fl_error *err);

/* The key that the finalizer must wait for on this object, or NULL. No key can be added to an
 * object that is being deleted, so once there is none, that holds. */
const char *fl_after_blocker(const fl_finalizer *finalizer, fl_keys keys, const fl_json *object);

#endif
