#include "io/outbound.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/list.h"
#include "base/text.h"
#include "io/route.h"

enum { MOST_REDIRECTS = 10, LONGEST_LOCATION = 8192 };

/* Those from CERTIFICATE on are for the first origin alone. */
enum {
    METHOD,
    URL,
    HEADERS,
    PROXY,
    CALL,
    CALLEE,
    CA,
    CERTIFICATE,
    KEY,
    SERVER_NAME,
    AWS_SCOPE,
    AWS_ACCESS_KEY,
    AWS_SECRET_KEY,
    TEXT_COUNT
};

typedef struct journey {
    fl_call call;
    fl_call *inner;
    fl_timer timer;
    fl_outbound *outbound;
    fl_http_handler handler;
    fl_http_request request; /* its strings are in `texts` and `body` */
    char *texts[TEXT_COUNT];
    fl_buf body;
    double deadline;
    int redirects;
} journey;

static void cancel(fl_call *call)
{
    journey *j = FL_OWNER(call, journey, call);

    fl_call_cancel(&j->inner);
    fl_timer_stop(j->outbound->clock, &j->timer);
    for (int i = 0; i < TEXT_COUNT; i++)
        free(j->texts[i]);
    fl_buf_free(&j->body);
    free(j);
}

static void finish(journey *j, const fl_error *err, const fl_http_reply *reply)
{
    const fl_http_handler handler = j->handler;

    cancel(&j->call);
    handler.done(handler.context, err, reply);
}

static bool fits(const fl_json *rule, const fl_origin *origin)
{
    const char *hostname = fl_json_get_string(rule, "host"),
               *port = fl_json_get_string(rule, "port");
    const size_t size = strlen(hostname), have = strlen(origin->hostname);

    if (*port && strcmp(port, origin->port) != 0)
        return false;
    if (fl_json_get(rule, "below"))
        return have > size && origin->hostname[have - size - 1] == '.' &&
               strcasecmp(origin->hostname + have - size, hostname) == 0;
    return strcasecmp(origin->hostname, hostname) == 0;
}

static bool check_allowed(const fl_outbound *outbound, const char *url, fl_origin *origin,
                          fl_error *err)
{
    if (!fl_url_origin(origin, url, err))
        return false;
    fl_json_each (rule, outbound->allowed)
        if (fits(rule, origin))
            return true;
    return !outbound->allowed ||
           fl_bad_input(err, "%s port %s is not among the allowed hosts (--allow-host)",
                        origin->hostname, origin->port);
}

bool fl_outbound_check(const fl_outbound *outbound, const char *url, const char *proxy,
                       fl_error *err)
{
    fl_origin origin;

    return !outbound->allowed ||
           (check_allowed(outbound, url, &origin, err) &&
            (!fl_text_given(proxy) || check_allowed(outbound, proxy, &origin, err)));
}

static bool is_followed(const journey *j, int status)
{
    const bool reads = !strcmp(j->texts[METHOD], "GET") || !strcmp(j->texts[METHOD], "HEAD");

    return status == 307 || status == 308 || (reads && status >= 301 && status <= 303);
}

static void depart(fl_timer *timer);

/* Sets the journey's next stop, if the reply is a redirect to follow. */
static bool redirect(journey *j, const fl_http_reply *reply, bool *follows, fl_error *err)
{
    char location[LONGEST_LOCATION];
    fl_buf url = {0};
    fl_origin last, next;

    fl_http_header(reply, "location", location, sizeof location);
    if (!(*follows = *location && is_followed(j, reply->status)))
        return true;
    if (j->redirects++ == MOST_REDIRECTS)
        return fl_fail(err, FINLUA_ERR_NETWORK, "more than %d redirects", MOST_REDIRECTS);
    const bool ok = fl_url_origin(&last, j->texts[URL], err) &&
                    fl_url_resolve(&url, j->texts[URL], location, err) &&
                    check_allowed(j->outbound, url.data, &next, err);
    free(j->texts[URL]);
    j->texts[URL] = url.data;
    if (!ok) {
        fl_error_wrap(err, "redirected");
        return false;
    }
    if (next.is_tls == last.is_tls && !strcasecmp(next.hostname, last.hostname) &&
        !strcmp(next.port, last.port))
        return true;

    /* Without its headers, a write may mean something else. */
    *follows = is_followed(j, 302) && !j->request.body && (next.is_tls || !last.is_tls);
    for (int i = CERTIFICATE; i < TEXT_COUNT; i++)
        fl_text_replace(&j->texts[i], NULL);
    return fl_text_replace(&j->texts[HEADERS], "User-Agent: " FL_USER_AGENT "\n") ||
           fl_no_memory(err);
}

/* libcurl has checked already. The stand-ins of `try` and finlua.testing have not. */
static bool check_size(const journey *j, const fl_http_reply *reply, fl_error *err)
{
    if (reply->body->size <= j->request.body_limit)
        return true;
    fl_error_too_large(err, j->request.body_limit);
    return false;
}

