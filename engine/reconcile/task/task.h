/* One object's need for one key's cleanup, or for the keys that it lacks.
 *
 * A task has one phase, which says what it does next, and while it is not running one reason why.
 * fl_task_advance moves the phase, fl_task_rest stops it for a while, and fl_task_end is the only
 * way out. docs/architecture.md has the diagram. */
#ifndef FL_RECONCILE_TASK_TASK_H
#define FL_RECONCILE_TASK_TASK_H

#include "client/release.h"
#include "core/changes.h"
#include "core/steps.h"
#include "object/meta.h"
#include "reconcile/work.h"

typedef enum fl_phase {
    FL_PHASE_ADD,
    FL_PHASE_READ,
    FL_PHASE_HISTORY, /* the object's earlier states are read */
    FL_PHASE_BEGIN,   /* a live object's record is marked as begun */
    FL_PHASE_ATTEMPT,
    FL_PHASE_CHECKPOINT, /* the journal of steps is written, during the attempt or after it */
    FL_PHASE_SAVE,       /* the attempt's changes are */
    FL_PHASE_TOMBSTONE,  /* the object is saved as one, in place of an attempt */
    FL_PHASE_RELEASE,
    FL_PHASE_DONE /* kept until the watch shows that too, so that a late event starts nothing */
} fl_phase;

/* Why a task is not running. */
typedef enum fl_rest {
    FL_REST_NONE,
    FL_REST_TURN,       /* it is due, and its lane is full */
    FL_REST_BACKOFF,    /* after a failure */
    FL_REST_WAIT,       /* the script asked for it */
    FL_REST_OTHER_TASK, /* a task of another origin is at work on the same object and key */
    FL_REST_AFTER,      /* until the key that goes first is gone */
    FL_REST_HOLD,       /* under its `hold` */
    FL_REST_HOST,       /* until the host hands the object over again */
    FL_REST_SPENT       /* it is done, or has had `most_runs` */
} fl_rest;

/* What has changed since a task's last run began. The next run then need not wait. */
typedef enum fl_news {
    FL_NEWS_NONE,
    FL_NEWS_OBJECT, /* or somebody has asked for a retry */
    FL_NEWS_SCRIPT
} fl_news;

/* How the object's annotation stands. */
typedef enum fl_note_state {
    FL_NOTE_CURRENT,
    FL_NOTE_OWED,     /* its write found no room in the queue */
    FL_NOTE_SAYS_RATE /* it says that the task waits for its turn under the key's rate */
} fl_note_state;

/* Whether the key may go, and why. */
typedef enum fl_verdict {
    FL_KEY_STAYS,
    FL_SUCCEEDED, /* or the data is retained */
    FL_GIVEN_UP,
    FL_SOFT_DELETED,
    FL_FORFEITED
} fl_verdict;

/* An attempt's result, from when the attempt starts until nothing is left to do about it. A refused
 * write is tried again from here, so it never repeats a cleanup. */
typedef struct fl_pending {
    fl_json *names; /* the key and aliases of the version that made the attempt */
    struct fl_task *task;
    fl_steps steps;
    fl_phase after_checkpoint;
    fl_changes changes;
    fl_result result; /* its message is `message`, or a constant */
    char *message;
    fl_verdict verdict;
    uint64_t judged_version; /* of a deselected object whose key goes with no attempt; else 0 */
} fl_pending;

/* What a task needs only while it runs. */
typedef struct fl_run {
    struct fl_task *task;
    fl_editor editor;
    fl_buf label;
    fl_json *keys; /* being added or released */

    /* Adding */
    bool must_ask_again; /* a `when` could not be asked just now */
    bool writes_id;      /* the write under way does */
    bool had_record;     /* of selection, before that write */
    bool spares_id;      /* that was refused, so the keys go without it */

    /* Cleaning up */
    fl_finalizer *finalizer; /* the version that the run began with */
    fl_call *attempt;
    fl_json *object; /* the attempt's own, as it was given */
    char *id;        /* the attempt's */
    double attempted_at;
    fl_call *call;                                     /* a request that is not the editor's */
    fl_timer timer;                                    /* for soft_delete.c and siblings.c */
    void (*on_looked)(struct fl_run *run, bool lives); /* for namesake.c */
    int64_t asked_version;                             /* for history.c */
    uint64_t judged_version;                           /* for selection.c */
    bool is_rerouted; /* the status goes the other way than discovery says; see save.c */
    bool is_stale;    /* somebody else has changed the journal; see checkpoint.c */
    bool updated, status_updated;
    fl_json *heirs; /* the key's names by now, if a reload has changed them */
    fl_release release;

    /* For siblings.c. The timer of a run that follows another fires when that run ends. */
    fl_link followers, following;
    fl_edited_fn on_read;
    void (*again)(struct fl_run *run);
    fl_json *newer; /* the object as a sibling has seen it */
    bool is_newer_whole;
    bool has_shared_read; /* `newer` is whole, and takes the place of the first read */
    bool is_outdated;     /* an event has come since the run began; also for selection.c */
    bool has_waited;      /* for as long as it will */
} fl_run;

