/* The resources a store serves, and finding one by the names kubectl takes. */
#ifndef FL_OBJECT_KIND_H
#define FL_OBJECT_KIND_H

#include "base/json.h"

/* One resource at one version. It lives as long as its catalog, so pointers can be kept and
 * compared. A refreshed catalog may change all but its group, version and resource. */
typedef struct fl_kind {
    struct fl_kind *next;
    char *group, *version, *resource;
    char *api_version; /* "apps/v1" */
    char *name;        /* "deployments.apps" */
    char *kind, *singular;
    fl_json *short_names;
    bool namespaced, has_status;
    size_t rank; /* from 1 in the order of preference; 0 if no longer served */
} fl_kind;

/* A zeroed catalog is empty. */
typedef struct fl_catalog {
    fl_kind *first;
    size_t served;
} fl_catalog;

/* Adds or updates a resource, ranked after those put before it. The caller fills in the two flags.
 * `short_names` is a JSON list or NULL. Returns NULL when out of memory. */
fl_kind *fl_catalog_put(fl_catalog *catalog, const char *group, const char *version,
                        const char *resource, const char *kind, const char *singular,
                        const fl_json *short_names);

/* Marks everything as not served, ahead of putting a fresh list. */
void fl_catalog_retire(fl_catalog *catalog);
void fl_catalog_free(fl_catalog *catalog);

/* `name` is NAME, NAME.GROUP or NAME.VERSION.GROUP, where NAME is a plural, singular, kind or short
 * name and the core group is empty. Built-in groups win, core first; any other ambiguity is an
 * error that lists the candidates. */
const fl_kind *fl_catalog_find(const fl_catalog *catalog, const char *name, fl_error *err);

/* Appends the name for `value`: a string, or a map of group, version and resource. */
bool fl_resource_name(fl_buf *out, const fl_json *value, fl_error *err);

bool fl_group_is_built_in(const char *group);

/* Whether two kinds are the same objects, perhaps at different versions. */
bool fl_kind_same_resource(const fl_kind *a, const fl_kind *b);

#endif
