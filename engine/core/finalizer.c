#include "core/finalizer.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "core/uses.h"
#include "object/meta.h"
#include "object/names.h"

enum { MOST_CONCURRENCY = 10000 };

fl_finalizer *fl_finalizer_new(const char *key, const char *origin, fl_runner *runner)
{
    fl_finalizer *finalizer = calloc(1, sizeof *finalizer);

    if (!finalizer) {
        runner->free(runner);
        return NULL;
    }
    *finalizer = (fl_finalizer){.references = 1,
                                .key = strdup(key),
                                .origin = strdup(origin),
                                .names = fl_json_new_array(),
                                .resources = fl_json_new_array(),
                                .timeout = 60,
                                .retry_min = 0.1,
                                .retry_max = 300,
                                .concurrency = 32,
                                .runner = runner};
    if (finalizer->key && finalizer->origin && finalizer->resources &&
        fl_json_append(finalizer->names, fl_json_new_string(key)))
        return finalizer;
    fl_finalizer_release(finalizer);
    return NULL;
}

fl_finalizer *fl_finalizer_retain(fl_finalizer *finalizer)
{
    finalizer->references++;
    return finalizer;
}

void fl_finalizer_release(fl_finalizer *finalizer)
{
    if (!finalizer || --finalizer->references)
        return;
    finalizer->runner->free(finalizer->runner);
    free(finalizer->key);
    free(finalizer->origin);
    fl_json_free(finalizer->names);
    fl_json_free(finalizer->after);
    fl_json_free(finalizer->uses);
    fl_json_free(finalizer->resources);
    fl_selector_free(finalizer->selector);
    fl_json_free(finalizer->namespaces);
    free(finalizer);
}

static bool add_resource(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    fl_buf name = {0};
    bool ok = fl_resource_name(&name, value, err);

    if (ok && !fl_json_has_string(finalizer->resources, name.data))
        ok = fl_json_append(finalizer->resources, fl_json_new_string(name.data)) ||
             fl_no_memory(err);
    fl_buf_free(&name);
    return ok;
}

static bool set_resources(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    if (!fl_json_is(value, FL_JSON_ARRAY))
        return add_resource(finalizer, value, err);
    fl_json_each (item, value)
        if (!add_resource(finalizer, item, err))
            return false;
    return true;
}

static bool set_selector(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    if (!(finalizer->selector = fl_selector_from_json(value, err)))
        return false;
    return !fl_selector_is_empty(finalizer->selector) ||
           fl_bad_input(err, "selector is empty; to select every object, write all = true");
}

static bool set_namespaces(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return fl_check_names(value, "namespaces", "default", fl_check_namespace, err) &&
           ((finalizer->namespaces = fl_json_copy(value)) || fl_no_memory(err));
}

static bool check_keys(const fl_json *value, const char *option, fl_error *err)
{
    return (fl_json_is_list(value) && !fl_json_first(value)) ||
           fl_check_names(value, option, "example.com/other", fl_check_finalizer_alias, err);
}

static bool set_aliases(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    if (!check_keys(value, "aliases", err))
        return false;
    fl_json_each (alias, value) {
        if (fl_json_has_string(finalizer->names, fl_json_string(alias)))
            return fl_bad_input(err, "alias \"%s\" is already a name of this key",
                                fl_json_string(alias));
        if (!fl_json_append(finalizer->names, fl_json_copy(alias)))
            return fl_no_memory(err);
    }
    return true;
}

static bool set_flag(bool *flag, const char *option, const fl_json *value, fl_error *err)
{
    *flag = fl_json_is_true(value);
    return fl_json_is(value, FL_JSON_BOOL) ||
           fl_bad_input(err, "%s must be true or false, not %s", option, fl_json_describe(value));
}

static bool set_seconds(double *seconds, const char *option, const fl_json *value, fl_error *err)
{
    return (fl_json_to_double(value, seconds) && *seconds > 0 && *seconds <= FL_LONGEST_DELAY) ||
           fl_bad_input(err, "%s must be a number of seconds above 0 and at most 30 days", option);
}

static bool set_retry(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    static const char *const fields[] = {"min", "max", NULL};
    const fl_json *min = fl_json_get(value, "min"), *max = fl_json_get(value, "max");

    if (!fl_json_is(value, FL_JSON_OBJECT))
        return fl_bad_input(err, "retry must be a table such as { min = 1, max = 60 }");
    if (!fl_json_check_keys(value, "retry field", fields, err) ||
        (min && !set_seconds(&finalizer->retry_min, "retry.min", min, err)) ||
        (max && !set_seconds(&finalizer->retry_max, "retry.max", max, err)))
        return false;
    if (finalizer->retry_min <= finalizer->retry_max)
        return true;
    if (min && max)
        return fl_bad_input(err, "retry.min is above retry.max");

    /* The bound that was not given makes way. */
    finalizer->retry_min = finalizer->retry_max = min ? finalizer->retry_min : finalizer->retry_max;
    return true;
}

