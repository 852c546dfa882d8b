/* What the parts of the in-memory store share. */
#ifndef FL_STORE_INTERNAL_H
#define FL_STORE_INTERNAL_H

#include "base/list.h"
#include "object/selector.h"
#include "store/memory.h"

/* The objects of one resource, whatever their version, sorted by namespace and name. */
typedef struct fl_table {
    struct fl_table *next;
    const fl_kind *kind;
    fl_json **rows;
    size_t count, capacity;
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
    fl_catalog catalog;
    fl_table *tables;
    int64_t version;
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

/* Where the object is, or would go. */
size_t fl_table_seek(const fl_table *table, const char *namespace, const char *name, bool *found);

/* Takes the object over, stamps its version and records the change. With FL_DELETED the object is
 * the last state of the row that goes. */
bool fl_table_commit(fl_memory *memory, fl_table *table, fl_event_type type, fl_json *object);

/* A copy of a row as the request asks to see it. */
fl_json *fl_table_view(const fl_json *row, const fl_kind *kind, bool metadata_only);

void fl_tables_free(fl_memory *memory);

/* filter.c: a request's namespace and selectors */

typedef struct fl_filter {
    char *namespace;
    fl_selector *labels;
    fl_json *fields; /* [{path, value, equal}] */
} fl_filter;

/* Free the filter whether or not this succeeds. */
bool fl_filter_init(fl_filter *filter, const fl_request *request, fl_error *err);
bool fl_filter_matches(const fl_filter *filter, const fl_json *object);
void fl_filter_free(fl_filter *filter);

/* apply.c */

/* The object with the request's patch applied, or NULL. */
fl_json *fl_apply_patch(const fl_json *object, const fl_request *request, fl_error *err);

/* verbs.c */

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
void fl_change_free(fl_change *change);

/* kinds.c */

bool fl_memory_add_built_ins(fl_catalog *catalog);
const fl_kind *fl_memory_kind_of(const fl_memory *memory, const fl_json *object);

#endif
