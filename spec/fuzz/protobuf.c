/* Kubernetes' protobuf, as an object and as a watch event. */
#include "kube/protobuf.h"
#include "fuzz/fuzz.h"
#include "object/meta.h"

static void check(fl_json *(*decode)(const char *, size_t, fl_detail, fl_error *),
                  const char *bytes, size_t size)
{
    fl_buf longer = {0};
    fl_error err;
    fl_json *value = decode(bytes, size, FL_FULL, &err),
            *brief = decode(bytes, size, FL_BRIEF_IF_LIVE, &err);

    /* A brief reading decides as the full one does. */
    static const fl_field deciding[] = {FL_META_uid, FL_META_deletion_timestamp, FL_META_labels,
                                        FL_META_finalizers};
    REQUIRE(brief || !value);
    for (size_t i = 0; value && i < FL_COUNT(deciding); i++)
        REQUIRE(fl_json_equal(fl_meta_get(value, deciding[i]), fl_meta_get(brief, deciding[i])));
    fl_json_free(brief);
    if (!value) {
        REQUIRE(err.status != FINLUA_OK && err.status != FINLUA_ERR_MEMORY);
        return;
    }
    fuzz_check_json_text(value);

    /* A field that a later server adds changes nothing. */
    fl_buf_add(&longer, bytes, size);
    fl_buf_puts(&longer, "\xA2\x06\x03new");
    fl_json *same = decode(longer.data, longer.size, FL_FULL, &err);
    REQUIRE(fl_json_equal(value, same));
    fl_json_free(value);
    fl_json_free(same);
    fl_buf_free(&longer);
}

void fuzz_protobuf(const char *bytes, size_t size)
{
    check(fl_protobuf_object, bytes, size);
    check(fl_protobuf_event, bytes, size);
}
