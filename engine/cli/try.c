/* finlua try. */
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

enum { MOST_CRASHES = 1000 };

static int read_and_run(finlua_engine *engine, const arguments *args, finlua_trial trial)
{
    const char *reply = value_of(args, OPT_REPLY);
    const bool is_status = reply && !reply[strspn(reply, "0123456789")];
    const finlua_input status_only = {"--reply", reply, is_status ? strlen(reply) : 0};
    inputs objects = {0}, others = {0};
    finlua_input replies = {0};
    int status = EXIT_USAGE;
    char *report = NULL;
    finlua_error error;

    if (!read_all(args, OPT_FILE, &objects) && !read_all(args, OPT_WITH, &others) &&
        (!reply || is_status || !read_input(reply, &replies))) {
        trial.objects = objects.list;
        trial.object_count = objects.count;
        trial.others = others.list;
        trial.other_count = others.count;
        trial.replies = !reply ? NULL : is_status ? &status_only : &replies;
        status = finlua_engine_try(engine, &trial, &report, &error) ? EXIT_FAULT : EXIT_DONE;
        status = report ? status : fail_with(&error);
    }
    print_result(report);
    free_inputs(&objects);
    free_inputs(&others);
    free((char *)replies.bytes);
    return status;
}

int run_trial(finlua_engine *engine, const arguments *args)
{
    finlua_trial trial = {.size = sizeof trial,
                          .format = format_of(args),
                          .live = value_of(args, OPT_LIVE) != NULL,
                          .delete_namespaces = value_of(args, OPT_DELETE_NAMESPACE) != NULL,
                          .approve = value_of(args, OPT_APPROVE) != NULL,
                          .copy = value_of(args, OPT_COPY) != NULL,
                          .adopt = value_of(args, OPT_ADOPT) != NULL,
                          .restore = value_of(args, OPT_RESTORE) != NULL,
                          .deselect = value_of(args, OPT_DESELECT) != NULL,
                          .sweep = value_of(args, OPT_SWEEP) != NULL,
                          .crashes = value_of(args, OPT_CRASH) ? MOST_CRASHES : 0};
    double attempts = 0;

    if (number_of(args, OPT_ATTEMPTS, true, 1e6, &attempts))
        return EXIT_USAGE;
    if (!value_of(args, OPT_FILE) && !trial.sweep)
        return fail(EXIT_USAGE, "name the objects to delete with -f FILE; see finlua try --help");
    if (count_of(args, OPT_REPLY) > 1)
        return fail(EXIT_USAGE, "give --reply once; a file can hold several answers");
    trial.attempts = (size_t)attempts;

    const int status = prepare(engine, args, NEEDS_SCRIPTS);
    return status ? status : read_and_run(engine, args, trial);
}
