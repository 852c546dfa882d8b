/* The rows of each resource, in memory or at the host, and the history of their changes. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "store/internal.h"

/* What one turn of the loop reads of a host's rows, at most. */
enum { ROWS_A_TURN = 500 };
#define SECONDS_A_TURN 0.01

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

static void write_key(fl_buf *key, const char *namespace, const char *name)
{
    fl_buf_printf(key, "%s%s%s", namespace ? namespace : "", fl_text_given(namespace) ? "/" : "",
                  name);
}

static void write_key_of(fl_buf *key, const fl_json *row)
{
    write_key(key, fl_meta_string(row, FL_META_namespace), fl_meta_string(row, FL_META_name));
}

/* Where the key is, or would go. */
static size_t seek(const fl_table *table, const char *key)
{
    size_t low = 0, high = table->count;

    while (low < high) {
        const size_t middle = low + (high - low) / 2;

        if (strcmp(table->rows[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The first row whose key is not below `from`. The key comes even with a row that cannot be used.
 */
static const fl_json *read_from(fl_memory *memory, fl_table *table, const char *from, fl_buf *key,
                                fl_error *err)
{
    if (memory->store.is_hosts)
        return fl_backing_read(memory, table, from, key, err);
    const size_t at = seek(table, from);
    if (at == table->count)
        return NULL;
    fl_buf_puts(key, table->rows[at].key);
    if (key->failed)
        fl_error_no_memory(err);
    return key->failed ? NULL : table->rows[at].object;
}

const fl_json *fl_table_find(fl_memory *memory, fl_table *table, const char *namespace,
                             const char *name, fl_error *err)
{
    fl_buf wanted = {0}, key = {0};
    const fl_json *row = NULL;

    err->status = FINLUA_OK;
    write_key(&wanted, namespace, name);
    if (wanted.failed)
        fl_error_no_memory(err);
    else
        row = read_from(memory, table, fl_buf_text(&wanted), &key, err);
    if (key.size && strcmp(key.data, fl_buf_text(&wanted)) != 0) {
        err->status = FINLUA_OK;
        row = NULL;
    }
    fl_buf_free(&wanted);
    fl_buf_free(&key);
    return row;
}

void fl_scan_open(fl_scan *scan, fl_memory *memory, fl_table *table, const char *namespace,
                  const char *from)
{
    *scan = (fl_scan){.memory = memory, .table = table, .started_at = fl_clock_now(memory->clock)};
    write_key(&scan->prefix, namespace, "");
    fl_buf_puts(&scan->from, from ? from : fl_buf_text(&scan->prefix));
}

static bool must_pause(fl_scan *scan)
{
    return scan->may_pause && scan->rows++ > 0 &&
           (scan->rows > ROWS_A_TURN ||
            fl_clock_now(scan->memory->clock) > scan->started_at + SECONDS_A_TURN);
}

const fl_json *fl_scan_next(fl_scan *scan)
{
    fl_memory *memory = scan->memory;

    for (;;) {
        fl_buf_free(&scan->key);
        if (scan->prefix.failed || scan->from.failed)
            fl_error_no_memory(&scan->err);
        if (scan->err.status || (scan->has_paused = must_pause(scan)))
            return NULL;
        const fl_json *row =
            read_from(memory, scan->table, fl_buf_text(&scan->from), &scan->key, &scan->err);
        const bool is_unusable = scan->err.status == FINLUA_ERR_INPUT;

        scan->has_paused = scan->may_pause && scan->err.status == FL_NOT_AT_HAND;
        if (is_unusable || scan->has_paused)
            scan->err.status = FINLUA_OK;
        if ((!row && !is_unusable) ||
            !fl_text_starts(fl_buf_text(&scan->key), fl_buf_text(&scan->prefix)))
            return NULL;
        fl_buf_free(&scan->from);
        fl_buf_printf(&scan->from, "%s\x01", fl_buf_text(&scan->key));
        if (row && !fl_backing_is_spent(memory, row))
            return row;
        if (row && memory->backing.slow)
            fl_job_announce(memory, scan->table, scan->key.data);
        else if (!row ||
                 !fl_table_commit(memory, scan->table, FL_DELETED, fl_json_copy(row), &scan->err))
            fl_logf(memory->log, FINLUA_ERROR, FL_NO_SUBJECT, "%s", scan->err.message);
        scan->err.status = FINLUA_OK;
    }
}

bool fl_scan_close(fl_scan *scan, fl_error *err)
{
    fl_buf_free(&scan->prefix);
    fl_buf_free(&scan->from);
    fl_buf_free(&scan->key);
    if (scan->err.status)
        *err = scan->err;
    return !scan->err.status;
}

int64_t fl_memory_next_version(const fl_memory *memory)
{
    return (memory->reserved > memory->version ? memory->reserved : memory->version) + 1;
}

static bool stamp(const fl_memory *memory, fl_json *object)
{
    char version[FL_NUMBER_SIZE];
    fl_error ignored;

    snprintf(version, sizeof version, "%" PRId64, fl_memory_next_version(memory));
    return object && fl_meta_set_string(object, FL_META_resource_version, version, &ignored);
}

/* A change that is not in the history yet, and shows a copy of the object. */
static fl_change *new_change(const fl_memory *memory, const fl_table *table, fl_event_type type,
                             const fl_json *shown)
{
    fl_change *change = malloc(sizeof *change);

    if (!change)
        return NULL;
    *change = (fl_change){.table = table,
                          .version = fl_memory_next_version(memory),
                          .type = type,
                          .object = fl_json_copy(shown)};
    if (stamp(memory, change->object))
        return change;
    fl_change_free(change);
    return NULL;
}

void fl_memory_publish(fl_memory *memory, fl_change *change)
{
    if (change->version <= memory->version) /* a later write has overtaken it */
        change->version = fl_memory_next_version(memory);
    memory->version = change->version;
    fl_list_append(&memory->history, &change->link);
    memory->history_size++;
    fl_memory_notify(memory);
}

static bool make_room(fl_table *table)
{
    if (table->count < table->capacity)
        return true;
    const size_t capacity = table->capacity ? 2 * table->capacity : 16;
    fl_row *rows = realloc(table->rows, capacity * sizeof *rows);
    if (!rows)
        return false;
    table->rows = rows;
    table->capacity = capacity;
    return true;
}

/* Takes the key and the object over, if it keeps them. The old object is the caller's by now. */
static void put_row(fl_table *table, size_t at, fl_event_type type, fl_buf *key, fl_json **object)
{
    fl_row *row = table->rows + at;

    if (type == FL_DELETED) {
        free(row->key);
        memmove(row, row + 1, (--table->count - at) * sizeof *row);
        return;
    }
    if (type == FL_ADDED) {
        memmove(row + 1, row, (table->count++ - at) * sizeof *row);
        row->key = fl_buf_take(key);
    }
    row->object = *object;
    *object = NULL;
}

bool fl_table_commit(fl_memory *memory, fl_table *table, fl_event_type type, fl_json *object,
                     fl_error *err)
{
    const bool is_backed = memory->store.is_hosts, is_slow = is_backed && memory->backing.slow;
    fl_buf key = {0};

    write_key_of(&key, object);
    const size_t at = seek(table, fl_buf_text(&key));
    fl_json *old = type == FL_ADDED || key.failed || !object ? NULL
                   : is_backed                               ? table->held
                                                             : table->rows[at].object;

    /* A watch shows a deleted object as it was before the write that removed it. */
    fl_change *change = new_change(memory, table, type, type == FL_DELETED ? old : object);
    const bool ok =
        ((change && !key.failed && stamp(memory, object) && (is_backed || make_room(table))) ||
         fl_no_memory(err)) &&
        (!is_backed ||
         (is_slow ? fl_job_write(memory->job, table, key.data, object, change) || fl_no_memory(err)
                  : fl_backing_write(memory, table, key.data, type, object, err)));
    if (ok) {
        change->old = old;
        if (memory->observer)
            memory->observer(memory->observer_context, type, old, object);
        if (!is_backed)
            put_row(table, at, type, &key, &object);
        else if (old)
            table->held = NULL;
        if (!is_slow)
            fl_memory_publish(memory, change);
    } else if (change) {
        fl_change_free(change);
    }
    fl_json_free(object);
    fl_buf_free(&key);
    return ok;
}

bool fl_table_announce(fl_memory *memory, const fl_table *table, fl_event_type type,
                       const fl_json *row, fl_error *err)
{
    fl_change *change = new_change(memory, table, type, row);

    if (change)
        fl_memory_publish(memory, change);
    return change || fl_no_memory(err);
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
        for (size_t i = 0; i < table->count; i++) {
            free(table->rows[i].key);
            fl_json_free(table->rows[i].object);
        }
        free(table->rows);
        fl_json_free(table->held);
        free(table->held_text);
        fl_backing_forget(table);
        free(table);
    }
    fl_list_drain (at, &memory->history)
        fl_change_free(FL_OWNER(at, fl_change, link));
}
