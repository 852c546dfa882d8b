#include <stdio.h>

#include "cli.h"

static int start_script(finlua_engine *engine, const arguments *args)
{
    if (count_of(args, OPT_OPERAND) != 1)
        return fail(EXIT_USAGE, "name one key, such as example.com/cleanup; see finlua new --help");
    const int status = write_files(engine, args, "", "");
    if (!status)
        puts("With finlua on your PATH, run the spec with busted. The script's first lines say how "
             "to try it.");
    return status;
}

const command NEW_COMMAND = {
    .name = "new",
    .operands = "KEY",
    .summary = "write a starter script, its spec and a sample object",
    .description =
        "Writes a starter script for KEY into this folder, with a spec, a sample object and\n"
        "settings for busted and for an editor. It replaces no file of yours.",
    .options = OPTION(HELP),
    .run = start_script};
