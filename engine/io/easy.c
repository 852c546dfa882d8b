#include "io/easy.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "io/authorities.h"
#include "io/route.h"
#include "io/sigv4.h"

enum {
    HEADER_LIMIT = 1 << 20,
    CONNECT_MS = 10000,
    SMALL_BODY = 16 << 10 /* libcurl's least buffer */
};

static size_t on_header(char *line, size_t one, size_t size, void *context)
{
    fl_easy *easy = context;
    const char *colon = memchr(line, ':', size);
    size_t end = size;
    long status = 0;

    (void)one;
    while (end && (line[end - 1] == '\r' || line[end - 1] == '\n' || line[end - 1] == ' '))
        end--;
    if (!end) {
        curl_easy_getinfo(easy->curl, CURLINFO_RESPONSE_CODE, &status);
        easy->has_headers = status >= 200;
        easy->progress(easy, 0);
    } else if (end > 5 && memcmp(line, "HTTP/", 5) == 0) {
        fl_buf_free(&easy->headers); /* drop the headers of an earlier 1xx reply */
    } else if (colon && !memchr(line, '\0', end)) {
        fl_text_lower(&easy->headers, line, (size_t)(colon - line));
        fl_buf_add(&easy->headers, colon, (size_t)(line + end - colon));
        fl_buf_putc(&easy->headers, '\n');
    }
    easy->too_large = easy->headers.size > HEADER_LIMIT;
    return easy->too_large || easy->headers.failed ? 0 : size;
}

static bool take_body(void *context, const char *bytes, size_t size)
{
    fl_easy *easy = context;

    if ((easy->too_large = easy->body.size + size > easy->body_limit))
        return false;
    if (easy->allowance) {
        easy->allowance->used += size;
        easy->charged += size;
        if ((easy->is_over = easy->allowance->used > easy->allowance->limit))
            return false;
    }
    fl_buf_add(&easy->body, bytes, size);
    return !easy->body.failed &&
           (!easy->strainer || easy->strainer->strain(easy->strainer, &easy->body));
}

/* As in Go, any other encoding is left to the caller. */
static bool is_gzip(const fl_easy *easy)
{
    char encoding[16];

    fl_http_header(&(fl_http_reply){.headers = fl_buf_text(&easy->headers)}, "content-encoding",
                   encoding, sizeof encoding);
    return !strcasecmp(encoding, "gzip") || !strcasecmp(encoding, "x-gzip") ||
           !strcasecmp(encoding, "deflate");
}

static size_t on_body(char *bytes, size_t one, size_t size, void *context)
{
    fl_easy *easy = context;

    (void)one;
    if (easy->may_be_gzip && is_gzip(easy) && !(easy->gunzip = fl_gunzip_new()))
        easy->body.failed = true;
    easy->may_be_gzip = false;
    const bool ok = easy->gunzip ? fl_gunzip_feed(easy->gunzip, bytes, size, take_body, easy)
                                 : take_body(easy, bytes, size);
    easy->progress(easy, size);
    return ok ? size : 0;
}

/* A credential plugin must not inherit our connections. */
static int on_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context, (void)purpose;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

/* libcurl sends a request again when a reused connection ends before the reply begins. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static int on_sending(void *context, char *peer, char *own, int peer_port, int own_port)
{
    fl_easy *easy = context;

    (void)peer, (void)own, (void)peer_port, (void)own_port;
    return easy->sends++ ? CURL_PREREQFUNC_ABORT : CURL_PREREQFUNC_OK;
}

static bool append(struct curl_slist **list, const char *text)
{
    struct curl_slist *longer = text ? curl_slist_append(*list, text) : NULL;

    if (longer)
        *list = longer;
    return longer != NULL;
}

#define SET(option, value) (curl_easy_setopt(easy->curl, CURLOPT_##option, value) == CURLE_OK)

static bool add_header(fl_easy *easy, char *line)
{
    char *value = line + strcspn(line, ":");

    if (*value)
        value += 1 + strspn(value + 1, " ");

    /* For other encodings than gzip, libcurl must ask, or it would not decode them. */
    if (strncasecmp(line, "accept-encoding:", strlen("accept-encoding:")) == 0 &&
        !(easy->may_be_gzip = strcmp(value, "gzip") == 0))
        return SET(ACCEPT_ENCODING, value);

    /* To libcurl "Name:" removes a header, and "Name;" is an empty one. */
    if (!*value && strchr(line, ':'))
        memcpy(strchr(line, ':'), ";", 2);
    return append(&easy->request_headers, line);
}

