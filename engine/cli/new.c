/* The files' texts are the library's own, and come as a name and then a text, by turns. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli.h"

/* Where the editor's annotations go. They belong to this release, so they are replaced. */
#define OURS ".finlua/"

typedef struct writing {
    char name[PATH_MAX]; /* "" while a name comes next */
    bool only_looks;
    int status;
} writing;

static bool write_file(char *name, const char *text, size_t size, const char *mode)
{
    for (char *slash = name; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(name, 0777);
    }
    FILE *file = fopen(name, mode);
    const bool written = file && fwrite(text, 1, size, file) == size;
    return file && fclose(file) == 0 && written;
}

static int place(char *name, const char *text, size_t size, bool only_looks)
{
    const bool is_ours = strncmp(name, OURS, strlen(OURS)) == 0;
    struct stat info;
    const bool exists = !is_ours && lstat(name, &info) == 0;

    if (exists && *name != '.')
        return fail(EXIT_USAGE, "%s is there already, so nothing was written", name);
    if (only_looks)
        return EXIT_DONE;
    if (!exists && !write_file(name, text, size, is_ours ? "we" : "wxe"))
        return fail(EXIT_USAGE, "cannot write %s: %s", name, strerror(errno));
    if (!is_ours)
        printf("%s %s\n", exists ? "kept " : "wrote", name);
    return EXIT_DONE;
}

static void on_output(void *context, const char *text, size_t size)
{
    writing *w = context;

    if (!*w->name) {
        snprintf(w->name, sizeof w->name, "%.*s", (int)size, text);
        return;
    }
    if (!w->status)
        w->status = place(w->name, text, size, w->only_looks);
    *w->name = '\0';
}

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
    writing w = {.only_looks = true};
    char module[PATH_MAX];

    if (count_of(args, OPT_OPERAND) != 1)
        return fail(EXIT_USAGE, "name one key, such as example.com/cleanup; see finlua new --help");
    find_module(module);
    for (int pass = 0; pass < 2 && !w.status; pass++, w.only_looks = false) {
        const int status = run_scripted(engine, args, module, on_output, &w);

        if (status)
            return status;
    }
    if (!w.status)
        puts("Run the spec with busted. The script's first lines say how to try it.");
    return w.status;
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
