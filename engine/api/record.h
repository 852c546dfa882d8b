/* What happened to the objects of a trial, and the report on it. */
#ifndef FL_API_RECORD_H
#define FL_API_RECORD_H

#include "api/engine.h"
#include "base/map.h"

/* One object. */
typedef struct fl_case {
    fl_map_node node; /* by UID */
    fl_link link;
    const fl_kind *kind;
    fl_json *object;   /* its last state */
    fl_json *outcomes; /* key -> {outcome, message, attempts} */
    bool is_subject;   /* the trial deletes it, and reports on it */
    bool gone, updated, status_updated;
    char uid[];
} fl_case;

typedef struct fl_record {
    finlua_engine *engine;
    fl_link cases; /* in the files' order */
    fl_map by_uid;
    size_t outcomes; /* how many were reported */
    bool out_of_memory;
} fl_record;

void fl_record_init(fl_record *record, finlua_engine *engine);
void fl_record_free(fl_record *record);

bool fl_record_add(fl_record *record, const fl_json *object, const fl_kind *kind, bool is_subject,
                   fl_error *err);

/* The store's observer, and the reconciler's. The context is the record. */
void fl_record_change(void *context, fl_event_type type, const fl_json *old, const fl_json *object);
void fl_record_outcome(void *context, const fl_report *report);

/* `held` counts the keys that did not end well. NULL when out of memory. */
char *fl_record_render(const fl_record *record, finlua_format format, size_t *held);

#endif
