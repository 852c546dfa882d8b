/* An application with its own database and its own poll loop, and no Kubernetes.
 *   uploads SCRIPT
 * It keeps uploads.db and files/ in the current folder, and reads the lines "add NAME" and "delete
 * NAME". At the end of its input it finishes the deletions, those of an earlier run too. */
#include <errno.h>
#include <finlua/finlua.h>
#include <poll.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define NAME "%63[a-z0-9-]"

typedef struct app {
    sqlite3 *db;
    sqlite3_stmt *last; /* what it has read stays valid until the next query */
    finlua_engine *engine;
} app;

/* Gives SQLITE_ROW, SQLITE_DONE or an error. */
static int query(app *a, const char *sql, const char *first, const char *second)
{
    sqlite3_finalize(a->last);
    const int status = sqlite3_prepare_v2(a->db, sql, -1, &a->last, NULL);
    sqlite3_bind_text(a->last, 1, first, -1, SQLITE_TRANSIENT);
    sqlite3_bind_text(a->last, 2, second, -1, SQLITE_TRANSIENT);
    return status == SQLITE_OK ? sqlite3_step(a->last) : status;
}

static finlua_status report(const app *a, int status, finlua_error *error)
{
    snprintf(error->message, sizeof error->message, "%s", sqlite3_errmsg(a->db));
    return status == SQLITE_ROW || status == SQLITE_DONE ? FINLUA_OK : FINLUA_ERR_REFUSED;
}

static finlua_status read_row(void *context, const char *resource, const char *from,
                              const char **key, const char **json, finlua_error *error)
{
    app *a = context;

    if (strcmp(resource, "uploads.example.com") != 0)
        return FINLUA_OK;
    const int status = query(a,
                             "SELECT name, json_object('metadata', json_object('uid', uid,"
                             "  'finalizers', json(finalizers), 'deletionTimestamp', deleted_at))"
                             "FROM uploads WHERE name >= ?1 ORDER BY name LIMIT 1",
                             from, NULL);
    if (status == SQLITE_ROW) {
        *key = (const char *)sqlite3_column_text(a->last, 0);
        *json = (const char *)sqlite3_column_text(a->last, 1);
    }
    return report(a, status, error);
}

/* Nobody else writes the database, so the row is still `old`. */
static finlua_status write_row(void *context, const char *resource, const char *key,
                               const char *old, const char *json, finlua_error *error)
{
    const char *sql =
        json ? "UPDATE uploads SET deleted_at = json_extract(?2, '$.metadata.deletionTimestamp'),"
               "  finalizers = json_extract(?2, '$.metadata.finalizers') WHERE name = ?1"
             : "DELETE FROM uploads WHERE name = ?1";

    if (!old || strcmp(resource, "uploads.example.com") != 0)
        return FINLUA_ERR_REFUSED;
    return report(context, query(context, sql, key, json), error);
}

/* host.remove_file(name) */
static void remove_file(void *context, finlua_call *call, const char *argument)
{
    char path[80] = "files/";

    (void)context;
    if (sscanf(argument, "\"" NAME, path + strlen(path)) != 1)
        finlua_call_fail(call, "that is not an upload's name");
    else if (unlink(path) != 0 && errno != ENOENT)
        finlua_call_fail(call, strerror(errno));
    else
        finlua_call_return(call, NULL);
}

/* A row is born with its key, and before its file, so that no file can be left without either. */
static void obey(app *a, const char *line)
{
    char path[80] = "files/", *name = path + strlen(path);
    FILE *file;

    if (sscanf(line, "add " NAME, name) == 1) {
        if (query(a,
                  "INSERT INTO uploads VALUES (?1, hex(randomblob(16)), '[\"example.com/file\"]', "
                  "NULL)",
                  name, NULL) == SQLITE_DONE &&
            (file = fopen(path, "w")))
            fclose(file);
    } else if (sscanf(line, "delete " NAME, name) == 1) {
        query(a,
              "UPDATE uploads SET deleted_at = strftime('%Y-%m-%dT%H:%M:%SZ') WHERE name = ?1 AND "
              "deleted_at IS NULL",
              name, NULL);
    } else {
        fprintf(stderr, "not understood: %s", line);
        return;
    }
    finlua_engine_notify(a->engine, "uploads", name, NULL);
}

static void on_outcome(void *context, const finlua_outcome_record *record)
{
    (void)context;
    printf("%s: %s\n", record->object,
           record->outcome == FINLUA_RELEASED ? "removed" : record->message);
    fflush(stdout);
}

static finlua_status serve(app *a, finlua_error *error)
{
    struct pollfd waits[] = {{.events = POLLIN}, {.fd = STDIN_FILENO, .events = POLLIN}};
    finlua_status status = finlua_engine_start(a->engine, &waits[0].fd, error);
    char line[256];

    setvbuf(stdin, NULL, _IONBF, 0); /* or poll would not see lines that wait in the buffer */
    for (bool running = true; running && !status;) {
        if (waits[1].fd < 0 && query(a, "SELECT 1 FROM uploads WHERE deleted_at IS NOT NULL", NULL,
                                     NULL) != SQLITE_ROW)
            finlua_engine_stop(a->engine);

        const double seconds = finlua_engine_deadline(a->engine);
        poll(waits, 2, seconds < 0 || seconds > 60 ? 60000 : (int)(seconds * 1000 + 0.999));
        if (waits[1].revents && fgets(line, sizeof line, stdin))
            obey(a, line);
        else if (waits[1].revents)
            waits[1].fd = -1;
        status = finlua_engine_step(a->engine, &running, error);
    }
    return status;
}

int main(int argc, char **argv)
{
    app a = {0};
    const finlua_options options = {.size = sizeof options, .outcome = on_outcome};
    const finlua_store store = {
        .size = sizeof store,
        .context = &a,
        .kinds = "[{apiVersion: example.com/v1, kind: Upload, resource: uploads}]",
        .read = read_row,
        .write = write_row};
    finlua_error error;

    if (argc != 2) {
        fputs("usage: uploads SCRIPT\n", stderr);
        return 2;
    }
    mkdir("files", 0700);
    sqlite3_open("uploads.db", &a.db);
    const bool failed =
        report(&a,
               query(&a,
                     "CREATE TABLE IF NOT EXISTS uploads (name TEXT PRIMARY KEY, uid, finalizers, "
                     "deleted_at)",
                     NULL, NULL),
               &error) ||
        finlua_engine_new(&options, &a.engine, &error) ||
        finlua_engine_define(a.engine, "remove_file", remove_file, NULL, NULL, &error) ||
        finlua_engine_use_store(a.engine, &store, &error) ||
        finlua_engine_load(a.engine, argv[1], &error) || serve(&a, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    finlua_engine_free(a.engine);
    sqlite3_finalize(a.last);
    sqlite3_close(a.db);
    return failed;
}