static void on_done(void *context, const fl_error *failure, const fl_http_reply *reply)
{
    journey *j = context;
    bool follows = false;
    fl_error err;

    j->inner = NULL;
    if (!failure && !(check_size(j, reply, &err) && redirect(j, reply, &follows, &err)))
        finish(j, &err, NULL);
    else if (follows)
        depart(&j->timer);
    else
        finish(j, failure, reply);
}

static void on_data(void *context, const fl_http_reply *reply)
{
    const journey *j = context;

    j->handler.data(j->handler.context, reply);
}

static void depart(fl_timer *timer)
{
    journey *j = FL_OWNER(timer, journey, timer);
    const fl_outbound *outbound = j->outbound;
    fl_http_request *request = &j->request;
    fl_error err;

    request->method = j->texts[METHOD];
    request->url = j->texts[URL];
    request->headers = j->texts[HEADERS];
    request->proxy = j->texts[PROXY];
    request->call = j->texts[CALL];
    request->callee = j->texts[CALLEE];
    request->tls = (fl_tls){.ca = j->texts[CA],
                            .certificate = j->texts[CERTIFICATE],
                            .key = j->texts[KEY],
                            .server_name = j->texts[SERVER_NAME]};
    request->aws =
        (fl_aws){j->texts[AWS_SCOPE], j->texts[AWS_ACCESS_KEY], j->texts[AWS_SECRET_KEY]};
    if (j->redirects)
        request->timeout = j->deadline - fl_clock_now(outbound->clock);
    if (fl_outbound_check(outbound, request->url, request->proxy, &err)) {
        j->inner = outbound->inner->send(outbound->inner, request,
                                         (fl_http_handler){.done = on_done,
                                                           .data = j->handler.data ? on_data : NULL,
                                                           .context = j});
        if (j->inner)
            return;
        fl_error_no_memory(&err);
    }
    finish(j, &err, NULL);
}

static fl_call *send(fl_http *http, const fl_http_request *request, fl_http_handler handler)
{
    const char *const texts[TEXT_COUNT] = {request->method,        request->url,
                                           request->headers,       request->proxy,
                                           request->call,          request->callee,
                                           request->tls.ca,        request->tls.certificate,
                                           request->tls.key,       request->tls.server_name,
                                           request->aws.scope,     request->aws.access_key,
                                           request->aws.secret_key};
    fl_outbound *outbound = FL_OWNER(http, fl_outbound, http);
    journey *j = malloc(sizeof *j);
    bool ok = true;

    if (!j)
        return NULL;
    *j = (journey){.call = {cancel},
                   .outbound = outbound,
                   .handler = handler,
                   .request = *request,
                   .deadline = fl_clock_now(outbound->clock) + request->timeout};
    for (int i = 0; i < TEXT_COUNT; i++)
        ok = ok && fl_text_replace(&j->texts[i], texts[i]);
    if (request->body)
        fl_buf_add(&j->body, request->body, request->body_size);
    j->request.body = j->body.data;
    if (!ok || j->body.failed) {
        cancel(&j->call);
        return NULL;
    }
    fl_timer_start(outbound->clock, &j->timer, 0, depart);
    return &j->call;
}

void fl_outbound_init(fl_outbound *outbound, fl_clock *clock, fl_http *inner)
{
    *outbound = (fl_outbound){.http = {.send = send}, .inner = inner, .clock = clock};
}

bool fl_outbound_allow(fl_outbound *outbound, const char *pattern, fl_error *err)
{
    const bool below = fl_text_starts(pattern, "*.");
    const char *hostname = pattern + (below ? 2 : 0), *colon = strrchr(hostname, ':');
    fl_buf url = {0};
    fl_origin origin;

    fl_buf_printf(&url, "http://%s/", hostname);
    const bool valid = !hostname[strspn(hostname, FL_ALNUM ".-_:[]")] && *hostname &&
                       fl_url_origin(&origin, fl_buf_text(&url), err);
    fl_buf_free(&url);
    if (!valid)
        return fl_bad_input(err, "allowed host \"%s\" must be HOST, HOST:PORT or *.DOMAIN",
                            pattern);
    if (!outbound->allowed)
        outbound->allowed = fl_json_new_array();

    fl_json *rule = fl_json_new_object();
    const bool ok =
        fl_json_set_string(rule, "host", origin.hostname) &&
        (!colon || strchr(colon, ']') || fl_json_set_string(rule, "port", origin.port)) &&
        (!below || fl_json_add(rule, "below", fl_json_new_bool(true)));
    return fl_json_append(outbound->allowed, fl_json_keep_if(rule, ok)) || fl_no_memory(err);
}

void fl_outbound_free(fl_outbound *outbound)
{
    fl_json_free(outbound->allowed);
}
