/* From the options that commands share to an engine. */
#include <stdlib.h>
#include <string.h>

#include "cli.h"

#define THIRTY_DAYS 2592000.0

static int set_value(finlua_engine *engine, const argument *given)
{
    const char *equals = strchr(given->value, '=');
    const bool from_file = given->id == OPT_SET_FILE;
    finlua_error error;

    /* The word may be a secret that lacks its name, so it is not shown. */
    if (!equals || equals == given->value)
        return fail(EXIT_USAGE, "--%s needs %s", OPTIONS[given->id].name, OPTIONS[given->id].value);
    char *name = strndup(given->value, (size_t)(equals - given->value));
    const char *value = equals + 1;
    int status = name ? EXIT_DONE : fail(EXIT_FAULT, "out of memory");
    if (name && (from_file ? finlua_engine_set_file(
                                 engine, name, strcmp(value, "-") ? value : "/dev/stdin", &error)
                           : finlua_engine_set(engine, name, value, strlen(value), false, &error)))
        status = fail_with(&error);
    free(name);
    return status;
}

static int apply(finlua_engine *engine, const argument *given)
{
    finlua_error error;

    /* The Secret of --set-secret is not read here, so its name stands in while the scripts load. */
    if (given->id == OPT_SET || given->id == OPT_SET_FILE || given->id == OPT_SET_SECRET)
        return set_value(engine, given);
    if ((given->id == OPT_ALLOW_HOST && finlua_engine_allow_host(engine, given->value, &error)) ||
        (given->id == OPT_NAMESPACE && finlua_engine_add_namespace(engine, given->value, &error)))
        return fail_with(&error);
    return EXIT_DONE;
}

int make_engine(const arguments *args, finlua_engine **engine)
{
    static const char *const levels[] = {"debug", "info", "warn", "error", NULL};
    static const char *const formats[] = {"text", "json", NULL};
    int is_json = false;
    finlua_options options = {
        .size = sizeof options, .log = write_log, .log_context = (void *)args->command};
    int level = FINLUA_INFO - FINLUA_DEBUG, status = EXIT_DONE;
    double memory = (double)args->command->script_memory;
    finlua_error error;

    if (choice_of(args, OPT_LOG_FORMAT, formats, &is_json))
        return EXIT_USAGE;
    if (is_json)
        log_as_json();
    if (choice_of(args, OPT_LOG_LEVEL, levels, &level) ||
        number_of(args, OPT_SCRIPT_MEMORY, true, 1 << 20, &memory) ||
        number_of(args, OPT_SCRIPT_CPU, false, THIRTY_DAYS, &options.script_cpu) ||
        number_of(args, OPT_ATTEMPT_TIMEOUT, false, THIRTY_DAYS, &options.attempt_timeout))
        return EXIT_USAGE;
    options.log_level = (finlua_level)(level + FINLUA_DEBUG);
    options.script_memory = (size_t)memory << 20;
    if (finlua_engine_new(&options, engine, &error))
        return fail_with(&error);
    for (size_t i = 0; i < args->count && !status; i++)
        status = apply(*engine, &args->list[i]);
    return status;
}

int load_scripts(finlua_engine *engine, const arguments *args)
{
    int status = EXIT_DONE;
    finlua_error error;

    if (!count_of(args, OPT_OPERAND) && !value_of(args, OPT_SCRIPTS_FROM) &&
        !value_of(args, OPT_HELM))
        return fail(EXIT_USAGE, "name a script or a folder of scripts; see finlua %s --help",
                    args->command->name);
    for (size_t i = 0; i < args->count; i++) {
        if (args->list[i].id != OPT_OPERAND ||
            !finlua_engine_load(engine, args->list[i].value, &error))
            continue;
        if (error.status != FINLUA_ERR_SCRIPT)
            return fail_with(&error);
        status = EXIT_FAULT; /* the log has said why; go on, to show every mistake */
    }
    return status;
}

int connect_cluster(finlua_engine *engine, const arguments *args)
{
    finlua_cluster cluster = {.size = sizeof cluster,
                              .kubeconfig = value_of(args, OPT_KUBECONFIG),
                              .context = value_of(args, OPT_CONTEXT)};
    double burst = 0;
    finlua_error error;

    if (number_of(args, OPT_QPS, false, 1e6, &cluster.qps) ||
        number_of(args, OPT_BURST, true, 1e6, &burst))
        return EXIT_USAGE;
    if (burst > 0 && cluster.qps == 0)
        return fail(EXIT_USAGE, "--burst needs --qps");
    cluster.burst = (size_t)burst;
    return finlua_engine_connect(engine, &cluster, &error) ? fail_with(&error) : EXIT_DONE;
}

int operate(finlua_engine *engine, const arguments *args)
{
    const char *shard = value_of(args, OPT_SHARD);
    finlua_operation how = {.size = sizeof how,
                            .listen = value_of(args, OPT_LISTEN),
                            .name = value_of(args, OPT_NAME),
                            .own_namespace = value_of(args, OPT_OWN_NAMESPACE),
                            .audit = value_of(args, OPT_AUDIT),
                            .scripts_from = value_of(args, OPT_SCRIPTS_FROM),
                            .leader_elect = value_of(args, OPT_LEADER_ELECT),
                            .once = value_of(args, OPT_ONCE),
                            .dry_run = value_of(args, OPT_DRY_RUN)};
    char *slash = NULL, *end = NULL;
    finlua_error error;

    if (number_of(args, OPT_TIMEOUT, false, THIRTY_DAYS, &how.timeout))
        return EXIT_USAGE;
    if (shard)
        how.shard = strtoul(shard, &slash, 10);
    if (shard && (slash == shard || *slash != '/' ||
                  !(how.shard_count = strtoul(slash + 1, &end, 10)) || *end))
        return fail(EXIT_USAGE, "--shard must be I/N, such as 0/3, not \"%s\"", shard);
    return finlua_engine_operate(engine, &how, &error) ? fail_with(&error) : EXIT_DONE;
}
