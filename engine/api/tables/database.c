/* finlua_engine_use_database: a host's store over its SQL tables.
 *
 * A poll finds the deleted rows, and tells the store which have changed. Lists are answered from
 * the last poll. One row is always read from the database, so no attempt starts on a stale one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/host.h"
#include "api/tables/queries.h"
#include "api/tables/rows.h"
#include "base/documents.h"
#include "base/text.h"
#include "store/memory.h"

enum {
    LONGEST_REST_SECONDS = 30,
    MOST_CHANGES = 100, /* that are read one by one; past it the store lists again */
    POLL_SHARE = 10     /* polls take about one part in this many of the time */
};

/* A poll, or a request of the store. */
typedef struct operation {
    fl_call call;
    fl_link link; /* a request's, in its database's list */
    fl_query query;
    fl_timer timer; /* starts it */
    struct fl_database *database;
    struct table *table; /* NULL for a resource that is none */
    fl_json *request;    /* NULL for a poll */
    fl_handler handler;  /* zeroed once nobody waits for it */
    fl_json *repairs;    /* those still to be made; NULL until some are found */
    bool has_missed;     /* a repair has changed no row */
    bool has_failed;     /* a repair has */
    bool awaits_poll;
} operation;

typedef struct table {
    fl_sql_table sql;
    operation poll;
    bool is_polling;
    fl_json *objects; /* by the last poll; NULL until one has worked */
    fl_complaint complaint;
    double took, took_before; /* the seconds that the last two polls took to read their rows */
} table;

typedef struct fl_database {
    finlua_engine *engine;
    fl_queries queries;
    fl_json *given;
    fl_link requests;
    double poll;
    size_t count;
    table tables[];
} database;

static fl_clock *clock_of(const database *db)
{
    return &db->engine->runtime.clock;
}

static void stop(operation *op)
{
    fl_query_cancel(&op->query);
    fl_timer_stop(clock_of(op->database), &op->timer);
    fl_json_free(op->repairs);
    op->repairs = NULL;
    op->has_missed = op->has_failed = false;
}

static void discard(operation *op)
{
    stop(op);
    fl_list_remove(&op->link);
    fl_json_free(op->request);
    free(op);
}

static bool is_sent(fl_call *call)
{
    return FL_OWNER(call, operation, call)->query.is_sent;
}

static void cancel(fl_call *call)
{
    operation *op = FL_OWNER(call, operation, call);

    if (is_sent(call))
        op->handler = (fl_handler){0};
    else
        discard(op);
}

/* Takes the answer over. With neither, it is out of memory. */
static void finish(operation *op, const fl_error *err, fl_json *answer)
{
    const fl_handler handler = op->handler;

    if (op->request)
        discard(op);
    else
        stop(op);
    if (handler.done)
        handler.done(handler.context, err || answer ? err : &FL_NO_MEMORY, answer);
    else
        fl_json_free(answer);
}

static void ask(operation *op, fl_json *statement, bool writes,
                void (*done)(fl_query *query, const fl_error *err, const fl_json *result))
{
    op->query.done = done;
    fl_query_start(&op->database->queries, &op->query, statement, writes);
}

/* Reading */

static void complain(table *t, const char *start, const char *message)
{
    fl_runtime *runtime = &t->sql.engine->runtime;

    if (fl_complaint_is_due(&t->complaint, &runtime->clock, message))
        fl_logf(&runtime->log, FINLUA_ERROR, FL_NO_SUBJECT, "%s%s", start, message);
}

/* As the store wants a page: keys and texts by turns. */
static fl_json *new_page(const fl_json *objects, const fl_json *request)
{
    const char *from = fl_json_get_string(request, "from");
    int64_t left = fl_json_get_int(request, "limit");
    fl_json *page = fl_json_new_array();
    bool ok = true;

    for (const fl_json *at = fl_json_first(objects); at && left && ok; at = fl_json_next(at)) {
        if (strcmp(fl_json_key(at), from) < 0)
            continue;
        ok = fl_json_append(page, fl_json_new_string(fl_json_key(at))) &&
             fl_json_append(page, fl_json_copy(at));
        left--;
    }
    return fl_json_keep_if(page, ok);
}

