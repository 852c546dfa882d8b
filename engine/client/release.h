/* Takes keys off one object, with their annotations, in one guarded write. Every key that finlua
 * removes from a store goes this way. */
#ifndef FL_CLIENT_RELEASE_H
#define FL_CLIENT_RELEASE_H

#include "client/editor.h"

typedef enum fl_released {
    FL_RELEASE_DONE,     /* the keys are off, or the object is gone */
    FL_RELEASE_UNMET,    /* the object does not meet the condition, so it keeps them */
    FL_RELEASE_PUT_BACK, /* the server accepted the write, and the reply still has a key */
    FL_RELEASE_FAILED
} fl_released;

/* What the editor has of the object afterwards. */
typedef enum fl_release_reply {
    FL_REPLY_KEYS,
    FL_REPLY_METADATA,
    FL_REPLY_WHOLE /* only for an editor that has seen it whole */
} fl_release_reply;

/* Zero it and set the first group of fields, which must outlive it. Closing the editor cancels it.
 */
typedef struct fl_release {
    fl_editor *editor;
    const fl_json *keys;
    const fl_json *heirs; /* may be NULL: while one of these names stays, so does the journal */
    fl_release_reply reply;
    enum fl_release_condition {
        FL_IF_DELETING,
        FL_IF_LIVE,
        FL_IF_UNCHANGED,
        FL_IN_ANY_STATE
    } condition;

    /* Optional: it takes the place of the condition, and the annotations must go with the keys. */
    bool (*is_allowed)(const struct fl_release *release);

    /* Optional: adds to a patch that takes the keys off. False when out of memory. */
    bool (*amend)(const struct fl_release *release, fl_json *patch);

    /* `err` comes with FL_RELEASE_FAILED. It may be called before fl_release_start returns. */
    void (*done)(struct fl_release *release, fl_released result, const fl_error *err);

    bool removes_annotations; /* the write under way removes an annotation too */

    /* A policy refused to remove our annotations, so release the keys without touching them. */
    bool spares_annotations;
} fl_release;

void fl_release_start(fl_release *release);

#endif
