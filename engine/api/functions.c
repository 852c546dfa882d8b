/* A call has two owners, the attempt and the host, which may be on different threads. Its answer
 * goes through a mailbox that lasts until the engine and every call have let go of it. */
#include "api/functions.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

typedef struct mailbox {
    pthread_mutex_t lock; /* for these, and for the calls' `link` and `references` */
    unsigned references;
    fl_loop *loop; /* NULL once the engine has gone */
    fl_link answered;
} mailbox;

typedef struct definition {
    struct definition *next;
    finlua_function_fn function;
    finlua_cancel_fn cancel;
    void *context;
    char name[];
} definition;

typedef struct functions {
    fl_functions port;
    fl_clock *clock;
    fl_timer timer;
    mailbox *box;
    definition *definitions;
} functions;

struct finlua_call {
    fl_call call;
    fl_link link;
    mailbox *box;
    unsigned references;
    bool is_answered, is_awaited;
    fl_json *value;
    fl_error err;

    /* The engine's thread alone */
    fl_timer timer;
    functions *functions;
    const definition *definition;
    char *argument; /* until the host has been called */
    fl_handler handler;
};

/* Unlocks too. */
static void let_go(mailbox *box, finlua_call *call)
{
    const bool frees_call = call && --call->references == 0;
    const bool frees_box = (!call || frees_call) && --box->references == 0;

    pthread_mutex_unlock(&box->lock);
    if (frees_call) {
        fl_json_free(call->value);
        free(call->argument);
        free(call);
    }
    if (frees_box) {
        pthread_mutex_destroy(&box->lock);
        free(box);
    }
}

static void answer(finlua_call *call)
{
    mailbox *box = call->box;

    pthread_mutex_lock(&box->lock);
    call->is_answered = true;
    if (call->is_awaited && box->loop) {
        fl_list_append(&box->answered, &call->link);
        fl_loop_wake(box->loop);
    }
    let_go(box, call);
}

finlua_status finlua_call_return(finlua_call *call, const char *json)
{
    if (!call)
        return FINLUA_ERR_MISUSE;
    json = json ? json : "null";
    if (!(call->value = fl_json_parse(json, strlen(json), &call->err)))
        fl_error_wrap(&call->err, "its answer is not JSON");

    const finlua_status status = call->value ? FINLUA_OK : call->err.status;
    answer(call);
    return status;
}

finlua_status finlua_call_fail(finlua_call *call, const char *message)
{
    if (!call)
        return FINLUA_ERR_MISUSE;
    fl_error_set(&call->err, FINLUA_ERR_REFUSED, "%s",
                 fl_text_given(message) ? message : "no reason given");
    answer(call);
    return FINLUA_OK;
}

static void cancel(fl_call *port_call)
{
    finlua_call *call = FL_OWNER(port_call, finlua_call, call);
    const definition *d = call->definition;

    fl_timer_stop(call->functions->clock, &call->timer);
    pthread_mutex_lock(&call->box->lock);
    const bool is_under_way = !call->argument && !call->is_answered;
    call->is_awaited = false;
    fl_list_remove(&call->link);
    pthread_mutex_unlock(&call->box->lock);
    if (is_under_way && d && d->cancel)
        d->cancel(d->context, call);
    pthread_mutex_lock(&call->box->lock);
    let_go(call->box, call);
}

static void deliver(fl_timer *timer)
{
    mailbox *box = FL_OWNER(timer, functions, timer)->box;

    for (;;) {
        pthread_mutex_lock(&box->lock);
        fl_link *link = fl_list_shift(&box->answered);
        pthread_mutex_unlock(&box->lock);
        if (!link)
            return;
        finlua_call *call = FL_OWNER(link, finlua_call, link);
        fl_json *value = call->value;

        call->value = NULL;
        call->handler.done(call->handler.context, value ? NULL : &call->err, value);
        cancel(&call->call);
    }
}

