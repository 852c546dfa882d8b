/* The records on an object that a key holds. */
#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "core/records.h"
#include "core/records/fields.h"
#include "core/records/journal.h"
#include "core/registry.h"
#include "object/meta.h"

/* The key in the annotation's name, or "" if the name has another prefix. */
static const char *key_of(const fl_json *annotation, const char *prefix)
{
    const char *name = fl_json_key(annotation);

    return fl_text_starts(name, prefix) ? name + strlen(prefix) : "";
}

static bool is_among(const fl_json *annotation, const char *prefix, const fl_json *names)
{
    return fl_json_has_string(names, key_of(annotation, prefix));
}

/* Whether the record was copied from another object. A record of 0.2 may name no UID. This searches
 * the text, so that it cannot run out of memory. */
static bool is_copied(const fl_json *annotation, const fl_json *object)
{
    static const char field[] = "\"uid\":\"";
    const char *uid = fl_meta_string(object, FL_META_uid);
    const char *at = strstr(fl_json_string(annotation), field);

    if (!at || uid[strspn(uid, FL_ALNUM "-_.:/")]) /* JSON may spell such a UID otherwise */
        return false;
    for (; at; at = strstr(at, field)) {
        at += strlen(field);
        if (fl_text_starts(at, uid) && at[strlen(uid)] == '"')
            return false;
    }
    return true;
}

const fl_json *fl_annotation_find(const fl_json *object, const char *prefix, const fl_json *names)
{
    fl_json_each (name, names)
        fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
            if (strcmp(key_of(annotation, prefix), fl_json_string(name)) == 0 &&
                !is_copied(annotation, object))
                return annotation;
    return NULL;
}

fl_json *fl_annotations_new(const char *prefix, const fl_json *names, fl_json *record,
                            fl_error *err)
{
    char annotation[FL_ANNOTATION_NAME_SIZE];

    fl_json_each (name, names) {
        if (!fl_annotation_name(annotation, prefix, fl_json_string(name)))
            continue;
        fl_json *map = fl_json_new_object();
        return fl_json_keep_if(map, fl_record_store(map, annotation, record) || fl_no_memory(err));
    }
    fl_error_set(
        err, FINLUA_ERR_INPUT,
        "this needs a key of the form DOMAIN/NAME, with a domain of at most %zu characters",
        253 - strlen(prefix));
    fl_json_free(record);
    return NULL;
}

bool fl_annotation_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                             const fl_json *heirs)
{
    return is_among(annotation, FL_HELD_PREFIX, names) ||
           is_among(annotation, FL_RETRY_PREFIX, names) ||
           is_among(annotation, FL_APPROVED_PREFIX, names) ||
           is_among(annotation, FL_RETIRED_PREFIX, names) ||
           is_among(annotation, FL_RESTORING_PREFIX, names) ||
           is_among(annotation, FL_SELECTION_PREFIX, names) ||
           fl_journal_goes_with(annotation, object, names, heirs);
}

bool fl_is_record_of_deletion(const char *name)
{
    static const char *const prefixes[] = {
        FL_HELD_PREFIX,    FL_JOURNAL_PREFIX, FL_RETRY_PREFIX,     FL_APPROVED_PREFIX,
        FL_CLEANED_PREFIX, FL_RETIRED_PREFIX, FL_RESTORING_PREFIX, FL_SELECTION_PREFIX};

    for (size_t i = 0; i < FL_COUNT(prefixes); i++)
        if (fl_text_starts(name, prefixes[i]))
            return true;
    return strcmp(name, FL_BEGUN_ANNOTATION) == 0;
}

/* A wrong "no" would hide lost data, so this searches the text, which cannot run out of memory. */
bool fl_has_begun(const fl_json *object, const fl_json *names)
{
    const char *held = fl_json_string(fl_annotation_find(object, FL_HELD_PREFIX, names));

    return fl_json_get(fl_meta_get(object, FL_META_annotations), FL_BEGUN_ANNOTATION) ||
           fl_annotation_find(object, FL_JOURNAL_PREFIX, names) || strstr(held, "\"begun\":true") ||
           (strstr(held, "\"attempts\":") && !strstr(held, "\"attempts\":0"));
}

/* Why a key is held */