static void on_repaired(fl_query *query, const fl_error *err, const fl_json *count);

static void end_poll(operation *op, fl_rows *rows)
{
    table *t = op->table;
    char start[64] = "";

    t->sql.claims_singly = op->has_failed;
    if (rows->unusable > 1)
        snprintf(start, sizeof start, "%zu rows cannot be used; ", rows->unusable);
    if (!rows->unusable && op->has_missed && fl_json_first(rows->repairs))
        fl_error_set(&rows->why, FINLUA_ERR_INPUT,
                     "a deleted row of %s is not found by its %s; give that column a type",
                     t->sql.name, t->sql.key_column);
    if (rows->why.status)
        complain(t, start, rows->why.message);
    finish(op, NULL, rows->objects);
    rows->objects = NULL;
}

static void on_selected(fl_query *query, const fl_error *failure, const fl_json *answer)
{
    operation *op = FL_OWNER(query, operation, query);
    fl_rows rows = {0};
    fl_error err;

    const bool ok = !failure && fl_rows_read(&op->table->sql, answer, &rows, &err);
    if (ok && !op->request) {
        op->table->took_before = op->table->took;
        op->table->took = fl_clock_now(clock_of(op->database)) - op->database->queries.asked_at;
    }
    if (!ok) {
        finish(op, failure ? failure : &err, NULL);
    } else if (!op->repairs && fl_json_first(rows.repairs)) {
        op->repairs = rows.repairs;
        rows.repairs = NULL;
        on_repaired(query, NULL, NULL);
    } else if (op->request) {
        finish(op, rows.unusable ? &rows.why : NULL,
               rows.unusable ? NULL : new_page(rows.objects, op->request));
    } else {
        end_poll(op, &rows);
    }
    fl_rows_free(&rows);
}

static void select_rows(operation *op)
{
    ask(op, fl_rows_select(&op->table->sql, fl_json_get_optional(op->request, "from")), false,
        on_selected);
}

static void on_repaired(fl_query *query, const fl_error *err, const fl_json *count)
{
    operation *op = FL_OWNER(query, operation, query);
    const bool ends = err && op->request;
    fl_json *next = ends ? NULL : fl_json_detach(op->repairs, fl_json_first(op->repairs));
    int64_t changed;

    op->has_missed = op->has_missed || (fl_json_to_int(count, &changed) && !changed);
    op->has_failed = op->has_failed || err;
    if (err && !ends)
        complain(op->table, "cannot claim a deleted row, and will keep trying: ", err->message);
    if (ends)
        finish(op, err, NULL);
    else if (next)
        ask(op, next, true, on_repaired);
    else
        select_rows(op);
}

/* Polls */

static void start_poll(fl_timer *timer)
{
    table *t = FL_OWNER(timer, table, poll.timer);

    if ((t->is_polling = t->sql.engine->service.is_running)) {
        select_rows(&t->poll);
    } else {
        fl_json_free(t->objects); /* the next run's first list polls again */
        t->objects = NULL;
    }
}

static void announce(const table *t, const fl_json *old)
{
    fl_store *store = t->sql.engine->runtime.scripts.services.store;
    const char *changed[MOST_CHANGES + 1];
    char resource[sizeof(fl_error){0}.message];
    size_t count = 0;

    fl_json_each (object, t->objects)
        if (count <= MOST_CHANGES && !fl_json_equal(object, fl_json_get(old, fl_json_key(object))))
            changed[count++] = fl_json_key(object);
    fl_json_each (object, old)
        if (count <= MOST_CHANGES && !fl_json_get(t->objects, fl_json_key(object)))
            changed[count++] = fl_json_key(object);
    snprintf(resource, sizeof resource, "%s." FL_TABLES_GROUP, t->sql.resource);
    for (size_t i = 0; i < (count > MOST_CHANGES ? 1 : count); i++)
        fl_memory_changed(store, resource, count > MOST_CHANGES ? NULL : changed[i],
                          &(fl_error){0});
}

