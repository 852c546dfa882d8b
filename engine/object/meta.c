#include "object/meta.h"

#include <stdlib.h>
#include <string.h>

#include "base/documents.h"
#include "base/text.h"
#include "base/timestamp.h"

#define FIELD_INFO(name, key, in_metadata, type) {#name, key, in_metadata, FL_FIELD_##type},
static const fl_field_info FIELDS[] = {FL_FIELDS(FIELD_INFO)};

const fl_field_info *fl_field_describe(fl_field field)
{
    return &FIELDS[field];
}

static const fl_json_type JSON_TYPES[] = {
    [FL_FIELD_STRING] = FL_JSON_STRING,     [FL_FIELD_TIME] = FL_JSON_STRING,
    [FL_FIELD_INT] = FL_JSON_NUMBER,        [FL_FIELD_OPTIONAL_INT] = FL_JSON_NUMBER,
    [FL_FIELD_STRING_MAP] = FL_JSON_OBJECT, [FL_FIELD_STRING_LIST] = FL_JSON_ARRAY,
    [FL_FIELD_OWNER_LIST] = FL_JSON_ARRAY,  [FL_FIELD_MAP_LIST] = FL_JSON_ARRAY};

fl_json *fl_meta_get(const fl_json *object, fl_field field)
{
    const fl_field_info *info = &FIELDS[field];
    fl_json *value =
        fl_json_get(info->in_metadata ? fl_json_get(object, "metadata") : object, info->key);

    return fl_json_is_nil(value) ? NULL : value;
}

const char *fl_meta_string(const fl_json *object, fl_field field)
{
    return fl_json_string(fl_meta_get(object, field));
}

static bool is_empty_container(const fl_json *value)
{
    return (fl_json_is(value, FL_JSON_ARRAY) || fl_json_is(value, FL_JSON_OBJECT)) &&
           !fl_json_first(value);
}

static bool check_owner(const fl_json *owner, fl_error *err)
{
    static const char *const texts[] = {"apiVersion", "kind", "name", "uid", NULL};
    static const char *const flags[] = {"controller", "blockOwnerDeletion", NULL};

    return (fl_json_check_types(owner, FL_JSON_STRING, texts, err) &&
            fl_json_check_types(owner, FL_JSON_BOOL, flags, err)) ||
           fl_fail_in(err, "metadata.ownerReferences");
}

static bool check_items(const fl_field_info *info, const fl_json *value, fl_error *err)
{
    const bool texts = info->type == FL_FIELD_STRING_MAP || info->type == FL_FIELD_STRING_LIST;
    const fl_json_type type = texts ? FL_JSON_STRING : FL_JSON_OBJECT;
    size_t controllers = 0;

    fl_json_each (item, value) {
        if (info->type == FL_FIELD_STRING_MAP && !fl_json_is(item, type))
            return fl_bad_input(err,
                                "metadata.%s: \"%s\" must be a string, not %s; put it in quotes",
                                info->key, fl_json_key(item), fl_json_describe(item));
        if (!fl_json_is(item, type))
            return fl_bad_input(err, "metadata.%s: each item must be %s, not %s", info->key,
                                fl_json_type_name(type), fl_json_describe(item));
        if (info->type != FL_FIELD_OWNER_LIST)
            continue;
        if (!check_owner(item, err))
            return false;
        controllers += fl_json_is_true(fl_json_get(item, "controller"));
    }
    return controllers <= 1 ||
           fl_bad_input(err, "metadata.ownerReferences: only one can be the controller");
}

static bool check_value(const fl_field_info *info, const fl_json *value, fl_error *err)
{
    const char *parent = info->in_metadata ? "metadata." : "";
    const fl_json_type type = JSON_TYPES[info->type];
    int64_t number;

    if (fl_json_is_nil(value) || (type >= FL_JSON_ARRAY && is_empty_container(value)))
        return true;
    if (!fl_json_is(value, type))
        return fl_bad_input(err, "%s%s must be %s, not %s", parent, info->key,
                            fl_json_type_name(type), fl_json_describe(value));
    if (type == FL_JSON_NUMBER && !fl_json_to_int(value, &number))
        return fl_bad_input(err, "%s%s must be a 64-bit integer", parent, info->key);
    if (info->type == FL_FIELD_TIME && !fl_timestamp_parse(fl_json_string(value), &number))
        return fl_bad_input(err, "%s%s must be a time such as 2026-01-31T09:00:00Z, not \"%s\"",
                            parent, info->key, fl_json_string(value));
    return check_items(info, value, err);
}

