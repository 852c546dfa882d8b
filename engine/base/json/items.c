/* The items of a container. Every change to them goes through here, so that counting them and
 * finding a key take constant time. cJSON alone walks its list for both.
 *
 * A container has two fields of its node to spare. `valueint` counts its items. `valuestring`,
 * which cJSON frees with the node, is the hash table of a large map, with linear probing. */
#include <cjson/cJSON.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "base/json/node.h"
#include "base/map.h"

enum { SMALL_MAP = 32 };

typedef struct table {
    size_t mask;
    cJSON *slots[];
} table;

static table *table_of(const cJSON *container)
{
    return (void *)container->valuestring;
}

/* Salted with the table's address, so that no object can be written to make its keys collide. */
static size_t home(const table *t, const char *key)
{
    const uint64_t hash = fl_hash_bytes((uintptr_t)t, key, strlen(key));

    return (size_t)((hash ^ hash >> 32) * 0x9E3779B97F4A7C15U >> 32) & t->mask;
}

/* Where `wanted` is among the slots that the key may have; NULL finds a free one. */
static size_t slot_of(const table *t, const char *key, const cJSON *wanted)
{
    size_t at = home(t, key);

    while (t->slots[at] != wanted)
        at = (at + 1) & t->mask;
    return at;
}

static void enter(table *t, cJSON *member)
{
    t->slots[slot_of(t, member->string, NULL)] = member;
}

/* Enters the members behind it again, since a gap would hide them. */
static void leave(table *t, const cJSON *member)
{
    size_t at = slot_of(t, member->string, member);

    t->slots[at] = NULL;
    for (cJSON *moved; (moved = t->slots[at = (at + 1) & t->mask]);) {
        t->slots[at] = NULL;
        enter(t, moved);
    }
}

/* Keeps the table at most half full. */
static bool make_room(cJSON *object)
{
    const size_t room = table_of(object) ? (table_of(object)->mask + 1) / 2 : SMALL_MAP;

    if ((size_t)object->valueint < room)
        return true;
    const size_t size = sizeof(table) + 4 * room * sizeof(cJSON *);
    table *larger = cJSON_malloc(size);
    if (!larger)
        return false;
    memset(larger, 0, size);
    larger->mask = 4 * room - 1;
    for (cJSON *member = object->child; member; member = member->next)
        enter(larger, member);
    cJSON_free(object->valuestring);
    object->valuestring = (char *)larger;
    return true;
}

/* cJSON's own insert takes an index and, in some releases, refuses all but the first. */
static void place(cJSON *container, cJSON *item, cJSON *value)
{
    if (!item) {
        cJSON_AddItemToArray(container, value); /* a member keeps its key */
        return;
    }
    value->next = item;
    value->prev = item->prev;
    if (item == container->child)
        container->child = value;
    else
        item->prev->next = value;
    item->prev = value;
}

/* Puts `value` before `item`, or at the end if that is NULL. */
static bool link_item(fl_json *container, fl_json *item, fl_json *value)
{
    if (container->valueint == INT_MAX ||
        ((container->type & cJSON_Object) && !make_room(container)))
        return false;
    place(container, item, value);
    container->valueint++;
    if (table_of(container))
        enter(table_of(container), value);
    return true;
}

fl_json *fl_json_get(const fl_json *object, const char *key)
{
    if (!object || !(object->type & cJSON_Object))
        return NULL;
    const table *t = table_of(object);
    cJSON *member = object->child;

    if (!t) {
        while (member && (*member->string != *key || strcmp(member->string, key) != 0))
            member = member->next;
        return member;
    }
    size_t at = home(t, key);
    while ((member = t->slots[at]) && strcmp(member->string, key) != 0)
        at = (at + 1) & t->mask;
    return member;
}

size_t fl_json_count(const fl_json *container)
{
    return container && container->child ? (size_t)container->valueint : 0;
}

void fl_json_swap_items(fl_json *a, fl_json *b)
{
    const cJSON was = *a;

    a->child = b->child, a->valueint = b->valueint, a->valuestring = b->valuestring;
    b->child = was.child, b->valueint = was.valueint, b->valuestring = was.valuestring;
}

bool fl_json_append(fl_json *array, fl_json *value)
{
    return fl_json_insert(array, NULL, value);
}

bool fl_json_add(fl_json *object, const char *key, fl_json *value)
{
    return fl_json_keep_if(value, value && key && cJSON_IsObject(object) &&
                                      fl_node_set_key(value, key) &&
                                      link_item(object, NULL, value));
}

bool fl_json_set(fl_json *object, const char *key, fl_json *value)
{
    fl_json *old = fl_json_get(object, key);

    if (!old)
        return fl_json_add(object, key, value);
    if (!value || !fl_json_keep_if(value, fl_node_set_key(value, key)))
        return false;
    if (table_of(object))
        table_of(object)->slots[slot_of(table_of(object), old->string, old)] = value;
    place(object, old, value);
    cJSON_Delete(cJSON_DetachItemViaPointer(object, old));
    return true;
}

bool fl_json_insert(fl_json *array, fl_json *item, fl_json *value)
{
    return fl_json_keep_if(value, value && cJSON_IsArray(array) && link_item(array, item, value));
}

fl_json *fl_json_detach(fl_json *container, fl_json *item)
{
    if (!container || !item)
        return NULL;
    if (table_of(container))
        leave(table_of(container), item);
    container->valueint--;
    return cJSON_DetachItemViaPointer(container, item);
}

static int by_key(const void *a, const void *b)
{
    return strcmp((*(fl_json *const *)a)->string, (*(fl_json *const *)b)->string);
}

bool fl_json_sort(fl_json *object)
{
    const size_t count = fl_json_count(object);
    fl_json *few[SMALL_MAP],
        **members = count <= SMALL_MAP ? few : calloc(count, sizeof(fl_json *));
    size_t placed = 0;

    if (count < 2 || !members)
        return members != NULL;
    for (fl_json *member = object->child; member; member = member->next) {
        size_t at = placed++;

        for (; members == few && at && by_key(&members[at - 1], &member) > 0; at--)
            members[at] = members[at - 1]; /* for so few, this is faster than qsort */
        members[at] = member;
    }
    if (members != few)
        qsort(members, placed, sizeof(fl_json *), by_key);
    for (size_t i = 0; i < placed; i++) {
        members[i]->prev = members[i ? i - 1 : placed - 1];
        members[i]->next = i + 1 < placed ? members[i + 1] : NULL;
    }
    object->child = members[0];
    if (members != few)
        free(members);
    return true;
}
