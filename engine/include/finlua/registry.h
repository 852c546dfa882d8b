/* The registry by itself: finalizers written in C, applied to one object with no I/O, with the
 * meaning of controller-runtime's pkg/finalizer. */
#ifndef FINLUA_REGISTRY_H
#define FINLUA_REGISTRY_H

#include "finlua/object.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct finlua_registry finlua_registry;
typedef struct finlua_result finlua_result;

/* What a finalizer may say beside its outcome. The library owns it, zeroed. */
typedef struct finlua_verdict {
    size_t size;
    const char *key;
    double wait;        /* seconds, with FINLUA_WAITING */
    char message[1024]; /* why it failed or waits */
} finlua_verdict;

/* Returns FINLUA_RELEASED, FINLUA_WAITING or FINLUA_FAILED; anything else counts as a failure. It
 * may change the object, but not its identity or its finalizer list. */
typedef finlua_outcome (*finlua_finalize_fn)(void *context, finlua_object *object,
                                             finlua_verdict *verdict);

FINLUA_API finlua_status finlua_registry_new(finlua_registry **registry, finlua_error *error);
FINLUA_API void finlua_registry_free(finlua_registry *registry);

/* A key that is taken, is not domain/name or is one of Kubernetes' own is FINLUA_ERR_INPUT. */
FINLUA_API finlua_status finlua_registry_register(finlua_registry *registry, const char *key,
                                                  finlua_finalize_fn finalize, void *context,
                                                  finlua_error *error);

/* Takes the keys in sorted order, and changes the object. A live object gets each key it lacks. On
 * one that is being deleted, each key it has is finalized, and removed if that succeeds.
 *
 * A failure stops no other key. The status is then FINLUA_ERR_SCRIPT, the error gathers every
 * failure, and there is a result all the same, which counts the failed finalizers' changes too.
 * `result` may be NULL. */
FINLUA_API finlua_status finlua_registry_finalize(finlua_registry *registry, finlua_object *object,
                                                  finlua_result **result, finlua_error *error);

/* Whether anything changed outside the status, and in it. */
FINLUA_API bool finlua_result_updated(const finlua_result *result);
FINLUA_API bool finlua_result_status_updated(const finlua_result *result);

/* The shortest wait in seconds; negative if no key waits. */
FINLUA_API double finlua_result_retry_after(const finlua_result *result);

/* FINLUA_SKIPPED and "" for a key that is not registered. */
FINLUA_API finlua_outcome finlua_result_outcome(const finlua_result *result, const char *key);
FINLUA_API const char *finlua_result_message(const finlua_result *result, const char *key);
FINLUA_API void finlua_result_free(finlua_result *result);

#ifdef __cplusplus
}
#endif
#endif
