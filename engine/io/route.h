/* Where a request's connection goes: its URL, its proxy and its TLS server name. */
#ifndef FL_IO_ROUTE_H
#define FL_IO_ROUTE_H

#include "core/ports.h"

/* Where an http or https URL points, as libcurl will understand it. */
typedef struct fl_origin {
    char hostname[256]; /* without brackets */
    char port[8];
    bool is_tls;
} fl_origin;

bool fl_url_origin(fl_origin *origin, const char *url, fl_error *err);

/* Appends where a Location header leads from `url`. */
bool fl_url_resolve(fl_buf *out, const char *url, const char *location, fl_error *err);

typedef struct fl_route {
    fl_buf url;        /* with the TLS server name as its hostname, if there is one */
    fl_buf authority;  /* the real hostname and port, if the URL no longer has them */
    fl_buf connect_to; /* the same, as CURLOPT_CONNECT_TO takes it */
    fl_buf proxy;      /* "" for none */
    long proxy_port;   /* if its URL has none */
    bool is_tls;
    struct Curl_URL *parsed; /* `url` as libcurl would parse it, or NULL */
} fl_route;

/* Free the route whatever happens. */
bool fl_route_plan(fl_route *route, const fl_http_request *request, fl_error *err);
void fl_route_free(fl_route *route);

/* The proxy that the environment chooses, or "". The rules are Go's, and so kubectl's: HTTPS_PROXY
 * or HTTP_PROXY in either case, never for loopback, nor for what NO_PROXY names. */
const char *fl_proxy_from_environment(bool is_tls, const char *hostname, const char *port);

#endif
