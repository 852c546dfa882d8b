#include "core/options.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/uses.h"
#include "object/names.h"

enum { MOST_CONCURRENCY = 10000, MOST_QUOTA = 1000000 };

static bool add_resource(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    fl_auto_buf name = {0};
    bool ok = fl_resource_name(&name, value, err);

    if (ok && !fl_json_has_string(finalizer->resources, name.data))
        ok = fl_json_append(finalizer->resources, fl_json_new_string(name.data)) ||
             fl_no_memory(err);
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

static bool set_all(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_flag(&finalizer->all, "all", value, err);
}

static bool set_metadata_only(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_flag(&finalizer->metadata_only, "metadata_only", value, err);
}

static bool set_timeout(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_seconds(&finalizer->timeout, "timeout", value, err);
}

static bool set_give_up_after(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_seconds(&finalizer->give_up_after, "give_up_after", value, err);
}

static bool set_after(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return check_keys(value, "after", err) &&
           ((finalizer->after = fl_json_copy(value)) || fl_no_memory(err));
}

static bool set_uses(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return (finalizer->uses = fl_uses_read(value, err)) != NULL;
}

static bool set_delay(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    double *seconds = &finalizer->delay;

    return (fl_json_to_double(value, seconds) && *seconds >= 0 && *seconds <= FL_LONGEST_DELAY) ||
           fl_bad_input(err, "delay must be a number of seconds from 0 to 30 days");
}

static bool set_soft_delete(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_seconds(&finalizer->soft_delete, "soft_delete", value, err);
}

static bool set_copies(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    static const char *const names[] = {"hold", "skip", "fresh"};

    for (finalizer->copies = 0; finalizer->copies < FL_COUNT(names); finalizer->copies++)
        if (strcmp(names[finalizer->copies], fl_json_string(value)) == 0)
            return true;
    return fl_bad_input(err, "copies must be \"hold\", \"skip\" or \"fresh\"");
}

static bool set_on_deselect(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    static const char *const names[] = {"keep", "release", "finalize"};

    for (finalizer->on_deselect = 0; finalizer->on_deselect < FL_COUNT(names);
         finalizer->on_deselect++)
        if (strcmp(names[finalizer->on_deselect], fl_json_string(value)) == 0)
            return true;
    return fl_bad_input(err, "on_deselect must be \"keep\", \"release\" or \"finalize\"");
}

static bool set_inventory_every(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    double *seconds = &finalizer->inventory_every;

    *seconds = 0;
    return (fl_json_is(value, FL_JSON_BOOL) && !fl_json_is_true(value)) ||
           (fl_json_to_double(value, seconds) && *seconds >= 1 && *seconds <= FL_LONGEST_DELAY) ||
           fl_bad_input(err,
                        "inventory_every must be false, or a number of seconds from 1 to 30 days");
}

static bool set_retain(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_flag(&finalizer->retain, "retain", value, err);
}

static bool set_late(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    finalizer->late = fl_json_is_true(value) ? FL_LATE_ON : FL_LATE_OFF;
    return set_flag(&(bool){false}, "late", value, err);
}

static bool set_verify_cascade(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_flag(&finalizer->verify_cascade, "verify_cascade", value, err);
}

static bool set_approval(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_flag(&finalizer->approval, "approval", value, err);
}

static bool set_quota(fl_quota *quota, const char *option, const fl_json *value, fl_error *err)
{
    static const char *const fields[] = {"max", "per", NULL};
    char field[32], per[32];
    int64_t max;

    snprintf(field, sizeof field, "%s field", option);
    snprintf(per, sizeof per, "%s.per", option);
    if (!fl_json_is(value, FL_JSON_OBJECT))
        return fl_bad_input(err, "%s must be a table such as { max = 10, per = 60 }", option);
    if (!fl_json_check_keys(value, field, fields, err))
        return false;
    if (!fl_json_to_int(fl_json_get(value, "max"), &max) || max < 1 || max > MOST_QUOTA)
        return fl_bad_input(err, "%s.max must be a whole number from 1 to %d", option, MOST_QUOTA);
    quota->max = (size_t)max;
    return set_seconds(&quota->per, per, fl_json_get(value, "per"), err);
}

static bool set_rate(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    return set_quota(&finalizer->rate, "rate", value, err);
}

static bool set_brake(fl_finalizer *finalizer, const fl_json *value, fl_error *err)
{
    if (fl_json_is(value, FL_JSON_BOOL) && !fl_json_is_true(value))
        return true;
    return set_quota(&finalizer->brake, "brake", value, err) &&
           (finalizer->brake.per >= 1 ||
            fl_bad_input(err,
                         "brake.per must be at least 1: deletions are timed in whole seconds"));
}

const fl_option FL_OPTIONS[] = {
    {"resource", "list", set_resources},
    {"selector", "any", set_selector},
    {"when", "function", NULL},
    {"all", "boolean", set_all},
    {"namespaces", "list", set_namespaces},
    {"finalize", NULL, NULL},
    {"metadata_only", NULL, set_metadata_only},
    {"timeout", "number", set_timeout},
    {"retry", "table", set_retry},
    {"concurrency", "number", set_concurrency},
    {"after", "list", set_after},
    {"aliases", "list", set_aliases},
    {"give_up_after", "number", set_give_up_after},
    {"uses", "table", set_uses},
    {"protects", "function", NULL},
    {"delay", "number", set_delay},
    {"rate", "table", set_rate},
    {"brake", "table", set_brake},
    {"approval", "boolean", set_approval},
    {"soft_delete", "number", set_soft_delete},
    {"copies", "text", set_copies},
    {"retain", "boolean", set_retain},
    {"late", "boolean", set_late},
    {"verify_cascade", "boolean", set_verify_cascade},
    {"on_deselect", "text", set_on_deselect},
    {"inventory", "function", NULL},
    {"inventory_every", "number", set_inventory_every},
    {NULL, NULL, NULL},
};

const fl_option *fl_option_find(const char *name)
{
    const fl_option *option = FL_OPTIONS;

    while (option->name && strcmp(option->name, name) != 0)
        option++;
    return option->name ? option : NULL;
}

const char *fl_option_closest(const char *name)
{
    const char *names[FL_COUNT(FL_OPTIONS)];

    for (size_t i = 0; i < FL_COUNT(FL_OPTIONS); i++)
        names[i] = FL_OPTIONS[i].name;
    return fl_text_closest(name, names);
}

bool fl_finalizer_set(fl_finalizer *finalizer, const char *name, const fl_json *value,
                      fl_error *err)
{
    const fl_option *option = fl_option_find(name);

    return option && option->set ? option->set(finalizer, value, err)
                                 : fl_bad_input(err, "unknown option \"%s\"", name);
}
