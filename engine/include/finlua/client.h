/* A Kubernetes client for any kind. Its calls block. A client belongs to one thread, and its
 * callbacks may not call it, except to read an informer; that is FINLUA_ERR_MISUSE. */
#ifndef FINLUA_CLIENT_H
#define FINLUA_CLIENT_H

#include "finlua/object.h"

#ifdef __cplusplus
extern "C" {
#endif

/* How to reach a cluster. With `server`, from the fields in memory. Otherwise as kubectl does:
 * `kubeconfig`, the files in KUBECONFIG, ~/.kube/config, or the Pod's service account. */
typedef struct finlua_cluster {
    size_t size;
    const char *kubeconfig, *context;
    const char *server, *token;
    const char *ca, *certificate, *key; /* PEM text */
    const char *user_agent;             /* "finlua/VERSION" */
    double qps;                         /* requests a second; no limit */
    size_t burst;                       /* qps, rounded up */
} finlua_cluster;

typedef enum finlua_patch_type {
    FINLUA_PATCH_MERGE = 0,
    FINLUA_PATCH_JSON = 1,
    FINLUA_PATCH_STRATEGIC = 2,
    FINLUA_PATCH_APPLY = 3
} finlua_patch_type;

/* A call ignores the fields that its verb does not have. */
typedef struct finlua_request {
    size_t size;
    const char *resource; /* as kubectl takes it: "po", "widgets.v1.example.com" */
    const char *ns;       /* NULL for all namespaces, and for a kind that has none */
    const char *name, *subresource;
    bool whole; /* whole objects, and not type and metadata alone; create and update always are */

    /* list, each, watch, delete_collection; get takes the resource version */
    const char *label_selector, *field_selector;
    const char *resource_version, *resource_version_match, *continue_token;
    int64_t limit, timeout_seconds;
    bool bookmarks;

    /* create, update, patch; the deletes take dry_run */
    finlua_patch_type patch_type;
    const char *field_manager;
    bool force, dry_run;

    /* delete, delete_collection */
    bool all; /* lets a collection be deleted with no selector */
    const int64_t *grace_period_seconds;
    const char *propagation; /* "Foreground", "Background" or "Orphan" */
    const char *precondition_uid, *precondition_resource_version;
} finlua_request;

typedef enum finlua_event_type {
    FINLUA_EVENT_ADDED = 0,
    FINLUA_EVENT_MODIFIED = 1,
    FINLUA_EVENT_DELETED = 2,
    FINLUA_EVENT_BOOKMARK = 3
} finlua_event_type;

/* The object is borrowed. Returning false stops the call, which then succeeds. */
typedef bool (*finlua_each_fn)(void *context, const finlua_object *object);
typedef bool (*finlua_watch_fn)(void *context, finlua_event_type type, const finlua_object *object);

typedef struct finlua_client finlua_client;

/* `cluster` and `log` may be NULL. It connects with the first request. */
FINLUA_API finlua_status finlua_client_new(const finlua_cluster *cluster, finlua_log_fn log,
                                           void *log_context, finlua_client **client,
                                           finlua_error *error);

/* Frees its informers too. Not from inside one of its callbacks. */
FINLUA_API finlua_status finlua_client_free(finlua_client *client);

/* The last call's Status as JSON text, if the server refused it with one; else "". Its
 * details.causes say which fields were at fault. */
FINLUA_API const char *finlua_client_last_status(const finlua_client *client);

/* Each `reply` is the caller's to free. For create, update and patch it may be NULL. An object that
 * does not exist is FINLUA_ERR_NOT_FOUND. */
FINLUA_API finlua_status finlua_client_get(finlua_client *client, const finlua_request *request,
                                           finlua_object **reply, finlua_error *error);

/* One request: with a limit, one page. */
FINLUA_API finlua_status finlua_client_list(finlua_client *client, const finlua_request *request,
                                            finlua_object **reply, finlua_error *error);

/* Every match, in pages of `limit` (500). */
FINLUA_API finlua_status finlua_client_each(finlua_client *client, const finlua_request *request,
                                            finlua_each_fn visit, void *context,
                                            finlua_error *error);

/* Until the server ends the watch. With no resource version, what exists comes first. */
FINLUA_API finlua_status finlua_client_watch(finlua_client *client, const finlua_request *request,
                                             finlua_watch_fn visit, void *context,
                                             finlua_error *error);

/* The object's name and namespace stand in for those that the request lacks. */
FINLUA_API finlua_status finlua_client_create(finlua_client *client, const finlua_request *request,
                                              const finlua_object *object, finlua_object **reply,
                                              finlua_error *error);
FINLUA_API finlua_status finlua_client_update(finlua_client *client, const finlua_request *request,
                                              const finlua_object *object, finlua_object **reply,
                                              finlua_error *error);

/* The patch is JSON text; for FINLUA_PATCH_APPLY, YAML will do too. */
FINLUA_API finlua_status finlua_client_patch(finlua_client *client, const finlua_request *request,
                                             const char *patch, finlua_object **reply,
                                             finlua_error *error);

/* `pending`, which may be NULL, says that a finalizer or a grace period still holds the object. */
FINLUA_API finlua_status finlua_client_delete(finlua_client *client, const finlua_request *request,
                                              bool *pending, finlua_error *error);
FINLUA_API finlua_status finlua_client_delete_collection(finlua_client *client,
                                                         const finlua_request *request,
                                                         finlua_error *error);

/* A cache of the objects that a request selects. It moves, and calls back, only while its client is
 * inside a call. */
typedef struct finlua_informer finlua_informer;

/* `old` comes with FINLUA_EVENT_MODIFIED. Both objects are borrowed. */
typedef void (*finlua_change_fn)(void *context, finlua_event_type type, const finlua_object *object,
                                 const finlua_object *old);

/* `changed` may be NULL. */
FINLUA_API finlua_status finlua_informer_new(finlua_client *client, const finlua_request *request,
                                             finlua_change_fn changed, void *context,
                                             finlua_informer **informer, finlua_error *error);
FINLUA_API finlua_status finlua_informer_free(finlua_informer *informer);

/* Lets the client's informers work for that many seconds. */
FINLUA_API finlua_status finlua_client_wait(finlua_client *client, double seconds,
                                            finlua_error *error);

/* Whether it has a complete list and an open watch. */
FINLUA_API bool finlua_informer_is_synced(const finlua_informer *informer);

/* Both wait until it is synced, and fail while it is failing, so that an object it does not know
 * never looks absent. `ns` and `selector` may be NULL. A list is sorted by namespace and name. */
FINLUA_API finlua_status finlua_informer_get(finlua_informer *informer, const char *ns,
                                             const char *name, finlua_object **reply,
                                             finlua_error *error);
FINLUA_API finlua_status finlua_informer_list(finlua_informer *informer, const char *ns,
                                              const char *selector, finlua_object **reply,
                                              finlua_error *error);

#ifdef __cplusplus
}
#endif
#endif
