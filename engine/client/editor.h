/* Reads and guarded writes of one object, pinned to its UID. Every write the engine makes goes
 * through here, so none can land on a namesake or undo what somebody else wrote.
 *
 * A write is planned from the last state seen, and fails if that was stale; it is then planned
 * again from a fresh read. The first tries are guarded by the resource version. On an object that
 * others keep writing, later ones are guarded by the fields they touch.
 */
#ifndef FL_CLIENT_EDITOR_H
#define FL_CLIENT_EDITOR_H

#include "core/ports.h"

typedef enum fl_edit {
    FL_EDIT_READ,    /* `seen` is current, and no write was needed or asked for */
    FL_EDIT_WRITTEN, /* `seen` is the reply */
    FL_EDIT_GONE,    /* no object has this UID any more, and `seen` is NULL */
    FL_EDIT_FAILED
} fl_edit;

typedef struct fl_editor fl_editor;

/* The merge patch that `editor->seen` needs: {} for none, NULL on error. */
typedef fl_json *(*fl_plan_fn)(fl_editor *editor, fl_error *err);

/* `err` comes with FL_EDIT_FAILED. It may be called before the starting function returns, as the
 * last thing that does. */
typedef void (*fl_edited_fn)(fl_editor *editor, fl_edit result, const fl_error *err);

/* Zero it and set the first group of fields; the strings must outlive it. */
struct fl_editor {
    fl_store *store;
    const fl_kind *kind;
    const char *namespace, *name;
    const char *uid; /* NULL takes whichever object has the name; a write still goes by its UID */
    fl_json *seen;   /* owned; NULL makes a write read first */
    bool seen_whole; /* not metadata alone */
    bool is_lent;    /* `seen` has another owner, and is only forgotten when it is replaced */
    fl_detail reply; /* how much of a write's reply is needed */
    fl_priority priority;
    bool in_tombstone; /* the kind and the names are a tombstone's, and `seen` is its view */
    bool pins_version; /* the plan goes by more than the fields that it touches */
    void *context;     /* for the plan and `done` */
    void (*queued)(void *editor, bool is_queued); /* as in fl_handler */

    fl_call *call;
    bool whole;
    const char *subresource;
    fl_plan_fn plan;
    fl_edited_fn done;
    unsigned tries;
    fl_error *refusal; /* of the last write; kept until a read shows whether `seen` was stale */
};

void fl_editor_read(fl_editor *editor, bool whole, fl_edited_fn done);

/* `whole` says that the plan needs more than metadata. */
void fl_editor_write(fl_editor *editor, bool whole, const char *subresource, fl_plan_fn plan,
                     fl_edited_fn done);

/* Takes over a state that the caller has learnt of elsewhere. */
void fl_editor_see(fl_editor *editor, fl_json *object, bool is_whole);

/* Cancels what is under way. */
void fl_editor_close(fl_editor *editor);

/* {} */
fl_json *fl_plan_nothing(fl_error *err);

/* The patch that gives `seen` the finalizer list of `wanted`; {} if it has that. */
fl_json *fl_plan_finalizers(const fl_json *seen, const fl_json *wanted, fl_error *err);

#endif
