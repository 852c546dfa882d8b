#include "base/error.h"
#include "reconcile/queue.h"
#include "test.h"

typedef struct job {
    fl_ticket ticket;
    char name;
    char *order;
} job;

static void start(fl_ticket *ticket)
{
    const job *j = FL_OWNER(ticket, job, ticket);

    j->order[strlen(j->order)] = j->name;
}

static void run_all(fl_clock *clock)
{
    while (fl_clock_next(clock) >= 0) {
        fl_clock_skip(clock);
        fl_clock_fire(clock);
    }
}

static void lanes_take_turns_within_their_limits(void **state)
{
    char order[8] = "";
    fl_clock clock;
    fl_queue queue;
    fl_lane last, a, b;
    job jobs[] = {{{.lane = &last}, 'z', order},
                  {{.lane = &a}, '1', order},
                  {{.lane = &a}, '2', order},
                  {{.lane = &a}, '3', order},
                  {{.lane = &b}, 'b', order}};

    (void)state;
    fl_clock_init(&clock);
    fl_clock_make_virtual(&clock, 1);
    fl_queue_init(&queue, &clock, start);
    fl_lane_init(&last, &queue, 1);
    fl_lane_init(&a, &queue, 2);
    fl_lane_init(&b, &queue, 1);
    queue.last = &last;
    for (size_t i = 0; i < FL_COUNT(jobs); i++)
        fl_ticket_schedule(&jobs[i].ticket, 0);
    run_all(&clock);
    assert_string_equal(order, "1b2z");

    const double before = fl_clock_now(&clock);
    fl_ticket_schedule(&jobs[1].ticket, 5);
    fl_ticket_withdraw(&jobs[2].ticket);
    run_all(&clock);
    assert_string_equal(order, "1b2z31");
    assert_in_range((uintmax_t)((fl_clock_now(&clock) - before) * 1000), 4999, 5001);
}

static void backoff_doubles_between_its_bounds(void **state)
{
    static const double least[] = {1, 2, 4, 8, 16, 32, 64, 80, 80},
                        most[] = {1.25, 2.5, 5, 10, 20, 40, 80, 100, 100};

    (void)state;
    for (unsigned i = 0; i < FL_COUNT(least); i++) {
        assert_float_equal(fl_backoff(1, 100, i + 1, 0), least[i], 1e-9);
        assert_float_equal(fl_backoff(1, 100, i + 1, 1), most[i], 1e-9);
    }
    assert_float_equal(fl_backoff(1, 100, UINT32_MAX, 1), 100, 1e-9);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(lanes_take_turns_within_their_limits),
                                       cmocka_unit_test(backoff_doubles_between_its_bounds)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
