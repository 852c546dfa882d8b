/* An intrusive hash table with text keys. A zeroed one is empty. */
#ifndef FL_BASE_MAP_H
#define FL_BASE_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fl_map_node {
    struct fl_map_node *next;
    const char *key; /* set by the owner, and kept for as long as the node is in a map */
} fl_map_node;

typedef struct fl_map {
    fl_map_node **buckets;
    size_t size, count;
} fl_map;

uint64_t fl_hash(const char *text);

/* Goes on from an earlier hash. */
uint64_t fl_hash_bytes(uint64_t hash, const char *bytes, size_t size);

fl_map_node *fl_map_find(const fl_map *map, const char *key);

/* The key must be new. False when out of memory. */
bool fl_map_insert(fl_map *map, fl_map_node *node);
void fl_map_remove(fl_map *map, fl_map_node *node);

/* `visit` may remove the node it is given, and no other. */
void fl_map_each(fl_map *map, void (*visit)(fl_map_node *node, void *context), void *context);

/* Frees the table, not the nodes. */
void fl_map_free(fl_map *map);

#endif
