#include "cli.h"

const command RETRY_COMMAND = {
    .name = "retry",
    .operands = "KEY [KIND/NAME...]",
    .summary = "have a held object tried again now",
    .description =
        "Cuts the backoff or the wait of KEY short, on the named objects or on all that it holds.\n"
        "It writes an annotation, which the engine sees. --forget may be given more than once.",
    .options = OPTION(FORGET) | OPTION(OUTPUT) | CLUSTER_OPTIONS | OPTION(LOG_LEVEL) | OPTION(HELP),
    .run = run_on_key};
