#include "core/registry.h"

#include <stdlib.h>
#include <string.h>

#include "api/api.h"

typedef struct callback {
    finlua_finalize_fn finalize;
    void *context;
} callback;

struct finlua_registry {
    fl_registry core;
    callback *callbacks; /* by index */
};

struct finlua_result {
    fl_pass pass;
};

finlua_status finlua_registry_new(finlua_registry **registry, finlua_error *error)
{
    fl_error err;

    if (!registry)
        return fl_api_misuse(error, "the place for the registry is NULL");
    return fl_api_result((*registry = calloc(1, sizeof **registry)) || fl_no_memory(&err), &err,
                         error);
}

void finlua_registry_free(finlua_registry *registry)
{
    if (!registry)
        return;
    fl_registry_free(&registry->core);
    free(registry->callbacks);
    free(registry);
}

finlua_status finlua_registry_register(finlua_registry *registry, const char *key,
                                       finlua_finalize_fn finalize, void *context,
                                       finlua_error *error)
{
    size_t index;
    fl_error err;

    if (!registry || !key || !finalize)
        return fl_api_misuse(error, "the registry, the key and the function are required");
    callback *callbacks =
        realloc(registry->callbacks, (fl_json_count(registry->core.keys) + 1) * sizeof *callbacks);
    if (!callbacks)
        return fl_api_result(fl_no_memory(&err), &err, error);
    registry->callbacks = callbacks;
    if (!fl_registry_add(&registry->core, key, &index, &err))
        return fl_api_result(false, &err, error);
    callbacks[index] = (callback){finalize, context};
    return FINLUA_OK;
}

static void run_one(fl_pass *pass, const char *key, callback run)
{
    finlua_verdict verdict = {.size = sizeof verdict, .key = key};
    fl_json *copy = fl_json_copy(pass->object);

    if (!copy) {
        pass->out_of_memory = true;
        return;
    }
    finlua_outcome outcome = run.finalize(run.context, fl_object_of(copy), &verdict);
    verdict.message[sizeof verdict.message - 1] = '\0';
    if (outcome != FINLUA_RELEASED && outcome != FINLUA_WAITING)
        outcome = FINLUA_FAILED;
    fl_pass_report(pass, &(fl_result){.outcome = outcome,
                                      .wait = verdict.wait > 0 ? verdict.wait : 0,
                                      .message = outcome == FINLUA_FAILED && !*verdict.message
                                                     ? "no reason given"
                                                     : verdict.message,
                                      .object = copy});
}

finlua_status finlua_registry_finalize(finlua_registry *registry, finlua_object *object,
                                       finlua_result **result, finlua_error *error)
{
    size_t index;
    fl_error err;

    if (result)
        *result = NULL;
    if (!registry || !object)
        return fl_api_misuse(error, "the registry and the object are required");
    finlua_result *own = malloc(sizeof *own);
    if (!own)
        return fl_api_result(fl_no_memory(&err), &err, error);

    fl_pass *pass = &own->pass;
    fl_pass_begin(pass, &registry->core, fl_json_copy(fl_json_of(object)));
    for (const char *key; (key = fl_pass_next(pass, &index));)
        run_one(pass, key, registry->callbacks[index]);
    const bool ok = pass->out_of_memory ? fl_no_memory(&err)
                                        : !pass->errors.size || fl_fail(&err, FINLUA_ERR_SCRIPT,
                                                                        "%s", pass->errors.data);
    if (!pass->out_of_memory)
        fl_json_swap_items(fl_json_of(object), pass->object);
    if (result && !pass->out_of_memory)
        *result = own;
    else
        finlua_result_free(own);
    return fl_api_result(ok, &err, error);
}

bool finlua_result_updated(const finlua_result *result)
{
    return result && result->pass.updated;
}

bool finlua_result_status_updated(const finlua_result *result)
{
    return result && result->pass.status_updated;
}

double finlua_result_retry_after(const finlua_result *result)
{
    return result ? result->pass.retry_after : -1;
}

static const char *entry_text(const finlua_result *result, const char *key, const char *name)
{
    return fl_json_get_string(result && key ? fl_json_get(result->pass.outcomes, key) : NULL, name);
}

finlua_outcome finlua_result_outcome(const finlua_result *result, const char *key)
{
    finlua_outcome outcome = FINLUA_FAILED;

    while (outcome < FINLUA_SKIPPED &&
           strcmp(fl_outcome_name(outcome), entry_text(result, key, "outcome")) != 0)
        outcome++;
    return outcome;
}

const char *finlua_result_message(const finlua_result *result, const char *key)
{
    return entry_text(result, key, "message");
}

void finlua_result_free(finlua_result *result)
{
    if (result)
        fl_pass_free(&result->pass);
    free(result);
}
