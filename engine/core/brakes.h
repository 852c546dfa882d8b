/* What an engine remembers for the `brake` and `rate` of its keys, and its pauses. It lasts through
 * reloads and changes of leader, and the reconciler and a host's calls share it. */
#ifndef FL_CORE_BRAKES_H
#define FL_CORE_BRAKES_H

#include "base/map.h"
#include "core/finalizer.h"
#include "core/pauses.h"

/* A zeroed one is empty. */
typedef struct fl_brakes {
    fl_pauses pauses;
    fl_map meters; /* by key */
} fl_brakes;

/* What has been counted for one key. */
typedef struct fl_meter {
    fl_map_node node;
    fl_brakes *brakes;
    fl_window attempts;
    struct fl_deletion *deletions; /* in any order and with repeats, until they are tidied */
    size_t count, capacity;
    bool has_news;      /* since they were last judged */
    int64_t resumed_at; /* the last resume that they were brought in line with */
    char key[];
} fl_meter;

/* The key's meter, which lasts as long as the brakes do. NULL when out of memory. */
fl_meter *fl_meter_for(fl_brakes *brakes, const char *key);

/* Counts the object's deletion or deselection, if the key has a brake and holds it. Each counts
 * once. False when out of memory. */
bool fl_meter_count(fl_meter *meter, const fl_finalizer *finalizer, const fl_json *object);

typedef enum fl_trip {
    FL_TRIP_NONE,
    FL_TRIP_NOW,    /* it has just paused the key */
    FL_TRIP_UNKNOWN /* out of memory, so start nothing */
} fl_trip;

/* Pauses the key if too many objects were deleted. This forgets old deletions, so call it only once
 * the pauses are read and every object is listed. `now` is in seconds since 1970. */
fl_trip fl_meter_judge(fl_meter *meter, const fl_finalizer *finalizer, double now);

/* Pauses the key for a trip that an earlier process saw, unless the key has been resumed since.
 * False when out of memory. */
bool fl_brakes_recall(fl_brakes *brakes, const fl_json *names, int64_t tripped_at_ms);

/* Forgets what was counted, as a new process would have. The pauses stay. */
void fl_brakes_forget(fl_brakes *brakes);
void fl_brakes_free(fl_brakes *brakes);

#endif
