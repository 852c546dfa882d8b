/* What the core needs from the outside world: a store of objects, a runner of cleanups, and (for
 * the layers above) HTTP and child processes. Time and chance are in base/clock.h.
 *
 * Every operation follows one contract. It copies what it needs from its arguments and returns a
 * call, or NULL when out of memory. Its completion then fires exactly once, from the loop and
 * never from inside the starting function, unless the call is cancelled first. The call is gone
 * once its completion starts. Any callback may start and cancel calls, its own included.
 */
#ifndef FL_CORE_PORTS_H
#define FL_CORE_PORTS_H

#include "base/json.h"
#include "base/log.h"
#include "object/kind.h"

typedef struct fl_call {
    void (*cancel)(struct fl_call *call);
} fl_call;

/* Cancels `*call` if there is one, and clears it. */
void fl_call_cancel(fl_call **call);

/* The store */

typedef enum fl_verb {
    FL_GET,
    FL_LIST,
    FL_WATCH,
    FL_CREATE,
    FL_UPDATE,
    FL_PATCH,
    FL_DELETE,
    FL_DELETE_COLLECTION
} fl_verb;

typedef enum fl_patch_type {
    FL_PATCH_MERGE,
    FL_PATCH_JSON,
    FL_PATCH_STRATEGIC,
    FL_PATCH_APPLY
} fl_patch_type;

/* How much of the metadata a caller reads. A store may leave the rest out. */
typedef enum fl_detail {
    FL_FULL,
    FL_BRIEF_IF_LIVE,     /* full while the object is being deleted; in a DELETED event, the next */
    FL_BRIEF_IF_DELETING, /* full for an object that went at once, of which nothing else was seen */
    FL_BRIEF /* name, namespace, UID, version, deletion timestamp, labels, finalizers, ids and
                records of selection */
} fl_detail;

/* A store may leave out of a list the live objects that `keeps` refuses. It shows that function
 * their type, name, namespace, UID, labels, finalizers and ids, just before it hands the list over.
 */
typedef struct fl_sieve {
    bool (*keeps)(void *context, const fl_json *object);
    void *context;

    /* If given, objects are shown as they arrive, and a list may fail once more are left than this.
     */
    size_t most;
} fl_sieve;

/* Whose request it is, where requests must wait for a rate limit. */
typedef enum fl_priority {
    FL_PRIORITY_CLEANUP, /* and all that has no other */
    FL_PRIORITY_KEYS,    /* adding them */
    FL_PRIORITY_WATCH,   /* the engine's own lists and watches */
    FL_PRIORITY_SPARE,   /* it takes only what the others leave unused */
    FL_PRIORITY_LEASE    /* never waits */
} fl_priority;

/* Bytes that replies on their way in may take together. It must outlive their calls. */
typedef struct fl_allowance {
    size_t used, limit;
} fl_allowance;

/* What a script's request must not reach; see client/screen.h. */
typedef struct fl_screen {
    bool hides_records;
    const char *const *hides_secrets_in; /* a namespace; either pointer may be NULL */
} fl_screen;

/* NULL and 0 mean "not given". */
typedef struct fl_request {
    fl_verb verb;
    const fl_kind *kind;
    const char *namespace, *name, *subresource;
    bool metadata_only;
    fl_detail detail;
    fl_sieve sieve;
    const char
        *settled_by;     /* a JSON list: a store may leave out live objects with all these keys */
    const fl_json *body; /* the object, the patch, or DeleteOptions */
    fl_patch_type patch_type;

    const char *label_selector, *field_selector;
    const char *resource_version, *resource_version_match, *continue_token;
    int64_t limit, timeout_seconds;
    bool bookmarks;

    /* A list drops items that cannot be read. Never set it where an absence could release a key. */
    bool skips_unusable;

    const char *field_manager;
    bool force, dry_run;

    fl_priority priority;
    fl_allowance *allowance;

    /* For fl_client_send, which finds the kind. A store ignores them. */
    const char *resource;
    const char *default_namespace; /* for a namespaced kind, if the request has none */
    const char *expected_kind;     /* of the object that the name was taken from */
    bool all;                      /* a collection may be deleted with no selector */
    fl_screen screen;
} fl_request;

