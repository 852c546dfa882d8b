/* A container has two fields of its node to spare. `valueint` counts its items. `valuestring`,
 * which cJSON frees with the node, is the hash table of a large map, with linear probing. */
#include "base/json/items.h"

#include <cjson/cJSON.h>
#include <limits.h>
#include <string.h>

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

bool fl_items_link(fl_json *container, fl_json *item, fl_json *value)
{
    if (container->valueint == INT_MAX || (cJSON_IsObject(container) && !make_room(container)))
        return false;
    place(container, item, value);
    container->valueint++;
    if (table_of(container))
        enter(table_of(container), value);
    return true;
}

void fl_items_unlink(fl_json *container, fl_json *item)
{
    if (table_of(container))
        leave(table_of(container), item);
    container->valueint--;
    cJSON_DetachItemViaPointer(container, item);
}

void fl_items_replace(fl_json *container, fl_json *old, fl_json *value)
{
    table *t = table_of(container);

    if (t)
        t->slots[slot_of(t, old->string, old)] = value;
    place(container, old, value);
    cJSON_DetachItemViaPointer(container, old);
}

void fl_items_reorder(fl_json *container, fl_json *const *items)
{
    for (int i = 0; i < container->valueint; i++)
        place(container, NULL, cJSON_DetachItemViaPointer(container, items[i]));
}

fl_json *fl_items_find(const fl_json *object, const char *key)
{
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
