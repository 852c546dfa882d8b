#include <errno.h>
#include <signal.h>
#include <stdatomic.h>

#include "cli.h"

static finlua_engine *_Atomic running;

static void on_signal(int number)
{
    const int saved = errno;

    if (number == SIGHUP)
        finlua_engine_reload(running);
    else
        finlua_engine_stop(running);
    errno = saved;
}

static int run(finlua_engine *engine, const arguments *args)
{
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    finlua_error error;

    running = engine;
    sigaction(SIGHUP, &action, NULL);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    int status = operate(engine, args);
    if (!status)
        status = load_scripts(engine, args);
    if (!status)
        status = connect_cluster(engine, args);
    if (!status && finlua_engine_run(engine, &error))
        status = fail_with(&error);
    running = NULL;
    return status;
}

const command RUN_COMMAND = {
    .name = "run",
    .operands = "PATH...",
    .summary = "watch the cluster and run the scripts",
    .description = "Watches the cluster and runs the scripts. It reloads them when they change, "
                   "and on SIGHUP.\n"
                   "SIGTERM or SIGINT lets running attempts finish; a second one cancels them.\n"
                   "-n and --allow-host may be given more than once.",
    .options = OPTION(ONCE) | OPTION(TIMEOUT) | OPTION(DRY_RUN) | OPTION(LISTEN) |
               OPTION(LEADER_ELECT) | OPTION(SHARD) | OPTION(NAME) | OPTION(OWN_NAMESPACE) |
               OPTION(AUDIT) | OPTION(SCRIPTS_FROM) | OPTION(LOG_FORMAT) | CLUSTER_OPTIONS |
               SCRIPT_OPTIONS | ATTEMPT_OPTIONS,
    .is_daemon = true,
    .run = run};
