#include "core/policy.h"

#include <math.h>

#include "object/meta.h"

fl_decision fl_decide(const fl_finalizer *finalizer, const fl_json *object, const fl_facts *facts)
{
    if (!fl_meta_is_deleting(object)) {
        const bool needs_key = !fl_meta_has_finalizer(object, finalizer->key) &&
                               fl_finalizer_matches(finalizer, object, facts->own_namespace);

        return (fl_decision){needs_key ? FL_NEEDS_KEY : FL_NEEDS_NOTHING, NULL};
    }
    if (!fl_finalizer_holds(finalizer, object))
        return (fl_decision){FL_NEEDS_NOTHING, NULL};

    const char *blocker = fl_after_blocker(finalizer, facts->keys, object);
    return (fl_decision){blocker ? FL_NEEDS_HOLD : FL_NEEDS_ATTEMPT, blocker};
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

    if (facts->dry_run)
        return (fl_next){.action = failed && result->cause != FL_CAUSE_DRY_RUN ? FL_ACTION_BACK_OFF
                                                                               : FL_ACTION_WAIT};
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
