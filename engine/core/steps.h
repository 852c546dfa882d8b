/* The steps of one attempt: which of them run, and what has yet to be saved. A runner calls the
 * first group of functions, and whoever started the attempt carries out the writes.
 *
 * A step's end is not written at once. It goes with the next write: that of the next step's
 * beginning, the one before the attempt next waits for anything, or the one after the attempt. */
#ifndef FL_CORE_STEPS_H
#define FL_CORE_STEPS_H

#include "core/ports.h"
#include "core/records/journal.h"

typedef enum fl_step_outcome {
    FL_STEP_IS_DONE,
    FL_STEP_IS_REPLAYED,
    FL_STEP_WAITS,
    FL_STEP_HAS_FAILED,
    FL_STEP_IS_BROKEN,
    FL_STEP_OUTCOME_COUNT
} fl_step_outcome;

/* "done", "replayed", "waiting", "failed" and "broken"; a NULL ends it. */
extern const char *const FL_STEP_OUTCOMES[];

/* What lasts from one attempt to the next, to notice that somebody takes steps out of the journal.
 */
typedef struct fl_steps_history {
    uint16_t entries; /* that the journal had when it was last read or saved */
    uint8_t resets;   /* times that it had fewer than before */
    bool is_news;     /* the last of those has not been acted on */
} fl_steps_history;

/* Which name of its object an attempt has read, where the id is not the UID. A later one counts for
 * more. */
typedef enum fl_went_by { FL_BY_NEITHER, FL_BY_UID, FL_BY_ID } fl_went_by;

/* Zero it and set the first group of fields. It costs nothing until a step begins. */
typedef struct fl_steps {
    fl_clock *clock;
    const fl_json *object, *names; /* the attempt's, which last as long as it does */
    uint64_t *counts;              /* by fl_step_outcome; may be NULL */
    fl_steps_history *history;

    /* Called from the loop. It saves what fl_steps_plan gives and calls fl_steps_saved, or else it
     * cancels the attempt. */
    void (*write)(struct fl_steps *steps);

    /* Optional: whether a hold forbids a step to start. `write` is then called for that step, and
     * must cancel the attempt. */
    bool (*is_held)(const struct fl_steps *steps);
    bool may_have_run; /* every step may have, whatever the journal says */

    /* Hashes of what runs, which the runner sets: its text, and that without comments and layout.
     */
    uint64_t script, code;

    /* Of the attempt so far. The runner sets them before a step succeeds. */
    fl_went_by went_by;
    bool saw_404;

    fl_json *journal; /* as last read or saved, with the entries that are not saved yet */
    size_t size;      /* of that, by fl_journal_size */

    /* The journal's text as last read or saved, and as it will be after the write under way. As
     * long as the object has the first, no write needs to read the journal again. */
    char *saved, *planned;
    fl_json *reread;    /* the second as a tree, if the journal did have to be read again */
    fl_json *ended;     /* entries that are not saved yet */
    fl_json *beginning; /* the same, of the step that waits to run */
    fl_json *used;      /* a map with the names that this attempt has used */
    const char *running;
    bool lacks_key;   /* the stored journal does not have the key's present name */
    bool was_refused; /* `is_held` has said no to that one */
    fl_call call;
    fl_timer timer;
    fl_handler waiter;
} fl_steps;

/* For the runner */

typedef struct fl_step {
    /* With DONE or BROKEN it must not run. Else it may, once nothing is unsaved. */
    fl_step_state state;
    const fl_json *value;
    const char *why;
    bool is_repeated;
    fl_went_by went_by;    /* by the time that it was done */
    bool saw_404;          /* the same */
    bool is_of_other_code; /* known if it is broken, or went by the UID */
    char id[sizeof "01234567-89ab-4def-8123-456789abcdef"];
} fl_step;

/* FINLUA_ERR_SCRIPT is the script's fault, and any other error the journal's. */
bool fl_step_begin(fl_steps *steps, const char *name, fl_step *step, fl_error *err);

/* Ends the running step as done, and takes the value over. After FINLUA_ERR_SCRIPT the step still
 * runs, and must be ended as broken. */
bool fl_step_succeed(fl_steps *steps, fl_json *value, const fl_log *log, fl_error *err);
bool fl_step_break(fl_steps *steps, const char *why, fl_error *err);

/* Ends it so that it runs again: it waits, or has failed. */
void fl_step_leave(fl_steps *steps, fl_step_outcome outcome);

/* `steps` may be NULL. */
bool fl_steps_are_unsaved(const fl_steps *steps);

/* The handler's `done` fires once all is saved. If that cannot be, the attempt is cancelled. */
fl_call *fl_steps_save(fl_steps *steps, fl_handler handler);

/* For whoever writes */

/* The merge patch that saves the steps on the object as it is now: {} for none, NULL on error.
 * `*is_stale` says that somebody else has changed the journal. The ends of steps are then saved
 * where they still fit, a beginning is not, and the attempt must not go on. */
fl_json *fl_steps_plan(fl_steps *steps, const fl_json *object, bool *is_stale, fl_error *err);

/* Whether the object has the journal as it was last planned. */
bool fl_steps_are_on(const fl_steps *steps, const fl_json *object);

void fl_steps_saved(fl_steps *steps);

/* The attempt is over. Only the ends that are not saved yet are kept. */
void fl_steps_stop(fl_steps *steps);

void fl_steps_free(fl_steps *steps);

#endif
