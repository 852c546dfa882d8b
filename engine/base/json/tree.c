/* JSON trees. A number is a cJSON_Raw node that holds its text. */
#include "base/json.h"

#include <cjson/cJSON.h>
#include <string.h>

#include "base/json/node.h"
#include "base/text.h"

fl_json_type fl_json_type_of(const fl_json *value)
{
    switch (value ? value->type & 0xFF : cJSON_Invalid) {
    case cJSON_NULL:
        return FL_JSON_NULL;
    case cJSON_True:
    case cJSON_False:
        return FL_JSON_BOOL;
    case cJSON_Raw:
        return FL_JSON_NUMBER;
    case cJSON_String:
        return FL_JSON_STRING;
    case cJSON_Array:
        return FL_JSON_ARRAY;
    case cJSON_Object:
        return FL_JSON_OBJECT;
    default:
        return FL_JSON_ABSENT;
    }
}

bool fl_json_is(const fl_json *value, fl_json_type type)
{
    return fl_json_type_of(value) == type;
}

bool fl_json_is_list(const fl_json *value)
{
    return fl_json_is(value, FL_JSON_ARRAY) ||
           (fl_json_is(value, FL_JSON_OBJECT) && !fl_json_first(value));
}

bool fl_json_is_nil(const fl_json *value)
{
    return !value || fl_json_is(value, FL_JSON_NULL);
}

const char *fl_json_type_name(fl_json_type type)
{
    static const char *const names[] = {"nothing",  "null",   "a boolean", "a number",
                                        "a string", "a list", "a map"};
    return names[type];
}

const char *fl_json_describe(const fl_json *value)
{
    return fl_json_type_name(fl_json_type_of(value));
}

fl_json *fl_json_first(const fl_json *container)
{
    return container ? container->child : NULL;
}

fl_json *fl_json_last(const fl_json *container)
{
    return container && container->child ? container->child->prev : NULL;
}

fl_json *fl_json_next(const fl_json *item)
{
    return item ? item->next : NULL;
}

const char *fl_json_key(const fl_json *member)
{
    return member && member->string ? member->string : "";
}

const char *fl_json_string(const fl_json *value)
{
    return fl_json_is(value, FL_JSON_STRING) ? value->valuestring : "";
}

const char *fl_json_get_string(const fl_json *object, const char *key)
{
    return fl_json_string(fl_json_get(object, key));
}

const char *fl_json_get_optional(const fl_json *object, const char *key)
{
    return fl_json_get(object, key) ? fl_json_get_string(object, key) : NULL;
}

bool fl_json_is_true(const fl_json *value)
{
    return cJSON_IsTrue(value);
}

bool fl_json_to_int(const fl_json *value, int64_t *out)
{
    return fl_json_is(value, FL_JSON_NUMBER) && fl_text_to_int(value->valuestring, out);
}

bool fl_json_to_double(const fl_json *value, double *out)
{
    return fl_json_is(value, FL_JSON_NUMBER) && fl_text_to_double(value->valuestring, out);
}

int64_t fl_json_get_int(const fl_json *object, const char *key)
{
    int64_t value;

    return fl_json_to_int(fl_json_get(object, key), &value) ? value : 0;
}

bool fl_json_has_string(const fl_json *array, const char *text)
{
    fl_json_each (item, array)
        if (fl_json_is(item, FL_JSON_STRING) && strcmp(item->valuestring, text) == 0)
            return true;
    return false;
}

fl_json *fl_json_find(const fl_json *array, const char *key, const char *text)
{
    fl_json_each (item, array)
        if (strcmp(fl_json_get_string(item, key), text) == 0)
            return item;
    return NULL;
}

fl_json *fl_json_index(const fl_json *array, const char *key)
{
    fl_json *index = fl_json_new_object();
    bool ok = index != NULL;

    fl_json_each (item, array) {
        const char *text = fl_json_string(key ? fl_json_get(item, key) : item);

        ok = ok && (fl_json_get(index, text) || fl_json_add(index, text, fl_json_copy(item)));
    }
    return fl_json_keep_if(index, ok);
}

