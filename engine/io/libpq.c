#include "io/libpq.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "io/authorities.h"
#include "io/route.h"

#define NO_FILE "/dev/null/none"

enum { MOST_CANCELS = 256, CANCEL_STACK = 256 << 10, CANCEL_MS_AT_EXIT = 2000 };

struct fl_libpq fl_pq;
static fl_error load_error;
static int (*ssl_pending)(const void *ssl); /* of libpq's own OpenSSL, if it has one */
static atomic_int cancels;                  /* that are on their way */

/* The end of the process would take their threads with it. */
static void await_cancels(void)
{
    for (int ms = 0; cancels && ms < CANCEL_MS_AT_EXIT; ms++)
        usleep(1000);
}

static void load(void)
{
    const char *named = getenv("FINLUA_LIBPQ");
    void *library = dlopen(fl_text_given(named) ? named : "libpq.so.5", RTLD_NOW | RTLD_LOCAL);

#define FIND(name)                                                                                 \
    library = library && (*(void **)&fl_pq.name = dlsym(library, "PQ" #name)) ? library : NULL;
    FL_LIBPQ_FUNCTIONS(FIND)
    if (!library) {
        fl_error_set(&load_error, FINLUA_ERR_INPUT,
                     "finlua.postgres needs libpq, which Debian has as libpq5: %s", dlerror());
        return;
    }
    *(void **)&ssl_pending = dlsym(library, "SSL_pending");
    atexit(await_cancels);
}

bool fl_libpq_load(fl_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, load);
    *err = load_error;
    return !err->status;
}

bool fl_libpq_has_unread(PGconn *connection)
{
    const void *ssl = ssl_pending ? fl_pq.sslStruct(connection, "OpenSSL") : NULL;

    return (ssl && ssl_pending(ssl) > 0) || fl_has_unread(fl_pq.socket(connection));
}

/* The connection string. Where a keyword comes twice, the later one counts. */

static void put(fl_conninfo *info, const char *keyword, const char *value)
{
    fl_buf_printf(&info->text, "%s='", keyword);
    for (const char *at = value ? value : ""; *at; at++) {
        if (*at == '\'' || *at == '\\')
            fl_buf_putc(&info->text, '\\');
        fl_buf_putc(&info->text, *at);
    }
    fl_buf_puts(&info->text, "' ");
}

/* libpq takes certificates and keys only from files. */
static bool put_pem(fl_conninfo *info, const char *keyword, const char *pem, fl_error *err)
{
    if (!fl_text_given(pem))
        return true;
    const int file = memfd_create(keyword, MFD_CLOEXEC);

    if (file >= 0)
        info->files[info->file_count++] = file;
    fl_buf_printf(&info->text, "%s=/proc/self/fd/%d ", keyword, file);
    return (file >= 0 && fchmod(file, S_IRUSR) == 0 &&
            write(file, pem, strlen(pem)) == (ssize_t)strlen(pem)) ||
           fl_fail(err, FINLUA_ERR_NETWORK, "cannot give libpq its %s: %s", keyword,
                   strerror(errno));
}

/* A PG* variable or a file in the home folder would give a script credentials that are not its own,
 * or send it elsewhere. */
static bool put_defaults(fl_conninfo *info)
{
    PQconninfoOption *options = fl_pq.conndefaults();

    for (const PQconninfoOption *o = options; o && o->keyword; o++)
        if (o->envvar && getenv(o->envvar) && strcmp(o->keyword, "service") != 0)
            put(info, o->keyword, o->compiled);
    fl_pq.conninfoFree(options);
    fl_buf_puts(&info->text, "passfile=" NO_FILE " sslcert=" NO_FILE " sslcrl=" NO_FILE
                             " sslpassword=none gssencmode=disable client_encoding=UTF8"
                             " application_name=finlua options='' replication='' ");
    return options;
}

bool fl_conninfo_make(fl_conninfo *info, const fl_endpoint *endpoint, fl_error *err)
{
    const fl_tls *tls = &endpoint->tls;
    fl_origin origin;

    if (!fl_url_origin(&origin, endpoint->url, err))
        return false;
    if (!put_defaults(info))
        return fl_no_memory(err);
    fl_buf_puts(&info->hostname,
                fl_text_given(tls->server_name) ? tls->server_name : origin.hostname);
    put(info, "port", origin.port);
    put(info, "user", endpoint->user);
    put(info, "password", endpoint->password);
    put(info, "dbname", endpoint->database);
    if (!origin.is_tls) {
        put(info, "sslmode", endpoint->prefers_tls ? "prefer" : "disable");
        put(info, "sslrootcert", NO_FILE); /* with one, libpq would check the server after all */
        return true;
    }
    put(info, "sslmode", "verify-full");
    put(info, "sslrootcert", fl_system_authorities());
    return put_pem(info, "sslrootcert", tls->ca, err) &&
           put_pem(info, "sslcert", tls->certificate, err) &&
           put_pem(info, "sslkey", tls->key, err);
}

void fl_conninfo_locate(fl_conninfo *info, const char *addresses)
{
    fl_auto_buf hosts = {0};

    for (const char *at = addresses; at; at = strchr(at + 1, ','))
        fl_buf_join(&hosts, ",", fl_buf_text(&info->hostname));
    put(info, "host", fl_buf_text(&hosts));
    put(info, "hostaddr", addresses);
    info->text.failed = info->text.failed || hosts.failed || info->hostname.failed;
}

void fl_conninfo_free(fl_conninfo *info)
{
    while (info->file_count)
        close(info->files[--info->file_count]);
    fl_buf_free(&info->text);
    fl_buf_free(&info->hostname);
}

/* Before version 17, libpq can only cancel with a call that blocks. So that runs in a thread. */

typedef struct cancellation {
    PGcancel *request;
    fl_relay relay;
} cancellation;

static void end_cancel(cancellation *c)
{
    fl_pq.freeCancel(c->request);
    fl_relay_close(&c->relay);
    free(c);
    cancels--;
}

static void *send_cancel(void *context)
{
    cancellation *c = context;
    char ignored[256];

    fl_pq.cancel(c->request, ignored, sizeof ignored);
    end_cancel(c);
    return NULL;
}

void fl_libpq_cancel(PGconn *connection, fl_relay *relay)
{
    cancellation *c = malloc(sizeof *c);
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all, usual;

    if (!c)
        return;
    *c = (cancellation){fl_pq.getCancel(connection), *relay};
    *relay = FL_NO_RELAY;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &usual);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, CANCEL_STACK);
    if (cancels++ >= MOST_CANCELS || !c->request ||
        pthread_create(&thread, &attributes, send_cancel, c))
        end_cancel(c);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &usual, NULL);
}
