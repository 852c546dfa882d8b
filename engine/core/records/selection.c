#include "core/records/selection.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "core/records/fields.h"
#include "object/meta.h"

static const char *const STATES[] = {"", "selected", "deselected", "begun", "released"};

/* The text after the field's name, or "". */
static const char *after(const char *text, const char *field)
{
    const char *at = strstr(text, field);

    return at ? at + strlen(field) : "";
}

static int64_t number(const char *text, const char *field)
{
    const int64_t value = strtoll(after(text, field), NULL, 10);

    return value > 0 && value <= (int64_t)FL_SELECTION_MASK ? value : 0;
}

static fl_selection_state state_in(const char *text)
{
    const char *name = after(text, "\"state\":\"");

    for (fl_selection_state state = FL_SELECTION_SELECTED; state < FL_COUNT(STATES); state++)
        if (fl_text_starts(name, STATES[state]) && name[strlen(STATES[state])] == '"')
            return state;
    return FL_SELECTION_NONE;
}

fl_selection fl_selection_read(const fl_json *object, const fl_json *names)
{
    const fl_json *annotation = fl_annotation_find(object, FL_SELECTION_PREFIX, names);

    if (!annotation)
        return (fl_selection){0};
    const char *text = fl_json_string(annotation);
    const int64_t version = number(text, "\"v\":");
    const fl_selection record = {state_in(text), number(text, "\"selection\":"),
                                 number(text, "\"round\":"), number(text, "\"atMs\":"),
                                 number(text, "\"resumeAfterMs\":")};
    const bool is_due =
        record.state == FL_SELECTION_DESELECTED || record.state == FL_SELECTION_BEGUN;

    if (version > FL_RECORD_VERSION)
        return (fl_selection){.state = FL_SELECTION_LATER};
    return version && *after(text, "\"uid\":\"") && (!is_due || (record.round && record.at_ms))
               ? record
               : (fl_selection){0};
}

static bool add_number(fl_json *record, const char *field, int64_t value)
{
    return !value || fl_json_add(record, field, fl_json_new_int(value));
}

bool fl_selection_write(fl_json *patch, const fl_json *object, const char *key, fl_selection record)
{
    char name[FL_ANNOTATION_NAME_SIZE];
    fl_json *annotations = fl_json_ensure(fl_json_ensure(patch, "metadata", FL_JSON_OBJECT),
                                          "annotations", FL_JSON_OBJECT);
    fl_json *stored = fl_record_new();
    const bool ok = annotations && fl_annotation_name(name, FL_SELECTION_PREFIX, key) &&
                    fl_json_set_string(stored, "uid", fl_meta_string(object, FL_META_uid)) &&
                    fl_json_set_string(stored, "state", STATES[record.state]) &&
                    add_number(stored, "selection", record.hash) &&
                    add_number(stored, "round", record.round) &&
                    add_number(stored, "atMs", record.at_ms) &&
                    add_number(stored, "resumeAfterMs", record.resume_after_ms);

    stored = fl_json_keep_if(stored, ok);
    return stored && fl_record_store(annotations, name, stored);
}

bool fl_selection_is_on(const fl_json *object)
{
    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (fl_text_starts(fl_json_key(annotation), FL_SELECTION_PREFIX))
            return true;
    return false;
}
