/* A host's SQL tables, with a fault at each of the engine's transactions in turn. */
#include <poll.h>
#include <sqlite3.h>
#include <stdio.h>
#include <time.h>

#include "base/json.h"
#include "test.h"

#define SCRIPT(key)                                                                                \
    "require('finlua').register('" key "', { resource = 'things', all = true,"                     \
    "  retry = { min = 0.01 }, finalize = function(row, ctx)"                                      \
    "    return ctx:step('one', function() return require('finlua.host').clean(row.spec.id) end)"  \
    "end })"

enum { ROWS = 3 };

typedef enum fault { NONE, REFUSES, LOSES_ANSWER, ANSWERS_NONSENSE, ENGINE_IS_FREED } fault;

typedef struct host {
    sqlite3 *db;
    finlua_engine *engine;
    int descriptor, transactions, fault_at, cleaned[ROWS];
    fault fault;
    finlua_call *held;
} host;

static int count(const host *h, const char *sql)
{
    sqlite3_stmt *statement;

    assert_int_equal(sqlite3_prepare_v2(h->db, sql, -1, &statement, NULL), SQLITE_OK);
    sqlite3_step(statement);
    const int found = sqlite3_column_int(statement, 0);
    sqlite3_finalize(statement);
    return found;
}

static fl_json *run(const host *h, const fl_json *given, bool writes)
{
    fl_json *rows = fl_json_new_array();
    sqlite3_stmt *statement;
    int number = 0;

    assert_int_equal(
        sqlite3_prepare_v2(h->db, fl_json_get_string(given, "sql"), -1, &statement, NULL),
        SQLITE_OK);
    fl_json_each (value, fl_json_get(given, "values"))
        sqlite3_bind_text(statement, ++number, fl_json_string(value), -1, SQLITE_STATIC);
    while (sqlite3_step(statement) == SQLITE_ROW) {
        fl_json *row = fl_json_new_array();

        for (int i = 0; i < sqlite3_column_count(statement); i++) {
            const char *text = (const char *)sqlite3_column_text(statement, i);

            fl_json_append(row, text ? fl_json_new_string(text) : fl_json_new_null());
        }
        fl_json_append(rows, row);
    }
    assert_int_equal(sqlite3_finalize(statement), SQLITE_OK);
    return fl_json_keep_if(rows, !writes) ? rows : fl_json_new_int(sqlite3_changes(h->db));
}

static void query(void *context, finlua_call *call, const char *argument)
{
    host *h = context;
    const fault now = ++h->transactions == h->fault_at ? h->fault : NONE;
    fl_auto_json *given = fl_json_parse(argument, strlen(argument), &(fl_error){0});
    fl_auto_json *results = fl_json_new_array();

    fl_json_each (statement, now == REFUSES ? NULL : fl_json_get(given, "statements"))
        fl_json_append(results, run(h, statement, fl_json_is_true(fl_json_get(given, "writes"))));
    char *text = fl_json_print(results);
    if (now == ENGINE_IS_FREED)
        h->held = call;
    else if (now == REFUSES || now == LOSES_ANSWER)
        finlua_call_fail(call, "it is down");
    else
        finlua_call_return(call, now == ANSWERS_NONSENSE ? "[\"yes\"]" : text);
    free(text);
}

static void clean(void *context, finlua_call *call, const char *argument)
{
    ((host *)context)->cleaned[argument[1] - '0']++;
    finlua_call_return(call, "true");
}

static void load(host *h, const char *name, const char *text)
{
    assert_ok(finlua_engine_load_text(h->engine, &(finlua_input){name, text, strlen(text)}, NULL));
}

static void start(host *h)
{
    const finlua_database database = {.size = sizeof database,
                                      .context = h,
                                      .tables = "[{name: things, key_column: id}]",
                                      .query = query,
                                      .poll = 0.01};

    assert_ok(finlua_engine_new(NULL, &h->engine, NULL));
    assert_ok(finlua_engine_define(h->engine, "clean", clean, NULL, h, NULL));
    assert_ok(finlua_engine_use_database(h->engine, &database, NULL));
    load(h, "a.lua", SCRIPT("example.com/a"));
    assert_ok(finlua_engine_start(h->engine, &h->descriptor, NULL));
}

static void open_host(host *h)
{
    sqlite3_open(":memory:", &h->db);
    count(h, "CREATE TABLE things (id INTEGER PRIMARY KEY, deleted_at, finlua)");
    count(h, "INSERT INTO things (id) VALUES (0), (1), (2)");
    start(h);
}

static void close_host(host *h)
{
    assert_ok(finlua_engine_free(h->engine));
    sqlite3_close(h->db);
}

static void run_while(host *h, const char *sql)
{
    for (const time_t deadline = time(NULL) + 60; count(h, sql);) {
        assert_true(time(NULL) < deadline);
        poll(&(struct pollfd){.fd = h->descriptor, .events = POLLIN}, 1,
             finlua_engine_deadline(h->engine) > 0 ? 1 : 0);
        assert_ok(finlua_engine_step(h->engine, &(bool){false}, NULL));
        if (h->held) {
            assert_ok(finlua_engine_free(h->engine));
            finlua_call_return(h->held, NULL);
            h->held = NULL;
            start(h);
        }
    }
}

static void each_row_is_cleaned_and_removed_whichever_transaction_fails(void **state)
{
    (void)state;
    for (fault each = REFUSES; each <= ENGINE_IS_FREED; each++) {
        for (int at = 1, transactions = 1; at <= transactions; at++) {
            host h = {.fault = each, .fault_at = at};

            open_host(&h);
            count(&h, "UPDATE things SET deleted_at = datetime() WHERE id > 0");
            run_while(&h, "SELECT count(*) > 1 FROM things");
            assert_int_equal(count(&h, "SELECT count(*) FROM things WHERE id = 0"), 1);
            assert_true(!h.cleaned[0] && h.cleaned[1] && h.cleaned[2]);
            transactions = h.transactions;
            close_host(&h);
        }
    }
}

static void a_key_whose_script_has_gone_holds_the_rows(void **state)
{
    host h = {0};

    (void)state;
    open_host(&h);
    load(&h, "b.lua", SCRIPT("example.com/b"));
    count(&h, "UPDATE things SET deleted_at = datetime() WHERE id = 0");
    run_while(&h, "SELECT count(*) = 3 FROM things");
    assert_ok(finlua_engine_unload(h.engine, "b.lua", NULL));
    count(&h, "UPDATE things SET deleted_at = datetime() WHERE id = 1");
    run_while(
        &h, "SELECT count(*) FROM things WHERE id = 1 AND"
            "  json_extract(finlua, '$.object.metadata.finalizers') IS NOT '[\"example.com/b\"]'");
    assert_int_equal(count(&h, "SELECT count(*) FROM things"), 2);
    load(&h, "b.lua", SCRIPT("example.com/b"));
    run_while(&h, "SELECT count(*) = 2 FROM things");
    assert_true(h.cleaned[0] == 2 && h.cleaned[1] == 2);
    close_host(&h);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_row_is_cleaned_and_removed_whichever_transaction_fails),
        cmocka_unit_test(a_key_whose_script_has_gone_holds_the_rows)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
