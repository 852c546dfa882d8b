/* What the parts of the reconciler share. Calls go one way:
 *
 *   reconciler.c  binds each key's resources to sources
 *   source.c      turns what a resource's watch shows into tasks
 *   adding.c, cleanup.c  run one task once
 *   permits.c     checks the engine's rights
 *   task.c        keeps the tasks
 *   progress.c    says on an object why it is held
 *   telling.c     reports outcomes and posts Events
 */
#ifndef FL_RECONCILE_WORK_H
#define FL_RECONCILE_WORK_H

#include "base/map.h"
#include "client/editor.h"
#include "client/events.h"
#include "client/reflector.h"
#include "core/changes.h"
#include "core/policy.h"
#include "reconcile/queue.h"
#include "reconcile/reconciler.h"
#include "reconcile/stats.h"

struct fl_reconciler {
    fl_reconciler_options with;
    fl_link slots, sources;
    fl_link events;              /* Events on their way */
    fl_queue queue, annotations; /* of tasks, and of what progress.c writes */
    fl_lane additions, annotation_lane;
    size_t event_count, annotator_count;
    fl_timer refit; /* brings the sources in line with the bindings */
    size_t busy;    /* tasks that are not at rest */
    size_t snapshot_bytes;
    fl_complaint complaint;
};

/* One key. It outlives its finalizers, so that two versions never run on one object at once. */
typedef struct fl_slot {
    fl_link link;
    fl_reconciler *reconciler;
    char *key;
    fl_finalizer *finalizer; /* NULL once the key has no owner */
    fl_link bindings;
    fl_json *former; /* resources of earlier versions, until the bindings show which remain */
    fl_lane lane;
    fl_map tasks;    /* by UID */
    fl_call *review; /* of what it uses */
    fl_counts counts;
    fl_complaint complaint;
} fl_slot;

/* One resource, watched for all the keys bound to it. */
typedef struct fl_source {
    fl_link link;
    fl_reconciler *reconciler;
    const fl_kind *kind;
    fl_link bindings;
    fl_map additions;         /* tasks by UID */
    fl_reflector *reflectors; /* one for each namespace; NULL while no key is bound */
    size_t reflector_count;
    bool whole;     /* a `when` needs whole objects */
    bool must_list; /* what is selected has changed */
    bool lost;      /* the server no longer has the resource */
    bool announced; /* since the last failure */
    bool broken;    /* a watch has failed, and none has opened since */
    fl_complaint complaint, adding_complaint;
} fl_source;

typedef enum fl_permit { FL_PERMIT_UNKNOWN, FL_PERMIT_GRANTED, FL_PERMIT_DENIED } fl_permit;

/* One of a key's resource names. */
typedef struct fl_binding {
    fl_link in_slot, in_source;
    fl_slot *slot;
    fl_source *source; /* NULL until the name is found, and if it repeats another */
    fl_call *call, *review;
    fl_timer timer;
    fl_permit permit;
    unsigned failures;
    bool repeats; /* another name has the same resource */
    bool asked;   /* the store has answered about it at least once */
    bool unknown; /* and has no such resource */
    fl_complaint complaint;
    char name[];
} fl_binding;

typedef enum fl_task_state {
    FL_TASK_BUSY,
    FL_TASK_BLOCKED,  /* by `after`, until an event shows that key gone */
    FL_TASK_FINISHED, /* kept until the watch shows it, so that a late event starts nothing */
    FL_TASK_PARKED    /* it has had `most_runs` */
} fl_task_state;

/* How an attempt ended, kept until its changes are saved. */
typedef struct fl_unsaved {
    fl_changes changes;
    finlua_outcome outcome;
    fl_cause cause;
    double wait;
    char message[];
} fl_unsaved;

/* A task while it runs. */
typedef struct fl_run {
    struct fl_task *task;
    fl_editor editor;
    fl_finalizer *finalizer; /* the version it began with; NULL when adding */
    fl_call *attempt;
    fl_json *given; /* to the attempt, or the keys being added */
    fl_buf label;
    bool status_by_subresource, rerouted;
    bool updated, status_updated;
    double attempted_at;
    bool releasing;
    bool drops_annotation, keeps_annotation; /* its release does, and must not */
    bool undecided;                          /* a `when` could not be asked */
} fl_run;

typedef struct fl_annotator fl_annotator;

