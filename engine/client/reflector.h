/* Follows one resource: lists it in pages, watches from there, resumes, and lists again when the
 * server has forgotten our resource version or was out of reach. It keeps no objects, and never
 * gives up. */
#ifndef FL_CLIENT_REFLECTOR_H
#define FL_CLIENT_REFLECTOR_H

#include "client/shortcut.h"

typedef struct fl_reflector fl_reflector;

/* No callback may stop or restart the reflector. */
typedef struct fl_reflector_events {
    /* A full list is about to be asked for. One that never ends is followed by another. */
    void (*list_begins)(fl_reflector *reflector);

    /* The object's current state, or that it is gone. False asks for a new list, later. */
    bool (*object)(fl_reflector *reflector, const fl_json *object, bool deleted);

    /* What was not reported since `list_begins` does not exist. */
    void (*list_ends)(fl_reflector *reflector);

    /* It has caught up, and a watch has opened. Optional. */
    void (*watching)(fl_reflector *reflector);

    /* It will try again. */
    void (*fails)(fl_reflector *reflector, const fl_error *err);
} fl_reflector_events;

/* Zero it and set the first group of fields; what they point to must outlive it. */
struct fl_reflector {
    fl_clock *clock;
    fl_store *store;
    fl_request scope; /* kind, namespace, metadata_only and selectors */
    const fl_reflector_events *events;
    void *context;

    /* Changes are reported while the later pages of a list are read. A page then leaves out the
     * objects of which something newer has been reported. */
    bool watches_ahead;

    /* The first list and the hourly ones may take the shortcut of shortcut.h. */
    bool takes_shortcut;

    bool is_in_page;   /* the object that is being reported is from a list */
    bool is_new;       /* it is from the event of its creation */
    bool synced;       /* the last list is complete, and nothing has failed or stalled since */
    bool was_broken;   /* `fails` has been called since `watching` last returned */
    bool is_forbidden; /* the last reply was a 403 */

    fl_call *call;
    fl_timer timer;
    char *version; /* where to watch from; NULL when a list is needed */
    double listed_at, watched_at;
    unsigned failures, pages;

    /* During a list: the watch, its resource version, and the UIDs that it has reported */
    fl_call *ahead;
    char *ahead_version;
    fl_json *newer;
    size_t newer_count;

    fl_shortcut shortcut;
    int64_t least_version; /* the last that was watched before this list */
    unsigned shortcuts;    /* in a row */
    bool needs_pages;      /* the next list must not rest on the server's cache */

    /* After a shortcut the watch starts at the cache's version. An event up to `listed_version`
     * shows that the cache was behind, and those up to `reported_version` are repeats. */
    int64_t listed_version, reported_version;
};

/* Starts, or starts again, with a list. */
void fl_reflector_start(fl_reflector *reflector);

/* While an event is reported: a version from which another watch would show that event. */
const char *fl_reflector_version_before(const fl_reflector *reflector);

void fl_reflector_stop(fl_reflector *reflector);

#endif