fl_json *fl_meta_read(const fl_json *object, fl_field field, fl_error *err)
{
    const fl_json *value = fl_meta_get(object, field);
    const fl_field_type type = FIELDS[field].type;
    const bool is_optional = type == FL_FIELD_OPTIONAL_INT || type == FL_FIELD_TIME;

    if (!check_value(&FIELDS[field], value, err))
        return NULL;
    if (value && !is_empty_container(value))
        return fl_json_made(fl_json_copy(value), err);
    return fl_json_made(fl_json_new_empty(is_optional ? FL_JSON_NULL : JSON_TYPES[type]), err);
}

static bool refuse_new_finalizer(const char *key, fl_error *err)
{
    return fl_bad_input(err, "finalizer \"%s\" cannot be added: the object is being deleted", key);
}

bool fl_meta_check_finalizers(const fl_json *object, const fl_json *list, fl_error *err)
{
    if (!fl_meta_is_deleting(object))
        return true;
    fl_auto_json *held = fl_json_index(fl_meta_get(object, FL_META_finalizers), NULL);
    bool ok = held || fl_no_memory(err);
    fl_json_each (key, list)
        ok = ok && (fl_json_get(held, fl_json_string(key)) ||
                    refuse_new_finalizer(fl_json_string(key), err));
    return ok;
}

/* What Go's omitempty leaves out. */
static bool is_omitted(fl_field_type type, const fl_json *value)
{
    int64_t number;

    return fl_json_is_nil(value) || is_empty_container(value) ||
           (type == FL_FIELD_STRING && !*fl_json_string(value)) ||
           (type == FL_FIELD_INT && fl_json_to_int(value, &number) && number == 0);
}

bool fl_meta_set(fl_json *object, fl_field field, fl_json *value, fl_error *err)
{
    const fl_field_info *info = &FIELDS[field];
    char utc[FL_TIMESTAMP_SIZE];
    int64_t seconds;

    if (!value)
        return fl_no_memory(err);
    if (!fl_json_keep_if(value, check_value(info, value, err) &&
                                    (field != FL_META_finalizers ||
                                     fl_meta_check_finalizers(object, value, err))))
        return false;
    if (is_omitted(info->type, value)) {
        fl_json_remove(info->in_metadata ? fl_json_get(object, "metadata") : object, info->key);
        fl_json_free(value);
        return true;
    }
    if (info->type == FL_FIELD_TIME && fl_timestamp_parse(fl_json_string(value), &seconds) &&
        fl_timestamp_format(utc, seconds)) {
        fl_json_free(value);
        value = fl_json_new_string(utc);
    }
    fl_json *parent =
        info->in_metadata ? fl_json_ensure(object, "metadata", FL_JSON_OBJECT) : object;
    return fl_json_set(parent, info->key, value) || fl_no_memory(err);
}

bool fl_meta_set_string(fl_json *object, fl_field field, const char *text, fl_error *err)
{
    if (text && !fl_utf8_valid(text, strlen(text)))
        return fl_bad_input(err, "%s must be valid UTF-8", FIELDS[field].key);
    return fl_meta_set(object, field, text ? fl_json_new_string(text) : fl_json_new_null(), err);
}

