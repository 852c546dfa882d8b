/* JSON text, in and out.
 *
 * cJSON reads the structure, from a copy in which one pass has checked every token and rewritten
 * the two that cJSON would damage: \u0000 becomes its packed form, and a number becomes a string
 * that starts with the byte FF, to be turned back once the tree stands.
 */
#include <cjson/cJSON.h>
#include <string.h>

#include "base/json.h"
#include "base/text.h"

#define NUMBER_MARK "\xFF"
#define REPLACEMENT "\xEF\xBF\xBD"

typedef struct scan {
    const char *at, *end;
    const char *copied; /* the input before this is in `out` */
    fl_buf out;
    const char *problem;
} scan;

static bool stop(scan *s, const char *problem)
{
    s->problem = problem;
    return false;
}

static bool next_in(const scan *s, const char *set)
{
    return s->at < s->end && *s->at && strchr(set, *s->at);
}

static bool skip_all(scan *s, const char *set)
{
    const char *start = s->at;

    while (next_in(s, set))
        s->at++;
    return s->at > start;
}

/* Writes `text` in place of the next `size` bytes. */
static void rewrite(scan *s, size_t size, const char *text)
{
    fl_buf_add(&s->out, s->copied, (size_t)(s->at - s->copied));
    fl_buf_puts(&s->out, text);
    s->copied = s->at += size;
}

/* The value of a \uXXXX at `at`, or -1. */
static int escaped_unit(const char *at, const char *end)
{
    int unit = 0;

    if (end - at < 6 || at[0] != '\\' || at[1] != 'u')
        return -1;
    for (int i = 2; i < 6; i++) {
        if (!at[i] || !strchr(FL_DIGITS "abcdefABCDEF", at[i]))
            return -1;
        unit = unit * 16 + (at[i] <= '9' ? at[i] - '0' : (at[i] | 0x20) - 'a' + 10);
    }
    return unit;
}

static bool scan_escape(scan *s)
{
    const int unit = escaped_unit(s->at, s->end);

    if (unit < 0) {
        s->at++;
        if (!next_in(s, "\"\\/bfnrt"))
            return stop(s, "a string has a bad escape");
        s->at++;
    } else if ((unit & 0xFC00) == 0xD800 && (escaped_unit(s->at + 6, s->end) & 0xFC00) == 0xDC00) {
        s->at += 12;
    } else if (unit == 0 || (unit & 0xF800) == 0xD800) {
        rewrite(s, 6, unit ? REPLACEMENT : FL_PACKED_NUL); /* Go too replaces half a pair */
    } else {
        s->at += 6;
    }
    return true;
}

static bool scan_string(scan *s)
{
    for (s->at++; s->at < s->end;) {
        const unsigned char byte = (unsigned char)*s->at;

        if (byte == '"') {
            s->at++;
            return true;
        }
        if (byte < 0x20)
            return stop(s, "a string has a raw line break or control character");
        if (byte == '\\') {
            if (!scan_escape(s))
                return false;
            continue;
        }
        const size_t length = byte < 0x80 ? 1 : fl_utf8_length(s->at, s->end);
        if (!length)
            return stop(s, "a string is not valid UTF-8");
        s->at += length;
    }
    return stop(s, "a string does not end");
}

static bool scan_number(scan *s)
{
    rewrite(s, 0, "\"" NUMBER_MARK);
    s->at += next_in(s, "-");
    const char *digits = s->at;
    bool ok = skip_all(s, FL_DIGITS) && (*digits != '0' || s->at == digits + 1);
    if (ok && next_in(s, ".")) {
        s->at++;
        ok = skip_all(s, FL_DIGITS);
    }
    if (ok && next_in(s, "eE")) {
        s->at++;
        s->at += next_in(s, "+-");
        ok = skip_all(s, FL_DIGITS);
    }
    rewrite(s, 0, "\"");
    return ok || stop(s, "a number is malformed");
}

/* Scans to the end of one value. */
static bool scan_value(scan *s)
{
    int depth = 0;

    do {
        skip_all(s, " \t\r\n");
        if (s->at == s->end)
            return stop(s, "the text ends too early");
        const char byte = *s->at;
        if (byte == '"') {
            if (!scan_string(s))
                return false;
        } else if (byte == '-' || (byte >= '0' && byte <= '9')) {
            if (!scan_number(s))
                return false;
        } else if (next_in(s, ",:{}[]")) {
            depth += (byte == '{' || byte == '[') - (byte == '}' || byte == ']');
            if (depth > FL_JSON_DEPTH_LIMIT)
                return stop(s, "it is nested more than 1000 deep");
            s->at++;
        } else if (!skip_all(s, FL_LOWER)) {
            return stop(s, "unexpected character");
        }
    } while (depth > 0);
    rewrite(s, 0, "");
    return true;
}

