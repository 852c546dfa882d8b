/* The engine: it loads Lua scripts and runs their finalizers against a cluster.
 *
 * Make one, configure it and load scripts. Then hand it objects, or connect and run it, or try it
 * offline. One thread at a time may use an engine. finlua_engine_submit, _cancel, _stop and _reload
 * may come from any other and from its callbacks, and the last two from a signal handler. Its
 * callbacks may call nothing else of it. After a fork, only one of the two processes may use it.
 */
#ifndef FINLUA_ENGINE_H
#define FINLUA_ENGINE_H

#include "finlua/client.h"
#include "finlua/registry.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct finlua_engine finlua_engine;

/* What became of one key on one object. Its strings are never NULL, and last for the call. */
typedef struct finlua_outcome_record {
    size_t size;
    finlua_outcome outcome; /* never FINLUA_SKIPPED */
    size_t attempts;
    const char *key, *uid;
    const char *object;  /* such as "Service default/web" */
    const char *message; /* with known secrets masked; with FINLUA_RELEASED, "" unless it gave up */
} finlua_outcome_record;

typedef void (*finlua_outcome_fn)(void *context, const finlua_outcome_record *record);

typedef struct finlua_options {
    size_t size;
    finlua_log_fn log; /* NULL for no log */
    void *log_context;
    finlua_level log_level;    /* the least level that is logged */
    size_t script_memory;      /* bytes for each script; 64 MiB */
    double script_cpu;         /* seconds of CPU for each attempt; 5 */
    double attempt_timeout;    /* seconds for each attempt of a key that sets no timeout; 60 */
    finlua_outcome_fn outcome; /* may be NULL */
    void *outcome_context;

    /* finlua_engine_finalize and _await first load the script and --set-file files that have
     * changed, as an engine that runs always does. After a change they wait 0.1 s for it to end. */
    bool follow_scripts;
} finlua_options;

typedef enum finlua_format {
    FINLUA_FORMAT_JSON = 0,
    FINLUA_FORMAT_TABLE = 1 /* for people; its layout may change */
} finlua_format;

/* A file's contents, and its name for messages. */
typedef struct finlua_input {
    const char *name, *bytes;
    size_t length;
} finlua_input;

/* `options` may be NULL. */
FINLUA_API finlua_status finlua_engine_new(const finlua_options *options, finlua_engine **engine,
                                           finlua_error *error);

/* Cancels what is running. Not from inside one of its callbacks. NULL is fine. */
FINLUA_API finlua_status finlua_engine_free(finlua_engine *engine);

/* Sets finlua.config[name] for the scripts loaded after it. A secret is masked in logs and reports.
 */
FINLUA_API finlua_status finlua_engine_set(finlua_engine *engine, const char *name,
                                           const char *value, size_t size, bool secret,
                                           finlua_error *error);

/* The same with a file's text, as a secret. A byte-order mark goes, UTF-16 becomes UTF-8, and a
 * file of one line loses its line end. When the file changes, a running engine reloads its script
 * files. */
FINLUA_API finlua_status finlua_engine_set_file(finlua_engine *engine, const char *name,
                                                const char *path, finlua_error *error);

/* Once one is given, scripts reach only these hosts: HOST, HOST:PORT or *.DOMAIN. */
FINLUA_API finlua_status finlua_engine_allow_host(finlua_engine *engine, const char *pattern,
                                                  finlua_error *error);

/* Once one is given, the engine watches only these namespaces. */
FINLUA_API finlua_status finlua_engine_add_namespace(finlua_engine *engine, const char *name,
                                                     finlua_error *error);

/* Loads a script, builtin:NAME, or a folder's *.lua without hidden files, subfolders and
 * *_spec.lua. Each mistake in a script is logged with its file and line, and the error is then
 * FINLUA_ERR_SCRIPT with the first. A version that was serving goes on. A relative path is read
 * again later, so keep the working directory. */
FINLUA_API finlua_status finlua_engine_load(finlua_engine *engine, const char *path,
                                            finlua_error *error);