static bool set_concurrency(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    int64_t count;

    if (!fl_json_to_int(value, &count) || count < 1 || count > MOST_CONCURRENCY)
        return fl_bad_input(err, "concurrency must be a whole number from 1 to %d",
                            MOST_CONCURRENCY);
    finalizer->concurrency = (unsigned)count;
    return true;
}

bool fl_finalizer_set(fl_finalizer *finalizer, const char *option, const fl_json *value,
                      fl_error *err)
{
    if (strcmp(option, "resource") == 0)
        return set_resources(finalizer, value, err);
    if (strcmp(option, "selector") == 0)
        return set_selector(finalizer, value, err);
    if (strcmp(option, "all") == 0)
        return set_flag(&finalizer->all, option, value, err);
    if (strcmp(option, "namespaces") == 0)
        return set_namespaces(finalizer, value, err);
    if (strcmp(option, "metadata_only") == 0)
        return set_flag(&finalizer->metadata_only, option, value, err);
    if (strcmp(option, "timeout") == 0)
        return set_seconds(&finalizer->timeout, option, value, err);
    if (strcmp(option, "retry") == 0)
        return set_retry(finalizer, value, err);
    if (strcmp(option, "concurrency") == 0)
        return set_concurrency(finalizer, value, err);
    if (strcmp(option, "after") == 0)
        return check_keys(value, option, err) &&
               ((finalizer->after = fl_json_copy(value)) || fl_no_memory(err));
    if (strcmp(option, "aliases") == 0)
        return set_aliases(finalizer, value, err);
    if (strcmp(option, "give_up_after") == 0)
        return set_seconds(&finalizer->give_up_after, option, value, err);
    if (strcmp(option, "uses") == 0)
        return (finalizer->uses = fl_uses_read(value, err)) != NULL;
    return fl_bad_input(err, "unknown option \"%s\"", option);
}

bool fl_finalizer_check(const fl_finalizer *finalizer, fl_error *err)
{
    const bool narrows = finalizer->selector || finalizer->runner->when;

    if (!fl_json_first(finalizer->resources))
        return fl_bad_input(err, "resource is required, such as resource = \"services\"");
    if (!narrows && !finalizer->all)
        return fl_bad_input(err, "say which objects get the key: selector, when or all = true");
    if (narrows && finalizer->all)
        return fl_bad_input(err, "all = true cannot stand beside selector or when");
    return true;
}

bool fl_finalizer_selects_like(const fl_finalizer *a, const fl_finalizer *b)
{
    return !a->runner->when && !b->runner->when && fl_json_equal(a->namespaces, b->namespaces) &&
           fl_json_equal(a->names, b->names) && fl_json_equal(a->after, b->after) &&
           strcmp(fl_selector_text(a->selector), fl_selector_text(b->selector)) == 0;
}

bool fl_finalizer_covers(const fl_finalizer *finalizer, const char *namespace,
                         const char *own_namespace)
{
    static const char *const system[] = {"kube-system", "kube-public", "kube-node-lease", NULL};

    if (!*namespace)
        return true;
    if (finalizer->namespaces)
        return fl_json_has_string(finalizer->namespaces, namespace);
    return !fl_text_among(namespace, system) && !fl_text_equal(namespace, own_namespace);
}

bool fl_finalizer_matches(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace)
{
    const bool is_namespace = strcmp(fl_meta_string(object, FL_META_kind), "Namespace") == 0 &&
                              strcmp(fl_meta_string(object, FL_META_api_version), "v1") == 0;
    const char *namespace = fl_meta_string(object, is_namespace ? FL_META_name : FL_META_namespace);

    return fl_finalizer_covers(finalizer, namespace, own_namespace) &&
           (!finalizer->selector ||
            fl_selector_matches(finalizer->selector, fl_meta_get(object, FL_META_labels)));
}

bool fl_finalizer_selects(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace, bool *selected, fl_error *err)
{
    *selected = fl_finalizer_matches(finalizer, object, own_namespace);
    if (!*selected || !finalizer->runner->when)
        return true;
    *selected = false;
    return finalizer->runner->when(finalizer->runner, object, selected, err);
}

bool fl_finalizer_holds(const fl_finalizer *finalizer, const fl_json *object)
{
    return fl_meta_has_any_finalizer(object, finalizer->names);
}

bool fl_finalizer_is_due(const fl_finalizer *finalizer, const fl_json *object)
{
    return fl_meta_is_deleting(object) && fl_finalizer_holds(finalizer, object);
}
