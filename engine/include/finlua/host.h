/* What a host can give an engine: finalizers written in C, functions for scripts to call, and a
 * store of its own. Give them before the scripts are loaded, or between two steps. */
#ifndef FINLUA_HOST_H
#define FINLUA_HOST_H

#include "finlua/engine.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Registers a finalizer beside those of the scripts, under the same rules. `options` is JSON or
 * YAML with the options of finlua.register that are data, such as "{resource: pods, all: true}".
 * The engine waits while the function runs, so it should return FINLUA_WAITING rather than block.
 * finlua_engine_unload takes the key as its name, and after that it is never called. */
FINLUA_API finlua_status finlua_engine_register(finlua_engine *engine, const char *key,
                                                const char *options, finlua_finalize_fn finalize,
                                                void *context, finlua_error *error);

/* Functions */

/* One call of a host function or a store. The host must answer each exactly once, even if it was
 * cancelled or the engine has been freed: the answer is what frees it. It may do so at once, later,
 * or from another thread. */
typedef struct finlua_call finlua_call;

/* `argument` is JSON, and lasts until this returns. */
typedef void (*finlua_function_fn)(void *context, finlua_call *call, const char *argument);

/* Nobody waits for the answer any more: the attempt timed out, its object went, or the engine
 * stops. It can cross with an answer from another thread, so use `call` only to look the work up.
 */
typedef void (*finlua_cancel_fn)(void *context, finlua_call *call);

/* Makes require("finlua.host").NAME(value) call `function`, in every script and across reloads. A
 * name is a Lua identifier, and is defined once. `cancel` may be NULL. A call that is cancelled
 * counts toward its key's `concurrency` until it is answered. */
FINLUA_API finlua_status finlua_engine_define(finlua_engine *engine, const char *name,
                                              finlua_function_fn function, finlua_cancel_fn cancel,
                                              void *context, finlua_error *error);

/* Whom a call of a host function is for. Its strings are never NULL, and are "" outside an attempt.
 */
typedef struct finlua_call_info {
    size_t size;
    const char *key, *uid;
    const char *object; /* such as "Service default/web" */
    double deadline;    /* when the attempt times out, in seconds since 1970; 0 for never */
    const char *id;     /* the script's ctx.id: unlike the UID, it survives a restore */
} finlua_call_info;

/* From any thread. It lasts until the call is answered. */
FINLUA_API const finlua_call_info *finlua_call_about(const finlua_call *call);

/* The script gets the value; NULL is null. Text that is not JSON raises there, and is
 * FINLUA_ERR_INPUT here. */
FINLUA_API finlua_status finlua_call_return(finlua_call *call, const char *json);

/* The message is raised in the script. */
FINLUA_API finlua_status finlua_call_fail(finlua_call *call, const char *message);

/* A store
 *
 * The host keeps rows: for each resource, JSON objects under keys that are "NAME" or
 * "NAMESPACE/NAME". The engine makes them behave as an API server's objects do, and keeps none of
 * them. It fills in apiVersion, kind, name and namespace from the resource and the key.
 * A name is UTF-8 without "/" or "%", and is not "." or "..". A row that cannot be used is logged,
 * and left alone.
 *
 * A row must keep metadata.uid, which no later row may share, metadata.finalizers and
 * metadata.deletionTimestamp. It may drop the rest of what it is given. If it keeps
 * metadata.resourceVersion, the host must change that with each write of its own.
 *
 * To delete an object, set its deletionTimestamp and call finlua_engine_notify. The engine removes
 * the row once no finalizer is left. */
typedef struct finlua_store {
    size_t size;
    void *context;

    /* The kinds beside Kubernetes' built-in ones, which they hide if they share a name, as a JSON
     * or YAML list:
     * [{apiVersion: example.com/v1, kind: Upload, resource: uploads, namespaced: false}] */
    const char *kinds;

    /* Gives the first row of `resource`, such as "uploads.example.com", whose key is not below
     * `from` in byte order; with none it leaves both NULL. The text must last until the next
     * callback. On failure it may fill error->message. */
    finlua_status (*read)(void *context, const char *resource, const char *from, const char **key,
                          const char **json, finlua_error *error);

    /* Durably replaces the row `old`, as `read` has just given it, with `json`. `old` is NULL for a
     * new row, and `json` for one that goes. If others write too and the row is no longer `old`, it
     * must change nothing and return FINLUA_ERR_CONFLICT. It may refuse what the host does not
     * keep, such as Events. */
    finlua_status (*write)(void *context, const char *resource, const char *key, const char *old,
                           const char *json, finlua_error *error);
} finlua_store;

