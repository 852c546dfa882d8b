#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

/* The folder of finlua.so, in a build or under the program's own prefix; else "". */
static void find_module(char folder[PATH_MAX])
{
    static const char *const places[] = {"lua", "../lib/lua/5.4", "../lib64/lua/5.4"};
    char own[PATH_MAX], path[PATH_MAX + 32];
    char *slash = realpath("/proc/self/exe", own) ? strrchr(own, '/') : NULL;

    for (size_t i = 0; slash && i < sizeof places / sizeof *places; i++) {
        snprintf(path, sizeof path, "%.*s/%s/finlua.so", (int)(slash - own), own, places[i]);
        if (realpath(path, folder) && (slash = strrchr(folder, '/'))) {
            *slash = '\0';
            return;
        }
    }
    *folder = '\0';
}

static int start_script(finlua_engine *engine, const arguments *args)
{
    char module[PATH_MAX];

    if (count_of(args, OPT_OPERAND) != 1)
        return fail(EXIT_USAGE, "name one key, such as example.com/cleanup; see finlua new --help");
    find_module(module);
    const int status = write_files(engine, args, module, "");
    if (!status)
        puts("Run the spec with busted. The script's first lines say how to try it.");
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
