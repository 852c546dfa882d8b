/* The runner port for one key of one script version. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/crypto.h"
#include "base/map.h"
#include "script/script.h"
#include "script/value.h"

typedef struct runner {
    fl_runner port;
    fl_script *script;
    char key[];
} runner;

/* A call of `when`, or of a function of `protects`. */
typedef struct question {
    const char *key, *resource;
    const fl_json *object;
    bool holds;
    fl_json *names;
} question;

static bool ask(const runner *r, const char *option, lua_CFunction function, question *q,
                fl_error *err)
{
    fl_vm *vm = fl_script_vm(r->script);
    fl_scope scope;

    if (fl_vm_rest(vm) > 0)
        return fl_fail(err, FINLUA_ERR_EXPIRED,
                       "%s was not asked: the script has just held the loop too long", option);
    fl_scope_init(&scope, q->resource ? "in protects" : "in when");
    scope.about.key = q->key = r->key;
    if (fl_vm_call(vm, &scope, FL_CALLBACK_SECONDS, function, q, err))
        return true;
    fl_error_wrap(err, "%s failed", option);
    if (scope.cause == FL_CAUSE_TOO_EARLY)
        err->status = FINLUA_ERR_EXPIRED;
    return false;
}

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
    question q = {.object = object};
    const bool ok = ask(FL_OWNER(port, runner, port), "when", ask_when, &q, err);

    *holds = q.holds;
    return ok;
}

static int ask_needs(lua_State *L)
{
    question *q = lua_touserdata(L, 1);
    const char *name = lua_pushfstring(L, FL_PROTECTS_FUNCTION "%s", q->resource);
    fl_error err;

    fl_script_push_function(L, q->key, name);
    fl_value_push_object(L, q->object);
    lua_call(L, 1, 1);
    if (!(q->names = fl_value_to_json(L, -1, name, &err)) && err.status == FINLUA_ERR_MEMORY)
        return fl_raise_error(L, &err);
    bool is_list = fl_json_is_list(q->names);
    fl_json_each (item, q->names)
        is_list = is_list && fl_json_is(item, FL_JSON_STRING);
    return is_list
               ? 0
               : fl_raise(L, "%s must give a list of names with no nil in it; {} for none", name);
}

static fl_json *needs(fl_runner *port, const char *resource, const fl_json *object, fl_error *err)
{
    question q = {.resource = resource, .object = object};
    const bool ok = ask(FL_OWNER(port, runner, port), "protects", ask_needs, &q, err);

    return fl_json_keep_if(q.names, ok);
}

static fl_call *start(fl_runner *port, const fl_attempt *facts, const fl_json *object,
                      fl_result_fn done, void *context)
{
    const runner *r = FL_OWNER(port, runner, port);

    return fl_attempt_start(r->script, r->key, FL_FINALIZE, facts, object, done, context);
}

static fl_call *inventory(fl_runner *port, const fl_attempt *facts, fl_result_fn done,
                          void *context)
{
    const runner *r = FL_OWNER(port, runner, port);

    return fl_attempt_start(r->script, r->key, FL_INVENTORY, facts, NULL, done, context);
}

static const char *digest(fl_runner *port)
{
    fl_script *script = FL_OWNER(port, runner, port)->script;
    const fl_buf *text = &script->sources->text;
    fl_auto_buf bytes = {0};

    if (!*script->digest &&
        fl_digest(&bytes, "SHA256", fl_buf_text(text), text->size, &(fl_error){0}))
        for (size_t i = 0; i < bytes.size; i++)
            snprintf(script->digest + 2 * i, 3, "%02x", (unsigned char)bytes.data[i]);
    return script->digest;
}

static uint64_t version(fl_runner *port)
{
    const fl_script *script = FL_OWNER(port, runner, port)->script;
    uint64_t hash = script->hash;
    uint64_t secrets = 0;

    /* Sums, since the order of the settings means nothing. */
    for (const fl_setting *s = script->options->services.settings; s; s = s->next)
        *(s->is_secret ? &secrets : &hash) +=
            fl_hash_bytes(fl_hash(s->name), s->value.data, s->value.size);

    /* This ends up in annotations, where a whole hash would let anybody test guesses of a secret.
     */
    return hash + secrets % 65521;
}

static void free_runner(fl_runner *port)
{
    runner *r = FL_OWNER(port, runner, port);

    fl_script_release(r->script);
    free(r);
}

fl_runner *fl_script_runner(fl_script *script, const char *key, fl_registered has)
{
    const size_t size = strlen(key) + 1;
    runner *r = malloc(sizeof *r + size);

    if (!r)
        return NULL;
    *r = (runner){.port = {.when = has.when ? when : NULL,
                           .needs = needs,
                           .start = start,
                           .free = free_runner,
                           .inventory = has.inventory ? inventory : NULL,
                           .digest = digest,
                           .version = version},
                  .script = script};
    memcpy(r->key, key, size);
    script->references++;
    return &r->port;
}

fl_call *fl_script_eval(const fl_script_options *options, fl_source_file *sources,
                        fl_result_fn done, void *context)
{
    fl_script *script = fl_script_load_code(options, sources);
    fl_call *call = NULL;

    if (script && script->vm)
        call = fl_attempt_start(script, "", FL_FINALIZE, &(fl_attempt){0}, NULL, done, context);
    else if (script)
        done(context, &(fl_result){.message = fl_buf_text(&script->problems)});
    fl_script_drop(script);
    return call;
}