int fl_json_measure(const fl_json *value, size_t *weight)
{
    const bool is_container = fl_json_type_of(value) >= FL_JSON_ARRAY;
    int deepest = 0;

    *weight += 64 + strlen(fl_json_key(value));
    if (value && !is_container && value->valuestring)
        *weight += strlen(value->valuestring);
    fl_json_each (item, value) {
        const int depth = fl_json_measure(item, weight);

        deepest = depth > deepest ? depth : deepest;
    }
    return deepest + is_container;
}

static FL_NOT_INLINED bool numbers_equal(const fl_json *a, const fl_json *b)
{
    int64_t int_a, int_b;
    double real_a, real_b;

    if (strcmp(a->valuestring, b->valuestring) == 0)
        return true;
    if (fl_json_to_int(a, &int_a) && fl_json_to_int(b, &int_b))
        return int_a == int_b;
    return fl_json_to_double(a, &real_a) && fl_json_to_double(b, &real_b) && real_a == real_b;
}

bool fl_json_equal(const fl_json *a, const fl_json *b)
{
    const fl_json_type type = fl_json_type_of(a);

    if (type != fl_json_type_of(b) || fl_json_count(a) != fl_json_count(b))
        return false;
    if (type == FL_JSON_NUMBER)
        return numbers_equal(a, b);
    if (type == FL_JSON_STRING)
        return strcmp(a->valuestring, b->valuestring) == 0;
    const fl_json *other = fl_json_first(b);
    fl_json_each (item, a) {
        if (type == FL_JSON_OBJECT && (!other || strcmp(other->string, item->string) != 0))
            other = fl_json_get(b, item->string);
        if (!fl_json_equal(item, other))
            return false;
        other = fl_json_next(other);
    }
    return fl_json_is_true(a) == fl_json_is_true(b);
}

bool fl_json_check_keys(const fl_json *object, const char *what, const char *const *known,
                        fl_error *err)
{
    fl_json_each (member, object) {
        if (!fl_text_among(fl_json_key(member), known)) {
            fl_error_unknown(err, what, fl_json_key(member), known);
            return false;
        }
    }
    return true;
}

bool fl_json_check_types(const fl_json *object, fl_json_type type, const char *const *keys,
                         fl_error *err)
{
    for (; *keys; keys++) {
        const fl_json *value = fl_json_get(object, *keys);

        if (!fl_json_is_nil(value) && !fl_json_is(value, type))
            return fl_bad_input(err, "%s must be %s, not %s", *keys, fl_json_type_name(type),
                                fl_json_describe(value));
    }
    return true;
}

fl_json *fl_json_new_null(void)
{
    return fl_node_new(cJSON_NULL);
}

fl_json *fl_json_new_bool(bool value)
{
    return fl_node_new(value ? cJSON_True : cJSON_False);
}

fl_json *fl_json_new_int(int64_t value)
{
    char text[FL_NUMBER_SIZE];

    return fl_node_new_text(cJSON_Raw, text, fl_text_from_int(text, value));
}

fl_json *fl_json_new_double(double finite)
{
    char text[FL_NUMBER_SIZE];

    fl_text_from_double(text, finite);
    return fl_node_new_text(cJSON_Raw, text, strlen(text));
}

fl_json *fl_json_new_string(const char *packed)
{
    return packed ? fl_node_new_text(cJSON_String, packed, strlen(packed)) : NULL;
}

fl_json *fl_json_new_array(void)
{
    return fl_node_new(cJSON_Array);
}

fl_json *fl_json_new_object(void)
{
    return fl_node_new(cJSON_Object);
}

/* cJSON_Duplicate would take a map's hash table for a string. */
fl_json *fl_json_copy(const fl_json *value)
{
    const fl_json_type type = fl_json_type_of(value);

    if (type == FL_JSON_NUMBER || type == FL_JSON_STRING)
        return fl_node_new_text(value->type & 0xFF, value->valuestring, strlen(value->valuestring));
    fl_json *copy = value ? fl_node_new(value->type & 0xFF) : NULL;
    bool ok = copy != NULL;
    for (const fl_json *item = fl_json_first(value); ok && item; item = item->next)
        ok = type == FL_JSON_ARRAY ? fl_json_append(copy, fl_json_copy(item))
                                   : fl_json_add(copy, item->string, fl_json_copy(item));
    return fl_json_keep_if(copy, ok);
}

