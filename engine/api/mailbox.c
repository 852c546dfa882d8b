#include "api/mailbox.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define TURN_POLL_SECONDS 0.02

typedef struct fl_post {
    pthread_mutex_t lock; /* for these, and for the calls' links, `references` and `is_overdue` */
    unsigned references;
    fl_loop *loop; /* NULL once the engine has gone */
    fl_link answered;
    fl_link limited; /* the calls with a limit that the host has not answered */
    size_t overdue;  /* how many of those are given up */

    /* The engine's thread alone */
    fl_clock *clock;
    fl_log *log;
    fl_complaint complaint;
    fl_timer timer;
} mailbox;

struct finlua_call {
    fl_call call;
    fl_link link, in_limited;
    mailbox *box;
    unsigned references;
    bool is_answered, is_awaited, is_overdue;
    finlua_call_info info;

    /* The host's until it answers */
    fl_json *value;
    fl_error err;

    /* The engine's thread alone */
    fl_timer timer;
    fl_question question; /* it has its arguments until the host is called */
    bool is_given_up, has_waited;
    fl_handler handler;
    char text[]; /* the strings of `info` */
};

/* Unlocks too. */
static void let_go(mailbox *box, finlua_call *call)
{
    const bool frees_call = call && --call->references == 0;
    const bool frees_box = (!call || frees_call) && --box->references == 0;

    pthread_mutex_unlock(&box->lock);
    if (frees_call) {
        fl_json_free(call->value);
        fl_json_free(call->question.arguments);
        free(call);
    }
    if (frees_box) {
        pthread_mutex_destroy(&box->lock);
        free(box);
    }
}

static void answer(finlua_call *call)
{
    mailbox *box = call->box;

    pthread_mutex_lock(&box->lock);
    call->is_answered = true;
    box->overdue -= call->is_overdue;
    fl_list_remove(&call->in_limited);
    if (call->is_awaited && box->loop) {
        fl_list_append(&box->answered, &call->link);
        fl_loop_wake(box->loop);
    }
    let_go(box, call);
}

const finlua_call_info *finlua_call_about(const finlua_call *call)
{
    return call ? &call->info : NULL;
}

finlua_status finlua_call_add_row(finlua_call *call, const char *key, const char *json)
{
    if (!call)
        return FINLUA_ERR_MISUSE;
    if (!call->value)
        call->value = fl_json_new_array();
    if (!key || !json)
        fl_error_set(&call->err, FINLUA_ERR_MISUSE, "a row's key or text is NULL");
    else if (!fl_json_append(call->value, fl_json_new_string(key)) ||
             !fl_json_append(call->value, fl_json_new_string(json)))
        fl_error_no_memory(&call->err);
    return call->err.status;
}

finlua_status finlua_call_return(finlua_call *call, const char *json)
{
    if (!call)
        return FINLUA_ERR_MISUSE;
    json = json ? json : "null";
    if (!call->value && !call->err.status &&
        !(call->value = fl_json_parse(json, strlen(json), &call->err)))
        fl_error_wrap(&call->err, "its answer is not JSON");

    const finlua_status status = call->err.status;
    answer(call);
    return status;
}

static finlua_status refuse(finlua_call *call, finlua_status status, const char *message)
{
    if (!call)
        return FINLUA_ERR_MISUSE;
    fl_error_set(&call->err, status, "%s", fl_text_given(message) ? message : "no reason given");
    answer(call);
    return FINLUA_OK;
}

finlua_status finlua_call_fail(finlua_call *call, const char *message)
{
    return refuse(call, FINLUA_ERR_REFUSED, message);
}

finlua_status finlua_call_conflict(finlua_call *call)
{
    return refuse(call, FINLUA_ERR_CONFLICT, "the row has changed");
}

bool fl_mailbox_give_up(fl_call *port_call)
{
    finlua_call *call = FL_OWNER(port_call, finlua_call, call);
    const fl_question *question = &call->question;

    pthread_mutex_lock(&call->box->lock);
    const bool is_under_way = !question->arguments && !call->is_answered;
    if (call->in_limited.next && !call->is_overdue) {
        call->is_overdue = true;
        call->box->overdue++;
    }
    pthread_mutex_unlock(&call->box->lock);
    if (is_under_way && !call->is_given_up && question->cancel)
        question->cancel(question->cancel_context, call);
    call->is_given_up = true;
    return !question->arguments;
}

static void cancel(fl_call *port_call)
{
    finlua_call *call = FL_OWNER(port_call, finlua_call, call);

    fl_timer_stop(call->box->clock, &call->timer);
    fl_mailbox_give_up(port_call);
    pthread_mutex_lock(&call->box->lock);
    call->is_awaited = false;
    fl_list_remove(&call->link);
    let_go(call->box, call);
}

