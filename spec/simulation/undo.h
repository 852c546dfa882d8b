/* A run in which objects are soft-deleted, deleted before they have the key, copied and restored.
 *
 *   undo.c        engines, their crashes, users, and time
 *   restorer.c    finlua restore, one write at a time, and its kills
 *   undo_judge.c  what may be cleaned up, and what must be in the end
 */
#ifndef FL_SPEC_UNDO_H
#define FL_SPEC_UNDO_H

#include "core/records/home.h"
#include "simulation.h"

#define HOME "home"

/* One UID, which is its index. */
typedef struct fate {
    unsigned name, id;
    unsigned owner;     /* of the id that is this UID: itself, or whoever has adopted that id */
    unsigned successor; /* made by the last restore, or 0 */
    bool exists, has_key, had_key, has_tombstone, had_tombstone, is_retained;
    bool was_tried, was_cleaned;
    bool is_saved_again; /* a second engine saw the deletion only after the late cleanup of the
                            first */
    bool may_be_lost;
    double born_at, deleted_at; /* the latter is 0 while it lives */
} fate;

typedef struct undoing {
    world *world;
    const fl_kind *kind;
    fate fates[LIVES]; /* from 1 */
    unsigned born, period;
    bool has_guard, has_faults, is_metadata_only;

    fl_timer restorer;
    fl_json *chosen; /* the tombstone that the restorer works on, as it was read; or NULL */
    unsigned next_write;
} undoing;

/* undo.c */

/* A person's request. Takes the body over. NULL if it is refused. */
fl_json *undo_ask(undoing *u, fl_verb verb, const fl_kind *kind, const char *name, fl_json *body);

/* Creates an object with that id, or with 0 its own. Gives its UID, or 0. */
unsigned undo_create(undoing *u, unsigned name, unsigned id);
void undo_strip(undoing *u, unsigned uid);

/* restorer.c */

/* Unless a run is under way, starts one on the tombstone of that UID. */
void restorer_start(undoing *u, unsigned uid);
void restorer_kill(undoing *u);

/* NULL if the UID has none. */
fl_json *restorer_read(undoing *u, unsigned uid);
bool restorer_has_marked(const fl_json *tombstone);

/* undo_judge.c */

void undo_judge_write(void *undoing, fl_event_type type, const fl_json *old, const fl_json *object);
void undo_judge_attempt(undoing *u, const fl_json *object, const char *id);

/* What still has to happen, or NULL. */
const char *undo_judge_unsettled(const undoing *u);

#endif
