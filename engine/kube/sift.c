#include "kube/sift.h"

#include "base/sketch.h"
#include "kube/wire.h"
#include "object/meta.h"

enum {
    NAME = 1,
    NAMESPACE = 3,
    UID = 5,
    DELETION_TIMESTAMP = 9,
    LABELS = 11,
    ANNOTATIONS = 12,
    FINALIZERS = 14
};

/* An item is dropped by giving it the tag of a field that a list does not have. */
enum { ITEM_TAG = 2 << 3 | 2, UNKNOWN_TAG = 15 << 3 | 2 };

static const char *text_of(fl_sketch *sketch, const fl_wire *field)
{
    return field->is_bytes ? fl_sketch_text(sketch, field->bytes.at, field->bytes.size) : NULL;
}

static bool add_text(fl_sketch *sketch, fl_json *parent, const char *key, const fl_wire *field)
{
    return fl_sketch_string(sketch, parent, key, text_of(sketch, field));
}

static bool add_field(fl_sketch *sketch, fl_json *metadata, const fl_wire *field)
{
    fl_error ignored;
    fl_wire pair[2];

    switch (field->number) {
    case NAME:
        return field->bytes.size && add_text(sketch, metadata, "name", field);
    case NAMESPACE:
        return !field->integer || add_text(sketch, metadata, "namespace", field);
    case UID:
        return field->bytes.size && add_text(sketch, metadata, "uid", field);
    case LABELS:
        return fl_wire_pair(field->bytes, pair, &ignored) &&
               add_text(sketch, fl_sketch_ensure(sketch, metadata, "labels", FL_JSON_OBJECT),
                        text_of(sketch, &pair[0]), &pair[1]);
    case ANNOTATIONS:
        return fl_wire_pair(field->bytes, pair, &ignored) &&
               ((!fl_slice_starts(pair[0].bytes, FL_ID_PREFIX) &&
                 !fl_slice_starts(pair[0].bytes, FL_SELECTION_PREFIX)) ||
                add_text(sketch, fl_sketch_ensure(sketch, metadata, "annotations", FL_JSON_OBJECT),
                         text_of(sketch, &pair[0]), &pair[1]));
    case FINALIZERS:
        return add_text(sketch, fl_sketch_ensure(sketch, metadata, "finalizers", FL_JSON_ARRAY),
                        NULL, field);
    default:
        return field->number != DELETION_TIMESTAMP;
    }
}

/* NULL unless it is a live object that the sketch can show. */
static const fl_json *sketch_item(fl_sketch *sketch, fl_slice item, const fl_kind *kind)
{
    fl_wire pair[2], field;
    fl_error ignored;

    sketch->used = 0;
    fl_json *object = fl_sketch_root(sketch);
    fl_json *metadata = fl_sketch_ensure(sketch, object, "metadata", FL_JSON_OBJECT);
    bool ok = fl_wire_pair(item, pair, &ignored) &&
              fl_sketch_string(sketch, object, "apiVersion", kind->api_version) &&
              fl_sketch_string(sketch, object, "kind", kind->kind);

    while (ok && pair[0].bytes.size)
        ok = fl_wire_take(&pair[0].bytes, &field, &ignored) && add_field(sketch, metadata, &field);
    return ok && fl_json_get(metadata, "uid") ? object : NULL;
}

void fl_sift(fl_buf *list, const fl_kind *kind, fl_sieve sieve)
{
    fl_wire envelope[2], item;
    fl_sketch sketch;
    fl_error ignored;

    if (!fl_wire_envelope((fl_slice){list->data, list->size}, envelope, &ignored))
        return;
    for (fl_slice rest = envelope[1].bytes; rest.size;) {
        char *tag = list->data + (rest.at - list->data);

        if (!fl_wire_take(&rest, &item, &ignored))
            return;
        const fl_json *object = *tag == ITEM_TAG ? sketch_item(&sketch, item.bytes, kind) : NULL;
        if (object && !sieve.keeps(sieve.context, object))
            *tag = UNKNOWN_TAG;
    }
}
