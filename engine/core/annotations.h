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

/* Whether the annotation goes when `names` are taken off. `heirs` is as for fl_journal_goes_with.
 */
bool fl_annotation_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                             const fl_json *heirs);

#endif
