/* Under the commands: core/records.h. Whatever they read or write of a stored format goes through
 * here. */
#include "base/text.h"
#include "cli/natives.h"
#include "core/pauses.h"
#include "core/records/guard.h"
#include "core/records/journal.h"
#include "core/records/selection.h"
#include "core/rivals.h"
#include "object/meta.h"

static fl_json *or_null(fl_json *record)
{
    return record ? record : fl_json_new_null();
}

static const fl_json *annotations_of(const fl_json *object)
{
    return fl_meta_get(object, FL_META_annotations);
}

/* On an object */

/* recorded_names(obj, name) -> that name, and the other names of its key */
static fl_json *recorded_names(fl_json_call *call)
{
    return fl_recorded_names(call->arguments[0], fl_json_string(call->arguments[1]));
}

/* In milliseconds; 0 unless a live object has the key, and its record says that it is due. */
static int64_t deselected_at(const fl_json *object, const fl_json *names)
{
    return !fl_meta_is_deleting(object) && fl_meta_has_any_finalizer(object, names)
               ? fl_selection_read(object, names).at_ms
               : 0;
}

/* deselected_at(obj, names) -> when the key's engine first saw that, in seconds; or nil */
static fl_json *deselected_since(fl_json_call *call)
{
    const int64_t at_ms = deselected_at(call->arguments[0], call->arguments[1]);

    return at_ms ? fl_json_new_int(at_ms / 1000) : fl_json_new_null();
}

/* holding(obj, known names) -> all the key's names, if it holds the deleted or deselected object;
 * or nil. Where a host holds objects with a finalizer of its own, only the key's annotation shows
 * that. */
static fl_json *holding(fl_json_call *call)
{
    const fl_json *object = call->arguments[0], *known = call->arguments[1];

    fl_json_each (name, known) {
        fl_json *names = fl_recorded_names(object, fl_json_string(name));

        if (!names ||
            (fl_meta_is_deleting(object) ? fl_meta_has_any_finalizer(object, names) ||
                                               fl_annotation_find(object, FL_HELD_PREFIX, names)
                                         : deselected_at(object, names) > 0))
            return names;
        fl_json_free(names);
    }
    return fl_json_new_null();
}

/* held_keys(obj) -> the keys that say on it why they are held */
static fl_json *held_keys(fl_json_call *call)
{
    return fl_held_keys(call->arguments[0]);
}

/* journal(obj, names) -> the journal; what is wrong with it, as text; or nil if there is none */
static fl_json *journal(fl_json_call *call)
{
    const fl_json *object = call->arguments[0], *names = call->arguments[1];
    char annotation[FL_ANNOTATION_NAME_SIZE];

    if (!fl_journal_may_exist(object, names))
        return fl_json_new_null();
    fl_json *found = fl_journal_read(object, names, annotation, &call->error);
    return found ? found : fl_json_new_string(call->error.message);
}

/* forget(obj, names, steps) -> { annotations to write, steps that the journal had } */
static fl_json *forget(fl_json_call *call)
{
    char name[FL_ANNOTATION_NAME_SIZE];
    fl_json *steps = fl_journal_read(call->arguments[0], call->arguments[1], name, &call->error);
    fl_json *result = fl_json_new_object();
    fl_json *had = fl_json_ensure(result, "steps", FL_JSON_ARRAY);
    fl_json *annotations = fl_json_ensure(result, "annotations", FL_JSON_OBJECT);
    bool ok = steps && had && annotations;

    fl_json_each (step, call->arguments[2])
        if (ok && fl_journal_find(steps, fl_json_string(step)))
            ok = fl_journal_forget(steps, fl_json_string(step)) &&
                 fl_json_append(had, fl_json_copy(step));
    return fl_json_keep_if(result, fl_record_store(annotations, name, steps) && ok);
}

/* retry_request(obj, names, now) -> the annotations to write */
static fl_json *retry_request(fl_json_call *call)
{
    double now = 0;

    fl_json_to_double(call->arguments[2], &now);
    return fl_annotations_new(FL_RETRY_PREFIX, call->arguments[1],
                              fl_retry_request_new(call->arguments[0], now), &call->error);
}

/* serves(configmap) -> the keys that its scripts have, or nil */
static fl_json *serves(fl_json_call *call)
{
    return or_null(fl_serves_read(call->arguments[0]));
}

/* settings(set, secrets) -> the entry of a ConfigMap's data that holds its scripts' settings */
static fl_json *settings(fl_json_call *call)
{
    fl_json *data = fl_json_new_object();
    fl_json *record =
        fl_settings_new(fl_json_copy(call->arguments[0]), fl_json_copy(call->arguments[1]));

    return fl_json_keep_if(data, fl_record_store(data, FL_SETTINGS_ENTRY, record));
}

/* On a Lease */

/* is_live(lease, now) -> whether its engine runs */
static fl_json *is_live(fl_json_call *call)
{
    double now = 0;

    fl_json_to_double(call->arguments[1], &now);
    return fl_json_new_bool(fl_lease_liveness(call->arguments[0], now) == FL_ENGINE_LIVES);
}

/* engine_record(lease) -> what its engine says of itself, or nil */
static fl_json *engine_record(fl_json_call *call)
{
    return or_null(fl_engine_record_read(call->arguments[0]));
}

