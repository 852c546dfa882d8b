#include "core/policy.h"

#include <math.h>
#include <stdio.h>

#include "core/records.h"
#include "object/meta.h"
#include "object/names.h"

const char *const FL_HOLD_NAMES[FL_HOLD_COUNT] = {"",        "pause",       "unread",  "approval",
                                                  "delay",   "soft_delete", "copy",    "namesake",
                                                  "overdue", "home",        "restore", "cascade"};

static int64_t time_of_mark(const fl_finalizer *finalizer, const fl_json *object,
                            const char *prefix)
{
    fl_auto_json *mark = fl_mark_read(object, prefix, finalizer->names);

    return fl_json_get_int(mark, "atMs");
}

void fl_standing_update(fl_standing *standing, const fl_finalizer *finalizer, const fl_json *object,
                        const fl_facts *facts)
{
    const int64_t restoring_at = time_of_mark(finalizer, object, FL_RESTORING_PREFIX);

    const fl_selection deselection =
        facts->due == FL_DUE_DELETION ? fl_deselection_of(finalizer, object) : (fl_selection){0};
    const bool lives = deselection.round && !fl_meta_is_deleting(object);

    fl_meta_deleted_at(object, &standing->due_at);
    if (deselection.round)
        standing->due_at = deselection.at_ms / 1000;
    standing->resume_after = deselection.round ? fl_awaits_resume(finalizer, object) : 0;
    standing->is_deselected = deselection.round;
    standing->is_let_go = facts->due == FL_DUE_DELETION && fl_is_let_go(finalizer, object);
    standing->approved_at = time_of_mark(finalizer, object, FL_APPROVED_PREFIX);
    standing->is_restoring = restoring_at && restoring_at >= standing->approved_at;
    standing->is_retained =
        standing->is_let_go || fl_finalizer_retains(finalizer, object) || standing->was_retained;
    standing->is_soft = !lives && fl_soft_period(finalizer, facts->keys, object) > 0;
    standing->ownership =
        finalizer->is_derived
            ? FL_OWNER
            : fl_identity_of(object, facts->adoptions, finalizer->copies).ownership;
}

double fl_time_due(const fl_finalizer *finalizer, fl_standing standing, const fl_facts *facts)
{
    const double period = fmax(standing.period, finalizer->soft_delete);
    const bool counts = facts->due == FL_DUE_TOMBSTONE && period > 0 && !standing.approved_at;

    return (double)standing.due_at + (counts ? period + facts->slack : 0);
}

static double end_of_delay(const fl_finalizer *finalizer, fl_standing standing,
                           const fl_facts *facts)
{
    const bool counts = finalizer->delay > 0 && !standing.approved_at;

    return fl_time_due(finalizer, standing, facts) + (counts ? finalizer->delay + facts->slack : 0);
}

static fl_decision under(fl_hold hold)
{
    return (fl_decision){.need = FL_NEEDS_HOLD, .hold = hold};
}

static fl_decision until(fl_hold hold, double end, const fl_facts *facts)
{
    return (fl_decision){
        .need = FL_NEEDS_HOLD, .hold = hold, .wait = fmax(end - facts->now, FL_SHORTEST_WAIT)};
}

static bool doubts_cascade(const fl_finalizer *finalizer, fl_standing standing,
                           const fl_facts *facts)
{
    return finalizer->verify_cascade && !standing.is_orphaned && !standing.is_plain &&
           !standing.is_retained && !standing.is_deselected && facts->due != FL_DUE_SWEEP;
}

/* The holds that an approval passes. It passes no namesake that has come since. */
static fl_decision decide_approvable(const fl_finalizer *finalizer, fl_standing standing,
                                     const fl_facts *facts)
{
    const bool is_approved = standing.approved_at || facts->due == FL_DUE_SWEEP;
    const double end = end_of_delay(finalizer, standing, facts);

    if (!is_approved && doubts_cascade(finalizer, standing, facts))
        return under(FL_HOLD_CASCADE);
    if (!is_approved && standing.is_overdue)
        return under(FL_HOLD_OVERDUE);
    if (!is_approved && finalizer->approval)
        return under(FL_HOLD_APPROVAL);
    if (!is_approved && finalizer->delay > 0 && facts->now < end)
        return until(FL_HOLD_DELAY, end, facts);
    if (standing.namesake_at > standing.approved_at)
        return under(FL_HOLD_NAMESAKE);
    return (fl_decision){.need = FL_NEEDS_ATTEMPT};
}

