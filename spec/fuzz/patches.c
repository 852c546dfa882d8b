/* Making and applying patches. The lines are JSON: an object as it was read, as it was changed and
 * as it is stored by now, and then any JSON Patch. */
#include "fuzz/fuzz.h"
#include "object/patch.h"
#include "store/internal.h"

static fl_json *apply(const fl_json *object, fl_patch_type type, const fl_json *patch)
{
    const fl_request request = {.verb = FL_PATCH, .patch_type = type, .body = patch};
    fl_error err;
    fl_json *result = fl_apply_patch(object, &request, &err);

    REQUIRE(result || err.code / 100 == 4);
    return result;
}

/* A merge patch cannot tell a null member from an absent one. */
static fl_json *drop_nulls(fl_json *value)
{
    fl_json_each (member, fl_json_is(value, FL_JSON_OBJECT) ? value : NULL) {
        if (fl_json_is_nil(member))
            fl_json_free(fl_json_detach(value, member));
        else
            drop_nulls(member);
    }
    return value;
}

static void check_reaches(const fl_json *before, const fl_json *after)
{
    fl_json *patch = fl_patch_rebase(before, after, before);
    fl_json *result = drop_nulls(apply(before, FL_PATCH_MERGE, patch));
    fl_json *wanted = drop_nulls(fl_json_copy(after));

    REQUIRE(fl_json_equal(result, wanted));
    fl_json_free(patch);
    fl_json_free(result);
    fl_json_free(wanted);
}

/* What we did not change stays as the others left it. */
static void check_spares(const fl_json *before, const fl_json *after, const fl_json *fresh,
                         const fl_json *result)
{
    fl_json_each (theirs, fresh) {
        const char *key = fl_json_key(theirs);
        const fl_json *old = fl_json_get(before, key), *ours = fl_json_get(after, key);

        if (fl_json_equal(old, ours))
            REQUIRE(fl_json_equal(theirs, fl_json_get(result, key)));
        else if (fl_json_is(ours, FL_JSON_OBJECT) && fl_json_is(theirs, FL_JSON_OBJECT))
            check_spares(old, ours, theirs, fl_json_get(result, key));
    }
}

static void check_guarded(const fl_json *patch, const fl_json *fresh)
{
    fl_json *stored = fl_json_copy(fresh);
    fl_json *metadata = fl_json_ensure(stored, "metadata", FL_JSON_OBJECT);

    fl_json_set_string(metadata, "uid", "first");
    fl_json *ops = fl_patch_guard_fields(patch, stored);
    fl_json *merged = apply(stored, FL_PATCH_MERGE, patch);
    fl_json *patched = apply(stored, FL_PATCH_JSON, ops);
    REQUIRE(merged && fl_json_equal(merged, patched));

    fl_json_set_string(metadata, "uid", "namesake");
    REQUIRE(!apply(stored, FL_PATCH_JSON, ops));
    fl_json_free(stored);
    fl_json_free(ops);
    fl_json_free(merged);
    fl_json_free(patched);
}

void fuzz_check_patches(const fl_json *before, const fl_json *after, const fl_json *fresh)
{
    fl_json *patch = fl_patch_rebase(before, after, fresh);
    fl_json *result = apply(fresh, FL_PATCH_MERGE, patch);
    fl_json *again = fl_patch_rebase(before, after, result);

    check_reaches(before, after);
    check_spares(before, after, fresh, result);
    check_guarded(patch, fresh);
    REQUIRE(!fl_json_first(again));
    fl_json_free(patch);
    fl_json_free(result);
    fl_json_free(again);
}

void fuzz_patches(const char *bytes, size_t size)
{
    char *text = strndup(bytes, size), *rest = text;
    fl_json *values[4];
    size_t maps = 0;
    fl_error err;

    for (size_t i = 0; i < FL_COUNT(values); i++) {
        const char *line = fuzz_line(&rest);

        values[i] = fl_json_parse(line, strlen(line), &err);
        maps += maps == i && fl_json_is(values[i], FL_JSON_OBJECT);
    }
    if (maps >= 3)
        fuzz_check_patches(values[0], values[1], values[2]);
    fl_json *result = maps && values[3] ? apply(values[0], FL_PATCH_JSON, values[3]) : NULL;
    if (result)
        fuzz_check_json_text(result);
    fl_json_free(result);
    for (size_t i = 0; i < FL_COUNT(values); i++)
        fl_json_free(values[i]);
    free(text);
}
