/* Running the commands that are written in Lua: finlua.internal.commands.NAME. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

static void put_text(FILE *code, const char *text, size_t size)
{
    fputc('\'', code);
    for (size_t i = 0; i < size; i++) {
        if (text[i] >= ' ' && text[i] != '\'' && text[i] != '\\' && text[i] != 0x7F)
            fputc(text[i], code);
        else
            fprintf(code, "\\%03d", (unsigned char)text[i]);
    }
    fputs("',", code);
}

/* {name, value}, and for a file its bytes too. */
static int put_argument(FILE *code, const char *name, const char *value, bool is_file)
{
    finlua_input file = {.name = value};
    const int status = is_file ? read_input(value, &file) : EXIT_DONE;

    fprintf(code, "{'%s',", name);
    put_text(code, file.name, strlen(file.name));
    if (is_file && !status)
        put_text(code, file.bytes, file.length);
    fputs("},", code);
    free_input(&file);
    return status;
}

static void put_surroundings(FILE *code, const arguments *args)
{
    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM");
    const bool is_dumb = term && strcmp(term, "dumb") == 0;
    const bool is_terminal = isatty(STDOUT_FILENO) && !is_dumb;

    if (isatty(STDERR_FILENO) && !is_dumb)
        put_argument(code, "shows-progress", "", false);
    if (is_terminal)
        put_argument(code, "terminal", "", false);
    if (is_terminal && !(no_colour && *no_colour))
        put_argument(code, "colour", "", false);
    if (args->is_plugin)
        put_argument(code, "plugin", "", false);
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
    int status = put_argument(file, "extra", extra, false);
    put_surroundings(file, args);
    for (const argument *at = args->list; at < args->list + args->count && !status; at++)
        status = put_argument(file, at->id == OPT_OPERAND ? "" : OPTIONS[at->id].name, at->value,
                              at->id == OPT_FILE || at->id == OPT_FROM);
    fputs("})", file);
    if (fclose(file) != 0 && !status)
        status = fail(EXIT_FAULT, "out of memory");
    code.bytes = text;
    if (!status && finlua_engine_eval(engine, &code, output, context, &error) && !ferror(stdout))
        status = fail_with(&error);
    clear_progress();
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
