#include "kube/protobuf.h"
#include "kube/sift.h"
#include "test.h"

/* Its metadata has a name, a label, a finalizer, and field 20, which Kubernetes does not have. */
static const char MESSAGE[] = "k8s\0"
                              "\x0A\x27"
                              "\x0A\x0E"
                              "meta.k8s.io/v1"
                              "\x12\x15"
                              "PartialObjectMetadata"
                              "\x12\x16"
                              "\x0A\x14"
                              "\x0A\x01"
                              "n"
                              "\x5A\x06\x0A\x01"
                              "k"
                              "\x12\x01"
                              "v"
                              "\x72\x04"
                              "a/bc"
                              "\xA0\x01\x05";

static void metadata_decodes_and_unknown_fields_are_skipped(void **state)
{
    fl_error err;
    fl_json *object = fl_protobuf_object(MESSAGE, sizeof MESSAGE - 1, FL_FULL, &err);

    (void)state;
    assert_owned(fl_json_print(fl_json_get(object, "metadata")),
                 "{\"name\":\"n\",\"labels\":{\"k\":\"v\"},\"finalizers\":[\"a/bc\"]}");
    fl_json_free(object);
}

#define ANNOTATED(size, inner, more)                                                               \
    "k8s\0\x12" size "\x0A" inner "\x0A\x01n\x62\x06\x0A\x01k\x12\x01v" more

static void a_brief_reading_keeps_all_of_an_object_that_is_being_deleted(void **state)
{
    static const char live[] = ANNOTATED("\x0D", "\x0B", ""),
                      doomed[] = ANNOTATED("\x11", "\x0F", "\x4A\x02\x08\x01");
    fl_error err;
    fl_json *a = fl_protobuf_object(live, sizeof live - 1, FL_BRIEF_IF_LIVE, &err);
    fl_json *b = fl_protobuf_object(doomed, sizeof doomed - 1, FL_BRIEF_IF_LIVE, &err);

    (void)state;
    assert_owned(fl_json_print(a), "{\"metadata\":{\"name\":\"n\"}}");
    assert_owned(fl_json_print(b), "{\"metadata\":{\"name\":\"n\",\"annotations\":{\"k\":\"v\"},"
                                   "\"deletionTimestamp\":\"1970-01-01T00:00:01Z\"}}");
    fl_json_free(a);
    fl_json_free(b);
}

static void a_bad_item_spoils_no_other(void **state)
{
    static const char list[] =
        "k8s\0\x0A\x06\x12\x04List\x12\x0B\x12\x02\x0A\x7F\x12\x05\x0A\x03\x0A\x01n";
    fl_error err;
    fl_json *object = fl_protobuf_object(list, sizeof list - 1, FL_FULL, &err);

    (void)state;
    assert_owned(fl_json_print(fl_json_get(object, "items")),
                 "[null,{\"metadata\":{\"name\":\"n\"}}]");
    fl_json_free(object);
}

static void a_cut_message_never_reads_as_an_object(void **state)
{
    fl_error err;

    (void)state;
    for (size_t size = 1; size < sizeof MESSAGE - 1; size++) {
        char *exact = memcpy(malloc(size), MESSAGE, size);
        fl_json *object = fl_protobuf_object(exact, size, FL_FULL, &err);

        assert_null(fl_json_first(fl_json_get(object, "metadata")));
        fl_json_free(object);
        free(exact);
    }
}

static bool lacks_keys(void *context, const fl_json *object)
{
    (void)context;
    return !fl_json_get(fl_json_get(object, "metadata"), "finalizers");
}

/* An item with a UID of one letter. */
#define ITEM(size, inner, uid, more) "\x12" size "\x0A" inner "\x2A\x01" uid more
#define KEY "\x72\x01k"

static void a_sieve_drops_only_the_plain_live_objects_that_it_refuses(void **state)
{
    static const char bytes[] = "k8s\0\x0A\x06\x12\x04List\x12\x3E" /* 62 bytes of items */
        ITEM("\x08", "\x06", "s", KEY)                              /* settled */
        ITEM("\x05", "\x03", "u", "")                               /* without a key */
        ITEM("\x0C", "\x0A", "d", KEY "\x4A\x02\x08\x01")           /* being deleted */
        ITEM("\x0D", "\x0B", "o", KEY "\x72\x03\xE2\x82\xAC")       /* not ASCII */
        ITEM("\x0E", "\x0C", "l", KEY "\x5A\x04\x0A\x00\x12\x00");  /* settled, with a label */
    const fl_kind kind = {.api_version = "v1", .kind = "Pod"};
    fl_error err;

    (void)state;
    for (size_t piece = 1; piece < sizeof bytes; piece++) {
        fl_sifter sifter = {.kind = &kind, .sieve = {.keeps = lacks_keys}};
        fl_auto_buf list = {0}, uids = {0};

        for (size_t at = 0, left; (left = sizeof bytes - 1 - at) < sizeof bytes && left;
             at += piece) {
            assert_null(
                fl_protobuf_object(fl_buf_text(&list), at > 12 ? list.size : 0, FL_FULL, &err));
            fl_buf_add(&list, bytes + at, left < piece ? left : piece);
            fl_sift(&sifter, &list);
        }
        fl_auto_json *object = fl_protobuf_object(list.data, list.size, FL_FULL, &err);
        fl_json_each (item, fl_json_get(object, "items"))
            fl_buf_puts(&uids, fl_json_string(fl_json_get(fl_json_get(item, "metadata"), "uid")));
        assert_string_equal(fl_buf_text(&uids), "udo");
        assert_int_equal(sifter.kept, 3);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metadata_decodes_and_unknown_fields_are_skipped),
        cmocka_unit_test(a_brief_reading_keeps_all_of_an_object_that_is_being_deleted),
        cmocka_unit_test(a_sieve_drops_only_the_plain_live_objects_that_it_refuses),
        cmocka_unit_test(a_bad_item_spoils_no_other),
        cmocka_unit_test(a_cut_message_never_reads_as_an_object)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
