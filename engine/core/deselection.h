/* The part of the policy that says when a live object's cleanup is due, by `on_deselect`, and what
 * its record must say. It is pure, as policy.h is. */
#ifndef FL_CORE_DESELECTION_H
#define FL_CORE_DESELECTION_H

#include "core/after.h"
#include "core/pauses.h"
#include "core/records/selection.h"

#define FL_DESELECTION_NEEDS_A_WATCH                                                               \
    "on_deselect needs an engine that watches the objects, such as finlua run"

/* Never 0. */
int64_t fl_selection_hash(const fl_finalizer *finalizer);

/* The record of the deselection that has made the key's cleanup due, or a zeroed one. A deletion
 * takes the place of a deselection that has not begun. */
fl_selection fl_deselection_of(const fl_finalizer *finalizer, const fl_json *object);

/* In milliseconds: the time after which a person must resume the key, since the object may have
 * fallen out by an edit of the script. 0 if it waits for no resume. */
int64_t fl_awaits_resume(const fl_finalizer *finalizer, const fl_json *object);

/* A record of a release says why an object has none of the engine's keys, and so that no mover has
 * stripped it. This tells whether the object has another of them, so that the record must go. */
bool fl_selection_is_spent(const fl_finalizer *finalizer, fl_keys keys, const fl_json *object);

/* Whether a key with on_deselect = "release" comes off with no cleanup. That holds too for an
 * object that has left the selection and was deleted before the key could come off. */
bool fl_is_let_go(const fl_finalizer *finalizer, const fl_json *object);

/* Whether the object waits for this cleanup, by its deletion or by its deselection. */
bool fl_cleanup_is_due(const fl_finalizer *finalizer, const fl_json *object);

/* Whether the key has to ask if it selects this live object, to keep its record true. */
bool fl_selection_matters(const fl_finalizer *finalizer, const fl_json *object);

typedef struct fl_selection_facts {
    bool is_selected;
    bool has_come_back; /* it was seen selected since its record was written */
    const char *own_namespace;
    fl_pause pause;
    double now; /* seconds since 1970 */
} fl_selection_facts;

/* Whether the record of a live object that has the key, or is getting it, must change, and to what.
 * FL_SELECTION_NONE removes it. */
bool fl_decide_selection(const fl_finalizer *finalizer, const fl_json *object,
                         const fl_selection_facts *facts, fl_selection *next);

#endif
