#include "core/annotations.h"

#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "core/journal.h"
#include "object/meta.h"

static bool is_among(const fl_json *annotation, const char *prefix, const fl_json *names)
{
    const char *name = fl_json_key(annotation);

    return fl_text_starts(name, prefix) && fl_json_has_string(names, name + strlen(prefix));
}

const fl_json *fl_annotation_find(const fl_json *object, const char *prefix, const fl_json *names)
{
    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (is_among(annotation, prefix, names))
            return annotation;
    return NULL;
}

uint32_t fl_annotations_hash(const fl_json *object, const char *prefix, const fl_json *names)
{
    uint32_t hash = 0;

    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (is_among(annotation, prefix, names))
            hash += (uint32_t)fl_hash(fl_json_string(annotation));
    return hash;
}

bool fl_was_orphaned(const fl_json *object, const fl_json *names)
{
    const char *held = fl_json_string(fl_annotation_find(object, FL_HELD_PREFIX, names));

    /* Inside a JSON string the quotes would be escaped, so no message can look like this. */
    return fl_meta_has_finalizer(object, "orphan") || strstr(held, "\"orphaned\":true");
}

bool fl_annotation_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                             const fl_json *heirs)
{
    return is_among(annotation, FL_HELD_PREFIX, names) ||
           is_among(annotation, FL_RETRY_PREFIX, names) ||
           fl_journal_goes_with(annotation, object, names, heirs);
}