static void start_request(fl_timer *timer);

static void on_polled(void *context, const fl_error *err, fl_json *objects)
{
    table *t = context;
    database *db = t->poll.database;
    fl_auto_json *old = err ? NULL : t->objects;
    fl_error said;

    t->is_polling = false;

    /* One slow poll may only have waited for a lock. */
    const double rest = fmin(POLL_SHARE * fmin(t->took, t->took_before), LONGEST_REST_SECONDS);
    fl_timer_start(clock_of(db), &t->poll.timer, fmax(db->poll, rest), start_poll);
    if (err) {
        fl_error_set(&said, err->status, "%s, and will keep trying: %s", t->sql.name, err->message);
        complain(t, "cannot poll ", said.message);
        return;
    }
    t->objects = objects;
    if (old) {
        announce(t, old);
        return;
    }
    fl_list_each_of (operation, link, op, &db->requests)
        if (op->table == t && op->awaits_poll)
            fl_timer_start(clock_of(db), &op->timer, 0, start_request);
}

/* The store's requests */

static void on_written(fl_query *query, const fl_error *err, const fl_json *count)
{
    operation *op = FL_OWNER(query, operation, query);
    int64_t changed = 0;
    fl_error own;

    if (!err && !fl_json_to_int(count, &changed))
        fl_error_set(&own, FINLUA_ERR_REFUSED, "its answer is not a count of rows");
    else
        fl_error_set(&own, FINLUA_ERR_CONFLICT, "the row has changed");
    if (changed <= 0) {
        finish(op, err ? err : &own, NULL);
        return;
    }
    if (!fl_json_get(op->request, "json"))
        fl_json_remove(op->table->objects, fl_json_get_string(op->request, "key"));
    finish(op, NULL, fl_json_new_null());
}

static void list(operation *op)
{
    table *t = op->table;

    if (t->objects) {
        finish(op, NULL, new_page(t->objects, op->request));
        return;
    }
    op->awaits_poll = true;
    if (!t->is_polling)
        fl_timer_start(clock_of(op->database), &t->poll.timer, 0, start_poll);
}

static void start_request(fl_timer *timer)
{
    operation *op = FL_OWNER(timer, operation, timer);
    const bool reads = fl_json_get(op->request, "from");
    fl_json *statement;
    fl_error err;

    fl_error_set(&err, FINLUA_ERR_REFUSED, "it has no such table");
    if (!op->table)
        finish(op, reads ? NULL : &err, reads ? fl_json_new_array() : NULL);
    else if (fl_json_get_int(op->request, "limit") > 1)
        list(op);
    else if (reads)
        select_rows(op);
    else if ((statement = fl_rows_write(&op->table->sql, op->request, &err)))
        ask(op, statement, true, on_written);
    else
        finish(op, &err, NULL);
}

static table *find_table(database *db, const char *resource)
{
    for (table *t = db->tables; t < db->tables + db->count; t++) {
        const size_t size = strlen(t->sql.resource);

        if (!strncasecmp(resource, t->sql.resource, size) &&
            !strcmp(resource + size, "." FL_TABLES_GROUP))
            return t;
    }
    return NULL;
}

static fl_call *send_request(void *context, fl_json *request, fl_handler handler)
{
    database *db = context;
    operation *op = request ? malloc(sizeof *op) : NULL;

    if (!op) {
        fl_json_free(request);
        return NULL;
    }
    table *t = find_table(db, fl_json_get_string(request, "resource"));
    *op = (operation){
        .call = {cancel}, .database = db, .table = t, .request = request, .handler = handler};
    fl_list_append(&db->requests, &op->link);
    fl_timer_start(clock_of(db), &op->timer, 0, start_request);
    return &op->call;
}

