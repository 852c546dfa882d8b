#include "base/xml.h"

#include <expat.h>
#include <string.h>

#include "base/text.h"

typedef struct reader {
    XML_Parser parser;
    fl_buf *out;
    fl_buf texts[FL_XML_DEPTH_LIMIT + 1]; /* of the elements that are open */
    int depth;
    const char *refusal;
} reader;

static void refuse(reader *r, const char *why)
{
    r->refusal = why;
    XML_StopParser(r->parser, XML_FALSE);
}

static void put(reader *r, char kind, const char *text)
{
    fl_buf_putc(r->out, kind);
    fl_buf_add(r->out, text, strlen(text) + 1);
}

static void on_start(void *context, const char *name, const char **attributes)
{
    reader *r = context;
    const char *colon = strrchr(name, ':');

    if (r->refusal || r->depth == FL_XML_DEPTH_LIMIT) {
        refuse(r, "it is nested more than 128 deep");
        return;
    }
    r->depth++;
    put(r, FL_XML_START, colon ? colon + 1 : name);
    for (; *attributes; attributes += 2) {
        put(r, FL_XML_ATTRIBUTE, attributes[0]);
        fl_buf_add(r->out, attributes[1], strlen(attributes[1]) + 1);
    }
}

static void on_text(void *context, const char *text, int size)
{
    reader *r = context;

    fl_buf_add(&r->texts[r->depth], text, (size_t)size);
}

static void on_end(void *context, const char *name)
{
    reader *r = context;
    fl_buf *text = &r->texts[r->depth--];

    (void)name;
    put(r, FL_XML_END, fl_buf_text(text));
    r->out->failed = r->out->failed || text->failed;
    fl_buf_free(text);
}

static void on_doctype(void *context, const char *name, const char *system, const char *public,
                       int has_subset)
{
    (void)name, (void)system, (void)public, (void)has_subset;
    refuse(context, "a DOCTYPE is not allowed");
}

bool fl_xml_flatten(fl_buf *out, const char *bytes, size_t size, fl_error *err)
{
    if (size > FL_XML_SIZE_LIMIT)
        return fl_bad_input(err, "the XML is past the limit of 64 MiB");

    reader r = {.parser = XML_ParserCreate(NULL), .out = out};
    if (!r.parser)
        return fl_no_memory(err);
    XML_SetUserData(r.parser, &r);
    XML_SetElementHandler(r.parser, on_start, on_end);
    XML_SetCharacterDataHandler(r.parser, on_text);
    XML_SetStartDoctypeDeclHandler(r.parser, on_doctype);

    const bool ok =
        XML_Parse(r.parser, bytes, (int)size, XML_TRUE) == XML_STATUS_OK && !out->failed;
    const enum XML_Error code = XML_GetErrorCode(r.parser);
    if (out->failed || code == XML_ERROR_NO_MEMORY)
        fl_error_no_memory(err);
    else if (!ok)
        fl_error_set(err, FINLUA_ERR_INPUT, "cannot read the XML: line %lu: %s",
                     XML_GetCurrentLineNumber(r.parser),
                     r.refusal ? r.refusal : XML_ErrorString(code));
    for (int i = 0; i <= FL_XML_DEPTH_LIMIT; i++)
        fl_buf_free(&r.texts[i]);
    XML_ParserFree(r.parser);
    return ok;
}

bool fl_xml_escape(fl_buf *out, const char *bytes, size_t size)
{
    static const char *const references[] = {
        ['\t'] = "&#9;", ['\n'] = "&#10;", ['\r'] = "&#13;", ['"'] = "&#34;",
        ['&'] = "&#38;", ['\''] = "&#39;", ['<'] = "&#60;",  ['>'] = "&#62;"};
    const char *end = bytes + size, *plain = bytes;

    for (size_t length; bytes < end; bytes += length) {
        const unsigned char byte = (unsigned char)*bytes;

        length = byte < 0x80 ? 1 : fl_utf8_length(bytes, end);
        if (byte < sizeof references / sizeof *references && references[byte]) {
            fl_buf_add(out, plain, (size_t)(bytes - plain));
            fl_buf_puts(out, references[byte]);
            plain = bytes + 1;
        } else if (byte < ' ' || !length ||
                   (length == 3 && memcmp(bytes, "\xEF\xBF\xBE", 3) >= 0)) { /* U+FFFE and U+FFFF */
            return false;
        }
    }
    fl_buf_add(out, plain, (size_t)(end - plain));
    return true;
}

bool fl_xml_is_name(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = (unsigned char)bytes[i], small = byte | 0x20;
        const bool may_begin = (small >= 'a' && small <= 'z') || byte == '_' || byte >= 0x80;

        if (!may_begin && !(i && byte && strchr(FL_DIGITS ":.-", byte)))
            return false;
    }
    return size > 0;
}
