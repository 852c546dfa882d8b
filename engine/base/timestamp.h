/* RFC 3339 timestamps, as whole seconds since 1970. */
#ifndef FL_BASE_TIMESTAMP_H
#define FL_BASE_TIMESTAMP_H

#include <stdbool.h>
#include <stdint.h>

enum { FL_TIMESTAMP_SIZE = 32 };

/* A fraction of a second is accepted and dropped. */
bool fl_timestamp_parse(const char *text, int64_t *seconds);

/* The same from an HTTP date, such as "Sun, 06 Nov 1994 08:49:37 GMT". */
bool fl_timestamp_parse_http(const char *text, int64_t *seconds);

/* In UTC. False outside the years 0 to 9999. */
bool fl_timestamp_format(char text[FL_TIMESTAMP_SIZE], int64_t seconds);

/* With exactly six digits of fraction, as Events and Leases must have. */
void fl_timestamp_format_micro(char text[FL_TIMESTAMP_SIZE], double seconds);

#endif
