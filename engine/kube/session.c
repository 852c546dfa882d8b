#include "kube/session.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/list.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "client/limiter.h"
#include "kube/plugin.h"

enum { DEFAULT_TIMEOUT = 30, MOST_RETRIES = 10 };

#define NEAR_SECONDS 0.02

struct fl_session {
    fl_session_options options;
    char *user_agent;
    fl_access access;
    unsigned generation; /* goes up whenever the credentials change */

    fl_json *credential; /* from the plugin */
    double expires;
    fl_call *plugin;
    fl_link waiting; /* the exchanges that wait for the credential plugin */

    fl_limiter limiter;
    double closing_until; /* the server has sent a 401, and so is closing that connection */
    bool is_near;         /* it has answered within NEAR_SECONDS */
    fl_sighting time;
    fl_complaint warning;
};

typedef struct exchange {
    fl_call call;
    fl_link link;
    fl_timer timer;
    fl_waiter waiter;
    fl_allowance *allowance;
    fl_strainer *strainer;
    fl_session *session;
    fl_http_handler handler;
    fl_call *transfer;
    const char *method;
    char *url, *headers, *body;
    double timeout, sent_at;
    unsigned retries, generation;
    bool renewed, was_cut_off, is_final, is_open;
} exchange;

static void cancel(fl_call *call)
{
    exchange *x = FL_OWNER(call, exchange, call);

    fl_call_cancel(&x->transfer);
    fl_timer_stop(x->session->options.clock, &x->timer);
    fl_list_remove(&x->link);
    fl_limiter_leave(&x->session->limiter, &x->waiter);
    free(x->url);
    free(x->headers);
    free(x->body);
    free(x);
}

static void finish(exchange *x, const fl_error *err, const fl_http_reply *reply)
{
    const fl_http_handler handler = x->handler;

    cancel(&x->call);
    handler.done(handler.context, err, reply);
}

static void proceed(exchange *x);

static void on_turn(fl_waiter *waiter)
{
    exchange *x = FL_OWNER(waiter, exchange, waiter);

    if (x->handler.queued)
        x->handler.queued(x->handler.context, false);
    proceed(x);
}

static void ask_for_turn(fl_timer *timer)
{
    exchange *x = FL_OWNER(timer, exchange, timer);

    if (fl_limiter_admit(&x->session->limiter, &x->waiter))
        proceed(x);
    else if (x->handler.queued)
        x->handler.queued(x->handler.context, true);
}

static void schedule(exchange *x, double delay)
{
    fl_timer_start(x->session->options.clock, &x->timer, delay, ask_for_turn);
}

/* After a 401: whether other credentials than the refused ones can be had. */
static bool renew(exchange *x)
{
    fl_session *s = x->session;

    if (x->generation != s->generation)
        return true;
    if (fl_access_plugin(&s->access)) {
        s->expires = 0;
        return true;
    }
    s->generation += fl_access_refresh(&s->access, fl_clock_now(s->options.clock), true);
    return x->generation != s->generation;
}

/* The seconds to wait before asking again, or a negative number. A 504 is about the request, and
 * after any other 5xx a write may have had its effect. */
static double retry_delay(const exchange *x, const fl_http_reply *reply)
{
    fl_clock *clock = x->session->options.clock;

    if (reply->status == 429 ? x->is_final
                             : reply->status < 500 || reply->status == 504 ||
                                   !fl_http_is_idempotent(&(fl_http_request){.method = x->method}))
        return -1;
    const double seconds = fl_http_retry_after(reply, fl_clock_wall(clock));
    return seconds < 0 ? -1 : seconds + fl_clock_backoff(clock, 0.05, 1, x->retries + 1);
}

/* A command lists the metadata of every kind, and nobody has asked it for the deprecated ones. The
 * engine hears of those from its watches. */
static void pass_on_warning(const exchange *x, const fl_http_reply *reply)
{
    fl_session *s = x->session;
    char text[512];

    fl_http_header(reply, "warning", text, sizeof text);
    if (fl_text_starts(text, "299 - ") && !strstr(x->headers, "PartialObjectMetadataList") &&
        fl_complaint_is_due(&s->warning, s->options.clock, text))
        fl_logf(s->options.log, FINLUA_WARN, FL_NO_SUBJECT, "the API server warns: %s",
                text + strlen("299 - "));
}

static void count(const exchange *x, int status)
{
    char code[FL_NUMBER_SIZE];

    snprintf(code, sizeof code, "%d", status);
    if (x->session->options.counts)
        fl_json_increase(fl_json_ensure(x->session->options.counts, x->method, FL_JSON_OBJECT),
                         code);
}

