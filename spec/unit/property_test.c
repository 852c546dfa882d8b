/* Round trips on random values. FINLUA_SEED=N replays one seed. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/timestamp.h"
#include "fuzz/fuzz.h"
#include "test.h"

enum { SEEDS = 300 };

static uint64_t seed, chance;

void fuzz_fail(const char *file, int line, const char *claim)
{
    fail_msg("%s:%d: with FINLUA_SEED=%" PRIu64 " this does not hold: %s", file, line, seed, claim);
    abort();
}

static uint64_t any_bits(void)
{
    chance = chance * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = (chance ^ chance >> 32) * 0x9E3779B97F4A7C15U;
    return mixed ^ mixed >> 32;
}

static size_t below(size_t bound)
{
    return (size_t)(any_bits() % bound);
}

#define ONE_OF(list) (list)[below(FL_COUNT(list))]

static void any_text(fl_buf *text)
{
    static const char *const pieces[] = {"a",           "b",
                                         "~",           "/",
                                         "\"",          "'",
                                         "\\",          "\n",
                                         "\r",          "\t",
                                         " ",           ": ",
                                         " #",          "- ",
                                         "---",         "<<",
                                         "no",          "null",
                                         "1",           "0x1F",
                                         ".5",          "é😀",
                                         "\x1B",        FL_PACKED_NUL,
                                         "\xC2\x85",    "\xE2\x80\xA8",
                                         "\xEF\xBB\xBF"};

    fl_buf_puts(text, "");
    for (size_t left = below(5); left; left--)
        fl_buf_puts(text, ONE_OF(pieces));
}

static fl_json *any_scalar(void)
{
    const uint64_t bits = any_bits();
    fl_buf text = {0};
    double real;

    memcpy(&real, &bits, sizeof real);
    switch (below(6)) {
    case 0:
        return bits % 3 ? fl_json_new_bool(bits % 2) : fl_json_new_null();
    case 1:
        return fl_json_new_int((int64_t)bits / ((int64_t)1 << below(63)));
    case 2:
        return fl_json_new_double(isfinite(real) ? real : 0.5);
    default:
        any_text(&text);
        fl_json *value = fl_json_new_string(text.data);
        fl_buf_free(&text);
        return value;
    }
}

static fl_json *any_value(int depth);

/* Adds, removes and changes members. Some maps grow large enough to get a hash table. */
static fl_json *stir(fl_json *map, int depth)
{
    fl_json_each (member, map) {
        if (fl_json_is(member, FL_JSON_OBJECT) && below(4))
            stir(member, depth - 1);
        else if (!below(4))
            fl_json_free(fl_json_detach(map, member));
        else if (!below(4))
            fl_json_set(map, fl_json_key(member), any_value(depth - 1));
    }
    for (size_t left = below(30) ? below(5) : 80; left; left--) {
        fl_buf key = {0};

        any_text(&key);
        fl_json_set(map, key.data, any_value(left > 5 ? 0 : depth - 1));
        fl_buf_free(&key);
    }
    return map;
}

static fl_json *any_map(int depth)
{
    return stir(fl_json_new_object(), depth);
}

static fl_json *any_value(int depth)
{
    if (depth <= 0 || !below(3))
        return any_scalar();
    if (below(3))
        return any_map(depth);
    fl_json *list = fl_json_new_array();
    for (size_t left = below(4); left; left--)
        fl_json_append(list, any_value(depth - 1));
    return list;
}

static void on_any_map(void (*check)(const fl_json *value))
{
    fl_json *value = any_map(3);

    check(value);
    fl_json_free(value);
}

static void json_text_reads_back(void)
{
    on_any_map(fuzz_check_json_text);
}

static void json_comes_back_from_lua(void)
{
    on_any_map(fuzz_check_lua);
}

static void yaml_reads_back(void)
{
    on_any_map(fuzz_check_yaml);
}

static void patches_make_our_changes_and_no_other(void)
{
    fl_json *before = any_map(3), *after = stir(fl_json_copy(before), 3);
    fl_json *fresh = stir(fl_json_copy(before), 3);

    fuzz_check_patches(before, after, fresh);
    fl_json_free(before);
    fl_json_free(after);
    fl_json_free(fresh);
}

