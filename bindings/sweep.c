/* Under `finlua sweep`: runs the functions of the engine's keys, from a command. */
#include <stdlib.h>
#include <string.h>

#include "bindings/bindings.h"
#include "core/policy.h"
#include "core/registry.h"
#include "core/steps.h"
#include "object/meta.h"
#include "object/patch.h"

typedef struct errand {
    fl_call call;
    fl_call *attempt;
    fl_operation *operation;
    const fl_services *services;
    fl_finalizer *finalizer;
    fl_buf label;
    unsigned failures;

    /* There is no object to keep the journal of steps on, so this stands in for one. */
    fl_json *journal;
    fl_steps steps;
} errand;

static void cancel(fl_call *call)
{
    errand *e = FL_OWNER(call, errand, call);

    fl_call_cancel(&e->attempt);
    fl_steps_free(&e->steps);
    fl_json_free(e->journal);
    fl_finalizer_release(e->finalizer);
    fl_buf_free(&e->label);
    free(e);
}

static const fl_finalizer *check_key(lua_State *L)
{
    const fl_services *services = fl_platform_of(L)->services;
    const char *key = fl_check_text(L, 1, "the key");
    const fl_finalizer *finalizer = services->given && !fl_platform_of(L)->scope->about.key
                                        ? services->keys.find(services->keys.context, key)
                                        : NULL;

    if (!finalizer)
        fl_raise(L, "this is for finlua's own commands, and a key that is loaded");
    return finalizer;
}

/* Pushes its operation. */
static errand *new_errand(lua_State *L, const fl_finalizer *finalizer)
{
    fl_operation *operation = fl_operation_new(L);
    errand *e;

    lua_toclose(L, -1);
    if (!(e = malloc(sizeof *e))) {
        fl_raise_no_memory(L);
        return NULL;
    }
    *e = (errand){.call = {cancel},
                  .operation = operation,
                  .services = fl_platform_of(L)->services,
                  .finalizer = fl_finalizer_retain((fl_finalizer *)finalizer)};
    operation->call = &e->call;
    return e;
}

/* Takes the answer over. Without one, the error is the message, or else a lack of memory. */
static void end(errand *e, fl_json *answer, const char *message)
{
    fl_error err;

    if (message)
        fl_error_set(&err, FINLUA_ERR_SCRIPT, "%s", message);
    else
        fl_error_no_memory(&err);
    e->operation->json = answer;
    fl_operation_end(e->operation, answer ? NULL : &err);
    cancel(&e->call);
}

static int answered(lua_State *L, int status, lua_KContext index)
{
    const fl_operation *operation = fl_operation_resumed(L, index);

    (void)status;
    if (operation->err.status == FINLUA_ERR_MEMORY)
        return fl_raise_no_memory(L);
    if (operation->err.status)
        return fl_return_failure(L, &operation->err, NULL);
    fl_value_push(L, operation->json);
    return 1;
}

static void on_listed(void *context, const fl_result *result)
{
    errand *e = context;

    e->attempt = NULL;
    end(e, fl_json_keep_if(result->object, result->outcome == FINLUA_RELEASED), result->message);
}

/* inventory(key, timeout) -> what the key's inventory returns; or nil and a failure */
static int inventory(lua_State *L)
{
    const fl_finalizer *finalizer = check_key(L);
    const fl_attempt facts = {.about = {.key = finalizer->key}, .timeout = luaL_checknumber(L, 2)};
    fl_runner *runner = finalizer->runner;

    luaL_argcheck(L, runner->inventory, 1, "it has no inventory");
    errand *e = new_errand(L, finalizer);
    if (!(e->attempt = runner->inventory(runner, &facts, on_listed, e)))
        return fl_raise_no_memory(L);
    return fl_operation_await(L, lua_gettop(L), answered);
}

static bool save_steps(errand *e, fl_error *err)
{
    fl_json *patch = fl_steps_plan(&e->steps, e->journal, &(bool){false}, err);
    const bool ok = patch && (fl_patch_merge(e->journal, patch) || fl_no_memory(err));

    fl_json_free(patch);
    return ok;
}

