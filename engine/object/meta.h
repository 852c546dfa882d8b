/* The object model: TypeMeta, ObjectMeta and ListMeta on a JSON tree. The C and the Lua accessors
 * are both generated from the one table of fields here. */
#ifndef FL_OBJECT_META_H
#define FL_OBJECT_META_H

#include "base/json.h"

typedef enum fl_field_type {
    FL_FIELD_STRING,       /* absent reads as "" */
    FL_FIELD_INT,          /* absent reads as 0 */
    FL_FIELD_OPTIONAL_INT, /* absent reads as nothing */
    FL_FIELD_TIME,         /* absent reads as nothing; kept in UTC, in whole seconds */
    FL_FIELD_STRING_MAP,   /* absent reads as empty, like the lists below */
    FL_FIELD_STRING_LIST,
    FL_FIELD_OWNER_LIST,
    FL_FIELD_MAP_LIST
} fl_field_type;

/* X(accessor name, JSON key, whether it is under metadata, type) */
#define FL_FIELDS(X)                                                                               \
    X(api_version, "apiVersion", false, STRING)                                                    \
    X(kind, "kind", false, STRING)                                                                 \
    X(namespace, "namespace", true, STRING)                                                        \
    X(name, "name", true, STRING)                                                                  \
    X(generate_name, "generateName", true, STRING)                                                 \
    X(uid, "uid", true, STRING)                                                                    \
    X(resource_version, "resourceVersion", true, STRING)                                           \
    X(generation, "generation", true, INT)                                                         \
    X(self_link, "selfLink", true, STRING)                                                         \
    X(creation_timestamp, "creationTimestamp", true, TIME)                                         \
    X(deletion_timestamp, "deletionTimestamp", true, TIME)                                         \
    X(deletion_grace_period_seconds, "deletionGracePeriodSeconds", true, OPTIONAL_INT)             \
    X(labels, "labels", true, STRING_MAP)                                                          \
    X(annotations, "annotations", true, STRING_MAP)                                                \
    X(finalizers, "finalizers", true, STRING_LIST)                                                 \
    X(owner_references, "ownerReferences", true, OWNER_LIST)                                       \
    X(managed_fields, "managedFields", true, MAP_LIST)                                             \
    X(continue, "continue", true, STRING)                                                          \
    X(remaining_item_count, "remainingItemCount", true, OPTIONAL_INT)

#define FL_FIELD_ID(name, key, in_metadata, type) FL_META_##name,
typedef enum fl_field { FL_FIELDS(FL_FIELD_ID) FL_META_COUNT } fl_field;
#undef FL_FIELD_ID

typedef struct fl_field_info {
    const char *name, *key;
    bool in_metadata;
    fl_field_type type;
} fl_field_info;

const fl_field_info *fl_field_describe(fl_field field);

/* The stored value, or NULL if it is absent or null. */
fl_json *fl_meta_get(const fl_json *object, fl_field field);
const char *fl_meta_string(const fl_json *object, fl_field field);

/* A copy of the value, or of what stands for an absent one (null for "nothing"). */
fl_json *fl_meta_read(const fl_json *object, fl_field field, fl_error *err);

/* Checks the value and takes it over. Null or an empty value removes the field. A failure leaves
 * the object as it was. */
bool fl_meta_set(fl_json *object, fl_field field, fl_json *value, fl_error *err);
bool fl_meta_set_string(fl_json *object, fl_field field, const char *text, fl_error *err);

/* Refuses what is not an object, and metadata of the wrong types. An empty map where a list
 * belongs, which is how Lua writes one, becomes an empty list. */
bool fl_object_check(fl_json *object, fl_error *err);

/* As a server reads a manifest: a label, an annotation or an item of a ConfigMap's or Secret's data
 * that has no value is "". False without memory. */
bool fl_object_fill_nulls(fl_json *object);

/* One object from JSON or YAML text. */
fl_json *fl_object_parse(const char *text, size_t size, fl_error *err);

/* Go's omitempty: an empty list or map in metadata is not stored. */
void fl_meta_drop_empties(fl_json *object);

/* Drops all but type and metadata. */
void fl_object_trim(fl_json *object);

/* "Kind namespace/name" */
void fl_object_label(fl_buf *out, const char *kind, const char *namespace, const char *name);
void fl_meta_label(fl_buf *out, const fl_json *object);

/* Parts of an apiVersion: the group is its first `fl_group_size` bytes. */
size_t fl_group_size(const char *api_version);
const char *fl_version_of(const char *api_version);
bool fl_meta_set_gvk(fl_json *object, const char *group, const char *version, const char *kind,
                     fl_error *err);

bool fl_meta_is_deleting(const fl_json *object);

/* When its deletion was asked for, in seconds since 1970: a grace period puts the timestamp later.
 */
bool fl_meta_deleted_at(const fl_json *object, int64_t *seconds);

/* How the annotation of an object's id begins; see core/identity.h. */
#define FL_ID_PREFIX "id.finlua"

/* With a key, it names the record of core/records/selection.h. */
#define FL_SELECTION_PREFIX "selection.finlua."
#define FL_RETAIN_ANNOTATION "finlua/retain"

/* Whether its owner asks that its data be kept: finlua/retain has any value but "false". */
bool fl_meta_is_retained(const fl_json *object);

bool fl_meta_has_finalizer(const fl_json *object, const char *key);
bool fl_meta_has_any_finalizer(const fl_json *object, const fl_json *keys);
bool fl_meta_add_finalizer(fl_json *object, const char *key, bool *changed, fl_error *err);

/* Refuses a list that would give a deleted object a key that it lacks. */
bool fl_meta_check_finalizers(const fl_json *object, const fl_json *list, fl_error *err);

/* Removes every copy, and says whether there was one. */
bool fl_meta_remove_finalizer(fl_json *object, const char *key);

/* The owner reference that is the controller, or NULL. */
fl_json *fl_meta_controller(const fl_json *object);

/* By UID. Nothing is owned by an owner that has none. */
bool fl_meta_is_owned_by(const fl_json *object, const fl_json *owner);

/* 0 for a resource version that is no number. */
int64_t fl_version_number(const char *version);
int64_t fl_meta_version(const fl_json *object);

#endif
