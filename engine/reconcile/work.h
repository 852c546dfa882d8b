/* The structures that the parts of the reconciler share.
 *
 *   reconciler.c  gives each key a slot
 *   watch/        binds each key's resources to sources, and turns their events into tasks
 *   home/         follows the tombstones and adoptions in the engine's home
 *   protect/      finds the objects that a cleanup needs, which get a key of their own
 *   task/         the queue, and the two tasks: adding keys, and the cleanup of one subject
 *   holds/        keeps cleanups from starting under a hold, and keys from being added under a stop
 *   report/       tells the log, the metrics, the object, the audit and the reconciler's owner
 */
#ifndef FL_RECONCILE_WORK_H
#define FL_RECONCILE_WORK_H

#include "base/map.h"
#include "client/reflector.h"
#include "core/policy.h"
#include "reconcile/reconciler.h"
#include "reconcile/report/counts.h"
#include "reconcile/task/pace.h"
#include "reconcile/task/queue.h"

enum { FL_RECENT_RELEASES = 1024 };

struct fl_reconciler {
    fl_reconciler_options options;
    fl_link slots, sources;
    fl_link events;              /* Events on their way */
    fl_queue queue, annotations; /* of tasks, and of writes of annotations */
    fl_lane annotation_lane;
    fl_queue jobs; /* see task/job.h */
    fl_lane job_lane;
    size_t event_count, annotator_count;
    fl_link calls;      /* of a host; see task/call.h */
    fl_map first_calls; /* the earliest of those about each object */
    fl_timer refit;     /* brings the sources in line with the bindings, and frees unused slots */
    size_t busy;        /* tasks that are running, or will run with no further event */
    size_t snapshot_bytes;
    struct fl_pause_lease *pause_lease; /* NULL without a `home` */
    struct fl_rivals *rivals;           /* NULL without that, or a `name` */
    uint64_t rival_changes;
    struct fl_home *home;          /* NULL without a `records_home` */
    const fl_adoptions *adoptions; /* the home's, or NULL */
    unsigned replays;              /* under way; see watch/missed.c */
    fl_json *stops;                /* may be NULL */
    fl_timer stop_timer;

    /* Hashes of a name and a UID, for keys that this engine has set out to release. See report.h.
     */
    uint32_t releases[FL_RECENT_RELEASES];
    fl_complaint complaint;
};

/* Tasks of one type, at most one for each object. */
typedef struct fl_tasks {
    fl_map by_id;
    const struct fl_task_type *type;
    const struct fl_subject_type *subject; /* NULL for tasks that add keys */
    fl_reconciler *reconciler;
    struct fl_slot *slot; /* NULL for tasks that add the keys of all slots */
    fl_lane *lane;
    size_t busy; /* its part of the reconciler's */
} fl_tasks;

/* Where the object of a cleanup comes from. */
typedef enum fl_origin {
    FL_STORED,
    FL_HOSTED,
    FL_SWEPT,
    FL_TOMBSTONED,
    FL_LATE,
    FL_ORIGIN_COUNT
} fl_origin;

enum { FL_ORPHANS_REMEMBERED = 1024 };

/* One key. A reload gives it a new finalizer and keeps its tasks, so that two versions never run on
 * one object at once. It is freed once it has neither. */
typedef struct fl_slot {
    fl_link link;
    fl_reconciler *reconciler;
    char *key;
    fl_finalizer *finalizer; /* NULL once the key has no owner */
    fl_link bindings;

    /* The resources of earlier versions, kept to warn of those that the new one gives up. */
    fl_json *former;
    fl_tasks cleanups[FL_ORIGIN_COUNT];
    fl_lane lane;       /* which they all share */
    fl_lane quick_lane; /* for those that make no attempt, and so wait for no `rate` */
    struct fl_protection *protection; /* while its `protects` is served */
    fl_pace pace;
    fl_call *review; /* the access review for `uses` */
    bool is_derived; /* as its last finalizer was */

    /* Lists of namespaces, where "" stands for objects that have none. Either may be NULL. */
    fl_json *stopped; /* the key is not added there; see stops.h */
    fl_json *yielded; /* another engine has the key there, so this one does nothing; see rivals.h */

    /* By "NAMESPACE/NAME" of each other engine, whether that engine goes first. May be NULL. */
    fl_json *rivals;

    /* Hashes of the orphan deletions last released to a host, whose save may fail; see hosted.c. */
    uint64_t released_orphans[FL_ORPHANS_REMEMBERED];
    size_t released_orphan_count;

    fl_map selected; /* for watch/strays.c */

    /* For watch/copies.c */
    fl_map copies;
    fl_link untold_copies;
    fl_timer copy_timer;

    fl_meter *meter;
    fl_timer hold_timer;  /* has holds.c look at all of its tasks */
    int64_t pause_at;     /* of the last pause or resume that the log has told of */
    bool has_seen_pause;  /* on an object, and has yet to compare that with the Lease */
    int64_t resume_after; /* the latest that an object waits for, until that too is compared */
    int64_t selection;    /* as fl_selection_hash gave it at the last reload */
    int64_t edit_seen_at; /* when an object was first seen to wait for one, under this selection */
    fl_counts counts;
    fl_complaint complaint;
} fl_slot;

