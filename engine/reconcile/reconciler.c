/* The keys that are served, each in its slot. */
#include <stdlib.h>
#include <string.h>

#include "reconcile/holds/holds.h"
#include "reconcile/holds/pause_lease.h"
#include "reconcile/holds/rivals.h"
#include "reconcile/holds/stops.h"
#include "reconcile/protect/protect.h"
#include "reconcile/protect/protection.h"
#include "reconcile/report/annotation.h"
#include "reconcile/report/report.h"
#include "reconcile/task/call.h"
#include "reconcile/task/cleanup.h"
#include "reconcile/task/hosted.h"
#include "reconcile/task/job.h"
#include "reconcile/task/late.h"
#include "reconcile/task/stored.h"
#include "reconcile/task/swept.h"
#include "reconcile/task/tombstoned.h"
#include "reconcile/watch/binding.h"
#include "reconcile/watch/copies.h"
#include "reconcile/watch/missed.h"
#include "reconcile/watch/rights.h"
#include "reconcile/watch/source.h"
#include "reconcile/watch/strays.h"

enum { QUICK_AT_ONCE = 48 }; /* tasks of one key that make no attempt */

static void free_slot(fl_slot *slot)
{
    for (fl_origin origin = 0; origin < FL_ORIGIN_COUNT; origin++)
        fl_tasks_clear(&slot->cleanups[origin]);
    fl_list_remove(&slot->link);
    fl_finalizer_release(slot->finalizer);
    fl_lane_free(&slot->lane);
    fl_lane_free(&slot->quick_lane);
    fl_copies_free(slot);
    fl_strays_free(slot);
    fl_json_free(slot->former);
    fl_json_free(slot->stopped);
    fl_json_free(slot->yielded);
    fl_json_free(slot->rivals);
    fl_call_cancel(&slot->review);
    fl_timer_stop(slot->reconciler->options.clock, &slot->hold_timer);
    free(slot->key);
    free(slot);
}

static bool has_tasks(const fl_slot *slot)
{
    for (fl_origin origin = 0; origin < FL_ORIGIN_COUNT; origin++)
        if (slot->cleanups[origin].by_id.count)
            return true;
    return false;
}

static void refit(fl_timer *timer)
{
    fl_reconciler *reconciler = FL_OWNER(timer, fl_reconciler, refit);

    fl_list_each_of (fl_source, link, source, &reconciler->sources) {
        if (source->lost)
            fl_bindings_lose(source);
        source->lost = false;
        if (!fl_source_refit(source))
            fl_refit_later(reconciler, 1);
    }
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots)
        if (!slot->finalizer && !has_tasks(slot))
            free_slot(slot);
}

static fl_slot *find_slot(const fl_reconciler *reconciler, const char *key)
{
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots)
        if (strcmp(slot->key, key) == 0)
            return slot;
    return NULL;
}

static fl_slot *add_slot(fl_reconciler *reconciler, const char *key)
{
    fl_slot *slot = calloc(1, sizeof *slot);

    if (!slot || !(slot->meter = fl_meter_for(reconciler->options.brakes, key)) ||
        !(slot->key = strdup(key))) {
        free(slot);
        return NULL;
    }
    slot->reconciler = reconciler;
    fl_list_init(&slot->bindings);
    for (fl_origin origin = 0; origin < FL_ORIGIN_COUNT; origin++)
        slot->cleanups[origin] = (fl_tasks){
            .type = &FL_CLEANUP, .reconciler = reconciler, .slot = slot, .lane = &slot->lane};
    slot->cleanups[FL_HOSTED].subject = &FL_HOSTED_SUBJECT;
    slot->cleanups[FL_SWEPT].subject = &FL_SWEPT_SUBJECT;
    slot->cleanups[FL_TOMBSTONED].subject = &FL_TOMBSTONED_SUBJECT;
    slot->cleanups[FL_LATE].subject = &FL_LATE_SUBJECT;
    fl_lane_init(&slot->lane, &reconciler->queue, 0);
    fl_lane_init(&slot->quick_lane, &reconciler->queue, QUICK_AT_ONCE);
    slot->quick_lane.spare = QUICK_AT_ONCE / 4;
    fl_list_init(&slot->untold_copies);
    fl_list_append(&reconciler->slots, &slot->link);
    return slot;
}

static void hurry(fl_map_node *node, void *context)
{
    (void)context;
    fl_task_hurry(FL_OWNER(node, fl_task, node), FL_NEWS_SCRIPT);
}

