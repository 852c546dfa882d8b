/* An application whose rows are in PostgreSQL, reached with libpq's asynchronous calls.
 *   tenants CONNINFO SCRIPT [all]
 * It finishes the deletions in the table of schema.sql, and says how long its steps took. With
 * "all" it lists every row, and not only those that need work. */
#include <finlua/finlua.h>
#include <libpq-fe.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define RESOURCE "tenants.example.com"

/* Queries go out in a pipeline, so their results come in the order of this queue. */
typedef struct query {
    struct query *next;
    finlua_call *call;
    bool is_write;
} query;

typedef struct app {
    PGconn *db;
    query *first, *last;
    PGresult *result; /* of the first */
    bool lists_all;
} app;

static void send_query(app *a, finlua_call *call, bool is_write, const char *sql,
                       const char *const values[3])
{
    query *q = malloc(sizeof *q);

    if (!q || !PQsendQueryParams(a->db, sql, 3, NULL, values, NULL, NULL, 0) ||
        !PQpipelineSync(a->db)) {
        finlua_call_fail(call, PQerrorMessage(a->db));
        free(q);
        return;
    }
    *q = (query){.call = call, .is_write = is_write};
    *(a->first ? &a->last->next : &a->first) = q;
    a->last = q;
}

static void read_page(void *context, finlua_call *call, const finlua_page *page)
{
    app *a = context;
    char limit[24];

    snprintf(limit, sizeof limit, "%zu", page->limit);
    if (strcmp(page->resource, RESOURCE) != 0)
        finlua_call_return(call, NULL);
    else
        send_query(
            a, call, false,
            "SELECT name, object FROM tenants WHERE name >= $1 AND ($3::jsonb IS NULL"
            "  OR object #>> '{metadata,deletionTimestamp}' IS NOT NULL"
            "  OR NOT coalesce(object #> '{metadata,finalizers}' @> $3, false))"
            "ORDER BY name LIMIT $2",
            (const char *const[]){page->from, limit, a->lists_all ? NULL : page->settled_by});
}

static void write_row(void *context, finlua_call *call, const char *resource, const char *key,
                      const char *old, const char *json)
{
    if (!old || strcmp(resource, RESOURCE) != 0)
        finlua_call_fail(call, "it is not kept");
    else
        send_query(context, call, true,
                   json
                       ? "UPDATE tenants SET object = $3 WHERE name = $1 AND object = $2"
                       : "DELETE FROM tenants WHERE name = $1 AND object = $2 AND $3::text IS NULL",
                   (const char *const[]){key, old, json});
}

/* A query's transaction has ended only at its sync, so its result waits for that. */
static void answer(const query *q, PGresult *result)
{
    for (int row = 0; row < PQntuples(result); row++)
        finlua_call_add_row(q->call, PQgetvalue(result, row, 0), PQgetvalue(result, row, 1));
    if (!result || PQresultStatus(result) == PGRES_FATAL_ERROR)
        finlua_call_fail(q->call, PQresultErrorMessage(result));
    else if (q->is_write && strcmp(PQcmdTuples(result), "1") != 0)
        finlua_call_conflict(q->call);
    else
        finlua_call_return(q->call, NULL);
}

static void end_query(app *a)
{
    query *q = a->first;

    answer(q, a->result);
    PQclear(a->result);
    a->result = NULL;
    a->first = q->next;
    free(q);
}

static bool take_results(app *a)
{
    if (!PQconsumeInput(a->db))
        return false;
    while (a->first && !PQisBusy(a->db)) {
        PGresult *result = PQgetResult(a->db);

        if (PQresultStatus(result) == PGRES_PIPELINE_SYNC) {
            PQclear(result);
            end_query(a);
        } else if (result) {
            PQclear(a->result);
            a->result = result;
        }
    }
    return true;
}

static double now(void)
{
    struct timespec time;

    timespec_get(&time, TIME_UTC);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static finlua_status serve(app *a, finlua_engine *engine, finlua_error *error)
{
    struct pollfd waits[] = {{.events = POLLIN}, {.fd = PQsocket(a->db)}};
    finlua_status status = finlua_engine_start(engine, &waits[0].fd, error);
    const double started = now();
    double longest = 0;

    for (bool running = true; running && !status;) {
        const double seconds = finlua_engine_deadline(engine);

        waits[1].events = (short)(POLLIN | (PQflush(a->db) ? POLLOUT : 0));
        poll(waits, 2, seconds < 0 || seconds > 60 ? 60000 : (int)(seconds * 1000 + 0.999));
        if (waits[1].revents && !take_results(a)) {
            snprintf(error->message, sizeof error->message, "%s", PQerrorMessage(a->db));
            return FINLUA_ERR_NETWORK;
        }
        const double before = now();
        status = finlua_engine_step(engine, &running, error);
        longest = now() - before > longest ? now() - before : longest;
    }
    printf("ran for %.2f s; the longest step took %.1f ms\n", now() - started, longest * 1000);
    return status;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: tenants CONNINFO SCRIPT [all]\n", stderr);
        return 2;
    }
    app a = {.db = PQconnectdb(argv[1]), .lists_all = argc > 3};
    const finlua_async_store store = {
        .size = sizeof store,
        .context = &a,
        .kinds = "[{apiVersion: example.com/v1, kind: Tenant, resource: tenants}]",
        .read = read_page,
        .write = write_row};
    finlua_engine *engine = NULL;
    finlua_error error;

    snprintf(error.message, sizeof error.message, "%s", PQerrorMessage(a.db));
    const bool failed =
        PQstatus(a.db) != CONNECTION_OK || PQsetnonblocking(a.db, 1) ||
        !PQenterPipelineMode(a.db) || finlua_engine_new(NULL, &engine, &error) ||
        finlua_engine_use_async_store(engine, &store, &error) ||
        finlua_engine_operate(
            engine, &(finlua_operation){.size = sizeof(finlua_operation), .once = true}, &error) ||
        finlua_engine_load(engine, argv[2], &error) || serve(&a, engine, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    finlua_engine_free(engine);
    while (a.first)
        end_query(&a); /* every call must be answered */
    PQfinish(a.db);
    return failed;
}
