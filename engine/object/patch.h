/* Patches. Each function returns NULL, or false, only when out of memory. */
#ifndef FL_OBJECT_PATCH_H
#define FL_OBJECT_PATCH_H

#include "base/json.h"

/* The merge patch that does to `fresh` what was done between `before` and `after`; {} if `fresh`
 * needs nothing. A list is replaced whole, except that conditions are merged by their type. */
fl_json *fl_patch_rebase(const fl_json *before, const fl_json *after, const fl_json *fresh);

/* Makes a merge patch fail unless the object is still exactly `seen`, by UID and version. */
bool fl_patch_guard_version(fl_json *patch, const fl_json *seen);

/* A merge patch as a JSON Patch that fails unless the UID, the deletion timestamp and every field
 * it touches are as in `seen`. Writes to other fields do not disturb it. */
fl_json *fl_patch_guard_fields(const fl_json *patch, const fl_json *seen);

/* The merge patch that sets an annotation of a key. It repeats the finalizer list of `seen`, so
 * that it is guarded by it and cannot land after the key's release. */
fl_json *fl_patch_annotation(const fl_json *seen, const char *name, const char *text,
                             fl_error *err);

/* Applies a merge patch (RFC 7386) to a map. */
bool fl_patch_merge(fl_json *target, const fl_json *patch);

#endif
