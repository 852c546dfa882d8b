/* What the parts of the in-memory store share. */
#ifndef FL_STORE_INTERNAL_H
#define FL_STORE_INTERNAL_H

#include "base/list.h"
#include "base/map.h"
#include "object/selector.h"
#include "store/memory.h"

typedef struct fl_row {
    char *key; /* "name" or "namespace/name" */
    fl_json *object;
} fl_row;

/* The objects of one resource, whatever their version, sorted by key. */
typedef struct fl_table {
    struct fl_table *next;
    const fl_kind *kind;
    fl_row *rows; /* none if the host keeps them */
    size_t count, capacity;
    fl_json *held; /* the host's row that was read last, and its text */
    char *held_text;
    fl_map doomed;   /* the UIDs of the host's rows that are being deleted, by key */
    int64_t expired; /* no watch can start before this version */
} fl_table;

/* One write, kept for watches. `old` is the object before a modification. */
typedef struct fl_change {
    fl_link link;
    const fl_table *table;
    int64_t version;
    fl_event_type type;
    fl_json *object, *old;
} fl_change;

typedef struct fl_memory {
    fl_store store;
    fl_clock *clock;
    fl_backing backing; /* zeroed unless the host keeps the rows */
    fl_log *log;        /* set only with a backing */
    fl_catalog catalog;
    fl_table *tables;
    int64_t version, forgotten; /* the newest, and the newest that has left the history */
    int64_t reserved;           /* the newest that a write has, which the host may yet refuse */
    struct fl_job *job;         /* the one that is being carried out, or NULL */
    fl_link jobs;
    fl_map writers; /* the first job that writes each row */
    fl_link history, watches;
    size_t history_size;
    fl_memory_observer observer;
    void *observer_context;
    fl_memory_admit admit;
    void *admit_context;
} fl_memory;

/* An error as the server would give it. Returns NULL. */
fl_json *fl_memory_refuse(fl_error *err, finlua_status status, int code, const char *reason,
                          const char *format, ...) FL_PRINTF(5);

/* table.c */

fl_table *fl_table_of(fl_memory *memory, const fl_kind *kind);

/* The row, borrowed until the table is next used. Without one, `err` has the status FINLUA_OK
 * unless it could not be read. */
const fl_json *fl_table_find(fl_memory *memory, fl_table *table, const char *namespace,
                             const char *name, fl_error *err);

/* Reads rows in order, and may go on after a write. One that cannot be used is logged and skipped.
 */
typedef struct fl_scan {
    fl_memory *memory;
    fl_table *table;
    fl_buf prefix, from, key; /* the last is that of the current row */
    fl_error err;

    /* With `may_pause`, a scan of the host's rows ends early, and can go on `from` there later. */
    bool may_pause, has_paused;
    unsigned rows;
    double started_at;
} fl_scan;

/* `namespace` and `from`, the first key, may be NULL. */
void fl_scan_open(fl_scan *scan, fl_memory *memory, fl_table *table, const char *namespace,
                  const char *from);
const fl_json *fl_scan_next(fl_scan *scan);
bool fl_scan_close(fl_scan *scan, fl_error *err);

/* Takes the object over, stamps its version and records the change. Unless it is new, its row must
 * be the one that was read last. With FL_DELETED the object is the last state of the row that goes.
 */
bool fl_table_commit(fl_memory *memory, fl_table *table, fl_event_type type, fl_json *object,
                     fl_error *err);

/* The version that the next write gets. */
int64_t fl_memory_next_version(const fl_memory *memory);

/* Puts a change into the history, and takes it over. */
void fl_memory_publish(fl_memory *memory, fl_change *change);

/* Shows the watches what the host has done to a row. */
bool fl_table_announce(fl_memory *memory, const fl_table *table, fl_event_type type,
                       const fl_json *row, fl_error *err);

/* A copy of a row as the request asks to see it. */
fl_json *fl_table_view(const fl_json *row, const fl_kind *kind, bool metadata_only);

void fl_tables_free(fl_memory *memory);

/* namespace.c */

/* The Status that refuses a create in a namespace that is being deleted, or NULL. */
fl_json *fl_memory_refuse_if_terminating(fl_memory *memory, const fl_request *request,
                                         fl_error *err);

/* backing.c */