fl_decision fl_decide_hold(const fl_finalizer *finalizer, fl_standing standing,
                           const fl_facts *facts)
{
    const double due = fl_time_due(finalizer, standing, facts);

    if (standing.is_restoring)
        return under(FL_HOLD_RESTORE);
    if (!standing.is_history_read && doubts_cascade(finalizer, standing, facts))
        return (fl_decision){.need = FL_NEEDS_HISTORY};
    if (facts->keeps_tombstones && !standing.is_retained &&
        (standing.is_soft || standing.needs_tombstone))
        return (fl_decision){.need = FL_NEEDS_TOMBSTONE};
    if (standing.is_from_elsewhere && !standing.approved_at)
        return under(FL_HOLD_HOME);
    if (due > (double)standing.due_at && facts->now < due)
        return until(FL_HOLD_SOFT_DELETE, due, facts);
    if (facts->pause.is_on && standing.approved_at <= facts->pause.at)
        return under(FL_HOLD_PAUSE);
    if (facts->pause.reading != FL_READING_DONE)
        return under(FL_HOLD_UNREAD);
    if (standing.resume_after && !standing.approved_at &&
        (facts->pause.resumed_at <= standing.resume_after ||
         facts->pause.resumed_at <= facts->edit_seen_at))
        return under(FL_HOLD_PAUSE);
    if (standing.is_retained)
        return (fl_decision){.need = FL_NEEDS_RETAINING};
    if (standing.ownership == FL_OWNER_UNKNOWN)
        return under(FL_HOLD_UNREAD);
    if (standing.ownership != FL_OWNER)
        return finalizer->copies == FL_COPIES_SKIP ? (fl_decision){.need = FL_NEEDS_RETAINING}
                                                   : under(FL_HOLD_COPY);
    return decide_approvable(finalizer, standing, facts);
}

/* On a live object, a key that is not due would never go. */
static const char *deselected_blocker(const fl_finalizer *finalizer, fl_keys keys,
                                      const fl_json *object)
{
    fl_json_each (name, finalizer->after) {
        const fl_finalizer *earlier = keys.find(keys.context, fl_json_string(name));

        if (earlier && fl_cleanup_is_due(earlier, object))
            return fl_json_string(name);
    }
    return NULL;
}

fl_decision fl_decide_deleted(const fl_finalizer *finalizer, const fl_json *object,
                              fl_standing standing, const fl_facts *facts)
{
    if (!fl_cleanup_is_due(finalizer, object))
        return (fl_decision){.need = FL_NEEDS_NOTHING};
    fl_standing_update(&standing, finalizer, object, facts);

    const fl_decision decision = fl_decide_hold(finalizer, standing, facts);
    if (decision.need == FL_NEEDS_HISTORY)
        return decision;
    const char *blocker =
        !fl_meta_is_deleting(object)          ? deselected_blocker(finalizer, facts->keys, object)
        : decision.need == FL_NEEDS_TOMBSTONE ? fl_soft_blocker(finalizer, facts->keys, object)
        : decision.hold == FL_HOLD_RESTORE || decision.hold == FL_HOLD_SOFT_DELETE
            ? NULL
            : fl_after_blocker(finalizer, facts->keys, object);
    return blocker ? (fl_decision){.need = FL_NEEDS_OTHER_KEY, .blocker = blocker} : decision;
}

fl_decision fl_decide(const fl_finalizer *finalizer, const fl_json *object, const fl_facts *facts)
{
    if (fl_meta_is_deleting(object))
        return fl_decide_deleted(finalizer, object, (fl_standing){.due_at = (int64_t)facts->now},
                                 facts);

    const bool needs_key = !fl_meta_has_finalizer(object, finalizer->key) &&
                           fl_finalizer_matches(finalizer, object, facts->own_namespace);
    return (fl_decision){.need = needs_key ? FL_NEEDS_KEY : FL_NEEDS_NOTHING};
}

double fl_age_of(const fl_finalizer *finalizer, fl_standing standing, const fl_facts *facts)
{
    const double freed_at =
        fmax((double)standing.approved_at, (double)facts->pause.resumed_at) / 1000;

    return fl_decide_hold(finalizer, standing, facts).hold || facts->due == FL_DUE_SWEEP
               ? 0
               : facts->now - fmax(freed_at, end_of_delay(finalizer, standing, facts));
}

