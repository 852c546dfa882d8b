#include "core/pauses.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"

enum { FORMAT = 1 };

static bool is_on(const fl_json *record)
{
    return fl_json_is_true(fl_json_get(record, "paused"));
}

static int64_t time_of(const fl_json *record)
{
    return fl_json_get_int(record, "atMs");
}

void fl_pause_annotation(char name[FL_PAUSE_NAME_SIZE], const char *prefix, const char *text)
{
    snprintf(name, FL_PAUSE_NAME_SIZE, "%s%016" PRIx64, prefix, fl_hash(text));
}

fl_pause fl_pause_of(const fl_pauses *pauses, const fl_json *names)
{
    fl_pause pause = {.reading = pauses->reading};
    char name[FL_PAUSE_NAME_SIZE];

    fl_json_each (key, fl_json_first(pauses->records) ? names : NULL) {
        fl_pause_annotation(name, FL_PAUSE_PREFIX, fl_json_string(key));
        const fl_json *record = fl_json_get(pauses->records, name);
        const int64_t resumed_at =
            is_on(record) ? fl_json_get_int(record, "resumedAtMs") : time_of(record);

        if (resumed_at > pause.resumed_at)
            pause.resumed_at = resumed_at;
        if (time_of(record) > pause.at || (time_of(record) == pause.at && is_on(record))) {
            pause.is_on = is_on(record);
            pause.at = time_of(record);
            pause.record = record;
        }
    }
    return pause;
}

static bool make_maps(fl_pauses *pauses)
{
    return (pauses->records || (pauses->records = fl_json_new_object())) &&
           (pauses->unsaved || (pauses->unsaved = fl_json_new_object()));
}

static bool note_unsaved(fl_pauses *pauses, const char *name)
{
    return fl_json_set(pauses->unsaved, name, fl_json_new_null());
}

static fl_json *new_record(bool paused, int64_t at, const char *reason)
{
    fl_json *record = fl_json_new_object();

    return fl_json_keep_if(record, fl_json_add(record, "v", fl_json_new_int(FORMAT)) &&
                                       fl_json_add(record, "paused", fl_json_new_bool(paused)) &&
                                       fl_json_add(record, "atMs", fl_json_new_int(at)) &&
                                       fl_json_set_string(record, "reason", reason));
}

bool fl_pauses_set(fl_pauses *pauses, const fl_json *names, fl_pause_change change)
{
    const fl_pause last = fl_pause_of(pauses, names);
    const char *key = fl_json_string(fl_json_first(names));
    const int64_t now = llround(change.now * 1000);
    fl_json *record = new_record(change.is_on, now > last.at ? now : last.at + 1, change.reason);
    char name[FL_PAUSE_NAME_SIZE];

    fl_pause_annotation(name, FL_PAUSE_PREFIX, key);
    const bool ok = fl_json_set_string(record, "key", key) &&
                    fl_json_set_string(record, "by", change.by) &&
                    fl_json_add(record, "brake", fl_json_new_bool(change.is_brake)) &&
                    fl_json_add(record, "resumedAtMs", fl_json_new_int(last.resumed_at)) &&
                    make_maps(pauses) && note_unsaved(pauses, name);
    return fl_json_set(pauses->records, name, fl_json_keep_if(record, ok));
}

/* What cannot be understood may be a pause, so it counts as one that is older than any resume to
 * come. */
static fl_json *read_record(const char *text, const fl_json *known)
{
    fl_error err;
    fl_json *record = fl_json_parse(text, strlen(text), &err);

    if (!record && err.status == FINLUA_ERR_MEMORY)
        return NULL;
    if (fl_json_get_int(record, "v") == FORMAT && time_of(record) > 0 &&
        time_of(record) < INT64_MAX / 2 && fl_json_is(fl_json_get(record, "paused"), FL_JSON_BOOL))
        return record;
    fl_json_free(record);
    return new_record(true, known ? time_of(known) : 1, "its record cannot be read");
}

static bool replaces(const fl_json *stored, const fl_json *known, bool is_unsaved)
{
    if (!is_on(known) && !is_unsaved)
        return true;

    /* Another shard's brake has tripped first. A second pause would void the approvals since. */
    if (is_unsaved && fl_json_is_true(fl_json_get(known, "brake")) && is_on(stored) &&
        time_of(stored) > fl_json_get_int(known, "resumedAtMs"))
        return true;
    return time_of(stored) > time_of(known) ||
           (time_of(stored) == time_of(known) && (is_on(stored) || !is_on(known)));
}

static bool merge_one(fl_pauses *pauses, const char *name, const char *text)
{
    const fl_json *known = fl_json_get(pauses->records, name);
    fl_json *stored = make_maps(pauses) ? read_record(text, known) : NULL;

    if (stored && !replaces(stored, known, fl_json_get(pauses->unsaved, name))) {
        fl_json_free(stored);
        return note_unsaved(pauses, name);
    }
    if (!fl_json_set(pauses->records, name, stored))
        return false;
    fl_json_remove(pauses->unsaved, name);
    return true;
}

bool fl_pauses_merge(fl_pauses *pauses, const fl_json *annotations)
{
    bool ok = true;

    fl_json_each (known, pauses->records)
        if (is_on(known) && !fl_json_get(annotations, fl_json_key(known)))
            ok = note_unsaved(pauses, fl_json_key(known)) && ok;
    fl_json_each (annotation, annotations)
        if (fl_text_starts(fl_json_key(annotation), FL_PAUSE_PREFIX))
            ok = merge_one(pauses, fl_json_key(annotation), fl_json_string(annotation)) && ok;
    return ok;
}

bool fl_pauses_take_later(fl_pauses *pauses, const fl_json *annotations)
{
    bool ok = true;

    fl_json_each (annotation, annotations) {
        const char *name = fl_json_key(annotation), *text = fl_json_string(annotation);
        const fl_json *known = fl_json_get(pauses->records, name);
        fl_json *stored = fl_text_starts(name, FL_PAUSE_PREFIX) ? read_record(text, known) : NULL;

        if (time_of(stored) > time_of(known))
            ok = merge_one(pauses, name, text) && ok;
        fl_json_free(stored);
    }
    return ok;
}

void fl_pauses_free(fl_pauses *pauses)
{
    fl_json_free(pauses->records);
    fl_json_free(pauses->unsaved);
    *pauses = (fl_pauses){0};
}
