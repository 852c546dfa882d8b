/* host call|approve SCRIPT OBJECT TIMES
 * host serve SCRIPT KUBECONFIG NAMESPACE HOME */
#include <finlua/finlua.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEY "example.com/k"

static void clean(void *context, finlua_call *call, const char *argument)
{
    (void)context, (void)argument;
    finlua_call_return(call, "true");
}

static void on_log(void *context, const finlua_log_record *record)
{
    (void)context;
    fprintf(stderr, "[%s] %s: %s\n", record->key, record->object, record->message);
}

static bool serve(finlua_engine *engine, char **argv, finlua_error *error)
{
    const finlua_cluster cluster = {.size = sizeof cluster, .kubeconfig = argv[3]};
    const finlua_operation how = {.size = sizeof how, .own_namespace = argv[5]};

    return !finlua_engine_add_namespace(engine, argv[4], error) &&
           !finlua_engine_connect(engine, &cluster, error) &&
           !finlua_engine_operate(engine, &how, error) && !finlua_engine_run(engine, error);
}

static bool call(finlua_engine *engine, char **argv, finlua_error *error)
{
    static char object[1 << 20];
    FILE *file = fopen(argv[3], "re");
    const bool approves = strcmp(argv[1], "approve") == 0;
    bool ok = file && fread(object, 1, sizeof object - 1, file) > 0;

    if (file)
        fclose(file);
    for (long times = strtol(argv[4], NULL, 10); times > 0 && ok; times--) {
        finlua_result *result = NULL;
        char *approved = NULL;

        ok = !approves || !finlua_engine_approve(engine, KEY, object, NULL, &approved, error);
        const char *text = approved ? approved : object;
        ok = ok && !finlua_engine_finalize(engine, text, strlen(text), &result, error) &&
             finlua_result_outcome(result, KEY) == FINLUA_RELEASED && finlua_result_object(result);
        finlua_result_free(result);
        finlua_free(approved);
    }
    return ok;
}

int main(int argc, char **argv)
{
    const bool serves = argc == 6;
    const finlua_options options = {.size = sizeof options, .log = serves ? on_log : NULL};
    finlua_engine *engine = NULL;
    finlua_error error = {0};
    const bool ok = argc >= 5 && !finlua_engine_new(&options, &engine, &error) &&
                    !finlua_engine_define(engine, "clean", clean, NULL, NULL, &error) &&
                    !finlua_engine_load(engine, argv[2], &error) &&
                    (serves ? serve : call)(engine, argv, &error);

    fputs(error.message, stderr);
    finlua_engine_free(engine);
    return !ok;
}