/* The same from memory. It replaces an earlier text of that name, and finds lib/ beside the name.
 */
FINLUA_API finlua_status finlua_engine_load_text(finlua_engine *engine, const finlua_input *script,
                                                 finlua_error *error);

/* Takes out what was loaded under this path or name. Objects that have its keys keep them. */
FINLUA_API finlua_status finlua_engine_unload(finlua_engine *engine, const char *name,
                                              finlua_error *error);

/* Gives each key its turn on one object, which needs apiVersion and kind, and returns what to save.
 * It needs no cluster and no loop, and blocks while a script waits for I/O. Scripts have
 * finlua.kube only if the engine is connected.
 *
 * A key acts only if its `resource` names the object's kind. With no discovery here, a custom one
 * must be the kind or its regular plural, with or without the group. A live object gets the keys
 * that select it. On one that is being deleted, each key that it has is finalized once, in sorted
 * order as far as `after` allows.
 *
 * On an engine that runs, an attempt waits for its turn under the key's `concurrency`, and for the
 * engine's own attempt on that object, whose success it then takes as its own.
 *
 * A script's steps end the call at each write of their journal, as FINLUA_WAITING. A key that stays
 * says why in an annotation, so save the object also when nothing was released. A key with
 * `protects` fails unless the engine runs and watches.
 *
 * Save the status, then the object, guarded by the version that you read, and call again after
 * finlua_result_retry_after. There is a result with FINLUA_OK; with FINLUA_ERR_SCRIPT, when a key
 * has failed; and with FINLUA_ERR_STOPPED, when finlua_engine_stop came during the call. */
FINLUA_API finlua_status finlua_engine_finalize(finlua_engine *engine, const char *json,
                                                size_t length, finlua_result **result,
                                                finlua_error *error);

/* Ends a submission, on the thread that uses the engine. `error` is NULL for FINLUA_OK. There is a
 * result when finlua_engine_finalize would have one, and it is the callee's to free. */
typedef void (*finlua_done_fn)(void *context, finlua_result *result, const finlua_error *error);

/* How the host's objects get their keys. */
typedef enum finlua_keying {
    FINLUA_KEYS_AS_ADDED = 0, /* from the engine, so an object that has a key is owed its cleanup */

    /* With these two, a cleanup runs only if the script selects the deleted object, or the key has
     * already begun on it. Otherwise the key's outcome is FINLUA_SKIPPED. */
    FINLUA_KEYS_ON_ALL = 1, /* the host puts the key on every object; a skip takes it off */

    /* The host holds objects with a finalizer of its own, and the result has the list that it gave.
     * A success leaves an annotation, which the keys that are `after` this one wait for. */
    FINLUA_KEYS_NOT_STORED = 2
} finlua_keying;

typedef struct finlua_submission {
    size_t size;
    const char *json; /* the object, as finlua_object_parse takes it */
    size_t length;
    const char *key; /* only this one has a turn, and it must be loaded; NULL for all */
    finlua_done_fn done;
    void *context;
    finlua_keying keying; /* any but the default needs a `key` */
} finlua_submission;

/* finlua_engine_finalize without the waiting, from any thread. The work is done while the engine
 * runs, best with `on_demand`, or in finlua_engine_await. With FINLUA_OK, `done` is called exactly
 * once, at the latest when the engine stops or is freed. `ticket`, which may be NULL, gets a number
 * for the submission that is never 0.
 *
 * Many run at once. They share each key's `concurrency`, backoff, caches and brakes, and those
 * about one object take turns. One that comes before a key's backoff or wait is over gets the last
 * outcome again, with the time that is left, unless the key's script has changed since. */
FINLUA_API finlua_status finlua_engine_submit(finlua_engine *engine, const finlua_submission *given,
                                              uint64_t *ticket, finlua_error *error);

/* From any thread, at any time after the submission. Its attempt is cancelled and no other starts,
 * so it ends with FINLUA_ERR_STOPPED unless nothing was left to do. Save its result all the same:
 * it has the steps that are done. For a ticket that has ended, or 0, it only wakes the engine. */
