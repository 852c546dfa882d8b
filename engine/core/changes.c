#include "core/changes.h"

#include <string.h>

#include "base/text.h"
#include "core/records.h"
#include "object/meta.h"
#include "object/names.h"
#include "object/patch.h"

static bool differs(const fl_json *before, const fl_json *after, fl_field field)
{
    return !fl_json_equal(fl_meta_get(before, field), fl_meta_get(after, field));
}

static bool check_identity(const fl_json *before, fl_json *after, fl_error *err)
{
    static const fl_field identity[] = {FL_META_api_version,
                                        FL_META_kind,
                                        FL_META_namespace,
                                        FL_META_name,
                                        FL_META_uid,
                                        FL_META_creation_timestamp,
                                        FL_META_deletion_timestamp,
                                        FL_META_deletion_grace_period_seconds};

    if (!fl_object_check(after, err)) {
        fl_error_wrap(err, "the object cannot be saved");
        return false;
    }
    for (size_t i = 0; i < FL_COUNT(identity); i++)
        if (differs(before, after, identity[i]))
            return fl_bad_input(err,
                                "finalize may not change the object's %s, so nothing was saved; "
                                "work on a deep_copy()",
                                fl_field_describe(identity[i])->key);
    return true;
}

/* A script changes no journal, no id, and no mark of a restore. */
static bool is_engines(const fl_json *annotation)
{
    const char *name = fl_json_key(annotation);

    return fl_text_starts(name, FL_JOURNAL_PREFIX) || fl_text_starts(name, FL_ID_PREFIX) ||
           fl_text_starts(name, FL_SELECTION_PREFIX) || fl_text_starts(name, FL_RESTORING_PREFIX);
}

/* A null in the place of the annotations would also remove a journal that came during the attempt.
 */
static bool put_back_records(const fl_json *old, fl_json *new)
{
    fl_json *annotations = fl_json_get(new, "annotations");
    bool ok = true;

    fl_json_each (annotation, annotations)
        if (is_engines(annotation))
            fl_json_free(fl_json_detach(annotations, annotation));
    if (fl_json_is_nil(annotations))
        fl_json_remove(new, "annotations");
    fl_json_each (annotation, fl_json_get(old, "annotations"))
        if (is_engines(annotation))
            ok = ok && fl_json_add(fl_json_ensure(new, "annotations", FL_JSON_OBJECT),
                                   fl_json_key(annotation), fl_json_copy(annotation));
    return ok;
}

static bool put_back(const fl_json *before, fl_json *after)
{
    static const char *const keys[] = {"finalizers", "resourceVersion", "generation", "selfLink"};
    const fl_json *old = fl_json_get(before, "metadata");
    fl_json *new = fl_json_get(after, "metadata");
    bool ok = true;

    for (size_t i = 0; i < FL_COUNT(keys); i++)
        ok = ok && fl_json_copy_member(new, old, keys[i]);
    return ok && put_back_records(old, new);
}

/* Clearing the labels must remove those the attempt saw, not those somebody adds meanwhile. */
static fl_json *spell_out_removals(const fl_json *before, const fl_json *after)
{
    static const fl_field maps[] = {FL_META_labels, FL_META_annotations};
    fl_json *copy = fl_json_copy(after);
    bool ok = copy != NULL;

    for (size_t i = 0; i < FL_COUNT(maps); i++)
        if (ok && fl_meta_get(before, maps[i]))
            ok = fl_json_ensure(fl_json_get(copy, "metadata"), fl_field_describe(maps[i])->key,
                                FL_JSON_OBJECT);
    return fl_json_keep_if(copy, ok);
}

static bool compare(fl_changes *changes, const fl_json *before, fl_json *after)
{
    fl_auto_json *patch = put_back(before, after) ? fl_patch_rebase(before, after, before) : NULL;

    fl_json_each (member, patch)
        *(strcmp(fl_json_key(member), "status") ? &changes->updated : &changes->status_updated) =
            true;
    bool ok = patch != NULL;
    if (fl_json_first(patch)) {
        changes->before = fl_json_copy(before);
        changes->after = spell_out_removals(before, after);
        ok = changes->before && changes->after;
    }
    if (!ok)
        fl_changes_clear(changes);
    return ok;
}

static bool take(fl_changes *changes, const fl_json *before, fl_json *after, fl_error *err)
{
    bool ok = true;

    if (!fl_json_equal(before, after) && (ok = check_identity(before, after, err))) {
        const bool touched_keys = differs(before, after, FL_META_finalizers);

        if (!compare(changes, before, after))
            ok = fl_no_memory(err);
        else if (touched_keys)
            ok = fl_bad_input(err, "finalize may not change the finalizer list; to release the "
                                   "key, return true");
    }
    fl_json_free(after);
    return ok;
}

void fl_changes_accept(fl_changes *changes, const fl_json *before, fl_result *result, fl_error *err)
{
    *changes = (fl_changes){0};
    if (result->object && !take(changes, before, result->object, err) &&
        result->outcome != FINLUA_FAILED)
        *result = (fl_result){.outcome = FINLUA_FAILED,
                              .cause = err->status == FINLUA_ERR_MEMORY ? FL_CAUSE_MEMORY
                                                                        : FL_CAUSE_SCRIPT,
                              .message = err->message};
    result->object = NULL;
}

void fl_changes_clear(fl_changes *changes)
{
    fl_json_free(changes->before);
    fl_json_free(changes->after);
    *changes = (fl_changes){0};
}