static const char *explain_hold(fl_hold hold, fl_standing standing)
{
    switch (hold) {
    case FL_HOLD_APPROVAL:
        return "it needs an approval; see finlua approve";
    case FL_HOLD_SOFT_DELETE:
        return "its tombstone's time is not up; see finlua restore";
    case FL_HOLD_COPY:
        return standing.ownership == FL_COPY
                   ? "it is a copy, so its data may be another object's; see finlua adopt"
                   : "another object has adopted its id, and owns its data; see finlua retire";
    case FL_HOLD_NAMESAKE:
        return standing.namesake_at == FL_NAMESAKE_UNKNOWN
                   ? "the engine cannot tell whether an object of that name exists"
                   : "an object or a newer tombstone of that name exists; see finlua restore and "
                     "finlua approve";
    case FL_HOLD_OVERDUE:
        return "it was over an hour overdue when the engine first saw it, as after a restore of "
               "etcd; see finlua approve";
    case FL_HOLD_HOME:
        return "its tombstone was written in another home, as in a backup of another cluster; see "
               "finlua retire";
    case FL_HOLD_CASCADE:
        return "the engine did not see whether it was deleted with --cascade=orphan, and the "
               "server no longer tells; if it was, annotate it with " FL_RETAIN_ANNOTATION
               "=true, and otherwise see finlua approve";
    case FL_HOLD_RESTORE:
        return "finlua restore or finlua adopt has begun on it; run that command again";
    default:
        return standing.ownership == FL_OWNER_UNKNOWN
                   ? "the engine cannot read the adoptions; it needs its home's Namespace and "
                     "Leases, with the rights that finlua manifests prints"
                   : "the engine cannot read whether the key is paused; it needs the "
                     "Lease " FL_PAUSES_LEASE ", with the rights that finlua manifests prints";
    }
}

void fl_explain_wait(char why[FL_EXPLANATION_SIZE], const fl_finalizer *finalizer,
                     fl_standing standing, const fl_decision *decision)
{
    const size_t size = FL_EXPLANATION_SIZE;

    if (decision->blocker)
        snprintf(why, size, "%s goes first", decision->blocker);
    else if (decision->hold == FL_HOLD_PAUSE)
        snprintf(why, size, "the key is paused; see finlua resume %s", finalizer->key);
    else if (decision->hold == FL_HOLD_DELAY)
        snprintf(why, size, "the key has a delay of %gs", finalizer->delay);
    else
        snprintf(why, size, "%s", explain_hold(decision->hold, standing));
}

const char *fl_explain_retaining(fl_standing standing)
{
    if (standing.is_let_go)
        return "it is no longer selected, and the key has on_deselect = \"release\"";
    return standing.is_retained ? "it has the annotation " FL_RETAIN_ANNOTATION
                                : "it is a copy, and the key has copies = \"skip\"";
}

/* give_up_after is for a cleanup that does not succeed, and not for a fault of the engine's. */
static bool may_give_up(const fl_result *result)
{
    return result->outcome == FINLUA_WAITING
               ? result->cause != FL_CAUSE_CROWDED
               : result->cause == FL_CAUSE_SCRIPT || result->cause == FL_CAUSE_SAVE;
}

fl_next fl_after_attempt(const fl_finalizer *finalizer, const fl_result *result,
                         const fl_facts *facts)
{
    const bool failed = result->outcome == FINLUA_FAILED;
    const double patience =
        finalizer->give_up_after > 0 ? finalizer->give_up_after - facts->age : INFINITY;
    const double latest = patience > 0 ? patience + FL_SHORTEST_WAIT : INFINITY;

    if (result->outcome == FINLUA_RELEASED)
        return (fl_next){.action = FL_ACTION_RELEASE, .failures = facts->failures};
    if (patience <= 0 && may_give_up(result))
        return (fl_next){.action = FL_ACTION_GIVE_UP, .failures = facts->failures};
    if (!failed && result->cause != FL_CAUSE_CROWDED)
        return (fl_next){FL_ACTION_WAIT, fmin(fmax(result->wait, FL_SHORTEST_WAIT), latest), 0};

    const unsigned failures = facts->failures + 1;
    const double backoff =
        fl_backoff(finalizer->retry_min, finalizer->retry_max, failures, facts->chance);
    return (fl_next){failed ? FL_ACTION_BACK_OFF : FL_ACTION_WAIT,
                     fmin(fmax(backoff, result->wait), latest), failures};
}

void fl_explain_giving_up(fl_buf *note, const fl_finalizer *finalizer, const char *message)
{
    fl_buf_printf(note, "gave up on %s after %gs (give_up_after): %s", finalizer->key,
                  finalizer->give_up_after, *message ? message : "it still waits");
}
