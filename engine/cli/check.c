#include "cli.h"

static int check(finlua_engine *engine, const arguments *args)
{
    finlua_format format;
    finlua_error error;
    char *text = NULL;
    int status = format_of(args, &format);

    if (!status)
        status = load_scripts(engine, args);
    if (!status && finlua_engine_describe(engine, format, &text, &error))
        status = fail_with(&error);
    print_result(text);
    return status;
}

const command CHECK_COMMAND = {
    .name = "check",
    .operands = "PATH...",
    .summary = "report every mistake in the scripts",
    .description =
        "Loads the scripts, and reports every mistake with its file and line. It needs no cluster.",
    .options = OPTION(OUTPUT) | SCRIPT_OPTIONS,
    .run = check};