void fl_json_free(fl_json *value)
{
    cJSON_Delete(value);
}

void fl_json_pack(fl_buf *out, const char *bytes, size_t size)
{
    const char *end = bytes + size;

    for (const char *nul; (nul = memchr(bytes, '\0', (size_t)(end - bytes))); bytes = nul + 1) {
        fl_buf_add(out, bytes, (size_t)(nul - bytes));
        fl_buf_puts(out, FL_PACKED_NUL);
    }
    fl_buf_add(out, bytes, (size_t)(end - bytes));
}

void fl_json_unpack(fl_buf *out, const char *packed)
{
    for (const char *nul; (nul = strstr(packed, FL_PACKED_NUL)); packed = nul + 2) {
        fl_buf_add(out, packed, (size_t)(nul - packed));
        fl_buf_putc(out, '\0');
    }
    fl_buf_puts(out, packed);
}

fl_json *fl_json_new_text(const char *bytes, size_t size)
{
    if (!memchr(bytes, '\0', size))
        return fl_node_new_text(cJSON_String, bytes, size);
    fl_auto_buf packed = {0};
    fl_json_pack(&packed, bytes, size);
    return packed.failed ? NULL : fl_json_new_string(packed.data);
}

fl_json *fl_json_new_base64(const char *bytes, size_t size)
{
    fl_auto_buf encoded = {0};

    fl_base64_encode(&encoded, bytes, size);
    return encoded.failed ? NULL : fl_json_new_string(fl_buf_text(&encoded));
}

fl_json *fl_json_new_empty(fl_json_type type)
{
    static const int kinds[] = {cJSON_NULL,   cJSON_NULL,  cJSON_False, cJSON_Raw,
                                cJSON_String, cJSON_Array, cJSON_Object};

    if (type == FL_JSON_NUMBER || type == FL_JSON_STRING)
        return fl_node_new_text(kinds[type], "0", type == FL_JSON_NUMBER);
    return fl_node_new(kinds[type]);
}

fl_json *fl_json_new_map(const fl_member *members)
{
    fl_json *map = fl_json_new_object();
    bool ok = true;

    for (const fl_member *m = members; m->key; m++) {
        fl_json *value = m->text       ? fl_json_new_string(m->text)
                         : m->original ? fl_json_copy(m->original)
                                       : m->value;

        if (m->text || m->original || m->has_value)
            ok = fl_json_add(map, m->key, value) && ok;
    }
    return fl_json_keep_if(map, ok);
}

fl_json *fl_json_made(fl_json *value, fl_error *err)
{
    return value ? value : fl_error_no_memory(err);
}

fl_json *fl_json_keep_if(fl_json *value, bool ok)
{
    if (ok)
        return value;
    cJSON_Delete(value);
    return NULL;
}

bool fl_json_set_string(fl_json *object, const char *key, const char *packed)
{
    return fl_json_set(object, key, fl_json_new_string(packed));
}

bool fl_json_increase(fl_json *object, const char *key)
{
    return fl_json_set(object, key, fl_json_new_int(fl_json_get_int(object, key) + 1));
}

bool fl_json_copy_member(fl_json *object, const fl_json *from, const char *key)
{
    const fl_json *member = fl_json_get(from, key);

    if (member)
        return fl_json_set(object, key, fl_json_copy(member));
    fl_json_remove(object, key);
    return true;
}

fl_json *fl_json_ensure(fl_json *object, const char *key, fl_json_type type)
{
    fl_json *member = fl_json_get(object, key);

    if (fl_json_is(member, type))
        return member;
    member = type == FL_JSON_ARRAY ? fl_json_new_array() : fl_json_new_object();
    return fl_json_set(object, key, member) ? member : NULL;
}

void fl_json_remove(fl_json *object, const char *key)
{
    cJSON_Delete(fl_json_detach(object, fl_json_get(object, key)));
}
