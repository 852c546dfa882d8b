/* An engine's state. */
#ifndef FL_DAEMON_ENGINE_H
#define FL_DAEMON_ENGINE_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/map.h"
#include "client/election.h"
#include "daemon/runtime.h"
#include "finlua/engine.h"
#include "io/appender.h"
#include "io/listener.h"
#include "script/reload/set.h"

/* The settings and the state of a run. */
typedef struct fl_service {
    finlua_operation how; /* its strings are NULL; the fields below own them */
    char *listen, *name, *audit_path, *scripts_from;
    char *name_at_start; /* which a reload must not change; NULL unless it runs */
    struct fl_configmaps *configmaps;
    fl_audit *audit;
    fl_election *election; /* on a cluster; without `leader_elect`, it only announces the engine */
    struct fl_announcer *announcer;
    struct fl_guard *guard;
    struct fl_inventories *inventories;
    fl_listener *listener;
    fl_timer timer;
    char predecessor_version[32]; /* see fl_reconciler_options; "" for none */
    double started_at, busy_at;
    fl_error verdict;    /* what the run will end with */
    bool names_its_home; /* `own_namespace` was given, and is not merely its Pod's */
    bool is_running, is_ending;
} fl_service;

/* The submissions that have not ended. Any thread may use it, under the lock. */
typedef struct fl_inbox {
    pthread_mutex_t lock;
    fl_link all, news; /* the second has those that are new, or newly cancelled */
    uint64_t last_ticket;
    atomic_bool has_news;
    bool is_closed;
} fl_inbox;

struct finlua_engine {
    fl_runtime runtime;
    fl_script_set scripts;
    fl_json *namespaces;
    finlua_outcome_fn outcome;
    void *outcome_context;
    fl_service service;
    fl_reconciler *serving; /* NULL unless it runs, and does not stand by */
    fl_inbox inbox;
    void (*heed_inbox)(finlua_engine *engine); /* turns its news into calls */
    bool follows_scripts;
    double looked_at; /* when a blocking call last did that */
    fl_brakes brakes;
    atomic_int stops, reloads;
    struct fl_database *database; /* may be NULL */
    fl_link guesses;              /* at the kinds of the submitted objects */
    bool has_host_store;
    bool busy;  /* inside a call, so any caller is inside a callback */
    bool tried; /* finlua_engine_try has replaced its store and clock */
};

/* Tells the host of an outcome. The context is the engine. */
void fl_engine_report(void *context, const fl_report *report);

/* What every reconciler of this engine starts from. The context is the engine. */
fl_reconciler_options fl_engine_options(void *context);

/* The reconciler for a host's calls: the one that serves, or else one that stands by. */
fl_reconciler *fl_engine_reconciler(finlua_engine *engine, fl_error *err);

/* The namespace of its Leases. */
const char *fl_engine_lease_home(const finlua_engine *engine);

/* The namespace of its tombstones and adoptions, or NULL. Tenants may write in "default" and in the
 * only namespace that an engine watches, so the second is its home only if it was named as that. */
const char *fl_engine_records_home(const finlua_engine *engine);

/* The merge patch that approves the object for that key, or with NULL for each that it has. It has
 * no annotations if the object has no such key. */
fl_json *fl_engine_approvals(finlua_engine *engine, const fl_json *object, const char *key,
                             const char *by, const char *reason);

/* The name of its Lease and manifests. */
void fl_engine_write_name(const finlua_engine *engine, fl_buf *out);

#endif
