/* A host's SQL table: the statements on it, and its rows as objects. Nothing here does I/O.
 *
 * The engine leaves a live row alone. Once the host has marked one as deleted, the engine
 * **claims** it by filling its state column. The claim gives the row its keys, and a UID that no
 * namesake shares. Every later write is guarded by it. A claim is for one value of the deleted
 * column, so a row that is revived and deleted again inherits no step and no approval.
 *
 * A statement is {sql, values}, as the host's function gets it. Each that these functions
 * give is NULL when out of memory. */
#ifndef FL_API_TABLES_ROWS_H
#define FL_API_TABLES_ROWS_H

#include "daemon/engine.h"

#define FL_TABLES_GROUP "tables.finlua"

typedef struct fl_sql_table {
    finlua_engine *engine;
    const char *name, *resource, *key_column, *deleted_column, *state_column;
    const fl_json *columns;
    fl_json *keys;      /* a map of every key that has named this table, loaded or not */
    bool claims_singly; /* a claim has failed, perhaps for one locked row among many */
    fl_error doubt;     /* why those may not be all; FINLUA_OK if they are */
} fl_sql_table;

/* Reads one item of `tables`, which must outlive it. */
bool fl_sql_table_init(fl_sql_table *table, finlua_engine *engine, const fl_json *given,
                       fl_error *err);

/* Selects the row with that key or, with NULL, all that are deleted or claimed. */
fl_json *fl_rows_select(const fl_sql_table *table, const char *key);

/* What the rows of such a statement come to. */
typedef struct fl_rows {
    fl_json *objects; /* the text of each deleted and claimed row, sorted by key */
    fl_json *repairs; /* the statements that claim the others, and that drop stale claims */
    size_t unusable;
    fl_error why; /* the first of those is left alone */
} fl_rows;

/* Free `rows` whether or not this succeeds. */
bool fl_rows_read(fl_sql_table *table, const fl_json *answer, fl_rows *rows, fl_error *err);
void fl_rows_free(fl_rows *rows);

/* The statement for a write of the store: {key, old, json}. It changes one row, or none if that is
 * no longer `old`. */
fl_json *fl_rows_write(const fl_sql_table *table, const fl_json *write, fl_error *err);

#endif
