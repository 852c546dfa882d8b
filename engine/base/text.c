#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <locale.h>
#include <math.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool fl_text_equal(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "") == 0;
}

bool fl_text_starts(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool fl_text_ends(const char *text, const char *suffix)
{
    const size_t size = strlen(text), tail = strlen(suffix);

    return size >= tail && strcmp(text + size - tail, suffix) == 0;
}

bool fl_text_among(const char *text, const char *const *list)
{
    while (*list && strcmp(*list, text) != 0)
        list++;
    return *list != NULL;
}

void fl_text_copy(char *to, size_t size, const char *text)
{
    size_t length = strnlen(text, size);

    if (length < size) {
        memmove(to, text, length + 1);
        return;
    }
    length = size - sizeof "...";
    while (length && ((unsigned char)text[length] & 0xC0) == 0x80)
        length--;
    memmove(to, text, length);
    memcpy(to + length, "...", sizeof "...");
}

bool fl_text_replace(char **slot, const char *text)
{
    char *copy = text ? strdup(text) : NULL;

    if (text && !copy)
        return false;
    free(*slot);
    *slot = copy;
    return true;
}

size_t fl_utf8_length(const char *at, const char *end)
{
    const unsigned char *bytes = (const unsigned char *)at;
    const unsigned lead = bytes[0];

    if (lead < 0x80)
        return 1;
    const size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC2 || lead > 0xF4 || (size_t)(end - at) < length)
        return 0;

    /* The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF. */
    const unsigned low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const unsigned high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (bytes[1] < low || bytes[1] > high)
        return 0;
    for (size_t i = 2; i < length; i++)
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
    return length;
}

bool fl_utf8_valid(const char *bytes, size_t size)
{
    const char *end = bytes + size;

    for (uint64_t eight; end - bytes >= 8; bytes += 8) { /* most text is ASCII */
        memcpy(&eight, bytes, 8);
        if (eight & 0x8080808080808080U)
            break;
    }
    for (size_t length; bytes < end; bytes += length)
        if (!(length = (unsigned char)*bytes < 0x80 ? 1 : fl_utf8_length(bytes, end)))
            return false;
    return true;
}

void fl_utf8_put(fl_buf *out, uint32_t point)
{
    static const unsigned char leads[] = {0, 0xC0, 0xE0, 0xF0};
    int rest = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);

    fl_buf_putc(out, (char)(leads[rest] | point >> 6 * rest));
    while (rest--)
        fl_buf_putc(out, (char)(0x80 | (point >> 6 * rest & 0x3F)));
}

int fl_hex_read(const char *at, const char *end, int digits)
{
    int value = 0;

    for (; digits--; at++) {
        if (at >= end || !isxdigit((unsigned char)*at))
            return -1;
        value = value * 16 + (*at <= '9' ? *at - '0' : (*at | 0x20) - 'a' + 10);
    }
    return value;
}

static int read_utf16_unit(const char *at, const char *end)
{
    return end - at > 2 && at[0] == '\\' && at[1] == 'u' ? fl_hex_read(at + 2, end, 4) : -1;
}

size_t fl_json_escape_read(const char *at, const char *end, uint32_t *point)
{
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    const char *letter = end - at > 1 && at[1] ? strchr(letters, at[1]) : NULL;
    const int unit = letter ? meanings[letter - letters] : read_utf16_unit(at, end);
    const int trail = (unit & 0xFC00) == 0xD800 ? read_utf16_unit(at + 6, end) : 0;
    const bool is_pair = (trail & 0xFC00) == 0xDC00;

    *point = (uint32_t)(is_pair ? 0x10000 + ((unit & 0x3FF) << 10 | (trail & 0x3FF)) : unit);
    return letter ? 2 : unit < 0 ? 0 : is_pair ? 12 : 6;
}

bool fl_utf8_steers_terminal(const char *at, size_t length)
{
    const unsigned char *c = (const unsigned char *)at;

    if (length == 1)
        return c[0] < 0x20 || c[0] == 0x7F;
    if (length == 2)
        return c[0] == 0xC2 && c[1] < 0xA0;
    /* U+2028 to U+202E and U+2066 to U+2069 break lines or reorder them. */
    return length == 3 && c[0] == 0xE2 &&
           ((c[1] == 0x80 && c[2] >= 0xA8 && c[2] <= 0xAE) ||
            (c[1] == 0x81 && c[2] >= 0xA6 && c[2] <= 0xA9));
}

void fl_text_printable(fl_buf *out, const char *bytes, size_t size)
{
    for (const char *end = bytes + size; bytes < end;) {
        size_t plain = 0;

        while (bytes + plain < end && bytes[plain] >= ' ' && bytes[plain] <= '~')
            plain++;
        const size_t length = plain ? plain : fl_utf8_length(bytes, end);
        if (plain || (length && !fl_utf8_steers_terminal(bytes, length))) {
            fl_buf_add(out, bytes, length);
            bytes += length;
            continue;
        }
        const unsigned char byte = (unsigned char)*bytes++;
        if (byte == '\n' || byte == '\r' || byte == '\t')
            fl_buf_puts(out, byte == '\n' ? "\\n" : byte == '\r' ? "\\r" : "\\t");
        else
            fl_buf_printf(out, "\\x%02x", byte);
    }
}

