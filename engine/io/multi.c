#include "io/multi.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct watched {
    fl_watch *watch;
    int socket;
    fl_link link;
    fl_multi *multi;
    double heard_at;
    bool was_read; /* since the last pass of read_again that brought nothing */
} watched;

static void read_again(fl_timer *timer);

static void act(fl_multi *m, curl_socket_t socket, int events)
{
    const size_t before = m->received;
    int running;

    curl_multi_socket_action(m->curl, socket, events, &running);
    if (m->received - before >= CURL_MAX_WRITE_SIZE / 2 && !fl_timer_is_running(&m->again))
        fl_timer_start(m->clock, &m->again, 0, read_again);
    m->acted(m); /* last, since it may free `m` */
}

static watched *next_to_read(const fl_multi *m, int after)
{
    watched *next = NULL;

    fl_list_each_of (watched, link, w, &m->sockets)
        if (w->was_read && w->socket > after && (!next || w->socket < next->socket))
            next = w;
    return next;
}

/* When an HTTP/2 stream's buffer is full, libcurl 7.88 keeps the rest of what it has read from the
 * socket, and does not count that as pending. If those are the last bytes that the server sends,
 * the socket stays quiet, and the reply waits until some other stream has news. So after a large
 * read, the sockets are reported as readable until that brings no bytes and leaves libcurl no work.
 */
static void read_again(fl_timer *timer)
{
    fl_multi *m = FL_OWNER(timer, fl_multi, again);
    int socket = -1;

    m->received = 0;
    for (const watched *w; (w = next_to_read(m, socket));) /* acting may free any of them */
        act(m, socket = w->socket, CURL_CSELECT_IN);
    if (m->received ||
        (fl_timer_is_running(&m->timer) && m->timer.due <= fl_clock_now(m->clock) + 0.001))
        fl_timer_start(m->clock, timer, 0, read_again);
    else
        fl_list_each_of (watched, link, w, &m->sockets)
            w->was_read = false;
}

static void on_io(void *context, int events)
{
    watched *w = context;

    if (events & FL_READABLE) {
        w->heard_at = fl_clock_now(w->multi->clock);
        w->was_read = true;
    }
    act(w->multi, w->socket,
        (events & FL_READABLE ? CURL_CSELECT_IN : 0) |
            (events & FL_WRITABLE ? CURL_CSELECT_OUT : 0));
}

static void on_timer(fl_timer *timer)
{
    act(FL_OWNER(timer, fl_multi, timer), CURL_SOCKET_TIMEOUT, 0);
}

static int set_timer(CURLM *multi, long milliseconds, void *context)
{
    fl_multi *m = context;

    (void)multi;
    if (milliseconds < 0)
        fl_timer_stop(m->clock, &m->timer);
    else
        fl_timer_start(m->clock, &m->timer, (double)milliseconds / 1e3, on_timer);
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
    fl_multi *m = context;
    watched *w = assigned;

    (void)easy;
    if (what == CURL_POLL_REMOVE) {
        if (w)
            unwatch(w);
        return 0;
    }
    if (!w) {
        if (!(w = calloc(1, sizeof *w)) || !(w->watch = fl_watch_new(m->loop, socket, on_io, w))) {
            free(w);
            return 0;
        }
        w->multi = m;
        w->socket = socket;
        fl_list_append(&m->sockets, &w->link);
        curl_multi_assign(m->curl, socket, w);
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

bool fl_multi_shut_if_silent(fl_multi *multi, long port, double since)
{
    fl_list_each (at, &multi->sockets) {
        const watched *w = FL_OWNER(at, watched, link);

        if (port > 0 && w->heard_at < since && local_port(w->socket) == port) {
            shutdown(w->socket, SHUT_RDWR);
            return true;
        }
    }
    return false;
}

/* libcurl 7.88 gives each multi handle a pair of sockets that a host's child processes would
 * inherit, and does not tell which. They get the lowest numbers that are free. */
static CURLM *new_handle(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return curl_multi_init();
    close(ends[0]);
    close(ends[1]);
    CURLM *handle = curl_multi_init();
    for (int i = 0; i < 2; i++) {
        struct ucred peer = {0};

        if (getsockopt(ends[i], SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
            peer.pid == getpid())
            fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    }
    return handle;
}

bool fl_multi_open(fl_multi *multi, fl_loop *loop, void (*acted)(fl_multi *multi))
{
    *multi = (fl_multi){
        .curl = new_handle(), .loop = loop, .clock = fl_loop_clock(loop), .acted = acted};
    fl_list_init(&multi->sockets);
    if (!multi->curl)
        return false;
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETFUNCTION, set_socket);
    curl_multi_setopt(multi->curl, CURLMOPT_SOCKETDATA, multi);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERFUNCTION, set_timer);
    curl_multi_setopt(multi->curl, CURLMOPT_TIMERDATA, multi);
    return true;
}

void fl_multi_close(fl_multi *multi)
{
    curl_multi_cleanup(multi->curl);
    fl_list_drain (at, &multi->sockets)
        unwatch(FL_OWNER(at, watched, link));
    fl_timer_stop(multi->clock, &multi->timer);
    fl_timer_stop(multi->clock, &multi->again);
}
