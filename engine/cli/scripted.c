/* Running the commands that are written in Lua: finlua.internal.commands.NAME. */
#include <stdio.h>
#include <stdlib.h>

#include "cli.h"

static void put_pair(FILE *code, const char *name, const char *value)
{
    fprintf(code, "{'%s','", name);
    for (; *value; value++)
        fprintf(code, "\\%03d", (unsigned char)*value);
    fputs("'},", code);
}

int run_scripted(finlua_engine *engine, const arguments *args, const char *extra,
                 finlua_output_fn output, void *context)
{
    finlua_input code = {.name = args->command->name};
    char *text = NULL;
    FILE *file = open_memstream(&text, &code.length);
    finlua_error error;

    if (!file)
        return fail(EXIT_FAULT, "out of memory");
    fprintf(file, "require 'finlua.internal.commands.shared'.run('%s', {", code.name);
    for (size_t i = 0; i < args->count; i++)
        put_pair(file, args->list[i].id == OPT_OPERAND ? "" : OPTIONS[args->list[i].id].name,
                 args->list[i].value);
    put_pair(file, "extra", extra);
    fputs("})", file);
    int status = fclose(file) == 0 ? EXIT_DONE : fail(EXIT_FAULT, "out of memory");
    code.bytes = text;
    if (!status && finlua_engine_eval(engine, &code, output, context, &error) && !ferror(stdout))
        status = fail_with(&error);
    free(text);
    return status;
}

int run_on_key(finlua_engine *engine, const arguments *args)
{
    finlua_format format;
    int status = format_of(args, &format);

    if (!status && !count_of(args, OPT_OPERAND))
        status = fail(EXIT_USAGE, "name the key; see finlua %s --help", args->command->name);
    if (!status)
        status = connect_cluster(engine, args);
    return status ? status : run_scripted(engine, args, "", print_line, engine);
}
