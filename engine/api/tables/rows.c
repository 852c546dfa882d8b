#include "api/tables/rows.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "api/tables/keys.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "object/meta.h"
#include "object/names.h"

enum {
    CLAIMS_A_STATEMENT = 500,
    CLAIM_DIGITS = 16,
    EARLIEST_DELETION = 946684800 /* 2000. Earlier times stand for "never" in many a schema */
};

/* How a stored state starts. A write is guarded by comparing this much of it. */
#define STATE_START "{\"v\":1,\"claim\":\"%.16s\",\"version\":\"%s\","

static const char *text_or(const fl_json *given, const char *field, const char *otherwise)
{
    return fl_json_is_nil(fl_json_get(given, field)) ? otherwise : fl_json_get_string(given, field);
}

bool fl_sql_table_init(fl_sql_table *table, finlua_engine *engine, const fl_json *given,
                       fl_error *err)
{
    static const char *const fields[] = {"columns",        "name",         "resource", "key_column",
                                         "deleted_column", "state_column", NULL};

    *table = (fl_sql_table){.engine = engine,
                            .name = fl_json_get_string(given, "name"),
                            .key_column = text_or(given, "key_column", "name"),
                            .deleted_column = text_or(given, "deleted_column", "deleted_at"),
                            .state_column = text_or(given, "state_column", "finlua"),
                            .columns = fl_json_get(given, "columns")};
    table->resource = text_or(given, "resource", table->name);
    if (!fl_json_check_keys(given, "field", fields, err) ||
        !fl_json_check_types(given, FL_JSON_STRING, fields + 1, err))
        return false;
    if (!*table->name || !*table->key_column || !*table->deleted_column || !*table->state_column)
        return fl_bad_input(err, "a table and each of its columns needs a name");
    if (!*table->resource || table->resource[strspn(table->resource, FL_ALNUM "_-")])
        return fl_bad_input(err, "give \"%s\" a resource, of letters, digits, _ and -",
                            table->name);
    if (!fl_json_is_nil(table->columns) && !fl_json_is_list(table->columns))
        return fl_bad_input(err, "columns must be a list");
    bool is_shared = !strcasecmp(table->state_column, table->key_column) ||
                     !strcasecmp(table->state_column, table->deleted_column);
    fl_json_each (column, table->columns) {
        if (!*fl_json_string(column))
            return fl_bad_input(err, "each of columns must be a name");
        is_shared = is_shared || !strcasecmp(table->state_column, fl_json_string(column));
    }
    if (is_shared)
        return fl_bad_input(err, "the state column \"%s\" is the engine's alone",
                            table->state_column);
    return (table->keys = fl_json_new_object()) || fl_no_memory(err);
}

/* Statements. Their parameters first appear in the order of their numbers, which SQLite needs. */

