#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum { MOST_CRASHES = 1000 };

/* Reads every file given with the option into `*next` and on. */
static int read_all(const arguments *args, option_id id, finlua_input **next)
{
    int status = EXIT_DONE;

    for (size_t i = 0; i < args->count && !status; i++)
        if (args->list[i].id == id)
            status = read_input(args->list[i].value, (*next)++);
    return status;
}

static int run_trial(finlua_engine *engine, const arguments *args, finlua_trial trial,
                     finlua_input *inputs)
{
    const char *reply = value_of(args, OPT_REPLY);
    const bool is_status = reply && !reply[strspn(reply, "0123456789")];
    const finlua_input status_only = {"--reply", reply, is_status ? strlen(reply) : 0};
    finlua_input *next = inputs;
    finlua_error error;
    char *report = NULL;

    trial.objects = inputs;
    trial.others = inputs + trial.object_count;
    trial.replies = !reply ? NULL : is_status ? &status_only : trial.others + trial.other_count;
    if (read_all(args, OPT_FILE, &next) || read_all(args, OPT_WITH, &next) ||
        (!is_status && read_all(args, OPT_REPLY, &next)))
        return EXIT_USAGE;

    const finlua_status status = finlua_engine_try(engine, &trial, &report, &error);
    if (!report)
        return fail_with(&error);
    print_result(report);
    return status ? EXIT_FAULT : EXIT_DONE;
}

static int try_out(finlua_engine *engine, const arguments *args)
{
    finlua_trial trial = {.size = sizeof trial,
                          .object_count = count_of(args, OPT_FILE),
                          .other_count = count_of(args, OPT_WITH),
                          .live = value_of(args, OPT_LIVE) != NULL,
                          .delete_namespaces = value_of(args, OPT_DELETE_NAMESPACE) != NULL,
                          .approve = value_of(args, OPT_APPROVE) != NULL,
                          .sweep = value_of(args, OPT_SWEEP) != NULL,
                          .crashes = value_of(args, OPT_CRASH) ? MOST_CRASHES : 0};
    double attempts = 0;

    if (format_of(args, &trial.format) || number_of(args, OPT_ATTEMPTS, true, 1e6, &attempts))
        return EXIT_USAGE;
    if (!trial.object_count && !trial.sweep)
        return fail(EXIT_USAGE, "name the objects to delete with -f FILE; see finlua try --help");
    if (count_of(args, OPT_REPLY) > 1)
        return fail(EXIT_USAGE, "give --reply once; a file can hold several answers");
    trial.attempts = (size_t)attempts;

    finlua_input *inputs = calloc(args->count, sizeof *inputs);
    if (!inputs)
        return fail(EXIT_FAULT, "out of memory");
    int status = load_scripts(engine, args);
    if (!status)
        status = run_trial(engine, args, trial, inputs);
    for (size_t i = 0; i < args->count; i++)
        free_input(&inputs[i]);
    free(inputs);
    return status;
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
