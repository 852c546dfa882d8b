/* One request as a libcurl easy handle. */
#ifndef FL_IO_EASY_H
#define FL_IO_EASY_H

#include <curl/curl.h>

#include "core/ports.h"
#include "io/gunzip.h"

typedef struct fl_easy {
    CURL *curl;
    CURLU *url; /* may be NULL */
    struct curl_slist *request_headers, *connect_to;
    fl_buf headers, body; /* of the reply */
    size_t body_limit;
    fl_gunzip *gunzip;       /* if the body is in gzip */
    bool may_be_gzip;        /* the request asked for gzip, and the body has not begun */
    fl_allowance *allowance; /* may be NULL */
    fl_strainer *strainer;   /* may be NULL */
    size_t charged;          /* bytes taken from the allowance */
    unsigned sends; /* how often libcurl has begun to send a request that is not idempotent */
    bool has_headers, too_large, is_over;
    void (*progress)(struct fl_easy *easy,
                     size_t received); /* something has come; called from inside libcurl */
    char problem[CURL_ERROR_SIZE];
} fl_easy;

/* The easy must be zeroed, and must not move. Close it whatever happens. */
bool fl_easy_open(fl_easy *easy, const fl_http_request *request, fl_error *err);
void fl_easy_close(fl_easy *easy);

/* Returns its bytes to the allowance, which it then no longer uses. */
void fl_easy_settle(fl_easy *easy);

/* A handle for "OPTIONS *" to the same server, with none of the request's headers. Its reply is
 * dropped. It must be freed before the easy is closed. NULL when out of memory. */
CURL *fl_easy_new_nudge(const fl_easy *like);

fl_http_reply fl_easy_reply(fl_easy *easy);

/* For a transfer that libcurl has ended with this code. */
bool fl_easy_has_failed(const fl_easy *easy, CURLcode code);

/* The cause of a failed transfer, in words that do not vary from one try to the next. */
void fl_easy_explain(const fl_easy *easy, CURLcode code, fl_error *err);

#endif
