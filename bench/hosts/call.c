/* call SCRIPT OBJECT TIMES */
#include <finlua/finlua.h>
#include <stdio.h>
#include <stdlib.h>

static void clean(void *context, finlua_call *call, const char *argument)
{
    (void)context, (void)argument;
    finlua_call_return(call, "true");
}

int main(int argc, char **argv)
{
    static char object[1 << 20];
    FILE *file = argc == 4 ? fopen(argv[2], "re") : NULL;
    const finlua_options options = {.size = sizeof options};
    finlua_engine *engine = NULL;
    finlua_error error = {0};

    if (!file)
        return 2;
    const size_t size = fread(object, 1, sizeof object, file);
    fclose(file);
    bool failed = finlua_engine_new(&options, &engine, &error) ||
                  finlua_engine_define(engine, "clean", clean, NULL, NULL, &error) ||
                  finlua_engine_load(engine, argv[1], &error);
    for (long times = strtol(argv[3], NULL, 10); times > 0 && !failed; times--) {
        finlua_result *result = NULL;

        failed = finlua_engine_finalize(engine, object, size, &result, &error) ||
                 finlua_result_outcome(result, "example.com/k") != FINLUA_RELEASED ||
                 !finlua_result_object(result);
        finlua_result_free(result);
    }
    fputs(error.message, stderr);
    finlua_engine_free(engine);
    return failed;
}