bool fl_object_check(fl_json *object, fl_error *err)
{
    fl_json *metadata = fl_json_get(object, "metadata");

    if (!fl_json_is(object, FL_JSON_OBJECT))
        return fl_bad_input(err, "not a Kubernetes object: it is %s, not a map",
                            fl_json_describe(object));
    if (fl_json_first(object) && !metadata && !fl_json_get(object, "kind") &&
        !fl_json_get(object, "apiVersion"))
        return fl_bad_input(err, "not a Kubernetes object: it has no apiVersion, kind or metadata");
    if (!fl_json_is_nil(metadata) && !fl_json_is(metadata, FL_JSON_OBJECT))
        return fl_bad_input(err, "metadata must be a map, not %s", fl_json_describe(metadata));

    for (fl_field field = 0; field < FL_META_COUNT; field++) {
        const fl_json *value = fl_meta_get(object, field);

        if (!check_value(&FIELDS[field], value, err))
            return false;
        if (is_empty_container(value) &&
            !fl_json_ensure(metadata, FIELDS[field].key, JSON_TYPES[FIELDS[field].type]))
            return fl_no_memory(err);
    }
    return true;
}

bool fl_object_fill_nulls(fl_json *object)
{
    static const char *const with_data[] = {"ConfigMap", "Secret", NULL};
    const bool has_data = fl_text_equal(fl_meta_string(object, FL_META_api_version), "v1") &&
                          fl_text_among(fl_meta_string(object, FL_META_kind), with_data);
    fl_json *const maps[] = {fl_meta_get(object, FL_META_labels),
                             fl_meta_get(object, FL_META_annotations),
                             has_data ? fl_json_get(object, "data") : NULL};
    bool ok = true;

    for (size_t i = 0; i < FL_COUNT(maps); i++)
        fl_json_each (item, fl_json_is(maps[i], FL_JSON_OBJECT) ? maps[i] : NULL)
            ok =
                ok && (!fl_json_is_nil(item) || fl_json_set_string(maps[i], fl_json_key(item), ""));
    return ok;
}

fl_json *fl_object_parse(const char *text, size_t size, fl_error *err)
{
    fl_json *object = fl_document_read("object text", text, size, err);

    if (object && fl_json_is(object, FL_JSON_OBJECT) && !fl_json_first(object) &&
        !memchr(text, '{', size))
        return fl_json_keep_if(object,
                               fl_bad_input(err, "not a Kubernetes object: the text is empty"));
    return fl_json_keep_if(object, object && (fl_object_fill_nulls(object) || fl_no_memory(err)) &&
                                       fl_object_check(object, err));
}

void fl_meta_drop_empties(fl_json *object)
{
    fl_json *metadata = fl_json_get(object, "metadata");

    fl_json_each (member, metadata)
        if (fl_json_is_nil(member) || is_empty_container(member))
            fl_json_free(fl_json_detach(metadata, member));
}

void fl_object_trim(fl_json *object)
{
    static const char *const kept[] = {"apiVersion", "kind", "metadata", NULL};

    fl_json_each (member, object)
        if (!fl_text_among(fl_json_key(member), kept))
            fl_json_free(fl_json_detach(object, member));

    /* kubectl apply copies a Secret's data into this annotation. */
    if (strcmp(fl_meta_string(object, FL_META_kind), "Secret") == 0)
        fl_json_remove(fl_meta_get(object, FL_META_annotations),
                       "kubectl.kubernetes.io/last-applied-configuration");
}

void fl_object_label(fl_buf *out, const char *kind, const char *namespace, const char *name)
{
    const bool spaced = fl_text_given(namespace);

    fl_buf_printf(out, "%s %s%s%s", kind, spaced ? namespace : "", spaced ? "/" : "", name);
}

void fl_meta_label(fl_buf *out, const fl_json *object)
{
    fl_object_label(out, fl_meta_string(object, FL_META_kind),
                    fl_meta_string(object, FL_META_namespace),
                    fl_meta_string(object, FL_META_name));
}

size_t fl_group_size(const char *api_version)
{
    const char *slash = strchr(api_version, '/');

    return slash ? (size_t)(slash - api_version) : 0;
}

const char *fl_version_of(const char *api_version)
{
    const char *slash = strchr(api_version, '/');

    return slash ? slash + 1 : api_version;
}

