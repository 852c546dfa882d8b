#include "cli.h"

const command RETIRE_COMMAND = {
    .name = "retire",
    .operands = "KEY [KIND[/NAME]...]",
    .summary = "remove a key from objects, without cleanup",
    .description =
        "Shows the objects that have KEY: in all kinds, in the given kinds, or the named ones. "
        "With --yes it\n"
        "removes that key and no other, and no cleanup runs. If it is cut short, run it again.\n"
        "After finlua pause, --deleting lets deleted objects go and keeps their outside data.",
    .options = OPTION(YES) | OPTION(DELETING) | OPTION(REASON) | OPTION(OUTPUT) | CLUSTER_OPTIONS |
               OPTION(LOG_LEVEL) | OPTION(HELP),
    .run = run_on_key};