/* confirmations(lease) -> each by the name of its annotation */
static fl_json *confirmations(fl_json_call *call)
{
    fl_json *found = fl_json_new_object();

    fl_json_each (annotation, annotations_of(call->arguments[0]))
        if (fl_text_starts(fl_json_key(annotation), FL_CONFIRMATION_PREFIX))
            fl_json_add(found, fl_json_key(annotation),
                        fl_confirmation_read(fl_json_string(annotation)));
    return found;
}

/* pauses(lease, names) -> a list of its pauses and resumes; with names, only that key's latest */
static fl_json *pauses(fl_json_call *call)
{
    const fl_json *names = call->arguments[1];
    fl_json *found = fl_json_new_array();
    fl_pauses all = {0};
    bool ok = fl_pauses_merge(&all, annotations_of(call->arguments[0]));
    const fl_json *latest = fl_pause_of(&all, names).record;

    fl_json_each (record, all.records)
        if (fl_json_is_nil(names) || record == latest)
            ok = ok && fl_json_append(found, fl_json_copy(record));
    fl_pauses_free(&all);
    return fl_json_keep_if(found, ok);
}

/* change_pause(lease, names, { paused, by, reason, asked, now }) -> the annotations to write. A
 * resume is written under each name that has a record. */
static fl_json *change_pause(fl_json_call *call)
{
    const fl_json *names = call->arguments[1], *fields = call->arguments[2];
    const char *asked = fl_json_get_string(fields, "asked");
    fl_pause_change change = {.is_on = fl_json_is_true(fl_json_get(fields, "paused")),
                              .by = fl_json_get_string(fields, "by"),
                              .reason = fl_json_get_string(fields, "reason"),
                              .asked = *asked ? asked : NULL};
    fl_json *wanted = fl_json_new_object();
    fl_pauses all = {0};
    bool ok = fl_pauses_merge(&all, annotations_of(call->arguments[0]));
    const fl_pause last = fl_pause_of(&all, names);
    char annotation[FL_PAUSE_NAME_SIZE];

    fl_json_to_double(fl_json_get(fields, "now"), &change.now);
    fl_json_each (name, names) {
        const char *key = fl_json_string(name);

        fl_pause_annotation(annotation, FL_PAUSE_PREFIX, key);
        if (name == fl_json_first(names) || (!change.is_on && fl_json_get(all.records, annotation)))
            ok = ok && fl_record_store(wanted, annotation,
                                       fl_pause_record_new(key, change, last.at, last.resumed_at));
    }
    fl_pauses_free(&all);
    return fl_json_keep_if(wanted, ok);
}

/* stops(keys, { namespaces, untilMs, doneMs }) -> the annotations to write */
static fl_json *stops(fl_json_call *call)
{
    const fl_json *namespaces = fl_json_get(call->arguments[1], "namespaces");
    const int64_t until_ms = fl_json_get_int(call->arguments[1], "untilMs");
    const int64_t done_ms = fl_json_get_int(call->arguments[1], "doneMs");
    fl_json *wanted = fl_json_new_object();
    char annotation[FL_PAUSE_NAME_SIZE];
    bool ok = true;

    fl_json_each (key, call->arguments[0])
        ok = ok && fl_stop_annotation(annotation, fl_json_string(key), namespaces) &&
             fl_record_store(wanted, annotation,
                             fl_stop_new(fl_json_string(key), namespaces, until_ms, done_ms));
    return fl_json_keep_if(wanted, ok);
}

/* On the guard's parameter */

/* guard_lapse(secret, { key, resources, namespaces }) -> the annotations to write */
static fl_json *guard_lapse(fl_json_call *call)
{
    const fl_json *lapse = call->arguments[1];

    return fl_guard_lapse(call->arguments[0], fl_json_get_string(lapse, "key"),
                          fl_json_get(lapse, "resources"), fl_json_get(lapse, "namespaces"));
}

const fl_native record_natives[] = {{"recorded_names", .on_json = recorded_names},
                                    {"holding", .on_json = holding},
                                    {"deselected_at", .on_json = deselected_since},
                                    {"held_keys", .on_json = held_keys},
                                    {"journal", .on_json = journal},
                                    {"forget", .on_json = forget},
                                    {"retry_request", .on_json = retry_request},
                                    {"serves", .on_json = serves},
                                    {"settings", .on_json = settings},
                                    {"copy_label", .text = FL_COPY_LABEL},
                                    {"is_live", .on_json = is_live},
                                    {"engine_record", .on_json = engine_record},
                                    {"confirmations", .on_json = confirmations},
                                    {"pauses", .on_json = pauses},
                                    {"change_pause", .on_json = change_pause},
                                    {"stops", .on_json = stops},
                                    {"guard_lapse", .on_json = guard_lapse},
                                    {"guard_prefix", .text = FL_GUARD_NAME_PREFIX},
                                    {"guard_resource", .text = FL_GUARD_RESOURCE},
                                    {"guard_selector", .text = FL_GUARD_SELECTOR},
                                    {"guard_version", .text = FL_GUARD_VERSION},
                                    {"engine_label", .text = FL_ENGINE_RECORD},
                                    {0}};