/* `reply` is NULL if the request has failed. A watch's Date header is read only the first time. */
static void note_answer(exchange *x, const fl_http_reply *reply)
{
    fl_session *s = x->session;
    char text[64] = "";
    int64_t seconds;

    fl_limiter_leave(&s->limiter, &x->waiter);
    if (reply && fl_clock_now(s->options.clock) - x->sent_at < NEAR_SECONDS)
        s->is_near = true;
    if (reply && !x->is_open)
        fl_http_header(reply, "date", text, sizeof text);
    if (fl_timestamp_parse_http(text, &seconds))
        s->time = (fl_sighting){(double)seconds, fl_clock_now(s->options.clock)};
    x->is_open = true;
}

static void on_done(void *context, const fl_error *err, const fl_http_reply *reply)
{
    exchange *x = context;
    fl_session *s = x->session;

    x->transfer = NULL;
    note_answer(x, reply);
    count(x, err ? 0 : reply->status);
    const double now = fl_clock_now(s->options.clock);
    if (!err && reply->status == 401)
        s->closing_until = now + 1;
    if (err && now < s->closing_until && !x->was_cut_off && !x->handler.data && !x->strainer &&
        strcmp(x->method, "GET") == 0) {
        x->was_cut_off = true;
        schedule(x, 0);
        return;
    }
    if (err) {
        fl_error told = *err;

        if (err->status != FINLUA_ERR_MEMORY)
            fl_error_wrap(&told, "no answer from the API server at %s", s->access.shown);
        finish(x, &told, NULL);
        return;
    }
    const double delay = retry_delay(x, reply);
    if (reply->status == 401 && !x->renewed && renew(x)) {
        x->renewed = true;
        schedule(x, 0);
    } else if (delay >= 0 && x->retries++ < MOST_RETRIES) {
        schedule(x, delay);
    } else {
        if (delay >= 0)
            s->limiter.quiet_until = now + delay;
        pass_on_warning(x, reply);
        finish(x, NULL, reply);
    }
}

static void on_data(void *context, const fl_http_reply *reply)
{
    exchange *x = context;

    note_answer(x, reply);
    if (reply->status / 100 == 2)
        x->handler.data(x->handler.context, reply);
}

/* What the plugin gave, or else what the profile has. */
static const char *credential(const fl_session *s, const char *key, const fl_buf *own)
{
    return s->credential ? fl_json_get_string(s->credential, key) : fl_buf_text(own);
}

static void transmit(exchange *x)
{
    fl_session *s = x->session;
    const fl_access *access = &s->access;
    const char *token = credential(s, "token", &access->token);
    const char *proxy = fl_json_get_string(access->cluster, "proxy-url");
    fl_auto_buf headers = {0};

    fl_buf_printf(&headers, "%s%s", x->headers, fl_buf_text(&access->headers));
    if (*token)
        fl_buf_printf(&headers, "Authorization: Bearer %s\n", token);
    const fl_http_request request = {
        .method = x->method,
        .url = x->url,
        .headers = headers.data,
        .body = x->body,
        .body_size = x->body ? strlen(x->body) : 0,
        .timeout = x->timeout,
        .body_limit = FL_REPLY_LIMIT,
        .allowance = x->allowance,
        .strainer = x->strainer,
        .proxy = *proxy ? proxy : NULL,
        .tls = {.ca = access->ca.data,
                .certificate = credential(s, "clientCertificateData", &access->certificate),
                .key = credential(s, "clientKeyData", &access->key),
                .server_name = fl_json_get_string(access->cluster, "tls-server-name"),
                .insecure =
                    fl_json_is_true(fl_json_get(access->cluster, "insecure-skip-tls-verify"))}};
    x->generation = s->generation;
    x->is_open = false;
    x->sent_at = fl_clock_now(s->options.clock);
    if (!headers.failed)
        x->transfer = s->options.http->send(
            s->options.http, &request,
            (fl_http_handler){
                .done = on_done, .data = x->handler.data ? on_data : NULL, .context = x});
    if (!x->transfer)
        finish(x, &FL_NO_MEMORY, NULL);
}

/* The requests that waited use the new credential even if it has expired, or they would wait for
 * ever. */
