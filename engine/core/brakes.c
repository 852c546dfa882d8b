#include "core/brakes.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "core/deselection.h"
#include "object/meta.h"

enum { LATE_SECONDS = 2 }; /* by which one watch may lag behind another */

typedef struct fl_deletion {
    int64_t at; /* seconds since 1970 */
    uint64_t uid : 63, is_forgiven : 1;
} fl_deletion;

fl_meter *fl_meter_for(fl_brakes *brakes, const char *key)
{
    fl_map_node *node = fl_map_find(&brakes->meters, key);

    if (node)
        return FL_OWNER(node, fl_meter, node);
    fl_meter *meter = calloc(1, sizeof *meter + strlen(key) + 1);
    if (!meter)
        return NULL;
    meter->brakes = brakes;
    meter->node.key = memcpy(meter->key, key, strlen(key) + 1);
    if (fl_map_insert(&brakes->meters, &meter->node))
        return meter;
    free(meter);
    return NULL;
}

/* A resume forgives the deletions before it. Their times are whole seconds, so of those in its own
 * second it forgives the ones that were seen before it was. */
static void heed_resume(fl_meter *meter, int64_t resumed_at)
{
    for (size_t i = 0; resumed_at > meter->resumed_at && i < meter->count; i++)
        meter->deletions[i].is_forgiven = meter->deletions[i].at <= resumed_at / 1000;
    meter->resumed_at = resumed_at;
}

static int by_time(const void *left, const void *right)
{
    const fl_deletion *a = left, *b = right;

    return a->at != b->at ? (a->at < b->at ? -1 : 1) : b->is_forgiven - a->is_forgiven;
}

static int by_object(const void *left, const void *right)
{
    const fl_deletion *a = left, *b = right;

    return a->uid != b->uid ? (a->uid < b->uid ? -1 : 1) : by_time(left, right);
}

/* Sorts them by time, and drops those before `from`. Only an object's earliest is kept: the second
 * delete of a Pod, with no grace, gives it a later time. */
static void tidy(fl_meter *meter, int64_t from)
{
    fl_deletion *all = meter->deletions;
    size_t kept = 0;

    if (!meter->count)
        return;
    qsort(all, meter->count, sizeof *all, by_object);
    for (size_t i = 0; i < meter->count; i++)
        if (all[i].at >= from && (!kept || all[i].uid != all[kept - 1].uid))
            all[kept++] = all[i];
    meter->count = kept;
    qsort(all, meter->count, sizeof *all, by_time);
}

static bool make_room(fl_meter *meter)
{
    if (meter->count < meter->capacity)
        return true;
    tidy(meter, INT64_MIN);

    const size_t capacity = 2 * meter->count + 16;
    fl_deletion *deletions = realloc(meter->deletions, capacity * sizeof *deletions);
    if (!deletions)
        return false;
    meter->deletions = deletions;
    meter->capacity = capacity;
    return true;
}

/* A host's objects need have no UID. */
static uint64_t identify(const fl_json *object)
{
    static const fl_field fields[] = {FL_META_namespace, FL_META_name};
    uint64_t hash = fl_hash(fl_meta_string(object, FL_META_uid));

    for (size_t i = 0; i < FL_COUNT(fields); i++) {
        const char *text = fl_meta_string(object, fields[i]);

        hash = fl_hash_bytes(hash, text, strlen(text) + 1);
    }
    return hash;
}

bool fl_meter_count(fl_meter *meter, const fl_finalizer *finalizer, const fl_json *object)
{
    const fl_selection deselection = finalizer->on_deselect == FL_DESELECT_FINALIZE
                                         ? fl_deselection_of(finalizer, object)
                                         : (fl_selection){0};
    int64_t at = deselection.at_ms / 1000;

    if (!finalizer->brake.max || (!deselection.round && !fl_meta_deleted_at(object, &at)) ||
        !fl_finalizer_holds(finalizer, object) || fl_finalizer_retains(finalizer, object))
        return true;
    heed_resume(meter, fl_pause_of(&meter->brakes->pauses, finalizer->names).resumed_at);
    if (!make_room(meter))
        return false;
    meter->deletions[meter->count++] =
        (fl_deletion){at, (identify(object) ^ (uint64_t)deselection.round) & INT64_MAX,
                      at < meter->resumed_at / 1000};
    meter->has_news = true;
    return true;
}

/* They are tidy. */
static bool exceeds(const fl_meter *meter, fl_quota quota)
{
    const fl_deletion *all = meter->deletions;
    size_t first = 0, counted = 0;

    for (size_t last = 0; last < meter->count; last++) {
        counted += !all[last].is_forgiven;
        for (; (double)(all[last].at - all[first].at) >= quota.per; first++)
            counted -= !all[first].is_forgiven;
        if (counted > quota.max)
            return true;
    }
    return false;
}

fl_trip fl_meter_judge(fl_meter *meter, const fl_finalizer *finalizer, double now)
{
    const fl_quota quota = finalizer->brake;
    char reason[128];

    if (!quota.max || !meter->has_news || meter->count <= quota.max)
        return FL_TRIP_NONE;
    const fl_pause pause = fl_pause_of(&meter->brakes->pauses, finalizer->names);
    if (pause.is_on)
        return FL_TRIP_NONE;
    heed_resume(meter, pause.resumed_at);
    tidy(meter, INT64_MIN);
    if (!exceeds(meter, quota)) {
        if (meter->count)
            tidy(meter, meter->deletions[meter->count - 1].at - (int64_t)quota.per - LATE_SECONDS);
        meter->has_news = false;
        return FL_TRIP_NONE;
    }
    snprintf(reason, sizeof reason, "more than %zu objects were deleted%s within %gs", quota.max,
             finalizer->on_deselect == FL_DESELECT_FINALIZE ? " or deselected" : "", quota.per);
    const fl_pause_change change = {
        .is_on = true, .is_brake = true, .by = "its brake", .reason = reason, .now = now};
    return fl_pauses_set(&meter->brakes->pauses, finalizer->names, change) ? FL_TRIP_NOW
                                                                           : FL_TRIP_UNKNOWN;
}

bool fl_brakes_recall(fl_brakes *brakes, const fl_json *names, int64_t tripped_at_ms)
{
    const fl_pause known = fl_pause_of(&brakes->pauses, names);
    const fl_pause_change change = {.is_on = true,
                                    .is_brake = true,
                                    .by = "its brake",
                                    .reason = "it had tripped before this engine started",
                                    .now = ((double)tripped_at_ms + 0.5) / 1000};

    return known.is_on || tripped_at_ms <= known.at ||
           fl_pauses_set(&brakes->pauses, names, change);
}

static void free_meter(fl_map_node *node, void *meters)
{
    fl_meter *meter = FL_OWNER(node, fl_meter, node);

    fl_map_remove(meters, node);
    fl_window_free(&meter->attempts);
    free(meter->deletions);
    free(meter);
}

void fl_brakes_forget(fl_brakes *brakes)
{
    fl_map_each(&brakes->meters, free_meter, &brakes->meters);
    fl_map_free(&brakes->meters);
}

void fl_brakes_free(fl_brakes *brakes)
{
    fl_brakes_forget(brakes);
    fl_pauses_free(&brakes->pauses);
}
