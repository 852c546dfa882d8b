/* All that finlua decides about one key on one object. The daemon, a host's call and `try` ask
 * these two functions and carry out the answer. They are pure: no I/O, no Lua, no clock and no
 * chance. */
#ifndef FL_CORE_POLICY_H
#define FL_CORE_POLICY_H

#include "core/after.h"

/* What the caller knows beside the finalizer, the object and the result. */
typedef struct fl_facts {
    /* For fl_decide */
    fl_keys keys;              /* all of the engine's, for `after` */
    const char *own_namespace; /* the engine's, or NULL */

    /* For fl_after_attempt */
    double age;        /* seconds since the delete request */
    unsigned failures; /* in a row, before this attempt */
    double chance;     /* from 0 to 1, for the jitter of a backoff */
    bool dry_run;
} fl_facts;

typedef enum fl_need {
    FL_NEEDS_NOTHING,
    FL_NEEDS_KEY,    /* the object lives, lacks the key and is selected, if `when` agrees */
    FL_NEEDS_HOLD,   /* its cleanup is due, and another key goes first */
    FL_NEEDS_ATTEMPT /* whether it is still selected or not */
} fl_need;

typedef struct fl_decision {
    fl_need need;
    const char *blocker; /* with FL_NEEDS_HOLD, the key that goes first */
} fl_decision;

/* What the object's current state asks of this key. */
fl_decision fl_decide(const fl_finalizer *finalizer, const fl_json *object, const fl_facts *facts);

typedef enum fl_action {
    FL_ACTION_RELEASE,
    FL_ACTION_GIVE_UP, /* release, although the cleanup has not succeeded */
    FL_ACTION_WAIT,    /* try again when the attempt asked to */
    FL_ACTION_BACK_OFF
} fl_action;

typedef struct fl_next {
    fl_action action;
    double delay;      /* until the next try, if the key stays */
    unsigned failures; /* in a row, with this attempt */
} fl_next;

/* What follows an attempt. A failed request of the engine's own is a result too. */
fl_next fl_after_attempt(const fl_finalizer *finalizer, const fl_result *result,
                         const fl_facts *facts);

/* Appends the note that goes with FL_ACTION_GIVE_UP. `message` is the last attempt's. */
void fl_explain_giving_up(fl_buf *note, const fl_finalizer *finalizer, const char *message);

#endif
