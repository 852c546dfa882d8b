/* Under the commands that the library has too: the records on an object, and those in the home. */
#include "base/text.h"
#include "bindings/lua/bindings.h"
#include "core/identity.h"
#include "core/records/home.h"
#include "core/records/inventory.h"
#include "object/meta.h"

static fl_json *or_null(fl_json *record)
{
    return record ? record : fl_json_new_null();
}

/* On an object */

static const char *prefix_of(const fl_json *kind)
{
    return fl_text_equal(fl_json_string(kind), "approved")    ? FL_APPROVED_PREFIX
           : fl_text_equal(fl_json_string(kind), "restoring") ? FL_RESTORING_PREFIX
                                                              : FL_RETIRED_PREFIX;
}

/* mark(obj, names, { kind, atMs, by, reason }) -> the annotations to write. The kind is "approved",
 * "restoring" or "retired". */
static fl_json *mark(fl_json_call *call)
{
    const fl_json *fields = call->arguments[2];
    fl_json *record =
        fl_mark_new(call->arguments[0], fl_json_get_int(fields, "atMs"),
                    fl_json_get_string(fields, "by"), fl_json_get_string(fields, "reason"));

    return fl_annotations_new(prefix_of(fl_json_get(fields, "kind")), call->arguments[1], record,
                              &call->error);
}

/* marked(obj, names, kind) -> the latest mark of that kind, or nil */
static fl_json *marked(fl_json_call *call)
{
    return or_null(
        fl_mark_read(call->arguments[0], prefix_of(call->arguments[2]), call->arguments[1]));
}

/* held(obj, names) -> why the key is held, or nil */
static fl_json *held(fl_json_call *call)
{
    return or_null(fl_held_read(call->arguments[0], call->arguments[1]));
}

/* has_begun(obj, names) -> whether the key's cleanup has */
static fl_json *has_begun(fl_json_call *call)
{
    return fl_json_new_bool(fl_has_begun(call->arguments[0], call->arguments[1]));
}

/* revived(obj, id, origins) -> the object to create in the place of a deleted one. It has that id,
 * and says which UIDs and tombstone it comes from. */
static fl_json *revived(fl_json_call *call)
{
    return fl_restored_new(call->arguments[0], fl_json_string(call->arguments[1]),
                           call->arguments[2]);
}

/* origins(obj) -> { from, tombstones } if `finlua restore` has created it; or nil */
static fl_json *origins(fl_json_call *call)
{
    return or_null(fl_restored_read(call->arguments[0]));
}

/* id_annotation(obj) -> its name, or nil */
static fl_json *id_annotation(fl_json_call *call)
{
    char name[FL_ANNOTATION_NAME_SIZE];

    return fl_id_annotation(name, call->arguments[0]) ? fl_json_new_string(name)
                                                      : fl_json_new_null();
}

/* identity(obj, adoptions, home UID) -> { id, ownership } by those records */
static fl_json *identity(fl_json_call *call)
{
    static const char *const names[] = {"owner", "copy", "displaced", "unknown"};
    fl_adoptions adoptions = {0};
    bool ok = true;

    fl_text_copy(adoptions.home_uid, sizeof adoptions.home_uid, fl_json_string(call->arguments[2]));
    fl_json_each (record, call->arguments[1])
        ok = ok && fl_adoptions_put(&adoptions, record);
    const fl_identity found = fl_identity_of(call->arguments[0], &adoptions, FL_COPIES_HOLD);
    fl_json *result =
        ok ? fl_json_map(FL_TEXT("id", found.id), FL_TEXT("ownership", names[found.ownership]))
           : NULL;
    fl_adoptions_free(&adoptions);
    return result;
}

/* In the home */

/* tombstone(secret) -> { header, view }; it raises if the Secret cannot be read as one */
static fl_json *tombstone(fl_json_call *call)
{
    fl_auto_json *header = fl_tombstone_header(call->arguments[0], &call->error);
    fl_json *view =
        header ? fl_tombstone_view(call->arguments[0], header, false, &call->error) : NULL;

    return view ? fl_json_map(FL_COPY("header", header), FL_VALUE("view", view)) : NULL;
}

