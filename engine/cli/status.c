#include <string.h>
#include <unistd.h>

#include "cli.h"

static int show_status(finlua_engine *engine, const arguments *args)
{
    const char *last = value_of(args, OPT_OPERAND);
    const bool names_object = last && access(last, F_OK) != 0 && strchr(last, '/') &&
                              !strchr("./", *last) && !strstr(last, ".lua");
    finlua_format format;
    int status = format_of(args, &format);

    if (!status && last && !names_object)
        status = load_scripts(engine, args);
    if (!status)
        status = connect_cluster(engine, args);
    return status ? status
                  : run_scripted(engine, args, names_object ? "objects" : "", print_line, engine);
}

const command STATUS_COMMAND = {
    .name = "status",
    .operands = "[PATH... | KIND/NAME]",
    .summary = "say which objects are held, and why",
    .description = "Lists the objects that are being deleted, with each key that "
                   "holds them and why: in all kinds, or\n"
                   "in those of the given scripts. KIND/NAME explains one object, "
                   "and for a Namespace what is left in it.\n"
                   "It only reads, and needs no running engine.",
    .options = OPTION(OWN_NAMESPACE) | OPTION(OUTPUT) | CLUSTER_OPTIONS | SCRIPT_OPTIONS,
    .run = show_status};
