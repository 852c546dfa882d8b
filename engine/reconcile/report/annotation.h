/* Says on a held object why it is held: an annotation for `finlua status`, and Events. Nothing
 * waits for either. The annotation is a stored format, which docs/formats.md describes. */
#ifndef FL_RECONCILE_REPORT_ANNOTATION_H
#define FL_RECONCILE_REPORT_ANNOTATION_H

#include "reconcile/task/task.h"

void fl_annotation_init(fl_reconciler *reconciler);

/* Has the annotation written in the store. If too many writes wait already, it is FL_NOTE_OWED. */
void fl_annotation_write(fl_task *task, const fl_note *note);

/* Puts it into an object that a host will save, and says whether that has changed. `is_early` says
 * that the host has called before the task was due. */
bool fl_annotation_put(fl_task *task, const fl_note *note, fl_json *object, bool is_early);

/* Cancels a write that is queued or under way. */
void fl_annotation_cancel(fl_task *task);

#endif
