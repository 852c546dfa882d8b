#include "base/documents.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define BOM "\xEF\xBB\xBF"

/* Files joined with cat keep their byte-order marks, at the start of a line. */
static void drop_inner_marks(fl_buf *text)
{
    size_t kept = 0;

    if (!strstr(fl_buf_text(text), "\n" BOM))
        return;
    for (size_t at = 0; at < text->size; at++) {
        text->data[kept++] = text->data[at];
        if (fl_text_starts(text->data + at, "\n" BOM))
            at += strlen(BOM);
    }
    text->data[text->size = kept] = '\0';
}

static bool check_encoding(const fl_buf *text, fl_error *err)
{
    const char *at = fl_buf_text(text), *end = at + text->size;

    for (size_t line = 1, length; at < end; at += length) {
        if (!*at || !(length = fl_utf8_length(at, end)))
            return fl_bad_input(err, "line %zu: not UTF-8 text; save the file as UTF-8", line);
        line += *at == '\n';
    }
    return true;
}

static bool sort_maps(fl_json *value)
{
    if (fl_json_is(value, FL_JSON_OBJECT) && !fl_json_sort(value))
        return false;
    fl_json_each (item, value)
        if (!sort_maps(item))
            return false;
    return true;
}

/* With no reader it only checks the syntax. */
static bool read_json(const fl_documents *reader, const fl_buf *text, fl_error *err)
{
    size_t line = 1, counted = 0;

    for (size_t offset = strspn(text->data, " \t\r\n"); offset < text->size;) {
        for (; counted < offset; counted++)
            line += text->data[counted] == '\n';
        fl_json *document = fl_json_parse_next(text->data, text->size, &offset, err);
        if (!document)
            return false;
        if (!reader) {
            fl_json_free(document);
        } else if (!fl_json_keep_if(document, sort_maps(document))) {
            return fl_no_memory(err);
        } else if (!reader->visit(reader->context, document, err)) {
            fl_error_wrap(err, "line %zu", line);
            return false;
        }
    }
    return true;
}

static bool discard(void *context, fl_json *document, fl_error *err)
{
    (void)context, (void)err;
    fl_json_free(document);
    return true;
}

/* What starts like JSON but is not may still be YAML in flow style. If it is neither, it was
 * meant as JSON and gets that error, unless it has YAML's separator. */
static bool read_text(const fl_documents *reader, const fl_buf *text, fl_error *err)
{
    const char *start = fl_buf_text(text);
    const fl_documents check = {.name = reader->name, .visit = discard};
    fl_error ignored;

    if (start[strspn(start, " \t\r\n")] == '{') {
        if (read_json(NULL, text, err))
            return read_json(reader, text, err);
        if (!strstr(start, "\n---") && !fl_yaml_read(&check, start, text->size, &ignored))
            return false;
    }
    return fl_yaml_read(reader, start, text->size, err);
}

bool fl_documents_read(const fl_documents *reader, const char *bytes, size_t size, fl_error *err)
{
    fl_buf text = {0};
    bool ok = fl_file_decode(&text, bytes, size, err) && check_encoding(&text, err);

    if (ok) {
        drop_inner_marks(&text);
        ok = read_text(reader, &text, err);
    }
    if (!ok)
        fl_error_wrap(err, "%s", reader->name);
    fl_buf_free(&text);
    return ok;
}

static bool keep_only(void *context, fl_json *document, fl_error *err)
{
    fl_json **only = context;

    if (*only) {
        fl_json_free(document);
        return fl_bad_input(err, "a second document starts here, where one is expected");
    }
    *only = document;
    return true;
}

fl_json *fl_document_read(const char *name, const char *bytes, size_t size, fl_error *err)
{
    fl_json *only = NULL;
    const fl_documents reader = {.name = name, .visit = keep_only, .context = &only};

    if (!fl_documents_read(&reader, bytes, size, err))
        return fl_json_keep_if(only, false);
    if (!only && !(only = fl_json_new_object()))
        fl_error_no_memory(err);
    return only;
}
