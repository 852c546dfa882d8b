/* A tree to JSON text. */
#include <cjson/cJSON.h>
#include <string.h>

#include "base/json.h"
#include "base/json/node.h"
#include "base/text.h"

/* What lies deeper stays on one line, or the text would grow with the square of the depth. */
enum { DEEPEST_INDENT = 64 };

static bool is_plain(unsigned char byte)
{
    return byte >= 0x20 && byte < 0x7F && byte != '"' && byte != '\\';
}

static FL_NOT_INLINED void write_string(fl_buf *out, const char *at)
{
    const char *plain = at;

    fl_buf_putc(out, '"');
    for (;;) {
        while (is_plain((unsigned char)*at))
            at++;
        const unsigned char byte = (unsigned char)*at;
        const size_t length = byte < 0x80 ? 1 : fl_utf8_length(at, at + strnlen(at, 4));

        if (!byte)
            break;
        if (length > 1 && !fl_utf8_steers_terminal(at, length)) {
            at += length;
            continue;
        }
        fl_buf_add(out, plain, (size_t)(at - plain));
        if (!length && fl_text_starts(at, FL_PACKED_NUL)) {
            fl_buf_puts(out, "\\u0000");
            at++;
        } else if (!length) {
            fl_buf_puts(out, FL_REPLACEMENT);
        } else if (byte == '"' || byte == '\\') {
            fl_buf_add(out, (const char[]){'\\', (char)byte}, 2);
        } else if (byte == '\n' || byte == '\r' || byte == '\t') {
            fl_text_printable(out, at, 1);
        } else {
            unsigned point = length == 1 ? byte : byte & 0xFFU >> (length + 1);

            for (size_t i = 1; i < length; i++)
                point = point << 6 | ((unsigned char)*++at & 0x3FU);
            fl_buf_printf(out, "\\u%04x", point);
        }
        plain = ++at;
    }
    fl_buf_add(out, plain, (size_t)(at - plain));
    fl_buf_putc(out, '"');
}

static void write_value(fl_buf *out, const cJSON *value, int indent, int depth);

static void write_container(fl_buf *out, const cJSON *container, int indent, int depth)
{
    const bool is_object = container->type & cJSON_Object;

    fl_buf_putc(out, is_object ? '{' : '[');
    for (const cJSON *item = container->child; item; item = item->next) {
        if (indent)
            fl_buf_printf(out, "\n%*s", indent * (depth + 1), "");
        if (is_object) {
            write_string(out, item->string);
            fl_buf_putc(out, ':');
            if (indent)
                fl_buf_putc(out, ' ');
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
    const fl_json_type type = fl_json_type_of(value);

    if (type == FL_JSON_STRING)
        write_string(out, value->valuestring);
    else if (type >= FL_JSON_ARRAY)
        write_container(out, value, depth < DEEPEST_INDENT ? indent : 0, depth);
    else if (type == FL_JSON_BOOL)
        fl_buf_puts(out, cJSON_IsTrue(value) ? "true" : "false");
    else
        fl_buf_puts(out, type == FL_JSON_NUMBER ? value->valuestring : "null");
}

void fl_json_write(fl_buf *out, const fl_json *value, int indent)
{
    write_value(out, value, indent, 0);
}

fl_json *fl_json_new_written(const char *text, size_t size)
{
    return fl_node_new_text(cJSON_Raw, text, size);
}

char *fl_json_print(const fl_json *value)
{
    fl_buf out = {0};

    fl_json_write(&out, value, 0);
    return fl_buf_take(&out);
}
