#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/map.h"
#include "base/text.h"

static void remember(fl_log *log, const char *secret, size_t size)
{
    if (size < FL_SHORTEST_SECRET || memchr(secret, '\0', size))
        return;
    fl_buf_add(&log->secrets, secret, size);
    fl_buf_putc(&log->secrets, '\0');
}

bool fl_log_add_secret(fl_log *log, const char *value, size_t size)
{
    fl_buf escaped = {0}, encoded = {0};

    for (size_t start = 0, at = 0; at <= size; at++) {
        if (at < size && value[at] != '\n' && value[at] != '\r' && value[at] != '\0')
            continue;
        remember(log, value + start, at - start);
        start = at + 1;
    }
    if (size >= FL_SHORTEST_SECRET) {
        fl_text_url_escape(&escaped, value, size);
        fl_base64_encode(&encoded, value, size);
    }
    remember(log, escaped.data, escaped.size);
    remember(log, encoded.data, encoded.size);
    const bool ok = !log->secrets.failed && !escaped.failed && !encoded.failed;
    fl_buf_free(&escaped);
    fl_buf_free(&encoded);
    return ok;
}

/* How many bytes at the start of the text belong to a secret. */
static size_t secret_length(const fl_log *log, const char *text, size_t size)
{
    const char *secret = fl_buf_text(&log->secrets), *end = secret + log->secrets.size;
    size_t longest = 0;

    for (; secret < end; secret += strlen(secret) + 1) {
        size_t same = 0;

        while (same < size && secret[same] && secret[same] == text[same])
            same++;
        const bool cut =
            same >= FL_SHORTEST_SECRET && size - same >= 3 && !memcmp(text + same, "...", 3);
        if ((!secret[same] || cut) && same > longest)
            longest = same;
    }
    return longest;
}

void fl_log_mask(const fl_log *log, fl_buf *out, const char *text, size_t size)
{
    size_t start = 0;

    for (size_t at = 0; log->secrets.size && at < size;) {
        const size_t length = secret_length(log, text + at, size - at);

        if (!length) {
            at++;
            continue;
        }
        fl_buf_add(out, text + start, at - start);
        fl_buf_puts(out, "[secret]");
        start = at += length;
    }
    fl_buf_add(out, text + start, size - start);
}

static const char *clean(const fl_log *log, fl_buf *out, const char *text, size_t size)
{
    fl_buf cut = {0}, masked = {0};

    if (size > FL_LOG_LINE_LIMIT) {
        fl_buf_add(&cut, text, FL_LOG_LINE_LIMIT);
        fl_buf_puts(&cut, "...");
        text = fl_buf_text(&cut);
        size = cut.size;
    }
    fl_log_mask(log, &masked, text, size);
    fl_text_printable(out, fl_buf_text(&masked), masked.size);
    const bool failed = cut.failed || masked.failed || out->failed;
    fl_buf_free(&cut);
    fl_buf_free(&masked);
    return failed ? "(out of memory)" : fl_buf_text(out);
}

void fl_log_bytes(fl_log *log, finlua_level level, fl_subject about, const char *text, size_t size)
{
    fl_buf key = {0}, object = {0}, message = {0};

    if (!log->sink || level < log->level)
        return;
    const finlua_log_record record = {
        .size = sizeof record,
        .level = level,
        .time = fl_clock_wall(log->clock),
        .key = about.key ? clean(log, &key, about.key, strlen(about.key)) : "",
        .object = about.object ? clean(log, &object, about.object, strlen(about.object)) : "",
        .message = clean(log, &message, text, size)};
    log->sink(log->context, &record);
    fl_buf_free(&key);
    fl_buf_free(&object);
    fl_buf_free(&message);
}

void fl_logf(fl_log *log, finlua_level level, fl_subject about, const char *format, ...)
{
    char line[FL_LOG_LINE_LIMIT + 2];
    va_list args;

    if (!log->sink || level < log->level)
        return;
    va_start(args, format);
    vsnprintf(line, sizeof line, format, args);
    va_end(args);
    fl_log_bytes(log, level, about, line, strlen(line));
}

void fl_log_free(fl_log *log)
{
    fl_buf_free(&log->secrets);
}

bool fl_complaint_is_due(fl_complaint *complaint, const fl_clock *clock, const char *message)
{
    const uint64_t hash = fl_hash(message);
    const double now = fl_clock_now(clock);

    if (hash == complaint->hash && now < complaint->quiet_until)
        return false;
    *complaint = (fl_complaint){.hash = hash, .quiet_until = now + 60};
    return true;
}