void fl_text_lower(fl_buf *out, const char *bytes, size_t size)
{
    size_t at = out->size;

    for (fl_buf_add(out, bytes, size); at < out->size; at++)
        if (out->data[at] >= 'A' && out->data[at] <= 'Z')
            out->data[at] |= 0x20;
}

void fl_text_url_escape(fl_buf *out, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        if (bytes[i] && strchr(FL_ALNUM "-._~", bytes[i]))
            fl_buf_putc(out, bytes[i]);
        else
            fl_buf_printf(out, "%%%02X", (unsigned char)bytes[i]);
    }
}

enum { LONGEST_WORD = 64 };

static size_t edit_distance(const char *a, const char *b)
{
    const size_t width = strlen(b);
    size_t row[LONGEST_WORD + 1];

    if (width > LONGEST_WORD || strlen(a) > LONGEST_WORD)
        return SIZE_MAX;
    for (size_t j = 0; j <= width; j++)
        row[j] = j;
    for (; *a; a++) {
        size_t diagonal = row[0]++;

        for (size_t j = 1; j <= width; j++) {
            const size_t change = diagonal + ((*a | 0x20) != (b[j - 1] | 0x20));
            const size_t gap = (row[j] < row[j - 1] ? row[j] : row[j - 1]) + 1;

            diagonal = row[j];
            row[j] = change < gap ? change : gap;
        }
    }
    return row[width];
}

const char *fl_text_closest(const char *word, const char *const *list)
{
    const char *best = NULL;
    size_t least = strlen(word) < 4 ? 2 : 3;

    for (; *list; list++) {
        const size_t distance = edit_distance(word, *list);

        if (distance < least) {
            least = distance;
            best = *list;
        }
    }
    return best;
}

void fl_error_unknown(fl_error *err, const char *what, const char *word, const char *const *list)
{
    const char *closest = fl_text_closest(word, list);
    fl_auto_buf known = {0};

    if (closest) {
        fl_error_set(err, FINLUA_ERR_INPUT, "unknown %s \"%s\"; did you mean \"%s\"?", what, word,
                     closest);
        return;
    }
    for (; *list; list++)
        fl_buf_join(&known, ", ", *list);
    fl_error_set(err, FINLUA_ERR_INPUT, "unknown %s \"%s\"; there are: %s", what, word,
                 fl_buf_text(&known));
}

bool fl_text_to_int(const char *text, int64_t *value)
{
    const char *digits = text + (*text == '-' || *text == '+');

    if (!*digits || digits[strspn(digits, FL_DIGITS)])
        return false;
    errno = 0;
    *value = strtoll(text, NULL, 10);
    return errno == 0;
}

/* snprintf takes several times as long. */
size_t fl_text_from_int(char text[FL_NUMBER_SIZE], int64_t value)
{
    char digits[FL_NUMBER_SIZE], *end = digits + sizeof digits, *at = end;

    for (uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value; rest || at == end;
         rest /= 10)
        *--at = (char)('0' + rest % 10);
    if (value < 0)
        *--at = '-';
    *(char *)mempcpy(text, at, (size_t)(end - at)) = '\0';
    return (size_t)(end - at);
}

/* A host may have set a locale whose decimal point is a comma. This one is never allocated. */
static locale_t c_locale(void)
{
    return newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

bool fl_text_to_double(const char *text, double *value)
{
    char *end;

    if (!*text || text[strspn(text, FL_DIGITS "+-.eE")])
        return false;
    *value = strtod_l(text, &end, c_locale());
    return !*end && isfinite(*value);
}

void fl_text_from_double(char text[FL_NUMBER_SIZE], double value)
{
    /* Like Go, write whole numbers in full: the server refuses 1e+15 for an integer field. */
    if (fabs(value) < 1e21 && value == floor(value)) {
        snprintf(text, FL_NUMBER_SIZE, "%.0f", value);
        return;
    }
    const locale_t hosts = uselocale(c_locale());
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, FL_NUMBER_SIZE, "%.*g", digits, value);
        if (digits == 17 || strtod(text, NULL) == value)
            break;
    }
    uselocale(hosts);
}

void fl_base64_encode(fl_buf *out, const char *bytes, size_t size)
{
    enum { STEP = 48 };
    unsigned char line[STEP / 3 * 4 + 1];

    for (size_t at = 0; at < size; at += STEP) {
        const int step = size - at < STEP ? (int)(size - at) : STEP;

        fl_buf_add(out, line,
                   (size_t)EVP_EncodeBlock(line, (const unsigned char *)bytes + at, step));
    }
}

bool fl_base64_decode(fl_buf *out, const char *text)
{
    unsigned char group[4], bytes[3];
    size_t have = 0, padding = 0;

    for (; *text; text++) {
        if (strchr(" \t\r\n", *text))
            continue;
        if (*text == '=' ? have < 2 : padding > 0)
            return false;
        padding += *text == '=';
        group[have++] = (unsigned char)*text;
        if (have < sizeof group)
            continue;
        if (EVP_DecodeBlock(bytes, group, sizeof group) != sizeof bytes)
            return false;
        fl_buf_add(out, bytes, sizeof bytes - padding);
        have = 0;
    }
    return have == 0;
}