/* Opening and closing */

void fl_database_close(database *db)
{
    if (!db)
        return;
    fl_queries_close(&db->queries);
    fl_list_each_of (operation, link, op, &db->requests)
        if (!op->handler.done) /* the store cancels the others */
            discard(op);
    for (table *t = db->tables; t < db->tables + db->count; t++) {
        stop(&t->poll);
        fl_json_free(t->objects);
        fl_json_free(t->sql.keys);
    }
    fl_json_free(db->given);
}

static bool add_table(database *db, const fl_json *given, fl_json *kinds, fl_error *err)
{
    table *t = &db->tables[db->count++];

    t->poll = (operation){.database = db, .table = t, .handler = {.done = on_polled, .context = t}};
    if (!fl_sql_table_init(&t->sql, db->engine, given, err))
        return false;
    for (const table *other = db->tables; other < t; other++)
        if (!strcasecmp(other->sql.resource, t->sql.resource) ||
            !strcmp(other->sql.name, t->sql.name))
            return fl_bad_input(err, "\"%s\" is there twice", t->sql.resource);
    return fl_json_append(kinds, fl_json_map(FL_TEXT("apiVersion", FL_TABLES_GROUP "/v1"),
                                             FL_TEXT("kind", t->sql.resource),
                                             FL_TEXT("resource", t->sql.resource))) ||
           fl_no_memory(err);
}

static bool open_database(finlua_engine *engine, const finlua_database *host, fl_error *err)
{
    fl_runtime *runtime = &engine->runtime;
    fl_json *given = fl_document_read("tables", host->tables, strlen(host->tables), err);

    if (!given)
        return false;
    database *db = calloc(1, sizeof *db + fl_json_count(given) * sizeof(table));
    if (!db)
        return fl_json_keep_if(given, fl_no_memory(err));
    *db = (database){.engine = engine, .given = given, .poll = host->poll > 0 ? host->poll : 1};
    fl_queries_open(&db->queries, runtime, host);
    fl_list_init(&db->requests);

    fl_auto_json *kinds = fl_json_new_array();
    bool ok = (fl_json_is(given, FL_JSON_ARRAY) && fl_json_first(given)) ||
              fl_bad_input(err, "it must be a list that is not empty");
    fl_json_each (item, given)
        ok = ok && add_table(db, item, kinds, err);
    const fl_backing backing = {.send = send_request, .give_up = is_sent, .context = db};
    fl_store *store =
        ok || fl_fail_in(err, "tables")
            ? fl_memory_new_backed(&runtime->clock, &runtime->log, &backing, kinds, err)
            : NULL;
    if (!store) {
        fl_database_close(db);
        free(db);
        return false;
    }
    runtime->scripts.services.store = store;
    engine->database = db;
    store->is_polled = engine->has_host_store = engine->scripts.refuses_protects = true;
    return true;
}

finlua_status finlua_engine_use_database(finlua_engine *engine, const finlua_database *given,
                                         finlua_error *error)
{
    finlua_database own;

    FL_ENTER(given);
    const bool ok = (!fl_services_of(engine)->store ||
                     fl_fail(&err, FINLUA_ERR_MISUSE, "the engine is already connected")) &&
                    fl_api_read(finlua_database, &own, given, &err) &&
                    ((own.tables && own.query) ||
                     fl_fail(&err, FINLUA_ERR_MISUSE, "a database needs tables and query")) &&
                    ((own.poll >= 0 && own.poll <= FL_LONGEST_DELAY) ||
                     fl_bad_input(&err, "poll must be a number of seconds, and at most 30 days")) &&
                    open_database(engine, &own, &err);
    return FL_LEAVE(ok);
}
