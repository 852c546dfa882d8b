#include "reconcile/holds/holds.h"

#include <stdio.h>

#include "reconcile/holds/pause_lease.h"
#include "reconcile/holds/rivals.h"
#include "reconcile/home/home.h"
#include "reconcile/report/annotation.h"
#include "reconcile/report/report.h"
#include "reconcile/task/retry.h"

enum { LONG_TURN_SECONDS = 30 }; /* after which an object says that it waits for the rate */

static void review(fl_timer *timer);

static void review_within(fl_slot *slot, double seconds)
{
    fl_clock *clock = slot->reconciler->options.clock;

    if (!fl_timer_is_running(&slot->hold_timer) ||
        slot->hold_timer.due > fl_clock_now(clock) + seconds)
        fl_timer_start(clock, &slot->hold_timer, seconds, review);
}

void fl_holds_review(fl_slot *slot)
{
    review_within(slot, 0);
}

void fl_holds_review_all(fl_reconciler *reconciler)
{
    fl_list_each_of (fl_slot, link, slot, &reconciler->slots)
        fl_holds_review(slot);
}

/* The brake */

/* Where the engine may not list, it starts nothing either, so that holds no other place up. */
static bool sees_all(const fl_source *source)
{
    for (size_t i = 0; i < source->reflector_count; i++)
        if (!source->reflectors[i].synced && !source->reflectors[i].is_forbidden)
            return false;
    return source->reflectors && !source->must_list;
}

static bool has_listed(const fl_slot *slot)
{
    fl_list_each_of (fl_binding, in_slot, binding, &slot->bindings)
        if (!binding->repeats && !binding->unknown &&
            !(binding->source && sees_all(binding->source)))
            return false;
    return true;
}

static void pick_last_deleted(fl_map_node *node, void *context)
{
    const fl_task *task = FL_OWNER(node, fl_task, node), **last = context;

    if (!*last || task->standing.due_at > (*last)->standing.due_at)
        *last = task;
}

/* The Event is about the object that has tripped it or, failing that, the one deleted last. */
static void announce_trip(fl_slot *slot, const fl_json *object)
{
    const fl_reconciler_options *options = &slot->reconciler->options;
    const fl_pause pause = fl_pause_of(&options->brakes->pauses, slot->finalizer->names);
    const fl_task *last = NULL;
    char note[FL_EXPLANATION_SIZE * 2];

    snprintf(note, sizeof note, "%s is paused: %s; see finlua resume %s", slot->key,
             fl_json_get_string(pause.record, "reason"), slot->key);
    const fl_event event = {.object = object,
                            .key = slot->key,
                            .reason = "BrakeTripped",
                            .note = note,
                            .is_warning = true};
    slot->counts.trips++;
    if (!options->store || options->store->is_hosts)
        return;
    if (object)
        fl_reconciler_notify(slot->reconciler, &event);
    else
        fl_map_each(&slot->cleanups[FL_STORED].by_id, pick_last_deleted, &last);
    if (last)
        fl_task_notify(last, event);
}

/* A resume leaves a record. So if an object says that it is paused and the Lease has no record of
 * the key, the Lease was deleted while no engine ran. False when out of memory. */
static bool restore_pause(fl_slot *slot)
{
    fl_reconciler *reconciler = slot->reconciler;
    fl_pauses *pauses = &reconciler->options.brakes->pauses;
    const fl_pause_change change = {.is_on = true,
                                    .by = "",
                                    .reason = "an object says so, and no resume is on record",
                                    .now = fl_reconciler_now(reconciler)};

    if (slot->has_seen_pause && slot->finalizer &&
        !fl_pause_of(pauses, slot->finalizer->names).at) {
        if (!fl_pauses_set(pauses, slot->finalizer->names, change))
            return false;
        fl_pause_lease_sync(reconciler->pause_lease);
        fl_holds_review(slot);
    }
    slot->has_seen_pause = false;
    return true;
}

/* An object may have fallen out by an edit of the script, and nobody has resumed the key since.
 * False when out of memory. */
