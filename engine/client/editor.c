#include "client/editor.h"

#include <stdlib.h>
#include <string.h>

#include "core/records/home.h"
#include "object/meta.h"
#include "object/patch.h"

enum {
    TRIES_BY_VERSION = 2,
    MOST_TRIES = 16,
    MOST_OPERATIONS = 10000 /* of a JSON Patch, at the server */
};

static fl_request request_for(const fl_editor *e, fl_verb verb)
{
    return (fl_request){.verb = verb,
                        .kind = e->kind,
                        .namespace = *e->namespace ? e->namespace : NULL,
                        .name = e->name,
                        .priority = e->priority,
                        .metadata_only = !e->whole};
}

static void see(fl_editor *e, fl_json *object)
{
    fl_json_free(e->is_lent ? NULL : e->seen);
    e->is_lent = false;
    e->seen = object;
    e->seen_whole = e->whole;
}

static void forget_refusal(fl_editor *e)
{
    free(e->refusal);
    e->refusal = NULL;
}

static void try_write(fl_editor *e);

/* Puts a tombstone's view in the place of its Secret. One that is being deleted counts as gone. */
static const fl_error *open_tombstone(const fl_editor *e, fl_json **object, fl_error *err)
{
    fl_auto_json *secret = *object, *header = fl_tombstone_header(secret, err);

    *object = header && !fl_meta_is_deleting(secret)
                  ? fl_tombstone_view(secret, header, e->whole, err)
                  : NULL;
    if (fl_meta_is_deleting(secret))
        fl_error_set(err, FINLUA_ERR_NOT_FOUND, "the tombstone is being deleted");
    return *object ? NULL : err;
}

static void on_read(void *context, const fl_error *err, fl_json *object)
{
    fl_editor *e = context;
    fl_error own;

    e->call = NULL;
    if (!err && e->in_tombstone)
        err = open_tombstone(e, &object, &own);
    if (err || (e->uid && strcmp(fl_meta_string(object, FL_META_uid), e->uid) != 0)) {
        const bool is_gone = !err || err->status == FINLUA_ERR_NOT_FOUND;

        fl_json_free(object);
        if (is_gone)
            see(e, NULL);
        e->done(e, is_gone ? FL_EDIT_GONE : FL_EDIT_FAILED, err);
        return;
    }
    const bool unchanged = strcmp(fl_meta_string(object, FL_META_resource_version),
                                  fl_meta_string(e->seen, FL_META_resource_version)) == 0;
    see(e, object);
    if (e->refusal && (unchanged || e->tries >= MOST_TRIES)) {
        const fl_error refusal = *e->refusal;

        e->done(e, FL_EDIT_FAILED, &refusal);
    } else if (e->plan) {
        try_write(e);
    } else {
        e->done(e, FL_EDIT_READ, NULL);
    }
}

static void read(fl_editor *e)
{
    const fl_request request = request_for(e, FL_GET);

    if (!(e->call =
              e->store->send(e->store, &request,
                             (fl_handler){.done = on_read, .context = e, .queued = e->queued})))
        e->done(e, FL_EDIT_FAILED, &FL_NO_MEMORY);
}

static void on_written(void *context, const fl_error *err, fl_json *object)
{
    fl_editor *e = context;
    fl_error own;

    e->call = NULL;
    if (!err && e->in_tombstone)
        err = open_tombstone(e, &object, &own);
    if (!err) {
        see(e, object);
        e->done(e, FL_EDIT_WRITTEN, NULL);
        return;
    }
    fl_json_free(object);

    /* Even a 404 needs a second look: a missing subresource answers just like a missing object. */
    if (err->status != FINLUA_ERR_CONFLICT && err->status != FINLUA_ERR_NOT_FOUND) {
        e->done(e, FL_EDIT_FAILED, err);
    } else if (!(e->refusal = malloc(sizeof *e->refusal))) {
        e->done(e, FL_EDIT_FAILED, &FL_NO_MEMORY);
    } else {
        *e->refusal = *err;
        read(e);
    }
}

/* Takes the patch over. */
static fl_json *guard(const fl_editor *e, fl_json *patch, fl_patch_type *type)
{
    const char *version = fl_meta_string(e->seen, FL_META_resource_version);

    /* The server takes an empty or zero version as permission to write unconditionally. */
    const bool has_version = *version && strcmp(version, "0") != 0;
    fl_json *ops =
        has_version && (e->pins_version || e->in_tombstone || e->tries <= TRIES_BY_VERSION)
            ? NULL
            : fl_patch_guard_fields(patch, e->seen);

    if (has_version && (!ops || fl_json_count(ops) > MOST_OPERATIONS)) {
        fl_json_free(ops);
        return fl_json_keep_if(patch, fl_patch_guard_version(patch, e->seen));
    }
    fl_json_free(patch);
    *type = FL_PATCH_JSON;
    return ops;
}

static void try_write(fl_editor *e)
{
    fl_request request = request_for(e, FL_PATCH);
    fl_error err;
    fl_json *patch = e->plan(e, &err);

    forget_refusal(e);
    if (!fl_json_first(patch)) {
        const bool failed = !patch;

        fl_json_free(patch);
        e->done(e, failed ? FL_EDIT_FAILED : FL_EDIT_READ, failed ? &err : NULL);
        return;
    }
    e->tries++;
    request.subresource = e->subresource;
    request.detail = e->reply;
    request.body = patch = guard(e, patch, &request.patch_type);
    if (patch && e->in_tombstone)
        fl_tombstone_narrow_patch(patch);
    if (patch)
        e->call =
            e->store->send(e->store, &request,
                           (fl_handler){.done = on_written, .context = e, .queued = e->queued});
    fl_json_free(patch);
    if (!e->call)
        e->done(e, FL_EDIT_FAILED, &FL_NO_MEMORY);
}

void fl_editor_read(fl_editor *editor, bool whole, fl_edited_fn done)
{
    fl_editor_write(editor, whole, NULL, NULL, done);
}

void fl_editor_write(fl_editor *editor, bool whole, const char *subresource, fl_plan_fn plan,
                     fl_edited_fn done)
{
    editor->whole = whole;
    editor->subresource = subresource;
    editor->plan = plan;
    editor->done = done;
    editor->tries = 0;
    forget_refusal(editor);
    if (plan && editor->seen && (editor->seen_whole || !whole))
        try_write(editor);
    else
        read(editor);
}

void fl_editor_see(fl_editor *editor, fl_json *object, bool is_whole)
{
    see(editor, object);
    editor->seen_whole = is_whole;
}

void fl_editor_close(fl_editor *editor)
{
    fl_call_cancel(&editor->call);
    forget_refusal(editor);
    see(editor, NULL);
}

fl_json *fl_plan_nothing(fl_error *err)
{
    return fl_json_made(fl_json_new_object(), err);
}

fl_json *fl_plan_finalizers(const fl_json *seen, const fl_json *wanted, fl_error *err)
{
    const fl_json *list = fl_meta_get(wanted, FL_META_finalizers);

    if (!wanted)
        return fl_error_no_memory(err);
    if (fl_json_equal(fl_meta_get(seen, FL_META_finalizers), list))
        return fl_plan_nothing(err);
    fl_json *value = list ? fl_json_copy(list) : fl_json_new_null();
    return fl_json_made(fl_json_map(FL_MAP("metadata", FL_VALUE("finalizers", value))), err);
}
