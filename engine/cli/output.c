/* Logs and messages, on standard error.
 *
 * The daemon must not stall when nobody reads its log. A line that cannot be written at once goes
 * to a backlog, which a thread writes out; past a limit, lines are dropped and counted.
 */
#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "cli.h"

enum { BACKLOG_LIMIT = 8 << 20, FLUSH_SECONDS = 2 };

static struct {
    pthread_mutex_t lock;
    pthread_cond_t drained;
    char *bytes;
    size_t size, dropped;
    bool has_writer;
} backlog = {.lock = PTHREAD_MUTEX_INITIALIZER, .drained = PTHREAD_COND_INITIALIZER};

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

static void *write_backlog(void *unused)
{
    pthread_mutex_lock(&backlog.lock);
    while (backlog.size || backlog.dropped) {
        char *bytes = backlog.bytes, note[96];
        const size_t size = backlog.size, dropped = backlog.dropped;

        backlog.bytes = NULL;
        backlog.size = backlog.dropped = 0;
        pthread_mutex_unlock(&backlog.lock);
        write_all(bytes, size);
        free(bytes);
        snprintf(note, sizeof note,
                 "finlua: %zu log lines were dropped: the log is read too slowly\n", dropped);
        write_all(note, dropped ? strlen(note) : 0);
        pthread_mutex_lock(&backlog.lock);
    }
    backlog.has_writer = false;
    pthread_cond_broadcast(&backlog.drained);
    pthread_mutex_unlock(&backlog.lock);
    return unused;
}

/* The thread takes no signals. */
static bool start_writer(void)
{
    sigset_t all, before;
    pthread_t writer;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool started = pthread_create(&writer, NULL, write_backlog, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (started)
        pthread_detach(writer);
    return started;
}

static void write_without_waiting(const char *line, size_t size)
{
    pthread_mutex_lock(&backlog.lock);
    if (!backlog.has_writer && !backlog.size && size <= PIPE_BUF && can_write(0)) {
        write_all(line, size);
    } else {
        char *bytes = backlog.size + size <= BACKLOG_LIMIT
                          ? realloc(backlog.bytes, backlog.size + size)
                          : NULL;

        if (bytes) {
            memcpy(bytes + backlog.size, line, size);
            backlog.bytes = bytes;
            backlog.size += size;
        }
        backlog.dropped += !bytes;
        backlog.has_writer = backlog.has_writer || start_writer();
    }
    pthread_mutex_unlock(&backlog.lock);
}

void flush_log(void)
{
    const struct timespec until = {.tv_sec = time(NULL) + FLUSH_SECONDS};

    pthread_mutex_lock(&backlog.lock);
    while (backlog.has_writer &&
           pthread_cond_timedwait(&backlog.drained, &backlog.lock, &until) == 0)
        continue;
    pthread_mutex_unlock(&backlog.lock);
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
    static const char *const levels[] = {"debug", "info", "warn", "error"};
    const char *level = levels[record->level - FINLUA_DEBUG];
    const time_t seconds = (time_t)record->time;
    char stamp[48] = "";
    struct tm parts;

    if (dated && gmtime_r(&seconds, &parts)) {
        const size_t size = strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%S", &parts);

        snprintf(stamp + size, sizeof stamp - size, ".%03dZ",
                 (int)((record->time - (double)seconds) * 1000));
    }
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

static bool shows_progress;

void clear_progress(void)
{
    if (shows_progress)
        write_all("\r\033[K", 4);
    shows_progress = false;
}

void write_log(void *self, const finlua_log_record *record)
{
    const bool is_daemon = ((const command *)self)->is_daemon;
    static char *line;
    static size_t size;
    static FILE *out;

    clear_progress();
    if (!is_daemon && !*record->key && !strncmp(record->message, "... ", 4) &&
        isatty(STDERR_FILENO)) {
        write_all(record->message, strnlen(record->message, 78));
        shows_progress = true;
        return;
    }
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
