#include "client/release.h"

#include "core/records.h"
#include "object/meta.h"

static bool remove_annotations(fl_release *release, fl_json *patch)
{
    const fl_json *seen = release->editor->seen;

    fl_json_each (annotation,
                  release->spares_annotations ? NULL : fl_meta_get(seen, FL_META_annotations)) {
        if (!fl_annotation_goes_with(annotation, seen, release->keys, release->heirs))
            continue;
        release->removes_annotations = true;
        if (!fl_json_add(
                fl_json_ensure(fl_json_get(patch, "metadata"), "annotations", FL_JSON_OBJECT),
                fl_json_key(annotation), fl_json_new_null()))
            return false;
    }
    return true;
}

/* A restored etcd can bring a deleted object back to life, and it then needs its key. */
static bool may_release(const fl_release *release)
{
    if (release->is_allowed)
        return release->is_allowed(release);
    if (release->condition == FL_IF_UNCHANGED)
        return !release->editor->tries; /* a second try follows a conflict */
    return release->condition == FL_IN_ANY_STATE ||
           fl_meta_is_deleting(release->editor->seen) == (release->condition == FL_IF_DELETING);
}

static fl_json *plan(fl_editor *editor, fl_error *err)
{
    fl_release *release = editor->context;
    fl_auto_json *wanted = fl_json_new_object();
    const bool ok = fl_json_copy_member(fl_json_ensure(wanted, "metadata", FL_JSON_OBJECT),
                                        fl_json_get(editor->seen, "metadata"), "finalizers");

    fl_json_each (key, may_release(release) ? release->keys : NULL)
        fl_meta_remove_finalizer(wanted, fl_json_string(key));
    fl_json *patch = fl_plan_finalizers(editor->seen, ok ? wanted : NULL, err);
    release->removes_annotations = false;
    return fl_json_keep_if(patch, !fl_json_first(patch) ||
                                      (remove_annotations(release, patch) &&
                                       (!release->amend || release->amend(release, patch))) ||
                                      fl_no_memory(err));
}

static void on_written(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_release *release = editor->context;

    if (result == FL_EDIT_FAILED && release->removes_annotations && err->code / 100 == 4 &&
        !release->is_allowed) {
        release->spares_annotations = true;
        fl_release_start(release);
    } else if (result == FL_EDIT_FAILED) {
        release->done(release, FL_RELEASE_FAILED, err);
    } else if (result == FL_EDIT_GONE || !fl_meta_has_any_finalizer(editor->seen, release->keys)) {
        release->done(release, FL_RELEASE_DONE, NULL);
    } else {
        release->done(release, result == FL_EDIT_WRITTEN ? FL_RELEASE_PUT_BACK : FL_RELEASE_UNMET,
                      NULL);
    }
}

void fl_release_start(fl_release *release)
{
    release->editor->context = release;
    release->editor->reply = release->reply == FL_REPLY_KEYS ? FL_BRIEF : FL_FULL;
    release->editor->pins_version = release->condition == FL_IF_LIVE;
    fl_editor_write(release->editor, release->reply == FL_REPLY_WHOLE, NULL, plan, on_written);
}
