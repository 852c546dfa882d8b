/* Results on standard output; logs, messages and progress on standard error.
 *
 * The daemon must not stall when nobody reads its log. A line that cannot be written at once goes
 * to a backlog, which an appender writes out.
 */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/log.h"
#include "base/timestamp.h"
#include "cli/cli.h"
#include "io/appender.h"

enum { PROGRESS_WIDTH = 74 };

#define PROGRESS_SECONDS 0.2

static fl_audit *backlog; /* NULL until a line has had to wait */
static uint64_t told;     /* how many of its dropped lines the log has mentioned */

static bool can_write(int milliseconds)
{
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, milliseconds) != 0;
}

static void write_all(const char *bytes, size_t size)
{
    while (size) {
        const ssize_t written = write(STDERR_FILENO, bytes, size);

        if (written < 0 && errno != EINTR && !(errno == EAGAIN && can_write(-1)))
            return;
        bytes += written < 0 ? 0 : written;
        size -= written < 0 ? 0 : (size_t)written;
    }
}

static void tell_dropped(uint64_t dropped)
{
    if (dropped == told || !can_write(0))
        return;
    dprintf(STDERR_FILENO,
            "finlua: %" PRIu64 " log lines were dropped: the log is read too slowly\n",
            dropped - told);
    told = dropped;
}

static void write_without_waiting(const char *line, size_t size)
{
    static fl_log nowhere;
    const bool is_idle = fl_appender_is_idle(backlog);

    if (is_idle)
        tell_dropped(fl_appender_dropped(backlog));
    if (is_idle && size <= PIPE_BUF && can_write(0))
        write_all(line, size);
    else if (backlog || (backlog = fl_appender_new("-", STDERR_FILENO, &nowhere, &(fl_error){0})))
        backlog->append(backlog, line, size);
}

void flush_log(void)
{
    const uint64_t dropped = fl_appender_dropped(backlog);

    fl_appender_free(backlog);
    tell_dropped(dropped);
    backlog = NULL;
    told = 0;
}

static bool is_json;

void log_as_json(void)
{
    is_json = true;
}

/* The text is UTF-8 without control characters. */
static void put_member(FILE *out, const char *name, const char *text)
{
    fprintf(out, ",\"%s\":\"", name);
    for (; *text; text++)
        fprintf(out, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    fputc('"', out);
}

static void format_record(FILE *out, const finlua_log_record *record, bool dated)
{
    const char *level = fl_level_name(record->level);
    char stamp[FL_TIMESTAMP_SIZE] = "";

    if (dated && fl_timestamp_format(stamp, (int64_t)record->time)) /* and its milliseconds */
        snprintf(stamp + 19, sizeof stamp - 19, ".%03uZ",
                 (unsigned)((uint64_t)(record->time * 1000) % 1000));
    if (!is_json) {
        fprintf(out, "%s%s%-5s %s%s%s%s%s%s\n", stamp, *stamp ? " " : "", level,
                *record->key ? "[" : "", record->key, *record->key ? "] " : "", record->object,
                *record->object ? ": " : "", record->message);
        return;
    }
    fprintf(out, "{\"time\":\"%s\",\"level\":\"%s\"", stamp, level);
    if (*record->key)
        put_member(out, "key", record->key);
    if (*record->object)
        put_member(out, "object", record->object);
    if (*record->uid)
        put_member(out, "uid", record->uid);
    put_member(out, "message", record->message);
    fputs("}\n", out);
}

static volatile sig_atomic_t shows_progress;

void clear_progress(void)
{
    if (shows_progress)
        write_all("\r\033[K", 4);
    shows_progress = false;
}

void tell_interrupted(void)
{
    static const char text[] =
        "finlua: interrupted; run the same command again to finish its work\n";

    if (!can_write(0))
        return; /* a reader that has stalled must not keep the program from ending */
    clear_progress();
    write_all(text, sizeof text - 1);
}

void show_progress(const char *text)
{
    static double due;

    if (due == 0)
        due = fl_monotonic() + PROGRESS_SECONDS;
    if (fl_monotonic() < due)
        return;
    char *safe = finlua_printable(text, strlen(text));
    due = fl_monotonic() + PROGRESS_SECONDS;
    clear_progress();
    shows_progress = safe && dprintf(STDERR_FILENO, "... %.*s", PROGRESS_WIDTH, safe) > 0;
    finlua_free(safe);
}

void write_log(void *self, const finlua_log_record *record)
{
    const bool is_daemon = ((const command *)self)->is_daemon;
    static char *line;
    static size_t size;
    static FILE *out;

    clear_progress();
    if (!out && !(out = open_memstream(&line, &size)))
        return;
    rewind(out);
    format_record(out, record, is_daemon);
    if (fflush(out) == 0)
        (is_daemon ? write_without_waiting : write_all)(line, size);
}

int fail(int status, const char *format, ...)
{
    char message[2048];
    va_list args;

    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    flush_log();
    clear_progress();
    char *safe = finlua_printable(message, strlen(message));
    const finlua_log_record record = {.level = FINLUA_ERROR,
                                      .time = (double)time(NULL),
                                      .key = "",
                                      .object = "",
                                      .uid = "",
                                      .message = safe ? safe : "out of memory"};
    if (is_json)
        format_record(stderr, &record, true);
    else
        fprintf(stderr, "finlua: %s\n", record.message);
    finlua_free(safe);
    return status;
}

int fail_with(const finlua_error *error)
{
    return fail(error->status == FINLUA_ERR_INPUT || error->status == FINLUA_ERR_MISUSE
                    ? EXIT_USAGE
                    : EXIT_FAULT,
                "%s", error->message);
}

void print_result(char *text)
{
    if (text)
        fputs(text, stdout);
    finlua_free(text);
}

void print_styled(void *engine, const char *text, size_t size)
{
    clear_progress();
    fwrite(text, 1, size, stdout);
    putchar('\n');
    if (fflush(stdout) != 0)
        finlua_engine_stop(engine);
}

void print_line(void *engine, const char *text, size_t size)
{
    if (!isatty(STDOUT_FILENO)) {
        print_styled(engine, text, size);
        return;
    }
    clear_progress();
    for (size_t start = 0, at = 0; at <= size; at++) {
        if (at < size && text[at] != '\n' && text[at] != '\t')
            continue;
        print_result(finlua_printable(text + start, at - start));
        if (at < size)
            putchar(text[at]);
        start = at + 1;
    }
    print_styled(engine, "", 0);
}