/* One object's need for one key's cleanup, or (with no slot) for all the keys it lacks. */
typedef struct fl_task {
    fl_map_node node; /* its key is the UID */
    fl_ticket ticket;
    fl_source *source;
    fl_slot *slot;
    fl_run *run;
    fl_unsaved *unsaved;
    char *snapshot; /* JSON from the last event, which spares the first run a read */
    double snapshot_at;
    int64_t deleted_at;      /* seconds since 1970 */
    char *gave_up;           /* why the key is released although its cleanup has not succeeded */
    fl_annotator *annotator; /* while its annotation is being written */
    double annotated_at;
    uint32_t annotated, posted; /* hashes of the last annotation and Event */
    const char *namespace, *name;
    unsigned attempts, failures, runs, notes;
    fl_task_state state;
    bool listed;   /* seen since its source's list began */
    bool cleaned;  /* it has succeeded or been given up; only saving and releasing remain */
    bool unwanted; /* to be dropped when its run ends */
    bool again;    /* to run again at once when its run ends */
    bool stumbled; /* its last failure was a request of ours, and not the script */
    char text[];
} fl_task;

/* task.c */

fl_map *fl_tasks_of(fl_source *source, fl_slot *slot);
fl_task *fl_task_find(fl_source *source, fl_slot *slot, const fl_json *object);

/* Makes a task that is due now. */
fl_task *fl_task_new(fl_source *source, fl_slot *slot, const fl_json *object);

/* Cancels its run too. */
void fl_task_free(fl_task *task);

/* Keeps the object for the next run, if there is room. NULL forgets it. */
void fl_task_remember(fl_task *task, const fl_json *object);

void fl_task_forget_unsaved(fl_task *task);

/* An editor of its object, which has seen nothing yet. */
fl_editor fl_task_editor(const fl_task *task);

/* Opens `task->run`, whose editor has seen the snapshot if that is recent. */
bool fl_task_begin(fl_task *task);

/* Each ends the run. A task that is no longer wanted is freed. */
void fl_task_retry(fl_task *task, double delay);
void fl_task_finish(fl_task *task);

/* Whether fl_task_retry would let it run again. */
bool fl_task_has_future(const fl_task *task);

/* Forgets its backoff, or has it run again as soon as the current run ends. */
void fl_task_hurry(fl_task *task);

/* Holds it back while `after` names a key on the object, and lets it go when none is left. */
void fl_task_heed_after(fl_task *task, const fl_json *object);
const char *fl_task_blocker(const fl_task *task, const fl_json *object);

/* permits.c */

/* Sets the permit of a binding that has its source, and then has the sources refitted. */
void fl_rbac_check(fl_binding *binding);
void fl_rbac_check_later(fl_binding *binding);
void fl_rbac_check_uses(fl_slot *slot);

/* progress.c */

void fl_annotation_init(fl_reconciler *reconciler);

/* The annotation for a key; false if it can have none. */
enum { FL_ANNOTATION_NAME_SIZE = 336 };
bool fl_annotation_name(char name[FL_ANNOTATION_NAME_SIZE], const char *key);

/* The key stays, for `delay` seconds, or if that is negative until something else happens. `object`
 * may be NULL. */
void fl_annotation_note(fl_task *task, const fl_json *object, finlua_outcome outcome,
                        const char *why, double delay);
void fl_annotation_cancel(fl_task *task);

/* telling.c */

void fl_reconciler_report(const fl_reconciler *reconciler, const fl_report *report);

/* Posts an Event, which nothing waits for. */
void fl_reconciler_notify(fl_reconciler *reconciler, const fl_event *event);
void fl_reconciler_drop_events(fl_reconciler *reconciler);

/* adding.c */

/* Whether the object lacks the slot's key and is selected. `later` is set if `when` could not be
 * asked just now; its other failures are reported here. */
bool fl_slot_wants(fl_slot *slot, const fl_json *object, bool *later);
void fl_adding_start(fl_task *task);

/* cleanup.c */

void fl_cleanup_start(fl_task *task);

/* The object has gone, or lost the key. */
void fl_cleanup_cancel(fl_task *task, const char *why);

/* source.c */

fl_source *fl_source_for(fl_reconciler *reconciler, const fl_kind *kind);

/* Starts, restarts or stops its watches to fit its bindings. False when out of memory. */
bool fl_source_refit(fl_source *source);
bool fl_source_is_synced(const fl_source *source);
void fl_source_free(fl_source *source);

#endif