/* The policy never gives up here, since no key is waiting to be released. */
static void conclude(errand *e, const fl_result *result)
{
    const fl_facts facts = {.failures = e->failures, .chance = fl_clock_chance(e->services->clock)};
    const fl_next next = fl_after_attempt(e->finalizer, result, &facts);
    fl_json *answer = fl_json_new_object();
    fl_buf message = {0};

    fl_log_mask(e->services->log, &message, result->message, strlen(result->message));
    const bool ok = !message.failed &&
                    fl_json_set_string(answer, "outcome", fl_outcome_name(result->outcome)) &&
                    fl_json_set_string(answer, "message", fl_buf_text(&message)) &&
                    fl_json_add(answer, "delay", fl_json_new_double(next.delay)) &&
                    fl_json_add(answer, "failures", fl_json_new_int(next.failures)) &&
                    fl_json_add(answer, "journal", fl_json_copy(e->journal));
    fl_buf_free(&message);
    end(e, fl_json_keep_if(answer, ok), NULL);
}

static void fail_for_journal(errand *e, const fl_error *err)
{
    conclude(e, &(fl_result){
                    .outcome = FINLUA_FAILED, .cause = FL_CAUSE_JOURNAL, .message = err->message});
}

static void on_checkpoint(fl_steps *steps)
{
    errand *e = FL_OWNER(steps, errand, steps);
    fl_error err;

    if (save_steps(e, &err))
        fl_steps_saved(steps);
    else
        fail_for_journal(e, &err);
}

static void on_attempted(void *context, const fl_result *result)
{
    errand *e = context;
    fl_error err;

    e->attempt = NULL;
    fl_json_free(result->object);
    fl_steps_stop(&e->steps);
    if (result->outcome != FINLUA_RELEASED && fl_steps_are_unsaved(&e->steps) &&
        !save_steps(e, &err))
        fail_for_journal(e, &err);
    else
        conclude(e, result);
}

/* sweep(key, obj, { attempts, failures, journal }) makes one attempt, and gives
 * { outcome, message, delay, failures, journal }. The journal is any object with a UID. */
static int sweep(lua_State *L)
{
    const fl_finalizer *finalizer = check_key(L);
    const fl_json *object = fl_check_json(L, 2, "obj")->json;
    const fl_json *tally = fl_check_json(L, 3, "the tally")->json;
    errand *e = new_errand(L, finalizer);

    fl_object_label(&e->label, fl_meta_string(object, FL_META_kind),
                    fl_meta_string(object, FL_META_namespace),
                    fl_meta_string(object, FL_META_name));
    e->failures = (unsigned)fl_json_get_int(tally, "failures");
    e->journal = fl_json_copy(fl_json_get(tally, "journal"));
    e->steps = (fl_steps){.clock = e->services->clock,
                          .object = e->journal,
                          .names = finalizer->names,
                          .write = on_checkpoint,
                          .may_have_run = true};

    const fl_attempt facts = {.about = {.key = finalizer->key, .object = e->label.data},
                              .number = (unsigned)fl_json_get_int(tally, "attempts"),
                              .timeout = finalizer->timeout,
                              .selected = true,
                              .is_swept = true,
                              .steps = &e->steps};
    if (!e->journal || !(e->attempt = finalizer->runner->start(finalizer->runner, &facts, object,
                                                               on_attempted, e)))
        return fl_raise_no_memory(L);
    return fl_operation_await(L, lua_gettop(L), answered);
}

/* selects(key, obj, by) -> whether the key selects the object by its "namespace", by its "labels"
 * too, or by "all" of it; or nil and a failure */
static int selects(lua_State *L)
{
    static const char *const ways[] = {"namespace", "labels", "all", NULL};
    const fl_finalizer *finalizer = check_key(L);
    const int way = luaL_checkoption(L, 3, NULL, ways);
    const fl_json *object = fl_check_json(L, 2, "obj")->json;
    bool is_selected =
        way ? fl_finalizer_matches(finalizer, object, NULL)
            : fl_finalizer_covers(finalizer, fl_meta_string(object, FL_META_namespace), NULL);
    fl_error err;

    if (way == 2 && !fl_finalizer_selects(finalizer, object, NULL, &is_selected, &err))
        return fl_return_failure(L, &err, NULL);
    lua_pushboolean(L, is_selected);
    return 1;
}

void fl_bind_sweep(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"inventory", inventory}, {"sweep", sweep}, {"selects", selects}, {NULL, NULL}};

    luaL_setfuncs(L, functions, 0);
}
