/* Rows that a host keeps. A table holds only the one that it has read last. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "object/names.h"
#include "store/internal.h"

/* So that a cleanup can be cancelled when the host removes or replaces its row. */
typedef struct doomed {
    fl_map_node node;
    char uid[]; /* and then the key */
} doomed;

static void drop_doomed(fl_map_node *node, void *table)
{
    if (!node)
        return;
    fl_map_remove(&((fl_table *)table)->doomed, node);
    free(FL_OWNER(node, doomed, node));
}

void fl_backing_forget(fl_table *table)
{
    fl_map_each(&table->doomed, drop_doomed, table);
    fl_map_free(&table->doomed);
}

void fl_backing_note_removed(fl_table *table, const char *key)
{
    drop_doomed(fl_map_find(&table->doomed, key), table);
}

static void note_doomed(fl_table *table, const char *key, const fl_json *row)
{
    const char *uid = fl_meta_string(row, FL_META_uid);
    doomed *d = fl_meta_is_deleting(row) && !fl_map_find(&table->doomed, key)
                    ? malloc(sizeof *d + strlen(uid) + strlen(key) + 2)
                    : NULL;

    if (!d)
        return;
    char *own_key = stpcpy(d->uid, uid) + 1;
    stpcpy(own_key, key);
    d->node.key = own_key;
    if (!fl_map_insert(&table->doomed, &d->node))
        free(d);
}

bool fl_backing_is_spent(const fl_memory *memory, const fl_json *row)
{
    return memory->store.is_hosts && fl_meta_is_deleting(row) &&
           !fl_meta_get(row, FL_META_finalizers);
}

bool fl_backing_blame(const fl_table *table, const char *doing, finlua_status status,
                      fl_error *told, fl_error *err)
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

    if (!fl_object_check(row, err) ||
        !fl_check_path_segment("its name", slash ? slash + 1 : key, err))
        return false;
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
    const finlua_status status =
        memory->backing.slow ? fl_job_read(memory->job, table, from, &found, &text)
                             : memory->backing.read(memory->backing.context, table->kind->name,
                                                    from, &found, &text, &told);

    fl_json_free(table->held);
    table->held = NULL;
    if (memory->backing.slow && status == FL_NOT_AT_HAND)
        return fl_memory_refuse(err, status, 0, "", "the row is not at hand");
    if (!status && found && strcmp(found, from) < 0)
        fl_error_set(&told, FINLUA_ERR_MISUSE, "it gave the key \"%s\", which is below \"%s\"",
                     found, from);
    else if (!status && !found)
        return NULL;
    if (status || told.status) {
        fl_backing_blame(table, "read", FINLUA_ERR_REFUSED, &told, err);
        return NULL;
    }
    fl_buf_puts(key, found);
    if (key->failed || !fl_text_replace(&table->held_text, text ? text : "")) {
        fl_error_no_memory(err);
        return NULL;
    }
    fl_json *row = fl_json_parse(table->held_text, strlen(table->held_text), &told);
    if (!(table->held = fl_json_keep_if(row, row && complete(row, table->kind, key->data, &told) &&
                                                 (*fl_meta_string(row, FL_META_uid) ||
                                                  fl_bad_input(&told, "it has no metadata.uid")))))
        fl_error_set(err, told.status == FINLUA_ERR_MEMORY ? told.status : FINLUA_ERR_INPUT,
                     "the host's row \"%s\" of %s cannot be used: %s", key->data, table->kind->name,
                     told.message);
    note_doomed(table, key->data, table->held);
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
    if (!status && type == FL_DELETED)
        fl_backing_note_removed(table, key);
    return !status || fl_backing_blame(table, "write", status, &told, err);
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
    for (fl_kind *other = catalog->first; other; other = other->next)
        if (fl_group_is_built_in(other->group) &&
            (!strcmp(other->resource, plural) || !strcmp(other->kind, name)))
            other->rank = 0;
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
    store->is_hosts = true;
    memory->log = log;

    /* So that no version of an earlier run comes again. */
    memory->version = memory->forgotten = (int64_t)(fl_clock_wall(clock) * 1e6);
    fl_json_each (kind, kinds)
        ok = ok && add_kind(&memory->catalog, kind, err);
    if (ok) {
        memory->backing = *backing;
        return store;
    }
    fl_error_wrap(err, "kinds");
    store->free(store);
    return NULL;
}

static bool announce_gone(fl_memory *memory, const fl_table *table, const char *key,
                          const char *uid, fl_error *err)
{
    fl_json *stub = fl_json_new_object();
    const bool ok =
        (fl_json_set_string(fl_json_ensure(stub, "metadata", FL_JSON_OBJECT), "uid", uid) ||
         fl_no_memory(err)) &&
        complete(stub, table->kind, key, err) &&
        fl_table_announce(memory, table, FL_DELETED, stub, err);

    fl_json_free(stub);
    return ok;
}

bool fl_backing_announce(fl_memory *memory, fl_table *table, const char *key, fl_error *err)
{
    const fl_json *row = fl_table_find(memory, table, NULL, key, err);
    fl_map_node *node = fl_map_find(&table->doomed, key);
    const char *old_uid = node ? FL_OWNER(node, doomed, node)->uid : "";

    if (err->status)
        return false;
    if (!row || (node && strcmp(old_uid, fl_meta_string(row, FL_META_uid)) != 0)) {
        if (!announce_gone(memory, table, key, old_uid, err))
            return false;
        drop_doomed(node, table);
        note_doomed(table, key, row);
    }
    if (row && fl_backing_is_spent(memory, row))
        return fl_table_commit(memory, table, FL_DELETED, fl_json_copy(row), err);
    return !row || fl_table_announce(memory, table, FL_MODIFIED, row, err);
}

bool fl_memory_changed(fl_store *store, const char *resource, const char *key, fl_error *err)
{
    fl_memory *memory = FL_OWNER(store, fl_memory, store);
    const fl_kind *kind = fl_catalog_find(&memory->catalog, resource, err);
    fl_table *table = kind ? fl_table_of(memory, kind) : NULL;

    if (!table)
        return kind ? fl_no_memory(err) : false;
    if (key && memory->backing.slow) {
        fl_job_announce(memory, table, key);
        return true;
    }
    const bool ok = key && fl_backing_announce(memory, table, key, err);

    /* What the row was before is not known, and some watches cannot do without that. */
    fl_memory_expire(memory, table, ok);
    if (!key)
        fl_backing_forget(table);
    return ok || !key;
}
