#include "base/unescape.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define HEX FL_DIGITS "abcdefABCDEF"

static const char MARKS[FL_ESCAPES_COUNT] = {'\\', '%'};

size_t fl_reading_place(const fl_reading *reading, size_t at)
{
    return reading->places ? reading->places[at] : at;
}

bool fl_may_have_escapes(const fl_reading *reading, fl_escapes escapes)
{
    return reading->size && memchr(reading->text, MARKS[escapes], reading->size);
}

/* Of the next `digits` bytes, or -1. */
static long hex_value(const char *text, size_t size, size_t digits)
{
    char copy[5] = "";

    memcpy(copy, text, size < digits ? size : digits);
    return strspn(copy, HEX) == digits ? strtol(copy, NULL, 16) : -1;
}

static long utf16_unit(const char *text, size_t size)
{
    return size > 2 && text[0] == '\\' && text[1] == 'u' ? hex_value(text + 2, size - 2, 4) : -1;
}

/* Each appends what the escape at the start of the text stands for, and gives its length, or 0. */

static size_t read_json(fl_buf *out, const char *text, size_t size)
{
    static const char letters[] = "\"\\/'bfnrt", meanings[] = "\"\\/'\b\f\n\r\t";
    const char *letter = size > 1 && text[1] ? strchr(letters, text[1]) : NULL;
    const long unit = utf16_unit(text, size);
    const bool is_pair = unit >= 0xD800 && unit < 0xDC00;
    const long low = is_pair ? utf16_unit(text + 6, size - 6) : 0;

    if (letter) {
        fl_buf_putc(out, meanings[letter - letters]);
        return 2;
    }
    if (unit < 0 || (is_pair && (low < 0xDC00 || low > 0xDFFF)))
        return 0;
    fl_utf8_put(out, (uint32_t)(is_pair ? 0x10000 + ((unit & 0x3FF) << 10) + (low & 0x3FF) : unit));
    return is_pair ? 12 : 6;
}

static size_t read_url(fl_buf *out, const char *text, size_t size)
{
    const long byte = hex_value(text + 1, size - 1, 2);

    if (byte >= 0)
        fl_buf_putc(out, (char)byte);
    return byte >= 0 ? 3 : 0;
}

/* The length of the start of an escape that stands right before "...", or 0. */
static size_t cut_short(const char *text, size_t size)
{
    const char *dots = memmem(text, size < 14 ? size : 14, "...", 3);

    return dots && text + strspn(text, "\\%u" HEX) == dots ? (size_t)(dots - text) : 0;
}

bool fl_unescape(fl_reading *out, const fl_reading *in, fl_escapes escapes)
{
    size_t *places = malloc((in->size + 1) * (sizeof *places + 1)), size = 0;
    fl_buf meaning = {0};

    *out = (fl_reading){.places = places};
    if (!places)
        return false;
    char *text = (char *)(places + in->size + 1);
    for (size_t at = 0, length; at < in->size; at += length) {
        const char *rest = in->text + at;
        const size_t left = in->size - at;

        meaning.size = length = 0;
        if (*rest == MARKS[escapes])
            length = (escapes == FL_JSON_ESCAPES ? read_json : read_url)(&meaning, rest, left);
        if (*rest == MARKS[escapes] && !length)
            length = cut_short(rest, left);
        if (!length)
            fl_buf_add(&meaning, rest, length = 1);
        for (size_t i = 0; i < meaning.size; i++, size++) {
            text[size] = meaning.data[i];
            places[size] = fl_reading_place(in, at);
        }
    }
    text[size] = '\0';
    places[size] = fl_reading_place(in, in->size);
    *out = (fl_reading){text, size, places};

    const bool ok = !meaning.failed;
    fl_buf_free(&meaning);
    return ok;
}
