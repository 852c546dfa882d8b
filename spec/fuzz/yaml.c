/* Files of YAML or JSON documents, to JSON and back. */
#include "base/documents.h"
#include "fuzz/fuzz.h"

void fuzz_check_yaml(const fl_json *value)
{
    fl_buf text = {0};
    fl_error err;

    REQUIRE(fl_yaml_write(&text, value, &err));
    REQUIRE(!strchr(text.data, '\x1B') && !strchr(text.data, '\r'));
    fl_json *back = fl_document_read("output", text.data, text.size, &err);
    REQUIRE(back && fl_json_equal(value, back));
    fl_json_free(back);
    fl_buf_free(&text);
}

static bool visit(void *context, fl_json *document, fl_error *err)
{
    (void)context, (void)err;
    fuzz_check_json_text(document);
    if (fl_json_measure(document, &(size_t){0}) <= FL_YAML_DEPTH_LIMIT && !fl_json_is_nil(document))
        fuzz_check_yaml(document);
    fl_json_free(document);
    return true;
}

void fuzz_yaml(const char *bytes, size_t size)
{
    const fl_documents reader = {.name = "input", .visit = visit};
    fl_error err;

    if (fl_documents_read(&reader, bytes, size, &err))
        return;
    REQUIRE(err.status == FINLUA_ERR_INPUT);
    REQUIRE(fl_text_starts(err.message, "input: line ") || strstr(err.message, "UTF-16 at byte"));
}
