/* The options of finlua.register. Scripts, ready-made finalizers and a host's finalizers all go by
 * this one table. */
#ifndef FL_CORE_OPTIONS_H
#define FL_CORE_OPTIONS_H

#include "core/finalizer.h"

typedef struct fl_option {
    const char *name;

    /* How a ready-made finalizer reads it from --set, as a finlua.ReadyRule. NULL for an option
     * that such a finalizer decides by itself. */
    const char *rule;

    /* NULL for a Lua function, which the script's state keeps. */
    bool (*set)(fl_finalizer *finalizer, const fl_json *value, fl_error *err);
} fl_option;

/* A NULL name ends it. */
extern const fl_option FL_OPTIONS[];

/* The option of that name, and the name that it is most likely a slip for. Either may be NULL. */
const fl_option *fl_option_find(const char *name);
const char *fl_option_closest(const char *name);

/* Sets an option that is data. */
bool fl_finalizer_set(fl_finalizer *finalizer, const char *name, const fl_json *value,
                      fl_error *err);

#endif
