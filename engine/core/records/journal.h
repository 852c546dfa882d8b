/* The journal of one key's steps on one object: an annotation, and a stored format that
 * docs/formats.md describes. Nothing here does I/O.
 *
 * In memory it is the annotation's JSON: {v, uid, key, names, steps: [{name, state, ...}]}. */
#ifndef FL_CORE_RECORDS_JOURNAL_H
#define FL_CORE_RECORDS_JOURNAL_H

#include "core/records.h"

enum {
    FL_JOURNAL_LIMIT = 32 << 10,
    FL_STEP_VALUE_LIMIT = 4 << 10,
    FL_STEP_NAME_LIMIT = 128,
    FL_STEP_WHY_LIMIT = 200 /* of the reason why a step is broken */
};

typedef enum fl_step_state {
    FL_STEP_ABSENT,
    FL_STEP_BEGUN,
    FL_STEP_DONE,     /* it has a `value`, and perhaps `by`; with "uid" there, the hashes too */
    FL_STEP_BROKEN,   /* it has `why`, and hashes of the `script` that broke it and of its `code` */
    FL_STEP_FORGOTTEN /* only its count of `forgets` is left */
} fl_step_state;

/* The object's journal under any of a key's names, or a new one. `annotation` gets its name. */
fl_json *fl_journal_read(const fl_json *object, const fl_json *names,
                         char annotation[FL_ANNOTATION_NAME_SIZE], fl_error *err);

/* Whether fl_journal_read would find exactly this text under one of the names, whose annotation it
 * gives. That spares reading a journal again. `text` may be NULL. */
bool fl_journal_is(const fl_json *object, const fl_json *names, const char *text,
                   char annotation[FL_ANNOTATION_NAME_SIZE]);

/* False if fl_journal_read is sure to make a new one. */
bool fl_journal_may_exist(const fl_json *object, const fl_json *names);

/* Whether the journal in that annotation would be lost if the key's aliases were dropped. */
bool fl_journal_lacks_key(const fl_json *object, const char *annotation, const char *key);

/* The annotation's text, for the caller to free. It fails if the journal is too large, or the
 * object has no room for it. */
char *fl_journal_write(const fl_json *journal, const fl_json *object, const char *annotation,
                       fl_error *err);

/* What counts toward FL_JOURNAL_LIMIT, of a journal that has this text. */
size_t fl_journal_size(const fl_json *journal, const char *text);

/* Puts in a copy of the entry, unless the journal of that size would grow too large. Keeps `*size`
 * true. */
bool fl_journal_add(fl_json *journal, size_t *size, const fl_json *entry, fl_error *err);

/* A step's entry, or NULL. */
fl_json *fl_journal_find(const fl_json *journal, const char *step);
fl_step_state fl_step_state_of(const fl_json *entry);

/* A new entry in that state, with the count of forgets of `earlier`, which may be NULL. */
fl_json *fl_step_entry(const char *step, fl_step_state state, const fl_json *earlier);

/* Takes the entry over. It replaces one of its name. */
bool fl_journal_put(fl_json *journal, fl_json *entry);

/* Drops what the journal has on a step, and gives that step a new id. */
bool fl_journal_forget(fl_json *journal, const char *step);

/* Whether this annotation is a journal that goes when `names` are taken off the object: it is
 * theirs, and none of its other names stays, nor one of `heirs`, which may be NULL. */
bool fl_journal_goes_with(const fl_json *annotation, const fl_json *object, const fl_json *names,
                          const fl_json *heirs);

#endif
