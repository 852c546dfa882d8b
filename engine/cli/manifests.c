/* finlua manifests and uninstall. */
#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

/* A chart is written into a folder that is new or empty, or that an earlier run has filled. */
static bool is_foreign(const char *folder)
{
    char marker[PATH_MAX + 32];
    DIR *entries = opendir(folder);
    bool has_files = false;

    for (const struct dirent *entry; entries && (entry = readdir(entries));)
        has_files = has_files || *entry->d_name != '.';
    if (entries)
        closedir(entries);
    snprintf(marker, sizeof marker, "%sfiles/finlua.json", folder);
    return has_files && access(marker, F_OK) != 0;
}

static int write_chart(finlua_engine *engine, const arguments *args, const char *given)
{
    char folder[PATH_MAX];

    if (snprintf(folder, sizeof folder, "%s%s", given,
                 given[strlen(given) - 1] == '/' ? "" : "/") >= PATH_MAX)
        return fail(EXIT_USAGE, "the path of --helm is too long");
    if (is_foreign(folder))
        return fail(EXIT_USAGE, "%s has files, and is no chart of finlua's, so nothing was written",
                    given);
    const int status = write_files(engine, args, finlua_version(), folder);
    if (!status)
        printf("The chart is in %s\n", given);
    return status;
}

static int print_manifests(finlua_engine *engine, const arguments *args)
{
    int status = value_of(args, OPT_IMAGE) || value_of(args, OPT_SCRIPTS_FOR)
                     ? operate(engine, args)
                     : fail(EXIT_USAGE, "name the engine's image with --image");

    if (!status)
        status = load_scripts(engine, args);
    if (!status && (value_of(args, OPT_KUBECONFIG) || value_of(args, OPT_CONTEXT)))
        status = connect_cluster(engine, args);
    if (!status && value_of(args, OPT_HELM))
        return write_chart(engine, args, value_of(args, OPT_HELM));
    return status ? status : run_scripted(engine, args, "", print_line, engine);
}

const command MANIFESTS_COMMAND = {
    .name = "manifests",
    .operands = "PATH... --image IMAGE",
    .summary = "print the YAML that runs the scripts in a cluster",
    .description =
        "Prints a ServiceAccount, its rights, the scripts, the values of --set-file and a "
        "Deployment.\n"
        "It asks a cluster only if --kubeconfig or --context is given. Without one, a custom\n"
        "resource must be written as PLURAL.GROUP.",
    .options = OPTION(IMAGE) | OPTION(HELM) | OPTION(SCRIPTS_FOR) | OPTION(SCRIPTS_FROM) |
               OPTION(ACCOUNT_ANNOTATION) | OPTION(SET_SECRET) | OPTION(NAME) |
               OPTION(OWN_NAMESPACE) | OPTION(SHARDS) | OPTION(ADMISSION_POLICY) |
               OPTION(ADMISSION_API) | OPTION(NO_RIGHTS_POLICY) | OPTION(AUDIT) | CLUSTER_OPTIONS |
               SCRIPT_OPTIONS | ATTEMPT_OPTIONS,
    .helps =
        (const struct help[]){{OPT_AUDIT, "only -: the engine writes its audit to standard output"},
                              {0}},
    .run = print_manifests};

static int uninstall(finlua_engine *engine, const arguments *args)
{
    finlua_format format;
    int status = format_of(args, &format);

    if (!status)
        status = load_scripts(engine, args);
    if (!status)
        status = connect_cluster(engine, args);
    return status ? status : run_scripted(engine, args, "", print_line, engine);
}

const command UNINSTALL_COMMAND = {
    .name = "uninstall",
    .operands = "PATH...",
    .summary = "finish the deletions, and take the scripts' keys off the rest",
    .description =
        "Shows how many objects have the scripts' keys. With --yes, and while the engine still "
        "runs:\n"
        "it stops adding them, pending deletions finish, and the keys are taken off live objects.\n"
        "A deleted object never loses its key this way. Remove the engine within ten minutes.",
    .options = OPTION(YES) | OPTION(TIMEOUT) | OPTION(SCRIPTS_FROM) | OPTION(OWN_NAMESPACE) |
               OPTION(OUTPUT) | CLUSTER_OPTIONS | SCRIPT_OPTIONS,
    .helps =
        (const struct help[]){{OPT_TIMEOUT, "wait this long for pending deletions (300)"}, {0}},
    .run = uninstall};
