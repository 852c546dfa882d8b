#include "core/protects.h"

#include <string.h>

#include "base/text.h"
#include "object/names.h"

/* These attempts only wait for a list, and one list answers all that wait for it. */
enum { CONCURRENCY = 1024 };

/* With no cluster to ask, two custom names are the same if they differ at most by their group. */
static bool are_same(const fl_catalog *built_ins, const char *a, const char *b)
{
    const fl_kind *kind_a = fl_catalog_find(built_ins, a, &(fl_error){0});
    const fl_kind *kind_b = fl_catalog_find(built_ins, b, &(fl_error){0});
    const size_t size = strcspn(a, ".");

    if (kind_a || kind_b)
        return kind_a && kind_b && fl_kind_same_resource(kind_a, kind_b);
    return strcmp(a, b) == 0 ||
           (size == strcspn(b, ".") && strncmp(a, b, size) == 0 && (!a[size] || !b[size]));
}

static bool check_namespaced(const fl_catalog *built_ins, const char *name, fl_error *err)
{
    const fl_kind *kind = fl_catalog_find(built_ins, name, &(fl_error){0});

    return !kind || kind->namespaced ||
           fl_bad_input(err, "protects works within a namespace, and %s are in none", kind->name);
}

bool fl_protects_check(const fl_finalizer *finalizer, const fl_catalog *built_ins, fl_error *err)
{
    char name[FL_ANNOTATION_NAME_SIZE];

    if (!fl_annotation_name(name, FL_PROTECTED_PREFIX, finalizer->key)) {
        fl_error_long_domain(err, FL_PROTECTED_PREFIX, finalizer->key);
        return false;
    }
    fl_json_each (needed, finalizer->protects) {
        fl_json_each (own, finalizer->resources) {
            if (!check_namespaced(built_ins, fl_json_string(needed), err) ||
                !check_namespaced(built_ins, fl_json_string(own), err))
                return false;
            if (are_same(built_ins, fl_json_string(needed), fl_json_string(own)))
                return fl_bad_input(err, "protects cannot name the key's own resource, %s",
                                    fl_json_string(needed));
        }
    }
    return true;
}

bool fl_protects_check_names(const fl_finalizer *finalizer, fl_keys keys, fl_error *err)
{
    char derived[FL_ANNOTATION_NAME_SIZE];

    fl_json_each (item, finalizer->names) {
        const char *name = fl_json_string(item);
        const fl_finalizer *base = fl_text_starts(name, FL_PROTECTED_PREFIX)
                                       ? keys.find(keys.context, name + strlen(FL_PROTECTED_PREFIX))
                                       : NULL;
        const bool is_taken = finalizer->protects &&
                              fl_annotation_name(derived, FL_PROTECTED_PREFIX, name) &&
                              keys.find(keys.context, derived);

        if (is_taken || (base && base->protects))
            return fl_fail(
                err, FINLUA_ERR_SCRIPT,
                "%s: a script registers \"%s\", which is the key for what \"%s\" protects",
                finalizer->origin, is_taken ? derived : name,
                is_taken ? finalizer->key : base->key);
    }
    return true;
}

fl_finalizer *fl_protects_derive(const fl_finalizer *finalizer, fl_runner *runner)
{
    char name[FL_ANNOTATION_NAME_SIZE];

    fl_annotation_name(name, FL_PROTECTED_PREFIX, finalizer->key);
    fl_finalizer *derived = fl_finalizer_new(name, finalizer->origin, runner);
    bool ok = derived != NULL;

    fl_json_each (alias, finalizer->names)
        if (alias != fl_json_first(finalizer->names) &&
            fl_annotation_name(name, FL_PROTECTED_PREFIX, fl_json_string(alias)))
            ok = ok && fl_json_append(derived->names, fl_json_new_string(name));
    fl_json_each (resource, finalizer->protects)
        ok = ok && fl_json_append(derived->resources, fl_json_copy(resource));
    if (!ok) {
        fl_finalizer_release(derived);
        return NULL;
    }
    derived->is_derived = derived->metadata_only = true;
    derived->concurrency = CONCURRENCY;
    derived->retry_max = finalizer->retry_max;
    derived->retry_min = finalizer->retry_min;
    return derived;
}
