/* The finlua program. */
#ifndef FINLUA_CLI_H
#define FINLUA_CLI_H

#include "finlua/finlua.h"

enum { EXIT_DONE = 0, EXIT_FAULT = 1, EXIT_USAGE = 2 };

typedef enum option_id {
#define DEFINE_OPTION(id, letter, name, value, help) OPT_##id,
#include "cli/options.h"
    OPT_COUNT,
    OPT_OPERAND = OPT_COUNT /* an argument that is not an option */
} option_id;

#define OPTION(name) (UINT64_C(1) << OPT_##name)
#define THIRTY_DAYS 2592000.0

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
} arguments;

/* What is done with the engine before a command runs, in this order. */
enum {
    NEEDS_KEY = 1, /* as its first operand */
    NEEDS_OPERATION = 2,
    NEEDS_SCRIPTS = 4,
    NEEDS_CLUSTER = 8,
    NEEDS_NAMED_CLUSTER = 16 /* only with --kubeconfig or --context */
};

struct command {
    const char *name, *operands, *summary, *description;
    uint64_t options;
    const struct help {
        option_id id;
        const char *text; /* NULL ends the list */
    } * helps;            /* in place of those of OPTIONS; may be NULL */
    size_t script_memory; /* the default in MiB, if it is not the engine's */
    bool is_daemon;       /* its log lines have dates, and a slow reader never holds it up */
    bool is_styled;       /* it prints a tree, and itself makes all text safe for a terminal */
    bool acts_at_once;    /* it changes the cluster, and takes no --yes */
    unsigned needs;
    const char *module; /* of one that is written in Lua */

    /* Returns the exit status. NULL stands for run_lua. */
    int (*run)(finlua_engine *engine, const arguments *args);
};

/* Ends in a zeroed one. */
extern const command COMMANDS[];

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

finlua_format format_of(const arguments *args);

/* setup.c */

int make_engine(const arguments *args, finlua_engine **engine);
int prepare(finlua_engine *engine, const arguments *args, unsigned needs);

/* "-" is standard input. Free the bytes whatever happens. */
int read_input(const char *path, finlua_input *input);

/* inputs.c */

/* A list of inputs that owns their names and bytes. A zeroed one is empty. */
typedef struct inputs {
    finlua_input *list;
    size_t count;
} inputs;

/* Adds the files of each such option. Free them whatever happens. */
int read_all(const arguments *args, option_id id, inputs *all);
void free_inputs(inputs *all);

/* run.c, try.c and lua.c */

int run_engine(finlua_engine *engine, const arguments *args);
int run_trial(finlua_engine *engine, const arguments *args);
int run_lua(finlua_engine *engine, const arguments *args);

/* output.c */

/* For an engine's output. With print_line a terminal gets no control characters but line ends and
 * tabs; a pipe gets the bytes. */
void print_line(void *engine, const char *text, size_t size);
void print_styled(void *engine, const char *text, size_t size);

/* From now on each line is a JSON object. */
void log_as_json(void);
void write_log(void *command, const finlua_log_record *record);

/* Progress is one line of a terminal, which the next line of any kind replaces. */
void show_progress(const char *text);
void clear_progress(void);

/* May be called from a signal handler. */
void tell_interrupted(void);

/* Waits a little for a slow reader of the log. */
void flush_log(void);

int fail(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
int fail_with(const finlua_error *error);

/* Writes and frees a result. */
void print_result(char *text);

#endif