typedef struct fl_task fl_task;

/* Adding keys, or cleaning up. */
typedef struct fl_task_type {
    fl_phase first;

    /* Each starts the work of its phase, which ends by advancing, resting or ending the task. */
    void (*phases[FL_PHASE_DONE + 1])(fl_run *run);

    /* A run is about to start. */
    void (*prepare)(fl_run *run);

    /* The rest are optional. A run has ended. */
    void (*after_run)(fl_task *task);

    /* A script was reloaded: the phase to go on from. */
    fl_phase (*reconsider)(fl_task *task);

    /* The task is ending. Says how, and gives the ending that has been told. */
    fl_ending (*report)(fl_task *task, fl_ending ending);

    /* The task has ended, and is about to be freed. */
    void (*close)(fl_task *task);
} fl_task_type;

/* Why a cleanup keeps its key for now. */
typedef struct fl_note {
    fl_rest rest;
    fl_hold hold;
    double delay; /* until the next try; negative if only some event brings that */
    const char *headline, *why;
    const fl_json *object; /* may be NULL */
    fl_cause cause;        /* unless it is under a hold */
} fl_note;

static inline finlua_outcome fl_note_outcome(const fl_note *note)
{
    return note->rest == FL_REST_BACKOFF ? FINLUA_FAILED : FINLUA_WAITING;
}

/* What a cleanup works on, its subject: an object in a store, a host's object, a sweep's entry, a
 * tombstone, or the last state of an object that never had the key. These methods are all that
 * differs between them. */
typedef struct fl_subject_type {
    fl_due due;
    bool is_watched;  /* a watch shows the object, so the engine sees its key come off */
    bool is_gone;     /* no store has the object, so a script's changes to it are dropped */
    bool is_imagined; /* nobody has deleted the object, so its ending is only foretold */
    bool keeps_tombstones;

    /* Optional: the tombstone cannot be saved. True if the task goes on in another way. */
    bool (*do_without_tombstone)(fl_run *run, const fl_error *err);

    /* Optional: points an editor of the task's object at where that is kept. */
    void (*locate)(const fl_task *task, fl_editor *editor);

    /* Each works on the run's editor, whose `seen` is the object when `done` is called. */
    void (*read)(fl_run *run, fl_edited_fn done);
    void (*save_journal)(fl_run *run, fl_plan_fn plan, fl_edited_fn done);

    /* Optional: an attempt is about to start on `run->object`. False when out of memory. */
    bool (*begin_attempt)(fl_run *run);

    /* Saves the pending changes, and then calls fl_run_conclude. */
    void (*save_changes)(fl_run *run);

    /* Takes the key off, and ends the task. */
    void (*release)(fl_run *run);

    /* The key stays. Tells why, and may change the rest and the delay that the task then takes. */
    void (*keep)(fl_task *task, fl_note *note);

    /* Tells how the task has ended. */
    void (*end)(fl_task *task, fl_ending ending, const char *message);

    /* Optional: the task is about to be freed. */
    void (*close)(fl_task *task);
} fl_subject_type;

struct fl_task {
    fl_map_node node; /* its key is the UID or, for an object with none, its label */
    fl_ticket ticket;
    fl_tasks *group;
    union { /* by its origin */
        fl_source *source;
        struct fl_hosted *hosted;
        struct fl_swept *swept;
        struct fl_tombstoned *tombstoned;
        struct fl_late_object *late;
    };
    const fl_kind *kind; /* NULL while it waits for the host */
    const char *namespace, *name;
    fl_run *run;         /* NULL while it rests */
    fl_pending *pending; /* may be NULL */
    char *snapshot;      /* JSON from an event or a sibling, which spares the first run a read */
    double snapshot_at;
    int64_t version; /* of its object in the last event, as fl_meta_version gives it */
    fl_standing standing;
    int64_t round;          /* of the one deselection that it is for; 0 for a deletion */
    struct fl_trail *trail; /* for audit.c */

    /* For annotation.c */
    struct fl_annotator *annotator; /* while its annotation is being written */
    double annotated_at;
    uint32_t annotated, posted; /* hashes of the last annotation and Event */
    unsigned notes;             /* different Events so far */
    fl_note_state note_state;

    fl_steps_history history;
    union {
        uint32_t held_as; /* of a cleanup: a hash of the key or alias that its object last had */
        uint32_t
            came_back; /* of adding keys: as fl_slot_came_back gives it, until that is on record */
    };
    uint32_t retry; /* a hash of the last request of `finlua retry` */
    unsigned attempts, failures, runs;
    fl_phase phase;
    fl_rest rest;
    fl_hold hold;   /* with FL_REST_HOLD */
    fl_cause cause; /* of its last failure */
    fl_news news;

