/* The tables here map field numbers to JSON keys. No message type holds itself, so the tables
 * bound the recursion. */
#include "kube/protobuf.h"

#include <string.h>

#include "base/text.h"
#include "base/timestamp.h"
#include "kube/wire.h"
#include "object/meta.h"

typedef enum {
    TEXT,     /* left out when empty */
    ANY_TEXT, /* kept when empty */
    INT,      /* left out when 0 */
    ANY_INT,
    FLAG,
    TIME,
    RAW_JSON, /* a message whose field 1 is JSON text */
    ENTRY,    /* of a map of strings */
    ID_ENTRY, /* the same, left out unless it is an object's id */
    MESSAGE,
    ENVELOPED /* a message whose field 1 is an envelope */
} shape;

typedef struct field {
    uint32_t number; /* 0 ends a table */
    const char *key;
    shape shape;
    bool repeated;
    const struct field *fields;
} field;

#define ONE(number, key, shape)                                                                    \
    {                                                                                              \
        number, key, shape, false, NULL                                                            \
    }

static const field OWNER[] = {ONE(1, "kind", ANY_TEXT),
                              ONE(3, "name", ANY_TEXT),
                              ONE(4, "uid", ANY_TEXT),
                              ONE(5, "apiVersion", ANY_TEXT),
                              ONE(6, "controller", FLAG),
                              ONE(7, "blockOwnerDeletion", FLAG),
                              {0}};
static const field MANAGED[] = {ONE(1, "manager", TEXT),     ONE(2, "operation", TEXT),
                                ONE(3, "apiVersion", TEXT),  ONE(4, "time", TIME),
                                ONE(6, "fieldsType", TEXT),  ONE(7, "fieldsV1", RAW_JSON),
                                ONE(8, "subresource", TEXT), {0}};
static const field OBJECT_META[] = {ONE(1, "name", TEXT),
                                    ONE(2, "generateName", TEXT),
                                    ONE(3, "namespace", TEXT),
                                    ONE(4, "selfLink", TEXT),
                                    ONE(5, "uid", TEXT),
                                    ONE(6, "resourceVersion", TEXT),
                                    ONE(7, "generation", INT),
                                    ONE(8, "creationTimestamp", TIME),
                                    ONE(9, "deletionTimestamp", TIME),
                                    ONE(10, "deletionGracePeriodSeconds", ANY_INT),
                                    ONE(11, "labels", ENTRY),
                                    ONE(12, "annotations", ENTRY),
                                    {13, "ownerReferences", MESSAGE, true, OWNER},
                                    {14, "finalizers", ANY_TEXT, true, NULL},
                                    {17, "managedFields", MESSAGE, true, MANAGED},
                                    {0}};
static const field BRIEF_META[] = {ONE(1, "name", TEXT),
                                   ONE(3, "namespace", TEXT),
                                   ONE(5, "uid", TEXT),
                                   ONE(6, "resourceVersion", TEXT),
                                   ONE(9, "deletionTimestamp", TIME),
                                   ONE(11, "labels", ENTRY),
                                   ONE(12, "annotations", ID_ENTRY),
                                   {14, "finalizers", ANY_TEXT, true, NULL},
                                   {0}};
enum { DELETION_TIMESTAMP = 9 };
static const field OBJECT[] = {{1, "metadata", MESSAGE, false, OBJECT_META}, {0}};
static const field LIST_META[] = {ONE(1, "selfLink", TEXT),
                                  ONE(2, "resourceVersion", TEXT),
                                  ONE(3, "continue", TEXT),
                                  ONE(4, "remainingItemCount", ANY_INT),
                                  {0}};
static const field LIST[] = {
    {1, "metadata", MESSAGE, false, LIST_META}, {2, "items", MESSAGE, true, OBJECT}, {0}};
static const field CAUSE[] = {
    ONE(1, "reason", TEXT), ONE(2, "message", TEXT), ONE(3, "field", TEXT), {0}};
static const field DETAILS[] = {ONE(1, "name", TEXT),
                                ONE(2, "group", TEXT),
                                ONE(3, "kind", TEXT),
                                {4, "causes", MESSAGE, true, CAUSE},
                                ONE(5, "retryAfterSeconds", INT),
                                ONE(6, "uid", TEXT),
                                {0}};
static const field STATUS[] = {ONE(2, "status", TEXT), ONE(3, "message", TEXT),
                               ONE(4, "reason", TEXT), {5, "details", MESSAGE, false, DETAILS},
                               ONE(6, "code", INT),    {0}};
static const field TYPE_META[] = {ONE(1, "apiVersion", TEXT), ONE(2, "kind", TEXT), {0}};
static const field EVENT[] = {ONE(1, "type", TEXT), ONE(2, "object", ENVELOPED), {0}};

/* As in the server's JSON, each byte that is not UTF-8 becomes U+FFFD. */
static void pack_text(fl_buf *out, fl_slice text)
{
    const char *end = text.at + text.size, *start = text.at;

    for (size_t length; text.at < end; text.at += length ? length : 1) {
        if ((length = fl_utf8_length(text.at, end)))
            continue;
        fl_json_pack(out, start, (size_t)(text.at - start));
        fl_buf_puts(out, "\xEF\xBF\xBD");
        start = text.at + 1;
    }
    fl_json_pack(out, start, (size_t)(end - start));
}

static fl_json *new_text(fl_slice text)
{
    fl_auto_buf packed = {0};

    if (fl_utf8_valid(text.at, text.size))
        return fl_json_new_text(text.at, text.size);
    pack_text(&packed, text);
    return packed.failed ? NULL : fl_json_new_string(packed.data);
}

