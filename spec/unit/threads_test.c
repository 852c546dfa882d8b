/* Two engines in two threads, answered and stopped from others. ./dev runs it under
 * ThreadSanitizer. */
#include <pthread.h>
#include <stdatomic.h>

#include "test.h"

enum { CALLS = 200 };

static const char SCRIPT[] =
    "require('finlua').register('example.com/a', { resource = 'pods', all = true, finalize = "
    "function(obj) "
    "  local token = require('finlua.crypto').jwt({}, { algorithm = 'HS256', key = 'key' })"
    "  assert(not pcall(require('finlua.http').get, 'ftp://refused'))"
    "  return require('finlua.host').later(token) end })";
static const char POD[] = "{apiVersion: v1, kind: Pod, metadata: {finalizers: [example.com/a], "
                          "deletionTimestamp: '2026-01-01T00:00:00Z'}}";

typedef struct worker {
    pthread_t thread, answerers[CALLS];
    finlua_engine *engine;
    atomic_bool is_ready;
    int calls, released;
    finlua_status ran;
} worker;

static void *answer(void *call)
{
    finlua_call_return(call, "true");
    return NULL;
}

static void later(void *context, finlua_call *call, const char *argument)
{
    worker *w = context;

    (void)argument;
    pthread_create(&w->answerers[w->calls++], NULL, answer, call);
}

static finlua_status read_nothing(void *context, const char *resource, const char *from,
                                  const char **key, const char **json, finlua_error *error)
{
    (void)resource, (void)from, (void)error;
    *key = *json = NULL;
    ((worker *)context)->is_ready = true;
    return FINLUA_OK;
}

static finlua_status write_nothing(void *context, const char *resource, const char *key,
                                   const char *old, const char *json, finlua_error *error)
{
    (void)context, (void)resource, (void)key, (void)old, (void)json, (void)error;
    return FINLUA_ERR_REFUSED;
}

static void *work(void *context)
{
    worker *w = context;
    const finlua_store store = {
        .size = sizeof store, .context = w, .read = read_nothing, .write = write_nothing};

    finlua_engine_new(NULL, &w->engine, NULL);
    finlua_engine_define(w->engine, "later", later, NULL, w, NULL);
    finlua_engine_load_text(w->engine, &(finlua_input){"s.lua", SCRIPT, sizeof SCRIPT - 1}, NULL);
    for (int i = 0; i < CALLS; i++) {
        finlua_result *result;

        finlua_engine_finalize(w->engine, POD, sizeof POD - 1, &result, NULL);
        w->released += finlua_result_outcome(result, "example.com/a") == FINLUA_RELEASED;
        finlua_result_free(result);
    }
    finlua_engine_use_store(w->engine, &store, NULL);
    w->ran = finlua_engine_run(w->engine, NULL);
    w->is_ready = true;
    return NULL;
}

static void two_engines_run_in_two_threads(void **state)
{
    static worker workers[2];

    (void)state;
    for (worker *w = workers; w < workers + 2; w++)
        assert_int_equal(pthread_create(&w->thread, NULL, work, w), 0);
    for (worker *w = workers; w < workers + 2; w++) {
        while (!w->is_ready)
            sched_yield();
        finlua_engine_reload(w->engine);
        finlua_engine_stop(w->engine);
        pthread_join(w->thread, NULL);
        assert_ok(finlua_engine_free(w->engine));
        for (int i = 0; i < w->calls; i++)
            pthread_join(w->answerers[i], NULL);
        assert_ok(w->ran);
        assert_int_equal(w->released, CALLS);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(two_engines_run_in_two_threads)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