/* Refuses a request that must not be sent. Every store calls it first. Without a kind it checks
 * the names alone. */
bool fl_request_check(const fl_request *request, fl_error *err);

/* A copy that owns its strings and its body. NULL when out of memory. */
fl_request *fl_request_copy(const fl_request *request);
void fl_request_free(fl_request *copy);

typedef enum fl_event_type { FL_ADDED, FL_MODIFIED, FL_DELETED, FL_BOOKMARK } fl_event_type;

/* "ADDED" and so on; NULL past the last. */
const char *fl_event_name(fl_event_type type);

/* Objects and list items carry their real apiVersion and kind, and `items` is always a list. */
typedef struct fl_handler {
    /* `err` is NULL on success. `body` is the callee's: the reply, or with an error the server's
     * Status or NULL. A watch that ends well has none. */
    void (*done)(void *context, const fl_error *err, fl_json *body);

    /* Watches only. `opened` comes first, once the store has accepted it. The object is borrowed.
     */
    void (*opened)(void *context);
    void (*event)(void *context, fl_event_type type, const fl_json *object);
    void *context;

    /* Optional: the request has begun to wait for the engine's own rate limit, or is now sent. */
    void (*queued)(void *context, bool is_queued);
} fl_handler;

typedef void (*fl_resolved_fn)(void *context, const fl_error *err, const fl_kind *kind);

typedef struct fl_store fl_store;
struct fl_store {
    /* Finds a resource by a name as fl_catalog_find takes it. */
    fl_call *(*resolve)(fl_store *store, const char *name, fl_resolved_fn done, void *context);
    fl_call *(*send)(fl_store *store, const fl_request *request, fl_handler handler);

    /* Optional. Gives a document for fl_schema_find; an error has the code 404 if there is none. */
    fl_call *(*describe)(fl_store *store, const fl_kind *kind, fl_handler handler);

    /* Every call must have ended or been cancelled. */
    void (*free)(fl_store *store);

    /* What it knows so far. */
    const fl_catalog *catalog;

    /* Its watches can go silent, so they must be renewed. */
    bool is_remote;
    bool is_hosts;  /* its rows are a host's, which may not expect Events among them */
    bool is_polled; /* it shows only deleted objects, and its watches show them late */

    const struct fl_sighting *time; /* NULL if its clock is ours */
};

/* The time that a server last told, and when that was by fl_clock_now. Zeroed until it has. */
typedef struct fl_sighting {
    double wall, at;
} fl_sighting;

/* Seconds since 1970 by the store's clock, which deletion timestamps go by. `store` may be NULL. */
double fl_store_now(const fl_store *store, const fl_clock *clock);

/* The runner: the code behind one key */

typedef struct fl_attempt {
    fl_subject about;    /* it outlives the call */
    const fl_kind *kind; /* the object's */
    const char *id;      /* whose the outside data is; see identity.h. It outlives the call */
    unsigned number;     /* from 1 */
    double timeout;      /* the runner fails the attempt after this many seconds */
    bool selected;
    bool is_deselected; /* that is why the cleanup runs */
    bool is_swept;      /* the object does not exist; it comes from a sweep's list */
    bool is_orphaned;   /* it was deleted with --cascade=orphan, as far as the engine has seen */

    struct fl_steps *steps;      /* it outlives the call; NULL where there can be none */
    const char *selection_error; /* why `selected` is not known, or NULL */
} fl_attempt;

