/* The host's functions, which scripts call through finlua.host. */
#include "api/host.h"

#include <stdlib.h>
#include <string.h>

#include "api/mailbox.h"
#include "base/text.h"

/* The port that scripts call is that of the newest, from which the others are found. */
typedef struct definition {
    fl_functions port, *older;
    fl_runtime *runtime;
    finlua_function_fn function;
    finlua_cancel_fn cancel;
    void *context;
    char name[];
} definition;

static const definition *find(fl_functions *port, const char *name)
{
    for (const definition *d; port; port = d->older)
        if (strcmp((d = FL_OWNER(port, definition, port))->name, name) == 0)
            return d;
    return NULL;
}

static void ask(const void *callee, finlua_call *call, const fl_json *text)
{
    const definition *d = callee;

    if (d)
        d->function(d->context, call, fl_json_string(text));
    else
        finlua_call_fail(call, "the host has no such function");
}

static fl_call *start(fl_functions *port, const fl_function_call *given, fl_handler handler)
{
    const definition *d = find(port, given->name);
    fl_runtime *runtime = FL_OWNER(port, definition, port)->runtime;
    const fl_keys keys = fl_script_set_keys(&FL_OWNER(runtime, finlua_engine, runtime)->scripts);
    const fl_finalizer *finalizer =
        given->about.key ? keys.find(keys.context, given->about.key) : NULL;
    char *text = fl_json_print(given->argument);
    const fl_question question = {.ask = ask,
                                  .callee = d,
                                  .cancel = d ? d->cancel : NULL,
                                  .cancel_context = d ? d->context : NULL,
                                  .arguments = text ? fl_json_new_string(text) : NULL,
                                  .about = given->about,
                                  .id = given->id,
                                  .deadline = given->deadline,
                                  .limit = finalizer ? finalizer->concurrency : 0};

    free(text);
    return fl_mailbox_ask(runtime, question, handler);
}

void fl_functions_close(fl_runtime *runtime)
{
    for (fl_functions *port = runtime->scripts.services.functions, *older; port; port = older) {
        older = FL_OWNER(port, definition, port)->older;
        free(FL_OWNER(port, definition, port));
    }
}

finlua_status finlua_engine_define(finlua_engine *engine, const char *name,
                                   finlua_function_fn function, finlua_cancel_fn on_cancel,
                                   void *context, finlua_error *error)
{
    FL_ENTER(name && function);
    fl_functions **newest = &fl_services_of(engine)->functions;
    if (!*name || strchr(FL_DIGITS, *name) || name[strspn(name, FL_ALNUM "_")])
        return FL_LEAVE(
            fl_bad_input(&err, "a function's name must be a Lua identifier, not \"%s\"", name));
    if (find(*newest, name))
        return FL_LEAVE(fl_bad_input(&err, "function \"%s\" is already defined", name));
    definition *d = malloc(sizeof *d + strlen(name) + 1);
    if (!d)
        return FL_LEAVE(fl_no_memory(&err));
    *d = (definition){{start}, *newest, &engine->runtime, function, on_cancel, context};
    stpcpy(d->name, name);
    *newest = &d->port;
    return FL_LEAVE(true);
}
