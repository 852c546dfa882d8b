#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum { MOST_CRASHES = 1000 };

static int read_all(const arguments *args, option_id id, inputs *all)
{
    int status = EXIT_DONE;

    for (size_t i = 0; i < args->count && !status; i++)
        if (args->list[i].id == id)
            status = add_manifests(all, args->list[i].value);
    return status;
}

static int run_trial(finlua_engine *engine, const finlua_trial *trial)
{
    finlua_error error;
    char *report = NULL;
    const finlua_status status = finlua_engine_try(engine, trial, &report, &error);

    if (!report)
        return fail_with(&error);
    print_result(report);
    return status ? EXIT_FAULT : EXIT_DONE;
}

static int read_and_run(finlua_engine *engine, const arguments *args, finlua_trial trial)
{
    const char *reply = value_of(args, OPT_REPLY);
    const bool is_status = reply && !reply[strspn(reply, "0123456789")];
    const finlua_input status_only = {"--reply", reply, is_status ? strlen(reply) : 0};
    inputs objects = {0}, others = {0};
    finlua_input replies = {0};
    int status = EXIT_USAGE;

    if (!read_all(args, OPT_FILE, &objects) && !read_all(args, OPT_WITH, &others) &&
        (!reply || is_status || !read_input(reply, &replies))) {
        trial.objects = objects.list;
        trial.object_count = objects.count;
        trial.others = others.list;
        trial.other_count = others.count;
        trial.replies = !reply ? NULL : is_status ? &status_only : &replies;
        status = run_trial(engine, &trial);
    }
    free_inputs(&objects);
    free_inputs(&others);
    free_input(&replies);
    return status;
}

static int try_out(finlua_engine *engine, const arguments *args)
{
    finlua_trial trial = {.size = sizeof trial,
                          .live = value_of(args, OPT_LIVE) != NULL,
                          .delete_namespaces = value_of(args, OPT_DELETE_NAMESPACE) != NULL,
                          .approve = value_of(args, OPT_APPROVE) != NULL,
                          .sweep = value_of(args, OPT_SWEEP) != NULL,
                          .crashes = value_of(args, OPT_CRASH) ? MOST_CRASHES : 0};
    double attempts = 0;

    if (format_of(args, &trial.format) || number_of(args, OPT_ATTEMPTS, true, 1e6, &attempts))
        return EXIT_USAGE;
    if (!value_of(args, OPT_FILE) && !trial.sweep)
        return fail(EXIT_USAGE, "name the objects to delete with -f FILE; see finlua try --help");
    if (count_of(args, OPT_REPLY) > 1)
        return fail(EXIT_USAGE, "give --reply once; a file can hold several answers");
    trial.attempts = (size_t)attempts;

    const int status = load_scripts(engine, args);
    return status ? status : read_and_run(engine, args, trial);
}

const command TRY_COMMAND = {
    .name = "try",
    .operands = "PATH... -f FILE",
    .summary = "take objects through add, delete and cleanup, offline",
    .description =
        "Takes the objects in FILE through add, delete and cleanup, in memory and on a virtual "
        "clock.\n"
        "HTTP requests are shown, and fail unless --reply answers them or --live sends them.\n"
        "-f and --with may be given more than once.",
    .options = OPTION(FILE) | OPTION(WITH) | OPTION(REPLY) | OPTION(LIVE) | OPTION(ATTEMPTS) |
               OPTION(CRASH) | OPTION(DELETE_NAMESPACE) | OPTION(APPROVE) | OPTION(SWEEP) |
               OPTION(OUTPUT) | SCRIPT_OPTIONS | ATTEMPT_OPTIONS,
    .run = try_out};