static const fl_record_field HELD[] = {{"outcome", FL_RECORD_TEXT, FL_LEFT_OUT},
                                       {"cause", FL_RECORD_TEXT, FL_LEFT_OUT},
                                       {"hold", FL_RECORD_TEXT, FL_LEFT_OUT},
                                       {"message", FL_RECORD_TEXT, FL_LEFT_OUT},
                                       {"attempts", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                       {"at", FL_RECORD_TIME, FL_LEFT_OUT},
                                       {"next", FL_RECORD_TIME, FL_LEFT_OUT},
                                       {"aliases", FL_RECORD_TEXTS, FL_LEFT_OUT},
                                       {0}};

static const char *cause_name(fl_cause cause)
{
    switch (cause) {
    case FL_CAUSE_SAVE:
        return "save";
    case FL_CAUSE_STORE:
        return "store";
    case FL_CAUSE_JOURNAL:
        return "journal";
    case FL_CAUSE_MEMORY:
    case FL_CAUSE_MEMORY_LIMIT:
    case FL_CAUSE_CROWDED:
        return "memory";
    case FL_CAUSE_AFTER:
        return "after";
    case FL_CAUSE_TURN:
        return "turn";
    case FL_CAUSE_NEEDED:
        return "needed";
    default:
        return "script";
    }
}

fl_json *fl_held_new(const fl_held *held, const fl_json *object, const fl_json *names)
{
    fl_json *record = fl_record_new();
    bool ok = fl_json_set_string(record, "uid", fl_meta_string(object, FL_META_uid)) &&
              fl_json_set_string(record, "outcome", fl_outcome_name(held->outcome)) &&
              fl_json_add(record, "attempts", fl_json_new_int(held->attempts)) &&
              fl_json_set_string(record, "message", held->message) &&
              fl_record_set_time(record, "at", held->at);

    if (held->delay >= 0)
        ok = ok && fl_record_set_time(record, "next", held->at + held->delay + 0.5);
    if (*held->hold)
        ok = ok && fl_json_set_string(record, "hold", held->hold);
    else
        ok = ok && fl_json_set_string(record, "cause", cause_name(held->cause));
    if (held->is_orphaned || held->is_plain)
        ok = ok && fl_json_add(record, "orphaned", fl_json_new_bool(held->is_orphaned));
    if (!held->attempts && fl_has_begun(object, names)) /* before this engine started */
        ok = ok && fl_json_add(record, "begun", fl_json_new_bool(true));
    if (held->tripped_at_ms)
        ok = ok && fl_json_add(record, "trippedAtMs", fl_json_new_int(held->tripped_at_ms));
    for (const fl_json *alias = fl_json_next(fl_json_first(names)); alias && ok;
         alias = fl_json_next(alias))
        ok = fl_json_append(fl_json_ensure(record, "aliases", FL_JSON_ARRAY), fl_json_copy(alias));
    return fl_json_keep_if(record, ok);
}

fl_json *fl_held_read(const fl_json *object, const fl_json *names)
{
    const fl_json *annotation = fl_annotation_find(object, FL_HELD_PREFIX, names);

    return annotation ? fl_record_parse(fl_json_string(annotation), HELD, &(fl_error){0}) : NULL;
}

fl_json *fl_held_keys(const fl_json *object)
{
    fl_json *keys = fl_json_new_array();
    bool ok = true;

    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (strchr(key_of(annotation, FL_HELD_PREFIX), '/') && !is_copied(annotation, object))
            ok = ok && fl_json_append(keys, fl_json_new_string(key_of(annotation, FL_HELD_PREFIX)));
    return fl_json_keep_if(keys, ok);
}

/* A wrong "no" would destroy data, so this searches the text, which cannot run out of memory.
 * Inside a JSON string the quotes would be escaped, so no message can look like the field. */
bool fl_was_orphaned(const fl_json *object)
{
    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (*key_of(annotation, FL_HELD_PREFIX) && !is_copied(annotation, object) &&
            strstr(fl_json_string(annotation), "\"orphaned\":true"))
            return true;
    return fl_meta_has_finalizer(object, "orphan");
}

/* This too searches the text. */
bool fl_held_is_paused(const fl_json *object, const fl_json *names)
{
    const fl_json *annotation = fl_annotation_find(object, FL_HELD_PREFIX, names);

    return annotation && strstr(fl_json_string(annotation), "\"hold\":\"pause\"");
}

bool fl_held_is_past_pause(const fl_json *object, const fl_json *names)
{
    const char *text = fl_json_string(fl_annotation_find(object, FL_HELD_PREFIX, names));

    return strstr(text, "\"hold\":\"") && !strstr(text, "\"hold\":\"pause\"") &&
           !strstr(text, "\"hold\":\"unread\"");
}

bool fl_held_is_plain(const fl_json *object, const fl_json *names)
{
    fl_auto_json *held = fl_held_read(object, names);
    const fl_json *orphaned = fl_json_get(held, "orphaned");

    return fl_json_is(orphaned, FL_JSON_BOOL) && !fl_json_is_true(orphaned);
}

/* This too searches the text. A time that no clock could show is no trip. */
int64_t fl_held_tripped_at(const fl_json *object, const fl_json *names)
{
    static const char field[] = "\"trippedAtMs\":";
    const char *at =
        strstr(fl_json_string(fl_annotation_find(object, FL_HELD_PREFIX, names)), field);
    const int64_t time = at ? strtoll(at + strlen(field), NULL, 10) : 0;

    return time < INT64_C(1) << 48 ? time : 0;
}

/* A key's names */

static bool add_name(fl_json *names, const char *name)
{
    return fl_json_has_string(names, name) || fl_json_append(names, fl_json_new_string(name));
}

/* Adds the names that one record has in `field`, and the key that it is stored under, if the first
 * of `names` is one of those. */
static bool add_names_from(fl_json *names, const fl_json *annotation, const char *prefix,
                           const char *field)
{
    const char *wanted = fl_json_string(fl_json_first(names)), *key = key_of(annotation, prefix);
    const fl_record_field format[] = {{field, FL_RECORD_TEXTS, FL_LEFT_OUT}, {0}};
    bool ok = true;

    if (!strchr(key, '/'))
        return true;
    fl_json *record = fl_record_parse(fl_json_string(annotation), format, &(fl_error){0});
    if (strcmp(key, wanted) == 0 || fl_json_has_string(fl_json_get(record, field), wanted)) {
        ok = add_name(names, key);
        fl_json_each (name, fl_json_get(record, field))
            ok = ok && add_name(names, fl_json_string(name));
    }
    fl_json_free(record);
    return ok;
}

fl_json *fl_recorded_names(const fl_json *object, const char *name)
{
    fl_json *names = fl_json_new_array();
    bool ok = add_name(names, name);

    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        ok = ok && add_names_from(names, annotation, FL_HELD_PREFIX, "aliases") &&
             add_names_from(names, annotation, FL_JOURNAL_PREFIX, "names");
    return fl_json_keep_if(names, ok);
}

/* Marks */

static const fl_record_field MARK[] = {{"atMs", FL_RECORD_INTEGER, FL_LEFT_OUT},
                                       {"by", FL_RECORD_TEXT, FL_LEFT_OUT},
                                       {"reason", FL_RECORD_TEXT, FL_LEFT_OUT},
                                       {0}};

fl_json *fl_mark_new(const fl_json *object, int64_t at_ms, const char *by, const char *reason)
{
    fl_json *mark = fl_record_new();
    const bool ok = fl_json_set_string(mark, "uid", fl_meta_string(object, FL_META_uid)) &&
                    fl_json_add(mark, "atMs", fl_json_new_int(at_ms)) &&
                    fl_json_set_string(mark, "by", by) &&
                    fl_json_set_string(mark, "reason", reason);

    return fl_json_keep_if(mark, ok);
}

fl_json *fl_mark_read(const fl_json *object, const char *prefix, const fl_json *names)
{
    fl_json *latest = NULL;

    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations)) {
        if (!is_among(annotation, prefix, names))
            continue;
        fl_json *mark = fl_record_parse(fl_json_string(annotation), MARK, &(fl_error){0});
        const bool counts = fl_json_get_int(mark, "v") == FL_RECORD_VERSION &&
                            fl_json_get_int(mark, "atMs") > fl_json_get_int(latest, "atMs") &&
                            fl_record_belongs_to(mark, object);

        fl_json_free(counts ? latest : mark);
        latest = counts ? mark : latest;
    }
    return latest;
}

/* Requests to retry */

/* The object's version makes each request differ from the last. */
fl_json *fl_retry_request_new(const fl_json *object, double now)
{
    const char *version = fl_meta_string(object, FL_META_resource_version);
    fl_json *request = fl_record_new();

    return fl_json_keep_if(
        request, fl_record_set_time(request, "at", now) &&
                     fl_json_set_string(request, "uid", fl_meta_string(object, FL_META_uid)) &&
                     fl_json_set_string(request, "version", version));
}

uint32_t fl_retry_requests_hash(const fl_json *object, const fl_json *names)
{
    uint32_t hash = 0;

    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (is_among(annotation, FL_RETRY_PREFIX, names) && !is_copied(annotation, object))
            hash += (uint32_t)fl_hash(fl_json_string(annotation));
    return hash;
}
