/* What a key's last inventory found, on the Lease of pauses:
 * {v, key, atMs, dueMs, problem, count, names, suspects}. docs/formats.md describes it. */
#ifndef FL_CORE_RECORDS_INVENTORY_H
#define FL_CORE_RECORDS_INVENTORY_H

#include "core/records.h"

#define FL_INVENTORY_PREFIX "inventory.finlua/"

/* A record with these fields. NULL when out of memory. */
fl_json *fl_inventory_new(const fl_json *fields);

/* The records among the Lease's annotations, by the annotation's name. Those that are damaged or of
 * another version are left out. NULL when out of memory. */
fl_json *fl_inventories_read(const fl_json *annotations);

#endif