/* Why something failed or waits. Code decides by this, and never by the text of a message. */
typedef enum fl_cause {
    FL_CAUSE_SCRIPT,       /* the cleanup itself, or a service that it called */
    FL_CAUSE_SAVE,         /* the attempt's changes could not be saved */
    FL_CAUSE_STORE,        /* the engine could not read the object, or write its keys */
    FL_CAUSE_JOURNAL,      /* the journal of steps cannot be read or written */
    FL_CAUSE_MEMORY,       /* the machine has run out of it */
    FL_CAUSE_MEMORY_LIMIT, /* the script has reached --script-memory */
    FL_CAUSE_CROWDED,      /* it has, with other attempts running; that is a wait and no failure */
    FL_CAUSE_DRY_RUN,      /* the attempt was about to change something */
    FL_CAUSE_TOO_EARLY,    /* `when` needs an informer that has not listed yet */
    FL_CAUSE_AFTER,        /* it waits for another key, which goes first */
    FL_CAUSE_TURN,     /* it waits for the key's rate, or for an attempt under an earlier name */
    FL_CAUSE_NEEDED,   /* it waits because another object still needs this one */
    FL_CAUSE_IDENTITY, /* the script went by the UID, and the object's id is another */
    FL_CAUSE_USAGE     /* a command was given something that it cannot use */
} fl_cause;

typedef struct fl_result {
    finlua_outcome outcome; /* failed, waiting or released */
    fl_cause cause;         /* of a failure */
    double wait;            /* asked for; after a failure, the least that a service has asked for */
    const char *message;    /* with a release, what the log and the audit should add, or "" */
    bool is_retained;       /* it has released the key and kept the data; `message` says why */
    fl_json *object;        /* as the attempt left it, or NULL; the callee's */
} fl_result;

#define FL_OUT_OF_MEMORY                                                                           \
    ((fl_result){.outcome = FINLUA_FAILED, .cause = FL_CAUSE_MEMORY, .message = "out of memory"})

typedef void (*fl_result_fn)(void *context, const fl_result *result);

typedef struct fl_runner fl_runner;
struct fl_runner {
    /* NULL without a `when`. FINLUA_ERR_SCRIPT is final for this state of the object; after any
     * other error it is worth asking again. */
    bool (*when)(fl_runner *runner, const fl_json *object, bool *holds, fl_error *err);

    /* For `protects`. Gives the list of names that the object needs of one of its resources.
     * Errors are as for `when`. */
    fl_json *(*needs)(fl_runner *runner, const char *resource, const fl_json *object,
                      fl_error *err);

    /* The object outlives the call, so a result may leave it out if it is unchanged. */
    fl_call *(*start)(fl_runner *runner, const fl_attempt *attempt, const fl_json *object,
                      fl_result_fn done, void *context);
    void (*free)(fl_runner *runner);

    /* NULL without an `inventory`. The result's object is the list, if its outcome is released. */
    fl_call *(*inventory)(fl_runner *runner, const fl_attempt *attempt, fl_result_fn done,
                          void *context);

    /* The SHA-256 of its script in hex. NULL for a runner that has no script. */
    const char *(*digest)(fl_runner *runner);

    /* A hash of its script, with the modules and the settings. NULL for a runner with no script. */
    uint64_t (*version)(fl_runner *runner);
};

/* The audit trail */

typedef struct fl_audit fl_audit;
struct fl_audit {
    /* Takes one line with its end, and never waits. NULL stands for one that there was no memory
     * for. */
    void (*append)(fl_audit *audit, const char *line, size_t size);
};

/* A host's functions. The handler's `done` gets the answer. */

typedef struct fl_function_call {
    const char *name;
    const fl_json *argument;
    fl_subject about;
    double deadline; /* of the attempt, in seconds since 1970; 0 for none */
    const char *id;  /* of its object, or NULL */
} fl_function_call;

typedef struct fl_functions fl_functions;
struct fl_functions {
    fl_call *(*call)(fl_functions *functions, const fl_function_call *call, fl_handler handler);
};

/* HTTP */

#define FL_USER_AGENT "finlua/" FINLUA_VERSION

/* PEM text. A CA replaces the system's. */
typedef struct fl_tls {
    const char *ca, *certificate, *key, *server_name;
    bool insecure;
} fl_tls;

