#include "cli.h"

static int print_manifests(finlua_engine *engine, const arguments *args)
{
    int status = value_of(args, OPT_IMAGE)
                     ? operate(engine, args)
                     : fail(EXIT_USAGE, "name the engine's image with --image");

    if (!status)
        status = load_scripts(engine, args);
    if (!status && (value_of(args, OPT_KUBECONFIG) || value_of(args, OPT_CONTEXT)))
        status = connect_cluster(engine, args);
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
    .options = OPTION(IMAGE) | OPTION(NAME) | OPTION(OWN_NAMESPACE) | OPTION(SHARDS) |
               OPTION(ADMISSION_POLICY) | OPTION(ADMISSION_API) | OPTION(NO_RIGHTS_POLICY) |
               OPTION(AUDIT) | CLUSTER_OPTIONS | SCRIPT_OPTIONS | ATTEMPT_OPTIONS,
    .helps =
        (const struct help[]){{OPT_AUDIT, "only -: the engine writes its audit to standard output"},
                              {0}},
    .run = print_manifests};