static bool pause_for_edit(fl_slot *slot)
{
    fl_reconciler *reconciler = slot->reconciler;
    fl_pauses *pauses = &reconciler->options.brakes->pauses;

    if (!slot->resume_after || !slot->finalizer)
        return true;
    const fl_pause pause = fl_pause_of(pauses, slot->finalizer->names);
    const fl_pause_change change = {
        .is_on = true,
        .is_brake = true,
        .by = "its brake",
        .reason =
            "its selection has changed, or is not on record for an object that it does not select",
        .now = fl_reconciler_now(reconciler)};
    if (!pause.is_on && pause.resumed_at <= slot->resume_after) {
        if (!fl_pauses_set(pauses, slot->finalizer->names, change))
            return false;
        announce_trip(slot, NULL);
        fl_pause_lease_sync(reconciler->pause_lease);
        fl_holds_review(slot);
    }

    /* The resume that ends a pause may have been given before the edit. */
    if (pause.resumed_at > slot->resume_after)
        slot->resume_after = 0;
    return true;
}

void fl_holds_note_selection(fl_slot *slot, const fl_finalizer *finalizer)
{
    const int64_t selection = finalizer->on_deselect ? fl_selection_hash(finalizer) : 0;

    if (selection != slot->selection)
        slot->edit_seen_at = slot->resume_after = 0;
    slot->selection = selection;
}

/* Nothing waits for a resume once a person has approved it. The record may be from an earlier time
 * with the same typo, so a resume counts only if this engine has seen the edit before it. */
static void note_edit(fl_slot *slot, const fl_json *object)
{
    int64_t after = fl_awaits_resume(slot->finalizer, object);
    fl_auto_json *approval =
        after ? fl_mark_read(object, FL_APPROVED_PREFIX, slot->finalizer->names) : NULL;

    if (!after || approval)
        return;
    if (!slot->edit_seen_at)
        slot->edit_seen_at = (int64_t)(fl_reconciler_now(slot->reconciler) * 1000);
    after = after > slot->edit_seen_at ? after : slot->edit_seen_at;
    if (after > slot->resume_after) {
        slot->resume_after = after;
        fl_holds_review(slot);
    }
}

static bool check_lane(fl_slot *slot, const fl_json *object)
{
    fl_reconciler *reconciler = slot->reconciler;
    const fl_reading reading = reconciler->options.brakes->pauses.reading;
    fl_lane *lane = &slot->lane;
    bool is_open = reading == FL_READING_DONE && fl_rivals_are_known(reconciler->rivals) &&
                   fl_home_is_settled(reconciler->home) && pause_for_edit(slot) &&
                   restore_pause(slot);

    if (is_open && slot->finalizer && slot->finalizer->brake.max) {
        const fl_trip trip = has_listed(slot) ? fl_meter_judge(slot->meter, slot->finalizer,
                                                               fl_reconciler_now(reconciler))
                                              : FL_TRIP_UNKNOWN;

        is_open = trip != FL_TRIP_UNKNOWN;
        if (trip == FL_TRIP_NOW) {
            announce_trip(slot, object);
            fl_pause_lease_sync(reconciler->pause_lease);
            fl_holds_review(slot);
        }
    }
    if (!is_open && slot->finalizer)
        review_within(slot, 1);
    if (lane->is_closed == is_open) {
        lane->is_closed = slot->quick_lane.is_closed = !is_open;
        fl_lane_refresh(lane);
        fl_lane_refresh(&slot->quick_lane);
    }
    return is_open;
}

bool fl_holds_check_lane(fl_slot *slot)
{
    return check_lane(slot, NULL);
}

bool fl_holds_count(fl_slot *slot, const fl_json *object)
{
    const fl_reconciler_options *options = &slot->reconciler->options;
    const fl_json *names = slot->finalizer->names;

    if (!fl_cleanup_is_due(slot->finalizer, object))
        return true;
    note_edit(slot, object);

    if (options->home && options->name && fl_held_is_paused(object, names)) {
        slot->has_seen_pause = true;
        if (options->brakes->pauses.reading == FL_READING_DONE && !restore_pause(slot))
            return false;
    }

    /* With no Lease to keep a pause, the objects that a brake has held are its only record. */
    const int64_t tripped_at = options->home ? 0 : fl_held_tripped_at(object, names);
    if (tripped_at && !fl_brakes_recall(options->brakes, names, tripped_at))
        return false;
    if (tripped_at)
        fl_holds_review(slot);
    if (!slot->finalizer->brake.max)
        return true;
    if (!fl_meter_count(slot->meter, slot->finalizer, object))
        return false;
    check_lane(slot, object);
    return true;
}

