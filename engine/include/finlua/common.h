/* What every part of the finlua API shares: statuses, errors, logs and the version.
 *
 * Conventions:
 * - A call that can fail returns a finlua_status and fills the finlua_error it is given, which may
 *   be NULL. On success the error is left alone.
 * - An options struct starts with its own size. Zero it, set `size` to its sizeof, and set the
 *   fields you need; zero means the default. Any other size is FINLUA_ERR_MISUSE.
 * - Text is UTF-8. A `char *` result is the caller's, to be given to finlua_free; a `const char *`
 *   result is borrowed. Arguments are copied where they are kept.
 * - The library never exits, prints or installs a signal handler.
 */
#ifndef FINLUA_COMMON_H
#define FINLUA_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define FINLUA_VERSION "0.3.0"

#if defined(__GNUC__)
#define FINLUA_API __attribute__((visibility("default")))
#else
#define FINLUA_API
#endif

/* Later releases may add statuses: treat one you do not know as a failure. */
typedef enum finlua_status {
    FINLUA_OK = 0,
    FINLUA_ERR_MEMORY = 1,       /* out of memory */
    FINLUA_ERR_MISUSE = 2,       /* a NULL argument, a wrong size, a call at the wrong time */
    FINLUA_ERR_INPUT = 3,        /* a file, name or value that cannot be used */
    FINLUA_ERR_SCRIPT = 4,       /* a script does not load, or a finalizer failed */
    FINLUA_ERR_NETWORK = 5,      /* no usable reply; the request may have taken effect */
    FINLUA_ERR_NOT_FOUND = 6,    /* the object does not exist */
    FINLUA_ERR_CONFLICT = 7,     /* the write was based on an older state of the object */
    FINLUA_ERR_EXPIRED = 8,      /* the server cannot serve that resource version */
    FINLUA_ERR_UNKNOWN_KIND = 9, /* the server has no such resource */
    FINLUA_ERR_REFUSED = 10,     /* any other error reply; see `code` and `reason` */
    FINLUA_ERR_STOPPED = 11      /* finlua_engine_stop cut the call short */
} finlua_status;

typedef struct finlua_error {
    finlua_status status;
    int code;           /* the HTTP status, when a server answered; else 0 */
    char reason[64];    /* the Kubernetes reason, such as "Forbidden"; else "" */
    char message[1024]; /* for people; ends in "..." where it was cut */
} finlua_error;

/* How one key fared on one object. */
typedef enum finlua_outcome {
    FINLUA_FAILED = 0,   /* the key stays, and cleanup runs again with backoff */
    FINLUA_WAITING = 1,  /* the key stays, and cleanup runs again after the time it asked for */
    FINLUA_RELEASED = 2, /* cleanup succeeded and the key is removed */
    FINLUA_ADDED = 3,    /* a live object got the key */
    FINLUA_SKIPPED = 4   /* there was nothing to do */
} finlua_outcome;

typedef enum finlua_level {
    FINLUA_DEBUG = -1,
    FINLUA_INFO = 0,
    FINLUA_WARN = 1,
    FINLUA_ERROR = 2
} finlua_level;

/* One log line. Its strings are never NULL, hold no control characters, and last for the call. */
typedef struct finlua_log_record {
    size_t size;
    finlua_level level;
    double time;         /* seconds since 1970 on the engine's clock */
    const char *key;     /* the finalizer key, or "" */
    const char *object;  /* such as "Service default/web", or "" */
    const char *message; /* with known secrets masked */
    const char *uid;     /* the object's, or "" */
} finlua_log_record;

typedef void (*finlua_log_fn)(void *context, const finlua_log_record *record);

/* The version of the library in use, such as "0.3.0". */
FINLUA_API const char *finlua_version(void);

/* A copy that is safe on one line of a terminal, for an error message, which may quote a file or a
 * server: control characters and invalid UTF-8 become escapes. NULL when out of memory. */
FINLUA_API char *finlua_printable(const char *bytes, size_t size);

/* Frees text that finlua returned. NULL is fine. */
FINLUA_API void finlua_free(char *text);

#ifdef __cplusplus
}
#endif
#endif