static void a_map_finds_what_it_holds(void)
{
    bool held[150] = {0};
    fl_json *map = fl_json_new_object();
    size_t count = 0;
    char key[8];

    for (int step = 0; step < 400; step++) {
        const size_t i = below(FL_COUNT(held));

        snprintf(key, sizeof key, "%zu", i);
        REQUIRE(held[i] ? fl_json_get_int(map, key) == (int64_t)i + 1 : !fl_json_get(map, key));
        count -= held[i];
        count += held[i] = below(3);
        if (held[i])
            fl_json_set(map, key, fl_json_new_int((int64_t)i + 1));
        else
            fl_json_remove(map, key);
        REQUIRE(fl_json_count(map) == count && (below(200) || fl_json_sort(map)));
    }
    fl_json_each (member, map)
        REQUIRE(count-- && fl_json_get(map, fl_json_key(member)) == member);
    REQUIRE(count == 0);
    fl_json_free(map);
}

static void timestamps_read_back(void)
{
    char text[64];
    size_t parts[] = {10000, 12, 28, 24, 60, 60, 24, 60};
    int64_t seconds;

    for (size_t i = 0; i < FL_COUNT(parts); i++)
        parts[i] = below(parts[i]);
    snprintf(text, sizeof text, "%04zu-%02zu-%02zuT%02zu:%02zu:%02zu%c%02zu:%02zu", parts[0],
             parts[1] + 1, parts[2] + 1, parts[3], parts[4], parts[5], below(2) ? '+' : '-',
             parts[6], parts[7]);
    REQUIRE(fl_timestamp_parse(text, &seconds));
    fuzz_timestamps(text, strlen(text));
}

static void base64_and_numbers_read_back(void)
{
    char bytes[200];

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (char)below(256);
    fuzz_timestamps(bytes, below(sizeof bytes));
}

static void a_selector_means_the_same_as_text(void)
{
    static const char *const keys[] = {"a", "in", "notin", "example.com/b"};
    static const char *const values[] = {"", "1", "in", "x.y"};
    static const char *const operators[] = {"In", "NotIn", "Exists", "DoesNotExist"};
    fl_json *table = fl_json_new_object(), *labels = fl_json_new_object();

    for (size_t left = below(4); left; left--) {
        const char *op = ONE_OF(operators), *key = ONE_OF(keys);
        fl_json *rule = fl_json_new_object();

        fl_json_set_string(labels, key, ONE_OF(values));
        fl_json_set_string(rule, "key", ONE_OF(keys));
        fl_json_set_string(rule, "operator", op);
        for (size_t more = fl_text_ends(op, "In") ? 1 + below(3) : 0; more; more--)
            fl_json_append(fl_json_ensure(rule, "values", FL_JSON_ARRAY),
                           fl_json_new_string(ONE_OF(values)));
        fl_json_append(fl_json_ensure(table, "matchExpressions", FL_JSON_ARRAY), rule);
        if (!below(3))
            fl_json_set_string(fl_json_ensure(table, "matchLabels", FL_JSON_OBJECT), key,
                               ONE_OF(values));
    }
    REQUIRE(fuzz_check_selector(table, labels));
    fl_json_free(table);
    fl_json_free(labels);
}

typedef struct property {
    void (*check)(void);
} property;

static void try_seeds(void **state)
{
    int64_t only = 0;
    const char *given = getenv("FINLUA_SEED");

    assert_true(!given || fl_text_to_int(given, &only));
    for (int i = 1; i <= (given ? 1 : SEEDS); i++) {
        chance = seed = (uint64_t)(given ? only : i);
        ((const property *)*state)->check();
    }
}

#define PROPERTY(check)                                                                            \
    {                                                                                              \
        .name = #check, .test_func = try_seeds, .initial_state = &(property)                       \
        {                                                                                          \
            check                                                                                  \
        }                                                                                          \
    }

int main(void)
{
    const struct CMUnitTest tests[] = {PROPERTY(json_text_reads_back),
                                       PROPERTY(json_comes_back_from_lua),
                                       PROPERTY(yaml_reads_back),
                                       PROPERTY(patches_make_our_changes_and_no_other),
                                       PROPERTY(a_map_finds_what_it_holds),
                                       PROPERTY(timestamps_read_back),
                                       PROPERTY(base64_and_numbers_read_back),
                                       PROPERTY(a_selector_means_the_same_as_text)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