static void on_plugin_exit(void *context, const fl_error *failure, const fl_buf *output)
{
    fl_session *s = context;
    fl_link waiting;
    fl_error err;

    s->plugin = NULL;
    fl_json_free(s->credential);
    s->credential = fl_plugin_read(&s->access, failure, output, &s->expires, &err);
    s->generation++;
    fl_list_init(&waiting);
    fl_list_drain (at, &s->waiting)
        fl_list_append(&waiting, at);
    fl_list_drain_of (exchange, link, each, &waiting) {
        if (s->credential)
            transmit(each);
        else
            finish(each, &err, NULL);
    }
}

static void proceed(exchange *x)
{
    fl_session *s = x->session;

    s->generation += fl_access_refresh(&s->access, fl_clock_now(s->options.clock), false);
    if (!fl_access_plugin(&s->access) ||
        (s->credential && fl_clock_wall(s->options.clock) < s->expires)) {
        transmit(x);
        return;
    }
    if (!s->plugin)
        s->plugin =
            fl_plugin_run(&s->access, s->options.spawner, s->options.log, on_plugin_exit, s);
    if (s->plugin)
        fl_list_append(&s->waiting, &x->link);
    else
        finish(x, &FL_NO_MEMORY, NULL);
}

/* A watch's events are small, and each would be compressed by itself. Compressing a whole list,
 * which a strainer reads, takes the server longer than sending it over a short way does. */
static bool wants_gzip(const fl_session *s, const fl_exchange *given, bool is_watch)
{
    return !is_watch && !(given->strainer && s->is_near) &&
           !fl_json_is_true(fl_json_get(s->access.cluster, "disable-compression"));
}

fl_call *fl_session_send(fl_session *session, const fl_exchange *given, fl_http_handler handler)
{
    exchange *x = malloc(sizeof *x);
    fl_buf url = {0}, headers = {0};

    if (!x)
        return NULL;
    fl_buf_printf(&url, "%s%s", session->access.server, given->path);
    fl_buf_printf(&headers, "User-Agent: %s\nAccept: %s\n", session->user_agent, given->accept);
    if (wants_gzip(session, given, handler.data != NULL))
        fl_buf_puts(&headers, "Accept-Encoding: gzip\n");
    if (given->body)
        fl_buf_printf(&headers, "Content-Type: %s\n", given->content_type);
    *x = (exchange){
        .call = {cancel},
        .waiter = {.priority = given->priority, .is_free = handler.data != NULL, .go = on_turn},
        .allowance = given->allowance,
        .strainer = given->strainer,
        .session = session,
        .handler = handler,
        .method = given->method,
        .is_final = given->is_final,
        .url = fl_buf_take(&url),
        .headers = fl_buf_take(&headers),
        .timeout = given->timeout > 0 ? given->timeout : DEFAULT_TIMEOUT};
    if (!x->url || !x->headers || !fl_text_replace(&x->body, given->body)) {
        cancel(&x->call);
        return NULL;
    }
    schedule(x, 0);
    return &x->call;
}

fl_session *fl_session_new(const fl_session_options *options, fl_json *profile, fl_error *err)
{
    fl_session *s = calloc(1, sizeof *s);
    const char *agent = fl_text_given(options->user_agent) ? options->user_agent : FL_USER_AGENT;

    if (!s) {
        fl_json_free(profile);
        return fl_error_no_memory(err);
    }
    s->options = *options;
    fl_limiter_init(&s->limiter, options->clock, options->qps,
                    options->burst ? options->burst : (unsigned)ceil(fmin(options->qps, 1e6)));
    fl_list_init(&s->waiting);
    if (!fl_access_init(&s->access, profile, fl_clock_now(options->clock), err) ||
        (fl_access_plugin(&s->access) && !fl_plugin_check(&s->access, err))) {
        fl_error_wrap(err, "%s", fl_json_get_string(profile, "origin"));
    } else if (!fl_check_token(agent, err)) {
        fl_error_set(err, FINLUA_ERR_INPUT, "the user agent must be one line of text");
    } else if (!(s->user_agent = strdup(agent))) {
        fl_error_no_memory(err);
    } else {
        if (fl_json_is_true(fl_json_get(s->access.cluster, "insecure-skip-tls-verify")))
            fl_logf(options->log, FINLUA_WARN, FL_NO_SUBJECT,
                    "the certificate of %s is not verified: insecure-skip-tls-verify is set",
                    s->access.shown);
        return s;
    }
    fl_session_free(s);
    return NULL;
}

const fl_sighting *fl_session_time(const fl_session *session)
{
    return &session->time;
}

void fl_session_free(fl_session *session)
{
    if (!session)
        return;
    fl_call_cancel(&session->plugin);
    fl_access_free(&session->access);
    fl_json_free(session->credential);
    free(session->user_agent);
    free(session);
}