static void warn_of_excluded(const fl_reconciler_options *options, const fl_finalizer *finalizer)
{
    bool covers_any = false;

    fl_json_each (name, finalizer->namespaces ? options->namespaces : NULL)
        covers_any = covers_any || fl_json_has_string(finalizer->namespaces, fl_json_string(name));
    fl_json_each (name, covers_any ? NULL : options->namespaces)
        if (!fl_finalizer_covers(finalizer, fl_json_string(name), options->own_namespace))
            fl_logf(options->log, FINLUA_WARN, (fl_subject){.key = finalizer->key},
                    "objects in %s get the key only if the script's namespaces option names it",
                    fl_json_string(name));
}

/* A version of a key that is ready to serve, so that starting it cannot fail. */
typedef struct arrival {
    fl_finalizer *finalizer;
    fl_slot *slot;
    fl_link bindings;
} arrival;

static bool prepare(arrival *a, fl_reconciler *reconciler)
{
    a->slot = find_slot(reconciler, a->finalizer->key);
    return (a->slot || (a->slot = add_slot(reconciler, a->finalizer->key))) &&
           (!fl_reconciler_watches(reconciler) ||
            fl_bindings_make(&a->bindings, a->slot, a->finalizer));
}

static void serve(arrival *a)
{
    fl_slot *slot = a->slot;
    const fl_reconciler_options *options = &slot->reconciler->options;
    const bool is_reload = slot->finalizer != a->finalizer;
    const bool uses_alike =
        is_reload && slot->finalizer && fl_json_equal(slot->finalizer->uses, a->finalizer->uses);

    if (!slot->finalizer || !fl_finalizer_keeps_like(slot->finalizer, a->finalizer))
        fl_home_list_again(slot->reconciler->home);
    fl_holds_note_selection(slot, a->finalizer);
    fl_protect_stop(slot);
    fl_bindings_adopt(&a->bindings, slot, a->finalizer);
    fl_finalizer_retain(a->finalizer);
    fl_finalizer_release(slot->finalizer);
    slot->finalizer = a->finalizer;
    slot->cleanups[FL_STORED].subject =
        options->duty == FL_REHEARSES ? &FL_REHEARSED_SUBJECT : &FL_STORED_SUBJECT;
    slot->is_derived = a->finalizer->is_derived;
    if (!uses_alike)
        fl_rights_check_uses(slot);
    slot->lane.rate = slot->finalizer->rate;
    slot->lane.spent = &slot->meter->attempts;
    fl_pace_reset(&slot->pace, &slot->lane, slot->finalizer->concurrency,
                  fl_reconciler_watches(slot->reconciler) && options->store->is_remote &&
                      fl_json_count(options->namespaces) != 1);
    fl_protect_start(slot);
    fl_rivals_apply(slot->reconciler->rivals);
    if (is_reload)
        fl_slot_each_task(slot, hurry, NULL);
    fl_holds_check_lane(slot);
    fl_holds_review(slot);
    fl_stops_apply(slot->reconciler);
    fl_pause_lease_sync(slot->reconciler->pause_lease);
}

static void dismiss(fl_map_node *node, void *context)
{
    (void)context;
    fl_task_dismiss(FL_OWNER(node, fl_task, node));
}

static void vacate(fl_slot *slot)
{
    fl_protect_stop(slot);
    fl_bindings_free(&slot->bindings);
    fl_finalizer_release(slot->finalizer);
    slot->finalizer = NULL;
    fl_copies_free(slot);
    fl_strays_free(slot);
    fl_slot_each_task(slot, dismiss, NULL);
}

static void drop_protection(const fl_slot *slot)
{
    fl_slot *derived = slot->protection->slot;

    fl_slot_log(
        derived, NULL, FINLUA_WARN,
        "the key has no owner now that %s protects nothing: take it off with finlua retire %s",
        slot->key, derived->key);
    vacate(derived);
}

/* False when out of memory. */
static bool put(fl_reconciler *reconciler, fl_finalizer *finalizer)
{
    arrival own = {.finalizer = finalizer}, derived = {0};

    fl_list_init(&own.bindings);
    fl_list_init(&derived.bindings);
    const bool ok = prepare(&own, reconciler) &&
                    (!finalizer->protects || !fl_reconciler_watches(reconciler) ||
                     ((derived.finalizer = fl_protect_derive(reconciler, finalizer)) &&
                      prepare(&derived, reconciler)));
    if (ok) {
        serve(&own);
        if (derived.finalizer)
            serve(&derived);
        else if (own.slot->protection)
            drop_protection(own.slot);
        if (fl_reconciler_watches(reconciler))
            warn_of_excluded(&reconciler->options, finalizer);
    }
    fl_bindings_free(&own.bindings);
    fl_bindings_free(&derived.bindings);
    fl_finalizer_release(derived.finalizer);
    return ok;
}

