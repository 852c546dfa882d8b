/* A host's store whose rows are many, or slow to reach. */
#include <poll.h>
#include <stdio.h>

#include "test.h"

#define KEY "example.com/a"
#define SCRIPT(body)                                                                               \
    "local finlua, kube = require 'finlua', require 'finlua.kube' "                                \
    "finlua.register('" KEY                                                                        \
    "', { resource = 'widgets', all = true, timeout = 0.2, retry = { min = 100 }, "                \
    "finalize = function(obj, ctx) " body " end })"
#define KINDS "[{apiVersion: example.com/v1, kind: Widget, resource: widgets}]"
#define SETTLED "{\"metadata\":{\"uid\":\"s\",\"finalizers\":[\"" KEY "\"]}}"
#define DOOMED                                                                                     \
    "{\"metadata\":{\"uid\":\"d\",\"finalizers\":[\"" KEY                                          \
    "\"],\"deletionTimestamp\":\"2026-01-01T00:00:00Z\"}}"

enum { ROWS = 5000 };

typedef struct host {
    finlua_engine *engine;
    int descriptor, reads, most_reads, released, failed, cancelled;
    char key[16], row[1024], written[1024], log[2048];
    finlua_call *write;
    bool is_unordered, was_told_keys;
} host;

static void on_outcome(void *context, const finlua_outcome_record *record)
{
    host *h = context;

    h->released += record->outcome == FINLUA_RELEASED;
    h->failed += record->outcome == FINLUA_FAILED;
}

static void on_log(void *context, const finlua_log_record *record)
{
    host *h = context;
    const size_t used = strlen(h->log);

    snprintf(h->log + used, sizeof h->log - used, "%s\n", record->message);
}

static int set_up(void **state)
{
    host *h = *state = calloc(1, sizeof *h);
    const finlua_options options = {.size = sizeof options,
                                    .log = on_log,
                                    .log_context = h,
                                    .outcome = on_outcome,
                                    .outcome_context = h};

    return !h || finlua_engine_new(&options, &h->engine, NULL);
}

static int tear_down(void **state)
{
    host *h = *state;

    finlua_engine_free(h->engine);
    finlua_call_fail(h->write, "too late");
    free(h);
    return 0;
}

static void start(host *h, const char *text)
{
    assert_ok(
        finlua_engine_load_text(h->engine, &(finlua_input){"s.lua", text, strlen(text)}, NULL));
    assert_ok(finlua_engine_start(h->engine, &h->descriptor, NULL));
}

static void step(host *h)
{
    bool running;

    h->reads = 0;
    poll(&(struct pollfd){.fd = h->descriptor, .events = POLLIN}, 1,
         finlua_engine_deadline(h->engine) > 0);
    assert_ok(finlua_engine_step(h->engine, &running, NULL));
    h->most_reads = h->reads > h->most_reads ? h->reads : h->most_reads;
}

#define run_until(h, condition)                                                                    \
    for (int steps = 0; !(condition); step(h))                                                     \
    assert_true(steps++ < 30000)

/* The rows are "0000" and up. The last alone is being deleted, until it has gone. */
static finlua_status read_row(void *context, const char *resource, const char *from,
                              const char **key, const char **json, finlua_error *error)
{
    host *h = context;
    const long number = strtol(from, NULL, 10) + (strlen(from) > 4);

    (void)error;
    h->reads++;
    snprintf(h->key, sizeof h->key, "%04d", (int)number % 10000);
    if (strcmp(resource, "widgets.example.com") == 0 && number < ROWS - h->released) {
        *key = h->key;
        *json = number == ROWS - 1 ? DOOMED : SETTLED;
    }
    return FINLUA_OK;
}

static finlua_status accept_row(void *context, const char *resource, const char *key,
                                const char *old, const char *json, finlua_error *error)
{
    (void)context, (void)resource, (void)key, (void)old, (void)json, (void)error;
    return FINLUA_OK;
}