/* For AWS Signature Version 4. `scope` is "region:service", or NULL for no signature. */
typedef struct fl_aws {
    const char *scope, *access_key, *secret_key;
} fl_aws;

/* Takes out of a reply's body what need not be kept, while that arrives. It may start and cancel no
 * call. False fails the request. */
typedef struct fl_strainer {
    bool (*strain)(struct fl_strainer *strainer, fl_buf *body);
} fl_strainer;

typedef struct fl_http_request {
    const char *method, *url;
    const char *headers; /* lines of "Name: value\n" */
    const char *body;    /* NULL for none */
    size_t body_size;
    double timeout;          /* for the whole exchange */
    size_t body_limit;       /* of the reply; for a stream, of what may wait unread */
    fl_allowance *allowance; /* may be NULL */
    fl_strainer *strainer;   /* may be NULL; it outlives the call */
    const char *proxy;       /* NULL leaves it to the environment; "" means none */
    fl_tls tls;
    fl_aws aws;
    fl_subject about; /* who asks, for a port that shows requests; it outlives the call */

    /* Offline, a call on a connection is answered as a request is. These are its text, and such as
     * "redis://HOST:PORT". Its method says whether it reads, or may be repeated. */
    const char *call, *callee;
} fl_http_request;

typedef struct fl_http_reply {
    int status;
    const char *headers; /* lines of "name: value\n", names in lower case */
    fl_buf *body;
    const char *url; /* where redirects have led, for a port that follows them; else NULL */
} fl_http_reply;

/* Copies the request's Idempotency-Key, or "". */
void fl_http_idempotency_key(const fl_http_request *request, char *value, size_t size);

/* Whether sending it twice does no more than sending it once: by its method, or by that header. */
bool fl_http_is_idempotent(const fl_http_request *request);

/* The error for a reply that is past its `body_limit`. */
void fl_error_too_large(fl_error *err, size_t limit);

/* Copies the value of the first header of that lower-case name; "" if there is none. */
void fl_http_header(const fl_http_reply *reply, const char *name, char *value, size_t size);

/* The seconds that a reply's Retry-After asks for, in either form, and at most FL_LONGEST_REST.
 * Negative without one. A date goes by the reply's own Date header if it has one, or else by `now`.
 */
enum { FL_LONGEST_REST = 300 };
double fl_http_retry_after(const fl_http_reply *reply, double now);

typedef struct fl_http_handler {
    /* Either `err` or `reply` is NULL. Any status is a reply. */
    void (*done)(void *context, const fl_error *err, const fl_http_reply *reply);

    /* Optional: the headers, or more of the body, have come. The callee consumes what it reads. */
    void (*data)(void *context, const fl_http_reply *reply);
    void *context;
    void (*queued)(void *context, bool is_queued); /* as in fl_handler */
} fl_http_handler;

/* Redirects are not followed. */
typedef struct fl_http fl_http;
struct fl_http {
    fl_call *(*send)(fl_http *http, const fl_http_request *request, fl_http_handler handler);
    void (*free)(fl_http *http);
};

/* Appends the URL without what may be secret: user, password, query and fragment. The secrets of
 * `log`, which may be NULL, are masked first, while a URL that is one is still whole. */
void fl_url_redact(fl_buf *out, const fl_log *log, const char *whole);

/* Child processes, for credential plugins */

typedef struct fl_command {
    char *const *argv;
    char *const *env; /* NAME=VALUE, over our own */
    double timeout;
    fl_log *log; /* gets the standard error of a program that is slow, as a login prompt is */
} fl_command;

/* On failure the error holds what the program wrote to standard error. */
typedef void (*fl_exited_fn)(void *context, const fl_error *err, const fl_buf *output);

typedef struct fl_spawner fl_spawner;
struct fl_spawner {
    fl_call *(*run)(fl_spawner *spawner, const fl_command *command, fl_exited_fn done,
                    void *context);
};

#endif