bool fl_reconciler_put(fl_reconciler *reconciler, fl_finalizer *finalizer, fl_error *err)
{
    const fl_slot *slot = find_slot(reconciler, finalizer->key);

    if (slot && slot->finalizer == finalizer)
        return true;
    const bool ok = put(reconciler, finalizer);

    /* Refit now, or a task on a resource that the key has given up could start on the new version.
     */
    refit(&reconciler->refit);
    return ok || fl_no_memory(err);
}

void fl_reconciler_remove(fl_reconciler *reconciler, const char *key)
{
    fl_slot *slot = find_slot(reconciler, key);

    if (!slot)
        return;
    if (slot->protection)
        vacate(slot->protection->slot);
    vacate(slot);
    refit(&reconciler->refit);
}

/* Ends all that uses the store. */
static void stop_watching(fl_reconciler *reconciler)
{
    fl_queue_pause(&reconciler->queue);
    fl_list_each_of (fl_source, link, source, &reconciler->sources)
        fl_missed_free(source);
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots) {
        fl_tasks_clear(&slot->cleanups[FL_LATE]);
        fl_tasks_clear(&slot->cleanups[FL_TOMBSTONED]);
        fl_copies_free(slot);
        fl_strays_free(slot);
        if (slot->is_derived)
            vacate(slot);
        fl_bindings_free(&slot->bindings);
        fl_call_cancel(&slot->review);
        fl_json_free(slot->former);
        slot->former = NULL;
        slot->lane.is_draining = false;
    }
    fl_list_drain_of (fl_source, link, source, &reconciler->sources)
        fl_source_free(source);
    fl_pause_lease_free(reconciler->pause_lease);
    reconciler->pause_lease = NULL;
    fl_rivals_free(reconciler->rivals);
    reconciler->rivals = NULL;
    fl_home_free(reconciler->home);
    reconciler->home = NULL;
    reconciler->adoptions = NULL;
    fl_stops_free(reconciler);
    fl_reconciler_drop_events(reconciler);
}

static void on_pauses(fl_reconciler *reconciler)
{
    fl_rivals_apply(reconciler->rivals);
    fl_holds_review_all(reconciler);
}

static void doubt_ownership(fl_map_node *node, void *unused)
{
    (void)unused;
    fl_cleanup_doubt_ownership(FL_OWNER(node, fl_task, node));
}

static void on_adopted(fl_reconciler *reconciler, const char *uid)
{
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots) {
        fl_copies_review(slot, uid);
        if (!uid)
            fl_slot_each_task(slot, doubt_ownership, NULL);
        for (fl_origin origin = 0; uid && origin < FL_ORIGIN_COUNT; origin++) {
            fl_task *task = fl_task_find(&slot->cleanups[origin], uid);

            if (task)
                fl_cleanup_doubt_ownership(task);
        }
    }
}

/* What could not be told without the home can be told now. */
static void ask_again(fl_map_node *node, void *unused)
{
    fl_task *task = FL_OWNER(node, fl_task, node);

    (void)unused;
    if (task->standing.ownership == FL_OWNER_UNKNOWN)
        fl_cleanup_doubt_ownership(task);
    if (task->standing.namesake_at == FL_NAMESAKE_UNKNOWN && !task->run)
        task->standing.namesake_at = 0;
}

static void on_home_settled(fl_reconciler *reconciler)
{
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots)
        fl_slot_each_task(slot, ask_again, NULL);
    fl_holds_review_all(reconciler);
}

static bool follow_home(fl_reconciler *reconciler)
{
    static const fl_home_events events = {.settled = on_home_settled,
                                          .adopted = on_adopted,
                                          .lists = fl_tombstoned_unlist,
                                          .tombstone = fl_tombstoned_observe,
                                          .gone = fl_tombstoned_end};

    reconciler->home = fl_home_new(reconciler, &events);
    reconciler->adoptions = reconciler->home ? &reconciler->home->adoptions : NULL;
    return reconciler->home;
}

