#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

void print_line(void *engine, const char *text, size_t size)
{
    const bool is_terminal = isatty(STDOUT_FILENO);

    clear_progress();
    for (size_t start = 0, at = 0; at <= size; at++) {
        if (at < size && !(is_terminal && (text[at] == '\n' || text[at] == '\t')))
            continue;
        if (is_terminal)
            print_result(finlua_printable(text + start, at - start));
        else
            fwrite(text, 1, size, stdout);
        putchar(at < size ? text[at] : '\n');
        start = at + 1;
    }
    if (fflush(stdout) != 0)
        finlua_engine_stop(engine);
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
        status = connect_cluster(engine, args);
    if (!status &&
        finlua_engine_eval(engine, code ? &(finlua_input){"-e", code, strlen(code)} : &file,
                           print_line, engine, &error) &&
        !ferror(stdout))
        status = fail_with(&error);
    free_input(&file);
    return status;
}

const command EVAL_COMMAND = {
    .name = "eval",
    .operands = "FILE | -e CODE",
    .summary = "run one piece of Lua against the cluster",
    .description =
        "Runs one piece of Lua against the cluster and prints what it returns, tables as JSON.\n"
        "The modules are there as finlua, kube, http, json, log, time and crypto.\n"
        "-n is the namespace of the clients that name none.",
    .options = OPTION(EXECUTE) | OPTION(ALLOW_HOST) | CLUSTER_OPTIONS | SCRIPT_OPTIONS,
    .run = eval};
