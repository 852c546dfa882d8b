#include "base/map.h"

#include <stdlib.h>
#include <string.h>

/* FNV-1a. */
uint64_t fl_hash_bytes(uint64_t hash, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (unsigned char)bytes[i]) * 0x100000001B3U;
    return hash;
}

uint64_t fl_hash(const char *text)
{
    return fl_hash_bytes(0xCBF29CE484222325U, text, strlen(text));
}

static fl_map_node **bucket(const fl_map *map, const char *key)
{
    return &map->buckets[fl_hash(key) & (map->size - 1)];
}

fl_map_node *fl_map_find(const fl_map *map, const char *key)
{
    fl_map_node *node = map->count ? *bucket(map, key) : NULL;

    while (node && strcmp(node->key, key) != 0)
        node = node->next;
    return node;
}

static void link_node(fl_map_node *node, void *map)
{
    fl_map_node **head = bucket(map, node->key);

    node->next = *head;
    *head = node;
}

bool fl_map_insert(fl_map *map, fl_map_node *node)
{
    if (map->count >= map->size) {
        fl_map larger = {.size = map->size ? 2 * map->size : 16, .count = map->count};

        if (!(larger.buckets = calloc(larger.size, sizeof(fl_map_node *))))
            return false;
        fl_map_each(map, link_node, &larger);
        free(map->buckets);
        *map = larger;
    }
    link_node(node, map);
    map->count++;
    return true;
}

void fl_map_remove(fl_map *map, fl_map_node *node)
{
    fl_map_node **at = bucket(map, node->key);

    while (*at != node)
        at = &(*at)->next;
    *at = node->next;
    map->count--;
}

void fl_map_each(fl_map *map, void (*visit)(fl_map_node *node, void *context), void *context)
{
    for (size_t i = 0; i < map->size; i++) {
        for (fl_map_node *node = map->buckets[i], *next; node; node = next) {
            next = node->next;
            visit(node, context);
        }
    }
}

void fl_map_free(fl_map *map)
{
    free(map->buckets);
    *map = (fl_map){0};
}
