/* Which keys a deleted row gets. They are chosen once, and stored with its claim. */
#ifndef FL_API_TABLES_KEYS_H
#define FL_API_TABLES_KEYS_H

#include "api/tables/rows.h"

/* Follows the scripts as they are now. False when out of memory. */
bool fl_table_note_keys(fl_sql_table *table);

/* The list of keys for a row as an object. It fails while a key may be missing from that, since the
 * row would go without that key's cleanup. */
fl_json *fl_table_choose_keys(const fl_sql_table *table, const fl_json *object, fl_error *err);

#endif
