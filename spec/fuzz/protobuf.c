/* Kubernetes' protobuf, as an object and as a watch event. */
#include "kube/protobuf.h"
#include "fuzz/fuzz.h"
#include "kube/sift.h"
#include "object/meta.h"

static bool decide_alike(const fl_json *a, const fl_json *b)
{
    static const fl_field deciding[] = {FL_META_uid, FL_META_deletion_timestamp, FL_META_labels,
                                        FL_META_finalizers};

    for (size_t i = 0; i < FL_COUNT(deciding); i++)
        if (!fl_json_equal(fl_meta_get(a, deciding[i]), fl_meta_get(b, deciding[i])))
            return false;
    return true;
}

static void check(fl_json *(*decode)(const char *, size_t, fl_detail, fl_error *),
                  const char *bytes, size_t size)
{
    fl_buf longer = {0};
    fl_error err;
    fl_json *value = decode(bytes, size, FL_FULL, &err),
            *brief = decode(bytes, size, FL_BRIEF_IF_LIVE, &err);

    REQUIRE(!value || (brief && decide_alike(value, brief)));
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

static bool collect(void *shown, const fl_json *object)
{
    REQUIRE(fl_json_append(shown, fl_json_copy(object)));
    return false;
}

/* A sieve is shown what the decoder would read, and a list loses no other item. */
static void check_sifting(const char *bytes, size_t size)
{
    fl_buf list = {0};
    fl_error err;
    fl_json *shown = fl_json_new_array();

    fl_sifter sifter = {.kind = &(fl_kind){.api_version = "v1", .kind = "Pod"},
                        .sieve = {.keeps = collect, .context = shown}};
    for (size_t at = 0, piece = 1 + size % 50; at < size; at += piece) {
        fl_buf_add(&list, bytes + at, size - at < piece ? size - at : piece);
        fl_sift(&sifter, &list);
    }
    fl_json *before = fl_protobuf_object(bytes, size, FL_BRIEF_IF_LIVE, &err),
            *after = fl_protobuf_object(fl_buf_text(&list), list.size, FL_BRIEF_IF_LIVE, &err);
    const fl_json *items = fl_json_get(before, "items");
    if (fl_json_first(items)) {
        REQUIRE(fl_json_count(items) ==
                fl_json_count(shown) + fl_json_count(fl_json_get(after, "items")));
        fl_json_each (sketch, shown) {
            const fl_json *item = fl_json_first(items);

            while (item && !fl_json_is(item, FL_JSON_NULL) && !decide_alike(item, sketch))
                item = fl_json_next(item);
            REQUIRE(item);
        }
    }
    fl_json_free(before);
    fl_json_free(after);
    fl_json_free(shown);
    fl_buf_free(&list);
}

void fuzz_protobuf(const char *bytes, size_t size)
{
    check(fl_protobuf_object, bytes, size);
    check(fl_protobuf_event, bytes, size);
    check_sifting(bytes, size);
}
