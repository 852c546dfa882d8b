/* One registered key: what it selects, how it is retried, and who runs it. */
#ifndef FL_CORE_FINALIZER_H
#define FL_CORE_FINALIZER_H

#include "base/window.h"
#include "core/ports.h"
#include "object/selector.h"

/* The longest timeout, retry or wait: 30 days. */
#define FL_LONGEST_DELAY 2592000.0
#define FL_SHORTEST_WAIT 0.01

/* How long an object that has been stripped of all finalizers waits for its keys. */
#define FL_MOVER_SECONDS 2.0

/* The label of tombstones and adoptions, which no key selects. */
#define FL_RECORD_LABEL "finlua/record"

/* What becomes of a copy's cleanup; see identity.h. */
typedef enum fl_copies { FL_COPIES_HOLD, FL_COPIES_SKIP, FL_COPIES_FRESH } fl_copies;

/* The option `late`. */
typedef enum fl_late { FL_LATE_DEFAULT, FL_LATE_ON, FL_LATE_OFF } fl_late;

/* The option `on_deselect`; see deselection.h. */
typedef enum fl_deselect {
    FL_DESELECT_KEEP,
    FL_DESELECT_RELEASE,
    FL_DESELECT_FINALIZE
} fl_deselect;

/* Shared and, once configured, never changed. */
typedef struct fl_finalizer {
    unsigned references;
    char *key;
    char *origin;          /* "file:line" */
    fl_json *names;        /* the key, then its aliases */
    fl_json *after, *uses; /* may be NULL; see after.h and uses.h */
    fl_json *resources;    /* names */
    fl_selector *selector; /* may be NULL */
    fl_json *namespaces;   /* NULL for the default */
    fl_json *protects;     /* names of resources, or NULL; see protects.h */
    bool all, metadata_only, approval, retain, verify_cascade;
    fl_late late;
    fl_deselect on_deselect;
    bool is_derived; /* it is the key for what another protects */
    double timeout, retry_min, retry_max;
    double give_up_after; /* 0 for never */
    double delay;
    double soft_delete;     /* 0 for none */
    double inventory_every; /* 0 for never */
    fl_copies copies;
    fl_quota rate, brake;
    unsigned concurrency;
    fl_runner *runner; /* owned */
} fl_finalizer;

/* With the default options. It takes the runner over, also when it returns NULL. */
fl_finalizer *fl_finalizer_new(const char *key, const char *origin, fl_runner *runner);

fl_finalizer *fl_finalizer_retain(fl_finalizer *finalizer);
void fl_finalizer_release(fl_finalizer *finalizer);

/* Once all options are set: are they complete, and do they agree? */
bool fl_finalizer_check(const fl_finalizer *finalizer, fl_error *err);

/* Whether two versions of a key are sure to ask the same of every object. */
bool fl_finalizer_selects_like(const fl_finalizer *a, const fl_finalizer *b);

/* Whether they are sure to ask the same of every tombstone. */
bool fl_finalizer_keeps_like(const fl_finalizer *a, const fl_finalizer *b);

/* Whether `when` or `protects` must see all of every live object. */
bool fl_finalizer_watches_whole(const fl_finalizer *finalizer);

/* Those that a key leaves out unless it names them. Ends in NULL. */
extern const char *const FL_SYSTEM_NAMESPACES[];

/* `own_namespace` is the engine's, or NULL. */
bool fl_finalizer_covers(const fl_finalizer *finalizer, const char *namespace,
                         const char *own_namespace);

/* The same for an object. A Namespace counts as being in itself. */
bool fl_finalizer_reaches(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace);

/* By its namespaces and its selector, leaving `when` aside. */
bool fl_finalizer_matches(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace);

/* Namespaces, selector and `when`. It fails only if `when` does. */
bool fl_finalizer_selects(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace, bool *selected, fl_error *err);

/* Whether the object has the key or one of its aliases. */
bool fl_finalizer_holds(const fl_finalizer *finalizer, const fl_json *object);

/* Whether the engine itself keeps the object's data, as its annotation finlua/retain asks. */
bool fl_finalizer_retains(const fl_finalizer *finalizer, const fl_json *object);

/* Whether an object of this kind is cleaned up if it is deleted before it has the key. */
bool fl_finalizer_runs_late(const fl_finalizer *finalizer, const fl_kind *kind);

/* Whether the object is being deleted and waits for this cleanup. */
bool fl_finalizer_is_due(const fl_finalizer *finalizer, const fl_json *object);

#endif
