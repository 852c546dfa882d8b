/* libcurl allows no multi call inside its callbacks, so they only note what has come, and
 * `deliver` tells the handlers afterwards. */
#include "io/http.h"

#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/list.h"
#include "io/easy.h"

#define SILENCE 4.0 /* seconds without a byte, after which a connection is doubted */

#define LONGEST_GATHER 0.015

enum { CROWD = 8, KEPT_CONNECTIONS = 256 };

typedef struct client {
    fl_http http;
    fl_loop *loop;
    fl_clock *clock;
    CURLM *multi;
    fl_timer timer;
    fl_link sockets;
    fl_link pending;   /* transfers whose handler has yet to be called */
    double dropped_at; /* when a connection was last found silent, or negative */
    unsigned waiting;  /* how many transfers await a reply, streams aside */
    double latency;    /* how long such transfers have taken lately */
} client;

typedef struct watched {
    fl_watch *watch;
    int socket;
    fl_link link;
    client *client;
    double heard_at;
} watched;

typedef struct transfer {
    fl_call call;
    fl_easy easy;
    fl_link link;
    fl_timer deadline;
    client *client;
    fl_http_handler handler;
    double timeout, started_at;
    fl_error *refusal; /* why it never started */
    CURLcode result;
    bool added, ended, delivering, cancelled;
} transfer;

/* Whenever a connection is readable, libcurl visits every transfer on it. So while many wait,
 * replies are read in batches, at the price of a small part of the time that each takes anyway. */
static void count_waiting(const transfer *t, bool has_begun)
{
    client *c = t->client;

    if (t->handler.data)
        return;
    c->waiting = has_begun ? c->waiting + 1 : c->waiting - 1;
    if (!has_begun)
        c->latency +=
            (fmin(fl_clock_now(c->clock) - t->started_at, 8 * LONGEST_GATHER) - c->latency) / 16;
    fl_loop_gather(c->loop, c->waiting < CROWD ? 0 : fmin(c->latency / 4, LONGEST_GATHER));
}

static void halt(transfer *t)
{
    t->cancelled = true;
    fl_easy_settle(&t->easy);
    fl_list_remove(&t->link);
    fl_timer_stop(t->client->clock, &t->deadline);
    if (t->added) {
        curl_multi_remove_handle(t->client->multi, t->easy.curl);
        count_waiting(t, false);
    }
    t->added = false;
}

static void drop_if_silent(const transfer *t);

static void cancel(fl_call *call)
{
    transfer *t = FL_OWNER(call, transfer, call);

    /* Its caller's deadline may be shorter than its own. */
    if (t->added && !t->easy.has_headers &&
        fl_clock_now(t->client->clock) - t->started_at > SILENCE)
        drop_if_silent(t);
    halt(t);
    if (t->delivering)
        return;
    fl_easy_close(&t->easy);
    free(t->refusal);
    free(t);
}

static void finish(transfer *t, const fl_error *err)
{
    const fl_http_reply reply = err ? (fl_http_reply){0} : fl_easy_reply(&t->easy);

    t->delivering = true;
    halt(t);
    t->handler.done(t->handler.context, err, err ? NULL : &reply);
    t->delivering = false;
    cancel(&t->call);
}

static void on_progress(fl_easy *easy)
{
    transfer *t = FL_OWNER(easy, transfer, easy);

    if (!t->link.next && !t->cancelled && (t->handler.data || t->ended))
        fl_list_append(&t->client->pending, &t->link);
}

static void deliver(client *c)
{
    fl_error err;
    int left;

    for (const CURLMsg *message; (message = curl_multi_info_read(c->multi, &left));) {
        char *easy = NULL;

        curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &easy);
        transfer *t = FL_OWNER(easy, transfer, easy);
        t->result = message->data.result;
        t->ended = true;
        on_progress(&t->easy);
    }
    fl_list_drain (at, &c->pending) {
        transfer *t = FL_OWNER(at, transfer, link);

        if (t->handler.data && t->easy.has_headers) {
            const fl_http_reply reply = fl_easy_reply(&t->easy);

            t->delivering = true;
            t->handler.data(t->handler.context, &reply);
            t->delivering = false;
        }
        if (t->cancelled) {
            cancel(&t->call);
        } else if (t->ended) {
            const bool failed = fl_easy_has_failed(&t->easy, t->result);

            if (failed)
                fl_easy_explain(&t->easy, t->result, &err);
            finish(t, failed ? &err : NULL);
        }
    }
}

static void act(client *c, curl_socket_t socket, int events)
{
    int running;

    curl_multi_socket_action(c->multi, socket, events, &running);
    deliver(c);
}

