/* For base/json: one node, with its text and a short key, in one allocation. cJSON alone makes
 * three. cJSON_Delete frees it. */
#ifndef FL_BASE_JSON_NODE_H
#define FL_BASE_JSON_NODE_H

#include "base/json.h"

/* The type is one of cJSON's. Both give NULL when out of memory. */
fl_json *fl_node_new(int type);
fl_json *fl_node_new_text(int type, const char *text, size_t size);

/* The key may be the one that it has. False when out of memory. */
bool fl_node_set_key(fl_json *value, const char *key);

#endif
