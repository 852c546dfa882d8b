#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/* The command makes all text printable by itself, and adds the colours. */
static void print_styled(void *engine, const char *text, size_t size)
{
    clear_progress();
    fwrite(text, 1, size, stdout);
    putchar('\n');
    if (fflush(stdout) != 0)
        finlua_engine_stop(engine);
}

static int show_status(finlua_engine *engine, const arguments *args)
{
    static const char *const formats[] = {"tree", "table", "json", NULL};
    const char *last = value_of(args, OPT_OPERAND);
    const bool names_object = last && access(last, F_OK) != 0 && strchr(last, '/') &&
                              !strchr("./", *last) && !strstr(last, ".lua");
    int status = choice_of(args, OPT_OUTPUT, formats, &(int){0});

    if (!status && last && !names_object)
        status = load_scripts(engine, args);
    if (!status)
        status = connect_cluster(engine, args);
    return status ? status
                  : run_scripted(engine, args, names_object ? "objects" : "", print_styled, engine);
}

const command STATUS_COMMAND = {
    .name = "status",
    .operands = "[PATH... | KIND/NAME]",
    .summary = "say why a deletion is stuck, and what to do next",
    .description = "Follows what is being deleted down to the root cause, and suggests the next "
                   "command: for all kinds,\n"
                   "for those of the given scripts, or for one object. It only reads, and needs no "
                   "running engine.",
    .options =
        OPTION(WATCH) | OPTION(OWN_NAMESPACE) | OPTION(OUTPUT) | CLUSTER_OPTIONS | SCRIPT_OPTIONS,
    .helps = (const struct help[]){{OPT_OUTPUT, "tree, table or json (tree)"},
                                   {OPT_SCRIPT_MEMORY,
                                    "memory for each script, and for the lists (1024)"},
                                   {0}},
    .script_memory = 1024,
    .run = show_status};