static void put_name(fl_buf *sql, const char *name)
{
    fl_buf_putc(sql, '"');
    for (; *name; name++)
        fl_buf_add(sql, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    fl_buf_putc(sql, '"');
}

/* SQLite would take a bare name that is no column's for a string. */
static void put_column(fl_buf *sql, const fl_sql_table *table, const char *column)
{
    put_name(sql, table->name);
    fl_buf_putc(sql, '.');
    put_name(sql, column);
}

/* @t is the table; @k, @d and @s are its key, deleted and state columns; @S is the last, bare. */
static void put_sql(fl_buf *sql, const fl_sql_table *table, const char *pattern)
{
    for (const char *at = pattern; *at; at++) {
        if (*at != '@')
            fl_buf_putc(sql, *at);
        else if (*++at == 't' || *at == 'S')
            put_name(sql, *at == 't' ? table->name : table->state_column);
        else
            put_column(sql, table,
                       *at == 'k'   ? table->key_column
                       : *at == 'd' ? table->deleted_column
                                    : table->state_column);
    }
}

/* `values` ends in NULL. */
static fl_json *new_statement(const fl_buf *sql, const char *const *values)
{
    fl_json *list = fl_json_new_array();
    bool ok = !sql->failed;

    for (; *values; values++)
        ok = ok && fl_json_append(list, fl_json_new_string(*values));
    return fl_json_map(FL_TEXT("sql", fl_buf_text(sql)),
                       FL_VALUE("values", fl_json_keep_if(list, ok)));
}

fl_json *fl_rows_select(const fl_sql_table *table, const char *key)
{
    fl_auto_buf sql = {0};

    put_sql(&sql, table, "SELECT CAST(@k AS TEXT), CAST(@d AS TEXT), @s");
    fl_json_each (column, table->columns) {
        fl_buf_puts(&sql, ", ");
        put_column(&sql, table, fl_json_string(column));
    }
    put_sql(&sql, table,
            key ? " FROM @t WHERE @k = $1" : " FROM @t WHERE @d IS NOT NULL OR @s IS NOT NULL");
    return new_statement(&sql, (const char *const[]){key, NULL});
}

/* The rows that one reading is to claim. */
typedef struct claiming {
    fl_json *state; /* as each will have it, but for its keys */
    fl_json *rows;  /* their keys in the table, by the JSON of their finalizers */
} claiming;

static fl_json *new_first_state(const fl_sql_table *table)
{
    fl_clock *clock = &table->engine->runtime.clock;
    char claim[CLAIM_DIGITS + 1], now[FL_TIMESTAMP_SIZE] = "";

    snprintf(claim, sizeof claim, "%016" PRIx64, fl_clock_random(clock));
    fl_timestamp_format(now, (int64_t)fl_clock_wall(clock));
    return fl_json_map(FL_TEXT("claim", claim), FL_TEXT("version", "1"),
                       FL_MAP("object", FL_MAP("metadata", FL_TEXT("deletionTimestamp", now))));
}

/* Claims the rows with these keys, which end in NULL after a place for one more value. */
static fl_json *new_claim(const fl_sql_table *table, const fl_json *state, const char *finalizers,
                          const char **values)
{
    fl_auto_buf sql = {0}, start = {0};

    fl_buf_printf(&start,
                  STATE_START "\"object\":{\"metadata\":{\"deletionTimestamp\":\"%s\","
                              "\"finalizers\":%s}},\"deleted\":\"",
                  fl_json_get_string(state, "claim"), fl_json_get_string(state, "version"),
                  fl_meta_string(fl_json_get(state, "object"), FL_META_deletion_timestamp),
                  finalizers);
    put_sql(&sql, table,
            "UPDATE @t SET @S = $1 || CAST(@d AS TEXT) || '\"}' "
            "WHERE @d IS NOT NULL AND @s IS NULL AND @k IN ($2");
    for (size_t i = 2; values[i]; i++)
        fl_buf_printf(&sql, ", $%zu", i + 1);
    fl_buf_putc(&sql, ')');
    values[0] = start.data;
    fl_json *statement = start.failed ? NULL : new_statement(&sql, values);
    values[0] = NULL;
    return statement;
}

static bool add_claims(const fl_sql_table *table, const fl_json *state, const fl_json *keys,
                       fl_json *repairs)
{
    const char *values[CLAIMS_A_STATEMENT + 2];
    size_t count = 0;
    bool ok = true;

    fl_json_each (key, keys) {
        values[++count] = fl_json_string(key);
        if (count < CLAIMS_A_STATEMENT && fl_json_next(key) && !table->claims_singly)
            continue;
        values[count + 1] = NULL;
        ok = ok && fl_json_append(repairs, new_claim(table, state, fl_json_key(keys), values));
        count = 0;
    }
    return ok;
}

static fl_json *new_unclaim(const fl_sql_table *table, const char *key, const char *state)
{
    fl_auto_buf sql = {0};

    put_sql(&sql, table, "UPDATE @t SET @S = NULL WHERE @k = $1 AND @s = $2");
    return new_statement(&sql, (const char *const[]){key, state, NULL});
}

static bool write_state(fl_buf *state, fl_json *object, const char *deleted)
{
    fl_auto_json *text = fl_json_new_string(deleted);

    fl_buf_printf(state, STATE_START "\"object\":", fl_meta_string(object, FL_META_uid),
                  fl_meta_string(object, FL_META_resource_version));
    fl_json_remove(object, "apiVersion");
    fl_json_remove(object, "kind");
    fl_json_remove(object, "spec");
    fl_json_write(state, object, 0);
    fl_buf_puts(state, ",\"deleted\":");
    fl_json_write(state, text, 0);
    fl_buf_putc(state, '}');
    return text && !state->failed;
}

fl_json *fl_rows_write(const fl_sql_table *table, const fl_json *write, fl_error *err)
{
    const char *before = fl_json_get_optional(write, "old"),
               *after = fl_json_get_optional(write, "json");
    fl_auto_buf sql = {0}, start = {0}, state = {0};

    if (!before)
        return fl_error_set(err, FINLUA_ERR_REFUSED, "only the host adds rows");
    fl_auto_json *old = fl_json_parse(before, strlen(before), err);
    fl_auto_json *new = old &&after ? fl_json_parse(after, strlen(after), err) : NULL;
    if (!old || (after && !new))
        return NULL;
    const fl_json *spec = fl_json_get(old, "spec");
    const char *deleted = fl_json_get_string(spec, table->deleted_column);
    if (new && !fl_json_equal(spec, fl_json_get(new, "spec")))
        return fl_error_set(err, FINLUA_ERR_REFUSED,
                            "a script cannot change a row's columns; keep its notes in status");
    if (new && !write_state(&state, new, deleted))
        return fl_error_no_memory(err);

    const int first = new ? 2 : 1;
    fl_buf_printf(&start, STATE_START, fl_meta_string(old, FL_META_uid),
                  fl_meta_string(old, FL_META_resource_version));
    put_sql(&sql, table, new ? "UPDATE @t SET @S = $1 WHERE @k" : "DELETE FROM @t WHERE @k");
    fl_buf_printf(&sql, " = $%d", first);
    put_sql(&sql, table, " AND CAST(@d AS TEXT)");
    fl_buf_printf(&sql, " = $%d", first + 1);
    put_sql(&sql, table, " AND substr(@s");
    fl_buf_printf(&sql, ", 1, %zu) = $%d", start.size, first + 2);
    const char *const values[] = {state.data, fl_json_get_string(write, "key"), deleted, start.data,
                                  NULL};
    return fl_json_made(start.failed ? NULL : new_statement(&sql, values + !new), err);
}

/* Rows */

/* As SQLite and PostgreSQL print a time, or in seconds since 1970. With no zone it is in UTC. */
static bool parse_time(const char *text, int64_t *seconds)
{
    static const char *const endings[] = {"", "Z", ":00", "T00:00:00Z"};
    char full[96], *end;
    const double number = strtod(text, &end);

    if (*text && !*end && number >= 0 && number < 1e11) {
        *seconds = (int64_t)number;
        return true;
    }
    for (size_t i = 0; i < FL_COUNT(endings) && strlen(text) < 64; i++) {
        snprintf(full, sizeof full, "%s%s", text, endings[i]);
        if ((end = strchr(full, ' ')))
            *end = 'T';
        if (fl_timestamp_parse(full, seconds))
            return true;
    }
    return false;
}

static fl_json *new_spec(const fl_sql_table *table, const fl_json *row, fl_error *err)
{
    const fl_json *key = fl_json_first(row), *deleted = fl_json_next(key),
                  *cell = fl_json_next(deleted);
    fl_json *spec = fl_json_map(FL_COPY(table->key_column, key));
    bool ok = spec || fl_no_memory(err);

    fl_json_each (column, table->columns) {
        cell = fl_json_next(cell);
        ok = ok &&
             (!fl_json_is(cell, FL_JSON_OBJECT) ||
              fl_bad_input(err, "its %s is neither UTF-8 nor a number", fl_json_string(column))) &&
             (fl_json_is_nil(cell) ||
              fl_json_set(spec, fl_json_string(column), fl_json_copy(cell)) || fl_no_memory(err));
    }
    return fl_json_keep_if(spec,
                           ok && (fl_json_set(spec, table->deleted_column, fl_json_copy(deleted)) ||
                                  fl_no_memory(err)));
}

static fl_json *new_object(const fl_sql_table *table, const fl_json *row, const fl_json *state,
                           fl_error *err)
{
    const char *key = fl_json_string(fl_json_first(row));
    fl_auto_json *spec = new_spec(table, row, err);
    fl_json *object = spec ? fl_json_made(fl_json_copy(fl_json_get(state, "object")), err) : NULL;
    char uid[2 * CLAIM_DIGITS + 2];

    snprintf(uid, sizeof uid, "%.16s-%016" PRIx64, fl_json_get_string(state, "claim"),
             fl_hash(key));
    return fl_json_keep_if(
        object, object && (fl_json_set(object, "spec", fl_json_copy(spec)) || fl_no_memory(err)) &&
                    fl_meta_set_gvk(object, FL_TABLES_GROUP, "v1", table->resource, err) &&
                    fl_meta_set_string(object, FL_META_name, key, err) &&
                    fl_meta_set_string(object, FL_META_uid, uid, err) &&
                    fl_meta_set_string(object, FL_META_resource_version,
                                       fl_json_get_string(state, "version"), err));
}

static bool add_claimed(const fl_sql_table *table, const fl_json *row, const fl_json *state,
                        fl_rows *rows, fl_error *err)
{
    fl_auto_json *object = new_object(table, row, state, err);
    fl_auto_buf text = {0};

    if (!object)
        return false;
    fl_json_write(&text, object, 0);
    return (!text.failed && fl_json_add(rows->objects, fl_json_string(fl_json_first(row)),
                                        fl_json_new_string(text.data))) ||
           fl_no_memory(err);
}

static bool add_unclaimed(const fl_sql_table *table, const fl_json *row, const claiming *c,
                          fl_error *err)
{
    fl_auto_json *object = new_object(table, row, c->state, err);
    fl_auto_json *keys = object ? fl_table_choose_keys(table, object, err) : NULL;
    fl_auto_buf text = {0};

    if (!keys)
        return false;
    fl_json_write(&text, keys, 0);
    return (!text.failed && fl_json_append(fl_json_ensure(c->rows, text.data, FL_JSON_ARRAY),
                                           fl_json_copy(fl_json_first(row)))) ||
           fl_no_memory(err);
}

static fl_json *parse_state(const fl_sql_table *table, const char *text, fl_error *err)
{
    fl_json *state = fl_json_parse(text, strlen(text), err);
    const bool ok = fl_json_get_int(state, "v") == 1 &&
                    strlen(fl_json_get_string(state, "claim")) == CLAIM_DIGITS &&
                    fl_meta_is_deleting(fl_json_get(state, "object"));

    if (!ok && (state || err->status != FINLUA_ERR_MEMORY))
        fl_error_set(err, FINLUA_ERR_INPUT,
                     "its %s is neither NULL nor what this version of finlua writes",
                     table->state_column);
    return fl_json_keep_if(state, ok);
}

static bool read_row(const fl_sql_table *table, const fl_json *row, fl_rows *rows,
                     const claiming *c, fl_error *err)
{
    const fl_json *name = fl_json_first(row), *deleted = fl_json_next(name),
                  *stored = fl_json_next(deleted);
    const char *key = fl_json_string(name);
    fl_auto_json *state = NULL;
    int64_t at = INT64_MAX;

    if (!fl_json_is_nil(stored) && !(state = parse_state(table, fl_json_string(stored), err)))
        return false;
    if (!fl_json_is_nil(deleted) &&
        (!parse_time(fl_json_string(deleted), &at) || at < EARLIEST_DELETION))
        return fl_bad_input(err,
                            "its %s is \"%.64s\", and must be NULL or the time of its deletion",
                            table->deleted_column, fl_json_string(deleted));
    if (!fl_json_is_nil(deleted) && !fl_check_path_segment(table->key_column, key, err))
        return false;
    if (!fl_json_is_nil(deleted) && fl_json_equal(deleted, fl_json_get(state, "deleted")))
        return add_claimed(table, row, state, rows, err);
    if (state && !fl_json_append(rows->repairs, new_unclaim(table, key, fl_json_string(stored))))
        return fl_no_memory(err);
    return (double)at > fl_clock_wall(&table->engine->runtime.clock) + 1 ||
           add_unclaimed(table, row, c, err);
}

bool fl_rows_read(fl_sql_table *table, const fl_json *answer, fl_rows *rows, fl_error *err)
{
    fl_auto_json *state = new_first_state(table), *unclaimed = fl_json_new_object(),
                 *counts = fl_json_new_object();
    const claiming c = {state, unclaimed};

    *rows = (fl_rows){.objects = fl_json_new_object(), .repairs = fl_json_new_array()};
    bool ok = rows->objects && rows->repairs && state && unclaimed && fl_table_note_keys(table);

    if (!fl_json_is_list(answer))
        return fl_fail(err, FINLUA_ERR_REFUSED, "its answer is not a list of rows");
    fl_json_each (row, answer) {
        if (fl_json_count(row) != 3 + fl_json_count(table->columns))
            return fl_fail(err, FINLUA_ERR_REFUSED, "a row of its answer is not a list of columns");
        ok = ok && fl_json_increase(counts, fl_json_string(fl_json_first(row)));
    }
    fl_json_each (row, ok ? answer : NULL) {
        const char *key = fl_json_string(fl_json_first(row));
        fl_error why;

        if (fl_json_get_int(counts, key) > 1)
            fl_error_set(&why, FINLUA_ERR_INPUT, "another row has the same %s", table->key_column);
        else if (read_row(table, row, rows, &c, &why))
            continue;
        ok = ok && why.status != FINLUA_ERR_MEMORY;
        if (!rows->unusable++)
            fl_error_set(&rows->why, FINLUA_ERR_INPUT, "the row \"%s\" of %s is left alone: %s",
                         key, table->name, why.message);
    }
    fl_json_each (keys, unclaimed)
        ok = ok && add_claims(table, state, keys, rows->repairs);
    return (ok && fl_json_sort(rows->objects)) || fl_no_memory(err);
}

void fl_rows_free(fl_rows *rows)
{
    fl_json_free(rows->objects);
    fl_json_free(rows->repairs);
}