static void on_io(void *context, int events)
{
    watched *w = context;

    if (events & FL_READABLE)
        w->heard_at = fl_clock_now(w->client->clock);
    act(w->client, w->socket,
        (events & FL_READABLE ? CURL_CSELECT_IN : 0) |
            (events & FL_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(fl_timer *timer)
{
    act(FL_OWNER(timer, client, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    client *c = context;

    (void)multi;
    if (milliseconds < 0)
        fl_timer_stop(c->clock, &c->timer);
    else
        fl_timer_start(c->clock, &c->timer, (double)milliseconds / 1e3, on_timer);
    return 0;
}

static void unwatch(watched *w)
{
    fl_watch_free(w->watch);
    fl_list_remove(&w->link);
    free(w);
}

/* Out of memory, a socket goes unwatched and its transfers end at their deadlines. Returning an
 * error instead would kill the whole multi handle. */
static int set_socket(CURL *easy, curl_socket_t socket, int what, void *context, void *assigned)
{
    client *c = context;
    watched *w = assigned;

    (void)easy;
    if (what == CURL_POLL_REMOVE) {
        if (w)
            unwatch(w);
        return 0;
    }
    if (!w) {
        if (!(w = calloc(1, sizeof *w)) || !(w->watch = fl_watch_new(c->loop, socket, on_io, w))) {
            free(w);
            return 0;
        }
        w->client = c;
        w->socket = socket;
        fl_list_append(&c->sockets, &w->link);
        curl_multi_assign(c->multi, socket, w);
    }
    fl_watch_set(w->watch, (what & CURL_POLL_IN ? FL_READABLE : 0) |
                               (what & CURL_POLL_OUT ? FL_WRITABLE : 0));
    return 0;
}

static long local_port(int socket)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } address = {0};
    socklen_t size = sizeof address;

    if (getsockname(socket, &address.any, &size) != 0)
        return -1;
    if (address.any.sa_family == AF_INET6)
        return ntohs(address.v6.sin6_port);
    return address.any.sa_family == AF_INET ? ntohs(address.v4.sin_port) : -1;
}

/* A dead HTTP/2 connection looks open to libcurl, which would use it again. If nothing has come
 * on this one lately, shut it, so that every request on it fails now and the next connects anew. */
static void drop_if_silent(const transfer *t)
{
    const double since = fl_clock_now(t->client->clock) - fmin(t->timeout, SILENCE);
    long port = 0;

    curl_easy_getinfo(t->easy.curl, CURLINFO_LOCAL_PORT, &port);
    fl_list_each (at, &t->client->sockets) {
        const watched *w = FL_OWNER(at, watched, link);

        if (port > 0 && w->heard_at < since && local_port(w->socket) == port) {
            shutdown(w->socket, SHUT_RDWR);
            t->client->dropped_at = fl_clock_now(t->client->clock);
        }
    }
}

/* What silenced one connection has likely silenced the idle ones, each of which would cost a
 * timeout of its own. */
static void shun_older_connections(const transfer *t)
{
    if (t->client->dropped_at >= 0)
        curl_easy_setopt(t->easy.curl, CURLOPT_MAXLIFETIME_CONN,
                         (long)fmax(1, t->started_at - t->client->dropped_at));
}

static void on_deadline(fl_timer *timer)
{
    transfer *t = FL_OWNER(timer, transfer, deadline);
    fl_error err;

    if (t->refusal) {
        finish(t, t->refusal);
        return;
    }
    drop_if_silent(t);
    fl_error_set(&err, FINLUA_ERR_NETWORK, "timed out after %gs", t->timeout);
    finish(t, &err);
}

static fl_call *send_request(fl_http *http, const fl_http_request *request, fl_http_handler handler)
{
    client *c = FL_OWNER(http, client, http);
    transfer *t = malloc(sizeof *t);
    fl_error err;

    if (!t)
        return NULL;
    *t = (transfer){.call = {cancel},
                    .easy = {.progress = on_progress},
                    .client = c,
                    .handler = handler,
                    .timeout = request->timeout,
                    .started_at = fl_clock_now(c->clock)};
    if (fl_easy_open(&t->easy, request, &err)) {
        shun_older_connections(t);
        if ((t->added = curl_multi_add_handle(c->multi, t->easy.curl) == CURLM_OK))
            count_waiting(t, true);
    } else if ((t->refusal = malloc(sizeof *t->refusal))) {
        *t->refusal = err;
    }
    if (!t->added && !t->refusal) {
        cancel(&t->call);
        return NULL;
    }
    fl_timer_start(c->clock, &t->deadline, t->added ? t->timeout : 0, on_deadline);
    return &t->call;
}

static void free_client(fl_http *http)
{
    client *c = FL_OWNER(http, client, http);

    curl_multi_cleanup(c->multi);
    fl_list_drain (at, &c->sockets)
        unwatch(FL_OWNER(at, watched, link));
    fl_timer_stop(c->clock, &c->timer);
    free(c);
    curl_global_cleanup();
}

/* Idle connections must leave most descriptors to those that are needed. */
static long connections_to_keep(void)
{
    struct rlimit limit;

    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur / 4 < KEPT_CONNECTIONS
               ? (long)(limit.rlim_cur / 4)
               : KEPT_CONNECTIONS;
}

fl_http *fl_curl_new(fl_loop *loop)
{
    client *c = malloc(sizeof *c);

    if (!c || curl_global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) {
        free(c);
        return NULL;
    }
    *c = (client){.http = {.send = send_request, .free = free_client},
                  .loop = loop,
                  .clock = fl_loop_clock(loop),
                  .multi = curl_multi_init(),
                  .dropped_at = -1};
    fl_list_init(&c->sockets);
    fl_list_init(&c->pending);
    if (!c->multi) {
        free_client(&c->http);
        return NULL;
    }

    /* By default it keeps four for each transfer, so a lull closes even the API server's. */
    curl_multi_setopt(c->multi, CURLMOPT_MAXCONNECTS, connections_to_keep());
    curl_multi_setopt(c->multi, CURLMOPT_SOCKETFUNCTION, set_socket);
    curl_multi_setopt(c->multi, CURLMOPT_SOCKETDATA, c);
    curl_multi_setopt(c->multi, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(c->multi, CURLMOPT_TIMERDATA, c);
    return &c->http;
}
