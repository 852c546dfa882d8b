#include "cli.h"

static int retire(finlua_engine *engine, const arguments *args)
{
    finlua_format format;
    int status = format_of(args, &format);

    if (!status && !count_of(args, OPT_OPERAND))
        status = fail(EXIT_USAGE, "name the key; see finlua retire --help");
    if (!status)
        status = connect_cluster(engine, args);
    return status ? status : run_scripted(engine, args, "", print_line, engine);
}

const command RETIRE_COMMAND = {
    .name = "retire",
    .operands = "KEY [KIND[/NAME]...]",
    .summary = "remove a key from objects, without cleanup",
    .description =
        "Shows the objects that have KEY: in all kinds, in the given kinds, or the named ones. "
        "With --yes it\n"
        "removes that key and no other, and no cleanup runs. If it is cut short, run it again.",
    .options = OPTION(YES) | OPTION(OUTPUT) | CLUSTER_OPTIONS | OPTION(LOG_LEVEL) | OPTION(HELP),
    .run = retire};