FINLUA_API void finlua_engine_cancel(finlua_engine *engine, uint64_t ticket);

/* Blocks until that submission has ended. With finlua_engine_cancel, this is a blocking call that
 * another thread can end, however early. */
FINLUA_API finlua_status finlua_engine_await(finlua_engine *engine, uint64_t ticket,
                                             finlua_error *error);

/* The registered keys: {"finalizers": [{"key", "origin", "resources", "selects"}]}. Like running
 * and trying, it is FINLUA_ERR_SCRIPT if `after` names a key that no loaded script has. */
FINLUA_API finlua_status finlua_engine_describe(finlua_engine *engine, finlua_format format,
                                                char **text, finlua_error *error);

/* Reads the configuration, once; nothing is sent yet. `cluster` may be NULL. */
FINLUA_API finlua_status finlua_engine_connect(finlua_engine *engine, const finlua_cluster *cluster,
                                               finlua_error *error);

/* How an engine runs, beyond the default: alone, on every object, until it is stopped. */
typedef struct finlua_operation {
    size_t size;
    const char *listen;        /* IP:PORT or :PORT, for /metrics, /healthz and /readyz */
    const char *name;          /* of the Lease; made from the keys and the namespaces */
    const char *own_namespace; /* has the Lease, and gets no keys by default; in a Pod, the Pod's */
    size_t shard, shard_count; /* it takes the objects of this shard, from 0, of that many */
    double timeout;            /* seconds for `once`; 300 */
    bool leader_elect;         /* it works only while it holds the Lease */

    /* It ends when nothing is left to do: with FINLUA_ERR_SCRIPT, from run or the last step, if a
     * key is still held or a resource was never watched. */
    bool once;

    /* As `once`, and it sends only GET and HEAD, and logs what it would do. It needs a cluster and
     * not a host's store, and goes with neither `leader_elect` nor `audit`. */
    bool dry_run;

    /* A file, or "-" for standard output. A thread appends a line of JSON to it whenever a key's
     * work on an object ends. */
    const char *audit;

    /* A label selector. While the engine runs, it also serves the *.lua entries of the matching
     * ConfigMaps in its own namespace. Whoever may write those acts as the engine. */
    const char *scripts_from;

    /* It watches no resource, and works only on the objects that it is given. It needs no cluster;
     * with one, scripts have finlua.kube, and the cluster's pauses count. A script with `protects`
     * is refused. */
    bool on_demand;
} finlua_operation;

/* Before it runs. */
FINLUA_API finlua_status finlua_engine_operate(finlua_engine *engine,
                                               const finlua_operation *operation,
                                               finlua_error *error);

/* Watches the cluster, runs the scripts and reloads them when they change, until it is stopped.
 * Faults of the cluster are logged and retried for ever. With glibc it calls malloc_trim every few
 * seconds. */
FINLUA_API finlua_status finlua_engine_run(finlua_engine *engine, finlua_error *error);

/* finlua_engine_run on the host's own loop. After starting, call finlua_engine_step whenever the
 * descriptor is readable or the deadline has come, until it says that the engine has stopped. The
 * descriptor stays the engine's. Between steps, the engine's other functions may be called. */
FINLUA_API finlua_status finlua_engine_start(finlua_engine *engine, int *descriptor,
                                             finlua_error *error);

/* Seconds until the next step is due, or negative for no limit. Ask just before each wait. */
FINLUA_API double finlua_engine_deadline(const finlua_engine *engine);

/* Does what is due, and never waits. */
FINLUA_API finlua_status finlua_engine_step(finlua_engine *engine, bool *running,
                                            finlua_error *error);

/* The first call lets running attempts finish and starts no more; a second cancels them. It also
 * ends a finalize, await or eval that is under way. It must have returned before the engine is
 * freed.
 *
 * A stop while the engine is idle ends the next run, await or eval at once. finlua_engine_finalize
 * forgets it, so to cancel one call from another thread use finlua_engine_cancel. */
FINLUA_API void finlua_engine_stop(finlua_engine *engine);

