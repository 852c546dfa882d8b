#include "api/tables/keys.h"

#include <string.h>

#include "store/memory.h"

typedef struct noting {
    fl_sql_table *table;
    const fl_store *store;
    const fl_kind *kind;
} noting;

static bool note_key(void *context, fl_finalizer *finalizer)
{
    const noting *n = context;
    bool names_it = false;

    fl_json_each (name, finalizer->resources) {
        const fl_kind *kind = fl_memory_find(n->store, fl_json_string(name));

        names_it = names_it || fl_memory_names(n->store, fl_json_string(name), n->kind);
        if (!kind || strcmp(kind->group, FL_TABLES_GROUP) != 0)
            fl_error_set(&n->table->doubt, FINLUA_ERR_INPUT,
                         "%s has the resource \"%s\", which is none of the tables", finalizer->key,
                         fl_json_string(name));
    }
    if (names_it)
        return fl_json_set(n->table->keys, finalizer->key, fl_json_new_null());
    if (!n->table->doubt.status)
        fl_json_remove(n->table->keys, finalizer->key);
    return true;
}

bool fl_table_note_keys(fl_sql_table *table)
{
    const fl_script_set *scripts = &table->engine->scripts;
    const char *unserved = fl_script_set_unserved(scripts);
    noting n = {table, table->engine->runtime.scripts.services.store, NULL};
    fl_auto_buf name = {0};

    table->doubt.status = FINLUA_OK;
    if (unserved)
        fl_error_set(&table->doubt, FINLUA_ERR_INPUT, "%s does not load, and may have a key for it",
                     unserved);
    fl_buf_printf(&name, "%s." FL_TABLES_GROUP, table->resource);
    return (n.kind = fl_memory_find(n.store, fl_buf_text(&name))) &&
           fl_script_set_each(scripts, note_key, &n);
}

/* A key whose script has gone still holds the row, as it would hold an object in a cluster. */
static bool add_keys(const fl_sql_table *table, const fl_json *object, fl_json *list, fl_error *err)
{
    const fl_keys keys = fl_script_set_keys(&table->engine->scripts);

    if (table->doubt.status)
        return fl_bad_input(err, "%s", table->doubt.message);
    if (!fl_json_first(table->keys))
        return fl_bad_input(err, "no script has the resource \"%s\"", table->resource);
    fl_json_each (key, table->keys) {
        const fl_finalizer *finalizer = keys.find(keys.context, fl_json_key(key));
        bool selected = true;

        if (finalizer && finalizer->selector && !fl_selector_is_empty(finalizer->selector))
            return fl_bad_input(err, "rows have no labels, so give %s all or when, and no selector",
                                finalizer->key);
        if (finalizer && !fl_finalizer_selects(finalizer, object, NULL, &selected, err))
            return false;
        if (selected && !fl_json_append(list, fl_json_new_string(finalizer ? finalizer->key
                                                                           : fl_json_key(key))))
            return fl_no_memory(err);
    }
    return true;
}

fl_json *fl_table_choose_keys(const fl_sql_table *table, const fl_json *object, fl_error *err)
{
    fl_json *list = fl_json_made(fl_json_new_array(), err);

    return fl_json_keep_if(list, list && add_keys(table, object, list, err));
}
