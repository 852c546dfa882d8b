/* The runner port for one key of one script version. */
#include <stdlib.h>
#include <string.h>

#include "script/script.h"
#include "script/value.h"

typedef struct runner {
    fl_runner port;
    fl_script *script;
    char key[];
} runner;

typedef struct question {
    const char *key;
    const fl_json *object;
    bool holds;
} question;

static int ask_when(lua_State *L)
{
    question *q = lua_touserdata(L, 1);

    fl_script_push_function(L, q->key, "when");
    fl_value_push_object(L, q->object);
    lua_call(L, 1, 1);
    q->holds = lua_toboolean(L, -1);
    return 0;
}

static bool when(fl_runner *port, const fl_json *object, bool *holds, fl_error *err)
{
    const runner *r = FL_OWNER(port, runner, port);
    question q = {.key = r->key, .object = object};
    fl_vm *vm = fl_script_vm(r->script);
    fl_scope scope;

    if (fl_vm_rest(vm) > 0)
        return fl_fail(err, FINLUA_ERR_EXPIRED,
                       "when was not asked: the script has just held the loop too long");
    fl_scope_init(&scope, "in when");
    scope.about.key = r->key;
    if (!fl_vm_call(vm, &scope, FL_CALLBACK_SECONDS, ask_when, &q, err)) {
        fl_error_wrap(err, "when failed");
        if (scope.cause == FL_CAUSE_TOO_EARLY)
            err->status = FINLUA_ERR_EXPIRED;
        return false;
    }
    *holds = q.holds;
    return true;
}

static fl_call *start(fl_runner *port, const fl_attempt *facts, const fl_json *object,
                      fl_result_fn done, void *context)
{
    const runner *r = FL_OWNER(port, runner, port);

    return fl_attempt_start(r->script, r->key, facts, object, done, context);
}

static void free_runner(fl_runner *port)
{
    runner *r = FL_OWNER(port, runner, port);

    fl_script_release(r->script);
    free(r);
}

fl_runner *fl_script_runner(fl_script *script, const char *key, bool has_when)
{
    const size_t size = strlen(key) + 1;
    runner *r = malloc(sizeof *r + size);

    if (!r)
        return NULL;
    *r = (runner){.port = {.when = has_when ? when : NULL, .start = start, .free = free_runner},
                  .script = script};
    memcpy(r->key, key, size);
    script->references++;
    return &r->port;
}
