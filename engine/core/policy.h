/* All that finlua decides about one key on one object. The daemon, a host's call and `try` ask
 * these functions and carry out the answer. They are pure: no I/O, no Lua, no clock and no
 * chance. */
#ifndef FL_CORE_POLICY_H
#define FL_CORE_POLICY_H

#include "core/after.h"
#include "core/deselection.h"
#include "core/identity.h"

/* What has made a cleanup due. */
typedef enum fl_due {
    FL_DUE_DELETION, /* or a deselection, which the standing tells */
    FL_DUE_SWEEP,    /* a person has approved the list, which passes a delay and an approval */
    FL_DUE_TOMBSTONE /* its time is up, and the holds count from then */
} fl_due;

/* What the caller knows beside the finalizer, the object and the result. */
typedef struct fl_facts {
    /* For fl_decide */
    fl_keys keys;              /* all of the engine's, for `after` */
    const char *own_namespace; /* the engine's, or NULL */
    fl_due due;
    fl_pause pause;
    int64_t edit_seen_at;          /* milliseconds: an earlier resume was for another selection */
    const fl_adoptions *adoptions; /* NULL without a home */
    bool keeps_tombstones;         /* the subject can be saved as one */
    double now;                    /* seconds since 1970, by the clock of the deletion timestamps */
    double slack; /* seconds by which a delete request may be later than its timestamp */

    /* For fl_after_attempt */
    double age;        /* as fl_age_of gives it */
    unsigned failures; /* in a row, before this attempt */
    double chance;     /* from 0 to 1, for the jitter of a backoff */
} fl_facts;

enum { FL_OVERDUE_SECONDS = 3600 };
enum { FL_NAMESAKE_UNKNOWN = 1 }; /* a time that every approval passes */

/* What is known of a deletion, so that its holds can be judged again with no read. Times are
 * counted from 1970. */
typedef struct fl_standing {
    /* What the object says */
    int64_t due_at;       /* seconds: when it was deleted, or first seen deselected */
    int64_t approved_at;  /* milliseconds; 0 if it is not approved */
    int64_t resume_after; /* as fl_awaits_resume gives it */
    fl_ownership ownership;
    bool is_deselected : 1;
    bool is_let_go : 1; /* it is deselected, and the key has on_deselect = "release" */
    bool is_retained : 1;
    bool is_restoring : 1; /* `finlua restore` or `finlua adopt` has marked it */
    bool is_soft : 1;      /* the key has soft_delete, or is after one on the object that has */

    /* What the caller has found out */
    bool is_orphaned : 1;     /* it was deleted with --cascade=orphan */
    bool is_plain : 1;        /* it is known not to have been, unless `is_orphaned` */
    bool is_history_read : 1; /* the server has no more to tell of that */
    bool was_retained : 1;    /* the object has asked for that, and its tombstone does not say so */
    bool is_retired : 1;      /* `finlua retire` has marked it */
    bool needs_tombstone : 1; /* it never had the key, or the key has a tombstone already */
    bool is_overdue : 1;      /* its tombstone was, by over an hour, when it was first seen */
    bool is_from_elsewhere : 1; /* its tombstone names another home */
    uint32_t period;            /* seconds of soft deletion that its tombstone has promised */
    int64_t namesake_at;        /* milliseconds: when a namesake came; 0 for none */
} fl_standing;

typedef enum fl_hold {
    FL_HOLD_NONE,
    FL_HOLD_PAUSE,
    FL_HOLD_UNREAD, /* the key may be paused, or the id adopted, for all that the engine knows */
    FL_HOLD_APPROVAL,
    FL_HOLD_DELAY,
    FL_HOLD_SOFT_DELETE,
    FL_HOLD_COPY,
    FL_HOLD_NAMESAKE,
    FL_HOLD_OVERDUE,
    FL_HOLD_HOME,
    FL_HOLD_RESTORE,
    FL_HOLD_CASCADE,
    FL_HOLD_COUNT
} fl_hold;

/* By fl_hold, as the annotation and the metrics have them. */
extern const char *const FL_HOLD_NAMES[FL_HOLD_COUNT];

typedef enum fl_need {
    FL_NEEDS_NOTHING,
    FL_NEEDS_KEY,       /* the object lives, lacks the key and is selected, if `when` agrees */
    FL_NEEDS_OTHER_KEY, /* its cleanup is due, and another key goes first */
    FL_NEEDS_HOLD,
    FL_NEEDS_ATTEMPT,   /* whether it is still selected or not */
    FL_NEEDS_HISTORY,   /* of its deletion, before any hold outlasts that */
    FL_NEEDS_TOMBSTONE, /* and then the key's release */
    FL_NEEDS_RETAINING  /* the key is released with no cleanup, so that the data is kept */
} fl_need;

typedef struct fl_decision {
    fl_need need;
    const char *blocker; /* with FL_NEEDS_OTHER_KEY, that key */
    fl_hold hold;
    double wait; /* under a hold that ends by itself, the seconds that are left; else 0 */
} fl_decision;

/* What the object's current state asks of this key. */
fl_decision fl_decide(const fl_finalizer *finalizer, const fl_json *object, const fl_facts *facts);

/* The same for a deleted or deselected object of which the caller has found out more. */
fl_decision fl_decide_deleted(const fl_finalizer *finalizer, const fl_json *object,
                              fl_standing standing, const fl_facts *facts);

/* Sets the first group of the standing's fields. A deletion time that cannot be read stays. */
void fl_standing_update(fl_standing *standing, const fl_finalizer *finalizer, const fl_json *object,
                        const fl_facts *facts);

/* The part of fl_decide_deleted that needs no object: all but `after`. */
fl_decision fl_decide_hold(const fl_finalizer *finalizer, fl_standing standing,
                           const fl_facts *facts);

/* When the cleanup falls due, in seconds since 1970. A tombstone waits for the longer of its own
 * period and the key's, unless it is approved. */
double fl_time_due(const fl_finalizer *finalizer, fl_standing standing, const fl_facts *facts);

/* Seconds that count towards give_up_after: 0 under a hold, and where no key is waiting. */
double fl_age_of(const fl_finalizer *finalizer, fl_standing standing, const fl_facts *facts);

/* Why a cleanup that is due must wait, and what ends that. */
enum { FL_EXPLANATION_SIZE = 512 };
void fl_explain_wait(char why[FL_EXPLANATION_SIZE], const fl_finalizer *finalizer,
                     fl_standing standing, const fl_decision *decision);

/* The same for FL_NEEDS_RETAINING. */
const char *fl_explain_retaining(fl_standing standing);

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
