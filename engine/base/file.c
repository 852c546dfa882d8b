#include "base/file.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

bool fl_file_read(fl_buf *out, const char *path, fl_error *err)
{
    FILE *file = fopen(path, "rbe");
    char block[8192];

    if (!file)
        return fl_bad_input(err, "cannot read %s: %s", path, strerror(errno));
    while (out->size <= FL_FILE_LIMIT && !out->failed && !feof(file) && !ferror(file))
        fl_buf_add(out, block, fread(block, 1, sizeof block, file));
    const int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure)
        return fl_bad_input(err, "cannot read %s: %s", path, strerror(failure));
    if (out->size > FL_FILE_LIMIT)
        return fl_bad_input(err, "%s is larger than %d MiB", path, FL_FILE_LIMIT >> 20);
    return !out->failed || fl_no_memory(err);
}

static bool decode_utf16(fl_buf *out, const unsigned char *bytes, size_t size, fl_error *err)
{
    const size_t high = bytes[0] == 0xFF;
    uint32_t lead = 0;
    size_t at = 2;

    for (; at + 1 < size; at += 2) {
        const uint32_t unit = (uint32_t)bytes[at + high] << 8 | bytes[at + 1 - high];
        const bool trails = (unit & 0xFC00) == 0xDC00;

        if (trails != (lead != 0))
            break;
        if ((unit & 0xFC00) == 0xD800) {
            lead = unit;
            continue;
        }
        fl_utf8_put(out, trails ? 0x10000 + ((lead & 0x3FF) << 10 | (unit & 0x3FF)) : unit);
        lead = 0;
    }
    return (at == size && !lead) || fl_bad_input(err, "broken UTF-16 at byte %zu", at);
}

bool fl_file_decode(fl_buf *out, const char *bytes, size_t size, fl_error *err)
{
    if (size >= 2 && (!memcmp(bytes, "\xFF\xFE", 2) || !memcmp(bytes, "\xFE\xFF", 2))) {
        if (!decode_utf16(out, (const unsigned char *)bytes, size, err))
            return false;
    } else {
        const size_t mark = size >= 3 && !memcmp(bytes, "\xEF\xBB\xBF", 3) ? 3 : 0;

        fl_buf_add(out, bytes + mark, size - mark);
    }
    return !out->failed || fl_no_memory(err);
}

bool fl_file_read_text(fl_buf *out, const char *path, fl_error *err)
{
    fl_buf bytes = {0};
    bool ok = fl_file_read(&bytes, path, err);

    if (ok && !(ok = fl_file_decode(out, fl_buf_text(&bytes), bytes.size, err)))
        fl_error_wrap(err, "%s", path);
    fl_buf_free(&bytes);
    return ok;
}

void fl_path_beside(fl_buf *out, const char *beside, const char *path)
{
    const char *slash = strrchr(beside, '/');

    if (slash && *path != '/')
        fl_buf_add(out, beside, (size_t)(slash + 1 - beside));
    fl_buf_puts(out, path);
}