static bool add_entry(fl_json *object, const field *f, fl_slice message, fl_error *err)
{
    fl_auto_buf key = {0};
    fl_wire pair[2];

    if (!fl_wire_pair(message, pair, err))
        return false;
    if (f->shape == ID_ENTRY && !fl_slice_starts(pair[0].bytes, FL_ID_PREFIX) &&
        !fl_slice_starts(pair[0].bytes, FL_SELECTION_PREFIX))
        return true;
    pack_text(&key, pair[0].bytes);
    return (!key.failed && fl_json_set(fl_json_ensure(object, f->key, FL_JSON_OBJECT), key.data,
                                       new_text(pair[1].bytes))) ||
           fl_no_memory(err);
}

static fl_json *decode(fl_slice message, const field *fields, fl_detail detail, fl_error *err);

/* What is malformed is left for the full reading to report. */
static bool is_brief(fl_slice metadata, fl_detail detail)
{
    fl_error ignored;
    fl_wire next;

    if (detail == FL_FULL || detail == FL_BRIEF)
        return detail == FL_BRIEF;
    while (metadata.size) {
        if (!fl_wire_take(&metadata, &next, &ignored))
            return false;
        if (next.number == DELETION_TIMESTAMP)
            return detail == FL_BRIEF_IF_DELETING;
    }
    return detail == FL_BRIEF_IF_LIVE;
}

static fl_json *decode_nested(const field *f, fl_slice message, fl_detail detail, fl_error *err)
{
    char time[FL_TIMESTAMP_SIZE];
    fl_wire pair[2];

    if (f->shape == MESSAGE)
        return decode(
            message, f->fields == OBJECT_META && is_brief(message, detail) ? BRIEF_META : f->fields,
            detail, err);
    if (!fl_wire_pair(message, pair, err))
        return NULL;
    if (f->shape == RAW_JSON)
        return fl_json_parse_reply(pair[0].bytes.at, pair[0].bytes.size, NULL, err);
    if (f->shape == ENVELOPED)
        return fl_protobuf_object(pair[0].bytes.at, pair[0].bytes.size, detail, err);
    if (!fl_timestamp_format(time, (int64_t)pair[0].integer)) {
        fl_wire_malformed(err);
        return NULL;
    }
    return fl_json_made(fl_json_new_string(time), err);
}

static bool add_field(fl_json *object, const field *f, const fl_wire *w, fl_detail detail,
                      fl_error *err)
{
    const bool is_number = f->shape == INT || f->shape == ANY_INT || f->shape == FLAG;
    fl_json *value;

    if (is_number == w->is_bytes)
        return fl_wire_malformed(err);
    if (!w->integer &&
        (f->shape == TEXT || f->shape == INT || f->shape == TIME || f->shape == RAW_JSON))
        return true;
    if (f->shape == ENTRY || f->shape == ID_ENTRY)
        return add_entry(object, f, w->bytes, err);
    if (is_number)
        value =
            f->shape == FLAG ? fl_json_new_bool(w->integer) : fl_json_new_int((int64_t)w->integer);
    else if (f->shape == TEXT || f->shape == ANY_TEXT)
        value = new_text(w->bytes);
    else if (!(value = decode_nested(f, w->bytes, detail, err)) &&
             (f->fields != OBJECT || err->status == FINLUA_ERR_MEMORY))
        return false;
    else if (!value)
        value = fl_json_new_null(); /* one bad item need not spoil its list */
    return (f->repeated ? fl_json_append(fl_json_ensure(object, f->key, FL_JSON_ARRAY), value)
                        : fl_json_set(object, f->key, value)) ||
           fl_no_memory(err);
}

static bool decode_into(fl_json *object, fl_slice message, const field *fields, fl_detail detail,
                        fl_error *err)
{
    fl_wire next;

    while (message.size) {
        const field *f = fields;

        if (!fl_wire_take(&message, &next, err))
            return false;
        while (f->number && f->number != next.number)
            f++;
        if (f->number && !add_field(object, f, &next, detail, err))
            return false;
    }
    return true;
}

static fl_json *decode(fl_slice message, const field *fields, fl_detail detail, fl_error *err)
{
    fl_json *object = fl_json_new_object();

    return fl_json_keep_if(object, object ? decode_into(object, message, fields, detail, err)
                                          : fl_no_memory(err));
}

fl_json *fl_protobuf_object(const char *bytes, size_t size, fl_detail detail, fl_error *err)
{
    fl_wire pair[2];

    if (!fl_wire_envelope((fl_slice){bytes, size}, pair, err))
        return NULL;
    fl_json *object = decode(pair[0].bytes, TYPE_META, detail, err);
    if (!object)
        return NULL;

    /* A whole built-in object too starts with its metadata, and so does a list of them. */
    const char *kind = fl_json_get_string(object, "kind");
    const field *fields = strcmp(kind, "Status") == 0  ? STATUS
                          : fl_text_ends(kind, "List") ? LIST
                                                       : OBJECT;
    return fl_json_keep_if(object, decode_into(object, pair[1].bytes, fields, detail, err));
}

fl_json *fl_protobuf_event(const char *bytes, size_t size, fl_detail detail, fl_error *err)
{
    static const char deleted[] = "\x0A\x07"
                                  "DELETED";

    if (detail == FL_BRIEF_IF_LIVE && size >= strlen(deleted) &&
        memcmp(bytes, deleted, strlen(deleted)) == 0)
        detail = FL_BRIEF_IF_DELETING;
    return decode((fl_slice){bytes, size}, EVENT, detail, err);
}
