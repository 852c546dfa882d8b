#include "kube/protobuf.h"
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
    fl_json *object = fl_protobuf_object(MESSAGE, sizeof MESSAGE - 1, &err);

    (void)state;
    assert_owned(fl_json_print(fl_json_get(object, "metadata")),
                 "{\"name\":\"n\",\"labels\":{\"k\":\"v\"},\"finalizers\":[\"a/bc\"]}");
    fl_json_free(object);
}

static void a_cut_message_never_reads_as_an_object(void **state)
{
    fl_error err;

    (void)state;
    for (size_t size = 1; size < sizeof MESSAGE - 1; size++) {
        char *exact = memcpy(malloc(size), MESSAGE, size);
        fl_json *object = fl_protobuf_object(exact, size, &err);

        assert_null(fl_json_first(fl_json_get(object, "metadata")));
        fl_json_free(object);
        free(exact);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metadata_decodes_and_unknown_fields_are_skipped),
        cmocka_unit_test(a_cut_message_never_reads_as_an_object)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
