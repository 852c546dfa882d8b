/* The engine: it loads Lua scripts and runs their finalizers against a cluster.
 *
 * Make one, configure it, load scripts, and then connect and run it, or try it offline. An engine
 * belongs to one thread; only finlua_engine_stop and finlua_engine_reload may come from another,
 * or from a signal handler. Its callbacks may call those two and nothing else of it.
 */
#ifndef FINLUA_ENGINE_H
#define FINLUA_ENGINE_H

#include "finlua/client.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct finlua_engine finlua_engine;

typedef struct finlua_options {
    size_t size;
    finlua_log_fn log; /* NULL for no log */
    void *log_context;
    finlua_level log_level; /* the least level that is logged */
    size_t script_memory;   /* bytes for each script; 64 MiB */
    double script_cpu;      /* seconds of CPU for each attempt; 5 */
    double attempt_timeout; /* seconds for each attempt of a key that sets no timeout; 60 */
} finlua_options;

typedef enum finlua_format {
    FINLUA_FORMAT_JSON = 0,
    FINLUA_FORMAT_TABLE = 1 /* for people; its layout may change */
} finlua_format;

/* A file's contents, and its name for messages. */
typedef struct finlua_input {
    const char *name, *bytes;
    size_t size;
} finlua_input;

/* `options` may be NULL. */
FINLUA_API finlua_status finlua_engine_new(const finlua_options *options, finlua_engine **engine,
                                           finlua_error *error);

/* Not from inside one of its callbacks. NULL is fine. */
FINLUA_API finlua_status finlua_engine_free(finlua_engine *engine);

/* Sets finlua.config[name] for the scripts loaded after it. A secret is masked in logs and reports.
 */
FINLUA_API finlua_status finlua_engine_set(finlua_engine *engine, const char *name,
                                           const char *value, size_t size, bool secret,
                                           finlua_error *error);

/* Once one is given, scripts reach only these hosts: HOST, HOST:PORT or *.DOMAIN. */
FINLUA_API finlua_status finlua_engine_allow_host(finlua_engine *engine, const char *pattern,
                                                  finlua_error *error);

/* Once one is given, the engine watches only these namespaces. */
FINLUA_API finlua_status finlua_engine_add_namespace(finlua_engine *engine, const char *name,
                                                     finlua_error *error);

/* Loads a script, builtin:NAME, or a folder's *.lua without hidden files, subfolders and
 * *_spec.lua. Each mistake in a script is logged with its file and line, and the status is then
 * FINLUA_ERR_SCRIPT. */
FINLUA_API finlua_status finlua_engine_load(finlua_engine *engine, const char *path,
                                            finlua_error *error);

/* The registered keys: {"finalizers": [{"key", "origin", "resources", "selects"}]}. Like running
 * and trying, it is FINLUA_ERR_SCRIPT if `after` names a key that no loaded script has. */
FINLUA_API finlua_status finlua_engine_describe(finlua_engine *engine, finlua_format format,
                                                char **text, finlua_error *error);

/* Reads the configuration, once; nothing is sent yet. `cluster` may be NULL. */
FINLUA_API finlua_status finlua_engine_connect(finlua_engine *engine, const finlua_cluster *cluster,
                                               finlua_error *error);

/* Watches the cluster, runs the scripts and reloads them when they change, until it is stopped.
 * Faults of the cluster are logged and retried for ever. */
FINLUA_API finlua_status finlua_engine_run(finlua_engine *engine, finlua_error *error);

/* The first call lets running attempts finish and starts no more; a second cancels them. */
FINLUA_API void finlua_engine_stop(finlua_engine *engine);

/* Has a running engine load every script again. */
FINLUA_API void finlua_engine_reload(finlua_engine *engine);

/* Runs a piece of Lua with the modules, against the cluster if there is one. Each line that it
 * prints and each value that it returns goes to `output`, without a line end. If it raises, the
 * status is FINLUA_ERR_SCRIPT. */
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
