/* Undoes one layer of escapes in a message, so that a secret is found however it was encoded. */
#ifndef FL_BASE_UNESCAPE_H
#define FL_BASE_UNESCAPE_H

#include "base/buf.h"

typedef enum fl_escapes { FL_JSON_ESCAPES, FL_URL_ESCAPES, FL_ESCAPES_COUNT } fl_escapes;

/* Text, and where each of its bytes, and its end, stood in the message. */
typedef struct fl_reading {
    const char *text;
    size_t size;
    size_t *places; /* NULL if it is the message itself */
} fl_reading;

size_t fl_reading_place(const fl_reading *reading, size_t at);

/* Whether the text has the character that begins such an escape. */
bool fl_may_have_escapes(const fl_reading *reading, fl_escapes escapes);

/* What is not a valid escape stays as it is, except one that "..." has cut short, which goes.
 * Free `out->places`, which holds the text too. False when out of memory. */
bool fl_unescape(fl_reading *out, const fl_reading *in, fl_escapes escapes);

#endif
