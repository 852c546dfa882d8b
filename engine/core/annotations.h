/* The annotations that a key has on an object that it holds. object/names.h has their prefixes. */
#ifndef FL_CORE_ANNOTATIONS_H
#define FL_CORE_ANNOTATIONS_H

#include "base/json.h"

/* The first annotation of the object with this prefix and one of these names, or NULL. */
const fl_json *fl_annotation_find(const fl_json *object, const char *prefix, const fl_json *names);

/* A hash of all of them; 0 if there is none. */
uint32_t fl_annotations_hash(const fl_json *object, const char *prefix, const fl_json *names);

/* Whether a deleted object has the finalizer "orphan", or the key's annotation says that it had. */
bool fl_was_orphaned(const fl_json *object, const fl_json *names);

/* A mark is an annotation that a command puts on one deleted object: {v, uid, atMs, by, reason}. It
 * is a stored format, which docs/on-call.md describes. Gives the latest one with this prefix and
 * one of these names, or NULL. One that was copied from another object does not count. */
fl_json *fl_mark_read(const fl_json *object, const char *prefix, const fl_json *names);

/* A mark's text, for the caller to free. `at` is in milliseconds since 1970. */
char *fl_mark_write(const fl_json *object, int64_t at, const char *by);

/* Whether the annotation goes when `names` are taken off. `heirs` is as for fl_journal_goes_with.
 */
bool fl_annotation_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                             const fl_json *heirs);

#endif
