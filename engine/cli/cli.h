/* The finlua program. It uses the public headers and nothing else of the library. */
#ifndef FINLUA_CLI_H
#define FINLUA_CLI_H

#include "finlua/finlua.h"

enum { EXIT_DONE = 0, EXIT_FAULT = 1, EXIT_USAGE = 2 };

typedef enum option_id {
    OPT_FILE,
    OPT_WITH,
    OPT_REPLY,
    OPT_LIVE,
    OPT_ATTEMPTS,
    OPT_CRASH,
    OPT_DELETE_NAMESPACE,
    OPT_APPROVE,
    OPT_SWEEP,
    OPT_FROM,
    OPT_EXECUTE,
    OPT_ONCE,
    OPT_TIMEOUT,
    OPT_DRY_RUN,
    OPT_LISTEN,
    OPT_LEADER_ELECT,
    OPT_SHARD,
    OPT_AUDIT,
    OPT_SCRIPTS_FROM,
    OPT_YES,
    OPT_DELETING,
    OPT_REASON,
    OPT_FORGET,
    OPT_IMAGE,
    OPT_HELM,
    OPT_SCRIPTS_FOR,
    OPT_ACCOUNT_ANNOTATION,
    OPT_SET_SECRET,
    OPT_SHARDS,
    OPT_ADMISSION_POLICY,
    OPT_ADMISSION_API,
    OPT_NO_RIGHTS_POLICY,
    OPT_NAME,
    OPT_OWN_NAMESPACE,
    OPT_WATCH,
    OPT_OUTPUT,
    OPT_KUBECONFIG,
    OPT_CONTEXT,
    OPT_NAMESPACE,
    OPT_ALL_NAMESPACES,
    OPT_QPS,
    OPT_BURST,
    OPT_SET,
    OPT_SET_FILE,
    OPT_ALLOW_HOST,
    OPT_SCRIPT_MEMORY,
    OPT_SCRIPT_CPU,
    OPT_ATTEMPT_TIMEOUT,
    OPT_LOG_LEVEL,
    OPT_LOG_FORMAT,
    OPT_HELP,
    OPT_COUNT,
    OPT_OPERAND = OPT_COUNT /* an argument that is not an option */
} option_id;

#define OPTION(name) (UINT64_C(1) << OPT_##name)
#define CLUSTER_OPTIONS                                                                            \
    (OPTION(KUBECONFIG) | OPTION(CONTEXT) | OPTION(NAMESPACE) | OPTION(ALL_NAMESPACES) |           \
     OPTION(QPS) | OPTION(BURST))
#define SCRIPT_OPTIONS                                                                             \
    (OPTION(SET) | OPTION(SET_FILE) | OPTION(SCRIPT_MEMORY) | OPTION(LOG_LEVEL) | OPTION(HELP))
#define ATTEMPT_OPTIONS (OPTION(ALLOW_HOST) | OPTION(SCRIPT_CPU) | OPTION(ATTEMPT_TIMEOUT))

typedef struct option {
    char letter;
    const char *name, *value, *help;
} option;

extern const option OPTIONS[OPT_COUNT];

#define OVERVIEW_NOTES                                                                             \
    "PATH is a script, a folder of *.lua files, or builtin:NAME.\n"                                \
    "Exit status: 0 done, 1 a key is still held or a script is at fault, 2 bad usage or input.\n"

typedef struct argument {
    option_id id;
    const char *value;
} argument;

typedef struct command command;

/* A command line, in its order. */
typedef struct arguments {
    const command *command;
    argument *list;
    size_t count;
    bool is_plugin; /* kubectl has run it, as kubectl-finlua */
} arguments;

struct command {
    const char *name, *operands, *summary, *description;
    uint64_t options;
    const struct help {
        option_id id;
        const char *text; /* NULL ends the list */
    } * helps;            /* in place of those of OPTIONS; may be NULL */
    size_t script_memory; /* the default in MiB, if it is not the engine's */
    bool is_daemon;       /* its log lines have dates, and a slow reader never holds it up */

    /* The engine is configured, and has no scripts yet. Returns the exit status. */
    int (*run)(finlua_engine *engine, const arguments *args);
};

/* Ends in NULL. */
extern const command *const COMMANDS[];
extern const command RUN_COMMAND, TRY_COMMAND, CHECK_COMMAND, NEW_COMMAND, EVAL_COMMAND,
    STATUS_COMMAND, RETRY_COMMAND, RETIRE_COMMAND, PAUSE_COMMAND, RESUME_COMMAND, APPROVE_COMMAND,
    SWEEP_COMMAND, MANIFESTS_COMMAND, UNINSTALL_COMMAND;

/* Each function below that can fail has said why, and returns an exit status. */

/* arguments.c */

bool takes(const command *self, option_id id);
int parse_arguments(arguments *args, int argc, char **argv);
void print_help(const command *self);

const char *help_of(const command *self, option_id id);

/* The last value of an option, or NULL; "" for a flag that is given. */
const char *value_of(const arguments *args, option_id id);
size_t count_of(const arguments *args, option_id id);

/* Both leave `*out` alone if the option is not given. A number is above 0 and at most `most`. */
int number_of(const arguments *args, option_id id, bool whole, double most, double *out);
int choice_of(const arguments *args, option_id id, const char *const *choices, int *out);
int format_of(const arguments *args, finlua_format *format);

/* setup.c */

int make_engine(const arguments *args, finlua_engine **engine);
int load_scripts(finlua_engine *engine, const arguments *args);
int operate(finlua_engine *engine, const arguments *args);
int connect_cluster(finlua_engine *engine, const arguments *args);

/* input.c */

/* "-" is standard input. Free the input whatever happens. */
int read_input(const char *path, finlua_input *input);
void free_input(finlua_input *input);

/* A list of inputs that owns their names. A zeroed one is empty. */
typedef struct inputs {
    finlua_input *list;
    size_t count;
} inputs;

/* Adds a file or, as kubectl does, a folder's *.json, *.yaml and *.yml in the order of their names.
 */
int add_manifests(inputs *all, const char *path);
void free_inputs(inputs *all);

/* scripted.c */

/* Runs the command's Lua module, which gets the command line and `extra`. */
int run_scripted(finlua_engine *engine, const arguments *args, const char *extra,
                 finlua_output_fn output, void *context);

/* The same for a command on the cluster whose first operand is a key. */
int run_on_key(finlua_engine *engine, const arguments *args);

/* files.c */

/* Runs a command that prints files, and writes them under `folder`, which is "" or ends in "/". It
 * prints a line with a mode and a name, and then the text. Where the file exists, the mode "!"
 * fails the command before anything is written, "?" keeps it, and "=" replaces it quietly. */
int write_files(finlua_engine *engine, const arguments *args, const char *extra,
                const char *folder);

/* eval.c */

/* For an engine's output. A terminal gets no control characters but line ends and tabs; a pipe gets
 * the bytes. */
void print_line(void *engine, const char *text, size_t size);

/* output.c */

/* From now on each line is a JSON object. */
void log_as_json(void);
void write_log(void *command, const finlua_log_record *record);

/* A command's log line that starts with "... " is its progress. On a terminal the next line takes
 * its place, and this rubs it out. */
void clear_progress(void);

/* Waits a little for a slow reader of the log. */
void flush_log(void);

int fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
int fail_with(const finlua_error *error);

/* Writes and frees a result. */
void print_result(char *text);

#endif
