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

fl_json *fl_mark_read(const fl_json *object, const char *prefix, const fl_json *names)
{
    fl_json *latest = NULL;

    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations)) {
        if (!is_among(annotation, prefix, names))
            continue;
        const char *text = fl_json_string(annotation);
        fl_json *mark = fl_json_parse(text, strlen(text), &(fl_error){0});
        const bool counts =
            fl_json_get_int(mark, "v") == 1 &&
            fl_json_get_int(mark, "atMs") > fl_json_get_int(latest, "atMs") &&
            strcmp(fl_json_get_string(mark, "uid"), fl_meta_string(object, FL_META_uid)) == 0;

        fl_json_free(counts ? latest : mark);
        latest = counts ? mark : latest;
    }
    return latest;
}

char *fl_mark_write(const fl_json *object, int64_t at, const char *by)
{
    fl_json *mark = fl_json_new_object();
    const bool ok = fl_json_add(mark, "v", fl_json_new_int(1)) &&
                    fl_json_set_string(mark, "uid", fl_meta_string(object, FL_META_uid)) &&
                    fl_json_add(mark, "atMs", fl_json_new_int(at)) &&
                    fl_json_set_string(mark, "by", by);
    char *text = ok ? fl_json_print(mark) : NULL;

    fl_json_free(mark);
    return text;
}

bool fl_annotation_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                             const fl_json *heirs)
{
    return is_among(annotation, FL_HELD_PREFIX, names) ||
           is_among(annotation, FL_RETRY_PREFIX, names) ||
           is_among(annotation, FL_APPROVED_PREFIX, names) ||
           is_among(annotation, FL_RETIRED_PREFIX, names) ||
           fl_journal_goes_with(annotation, object, names, heirs);
}
