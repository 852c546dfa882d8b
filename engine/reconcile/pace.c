#include "reconcile/pace.h"

enum {
    /* While nothing succeeds. The figures are those of client-go's work queue. */
    RETRIES_A_SECOND = 10,
    RETRY_BURST = 100,

    /* Rounds of attempts that must have had enough memory before more run at once again. */
    ROOMY_ROUNDS = 8
};

/* An eighth of the places is spare, where there is another namespace to keep it for. */
static void set_limit(fl_slot *slot, unsigned limit)
{
    const fl_reconciler_options *with = &slot->reconciler->with;
    const bool is_shared = with->store->is_remote && fl_json_count(with->namespaces) != 1;
    fl_lane *lane = &slot->cleanups.lane;

    slot->roomy = 0;
    lane->limit = limit;
    lane->spare = is_shared && limit > 1 ? (limit + 7) / 8 : 0;
    fl_lane_refresh(lane);
}

void fl_pace_reset(fl_slot *slot)
{
    slot->cleanups.lane.budget = (fl_bucket){.rate = RETRIES_A_SECOND, .burst = RETRY_BURST};
    slot->cleanups.lane.rate = slot->finalizer->rate;
    slot->cleanups.lane.spent = &slot->meter->attempts;
    set_limit(slot, slot->finalizer->concurrency);
}

void fl_pace_note(fl_slot *slot, const fl_result *result, bool was_retry)
{
    fl_lane *lane = &slot->cleanups.lane;
    const unsigned most = slot->finalizer ? slot->finalizer->concurrency : 0;

    if (result->cause == FL_CAUSE_CROWDED) {
        const unsigned others = lane->running > 1 ? lane->running - 1 : 1;

        set_limit(slot, others < lane->limit ? others : lane->limit);
        return;
    }
    if (result->outcome == FINLUA_RELEASED || (result->outcome == FINLUA_WAITING && was_retry))
        lane->budget.full_at = 0;
    if (lane->limit < most && result->cause != FL_CAUSE_MEMORY_LIMIT &&
        ++slot->roomy >= ROOMY_ROUNDS * lane->limit) {
        const unsigned more = lane->limit + (lane->limit + 1) / 2;

        set_limit(slot, more < most ? more : most);
    }
}
