/* The records on the Lease of pauses, and on an engine's own Lease. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/map.h"
#include "base/text.h"
#include "core/records.h"
#include "core/records/fields.h"
#include "object/meta.h"

enum {
    MOST_NAMED = 20,   /* attempts that a confirmation names */
    MOST_SHARDS = 1000 /* that a reader believes */
};

void fl_pause_annotation(char name[FL_PAUSE_NAME_SIZE], const char *prefix, const char *text)
{
    snprintf(name, FL_PAUSE_NAME_SIZE, "%s%016" PRIx64, prefix, fl_hash(text));
}

/* Pauses */

static const fl_record_field PAUSE[] = {{"key", FL_RECORD_TEXT, FL_LEFT_OUT},
                                        {"paused", FL_RECORD_BOOLEAN, FL_LEFT_OUT},
                                        {"atMs", FL_RECORD_INTEGER, FL_READS_EMPTY},
                                        {"resumedAtMs", FL_RECORD_INTEGER, FL_READS_EMPTY},
                                        {"by", FL_RECORD_TEXT, FL_READS_EMPTY},
                                        {"reason", FL_RECORD_TEXT, FL_READS_EMPTY},
                                        {"brake", FL_RECORD_BOOLEAN, FL_READS_EMPTY},
                                        {"asked", FL_RECORD_TEXT, FL_LEFT_OUT},
                                        {0}};

fl_json *fl_pause_record_new(const char *key, fl_pause_change change, int64_t last_ms,
                             int64_t resumed_ms)
{
    const int64_t now_ms = llround(change.now * 1000);
    const int64_t at_ms = now_ms > last_ms ? now_ms : last_ms + 1;
    fl_json *record = fl_record_new();
    const bool ok = (!*key || fl_json_set_string(record, "key", key)) &&
                    fl_json_add(record, "paused", fl_json_new_bool(change.is_on)) &&
                    fl_json_add(record, "atMs", fl_json_new_int(at_ms)) &&
                    fl_json_add(record, "resumedAtMs", fl_json_new_int(resumed_ms)) &&
                    fl_json_set_string(record, "by", change.by) &&
                    fl_json_set_string(record, "reason", change.reason) &&
                    fl_json_add(record, "brake", fl_json_new_bool(change.is_brake)) &&
                    (!change.asked || fl_json_set_string(record, "asked", change.asked));

    return fl_json_keep_if(record, ok);
}

fl_json *fl_pause_record_read(const char *text, int64_t unreadable_ms)
{
    const fl_pause_change unreadable = {
        .is_on = true, .by = "", .reason = "its record cannot be read"};
    fl_error err;
    fl_json *stored = fl_record_parse(text, PAUSE, &err);
    const int64_t at_ms = fl_json_get_int(stored, "atMs");

    if (!stored && err.status == FINLUA_ERR_MEMORY)
        return NULL;
    if (fl_json_get_int(stored, "v") == FL_RECORD_VERSION && at_ms > 0 && at_ms < INT64_MAX / 2 &&
        fl_json_get(stored, "paused"))
        return stored;
    fl_json *record =
        fl_pause_record_new(fl_json_get_string(stored, "key"), unreadable, unreadable_ms - 1, 0);
    fl_json_free(stored);
    return record;
}

/* What a confirmation and an engine's record share */

static fl_json *new_shard_record(fl_shard shard)
{
    fl_json *record = fl_record_new();
    const bool ok =
        fl_json_set_string(record, "engine", shard.engine) &&
        fl_json_add(record, "shard", fl_json_new_int((int64_t)shard.number)) &&
        fl_json_add(record, "shards", fl_json_new_int(shard.count ? (int64_t)shard.count : 1));

    return fl_json_keep_if(record, ok);
}

static fl_json *read_shard_record(const char *text, const fl_record_field *format)
{
    static const fl_record_field SHARD[] = {{"engine", FL_RECORD_TEXT, FL_READS_EMPTY},
                                            {"shard", FL_RECORD_INTEGER, FL_READS_EMPTY},
                                            {0}};
    fl_json *record = fl_record_parse(text, SHARD, &(fl_error){0});
    const int64_t count = fl_json_get_int(record, "shards");
    const int64_t believed = count < 1 ? 1 : count > MOST_SHARDS ? MOST_SHARDS : count;

    return fl_json_keep_if(record, fl_json_set(record, "shards", fl_json_new_int(believed)) &&
                                       fl_record_check_fields(record, format));
}

/* Confirmations */

static const fl_record_field CONFIRMATION[] = {{"names", FL_RECORD_TEXTS, FL_READS_EMPTY},
                                               {"asked", FL_RECORD_TEXT, FL_READS_EMPTY},
                                               {"running", FL_RECORD_TEXTS, FL_READS_EMPTY},
                                               {"runningCount", FL_RECORD_INTEGER, FL_READS_EMPTY},
                                               {0}};