/* One resource, watched for all the keys bound to it. */
typedef struct fl_source {
    fl_link link;
    fl_reconciler *reconciler;
    const fl_kind *kind;
    fl_link bindings;
    fl_tasks additions;
    fl_lane lane;       /* for adding keys */
    fl_tasks stampings; /* of objects that have their keys, and lack only their id */
    fl_lane stamping_lane;
    fl_map unkeyed; /* these three are for missed.c */
    fl_link unkeyed_order, replays;
    struct fl_recent_add *recent; /* see fights.h; NULL until a key has been added */
    fl_reflector *reflectors;     /* one for each namespace; NULL while no key is bound */
    size_t reflector_count;
    char *settled_by;  /* for the reflectors' requests; may be NULL */
    bool whole;        /* `when` or `protects` needs whole objects */
    fl_link handovers; /* see handover.h */
    bool is_handed_over;
    bool must_list; /* what is selected has changed */
    bool lost;      /* the server no longer has the resource */
    bool announced; /* the log has said "watching" since the last failure */
    fl_complaint complaint, adding_complaint, id_complaint, fight_complaint, doubt;
} fl_source;

/* One of a key's resource names. */
typedef struct fl_binding {
    fl_link in_slot, in_source;
    fl_slot *slot;
    fl_source *source;  /* NULL until the name is found, and if it repeats another */
    fl_tasks additions; /* of a protecting key, which goes on objects by their names */
    fl_call *call, *review;
    fl_timer timer;

    /* The namespaces in which the engine lacks rights, with "" for all. NULL until that is known.
     */
    fl_json *denied;

    unsigned failures;
    bool repeats; /* another name has the same resource */
    bool asked;   /* the store has answered about it at least once */
    bool unknown; /* the store has said that it has no such resource */
    fl_complaint complaint;
    char name[];
} fl_binding;

/* Seconds since 1970 by the store's clock, which deletion timestamps go by. */
static inline double fl_reconciler_now(const fl_reconciler *reconciler)
{
    return fl_store_now(reconciler->options.store, reconciler->options.clock);
}

static inline bool fl_reconciler_watches(const fl_reconciler *reconciler)
{
    return reconciler->options.duty == FL_WATCHES || reconciler->options.duty == FL_REHEARSES;
}

/* The slot that serves under this key or alias, or NULL. */
static inline fl_slot *fl_slot_find(const fl_reconciler *reconciler, const char *name)
{
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots)
        if (slot->finalizer && fl_json_has_string(slot->finalizer->names, name))
            return slot;
    return NULL;
}

/* That slot's finalizer, for fl_keys. */
static inline const fl_finalizer *fl_reconciler_find(const void *reconciler, const char *name)
{
    const fl_slot *slot = fl_slot_find(reconciler, name);

    return slot ? slot->finalizer : NULL;
}

#define FL_EVERY_NAMESPACE "*"

static inline bool fl_namespaces_have(const fl_json *namespaces, const char *namespace)
{
    return fl_json_first(namespaces) && (fl_json_has_string(namespaces, FL_EVERY_NAMESPACE) ||
                                         fl_json_has_string(namespaces, namespace));
}

static inline bool fl_slot_yields(const fl_slot *slot, const char *namespace)
{
    return fl_namespaces_have(slot->yielded, namespace);
}

static inline bool fl_slot_adds(const fl_slot *slot, const char *namespace)
{
    return !fl_namespaces_have(slot->stopped, namespace) && !fl_slot_yields(slot, namespace);
}

/* `visit` may end the task that it is given. */
static inline void fl_slot_each_task(fl_slot *slot, void (*visit)(fl_map_node *node, void *context),
                                     void *context)
{
    for (fl_origin origin = 0; origin < FL_ORIGIN_COUNT; origin++)
        fl_map_each(&slot->cleanups[origin].by_id, visit, context);
}

/* What the policy needs to know about one of the reconciler's keys. */
static inline fl_facts fl_facts_for(const fl_reconciler *reconciler, const fl_finalizer *finalizer)
{
    const fl_reconciler_options *options = &reconciler->options;

    return (fl_facts){.keys = {fl_reconciler_find, reconciler},
                      .own_namespace = options->own_namespace,
                      .pause = fl_pause_of(&options->brakes->pauses, finalizer->names),
                      .adoptions = reconciler->adoptions,
                      .now = fl_reconciler_now(reconciler),
                      .slack = options->store && options->store->is_remote};
}

/* Seconds until the key's `rate` has room for one more attempt. */
static inline double fl_slot_wait_for_rate(const fl_slot *slot)
{
    return fl_window_wait(&slot->meter->attempts, slot->lane.rate, 0,
                          fl_clock_now(slot->reconciler->options.clock));
}

/* The hash is a stored format: shards of different releases run side by side. */
static inline bool fl_is_in_shard(const fl_reconciler_options *options, const char *uid)
{
    return options->shard_count < 2 ||
           (fl_hash(uid) >> 32) % options->shard_count == options->shard;
}

static inline void fl_refit_later(fl_reconciler *reconciler, double delay)
{
    fl_timer_start(reconciler->options.clock, &reconciler->refit, delay, reconciler->refit.fire);
}

static inline void fl_slot_list_again(const fl_slot *slot, double delay)
{
    fl_list_each_of (fl_binding, in_slot, binding, &slot->bindings)
        if (binding->source)
            binding->source->must_list = true;
    fl_refit_later(slot->reconciler, delay);
}

#endif
