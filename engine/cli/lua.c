/* Running the commands that are written in Lua. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/command.h"
#include "cli/cli.h"
#include "cli/natives.h"

enum { GC_PAUSE_PERCENT = 400 };

static bool is_terminal(int descriptor)
{
    const char *term = getenv("TERM");

    return isatty(descriptor) && !(term && strcmp(term, "dumb") == 0);
}

static void extend(lua_State *L)
{
    const char *no_colour = getenv("NO_COLOR");

    /* A command keeps most of what it makes until it ends, so frequent collections find little. */
    lua_gc(L, LUA_GCINC, GC_PAUSE_PERCENT, 0, 0);
    fl_add_natives(L, program_natives);
    fl_add_natives(L, record_natives);
    fl_preload(L, command_modules);
    fl_set_field(L, "is_plugin", boolean,
                 strstr(program_invocation_short_name, "kubectl-finlua") != NULL);
    fl_set_field(L, "is_terminal", boolean, is_terminal(STDOUT_FILENO));
    fl_set_field(L, "has_colour", boolean,
                 is_terminal(STDOUT_FILENO) && !(no_colour && *no_colour));
}

/* The signal still ends the program, so that a shell script which runs it ends too. */
static void on_interrupt(int number)
{
    tell_interrupted();
    raise(number);
}

/* Each command that changes the cluster is safe to end anywhere, and to run again. */
static void explain_interrupts(void)
{
    static const int signals[] = {SIGINT, SIGTERM};
    const struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND};
    struct sigaction old;

    for (size_t i = 0; i < FL_COUNT(signals); i++)
        if (sigaction(signals[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
}

/* The command line as Lua gets it, with one argument for each file that is read. NULL when out of
 * memory. */
static fl_argument *convert(const arguments *args, const inputs *files, const inputs *sources)
{
    fl_argument *list = calloc(args->count + files->count + sources->count + 1, sizeof *list);
    fl_argument *next = list;

    for (size_t i = 0; list && i < args->count; i++) {
        const option_id id = args->list[i].id;

        if (id != OPT_FILE && id != OPT_FROM)
            *next++ = (fl_argument){.name = id == OPT_OPERAND ? "" : OPTIONS[id].name,
                                    .value = args->list[i].value};
    }
    for (size_t i = 0; list && i < files->count + sources->count; i++) {
        const bool is_file = i < files->count;
        const finlua_input *input = is_file ? &files->list[i] : &sources->list[i - files->count];

        *next++ = (fl_argument){OPTIONS[is_file ? OPT_FILE : OPT_FROM].name, input->name,
                                input->bytes, input->length};
    }
    return list;
}

int run_lua(finlua_engine *engine, const arguments *args)
{
    inputs files = {0}, sources = {0};
    int status = read_all(args, OPT_FILE, &files);

    status = status ? status : read_all(args, OPT_FROM, &sources);
    fl_argument *list = status ? NULL : convert(args, &files, &sources);
    fl_lua_command running = {.module = args->command->module,
                              .arguments = list,
                              .extend = extend,
                              .print = args->command->is_styled ? print_styled : print_line,
                              .context = engine,
                              .progress = is_terminal(STDERR_FILENO) ? show_progress : NULL};
    finlua_error error;

    if (args->command->acts_at_once || value_of(args, OPT_YES))
        explain_interrupts();
    if (!status && !list)
        status = fail(EXIT_FAULT, "out of memory");
    if (!status && fl_engine_run_command(engine, &running, &error) && !ferror(stdout))
        status = fail_with(&error);
    clear_progress();
    free_inputs(&files);
    free_inputs(&sources);
    free(list);
    return status;
}
