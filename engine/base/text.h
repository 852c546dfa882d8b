/* Small things to do with text. Nothing here depends on the locale. */
#ifndef FL_BASE_TEXT_H
#define FL_BASE_TEXT_H

#include "base/buf.h"

#define FL_DIGITS "0123456789"
#define FL_LOWER "abcdefghijklmnopqrstuvwxyz"
#define FL_ALNUM FL_DIGITS FL_LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define FL_REPLACEMENT "\xEF\xBF\xBD" /* U+FFFD */

/* True for text that is neither NULL nor "". */
static inline bool fl_text_given(const char *text)
{
    return text && *text;
}

/* NULL equals "". */
bool fl_text_equal(const char *a, const char *b);
bool fl_text_starts(const char *text, const char *prefix);
bool fl_text_ends(const char *text, const char *suffix);

/* Whether a NULL-terminated list has the text. */
bool fl_text_among(const char *text, const char *const *list);

/* Copies what fits, cut between characters and marked with "...". `size` is at least 4. */
void fl_text_copy(char *to, size_t size, const char *text);

/* Makes `*slot` a copy of `text`, which may be NULL. On failure `*slot` is unchanged. */
bool fl_text_replace(char **slot, const char *text);

/* The length of the valid UTF-8 character at `at`, or 0. */
size_t fl_utf8_length(const char *at, const char *end);
bool fl_utf8_valid(const char *bytes, size_t size);
void fl_utf8_put(fl_buf *out, uint32_t point);

/* The value of so many hexadecimal digits, or -1. */
int fl_hex_read(const char *at, const char *end, int digits);

/* The length of the JSON escape at a backslash, or 0. `point` may be half a surrogate pair. */
size_t fl_json_escape_read(const char *at, const char *end, uint32_t *point);

/* Whether the character is a control character, or breaks or reorders a line. */
bool fl_utf8_steers_terminal(const char *at, size_t length);

/* Appends text that is safe on one line of a terminal: control characters, bidirectional
 * overrides and invalid UTF-8 become escapes. */
void fl_text_printable(fl_buf *out, const char *bytes, size_t size);

/* Appends text with A to Z in lower case. */
void fl_text_lower(fl_buf *out, const char *bytes, size_t size);

/* Appends text with all but unreserved characters percent-encoded. */
void fl_text_url_escape(fl_buf *out, const char *bytes, size_t size);

/* The entry of a NULL-terminated list that `word` is most likely a slip for, or NULL. */
const char *fl_text_closest(const char *word, const char *const *list);

/* `unknown WHAT "word"`, with a suggestion or else the whole list. */
void fl_error_unknown(fl_error *err, const char *what, const char *word, const char *const *list);

/* The whole text as a decimal integer. */
bool fl_text_to_int(const char *text, int64_t *value);

/* The whole text as a finite number. */
bool fl_text_to_double(const char *text, double *value);

enum { FL_NUMBER_SIZE = 40 };

/* Gives the length of the text. */
size_t fl_text_from_int(char text[FL_NUMBER_SIZE], int64_t value);

/* The shortest text that reads back as the finite `value`. */
void fl_text_from_double(char text[FL_NUMBER_SIZE], double value);

void fl_base64_encode(fl_buf *out, const char *bytes, size_t size);

/* White space is skipped. False for text that is not base64. */
bool fl_base64_decode(fl_buf *out, const char *text);

#endif
