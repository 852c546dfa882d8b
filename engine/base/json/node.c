/* cJSON frees no key that is marked as constant, and no text that is marked as a reference. */
#include "base/json/node.h"

#include <cjson/cJSON.h>
#include <string.h>

typedef struct node {
    cJSON json;
    char key[24]; /* holds nearly every field name of Kubernetes */
    char text[];
} node;

fl_json *fl_node_new(int type)
{
    node *made = cJSON_malloc(sizeof *made);

    if (!made)
        return NULL;
    made->json = (cJSON){.type = type};
    return &made->json;
}

fl_json *fl_node_new_text(int type, const char *text, size_t size)
{
    node *made = cJSON_malloc(sizeof *made + size + 1);

    if (!made)
        return NULL;
    made->json = (cJSON){.type = type | cJSON_IsReference, .valuestring = made->text};
    *(char *)mempcpy(made->text, text, size) = '\0';
    return &made->json;
}

bool fl_node_set_key(fl_json *value, const char *key)
{
    node *own = (node *)value;
    const size_t size = strlen(key) + 1;
    char *copy = size <= sizeof own->key ? own->key : cJSON_malloc(size);

    if (!copy)
        return false;
    memmove(copy, key, size);
    if (value->string && value->string != own->key)
        cJSON_free(value->string);
    value->string = copy;
    value->type =
        copy == own->key ? value->type | cJSON_StringIsConst : value->type & ~cJSON_StringIsConst;
    return true;
}
