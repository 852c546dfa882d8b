/* What one attempt did to its object. The engine and the bare registry judge it the same way. */
#ifndef FL_CORE_CHANGES_H
#define FL_CORE_CHANGES_H

#include "core/ports.h"

typedef struct fl_changes {
    fl_json *before, *after; /* both NULL when nothing changed */
    bool updated;            /* outside the status */
    bool status_updated;
} fl_changes;

/* Takes `after` over. Fails if the attempt overstepped, and then `changes` holds what may still be
 * saved: all but the finalizer list if it touched that, and nothing if it changed the object's
 * identity, since the table then describes some other object. Fields that only the server sets
 * are put back without a word. */
bool fl_changes_take(fl_changes *changes, const fl_json *before, fl_json *after, fl_error *err);

void fl_changes_clear(fl_changes *changes);

/* Masks secrets in the text that an attempt has put into the status. Out of memory, the
 * attempt fails. */
void fl_mask_status(const fl_log *log, const fl_json *before, fl_result *result);

#endif
