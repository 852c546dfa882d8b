#include "test.h"

#define DELETING "deletionTimestamp: '2026-01-01T00:00:00Z'"

#define ROUND_TRIP(field, value)                                                                   \
    assert_ok(finlua_object_set_##field(object, value, NULL));                                     \
    assert_string_equal(finlua_object_get_##field(object), value)

#define JSON_ROUND_TRIP(field, empty, value)                                                       \
    assert_owned(finlua_object_get_##field(object), empty);                                        \
    assert_ok(finlua_object_set_##field(object, value, NULL));                                     \
    assert_owned(finlua_object_get_##field(object), value)

static void every_accessor_reads_what_was_set(void **state)
{
    finlua_object *object = object_from("{}");
    int64_t number = 0;

    (void)state;
    assert_string_equal(finlua_object_get_name(object), "");
    assert_null(finlua_object_get_deletion_timestamp(object));
    assert_false(finlua_object_get_deletion_grace_period_seconds(object, &number));
    JSON_ROUND_TRIP(labels, "{}", "{\"a\":\"b\"}");
    JSON_ROUND_TRIP(annotations, "{}", "{\"c\":\"\\u0000\"}");
    JSON_ROUND_TRIP(finalizers, "[]", "[\"a.io/k\"]");
    JSON_ROUND_TRIP(owner_references, "[]",
                    "[{\"apiVersion\":\"v1\",\"kind\":\"Pod\",\"name\":\"p\",\"uid\":\"u\"}]");
    JSON_ROUND_TRIP(managed_fields, "[]", "[{\"manager\":\"m\"}]");
    ROUND_TRIP(api_version, "apps/v1");
    ROUND_TRIP(kind, "Deployment");
    ROUND_TRIP(namespace, "ns");
    ROUND_TRIP(name, "web");
    ROUND_TRIP(generate_name, "web-");
    ROUND_TRIP(uid, "u");
    ROUND_TRIP(resource_version, "07");
    ROUND_TRIP(self_link, "/l");
    ROUND_TRIP(continue, "token");
    ROUND_TRIP(creation_timestamp, "2026-01-01T00:00:00Z");
    ROUND_TRIP(deletion_timestamp, "2026-01-02T00:00:00Z");
    assert_ok(finlua_object_set_generation(object, INT64_MAX, NULL));
    assert_ok(finlua_object_set_deletion_grace_period_seconds(object, &(int64_t){0}, NULL));

    finlua_object *copy = finlua_object_deep_copy(object);
    assert_true(finlua_object_is_owned_by(copy, object));
    finlua_object_free(object);
    assert_true(finlua_object_get_generation(copy) == INT64_MAX);
    assert_true(finlua_object_get_deletion_grace_period_seconds(copy, &number));
    assert_string_equal(finlua_object_get_gvk(copy).group, "apps");
    assert_string_equal(finlua_object_get_label(copy, "a"), "b");
    finlua_object_free(copy);
}

static void a_refused_value_changes_nothing(void **state)
{
    finlua_object *object = object_from("metadata: { labels: { a: b }, " DELETING " }"), *none;
    finlua_error error;

    (void)state;
    assert_int_equal(finlua_object_set_labels(object, "{\"a\":1}", &error), FINLUA_ERR_INPUT);
    assert_int_equal(finlua_object_set_name(object, "\xFF", &error), FINLUA_ERR_INPUT);
    assert_int_equal(finlua_object_add_finalizer(object, "a.io/k", NULL, &error), FINLUA_ERR_INPUT);
    assert_int_equal(finlua_object_set_name(NULL, "a", &error), FINLUA_ERR_MISUSE);
    assert_int_equal(finlua_object_parse("[1]", 3, &none, &error), FINLUA_ERR_INPUT);
    assert_owned(finlua_object_get_labels(object), "{\"a\":\"b\"}");
    assert_false(finlua_object_has_finalizer(object, "a.io/k"));
    finlua_object_free(object);
}

static finlua_outcome end_as(void *outcome, finlua_object *object, finlua_verdict *verdict)
{
    if (*(finlua_outcome *)outcome == FINLUA_FAILED)
        finlua_object_set_member(object, "status", "{\"failed\":true}", NULL);
    verdict->wait = 7;
    strcpy(verdict->message, "why");
    return *(finlua_outcome *)outcome;
}

static void the_registry_adds_keys_and_releases_only_successes(void **state)
{
    finlua_outcome outcomes[] = {FINLUA_FAILED, FINLUA_RELEASED, FINLUA_WAITING, FINLUA_ADDED};
    const char *const keys[] = {"a.io/a", "a.io/b", "a.io/c", "a.io/d"};
    finlua_object *object = object_from("metadata: { finalizers: [f.io/f] }");
    finlua_registry *registry;
    finlua_result *result;
    finlua_error error;

    (void)state;
    assert_ok(finlua_registry_new(&registry, NULL));
    for (size_t i = 0; i < 4; i++)
        assert_ok(finlua_registry_register(registry, keys[i], end_as, &outcomes[i], NULL));
    assert_int_equal(finlua_registry_register(registry, keys[0], end_as, NULL, &error),
                     FINLUA_ERR_INPUT);
    assert_string_equal(error.message, "finalizer for key \"a.io/a\" already registered");
    assert_ok(finlua_registry_finalize(registry, object, NULL, NULL));
    assert_ok(finlua_object_set_deletion_timestamp(object, "2026-01-01T00:00:00Z", NULL));

    assert_int_equal(finlua_registry_finalize(registry, object, &result, &error),
                     FINLUA_ERR_SCRIPT);
    assert_contains(error.message, "finalizer \"a.io/a\" failed: why");
    assert_owned(finlua_object_get_finalizers(object),
                 "[\"f.io/f\",\"a.io/a\",\"a.io/c\",\"a.io/d\"]");
    assert_true(finlua_result_updated(result) && finlua_result_status_updated(result));
    assert_float_equal(finlua_result_retry_after(result), 7, 0);
    assert_int_equal(finlua_result_outcome(result, "a.io/d"), FINLUA_FAILED);
    finlua_result_free(result);
    finlua_registry_free(registry);
    finlua_object_free(object);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_accessor_reads_what_was_set),
        cmocka_unit_test(a_refused_value_changes_nothing),
        cmocka_unit_test(the_registry_adds_keys_and_releases_only_successes)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