static bool set_headers(fl_easy *easy, const fl_http_request *request, const fl_route *route)
{
    fl_auto_buf lines = {0};
    fl_error ignored;

    fl_buf_puts(&lines, request->headers);
    if (route->authority.size)
        fl_buf_printf(&lines, "Host: %s\n", route->authority.data);
    bool ok = !lines.failed && (!request->aws.scope || fl_sigv4_sign(&lines, request, &ignored));
    bool typed = false;
    for (char *line = lines.data, *end; ok && (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        typed = typed || strncasecmp(line, "content-type:", strlen("content-type:")) == 0;
        ok = add_header(easy, line);
    }
    return ok && append(&easy->request_headers, "Expect:") &&
           (typed || append(&easy->request_headers, "Content-Type:")) &&
           SET(HTTPHEADER, easy->request_headers);
}

static bool set_blob(fl_easy *easy, CURLoption option, const char *pem)
{
    struct curl_blob blob = {.data = (void *)pem, .len = strlen(pem), .flags = CURL_BLOB_COPY};

    return curl_easy_setopt(easy->curl, option, &blob) == CURLE_OK;
}

/* A CA that is given replaces the system's. SSL_CERT_DIR is read here, since libcurl does not. */
static bool set_authorities(fl_easy *easy, const char *ca)
{
    if (fl_text_given(ca))
        return set_blob(easy, CURLOPT_CAINFO_BLOB, ca) && SET(CAINFO, (char *)NULL) &&
               SET(CAPATH, (char *)NULL);
    const char *folder = getenv("SSL_CERT_DIR");
    return SET(CAINFO, fl_system_authorities()) && (!fl_text_given(folder) || SET(CAPATH, folder));
}

static bool set_tls(fl_easy *easy, const fl_tls *tls, const fl_route *route)
{
    /* Waiting for a connection that may multiplex spares a burst one handshake each. */
    return SET(PIPEWAIT, 1L) && SET(SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2) &&
           set_authorities(easy, tls->ca) &&
           (!fl_text_given(tls->certificate) ||
            (set_blob(easy, CURLOPT_SSLCERT_BLOB, tls->certificate) &&
             set_blob(easy, CURLOPT_SSLKEY_BLOB, tls->key) &&
             SET(KEYPASSWD, ""))) && /* or OpenSSL would ask on the terminal */
           (!tls->insecure || (SET(SSL_VERIFYPEER, 0L) && SET(SSL_VERIFYHOST, 0L))) &&
           (!route->connect_to.size || (append(&easy->connect_to, route->connect_to.data) &&
                                        SET(CONNECT_TO, easy->connect_to)));
}

static bool set_method(fl_easy *easy, const fl_http_request *request)
{
    static const char *const with_body[] = {"POST", "PUT", "PATCH", NULL};

    if (strcmp(request->method, "HEAD") == 0)
        return SET(NOBODY, 1L);
    if ((request->body || fl_text_among(request->method, with_body)) &&
        !(SET(POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size) &&
          SET(UPLOAD_BUFFERSIZE,
              (long)(request->body_size < SMALL_BODY ? SMALL_BODY : 4 * SMALL_BODY)) &&
          SET(COPYPOSTFIELDS, request->body ? request->body : "")))
        return false;
    return SET(CUSTOMREQUEST, request->method);
}

bool fl_easy_open(fl_easy *easy, const fl_http_request *request, fl_error *err)
{
    fl_route route;
    bool ok = fl_route_plan(&route, request, err);

    easy->body_limit = request->body_limit;
    easy->allowance = request->allowance;
    easy->strainer = request->strainer;
    easy->url = route.parsed;
    route.parsed = NULL;
    if (ok &&
        !((easy->curl = curl_easy_init()) && SET(URL, route.url.data) &&
          (!easy->url || SET(CURLU, easy->url)) && /* a NULL unsets the URL in newer libcurl */
          SET(PATH_AS_IS, 1L) && SET(PROXY, route.proxy.data) && SET(PROXYPORT, route.proxy_port) &&
          SET(NOPROXY, "") && SET(SUPPRESS_CONNECT_HEADERS, 1L) && SET(NOSIGNAL, 1L) &&
          SET(CONNECTTIMEOUT_MS, (long)CONNECT_MS) && SET(TCP_KEEPALIVE, 1L) &&
          SET(SOCKOPTFUNCTION, on_socket) && SET(ERRORBUFFER, easy->problem) &&
          SET(HEADERFUNCTION, on_header) && SET(HEADERDATA, easy) && SET(WRITEFUNCTION, on_body) &&
          SET(WRITEDATA, easy) && SET(PRIVATE, easy) &&
          SET(QUICK_EXIT, 1L) && /* cancelling does not wait for a DNS look-up */
          (fl_http_is_idempotent(request) ||
           (SET(PREREQFUNCTION, on_sending) && SET(PREREQDATA, easy))) &&
          set_method(easy, request) && set_headers(easy, request, &route) &&
          (!route.is_tls || set_tls(easy, &request->tls, &route))))
        ok = fl_fail(err, FINLUA_ERR_MEMORY, "libcurl is out of memory, or lacks a TLS feature");
    fl_route_free(&route);
    return ok;
}

// NOLINTNEXTLINE(readability-non-const-parameter)
static size_t discard(char *bytes, size_t one, size_t size, void *context)
{
    (void)bytes, (void)one, (void)context;
    return size;
}

CURL *fl_easy_new_nudge(const fl_easy *like)
{
    const fl_easy *easy = &(fl_easy){.curl = curl_easy_duphandle(like->curl)};

    if (easy->curl && SET(HTTPGET, 1L) && SET(CUSTOMREQUEST, "OPTIONS") &&
        SET(REQUEST_TARGET, "*") && SET(HTTPHEADER, (struct curl_slist *)NULL) &&
        SET(HEADERFUNCTION, discard) && SET(WRITEFUNCTION, discard) &&
        SET(PREREQFUNCTION, (curl_prereq_callback)NULL) && SET(ERRORBUFFER, (char *)NULL) &&
        SET(PRIVATE, (void *)NULL))
        return easy->curl;
    curl_easy_cleanup(easy->curl);
    return NULL;
}

void fl_easy_settle(fl_easy *easy)
{
    if (easy->allowance)
        easy->allowance->used -= easy->charged;
    easy->allowance = NULL;
}

void fl_easy_close(fl_easy *easy)
{
    fl_easy_settle(easy);
    curl_easy_cleanup(easy->curl);
    curl_url_cleanup(easy->url);
    curl_slist_free_all(easy->request_headers);
    curl_slist_free_all(easy->connect_to);
    fl_buf_free(&easy->headers);
    fl_buf_free(&easy->body);
    fl_gunzip_free(easy->gunzip);
}

fl_http_reply fl_easy_reply(fl_easy *easy)
{
    long status = 0;

    curl_easy_getinfo(easy->curl, CURLINFO_RESPONSE_CODE, &status);
    return (fl_http_reply){
        .status = (int)status, .headers = fl_buf_text(&easy->headers), .body = &easy->body};
}

bool fl_easy_has_failed(const fl_easy *easy, CURLcode code)
{
    return code != CURLE_OK || (easy->gunzip && !fl_gunzip_is_whole(easy->gunzip));
}

void fl_easy_explain(const fl_easy *easy, CURLcode code, fl_error *err)
{
    const bool steady = code != CURLE_COULDNT_CONNECT && code != CURLE_OPERATION_TIMEDOUT &&
                        code != CURLE_HTTP2_STREAM && code != CURLE_HTTP2 && *easy->problem;
    long number = 0;

    curl_easy_getinfo(easy->curl, CURLINFO_OS_ERRNO, &number);
    if (code == CURLE_OUT_OF_MEMORY || easy->body.failed || easy->headers.failed)
        fl_error_no_memory(err);
    else if (easy->is_over)
        fl_error_set(err, FINLUA_ERR_MEMORY,
                     "not enough memory: the replies to a script may take %zu MiB together "
                     "(--script-memory)",
                     easy->allowance->limit >> 20);
    else if (easy->sends > 1)
        fl_error_set(err, FINLUA_ERR_NETWORK,
                     "the connection ended before the reply; the request may have had its effect, "
                     "so it is not sent again");
    else if (easy->too_large && easy->has_headers)
        fl_error_too_large(err, easy->body_limit);
    else if (easy->too_large)
        fl_error_set(err, FINLUA_ERR_NETWORK, "the reply's headers are larger than 1 MiB");
    else if (easy->gunzip && (code == CURLE_WRITE_ERROR || code == CURLE_OK))
        fl_error_set(err, FINLUA_ERR_NETWORK, "the reply is not valid gzip, or is cut short");
    else if (code == CURLE_COULDNT_CONNECT && number)
        fl_error_set(err, FINLUA_ERR_NETWORK, "cannot connect: %s", strerror((int)number));
    else
        fl_error_set(err, FINLUA_ERR_NETWORK, "%s",
                     steady ? easy->problem : curl_easy_strerror(code));
}