/* Tasks */

/* `rate` is no hold, but an object that it keeps waiting for long must still say why. */
static void note_long_turn(fl_task *task)
{
    fl_slot *slot = fl_task_slot(task);
    const fl_quota rate = slot->finalizer->rate;
    char why[FL_EXPLANATION_SIZE];

    if (!rate.max || !task->group->subject->is_watched ||
        !fl_task_options(task)->store->is_remote || task->attempts ||
        task->note_state == FL_NOTE_SAYS_RATE)
        return;
    if (fl_cleanup_age(task, slot->finalizer) < LONG_TURN_SECONDS) {
        review_within(slot, LONG_TURN_SECONDS);
        return;
    }
    snprintf(why, sizeof why, "it waits for its turn: the key's rate is %zu attempts in %gs",
             rate.max, rate.per);
    fl_annotation_write(
        task, &(fl_note){.rest = FL_REST_TURN, .delay = -1, .why = why, .cause = FL_CAUSE_TURN});
    if (task->note_state != FL_NOTE_OWED)
        task->note_state = FL_NOTE_SAYS_RATE;
}

static void note_again(fl_task *task, const fl_decision *decision)
{
    char why[FL_EXPLANATION_SIZE];

    fl_explain_wait(why, fl_task_slot(task)->finalizer, task->standing, decision);
    fl_annotation_write(task,
                        &(fl_note){.rest = FL_REST_HOLD,
                                   .hold = decision->hold,
                                   .delay = decision->hold == FL_HOLD_DELAY ? decision->wait : -1,
                                   .why = why});
}

/* The lane is closed until the first read, which is soon and needs no word on each object. */
static bool is_worth_a_rest(const fl_task *task, const fl_decision *decision)
{
    const fl_reading reading = fl_task_options(task)->brakes->pauses.reading;

    return decision->hold != FL_HOLD_UNREAD || reading == FL_READING_FORBIDDEN ||
           (reading == FL_READING_DONE && fl_home_is_settled(task->group->reconciler->home));
}

static void apply(fl_task *task, const fl_json *object, bool is_review)
{
    fl_slot *slot = fl_task_slot(task);

    if (task->rest != FL_REST_HOLD && !fl_cleanup_is_about_to_read(task))
        return;
    const fl_decision decision = fl_cleanup_decide_hold(task, slot->finalizer);
    if (!decision.hold) {
        if (fl_task_change_lane(task, decision.need) || task->rest == FL_REST_HOLD)
            fl_task_wake(task);
        if (decision.need == FL_NEEDS_ATTEMPT)
            note_long_turn(task);
    } else if (!is_worth_a_rest(task, &decision)) {
        return;
    } else if (decision.hold != task->hold) {
        fl_cleanup_hold(task, object, &decision);
    } else if (task->note_state == FL_NOTE_OWED && is_review) {
        note_again(task, &decision);
    }
    if (task->note_state == FL_NOTE_OWED && (task->hold || slot->finalizer->rate.max))
        review_within(slot, 1);
}

void fl_holds_apply(fl_task *task, const fl_json *object)
{
    apply(task, object, false);
}

static void review_task(fl_map_node *node, void *unused)
{
    (void)unused;
    apply(FL_OWNER(node, fl_task, node), NULL, true);
}

static void tell_of_pause(fl_slot *slot)
{
    const fl_reconciler_options *options = &slot->reconciler->options;
    const fl_pause pause = fl_pause_of(&options->brakes->pauses, slot->finalizer->names);
    const char *by = fl_json_get_string(pause.record, "by"),
               *reason = fl_json_get_string(pause.record, "reason");
    const int64_t at = pause.is_on ? pause.at : 0;

    if (at != slot->pause_at)
        fl_slot_log(slot, NULL, pause.is_on ? FINLUA_WARN : FINLUA_INFO, "the key is %s%s%s%s%s",
                    pause.is_on ? "paused" : "resumed", *by ? " by " : "", by, *reason ? ": " : "",
                    reason);
    slot->pause_at = at;
}

static void review(fl_timer *timer)
{
    fl_slot *slot = FL_OWNER(timer, fl_slot, hold_timer);

    fl_holds_check_lane(slot);
    if (!slot->finalizer)
        return;
    tell_of_pause(slot);
    fl_slot_each_task(slot, review_task, NULL);
}
