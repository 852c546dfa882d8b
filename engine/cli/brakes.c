/* finlua pause, resume and approve. */
#include "cli.h"

#define BRAKE_OPTIONS                                                                              \
    (OPTION(OWN_NAMESPACE) | OPTION(OUTPUT) | CLUSTER_OPTIONS | OPTION(LOG_LEVEL) | OPTION(HELP))

const command PAUSE_COMMAND = {
    .name = "pause",
    .operands = "KEY",
    .summary = "stop a key's cleanups from starting",
    .description = "No further attempt or step of KEY starts, in any namespace, until finlua "
                   "resume. Keys are still added.\n"
                   "It ends with 0 once the running engine of every shard has confirmed, and names "
                   "the attempts that\n"
                   "are still under way. Otherwise it says what is missing, and the pause stands "
                   "all the same.",
    .options = OPTION(REASON) | OPTION(TIMEOUT) | BRAKE_OPTIONS,
    .helps = (const struct help[]){{OPT_TIMEOUT, "wait this long for the engines to confirm (10)"},
                                   {OPT_NAMESPACE,
                                    "the engine's own, if it runs with this one -n and no other"},
                                   {0}},
    .run = run_on_key};

const command RESUME_COMMAND = {
    .name = "resume",
    .operands = "KEY",
    .summary = "lift a key's pause",
    .description =
        "Lists the objects that KEY would clean up. With --yes it lifts the pause, and the key's\n"
        "brake does not count those deletions again.",
    .options = OPTION(YES) | BRAKE_OPTIONS,
    .helps =
        (const struct help[]){
            {OPT_NAMESPACE, "list only this namespace; the pause is lifted in all"}, {0}},
    .run = run_on_key};

const command APPROVE_COMMAND = {
    .name = "approve",
    .operands = "KEY KIND/NAME...",
    .summary = "let deleted objects past a key's holds",
    .description =
        "Lets these deleted objects past the approval and the delay of KEY, and past a pause that\n"
        "has begun by now. It writes an annotation, which counts for this UID alone.",
    .options = OPTION(REASON) | BRAKE_OPTIONS,
    .run = run_on_key};
