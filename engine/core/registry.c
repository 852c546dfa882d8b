#include "core/registry.h"

#include <string.h>

#include "core/changes.h"
#include "object/meta.h"
#include "object/names.h"

void fl_error_taken(fl_error *err, const char *key)
{
    fl_error_set(err, FINLUA_ERR_INPUT, "finalizer for key \"%s\" already registered", key);
}

bool fl_registry_add(fl_registry *registry, const char *key, size_t *index, fl_error *err)
{
    if (!fl_check_finalizer_key(key, err))
        return false;
    if (fl_json_get(registry->keys, key)) {
        fl_error_taken(err, key);
        return false;
    }
    if (!registry->keys)
        registry->keys = fl_json_new_object();
    *index = fl_json_count(registry->keys);
    if (fl_json_add(registry->keys, key, fl_json_new_int((int64_t)*index)) &&
        fl_json_sort(registry->keys))
        return true;
    fl_json_remove(registry->keys, key);
    return fl_no_memory(err);
}

void fl_registry_free(fl_registry *registry)
{
    fl_json_free(registry->keys);
    registry->keys = NULL;
}

const char *fl_outcome_name(finlua_outcome outcome)
{
    static const char *const names[] = {"failed", "waiting", "released", "added", "skipped"};

    return names[outcome];
}

void fl_pass_begin(fl_pass *pass, const fl_registry *registry, fl_json *object)
{
    *pass = (fl_pass){.object = object,
                      .outcomes = fl_json_new_object(),
                      .keys = fl_json_copy(registry->keys),
                      .retry_after = -1};
    pass->out_of_memory = !object || !pass->outcomes || (registry->keys && !pass->keys);
}

void fl_pass_note(fl_pass *pass, const char *key, finlua_outcome outcome, const char *message)
{
    fl_json *entry = fl_json_ensure(pass->outcomes, key, FL_JSON_OBJECT);

    if (outcome == FINLUA_FAILED)
        fl_buf_printf(&pass->errors, "%sfinalizer \"%s\" failed: %s", pass->errors.size ? "; " : "",
                      key, message);
    if (!fl_json_set_string(entry, "outcome", fl_outcome_name(outcome)) ||
        !fl_json_set_string(entry, "message", message) || pass->errors.failed)
        pass->out_of_memory = true;
}

const char *fl_pass_next(fl_pass *pass, size_t *index)
{
    fl_json *next = pass->current ? fl_json_next(pass->current) : fl_json_first(pass->keys);
    fl_error err;

    for (; next && !pass->out_of_memory; next = fl_json_next(next)) {
        const char *key = fl_json_key(pass->current = next);
        const bool is_deleting = fl_meta_is_deleting(pass->object);
        bool added = false;

        if (is_deleting && fl_meta_has_finalizer(pass->object, key)) {
            *index = (size_t)fl_json_get_int(pass->keys, key);
            return key;
        }
        if (!is_deleting && !fl_meta_add_finalizer(pass->object, key, &added, &err))
            pass->out_of_memory = true;
        pass->updated = pass->updated || added;
        fl_pass_note(pass, key, added ? FINLUA_ADDED : FINLUA_SKIPPED, "");
    }
    return NULL;
}

void fl_pass_take_changes(fl_pass *pass, fl_result *result, fl_error *err)
{
    fl_changes changes;

    fl_changes_accept(&changes, pass->object, result, err);
    if (changes.after) {
        fl_json_free(pass->object);
        pass->object = changes.after;
        changes.after = NULL;
    }
    pass->updated = pass->updated || changes.updated;
    pass->status_updated = pass->status_updated || changes.status_updated;
    fl_changes_clear(&changes);
}

void fl_pass_retry_in(fl_pass *pass, double seconds)
{
    if (pass->retry_after < 0 || seconds < pass->retry_after)
        pass->retry_after = seconds;
}

void fl_pass_report(fl_pass *pass, const fl_result *given)
{
    const char *key = fl_json_key(pass->current);
    fl_result result = *given;
    fl_error err;

    fl_pass_take_changes(pass, &result, &err);
    if (result.outcome == FINLUA_RELEASED && fl_meta_remove_finalizer(pass->object, key))
        pass->updated = true;
    if (result.outcome == FINLUA_WAITING)
        fl_pass_retry_in(pass, result.wait);
    fl_pass_note(pass, key, result.outcome, result.message);
}

void fl_pass_free(fl_pass *pass)
{
    fl_json_free(pass->object);
    fl_json_free(pass->outcomes);
    fl_json_free(pass->keys);
    fl_buf_free(&pass->errors);
    *pass = (fl_pass){0};
}