bool fl_reconciler_configure(fl_reconciler *reconciler, const fl_reconciler_options *options,
                             fl_error *err)
{
    const bool stays_idle =
        reconciler->options.duty == FL_STANDS_BY && options->duty == FL_STANDS_BY;

    if (!stays_idle)
        stop_watching(reconciler);
    reconciler->options = *options;
    if (stays_idle)
        return true;
    fl_queue_resume(&reconciler->queue);
    bool ok =
        !options->home || (reconciler->pause_lease = fl_pause_lease_new(reconciler, on_pauses));
    if (ok && options->home && options->name)
        ok = (reconciler->rivals = fl_rivals_new(reconciler, fl_holds_review_all)) != NULL;
    ok = ok && (!options->records_home || follow_home(reconciler));
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots)
        ok = ok && (!slot->finalizer || slot->is_derived || put(reconciler, slot->finalizer));
    refit(&reconciler->refit);
    return ok || fl_no_memory(err);
}

fl_reconciler *fl_reconciler_new(const fl_reconciler_options *options)
{
    fl_reconciler *reconciler = calloc(1, sizeof *reconciler);

    if (!reconciler)
        return NULL;
    reconciler->options = *options;
    reconciler->refit.fire = refit;
    fl_list_init(&reconciler->slots);
    fl_list_init(&reconciler->sources);
    fl_list_init(&reconciler->events);
    fl_list_init(&reconciler->calls);
    fl_queue_init(&reconciler->queue, options->clock, fl_task_start);
    fl_annotation_init(reconciler);
    fl_job_queue_init(reconciler);
    if (fl_reconciler_configure(reconciler, options, &(fl_error){0}))
        return reconciler;
    fl_reconciler_free(reconciler);
    return NULL;
}

void fl_reconciler_free(fl_reconciler *reconciler)
{
    if (!reconciler)
        return;
    fl_host_calls_stop(reconciler, true);
    fl_queue_pause(&reconciler->annotations);
    fl_queue_pause(&reconciler->jobs);
    stop_watching(reconciler);
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots)
        free_slot(slot);
    fl_map_free(&reconciler->first_calls);
    fl_lane_free(&reconciler->annotation_lane);
    fl_job_queue_free(reconciler);
    fl_timer_stop(reconciler->options.clock, &reconciler->refit);
    free(reconciler);
}

void fl_reconciler_heed_pauses(fl_reconciler *reconciler)
{
    fl_pause_lease_sync(reconciler->pause_lease);
    fl_holds_review_all(reconciler);
}

uint64_t fl_reconciler_rival_changes(const fl_reconciler *reconciler)
{
    return reconciler->rival_changes;
}

/* An object that never had the key is lost with the engine, unless its tombstone is saved. */
static void count_unsaved(fl_map_node *node, void *count)
{
    const fl_task *task = FL_OWNER(node, fl_task, node);

    *(unsigned *)count += task->standing.needs_tombstone && task->rest == FL_REST_TURN &&
                          !fl_task_slot(task)->quick_lane.is_closed;
}

unsigned fl_reconciler_drain(fl_reconciler *reconciler)
{
    unsigned cleanups = 0, unsaved = reconciler->replays;

    fl_list_each_of (fl_slot, link, slot, &reconciler->slots) {
        fl_lane *lane = &slot->lane;

        if (!lane->is_draining) {
            lane->is_draining = true;
            fl_lane_refresh(lane);
        }
        cleanups += lane->running + slot->quick_lane.running;
        fl_map_each(&slot->cleanups[FL_LATE].by_id, count_unsaved, &unsaved);
    }
    cleanups += unsaved;
    if (!cleanups)
        fl_queue_pause(&reconciler->queue);
    return reconciler->queue.running + unsaved + fl_pause_lease_is_writing(reconciler->pause_lease);
}

static void note_if_timed(fl_indexed *entry, void *found)
{
    *(bool *)found = *(bool *)found || fl_timer_is_running(&entry->timer);
}

bool fl_reconciler_awaits_tombstone(const fl_reconciler *reconciler)
{
    bool found = false;

    if (reconciler->home)
        fl_index_each(&reconciler->home->index, note_if_timed, &found);
    return found;
}

bool fl_reconciler_is_idle(const fl_reconciler *reconciler)
{
    fl_list_each_of (fl_source, link, source, &reconciler->sources)
        if (!fl_source_is_synced(source))
            return false;
    return !reconciler->busy && fl_home_is_settled(reconciler->home) &&
           !fl_timer_is_running(&reconciler->refit) &&
           !fl_pause_lease_is_writing(reconciler->pause_lease);
}