bool fl_confirmation_annotation(char name[FL_PAUSE_NAME_SIZE], fl_shard shard, const char *key)
{
    fl_auto_buf who = {0};

    fl_buf_printf(&who, "%s %s %zu", key, shard.engine, shard.number);
    fl_pause_annotation(name, FL_CONFIRMATION_PREFIX, fl_buf_text(&who));
    return !who.failed;
}

fl_json *fl_confirmation_new(fl_shard shard, const fl_json *names, const char *asked)
{
    fl_json *record = new_shard_record(shard);

    return fl_json_keep_if(record, fl_json_add(record, "names", fl_json_copy(names)) &&
                                       fl_json_set_string(record, "asked", asked));
}

void fl_confirmation_add_running(fl_json *confirmation, const char *object)
{
    const int64_t count = fl_json_get_int(confirmation, "runningCount");

    fl_json_set(confirmation, "runningCount", fl_json_new_int(count + 1));
    if (count < MOST_NAMED)
        fl_json_append(fl_json_ensure(confirmation, "running", FL_JSON_ARRAY),
                       fl_json_new_string(object));
}

fl_json *fl_confirmation_read(const char *text)
{
    return read_shard_record(text, CONFIRMATION);
}

/* Stops */

static const fl_record_field STOP[] = {{"key", FL_RECORD_TEXT, FL_LEFT_OUT},
                                       {"namespaces", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                       {"untilMs", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                       {"doneMs", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                       {0}};

bool fl_stop_annotation(char name[FL_PAUSE_NAME_SIZE], const char *key, const fl_json *namespaces)
{
    fl_auto_buf scope = {0};

    fl_buf_puts(&scope, key);
    fl_json_each (namespace, namespaces)
        fl_buf_join(&scope, " ", fl_json_string(namespace));
    fl_pause_annotation(name, FL_STOP_PREFIX, fl_buf_text(&scope));
    return !scope.failed;
}

fl_json *fl_stop_new(const char *key, const fl_json *namespaces, int64_t until_ms, int64_t done_ms)
{
    fl_json *stop = fl_record_new();
    const bool ok =
        fl_json_set_string(stop, "key", key) &&
        (!fl_json_first(namespaces) || fl_json_add(stop, "namespaces", fl_json_copy(namespaces))) &&
        fl_json_add(stop, "untilMs", fl_json_new_int(until_ms)) &&
        (!done_ms || fl_json_add(stop, "doneMs", fl_json_new_int(done_ms)));

    return fl_json_keep_if(stop, ok);
}

/* A stop that is lost for lack of memory lets the key come back, which the command notices. */
fl_json *fl_stops_read(const fl_json *annotations)
{
    fl_json *stops = NULL;

    fl_json_each (annotation, annotations) {
        if (!fl_text_starts(fl_json_key(annotation), FL_STOP_PREFIX))
            continue;
        stops = stops ? stops : fl_json_new_array();
        fl_json_append(stops, fl_record_parse(fl_json_string(annotation), STOP, &(fl_error){0}));
    }
    return stops;
}

/* After a successful uninstall, a stop applies only to the engines that were running then. */
bool fl_stop_applies(const fl_json *stop, double started, double now)
{
    const int64_t done_ms = fl_json_get_int(stop, "doneMs");

    return now * 1000 < (double)fl_json_get_int(stop, "untilMs") &&
           (!done_ms || started * 1000 < (double)done_ms);
}

/* An engine's record */

static const fl_record_field ENGINE[] = {{"keys", FL_RECORD_TEXT_LISTS, FL_READS_EMPTY},
                                         {"unwatched", FL_RECORD_TEXTS_BY_KEY, FL_READS_EMPTY},
                                         {"denied", FL_RECORD_TEXTS_BY_KEY, FL_READS_EMPTY},
                                         {"standsBy", FL_RECORD_TEXTS_BY_KEY, FL_READS_EMPTY},
                                         {"rivals", FL_RECORD_TEXTS_BY_KEY, FL_READS_EMPTY},
                                         {"home", FL_RECORD_BOOLEAN, FL_LEFT_OUT},
                                         {"account", FL_RECORD_TEXT, FL_LEFT_OUT},
                                         {"groups", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                         {"claims", FL_RECORD_MAP, FL_READS_EMPTY},
                                         {"ownerless", FL_RECORD_MAP, FL_READS_EMPTY},
                                         {0}};

static const fl_record_field CLAIM[] = {{"resources", FL_RECORD_TEXTS, FL_READS_EMPTY},
                                        {"protects", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                        {"namespaces", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                        {"selectsIn", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                        {"softDelete", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                        {"delay", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                        {"brakeMax", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                        {"brakeSeconds", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                        {"approval", FL_RECORD_BOOLEAN, FL_LEFT_OUT},
                                        {"cleansRetained", FL_RECORD_BOOLEAN, FL_LEFT_OUT},
                                        {"copies", FL_RECORD_TEXT, FL_LEFT_OUT},
                                        {"releasesDeselected", FL_RECORD_BOOLEAN, FL_LEFT_OUT},
                                        {"sinceMs", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                        {0}};

fl_json *fl_engine_record_new(fl_shard shard, bool is_elected)
{
    fl_json *record = new_shard_record(shard);

    return fl_json_keep_if(
        record, fl_json_ensure(record, "keys", FL_JSON_ARRAY) &&
                    (is_elected || fl_json_add(record, "unelected", fl_json_new_bool(true))));
}

bool fl_engine_record_add_key(fl_json *record, const fl_json *names)
{
    return fl_json_append(fl_json_get(record, "keys"), fl_json_copy(names));
}

bool fl_engine_record_set_home(fl_json *record, const char *account, const fl_json *groups)
{
    return fl_json_set(record, "home", fl_json_new_bool(true)) &&
           (!account || fl_json_set_string(record, "account", account)) &&
           (!groups || fl_json_set(record, "groups", fl_json_copy(groups)));
}

bool fl_engine_record_add(fl_json *record, const char *field, const char *key, const char *item)
{
    return fl_json_append(
        fl_json_ensure(fl_json_ensure(record, field, FL_JSON_OBJECT), key, FL_JSON_ARRAY),
        fl_json_new_string(item));
}

static bool add_number(fl_json *claim, const char *name, double number)
{
    return number <= 0 || fl_json_add(claim, name, fl_json_new_int((int64_t)ceil(number)));
}

/* Those by which a command can tell what a deletion would meet. A default is left out. */
static bool add_options(fl_json *claim, const fl_finalizer *finalizer)
{
    enum { MOST_SELECTED = 20 }; /* all of an engine's claims must fit one annotation */

    return (!finalizer->namespaces || fl_json_count(finalizer->namespaces) > MOST_SELECTED ||
            fl_json_add(claim, "selectsIn", fl_json_copy(finalizer->namespaces))) &&
           add_number(claim, "softDelete", finalizer->soft_delete) &&
           add_number(claim, "delay", finalizer->delay) &&
           add_number(claim, "brakeMax", (double)finalizer->brake.max) &&
           add_number(claim, "brakeSeconds", finalizer->brake.per) &&
           (!finalizer->approval || fl_json_add(claim, "approval", fl_json_new_bool(true))) &&
           (finalizer->retain || fl_json_add(claim, "cleansRetained", fl_json_new_bool(true))) &&
           (finalizer->on_deselect != FL_DESELECT_RELEASE ||
            fl_json_add(claim, "releasesDeselected", fl_json_new_bool(true))) &&
           (finalizer->copies == FL_COPIES_HOLD ||
            fl_json_set_string(claim, "copies",
                               finalizer->copies == FL_COPIES_SKIP ? "skip" : "fresh"));
}

fl_json *fl_claim_new(const fl_finalizer *finalizer, const fl_json *namespaces, int64_t since_ms)
{
    fl_json *claim = fl_json_new_object();
    const bool ok = fl_json_add(claim, "resources", fl_json_copy(finalizer->resources)) &&
                    (!finalizer->protects ||
                     fl_json_add(claim, "protects", fl_json_copy(finalizer->protects))) &&
                    add_options(claim, finalizer) &&
                    (!fl_json_first(namespaces) ||
                     fl_json_add(claim, "namespaces", fl_json_copy(namespaces))) &&
                    fl_json_add(claim, "sinceMs", fl_json_new_int(since_ms));

    return fl_json_keep_if(claim, ok);
}

static bool check_claims(fl_json *claims)
{
    fl_json_each (claim, claims)
        if (!fl_json_is(claim, FL_JSON_OBJECT))
            fl_json_free(fl_json_detach(claims, claim));
        else if (!fl_record_check_fields(claim, CLAIM))
            return false;
    return true;
}

bool fl_engine_record_store(fl_json *lease, fl_json *record)
{
    fl_json *metadata = fl_json_get(lease, "metadata");
    fl_json *annotations = fl_json_ensure(metadata, "annotations", FL_JSON_OBJECT);
    fl_json *labels = fl_json_ensure(metadata, "labels", FL_JSON_OBJECT);

    return fl_record_store(annotations, FL_ENGINE_RECORD, record) &&
           fl_json_set_string(labels, FL_ENGINE_RECORD, "true");
}

fl_json *fl_engine_record_read(const fl_json *lease)
{
    const fl_json *annotations = fl_meta_get(lease, FL_META_annotations);
    fl_json *record = read_shard_record(fl_json_get_string(annotations, FL_ENGINE_RECORD), ENGINE);

    return fl_json_keep_if(record, check_claims(fl_json_get(record, "claims")) &&
                                       check_claims(fl_json_get(record, "ownerless")));
}