/* In the place of finlua_engine_connect. Scripts reach the rows through finlua.kube. */
FINLUA_API finlua_status finlua_engine_use_store(finlua_engine *engine, const finlua_store *store,
                                                 finlua_error *error);

/* The second form of a store, for rows that are slow to reach. The rules for rows are the same.
 * Its functions only start the work. Each call is answered as a host function's is: exactly once,
 * from any thread, with finlua_call_return(call, NULL) or finlua_call_fail. Many may be under way,
 * but only one write of each row. Their arguments last until they return. */

typedef struct finlua_page {
    size_t size;
    const char *resource, *from; /* as for `read` above */
    size_t limit;

    /* NULL, or a JSON list of finalizer keys. A row that has them all and is not being deleted
     * needs no work, and may be left out. */
    const char *settled_by;
} finlua_page;

typedef struct finlua_async_store {
    size_t size;
    void *context;
    const char *kinds;

    /* Gives the first `limit` rows whose keys are not below `from`, in byte order, each with
     * finlua_call_add_row. Fewer mean that there are no more. */
    void (*read)(void *context, finlua_call *call, const finlua_page *page);

    /* As `write` above. If the row is no longer `old`, the answer is finlua_call_conflict. */
    void (*write)(void *context, finlua_call *call, const char *resource, const char *key,
                  const char *old, const char *json);

    /* May be NULL. The engine also cancels a call after 60 s. A write that lands all the same
     * should be answered as a success. */
    finlua_cancel_fn cancel;
} finlua_async_store;

FINLUA_API finlua_status finlua_engine_use_async_store(finlua_engine *engine,
                                                       const finlua_async_store *store,
                                                       finlua_error *error);

/* Copies one row into the answer. If this fails, so does the read. */
FINLUA_API finlua_status finlua_call_add_row(finlua_call *call, const char *key, const char *json);

/* Answers a write that has changed nothing. */
FINLUA_API finlua_status finlua_call_conflict(finlua_call *call);

/* The host has added, changed or removed this row. With a NULL key, any rows of the resource: all
 * are read again. A store of the second form is read later. */
FINLUA_API finlua_status finlua_engine_notify(finlua_engine *engine, const char *resource,
                                              const char *key, finlua_error *error);

/* SQL tables
 *
 * A store that the engine builds itself, on SQLite or PostgreSQL. The host only runs transactions,
 * one at a time, and need not notify. docs/embedding.md says what a table must have. */
typedef struct finlua_database {
    size_t size;
    void *context;

    /* A JSON or YAML list. Only `name` is required, and these are the defaults:
     * [{name: NAME, resource: NAME, key_column: name, deleted_column: deleted_at,
     *   state_column: finlua, columns: []}] */
    const char *tables;

    /* Runs one transaction, and is called and answered as a host function. It gets
     * {"writes": BOOLEAN, "statements": [{"sql": TEXT, "values": [TEXT]}]}; the values are for $1,
     * $2 and so on. It commits all of the statements or none, and answers with a list of their
     * results. With `writes`, each is a count of changed rows. Otherwise each is a list of rows,
     * and a row is a list of values, with {} for one that JSON cannot hold. */
    finlua_function_fn query;
    finlua_cancel_fn cancel; /* may be NULL */
    double poll;             /* seconds between two looks for deleted rows; 1 */
} finlua_database;

/* In the place of finlua_engine_connect. */
FINLUA_API finlua_status finlua_engine_use_database(finlua_engine *engine,
                                                    const finlua_database *database,
                                                    finlua_error *error);

#ifdef __cplusplus
}
#endif
#endif