static void deliver(fl_timer *timer)
{
    mailbox *box = FL_OWNER(timer, mailbox, timer);

    for (;;) {
        pthread_mutex_lock(&box->lock);
        fl_link *link = fl_list_shift(&box->answered);
        pthread_mutex_unlock(&box->lock);
        if (!link)
            return;
        finlua_call *call = FL_OWNER(link, finlua_call, link);
        fl_json *value = fl_json_keep_if(call->value, !call->err.status);

        call->value = NULL;
        call->handler.done(call->handler.context, value ? NULL : &call->err, value);
        cancel(&call->call);
    }
}

/* False while calls that have outlived their attempts keep the key at its limit. */
static bool take_turn(finlua_call *call)
{
    mailbox *box = call->box;
    unsigned running = 0;
    bool is_any_overdue = false;

    pthread_mutex_lock(&box->lock);
    if (box->overdue) {
        fl_list_each_of (finlua_call, in_limited, other, &box->limited) {
            const bool counts = strcmp(other->info.key, call->info.key) == 0;

            running += counts;
            is_any_overdue = is_any_overdue || (counts && other->is_overdue);
        }
    }
    const bool has_turn = !is_any_overdue || running < call->question.limit;
    if (has_turn)
        fl_list_append(&box->limited, &call->in_limited);
    pthread_mutex_unlock(&box->lock);
    return has_turn;
}

static void call_host(fl_timer *timer)
{
    finlua_call *call = FL_OWNER(timer, finlua_call, timer);
    mailbox *box = call->box;

    if (call->question.limit && !take_turn(call)) {
        if (call->has_waited && fl_complaint_is_due(&box->complaint, box->clock, call->info.key))
            fl_logf(box->log, FINLUA_WARN, (fl_subject){.key = call->info.key},
                    "a function of the host has outlived its attempt, and counts toward the key's "
                    "concurrency until it returns");
        call->has_waited = true;
        fl_timer_start(box->clock, timer, TURN_POLL_SECONDS, call_host);
        return;
    }
    fl_auto_json *arguments = call->question.arguments;

    call->question.arguments = NULL;
    call->references++;
    call->question.ask(call->question.callee, call, arguments);
    deliver(&box->timer);
}

static mailbox *open_box(fl_runtime *runtime)
{
    if (runtime->post)
        return runtime->post;

    mailbox *box = malloc(sizeof *box);
    if (!box)
        return NULL;
    *box = (mailbox){.lock = PTHREAD_MUTEX_INITIALIZER,
                     .references = 1,
                     .loop = runtime->loop,
                     .clock = &runtime->clock,
                     .log = &runtime->log,
                     .timer.fire = deliver};
    fl_list_init(&box->answered);
    fl_list_init(&box->limited);
    fl_loop_on_wake(runtime->loop, &box->timer);
    return runtime->post = box;
}

static const char *text_of(const char *given)
{
    return given ? given : "";
}

fl_call *fl_mailbox_ask(fl_runtime *runtime, fl_question question, fl_handler handler)
{
    const char *key = text_of(question.about.key), *object = text_of(question.about.object),
               *uid = text_of(question.about.uid), *id = text_of(question.id);
    mailbox *box = question.arguments ? open_box(runtime) : NULL;
    finlua_call *call =
        box ? malloc(sizeof *call + strlen(key) + strlen(object) + strlen(uid) + strlen(id) + 4)
            : NULL;

    if (!call) {
        fl_json_free(question.arguments);
        return NULL;
    }
    *call = (finlua_call){.call = {cancel},
                          .box = box,
                          .references = 1,
                          .is_awaited = true,
                          .question = question,
                          .handler = handler};
    char *own_object = stpcpy(call->text, key) + 1, *own_uid = stpcpy(own_object, object) + 1;
    char *own_id = stpcpy(own_uid, uid) + 1;
    stpcpy(own_id, id);
    call->info = (finlua_call_info){sizeof call->info, call->text,        own_uid,
                                    own_object,        question.deadline, own_id};
    pthread_mutex_lock(&box->lock);
    box->references++;
    pthread_mutex_unlock(&box->lock);
    fl_timer_start(box->clock, &call->timer, 0, call_host);
    return &call->call;
}

void fl_mailbox_close(mailbox *box)
{
    if (!box)
        return;
    fl_timer_stop(box->clock, &box->timer);
    pthread_mutex_lock(&box->lock);
    fl_loop_on_wake(box->loop, NULL);
    box->loop = NULL;
    let_go(box, NULL);
}
