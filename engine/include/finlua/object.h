/* Kubernetes objects and their metadata. Lua's methods of the same names run the same code.
 *
 * Borrowed text lasts until the object is changed or freed. In it U+0000 is the two bytes C0 80.
 * A getter takes a NULL object as an empty one. A setter checks its value, leaves the object as it
 * was if it fails, and removes the field when given NULL or an empty value.
 */
#ifndef FINLUA_OBJECT_H
#define FINLUA_OBJECT_H

#include "finlua/common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct finlua_object finlua_object;

/* From one JSON or YAML document, in UTF-8 or, with a byte-order mark, UTF-16. It must be a map,
 * and needs no field: "{}" gives a blank object. Empty text, several documents, and metadata of the
 * wrong types are FINLUA_ERR_INPUT. YAML is read as kubectl reads it, and every value is kept
 * exactly. */
FINLUA_API finlua_status finlua_object_parse(const char *text, size_t size, finlua_object **object,
                                             finlua_error *error);
FINLUA_API void finlua_object_free(finlua_object *object);

/* Both give NULL when out of memory. */
FINLUA_API finlua_object *finlua_object_deep_copy(const finlua_object *object);
FINLUA_API char *finlua_object_to_json(const finlua_object *object);

/* Text. An absent field reads as "". */
FINLUA_API const char *finlua_object_get_api_version(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_api_version(finlua_object *object, const char *value,
                                                       finlua_error *error);
FINLUA_API const char *finlua_object_get_kind(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_kind(finlua_object *object, const char *value,
                                                finlua_error *error);
FINLUA_API const char *finlua_object_get_namespace(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_namespace(finlua_object *object, const char *value,
                                                     finlua_error *error);
FINLUA_API const char *finlua_object_get_name(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_name(finlua_object *object, const char *value,
                                                finlua_error *error);
FINLUA_API const char *finlua_object_get_generate_name(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_generate_name(finlua_object *object, const char *value,
                                                         finlua_error *error);
FINLUA_API const char *finlua_object_get_uid(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_uid(finlua_object *object, const char *value,
                                               finlua_error *error);
FINLUA_API const char *finlua_object_get_resource_version(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_resource_version(finlua_object *object,
                                                            const char *value, finlua_error *error);
FINLUA_API const char *finlua_object_get_self_link(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_self_link(finlua_object *object, const char *value,
                                                     finlua_error *error);

/* RFC 3339 text. An absent one reads as NULL. */
FINLUA_API const char *finlua_object_get_creation_timestamp(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_creation_timestamp(finlua_object *object,
                                                              const char *value,
                                                              finlua_error *error);
FINLUA_API const char *finlua_object_get_deletion_timestamp(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_deletion_timestamp(finlua_object *object,
                                                              const char *value,
                                                              finlua_error *error);

/* An absent one reads as 0. */
FINLUA_API int64_t finlua_object_get_generation(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_generation(finlua_object *object, int64_t value,
                                                      finlua_error *error);

/* The getter says whether there is one. */
FINLUA_API bool finlua_object_get_deletion_grace_period_seconds(const finlua_object *object,
                                                                int64_t *value);
FINLUA_API finlua_status finlua_object_set_deletion_grace_period_seconds(finlua_object *object,
                                                                         const int64_t *value,
                                                                         finlua_error *error);

/* Maps and lists, as JSON text. An absent one reads as {} or []; NULL means out of memory. At most
 * one owner reference is the controller, and an object that is being deleted takes no new
 * finalizer. */
FINLUA_API char *finlua_object_get_labels(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_labels(finlua_object *object, const char *json,
                                                  finlua_error *error);
FINLUA_API char *finlua_object_get_annotations(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_annotations(finlua_object *object, const char *json,
                                                       finlua_error *error);
FINLUA_API char *finlua_object_get_finalizers(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_finalizers(finlua_object *object, const char *json,
                                                      finlua_error *error);
FINLUA_API char *finlua_object_get_owner_references(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_owner_references(finlua_object *object, const char *json,
                                                            finlua_error *error);
FINLUA_API char *finlua_object_get_managed_fields(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_managed_fields(finlua_object *object, const char *json,
                                                          finlua_error *error);

/* One value, or NULL if there is none. */
FINLUA_API const char *finlua_object_get_label(const finlua_object *object, const char *key);
FINLUA_API const char *finlua_object_get_annotation(const finlua_object *object, const char *key);

/* Any top-level member, such as "spec" or "status", as JSON text; "null" if it is absent. */
FINLUA_API char *finlua_object_get_member(const finlua_object *object, const char *name);
FINLUA_API finlua_status finlua_object_set_member(finlua_object *object, const char *name,
                                                  const char *json, finlua_error *error);

/* The core group is "". A part that is too long for its field is cut. */
typedef struct finlua_gvk {
    char group[256], version[64], kind[64];
} finlua_gvk;

FINLUA_API finlua_gvk finlua_object_get_gvk(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_gvk(finlua_object *object, const char *group,
                                               const char *version, const char *kind,
                                               finlua_error *error);

/* A list is an object too, with a resource version and these. Its items are borrowed. */
FINLUA_API const char *finlua_object_get_continue(const finlua_object *object);
FINLUA_API finlua_status finlua_object_set_continue(finlua_object *object, const char *value,
                                                    finlua_error *error);
FINLUA_API bool finlua_object_get_remaining_item_count(const finlua_object *object, int64_t *value);
FINLUA_API finlua_status finlua_object_set_remaining_item_count(finlua_object *object,
                                                                const int64_t *value,
                                                                finlua_error *error);

/* The item after `item`, or the first if that is NULL; NULL at the end. */
FINLUA_API const finlua_object *finlua_object_next_item(const finlua_object *list,
                                                        const finlua_object *item);

FINLUA_API bool finlua_object_is_deleting(const finlua_object *object);
FINLUA_API bool finlua_object_has_finalizer(const finlua_object *object, const char *key);

/* `changed` may be NULL. */
FINLUA_API finlua_status finlua_object_add_finalizer(finlua_object *object, const char *key,
                                                     bool *changed, finlua_error *error);

/* Removes every copy of the key, and says whether there was one. */
FINLUA_API bool finlua_object_remove_finalizer(finlua_object *object, const char *key);

/* The owner reference that is the controller, as JSON text; "null" if there is none. */
FINLUA_API char *finlua_object_get_controller(const finlua_object *object);

/* By the owner's UID. */
FINLUA_API bool finlua_object_is_owned_by(const finlua_object *object, const finlua_object *owner);

#ifdef __cplusplus
}
#endif
#endif