/* Turns marked strings back into numbers. */
static bool restore(scan *s, cJSON *value)
{
    if (value->string && value->string[0] == NUMBER_MARK[0])
        return stop(s, "a key is a bare number");
    if (cJSON_IsString(value) && value->valuestring[0] == NUMBER_MARK[0]) {
        double number;

        memmove(value->valuestring, value->valuestring + 1, strlen(value->valuestring));
        value->type = cJSON_Raw;
        if ((strpbrk(value->valuestring, "eE") || strlen(value->valuestring) > 300) &&
            !fl_text_to_double(value->valuestring, &number))
            return stop(s, "a number is too large");
    }
    for (cJSON *child = value->child; child; child = child->next)
        if (!restore(s, child))
            return false;
    return true;
}

static size_t line_breaks(const char *from, const char *to)
{
    size_t count = 0;

    for (; from < to; from++)
        count += *from == '\n';
    return count;
}

fl_json *fl_json_parse_next(const char *text, size_t size, size_t *offset, fl_error *err)
{
    scan s = {.at = text + *offset, .end = text + size, .copied = text + *offset};
    const char *reached = NULL;
    cJSON *value = NULL;
    size_t line = 1;

    if (!scan_value(&s)) {
        line += line_breaks(text, s.at);
    } else if (!s.out.failed) {
        value = cJSON_ParseWithLengthOpts(s.out.data, s.out.size + 1, &reached, true);
        if (!value) {
            line += line_breaks(text, text + *offset) + line_breaks(s.out.data, reached);
            s.problem = "a comma, colon, quote or value is missing or out of place";
        } else if (!(value = fl_json_keep_if(value, restore(&s, value)))) {
            line += line_breaks(text, text + *offset);
        }
    }
    fl_buf_free(&s.out);
    if (s.problem)
        fl_error_set(err, FINLUA_ERR_INPUT, "line %zu: not valid JSON: %s", line, s.problem);
    else if (!value)
        fl_error_no_memory(err);
    skip_all(&s, " \t\r\n");
    *offset = (size_t)(s.at - text);
    return value;
}

fl_json *fl_json_parse(const char *text, size_t size, fl_error *err)
{
    size_t offset = 0;
    fl_json *value = fl_json_parse_next(text, size, &offset, err);

    if (value && offset < size)
        fl_error_set(err, FINLUA_ERR_INPUT, "line %zu: not valid JSON: text follows the value",
                     1 + line_breaks(text, text + offset));
    return fl_json_keep_if(value, offset == size);
}

static void write_string(fl_buf *out, const char *at)
{
    const char *end = at + strlen(at), *plain = at;

    fl_buf_putc(out, '"');
    while (at < end) {
        const unsigned char byte = (unsigned char)*at;
        const size_t length = byte < 0x80 ? 1 : fl_utf8_length(at, end);

        if (length && byte >= 0x20 && byte != '"' && byte != '\\' && byte != 0x7F) {
            at += length;
            continue;
        }
        fl_buf_add(out, plain, (size_t)(at - plain));
        if (fl_text_starts(at, FL_PACKED_NUL)) {
            fl_buf_puts(out, "\\u0000");
            at++;
        } else if (!length) {
            fl_buf_puts(out, REPLACEMENT);
        } else if (byte == '"' || byte == '\\') {
            fl_buf_printf(out, "\\%c", byte);
        } else if (byte == '\n' || byte == '\r' || byte == '\t') {
            fl_text_printable(out, at, 1);
        } else {
            fl_buf_printf(out, "\\u%04x", byte);
        }
        plain = ++at;
    }
    fl_buf_add(out, plain, (size_t)(at - plain));
    fl_buf_putc(out, '"');
}

static void write_value(fl_buf *out, const cJSON *value, int indent, int depth);

static void write_container(fl_buf *out, const cJSON *container, int indent, int depth)
{
    const bool is_object = cJSON_IsObject(container);

    fl_buf_putc(out, is_object ? '{' : '[');
    for (const cJSON *item = container->child; item; item = item->next) {
        if (indent)
            fl_buf_printf(out, "\n%*s", indent * (depth + 1), "");
        if (is_object) {
            write_string(out, item->string);
            fl_buf_puts(out, indent ? ": " : ":");
        }
        write_value(out, item, indent, depth + 1);
        if (item->next)
            fl_buf_putc(out, ',');
    }
    if (indent && container->child)
        fl_buf_printf(out, "\n%*s", indent * depth, "");
    fl_buf_putc(out, is_object ? '}' : ']');
}

static void write_value(fl_buf *out, const cJSON *value, int indent, int depth)
{
    switch (fl_json_type_of(value)) {
    case FL_JSON_ABSENT:
    case FL_JSON_NULL:
        fl_buf_puts(out, "null");
        break;
    case FL_JSON_BOOL:
        fl_buf_puts(out, cJSON_IsTrue(value) ? "true" : "false");
        break;
    case FL_JSON_NUMBER:
        fl_buf_puts(out, value->valuestring);
        break;
    case FL_JSON_STRING:
        write_string(out, value->valuestring);
        break;
    case FL_JSON_ARRAY:
    case FL_JSON_OBJECT:
        write_container(out, value, indent, depth);
        break;
    }
}

void fl_json_write(fl_buf *out, const fl_json *value, int indent)
{
    write_value(out, value, indent, 0);
}

char *fl_json_print(const fl_json *value)
{
    fl_buf out = {0};

    fl_json_write(&out, value, 0);
    return fl_buf_take(&out);
}