/* Has the engine read every script file again: now if it runs, else before it next finalizes. */
FINLUA_API void finlua_engine_reload(finlua_engine *engine);

/* From now on no attempt or step of this key starts, until it is resumed; those under way go on.
 * The key must be loaded, and may be given by an alias. `reason` may be NULL, and has at most 500
 * bytes.
 *
 * An engine on a cluster keeps the pause there too, as `finlua pause` does, once it runs and leads.
 * Any other forgets it when it is freed. */
FINLUA_API finlua_status finlua_engine_pause(finlua_engine *engine, const char *key,
                                             const char *reason, finlua_error *error);

/* Lifts the key's pause, whoever made it. Its brake does not count the deletions so far again. */
FINLUA_API finlua_status finlua_engine_resume(finlua_engine *engine, const char *key,
                                              finlua_error *error);

/* The key's pause as {"paused", "by", "reason", "atMs", "brake"}; `brake` says whether the key's
 * brake has made it. An engine on a cluster first waits until it has read the pauses there, and
 * fails if it cannot. */
FINLUA_API finlua_status finlua_engine_read_pause(finlua_engine *engine, const char *key,
                                                  char **json, finlua_error *error);

/* As `finlua approve`, on an object that the host saves itself. It must be deleted and have the
 * key. `approved` gets the object with its approval, to be saved and finalized. `reason` is as for
 * a pause. */
FINLUA_API finlua_status finlua_engine_approve(finlua_engine *engine, const char *key,
                                               const char *json, const char *reason,
                                               char **approved, finlua_error *error);

/* The same on an object in the engine's cluster or store, whose name is "NAME" or "NAMESPACE/NAME".
 * It blocks until the approval is saved, so a store must not need this thread to answer. */
FINLUA_API finlua_status finlua_engine_approve_stored(finlua_engine *engine, const char *key,
                                                      const char *resource, const char *name,
                                                      const char *reason, finlua_error *error);

/* Runs a piece of Lua with the modules, against the cluster if there is one. Each line that it
 * prints and each value that it returns goes to `output`, without a line end. If it raises, the
 * status is FINLUA_ERR_SCRIPT. Not while the engine runs. */
typedef void (*finlua_output_fn)(void *context, const char *text, size_t size);
FINLUA_API finlua_status finlua_engine_eval(finlua_engine *engine, const finlua_input *code,
                                            finlua_output_fn output, void *context,
                                            finlua_error *error);

typedef struct finlua_trial {
    size_t size;
    const finlua_input *objects; /* manifests whose objects are created and then deleted */
    size_t object_count;
    const finlua_input *others; /* manifests whose objects are only created */
    size_t other_count;
    const finlua_input *replies; /* a file of answers to HTTP requests; with none they fail */
    bool live;                   /* send them, and run in real time */
    size_t attempts;             /* of each key on each object; 10 */
    finlua_format format;

    /* Runs the cleanup again with a crash at each request and write in turn, at most this often.
     * The report then says what is sent again, and every run must end released. Not with `live`. */
    size_t crashes;
    bool delete_namespaces; /* of the objects too, with all else in them at the same moment */
    bool approve;           /* each of them for every key, once it is deleted */

    /* In the end it runs each key's `inventory`, and cleans up the orphans. It needs no objects
     * then. */
    bool sweep;

    bool copy;    /* the objects are created as copies, as from a backup */
    bool adopt;   /* the copies among them are adopted before they are deleted */
    bool restore; /* they are restored once they are deleted, before any time passes */

    bool deselect; /* they lose all their labels, in place of being deleted */
} finlua_trial;

/* Takes objects through add, delete and cleanup in memory, on a virtual clock. It works once, on an
 * engine that is not connected. There is a report with FINLUA_OK, and with FINLUA_ERR_SCRIPT, which
 * means that a key failed or still waits, or that none ran and a resource is unknown. */
FINLUA_API finlua_status finlua_engine_try(finlua_engine *engine, const finlua_trial *trial,
                                           char **report, finlua_error *error);

#ifdef __cplusplus
}
#endif
#endif
