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

enum { ITEM = 2 };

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

static bool find_content(fl_sifter *s, const fl_buf *list)
{
    fl_slice size;

    if (!fl_wire_envelope_head((fl_slice){list->data, list->size}, &size, &s->size))
        return false;
    s->size_at = (size_t)(size.at - list->data);
    s->start = s->done = s->size_at + size.size;
    return true;
}

/* In as many bytes as it had, so that nothing else moves. */
static void write_size(const fl_sifter *s, fl_buf *list)
{
    uint64_t rest = s->size;

    for (size_t at = s->size_at; at < s->start; at++, rest >>= 7)
        list->data[at] = (char)((rest & 0x7F) | (at + 1 < s->start ? 0x80 : 0));
}

void fl_sift(fl_sifter *sifter, fl_buf *list)
{
    fl_sketch sketch;
    fl_error ignored;
    fl_wire field;

    if (!sifter->start && !find_content(sifter, list))
        return;
    const size_t arrived = list->size - sifter->start;
    const size_t end = sifter->start + (arrived < sifter->size ? arrived : (size_t)sifter->size);
    fl_slice rest = {list->data + sifter->done, end - sifter->done};

    for (const char *at = rest.at; rest.size && fl_wire_take(&rest, &field, &ignored);
         at = rest.at) {
        const bool is_item = field.number == ITEM && field.is_bytes;
        const fl_json *object = is_item ? sketch_item(&sketch, field.bytes, sifter->kind) : NULL;

        if (object && !sifter->sieve.keeps(sifter->sieve.context, object))
            continue;
        memmove(list->data + sifter->done, at, (size_t)(rest.at - at));
        sifter->done += (size_t)(rest.at - at);
        sifter->kept += is_item;
    }
    const size_t dropped = (size_t)(rest.at - list->data) - sifter->done;
    list->size -= dropped;
    memmove(list->data + sifter->done, rest.at, list->size - sifter->done + 1); /* with the NUL */
    sifter->size -= dropped;
    write_size(sifter, list);
}