/* From a timer, so that no Lua frame is under the host's. */
static void call_host(fl_timer *timer)
{
    finlua_call *call = FL_OWNER(timer, finlua_call, timer);
    functions *f = call->functions;
    char *argument = call->argument;

    call->argument = NULL;
    call->references++;
    if (call->definition)
        call->definition->function(call->definition->context, call, argument);
    else
        finlua_call_fail(call, "the host has no such function");
    free(argument);
    deliver(&f->timer);
}

static const definition *find(const functions *f, const char *name)
{
    const definition *d = f->definitions;

    while (d && strcmp(d->name, name) != 0)
        d = d->next;
    return d;
}

static fl_call *start(fl_functions *port, const char *name, const fl_json *argument,
                      fl_handler handler)
{
    functions *f = FL_OWNER(port, functions, port);
    finlua_call *call = malloc(sizeof *call);
    char *text = fl_json_print(argument);

    if (!call || !text) {
        free(call);
        free(text);
        return NULL;
    }
    *call = (finlua_call){.call = {cancel},
                          .box = f->box,
                          .references = 1,
                          .is_awaited = true,
                          .functions = f,
                          .definition = find(f, name),
                          .argument = text,
                          .handler = handler};
    pthread_mutex_lock(&f->box->lock);
    f->box->references++;
    pthread_mutex_unlock(&f->box->lock);
    fl_timer_start(f->clock, &call->timer, 0, call_host);
    return &call->call;
}

static bool open_port(fl_runtime *runtime, fl_error *err)
{
    if (runtime->scripts.services.functions)
        return true;

    functions *f = malloc(sizeof *f);
    mailbox *box = malloc(sizeof *box);
    if (!f || !box) {
        free(f);
        free(box);
        return fl_no_memory(err);
    }
    *box = (mailbox){.lock = PTHREAD_MUTEX_INITIALIZER, .references = 1, .loop = runtime->loop};
    *f = (functions){.port = {start}, .clock = &runtime->clock, .timer.fire = deliver, .box = box};
    fl_list_init(&box->answered);
    fl_loop_on_wake(runtime->loop, &f->timer);
    runtime->scripts.services.functions = &f->port;
    return true;
}

void fl_functions_close(fl_runtime *runtime)
{
    if (!runtime->scripts.services.functions)
        return;

    functions *f = FL_OWNER(runtime->scripts.services.functions, functions, port);
    fl_loop_on_wake(runtime->loop, NULL);
    fl_timer_stop(f->clock, &f->timer);
    pthread_mutex_lock(&f->box->lock);
    f->box->loop = NULL;
    let_go(f->box, NULL);
    for (definition *d = f->definitions, *next; d; d = next) {
        next = d->next;
        free(d);
    }
    free(f);
}

static bool define(fl_runtime *runtime, const char *name, const definition *given, fl_error *err)
{
    if (!*name || strchr(FL_DIGITS, *name) || name[strspn(name, FL_ALNUM "_")])
        return fl_bad_input(err, "a function's name must be a Lua identifier, not \"%s\"", name);
    if (!open_port(runtime, err))
        return false;

    functions *f = FL_OWNER(runtime->scripts.services.functions, functions, port);
    if (find(f, name))
        return fl_bad_input(err, "function \"%s\" is already defined", name);
    definition *d = malloc(sizeof *d + strlen(name) + 1);
    if (!d)
        return fl_no_memory(err);
    *d = *given;
    d->next = f->definitions;
    f->definitions = d;
    stpcpy(d->name, name);
    return true;
}

finlua_status finlua_engine_define(finlua_engine *engine, const char *name,
                                   finlua_function_fn function, finlua_cancel_fn on_cancel,
                                   void *context, finlua_error *error)
{
    const definition given = {.function = function, .cancel = on_cancel, .context = context};
    fl_error err;

    if (!fl_engine_enter(engine, name && function, error))
        return FINLUA_ERR_MISUSE;
    return fl_engine_leave(engine, define(&engine->runtime, name, &given, &err), &err, error);
}
