/* Hands one deleted object to a Lua finalizer, with no cluster and no loop.
 *   cc minimal.c $(pkg-config --cflags --libs finlua) */
#include <finlua/finlua.h>
#include <stdio.h>

static const char SCRIPT[] = "require('finlua').register('example.com/goodbye', {\n"
                             "  resource = 'configmaps',\n"
                             "  all = true,\n"
                             "  finalize = function(obj)\n"
                             "    print('goodbye,', obj:get_name())\n"
                             "    return true\n"
                             "  end,\n"
                             "})";

static const char OBJECT[] = "{\"apiVersion\": \"v1\", \"kind\": \"ConfigMap\", \"metadata\": {"
                             "\"name\": \"world\", \"finalizers\": [\"example.com/goodbye\"],"
                             "\"deletionTimestamp\": \"2026-01-01T00:00:00Z\"}}";

static void on_log(void *context, const finlua_log_record *record)
{
    (void)context;
    puts(record->message);
}

int main(void)
{
    const finlua_options options = {.size = sizeof options, .log = on_log};
    const finlua_input script = {"goodbye.lua", SCRIPT, sizeof SCRIPT - 1};
    finlua_engine *engine = NULL;
    finlua_result *result = NULL;
    finlua_error error;

    const bool failed = finlua_engine_new(&options, &engine, &error) ||
                        finlua_engine_load_text(engine, &script, &error) ||
                        finlua_engine_finalize(engine, OBJECT, sizeof OBJECT - 1, &result, &error);
    if (failed)
        fprintf(stderr, "%s\n", error.message);
    else if (finlua_result_outcome(result, "example.com/goodbye") == FINLUA_RELEASED)
        puts("released: save finlua_result_object(result), and the object goes");
    finlua_result_free(result);
    finlua_engine_free(engine);
    return failed;
}