    /* Once it is done, how it has ended. Before, the ending that it takes when this run is over. */
    fl_ending ending;
    bool has_uid;
    bool is_snapshot_whole; /* it is from a sibling, and not from an event; see siblings.h */
    bool is_stripped;       /* its live object has an id and no finalizer; see fights.h */
    bool was_seen; /* a list or an event has shown its object, since the latest list began */
    char text[];
};

static inline const fl_reconciler_options *fl_task_options(const fl_task *task)
{
    return &task->group->reconciler->options;
}

static inline fl_slot *fl_task_slot(const fl_task *task)
{
    return task->group->slot;
}

/* "" if its object has none. */
static inline const char *fl_task_uid(const fl_task *task)
{
    return task->has_uid ? task->node.key : "";
}

/* Never 0. */
static inline uint64_t fl_version_hash(const fl_json *object)
{
    return fl_hash(fl_meta_string(object, FL_META_resource_version)) << 1 | 1;
}

/* How a cleanup ends once its key is off. */
static inline fl_ending fl_ending_of(fl_verdict verdict)
{
    static const fl_ending endings[] = {FL_END_KEY_GONE, FL_END_RELEASED, FL_END_ABANDONED,
                                        FL_END_SOFT_DELETED, FL_END_FORFEITED};

    return endings[verdict];
}

/* How a cleanup ends whose object no longer asks for it. Nothing is lost where the object still has
 * its key, and a reload has dropped that alias. */
static inline fl_ending fl_ending_of_needless(const fl_task *task, const fl_json *object)
{
    const fl_pending *pending = task->pending;

    if (task->round && pending && pending->verdict && !pending->judged_version)
        return FL_END_KEY_GONE; /* the key may have been added afresh */
    if (!task->round && !fl_meta_is_deleting(object))
        return FL_END_REVIVED;
    fl_json_each (name, fl_meta_get(object, FL_META_finalizers))
        if ((uint32_t)fl_hash(fl_json_string(name)) == task->held_as)
            return task->round ? FL_END_REVIVED : FL_END_DISMISSED;
    return FL_END_KEY_GONE;
}

fl_task *fl_task_find(const fl_tasks *group, const char *id);

/* The object's task, which is made and due now if there was none. `uid` may be "". NULL when out of
 * memory. */
fl_task *fl_task_for(fl_tasks *group, const fl_kind *kind, const char *namespace, const char *name,
                     const char *uid);
fl_task *fl_task_for_object(fl_tasks *group, const fl_kind *kind, const fl_json *object);

/* Discards them all. */
void fl_tasks_clear(fl_tasks *group);

/* For the queue. */
void fl_task_start(fl_ticket *ticket);

/* Sets the phase. If the task is running, the work of that phase starts. */
void fl_task_advance(fl_task *task, fl_phase phase);

/* Ends its run, if any. It goes on from `phase` after `delay`, or if that is negative when it is
 * woken. This may end the task, which is then freed. */
void fl_task_rest(fl_task *task, fl_rest why, double delay, fl_phase phase);
void fl_task_rest_under(fl_task *task, fl_rest why, fl_hold hold, double delay, fl_phase phase);

/* Whether it would run again after a rest. */
bool fl_task_has_future(const fl_task *task);

/* Makes a resting task due now. */
void fl_task_wake(fl_task *task);

/* Puts a cleanup into the slot's lane for what it needs, and says whether that is another. It must
 * then be woken, or be given a rest. */
bool fl_task_change_lane(fl_task *task, fl_need need);

/* Cuts its backoff or wait short, or has it run again as soon as the current run ends. */
void fl_task_hurry(fl_task *task, fl_news news);

/* The one exit. It reports the ending, and then frees the task or, if a watch has yet to show
 * that ending, keeps it as FL_PHASE_DONE. */
void fl_task_end(fl_task *task, fl_ending ending);

/* The watch has shown an ending. The task ends now, unless a write of the keys is under way: its
 * reply may say more, so the task ends when that comes. */
void fl_task_cancel(fl_task *task, fl_ending ending);

/* The task ends as FL_END_DISMISSED, once a run that is under way has finished. */
void fl_task_dismiss(fl_task *task);

/* Ends and frees it now, whatever it is doing. */
void fl_task_discard(fl_task *task, fl_ending ending);

/* Starts a task that is done afresh. */
void fl_task_reopen(fl_task *task);

/* Keeps the object for the next run, if there is room. NULL forgets it. */
void fl_task_remember(fl_task *task, const fl_json *object);
void fl_task_remember_whole(fl_task *task, const fl_json *object);

/* Whole objects get half of the room, since those of a slow key lie there unused. */
bool fl_task_has_room_for_whole(const fl_task *task);

void fl_task_forget_pending(fl_task *task);

/* An editor of its object, which has seen nothing yet. */
fl_editor fl_task_editor(const fl_task *task);

/* Such as "Service default/web". */
void fl_task_label(fl_buf *out, const fl_task *task);

/* An object with only the kind, namespace, name and UID of the task's. NULL when out of memory. */
fl_json *fl_task_identity(const fl_task *task);

#endif
