/* Statements on their way to a host's database. The host has one transaction at a time, so it needs
 * one connection and the engine never waits for its own locks. Statements that have waited together
 * share a transaction, since a commit costs more than many of them. */
#ifndef FL_API_TABLES_QUERIES_H
#define FL_API_TABLES_QUERIES_H

#include "api/mailbox.h"

/* Zero it, and set `done`, which borrows the statement's result. */
typedef struct fl_query {
    void (*done)(struct fl_query *query, const fl_error *err, const fl_json *result);
    fl_link link;
    fl_json *statement; /* NULL unless it waits or is sent */
    bool writes, is_sent;
    bool goes_alone; /* it was in a transaction that failed, perhaps by another's fault */
} fl_query;

typedef struct fl_queries {
    fl_runtime *runtime;
    finlua_database host;
    fl_link waiting, sent;
    fl_call *asking;
    fl_timer timer;  /* starts the next transaction, or ends the wait for this one */
    double asked_at; /* of the last transaction */
    double writing;  /* seconds of writing since the last rest */
} fl_queries;

void fl_queries_open(fl_queries *queries, fl_runtime *runtime, const finlua_database *host);

/* Cancels every query. */
void fl_queries_close(fl_queries *queries);

/* Takes the statement over, which may be NULL for want of memory. `done` comes from the loop. */
void fl_query_start(fl_queries *queries, fl_query *query, fl_json *statement, bool writes);

/* For one that is not sent. */
void fl_query_cancel(fl_query *query);

#endif