/* tombstone_contents(whole secret) -> { object, namespaceLabels, dependents } */
static fl_json *tombstone_contents(fl_json_call *call)
{
    fl_auto_json *header = fl_tombstone_header(call->arguments[0], &call->error);

    return header ? fl_tombstone_contents(call->arguments[0], header, &call->error) : NULL;
}

/* new_tombstone(obj, { key, names, resource, home, engine, period, namespace, dependents }) -> the
 * Secret */
static fl_json *new_tombstone(fl_json_call *call)
{
    const fl_json *fields = call->arguments[1];

    return fl_tombstone_new(&(fl_tombstone){.key = fl_json_get_string(fields, "key"),
                                            .resource = fl_json_get_string(fields, "resource"),
                                            .home_uid = fl_json_get_string(fields, "home"),
                                            .engine = fl_json_get_string(fields, "engine"),
                                            .object = call->arguments[0],
                                            .namespace = fl_json_get(fields, "namespace"),
                                            .names = fl_json_get(fields, "names"),
                                            .dependents = fl_json_get(fields, "dependents"),
                                            .period = (double)fl_json_get_int(fields, "period"),
                                            .is_orphaned = fl_was_orphaned(call->arguments[0])},
                            &call->error);
}

/* adoption(lease) -> its record; it raises as `tombstone` does */
static fl_json *adoption(fl_json_call *call)
{
    return fl_adoption_read(call->arguments[0], &call->error);
}

/* new_adoption(obj, { id, home, atMs, by }) -> the Lease */
static fl_json *new_adoption(fl_json_call *call)
{
    const fl_json *fields = call->arguments[1];

    return fl_adoption_new(fl_json_get_string(fields, "id"), call->arguments[0],
                           fl_json_get_string(fields, "home"), fl_json_get_int(fields, "atMs"),
                           fl_json_get_string(fields, "by"));
}

/* On the Lease of pauses */

/* inventory_annotation(who) -> the name of that one's record */
static fl_json *inventory_annotation(fl_json_call *call)
{
    char name[FL_PAUSE_NAME_SIZE];

    fl_pause_annotation(name, FL_INVENTORY_PREFIX, fl_json_string(call->arguments[0]));
    return fl_json_new_string(name);
}

/* inventory_text(fields) -> the annotation's value */
static fl_json *inventory_text(fl_json_call *call)
{
    fl_auto_json *holder = fl_json_new_object();

    return fl_record_store(holder, "text", fl_inventory_new(call->arguments[0]))
               ? fl_json_copy(fl_json_get(holder, "text"))
               : NULL;
}

/* inventories(lease) -> its records, by their annotations */
static fl_json *inventories(fl_json_call *call)
{
    return fl_inventories_read(fl_meta_get(call->arguments[0], FL_META_annotations));
}

const fl_native fl_record_natives[] = {{"inventory_annotation", .on_json = inventory_annotation},
                                       {"inventory_text", .on_json = inventory_text},
                                       {"inventories", .on_json = inventories},
                                       {"pauses_lease", .text = FL_PAUSES_LEASE},
                                       {"mark", .on_json = mark},
                                       {"marked", .on_json = marked},
                                       {"held", .on_json = held},
                                       {"has_begun", .on_json = has_begun},
                                       {"revived", .on_json = revived},
                                       {"origins", .on_json = origins},
                                       {"id_annotation", .on_json = id_annotation},
                                       {"identity", .on_json = identity},
                                       {"tombstone", .on_json = tombstone},
                                       {"tombstone_contents", .on_json = tombstone_contents},
                                       {"new_tombstone", .on_json = new_tombstone},
                                       {"adoption", .on_json = adoption},
                                       {"new_adoption", .on_json = new_adoption},
                                       {"tombstone_selector", .text = FL_TOMBSTONE_SELECTOR},
                                       {"adoption_selector", .text = FL_ADOPTION_SELECTOR},
                                       {"offline_home", .text = FL_OFFLINE_HOME},
                                       {"offline_home_uid", .text = FL_OFFLINE_HOME_UID},
                                       {0}};
