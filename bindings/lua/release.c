/* Under `finlua retire`, `restore` and `uninstall`: the engine's own guarded release, on an object
 * that may be alive. */
#include <stdlib.h>

#include "bindings/lua/bindings.h"
#include "client/release.h"
#include "object/meta.h"

typedef struct retirement {
    fl_call call;
    fl_editor editor;
    fl_release release;
    fl_json *keys, *identity; /* the editor's strings point into the second */
    fl_operation *operation;
} retirement;

static void cancel(fl_call *call)
{
    retirement *r = FL_OWNER(call, retirement, call);

    fl_editor_close(&r->editor);
    fl_json_free(r->keys);
    fl_json_free(r->identity);
    free(r);
}

static void on_released(fl_release *release, fl_released result, const fl_error *err)
{
    retirement *r = FL_OWNER(release, retirement, release);
    const fl_json *left = fl_meta_get(r->editor.seen, FL_META_finalizers);

    fl_keep_answer(r->operation, err,
                   result == FL_RELEASE_DONE ? fl_json_new_int((int64_t)fl_json_count(left))
                                             : fl_json_new_bool(false));
    cancel(&r->call);
}

/* retire(resource, obj, names, only_if) -> how many other finalizers the object has left; or
 * false if the server has put a name back, or the object is not "live" or "unchanged" as asked; or
 * nil and a failure
 */
static int retire(lua_State *L)
{
    fl_store *store = fl_platform_of(L)->services->store;
    static const char *const conditions[] = {"deleting", "live", "unchanged", "any", NULL};
    const int condition = luaL_checkoption(L, 4, "any", conditions); /* as in fl_release */
    fl_box *object = fl_check_json(L, 2, "obj");
    const fl_box *names = fl_check_json(L, 3, "names");
    const fl_kind *kind;

    FL_OR_FAIL(L, kind = fl_catalog_find(store->catalog, fl_check_text(L, 1, "a resource"), &err));
    fl_operation *operation = fl_operation_new(L);
    lua_toclose(L, -1);
    retirement *r = malloc(sizeof *r);
    if (!r)
        return fl_raise_no_memory(L);
    *r = (retirement){.call = {cancel},
                      .editor = {.store = store,
                                 .kind = kind,
                                 .namespace = fl_meta_string(object->json, FL_META_namespace),
                                 .name = fl_meta_string(object->json, FL_META_name),
                                 .uid = fl_meta_string(object->json, FL_META_uid),
                                 .seen = fl_json_copy(object->json)},
                      .keys = fl_json_copy(names->json),
                      .identity = object->json,
                      .operation = operation};
    object->json = NULL;
    operation->call = &r->call;
    if (!r->keys)
        return fl_raise_no_memory(L);
    r->release = (fl_release){.editor = &r->editor,
                              .keys = r->keys,
                              .condition = (enum fl_release_condition)condition,
                              .done = on_released};
    fl_release_start(&r->release);
    return fl_operation_await(L, lua_gettop(L), fl_return_answer);
}

const fl_native fl_release_natives[] = {{"retire", .plain = retire}, {0}};
