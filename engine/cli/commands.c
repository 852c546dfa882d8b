/* The table of commands, and the short ones that are written in C. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/cli.h"

#define CLUSTER_OPTIONS                                                                            \
    (OPTION(KUBECONFIG) | OPTION(CONTEXT) | OPTION(NAMESPACE) | OPTION(ALL_NAMESPACES) |           \
     OPTION(QPS) | OPTION(BURST))
#define SCRIPT_OPTIONS                                                                             \
    (OPTION(SET) | OPTION(SET_FILE) | OPTION(SCRIPT_MEMORY) | OPTION(LOG_LEVEL) | OPTION(HELP))
#define ATTEMPT_OPTIONS (OPTION(ALLOW_HOST) | OPTION(SCRIPT_CPU) | OPTION(ATTEMPT_TIMEOUT))
#define INSTALL_OPTIONS                                                                            \
    (OPTION(IMAGE) | OPTION(SCRIPTS_FROM) | OPTION(ACCOUNT_ANNOTATION) | OPTION(SET_SECRET) |      \
     OPTION(NAME) | OPTION(OWN_NAMESPACE) | OPTION(SHARDS) | OPTION(ADMISSION_POLICY) |            \
     OPTION(ADMISSION_API) | OPTION(NO_GUARD) | OPTION(NO_RIGHTS_POLICY) | OPTION(AUDIT) |         \
     CLUSTER_OPTIONS | SCRIPT_OPTIONS | ATTEMPT_OPTIONS)
#define KEY_OPTIONS (OPTION(OUTPUT) | CLUSTER_OPTIONS | OPTION(LOG_LEVEL) | OPTION(HELP))

static int check(finlua_engine *engine, const arguments *args)
{
    finlua_error error;
    char *text;

    if (finlua_engine_describe(engine, format_of(args), &text, &error))
        return fail_with(&error);
    print_result(text);
    return EXIT_DONE;
}

static int eval(finlua_engine *engine, const arguments *args)
{
    const char *code = value_of(args, OPT_EXECUTE);
    finlua_input file = {0};
    finlua_error error;

    if (count_of(args, OPT_EXECUTE) + count_of(args, OPT_OPERAND) != 1)
        return fail(EXIT_USAGE, "give one file, or -e CODE; see finlua eval --help");
    if (count_of(args, OPT_NAMESPACE) > 1)
        return fail(EXIT_USAGE, "eval takes one namespace at most");
    int status = code ? EXIT_DONE : read_input(value_of(args, OPT_OPERAND), &file);
    if (!status)
        status = prepare(engine, args, NEEDS_CLUSTER);
    if (!status &&
        finlua_engine_eval(engine, code ? &(finlua_input){"-e", code, strlen(code)} : &file,
                           print_line, engine, &error) &&
        !ferror(stdout))
        status = fail_with(&error);
    free((char *)file.bytes);
    return status;
}

/* Its operands are scripts, or else objects. */
static int show_status(finlua_engine *engine, const arguments *args)
{
    const char *last = value_of(args, OPT_OPERAND);
    const bool names_object = last && access(last, F_OK) != 0 && strchr(last, '/') &&
                              !strchr("./", *last) && !strstr(last, ".lua");
    const unsigned needs = last && !names_object ? NEEDS_SCRIPTS | NEEDS_CLUSTER : NEEDS_CLUSTER;
    const int status = prepare(engine, args, needs);

    return status ? status : run_lua(engine, args);
}