/* A row that cannot be used is FINLUA_ERR_INPUT, and still gives its key. */
const fl_json *fl_backing_read(fl_memory *memory, fl_table *table, const char *from, fl_buf *key,
                               fl_error *err);
bool fl_backing_write(fl_memory *memory, fl_table *table, const char *key, fl_event_type type,
                      const fl_json *object, fl_error *err);

/* Whether it is a row of the host's that waits for nothing but to be removed. */
bool fl_backing_is_spent(const fl_memory *memory, const fl_json *row);
void fl_backing_forget(fl_table *table);

/* Tells the watches what the row holds now. */
bool fl_backing_announce(fl_memory *memory, fl_table *table, const char *key, fl_error *err);

/* The error for what the host has `told` when it was to read or write. Returns false. */
bool fl_backing_blame(const fl_table *table, const char *doing, finlua_status status,
                      fl_error *told, fl_error *err);

/* The row is gone. */
void fl_backing_note_removed(fl_table *table, const char *key);

/* job.c: requests on the host's rows that take more than one turn of the loop */

fl_call *fl_job_start(fl_memory *memory, const fl_request *request, fl_handler handler);

/* Has the row read later, and announced. */
void fl_job_announce(fl_memory *memory, fl_table *table, const char *key);

/* In the place of the first form's `read`. A row that is not at hand yet is FL_NOT_AT_HAND. */
#define FL_NOT_AT_HAND FINLUA_ERR_STOPPED
finlua_status fl_job_read(struct fl_job *job, fl_table *table, const char *from, const char **key,
                          const char **json);

/* Takes over a change that is published once the host has written it. */
bool fl_job_write(struct fl_job *job, fl_table *table, const char *key, const fl_json *object,
                  fl_change *change);
void fl_jobs_free(fl_memory *memory);

/* collection.c */

/* Lists what the request selects, and deletes each. */
fl_call *fl_collection_delete(fl_memory *memory, const fl_request *request, fl_handler handler);

/* filter.c: a request's namespace and selectors */

typedef struct fl_filter {
    char *namespace;
    fl_selector *labels;
    fl_json *fields; /* [{path, value, equal}] */
} fl_filter;

/* Free the filter whether or not this succeeds. A stand-in for an API server refuses what that
 * would. A host's store is the real thing, and takes more. */
bool fl_filter_init(fl_filter *filter, const fl_request *request, bool is_stand_in, fl_error *err);
bool fl_filter_matches(const fl_filter *filter, const fl_json *object);
void fl_filter_free(fl_filter *filter);

/* apply.c */

/* The object with the request's patch applied, or NULL. */
fl_json *fl_apply_patch(const fl_json *object, const fl_request *request, fl_error *err);

/* verbs.c */

/* Go's omitempty: an empty list or map in metadata is not stored. */
void fl_memory_drop_empties(fl_json *object);

/* Gives an object that has only a generateName its name. */
bool fl_memory_generate_name(fl_memory *memory, fl_json *object, fl_error *err);

/* The Status that answers a delete. */
fl_json *fl_memory_success(fl_error *err);

/* Carries out any request but a watch. */
fl_json *fl_memory_execute(fl_memory *memory, const fl_request *request, fl_error *err);

/* Takes the object over. A seeded one keeps what the server would otherwise set. */
fl_json *fl_memory_create(fl_memory *memory, const fl_request *request, fl_json *object,
                          bool seeded, fl_error *err);

/* actions.c */

/* What carries out the request on the object that it names, if it is for such a subresource. */
typedef fl_json *(*fl_memory_action)(fl_memory *memory, const fl_request *request,
                                     const fl_json *row, fl_error *err);
fl_memory_action fl_memory_action_for(const fl_request *request);

/* watch.c */

fl_call *fl_memory_watch(fl_memory *memory, const fl_request *request, fl_handler handler);

/* Tells the watches that the history has grown, and drops what they no longer need of it. */
void fl_memory_notify(fl_memory *memory);

/* Ends a table's watches as too old, so that they list again: all, or those that have a selector.
 */
void fl_memory_expire(fl_memory *memory, fl_table *table, bool only_selective);
void fl_change_free(fl_change *change);

/* kinds.c */

bool fl_memory_add_built_ins(fl_catalog *catalog);
const fl_kind *fl_memory_kind_of(const fl_memory *memory, const fl_json *object);

#endif
