/* Kubernetes Events. An Event's name is a hash of its content, so a repeat adds to the count of the
 * first.
 */
#ifndef FL_CLIENT_EVENTS_H
#define FL_CLIENT_EVENTS_H

#include "core/ports.h"

typedef struct fl_event {
    const fl_json *object; /* what it is about; its type and metadata are enough */
    const char *key;       /* may be NULL */
    const char *reason, *note;
    bool is_warning;
    bool is_quiet; /* a refusal is logged for debugging alone */
} fl_event;

/* Posts it in the object's namespace, or in "default" if that takes no more. The note is masked,
 * and cut to what the server accepts. A refusal is logged, and `done` hears of it. */
fl_call *fl_event_post(fl_clock *clock, fl_log *log, fl_store *store, const fl_event *event,
                       void (*done)(void *context, const fl_error *err), void *context);

#endif