static void no_step_reads_a_whole_table(void **state)
{
    host *h = *state;
    const finlua_store store = {sizeof store, h, KINDS, read_row, accept_row};

    assert_ok(finlua_engine_use_store(h->engine, &store, NULL));
    start(h, "local finlua, kube = require 'finlua', require 'finlua.kube' "
             "finlua.register('" KEY "', { resource = 'widgets', all = true, finalize = function() "
             "  local widgets = kube.resource 'widgets' "
             "  widgets:delete_collection { selector = 'none' } "
             "  return #widgets:list { field_selector = 'metadata.uid=d', limit = 1 } == 1 end })");
    run_until(h, h->released || h->failed);
    assert_int_equal(h->released, 1);
    assert_in_range(h->most_reads, 1, 1100);
}

/* There is one row, "w", while `row` is not empty. */
static void read_page(void *context, finlua_call *call, const finlua_page *page)
{
    host *h = context;

    h->was_told_keys =
        h->was_told_keys || (page->settled_by && !strcmp(page->settled_by, "[\"" KEY "\"]"));
    if (*h->row && strcmp(page->resource, "widgets.example.com") == 0 &&
        strcmp(page->from, "w") <= 0)
        assert_ok(finlua_call_add_row(call, "w", h->row));
    if (h->is_unordered)
        assert_ok(finlua_call_add_row(call, "a", SETTLED));
    finlua_call_return(call, NULL);
}

static void write_later(void *context, finlua_call *call, const char *resource, const char *key,
                        const char *old, const char *json)
{
    host *h = context;

    if (strcmp(resource, "widgets.example.com") != 0) {
        finlua_call_fail(call, "it is not kept");
        return;
    }
    assert_null(h->write);
    assert_string_equal(key, "w");
    assert_string_equal(old, h->row);
    snprintf(h->written, sizeof h->written, "%s", json ? json : "");
    h->write = call;
}

static void note_cancel(void *context, finlua_call *call)
{
    host *h = context;

    h->cancelled += call == h->write;
}

static void land(host *h)
{
    finlua_call *call = h->write;

    h->write = NULL;
    memcpy(h->row, h->written, sizeof h->row);
    finlua_call_return(call, NULL);
}

static void use_slow_rows(host *h)
{
    const finlua_async_store store = {sizeof store, h, KINDS, read_page, write_later, note_cancel};

    snprintf(h->row, sizeof h->row, DOOMED);
    assert_ok(finlua_engine_use_async_store(h->engine, &store, NULL));
}

static void a_release_counts_only_once_the_host_has_written_it(void **state)
{
    host *h = *state;

    use_slow_rows(h);
    start(h, SCRIPT("return ctx.attempt == 1"));
    run_until(h, h->write);
    finlua_call_conflict(h->write);
    h->write = NULL;
    snprintf(h->row, sizeof h->row, "{\"spec\":1,%s", &DOOMED[1]);
    run_until(h, h->write && !*h->written);
    assert_int_equal(h->released, 0);
    land(h);
    run_until(h, h->released);
    assert_true(h->was_told_keys);
}

static void a_write_that_lands_after_its_cancel_is_seen(void **state)
{
    host *h = *state;

    use_slow_rows(h);
    start(
        h,
        SCRIPT("kube.resource('widgets'):patch('w', { metadata = { finalizers = finlua.null } })"));
    run_until(h, h->cancelled);
    run_until(h, h->failed);
    *h->written = '\0';
    land(h);
    run_until(h, strstr(h->log, "the object is gone"));
}

static void rows_out_of_order_are_refused(void **state)
{
    host *h = *state;

    use_slow_rows(h);
    h->is_unordered = true;
    start(h, SCRIPT("return true"));
    run_until(h, strstr(h->log, "it gave the key \"a\" after \"w\", and not in byte order"));
    assert_null(h->write);
}

#define HOSTED(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {HOSTED(no_step_reads_a_whole_table),
                                       HOSTED(a_release_counts_only_once_the_host_has_written_it),
                                       HOSTED(a_write_that_lands_after_its_cancel_is_seen),
                                       HOSTED(rows_out_of_order_are_refused)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
