/* Rows that a host keeps. A table holds only the one that it has read last. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "store/internal.h"

static bool blame(const fl_table *table, const char *doing, finlua_status status, fl_error *told,
                  fl_error *err)
{
    const bool conflicts = status == FINLUA_ERR_CONFLICT;

    told->message[sizeof told->message - 1] = '\0';
    return fl_memory_refuse(err, conflicts ? status : FINLUA_ERR_REFUSED, conflicts ? 409 : 500,
                            conflicts ? "Conflict" : "InternalError", "the host cannot %s %s: %s",
                            doing, table->kind->name,
                            *told->message ? told->message
                            : conflicts    ? "the row has changed"
                                           : "no reason given");
}

static bool complete(fl_json *row, const fl_kind *kind, const char *key, fl_error *err)
{
    const char *slash = strchr(key, '/');

    if (!fl_object_check(row, err))
        return false;
    if (!*fl_meta_string(row, FL_META_uid))
        return fl_bad_input(err, "it has no metadata.uid");
    if (kind->namespaced != (slash != NULL))
        return fl_bad_input(err, "its key must be %s", slash ? "NAME" : "NAMESPACE/NAME");
    fl_memory_drop_empties(row);
    return fl_meta_set_gvk(row, kind->group, kind->version, kind->kind, err) &&
           fl_meta_set_string(row, FL_META_name, slash ? slash + 1 : key, err) &&
           (!slash ||
            fl_meta_set(row, FL_META_namespace, fl_json_new_text(key, (size_t)(slash - key)), err));
}

const fl_json *fl_backing_read(fl_memory *memory, fl_table *table, const char *from, fl_buf *key,
                               fl_error *err)
{
    const char *found = NULL, *text = NULL;
    fl_error told = {0};
    const finlua_status status = memory->backing.read(memory->backing.context, table->kind->name,
                                                      from, &found, &text, &told);

    fl_json_free(table->held);
    table->held = NULL;
    if (!status && found && strcmp(found, from) < 0)
        fl_error_set(&told, FINLUA_ERR_MISUSE, "it gave the key \"%s\", which is below \"%s\"",
                     found, from);
    else if (!status && !found)
        return NULL;
    if (status || told.status) {
        blame(table, "read", FINLUA_ERR_REFUSED, &told, err);
        return NULL;
    }
    fl_buf_puts(key, found);
    if (key->failed || !fl_text_replace(&table->held_text, text ? text : "")) {
        fl_error_no_memory(err);
        return NULL;
    }
    fl_json *row = fl_json_parse(table->held_text, strlen(table->held_text), &told);
    if (!(table->held = fl_json_keep_if(row, row && complete(row, table->kind, key->data, &told))))
        fl_error_set(err, told.status == FINLUA_ERR_MEMORY ? told.status : FINLUA_ERR_INPUT,
                     "the host's row \"%s\" of %s cannot be used: %s", key->data, table->kind->name,
                     told.message);
    return table->held;
}

bool fl_backing_write(fl_memory *memory, fl_table *table, const char *key, fl_event_type type,
                      const fl_json *object, fl_error *err)
{
    char *text = type == FL_DELETED ? NULL : fl_json_print(object);
    fl_error told = {0};

    if (!text && type != FL_DELETED)
        return fl_no_memory(err);
    const finlua_status status =
        memory->backing.write(memory->backing.context, table->kind->name, key,
                              type == FL_ADDED ? NULL : table->held_text, text, &told);
    free(text);
    return !status || blame(table, "write", status, &told, err);
}

static bool add_kind(fl_catalog *catalog, const fl_json *given, fl_error *err)
{
    static const char *const fields[] = {"apiVersion", "kind", "resource", "namespaced", NULL};
    const char *api_version = fl_json_get_string(given, "apiVersion");
    const char *name = fl_json_get_string(given, "kind"),
               *plural = fl_json_get_string(given, "resource");

    if (!fl_group_size(api_version) || !*name || !*plural)
        return fl_bad_input(err, "each needs apiVersion as GROUP/VERSION, kind and resource");
    if (!fl_json_check_keys(given, "field", fields, err))
        return false;
    char *group = strndup(api_version, fl_group_size(api_version));
    fl_kind *kind =
        group ? fl_catalog_put(catalog, group, fl_version_of(api_version), plural, name, name, NULL)
              : NULL;
    free(group);
    if (kind)
        kind->namespaced = fl_json_is_true(fl_json_get(given, "namespaced"));
    return kind || fl_no_memory(err);
}

fl_store *fl_memory_new_backed(fl_clock *clock, fl_log *log, const fl_backing *backing,
                               const fl_json *kinds, fl_error *err)
{
    fl_store *store = fl_memory_new(clock);

    if (!store) {
        fl_error_no_memory(err);
        return NULL;
    }
    fl_memory *memory = FL_OWNER(store, fl_memory, store);
    bool ok = !kinds || fl_json_is_list(kinds) || fl_bad_input(err, "it must be a list");
    memory->backing = *backing;
    memory->log = log;

    /* So that no version of an earlier run comes again. */
    memory->version = memory->forgotten = (int64_t)(fl_clock_wall(clock) * 1e6);
    fl_json_each (kind, kinds)
        ok = ok && add_kind(&memory->catalog, kind, err);
    if (ok)
        return store;
    fl_error_wrap(err, "kinds");
    store->free(store);
    return NULL;
}

bool fl_memory_changed(fl_store *store, const char *resource, const char *key, fl_error *err)
{
    fl_memory *memory = FL_OWNER(store, fl_memory, store);
    const fl_kind *kind = fl_catalog_find(&memory->catalog, resource, err);
    fl_table *table = kind ? fl_table_of(memory, kind) : NULL;

    if (!table)
        return kind ? fl_no_memory(err) : false;
    err->status = FINLUA_OK;
    const fl_json *row = key ? fl_table_find(memory, table, NULL, key, err) : NULL;

    /* What the row was before is not known, and some watches cannot do without that. */
    fl_memory_expire(memory, table, row != NULL);
    if (!row)
        return !err->status;
    if (fl_meta_is_deleting(row) && !fl_meta_get(row, FL_META_finalizers))
        return fl_table_commit(memory, table, FL_DELETED, fl_json_copy(row), err);
    return fl_table_announce(memory, table, row, err);
}
