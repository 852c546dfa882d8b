#include "base/json.h"
#include "object/patch.h"
#include "test.h"

static fl_json *parse(const char *text)
{
    fl_error err;
    fl_json *value = fl_json_parse(text, strlen(text), &err);

    assert_non_null(value);
    return value;
}

static void values_survive_exactly(void **state)
{
    static const char *const texts[] = {"9007199254740993",      "-9223372036854775808",
                                        "1000000000000000",      "0.30000000000000004",
                                        "[[],{},null,\"\"]",     "{\"a\\u0000b\":\"c\\u0000d\"}",
                                        "{\"a\":1,\"A\":\"é😀\"}"};

    (void)state;
    for (size_t i = 0; i < FL_COUNT(texts); i++) {
        fl_json *value = parse(texts[i]);

        assert_owned(fl_json_print(value), texts[i]);
        fl_json_free(value);
    }
}

static void what_cjson_lets_pass_is_refused(void **state)
{
    static const char *const texts[] = {"{} x",     "\"\xFF\"", "\"\xC0\x80\"", "01", "1.",
                                        "\"a\nb\"", ""};
    fl_error err;

    (void)state;
    for (size_t i = 0; i < FL_COUNT(texts); i++) {
        assert_null(fl_json_parse(texts[i], strlen(texts[i]), &err));
        assert_contains(err.message, "line 1");
    }
}

/* A short key lies inside its node, and a long one does not. */
static void a_member_takes_a_key_of_any_length(void **state)
{
    static const char *const keys[] = {"a", "twenty-three-characters", "twenty-four-characters-x",
                                       "example.com/a-key-that-is-far-longer", ""};
    fl_json *object = parse("{\"first\":\"text\"}");

    (void)state;
    for (size_t i = 0; i < FL_COUNT(keys); i++) {
        fl_json *member = fl_json_detach(object, fl_json_first(object));

        assert_true(fl_json_add(object, keys[i], member));
        assert_true(fl_json_add(object, fl_json_key(member), fl_json_detach(object, member)));
        assert_string_equal(fl_json_get_string(object, keys[i]), "text");
        assert_true(fl_json_set(object, fl_json_key(member), fl_json_copy(member)));
        assert_int_equal(fl_json_count(object), 1);
        assert_string_equal(fl_json_get_string(object, keys[i]), "text");
    }
    fl_json_free(object);
}

static void assert_rebased(const char *before, const char *after, const char *fresh,
                           const char *wanted)
{
    fl_json *values[] = {parse(before), parse(after), parse(fresh), NULL};

    values[3] = fl_patch_rebase(values[0], values[1], values[2]);
    assert_owned(fl_json_print(values[3]), wanted);
    for (size_t i = 0; i < FL_COUNT(values); i++)
        fl_json_free(values[i]);
}

static void a_patch_holds_only_our_changes(void **state)
{
    (void)state;
    assert_rebased("{\"a\":1,\"b\":1}", "{\"a\":2,\"b\":1}", "{\"a\":1,\"b\":9}", "{\"a\":2}");
    assert_rebased("{\"a\":1}", "{}", "{\"a\":1,\"b\":9}", "{\"a\":null}");
    assert_rebased("{\"a\":1}", "{\"a\":2}", "{\"a\":2}", "{}");
}

static void conditions_merge_by_type(void **state)
{
    (void)state;
    assert_rebased("{\"conditions\":[]}", "{\"conditions\":[{\"type\":\"Ours\"}]}",
                   "{\"conditions\":[{\"type\":\"Theirs\"}]}",
                   "{\"conditions\":[{\"type\":\"Theirs\"},{\"type\":\"Ours\"}]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(values_survive_exactly),
                                       cmocka_unit_test(what_cjson_lets_pass_is_refused),
                                       cmocka_unit_test(a_member_takes_a_key_of_any_length),
                                       cmocka_unit_test(a_patch_holds_only_our_changes),
                                       cmocka_unit_test(conditions_merge_by_type)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
