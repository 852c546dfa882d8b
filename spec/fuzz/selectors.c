/* Label and field selectors. The lines are two selectors, each text or JSON, and a JSON object. */
#include "fuzz/fuzz.h"
#include "object/meta.h"
#include "store/internal.h"

typedef enum { REFUSES, MISSES, MATCHES } verdict;

static verdict judge(const char *text, bool by_field, const fl_json *object)
{
    const fl_request request = {.label_selector = by_field ? NULL : text,
                                .field_selector = by_field ? text : NULL};
    fl_filter filter;
    fl_error err;
    verdict result = REFUSES;

    if (fl_filter_init(&filter, &request, false, &err))
        result = fl_filter_matches(&filter, object) ? MATCHES : MISSES;
    else
        REQUIRE(err.status != FINLUA_ERR_MEMORY && strstr(err.message, "selector"));
    fl_filter_free(&filter);
    return result;
}

/* A comma means "and". */
static void check_both(const char *a, const char *b, bool by_field, const fl_json *object)
{
    const verdict first = judge(a, by_field, object), second = judge(b, by_field, object);
    fl_buf both = {0};

    if (!first || !second || !a[strspn(a, " \t\r")] || !b[strspn(b, " \t\r")])
        return;
    fl_buf_printf(&both, "%s,%s", a, b);
    REQUIRE(judge(both.data, by_field, object) == (first < second ? first : second));
    fl_buf_free(&both);
}

/* What a table means, worked out with no text in between. */
static bool table_matches(const fl_json *table, const fl_json *labels)
{
    bool all = true;

    fl_json_each (wanted, fl_json_get(table, "matchLabels")) {
        const fl_json *label = fl_json_get(labels, fl_json_key(wanted));

        all = all && label && fl_text_equal(fl_json_string(label), fl_json_string(wanted));
    }
    fl_json_each (rule, fl_json_get(table, "matchExpressions")) {
        const fl_json *label = fl_json_get(labels, fl_json_get_string(rule, "key"));
        const char *op = fl_json_get_string(rule, "operator");
        const bool found =
            label && (!fl_text_ends(op, "In") ||
                      fl_json_has_string(fl_json_get(rule, "values"), fl_json_string(label)));

        all = all && found == !strstr(op, "Not");
    }
    return all;
}

bool fuzz_check_selector(const fl_json *table, const fl_json *labels)
{
    fl_error err;
    fl_selector *selector = fl_selector_from_json(table, &err);

    if (!selector)
        return false;
    fl_selector *again = fl_selector_parse(fl_selector_text(selector), &err);
    const bool wanted = table_matches(table, labels);
    REQUIRE(fl_selector_matches(selector, labels) == wanted);
    REQUIRE(again && fl_selector_matches(again, labels) == wanted);
    fl_selector_free(selector);
    fl_selector_free(again);
    return true;
}

/* Any name, once escaped, selects its object and no other. */
static void check_escaped(const char *name)
{
    fl_json *object = fl_json_new_object();
    fl_buf text = {0};

    fl_json_set_string(fl_json_ensure(object, "metadata", FL_JSON_OBJECT), "name", name);
    fl_buf_puts(&text, "metadata.name=");
    for (const char *at = name; *at; at++) {
        fl_buf_puts(&text, strchr("\\,=", *at) ? "\\" : "");
        fl_buf_putc(&text, *at);
    }
    REQUIRE(judge(text.data, true, object) == MATCHES);
    fl_buf_putc(&text, 'x');
    REQUIRE(judge(text.data, true, object) == MISSES);
    fl_buf_free(&text);
    fl_json_free(object);
}

void fuzz_selectors(const char *bytes, size_t size)
{
    char *text = strndup(bytes, size), *rest = text;
    const char *a = fuzz_line(&rest), *b = fuzz_line(&rest);
    fl_error err;
    fl_json *object = fl_json_parse(rest, strlen(rest), &err);
    fl_json *table = fl_json_parse(a, strlen(a), &err);

    check_both(a, b, false, object);
    check_both(a, b, true, object);
    if (fl_json_is(table, FL_JSON_OBJECT))
        fuzz_check_selector(table, fl_meta_get(object, FL_META_labels));
    check_escaped(b);
    fl_json_free(object);
    fl_json_free(table);
    free(text);
}
