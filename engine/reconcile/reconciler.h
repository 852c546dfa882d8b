/* Keeps a store's objects in line with a set of finalizers: adds keys to live objects, runs the
 * cleanups of deleted ones, and releases the keys. It holds nothing on settled objects. */
#ifndef FL_RECONCILE_RECONCILER_H
#define FL_RECONCILE_RECONCILER_H

#include "core/brakes.h"
#include "core/finalizer.h"

typedef struct fl_reconciler fl_reconciler;

/* How one key's work on one object has ended. */
typedef enum fl_ending {
    FL_END_NONE,         /* it goes on */
    FL_END_ADDED,        /* the live object has every key that selects it */
    FL_END_RELEASED,     /* the cleanup succeeded and the key is off, whoever took it off */
    FL_END_ABANDONED,    /* the key is off by give_up_after */
    FL_END_OBJECT_GONE,  /* before the work was done */
    FL_END_KEY_GONE,     /* somebody else took it off before the cleanup succeeded */
    FL_END_REVIVED,      /* the object lives after all, as after a restore of etcd */
    FL_END_SUPERSEDED,   /* a host's call takes the success of the engine's own attempt */
    FL_END_DISMISSED,    /* this engine stops, or no longer serves the key on that resource */
    FL_END_SOFT_DELETED, /* its tombstone is saved, and the key is off */
    FL_END_FORFEITED     /* a late cleanup has found a namesake, so it is lost */
} fl_ending;

/* What became of one key on one object. */
typedef struct fl_report {
    const char *key, *uid, *object, *message; /* `object` is its label */
    finlua_outcome outcome;
    const char *detail; /* "retained", "soft_deleted" or "restored" where that says more; or NULL */
    fl_ending ending;   /* of a cleanup, in its last report */
    unsigned attempts;
    bool updated, status_updated; /* whether this wrote to the object */
} fl_report;

/* What a reconciler does beside a host's calls and sweeps, which it always carries out. */
typedef enum fl_duty {
    FL_WATCHES,   /* it watches the resources of its keys, and works on all their objects */
    FL_REHEARSES, /* the same as a dry run: it writes nothing, and makes one attempt on each */
    FL_ON_DEMAND, /* it watches no resource, but follows the pauses and posts Events */
    FL_STANDS_BY  /* it sends the store nothing, since its engine does not run or does not lead */
} fl_duty;

/* What the pointers name must last until the reconciler is freed or configured again. */
typedef struct fl_reconciler_options {
    fl_duty duty;
    fl_clock *clock;
    fl_log *log;
    fl_store *store; /* may be NULL if it watches nothing */
    fl_brakes *brakes;

    /* The namespace of the Lease of pauses, or NULL if there is none. With "", a pause in any
     * namespace counts, and no resume does. */
    const char *home;
    const char *name; /* the engine's; with NULL, that Lease is only read, and no rival counts */
    bool is_elected;
    bool runs_once; /* its engine ends when nothing is left to do */

    /* Where tombstones and adoptions are kept. NULL unless the engine has a namespace of its own,
     * in which tenants may not write. */
    const char *records_home;
    double started_at; /* of the engine, by the clock; it may have stood by since */

    /* The resource version of the Lease as its last holder left it, or NULL; and by the clock, when
     * it was taken. */
    const char *predecessor_version;
    double took_over_at;

    fl_audit *audit;             /* may be NULL */
    const fl_json *namespaces;   /* the list to watch; NULL or empty for all */
    const char *own_namespace;   /* may be NULL */
    unsigned shard, shard_count; /* it sees only the objects of this shard, if there are several */
    unsigned most_runs;          /* of one key on one watched object; 0 for no limit */
    void (*report)(void *context, const fl_report *report); /* may be NULL */
    void *context;
} fl_reconciler_options;

fl_reconciler *fl_reconciler_new(const fl_reconciler_options *options);

/* Cancels the work on watched objects, and starts afresh with these options, which must have the
 * same clock and brakes. The keys stay, and a host's calls go on. It cannot fail for FL_STANDS_BY.
 * After a failure, configure it again or free it. */
bool fl_reconciler_configure(fl_reconciler *reconciler, const fl_reconciler_options *options,
                             fl_error *err);

/* Cancels what is running, and stops a host's calls. A sweep must have ended or been cancelled. */
void fl_reconciler_free(fl_reconciler *reconciler);

/* Makes this the finalizer for its key. If it replaces one, running attempts finish on the old
 * one and held objects are tried again at once. On failure nothing changes. */
bool fl_reconciler_put(fl_reconciler *reconciler, fl_finalizer *finalizer, fl_error *err);

/* Stops serving a key. It stays on the objects that have it. */
void fl_reconciler_remove(fl_reconciler *reconciler, const char *key);

/* Somebody else has changed the pauses of its `brakes`. */
void fl_reconciler_heed_pauses(fl_reconciler *reconciler);

/* The earliest time at which a Lease of this engine says that it has had the name, or INT64_MAX. */
int64_t fl_reconciler_claimed_since(const fl_reconciler *reconciler, const char *name);

/* False until the other engines' Leases have been read, or refused. */
bool fl_reconciler_knows_rivals(const fl_reconciler *reconciler);

/* A count that grows whenever the rivals of a key change. */
uint64_t fl_reconciler_rival_changes(const fl_reconciler *reconciler);

/* Starts no more cleanups, and gives how many tasks still run. Keys are added for as long as a
 * cleanup does, since no other replica may add them meanwhile. Call it until it gives 0. */
unsigned fl_reconciler_drain(fl_reconciler *reconciler);

/* Whether every known resource is listed and no object waits for anything. */
bool fl_reconciler_is_idle(const fl_reconciler *reconciler);

/* Whether some tombstone waits for nothing but its time. That does not keep it from being idle. */
bool fl_reconciler_awaits_tombstone(const fl_reconciler *reconciler);

/* A resource name of some key that the store does not have, or NULL. */
const char *fl_reconciler_unknown_resource(const fl_reconciler *reconciler);

/* Asks for those again now. A remote store is asked again anyway. */
void fl_reconciler_look_again(fl_reconciler *reconciler);

#endif
