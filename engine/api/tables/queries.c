#include "api/tables/queries.h"

#include <math.h>
#include <stdlib.h>

enum { TIMEOUT_SECONDS = 60, MOST_STATEMENTS = 100 };

/* SQLite has one writer, and no queue for its lock. After writing for this long, the engine leaves
 * the lock to the application for half as long. */
#define WRITING_SECONDS 0.02
#define LONGEST_REST_SECONDS 0.1

static void send_next(fl_timer *timer);

static void go_on(fl_queries *q)
{
    const double rest =
        q->writing > WRITING_SECONDS ? fmin(q->writing / 2, LONGEST_REST_SECONDS) : 0;

    if (fl_timer_is_running(&q->timer) || fl_list_is_empty(&q->waiting))
        return;
    q->writing = rest > 0 ? 0 : q->writing;
    fl_timer_start(&q->runtime->clock, &q->timer, rest, send_next);
}

void fl_query_cancel(fl_query *query)
{
    fl_list_remove(&query->link);
    fl_json_free(query->statement);
    *query = (fl_query){.done = query->done};
}

static void end(fl_query *query, const fl_error *err, const fl_json *result)
{
    fl_query_cancel(query);
    query->done(query, err, result);
}

static void on_answer(void *context, const fl_error *err, fl_json *given)
{
    fl_queries *q = context;
    fl_auto_json *results = given;
    const bool writes = FL_OWNER(q->sent.next, fl_query, link)->writes;
    const bool is_shared = q->sent.next != q->sent.prev;
    const fl_json *result = fl_json_first(results);
    fl_error short_answer;

    q->asking = NULL;
    fl_timer_stop(&q->runtime->clock, &q->timer);
    q->writing += writes ? fl_clock_now(&q->runtime->clock) - q->asked_at : 0;
    fl_error_set(&short_answer, FINLUA_ERR_REFUSED, "its answer lacks a statement's result");
    fl_list_drain_of (fl_query, link, query, &q->sent) {
        if (err && is_shared) {
            query->goes_alone = true;
            query->is_sent = false;
            fl_list_append(&q->waiting, &query->link);
        } else {
            end(query, err || result ? err : &short_answer, result);
        }
        result = fl_json_next(result);
    }
    go_on(q);
}

static void time_out(fl_timer *timer)
{
    fl_queries *q = FL_OWNER(timer, fl_queries, timer);
    fl_error err;

    fl_call_cancel(&q->asking);
    fl_error_set(&err, FINLUA_ERR_REFUSED, "it has not answered for %d s", TIMEOUT_SECONDS);
    on_answer(q, &err, NULL);
}

static void call_host(const void *callee, finlua_call *call, const fl_json *text)
{
    const finlua_database *host = callee;

    host->query(host->context, call, fl_json_string(text));
}

/* Takes the first that waits, and those that may go with it. */
static fl_json *take_transaction(fl_queries *q)
{
    const fl_query *first = FL_OWNER(q->waiting.next, fl_query, link);
    fl_json *statements = fl_json_new_array();
    size_t room = first->goes_alone ? 1 : MOST_STATEMENTS;
    bool ok = true;

    fl_list_each_of (fl_query, link, query, &q->waiting) {
        if (query != first && (query->writes != first->writes || query->goes_alone))
            continue;
        fl_list_remove(&query->link);
        fl_list_append(&q->sent, &query->link);
        query->is_sent = true;
        ok = ok && fl_json_append(statements, fl_json_copy(query->statement));
        if (--room == 0)
            break;
    }
    return fl_json_map(FL_FLAG("writes", first->writes),
                       FL_VALUE("statements", fl_json_keep_if(statements, ok)));
}

static void send_next(fl_timer *timer)
{
    fl_queries *q = FL_OWNER(timer, fl_queries, timer);

    if (fl_list_is_empty(&q->waiting))
        return;
    fl_auto_json *transaction = take_transaction(q);
    char *text = transaction ? fl_json_print(transaction) : NULL;

    q->asked_at = fl_clock_now(&q->runtime->clock);
    q->asking = fl_mailbox_ask(q->runtime,
                               (fl_question){.ask = call_host,
                                             .callee = &q->host,
                                             .cancel = q->host.cancel,
                                             .cancel_context = q->host.context,
                                             .arguments = text ? fl_json_new_string(text) : NULL},
                               (fl_handler){.done = on_answer, .context = q});
    free(text);
    if (q->asking)
        fl_timer_start(&q->runtime->clock, timer, TIMEOUT_SECONDS, time_out);
    else
        on_answer(q, &FL_NO_MEMORY, NULL);
}

void fl_query_start(fl_queries *queries, fl_query *query, fl_json *statement, bool writes)
{
    query->statement = statement;
    query->writes = writes;
    fl_list_append(&queries->waiting, &query->link);
    go_on(queries);
}

void fl_queries_open(fl_queries *queries, fl_runtime *runtime, const finlua_database *host)
{
    *queries = (fl_queries){.runtime = runtime, .host = *host};
    fl_list_init(&queries->waiting);
    fl_list_init(&queries->sent);
}

void fl_queries_close(fl_queries *queries)
{
    fl_call_cancel(&queries->asking);
    fl_timer_stop(&queries->runtime->clock, &queries->timer);
    fl_list_drain_of (fl_query, link, query, &queries->sent)
        fl_query_cancel(query);
    fl_list_drain_of (fl_query, link, query, &queries->waiting)
        fl_query_cancel(query);
}
