/* The record that a key with `on_deselect` keeps on a live object:
 * {v, uid, state, selection, round, atMs, resumeAfterMs}. docs/formats.md describes it.
 *
 * It is to a deselection what the deletion timestamp is to a deletion. Each object has its own, so
 * it tells an object that has changed from a selection that has, across restarts and shards. */
#ifndef FL_CORE_RECORDS_SELECTION_H
#define FL_CORE_RECORDS_SELECTION_H

#include "core/records.h"

typedef enum fl_selection_state {
    FL_SELECTION_NONE,
    FL_SELECTION_SELECTED,
    FL_SELECTION_DESELECTED,
    FL_SELECTION_BEGUN,    /* an attempt may have started, so the cleanup must be finished */
    FL_SELECTION_RELEASED, /* the engine has taken the key off */
    FL_SELECTION_LATER     /* a later finlua wrote it, so it is left alone */
} fl_selection_state;

/* Hashes are cut to this, so that any reader of JSON keeps them exactly. */
#define FL_SELECTION_MASK ((UINT64_C(1) << 48) - 1)

typedef struct fl_selection {
    fl_selection_state state;
    int64_t hash;  /* of the selection that judged the object */
    int64_t round; /* tells this deselection from the object's others; 0 while it is selected */
    int64_t at_ms; /* when the engine first saw it deselected */

    /* If it may have fallen out by an edit of the script, it waits for a resume after this time. */
    int64_t resume_after_ms;
} fl_selection;

/* It allocates nothing, so a record is never missed for want of memory. */
fl_selection fl_selection_read(const fl_json *object, const fl_json *names);

/* Adds the record to a merge patch for the object. False when out of memory. */
bool fl_selection_write(fl_json *patch, const fl_json *object, const char *key,
                        fl_selection record);

/* Whether the object has any key's record. */
bool fl_selection_is_on(const fl_json *object);

#endif