const command COMMANDS[] = {
    {.name = "run",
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
     .run = run_engine},
    {.name = "try",
     .operands = "PATH... -f FILE",
     .summary = "take objects through add, delete and cleanup, offline",
     .description =
         "Takes the objects in FILE through add, delete and cleanup, in memory and on a virtual "
         "clock.\n"
         "HTTP requests are shown, and fail unless --reply answers them or --live sends them.\n"
         "-f and --with may be given more than once.",
     .options = OPTION(FILE) | OPTION(WITH) | OPTION(REPLY) | OPTION(LIVE) | OPTION(ATTEMPTS) |
                OPTION(CRASH) | OPTION(DELETE_NAMESPACE) | OPTION(APPROVE) | OPTION(COPY) |
                OPTION(ADOPT) | OPTION(RESTORE) | OPTION(DESELECT) | OPTION(SWEEP) |
                OPTION(OUTPUT) | SCRIPT_OPTIONS | ATTEMPT_OPTIONS,
     .run = run_trial},
    {.name = "check",
     .operands = "PATH...",
     .summary = "report every mistake in the scripts",
     .description = "Loads the scripts, and reports every mistake with its file and line. It needs "
                    "no cluster.",
     .options = OPTION(OUTPUT) | SCRIPT_OPTIONS,
     .needs = NEEDS_SCRIPTS,
     .run = check},
    {.name = "new",
     .operands = "KEY",
     .summary = "write a starter script, its spec and a sample object",
     .description =
         "Writes a starter script for KEY into this folder, with a spec, a sample object and\n"
         "settings for busted and for an editor. It replaces no file of yours.",
     .options = OPTION(HELP),
     .module = "commands.new"},
    {.name = "eval",
     .operands = "FILE | -e CODE",
     .summary = "run one piece of Lua against the cluster",
     .description =
         "Runs one piece of Lua against the cluster and prints what it returns, tables as JSON.\n"
         "The modules are there as finlua, kube, http, json, log, time and crypto.\n"
         "-n is the namespace of the clients that name none.",
     .options = OPTION(EXECUTE) | OPTION(ALLOW_HOST) | CLUSTER_OPTIONS | SCRIPT_OPTIONS,
     .run = eval},
    {.name = "status",
     .operands = "[PATH... | KIND/NAME]",
     .summary = "say why a deletion is stuck, and what to do next",
     .description =
         "Follows what is being deleted down to the root cause, and suggests the next "
         "command: for all kinds,\n"
         "for those of the given scripts, or for one object. It only reads, and needs no "
         "running engine.",
     .options =
         OPTION(WATCH) | OPTION(OWN_NAMESPACE) | OPTION(OUTPUT) | CLUSTER_OPTIONS | SCRIPT_OPTIONS,
     .helps = (const struct help[]){{OPT_OUTPUT, "tree, table or json (tree)"},
                                    {OPT_SCRIPT_MEMORY,
                                     "memory for each script, and for the lists (1024)"},
                                    {0}},
     .script_memory = 1024,
     .is_styled = true,
     .module = "commands.status",
     .run = show_status},
    {.name = "plan",
     .operands = "KIND/NAME... | -f FILE",
     .summary = "show what a deletion would destroy, and whether it would hang",
     .description = "Shows what would go with these objects, what that destroys outside, and what "
                    "would refuse or hang.\n"
                    "It changes nothing, and needs no running engine. -f and --script may be given "
                    "more than once.",
     .options = OPTION(FILE) | OPTION(CASCADE) | OPTION(SCRIPT) | OPTION(OWN_NAMESPACE) |
                OPTION(OUTPUT) | CLUSTER_OPTIONS | SCRIPT_OPTIONS | ATTEMPT_OPTIONS,
     .helps = (const struct help[]){{OPT_FILE, "the objects: YAML, JSON, a folder of those, or -"},
                                    {OPT_NAMESPACE, "of the objects that name none"},
                                    {OPT_OUTPUT, "tree, table or json (tree)"},
                                    {OPT_SCRIPT_MEMORY,
                                     "memory for each script, and for the lists (1024)"},
                                    {0}},
     .script_memory = 1024,
     .is_styled = true,
     .needs = NEEDS_OPERATION | NEEDS_SCRIPTS | NEEDS_CLUSTER,
     .module = "commands.plan"},
    {.name = "retry",
     .operands = "KEY [KIND/NAME...]",
     .summary = "have a held object tried again now",
     .description =
         "Cuts the backoff or the wait of KEY short, on the named objects or on all that it "
         "holds.\n"
         "It writes an annotation, which the engine sees. --forget may be given more than once.",
     .options = OPTION(FORGET) | OPTION(UID) | OPTION(OWN_NAMESPACE) | KEY_OPTIONS,
     .needs = NEEDS_KEY | NEEDS_CLUSTER,
     .acts_at_once = true,
     .module = "commands.retry"},
    {.name = "pause",
     .operands = "KEY",
     .summary = "stop a key's cleanups from starting",
     .description =
         "No further attempt or step of KEY starts, in any namespace, until finlua "
         "resume. Keys are still added.\n"
         "It ends with 0 once the running engine of every shard has confirmed, and names "
         "the attempts that\n"
         "are still under way. Otherwise it says what is missing, and the pause stands "
         "all the same.",
     .options = OPTION(REASON) | OPTION(TIMEOUT) | OPTION(OWN_NAMESPACE) | KEY_OPTIONS,
     .helps =
         (const struct help[]){
             {OPT_TIMEOUT, "wait this long for the engines to confirm (10)"},
             {OPT_NAMESPACE, "only the engines that are in this namespace, or watch no other"},
             {0}},
     .needs = NEEDS_KEY | NEEDS_CLUSTER,
     .acts_at_once = true,
     .module = "commands.pause"},
    {.name = "resume",
     .operands = "KEY",
     .summary = "lift a key's pause",
     .description =
         "Lists the objects that KEY would clean up. With --yes it lifts the pause, and the key's\n"
         "brake does not count those deletions again.",
     .options = OPTION(YES) | OPTION(OWN_NAMESPACE) | KEY_OPTIONS,
     .helps =
         (const struct help[]){{OPT_NAMESPACE, "only the engines that watch no other namespace"},
                               {0}},
     .needs = NEEDS_KEY | NEEDS_CLUSTER,
     .module = "commands.resume"},
    {.name = "approve",
     .operands = "KEY KIND/NAME...",
     .summary = "let deleted objects past a key's holds",
     .description = "Lets these deleted objects past the approval and the delay of KEY, and past a "
                    "pause that\n"
                    "has begun by now. It writes an annotation, which counts for this UID alone.",
     .options = OPTION(REASON) | OPTION(UID) | OPTION(OWN_NAMESPACE) | KEY_OPTIONS,
     .needs = NEEDS_KEY | NEEDS_CLUSTER,
     .acts_at_once = true,
     .module = "commands.approve"},
    {.name = "retire",
     .operands = "KEY [KIND[/NAME]...]",
     .summary = "remove a key from objects, without cleanup",
     .description =
         "Shows the objects that have KEY: in all kinds, in the given kinds, or the named ones. "
         "With --yes it\n"
         "removes that key with its aliases, and no cleanup runs. If it is cut short, run it "
         "again.\n"
         "After finlua pause, --deleting lets deleted objects go and keeps their outside data.",
     .options = OPTION(YES) | OPTION(DELETING) | OPTION(UID) | OPTION(REASON) |
                OPTION(OWN_NAMESPACE) | KEY_OPTIONS,
     .needs = NEEDS_KEY | NEEDS_CLUSTER,
     .module = "commands.retire"},
    {.name = "restore",
     .operands = "[KIND[/NAME]...]",
     .summary = "bring deleted objects back, with their data",
     .description =
         "Lists the tombstones, and the deleted objects that a hold keeps. With --yes it creates "
         "them\n"
         "again, with their ids, and their cleanups are off. If it is cut short, run it again.",
     .options = OPTION(YES) | OPTION(SINCE) | OPTION(UID) | OPTION(INTO_EXISTING) |
                OPTION(ONTO_EXISTING) | OPTION(TIMEOUT) | OPTION(OWN_NAMESPACE) |
                OPTION(SCRIPT_MEMORY) | KEY_OPTIONS,
     .helps = (const struct help[]){{OPT_TIMEOUT, "wait this long for what is still going (300)"},
                                    {OPT_SCRIPT_MEMORY, "memory for the lists (1024)"},
                                    {0}},
     .script_memory = 1024,
     .needs = NEEDS_CLUSTER,
     .module = "commands.restore"},
    {.name = "adopt",
     .operands = "[KIND[/NAME]...]",
     .summary = "let objects from a backup or another cluster own their data",
     .description = "Lists the copies: objects whose id is not their UID. With --yes they own the "
                    "data of their\n"
                    "id, and its tombstones are cancelled.",
     .options = OPTION(YES) | OPTION(FRESH) | OPTION(UID) | OPTION(OWN_NAMESPACE) |
                OPTION(SCRIPT_MEMORY) | KEY_OPTIONS,
     .helps = (const struct help[]){{OPT_SCRIPT_MEMORY, "memory for the lists (1024)"}, {0}},
     .script_memory = 1024,
     .needs = NEEDS_CLUSTER,
     .module = "commands.adopt"},
    {.name = "sweep",
     .operands = "PATH...",
     .summary = "find and clean up what deleted objects have left outside",
     .description =
         "Runs each key's inventory, and lists the orphans: entries whose object does "
         "not exist. It changes\n"
         "nothing, and ends with 1 if there are any. Data that was kept on purpose looks "
         "like an orphan too.\n"
         "To clean up, save what -o json prints, take out what must stay, and give that "
         "with -f and --yes.",
     .options = OPTION(FROM) | OPTION(FILE) | OPTION(YES) | OPTION(TIMEOUT) |
                OPTION(OWN_NAMESPACE) | OPTION(AUDIT) | OPTION(OUTPUT) | CLUSTER_OPTIONS |
                SCRIPT_OPTIONS | ATTEMPT_OPTIONS,
     .helps =
         (const struct help[]){
             {OPT_FILE, "the orphans, as -o json printed them; - is standard input"},
             {OPT_YES, "clean up those of -f that are still orphans"},
             {OPT_TIMEOUT, "time for an inventory, and for waits and retries (300)"},
             {OPT_SCRIPT_MEMORY, "memory for each script, and for the lists (1024)"},
             {0}},
     .script_memory = 1024,
     .needs = NEEDS_OPERATION | NEEDS_SCRIPTS | NEEDS_CLUSTER,
     .module = "commands.sweep"},
    {.name = "install",
     .operands = "PATH... --image IMAGE",
     .summary = "leave the scripts running in the cluster",
     .description =
         "Applies what finlua manifests prints, and makes the engine's namespace if it is "
         "missing.\n"
         "It needs --name. Run it again with the same name to upgrade; it deletes nothing.",
     .options = INSTALL_OPTIONS,
     .helps = (const struct help[]){{OPT_AUDIT,
                                     "only -: the engine writes its audit to standard output"},
                                    {OPT_NAME, "of the engine, its Deployment and its Lease"},
                                    {OPT_OWN_NAMESPACE, "where the engine runs (finlua)"},
                                    {0}},
     .needs = NEEDS_OPERATION | NEEDS_SCRIPTS | NEEDS_CLUSTER,
     .acts_at_once = true,
     .module = "commands.install"},
    {.name = "manifests",
     .operands = "PATH... --image IMAGE",
     .summary = "print the YAML that runs the scripts in a cluster",
     .description =
         "Prints a ServiceAccount, its rights, the scripts, the values of --set-file, a "
         "Deployment\n"
         "and the guard, which needs Kubernetes 1.30.\n"
         "It asks a cluster only if --kubeconfig or --context is given. Without one, a custom\n"
         "resource must be written as PLURAL.GROUP.",
     .options = OPTION(HELM) | OPTION(SCRIPTS_FOR) | INSTALL_OPTIONS,
     .helps =
         (const struct help[]){
             {OPT_AUDIT, "only -: the engine writes its audit to standard output"}, {0}},
     .needs = NEEDS_OPERATION | NEEDS_SCRIPTS | NEEDS_NAMED_CLUSTER,
     .module = "commands.manifests"},
    {.name = "uninstall",
     .operands = "PATH...",
     .summary = "finish the deletions, and take the scripts' keys off the rest",
     .description =
         "Shows how many objects have the scripts' keys. With --yes, and while the engine still "
         "runs:\n"
         "it stops adding them, pending deletions finish, and the keys are taken off live "
         "objects.\n"
         "A deleted object never loses its key this way. Remove the engine within ten minutes.",
     .options = OPTION(YES) | OPTION(TIMEOUT) | OPTION(SCRIPTS_FROM) | OPTION(NAME) |
                OPTION(OWN_NAMESPACE) | OPTION(OUTPUT) | CLUSTER_OPTIONS | SCRIPT_OPTIONS,
     .helps =
         (const struct help[]){{OPT_TIMEOUT, "wait this long for pending deletions (300)"},
                               {OPT_NAME, "the engine's, where several are in --own-namespace"},
                               {0}},
     .needs = NEEDS_SCRIPTS | NEEDS_CLUSTER,
     .module = "commands.uninstall"},
    {0}};