bool fl_meta_set_gvk(fl_json *object, const char *group, const char *version, const char *kind,
                     fl_error *err)
{
    fl_auto_buf api_version = {0};

    if (strchr(group, '/') || strchr(version, '/'))
        return fl_bad_input(err, "a group or version may not contain /");
    if (!fl_utf8_valid(kind, strlen(kind)))
        return fl_bad_input(err, "kind must be valid UTF-8");
    fl_buf_puts(&api_version, group);
    fl_buf_join(&api_version, "/", version);
    return (!api_version.failed || fl_no_memory(err)) &&
           fl_meta_set_string(object, FL_META_api_version, api_version.data, err) &&
           fl_meta_set_string(object, FL_META_kind, kind, err);
}

bool fl_meta_is_deleting(const fl_json *object)
{
    return *fl_meta_string(object, FL_META_deletion_timestamp) != '\0';
}

bool fl_meta_deleted_at(const fl_json *object, int64_t *seconds)
{
    int64_t grace = 0;

    if (!fl_timestamp_parse(fl_meta_string(object, FL_META_deletion_timestamp), seconds))
        return false;
    if (fl_json_to_int(fl_meta_get(object, FL_META_deletion_grace_period_seconds), &grace) &&
        grace > 0 && grace < *seconds)
        *seconds -= grace;
    return true;
}

bool fl_meta_is_retained(const fl_json *object)
{
    const fl_json *value =
        fl_json_get(fl_meta_get(object, FL_META_annotations), FL_RETAIN_ANNOTATION);

    return value && strcmp(fl_json_string(value), "false") != 0;
}

bool fl_meta_has_finalizer(const fl_json *object, const char *key)
{
    return fl_json_has_string(fl_meta_get(object, FL_META_finalizers), key);
}

bool fl_meta_has_any_finalizer(const fl_json *object, const fl_json *keys)
{
    fl_json_each (key, keys)
        if (fl_meta_has_finalizer(object, fl_json_string(key)))
            return true;
    return false;
}

bool fl_meta_add_finalizer(fl_json *object, const char *key, bool *changed, fl_error *err)
{
    *changed = false;
    if (!*key || !fl_utf8_valid(key, strlen(key)))
        return fl_bad_input(err, "a finalizer must be UTF-8 text that is not empty");
    if (fl_meta_has_finalizer(object, key))
        return true;
    if (fl_meta_is_deleting(object))
        return refuse_new_finalizer(key, err);
    fl_json *metadata = fl_json_ensure(object, "metadata", FL_JSON_OBJECT);
    *changed = fl_json_append(fl_json_ensure(metadata, "finalizers", FL_JSON_ARRAY),
                              fl_json_new_string(key));
    return *changed || fl_no_memory(err);
}

bool fl_meta_remove_finalizer(fl_json *object, const char *key)
{
    fl_json *list = fl_meta_get(object, FL_META_finalizers);
    bool changed = false;

    fl_json_each (item, list) {
        if (strcmp(fl_json_string(item), key) == 0) {
            fl_json_free(fl_json_detach(list, item));
            changed = true;
        }
    }
    if (changed && !fl_json_first(list))
        fl_json_remove(fl_json_get(object, "metadata"), "finalizers");
    return changed;
}

fl_json *fl_meta_controller(const fl_json *object)
{
    fl_json_each (owner, fl_meta_get(object, FL_META_owner_references))
        if (fl_json_is_true(fl_json_get(owner, "controller")))
            return owner;
    return NULL;
}

bool fl_meta_is_owned_by(const fl_json *object, const fl_json *owner)
{
    const char *uid = fl_meta_string(owner, FL_META_uid);

    return *uid && fl_json_find(fl_meta_get(object, FL_META_owner_references), "uid", uid);
}

int64_t fl_meta_version(const fl_json *object)
{
    return fl_version_number(fl_meta_string(object, FL_META_resource_version));
}

int64_t fl_version_number(const char *version)
{
    char *end = NULL;
    const int64_t number = version ? strtoll(version, &end, 10) : 0;

    return number > 0 && !*end ? number : 0;
}
