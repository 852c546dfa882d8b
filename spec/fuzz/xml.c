/* XML. Whatever its encoding, what is read is UTF-8, and is one element that closes all it opens.
 */
#include "base/xml.h"

#include "fuzz/fuzz.h"

static const char *after(const char *at, const char *end)
{
    REQUIRE(at < end && fl_utf8_valid(at, strlen(at)));
    return at + strlen(at) + 1;
}

static void check_run(const char *at, const char *end)
{
    char last = FL_XML_END;
    int depth = 0;

    do {
        const char kind = *at;

        REQUIRE(kind == FL_XML_START || kind == FL_XML_END ||
                (kind == FL_XML_ATTRIBUTE && last != FL_XML_END));
        at = after(kind == FL_XML_ATTRIBUTE ? after(at, end) : at, end);
        depth += (kind == FL_XML_START) - (kind == FL_XML_END);
        REQUIRE(depth >= 0 && depth <= FL_XML_DEPTH_LIMIT);
        last = kind;
    } while (depth);
    REQUIRE(at == end);
}

void fuzz_xml(const char *bytes, size_t size)
{
    fl_buf run = {0};
    fl_error err;

    if (fl_xml_flatten(&run, bytes, size, &err))
        check_run(fl_buf_text(&run), fl_buf_text(&run) + run.size);
    else
        REQUIRE(fl_text_starts(err.message, "cannot read the XML: line "));
    fl_buf_free(&run);
}
