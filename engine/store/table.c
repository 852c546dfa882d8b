#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "store/internal.h"

fl_table *fl_table_of(fl_memory *memory, const fl_kind *kind)
{
    fl_table *table = memory->tables;

    while (table && !fl_kind_same_resource(table->kind, kind))
        table = table->next;
    if (!table && (table = calloc(1, sizeof *table))) {
        *table = (fl_table){.next = memory->tables, .kind = kind};
        memory->tables = table;
    }
    return table;
}

size_t fl_table_seek(const fl_table *table, const char *namespace, const char *name, bool *found)
{
    size_t low = 0, high = table->count;

    *found = false;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        const fl_json *row = table->rows[middle];
        int order = strcmp(namespace ? namespace : "", fl_meta_string(row, FL_META_namespace));

        if (!order && !(order = strcmp(name, fl_meta_string(row, FL_META_name)))) {
            *found = true;
            return middle;
        }
        if (order < 0)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static bool make_room(fl_table *table)
{
    if (table->count < table->capacity)
        return true;
    const size_t capacity = table->capacity ? 2 * table->capacity : 16;
    fl_json **rows = realloc(table->rows, capacity * sizeof(fl_json *));
    if (!rows)
        return false;
    table->rows = rows;
    table->capacity = capacity;
    return true;
}

bool fl_table_commit(fl_memory *memory, fl_table *table, fl_event_type type, fl_json *object)
{
    char version[FL_NUMBER_SIZE];
    fl_error ignored;
    bool found;
    const size_t at = fl_table_seek(table, fl_meta_string(object, FL_META_namespace),
                                    fl_meta_string(object, FL_META_name), &found);
    fl_change *change = calloc(1, sizeof *change);

    /* A watch shows a deleted object as it was before the write that removed it. */
    fl_json *shown = fl_json_copy(type == FL_DELETED ? table->rows[at] : object);
    snprintf(version, sizeof version, "%" PRId64, memory->version + 1);
    if (!change || !shown || !make_room(table) ||
        !fl_meta_set_string(shown, FL_META_resource_version, version, &ignored) ||
        !fl_meta_set_string(object, FL_META_resource_version, version, &ignored)) {
        free(change);
        fl_json_free(shown);
        fl_json_free(object);
        return false;
    }
    *change = (fl_change){.table = table,
                          .version = ++memory->version,
                          .type = type,
                          .object = shown,
                          .old = found ? table->rows[at] : NULL};
    if (memory->observer)
        memory->observer(memory->observer_context, type, change->old, object);

    fl_json **row = table->rows + at;
    if (type == FL_DELETED) {
        memmove(row, row + 1, (--table->count - at) * sizeof(fl_json *));
        fl_json_free(object);
    } else {
        if (!found)
            memmove(row + 1, row, (table->count++ - at) * sizeof(fl_json *));
        *row = object;
    }
    fl_list_append(&memory->history, &change->link);
    memory->history_size++;
    fl_memory_notify(memory);
    return true;
}

fl_json *fl_table_view(const fl_json *row, const fl_kind *kind, bool metadata_only)
{
    fl_json *copy = fl_json_copy(row);

    if (metadata_only)
        fl_object_trim(copy);
    return fl_json_keep_if(copy, fl_json_set_string(copy, "apiVersion", kind->api_version));
}

void fl_tables_free(fl_memory *memory)
{
    for (fl_table *table = memory->tables, *next; table; table = next) {
        next = table->next;
        for (size_t i = 0; i < table->count; i++)
            fl_json_free(table->rows[i]);
        free(table->rows);
        free(table);
    }
    fl_list_drain (at, &memory->history)
        fl_change_free(FL_OWNER(at, fl_change, link));
}
