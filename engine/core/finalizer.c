#include "core/finalizer.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "object/meta.h"
#include "object/names.h"

fl_finalizer *fl_finalizer_new(const char *key, const char *origin, fl_runner *runner)
{
    fl_finalizer *finalizer = calloc(1, sizeof *finalizer);

    if (!finalizer) {
        runner->free(runner);
        return NULL;
    }
    *finalizer = (fl_finalizer){.references = 1,
                                .key = strdup(key),
                                .origin = strdup(origin),
                                .names = fl_json_new_array(),
                                .resources = fl_json_new_array(),
                                .timeout = 60,
                                .inventory_every = 86400,
                                .retry_min = 0.1,
                                .retry_max = 300,
                                .concurrency = 32,
                                .retain = true,
                                .runner = runner};
    if (finalizer->key && finalizer->origin && finalizer->resources &&
        fl_json_append(finalizer->names, fl_json_new_string(key)))
        return finalizer;
    fl_finalizer_release(finalizer);
    return NULL;
}

fl_finalizer *fl_finalizer_retain(fl_finalizer *finalizer)
{
    finalizer->references++;
    return finalizer;
}

void fl_finalizer_release(fl_finalizer *finalizer)
{
    if (!finalizer || --finalizer->references)
        return;
    finalizer->runner->free(finalizer->runner);
    free(finalizer->key);
    free(finalizer->origin);
    fl_json_free(finalizer->names);
    fl_json_free(finalizer->after);
    fl_json_free(finalizer->uses);
    fl_json_free(finalizer->protects);
    fl_json_free(finalizer->resources);
    fl_selector_free(finalizer->selector);
    fl_json_free(finalizer->namespaces);
    free(finalizer);
}

static bool names_claims(const char *name)
{
    static const char *const words[] = {"pvc", "persistentvolumeclaim", "persistentvolumeclaims"};
    const size_t size = strcspn(name, ".");

    for (size_t i = 0; i < FL_COUNT(words); i++)
        if (size == strlen(words[i]) && strncasecmp(name, words[i], size) == 0)
            return true;
    return false;
}

static bool check_deselection(const fl_finalizer *finalizer, fl_error *err)
{
    const bool cleans_up = finalizer->on_deselect == FL_DESELECT_FINALIZE;
    char name[FL_ANNOTATION_NAME_SIZE];

    if (cleans_up && !finalizer->brake.max)
        return fl_bad_input(err, "on_deselect = \"finalize\" needs a brake, such as "
                                 "brake = { max = 10, per = 300 }");
    if (cleans_up && finalizer->soft_delete > 0)
        return fl_bad_input(err,
                            "on_deselect = \"finalize\" cannot go with soft_delete; use delay");
    if (finalizer->runner->when && !finalizer->runner->version)
        return fl_bad_input(err, "on_deselect needs a selector or a script's when: the engine "
                                 "cannot tell when a host's own function has changed");
    return fl_annotation_name(name, FL_SELECTION_PREFIX, finalizer->key) ||
           fl_bad_input(err,
                        "on_deselect needs a key of the form DOMAIN/NAME, with a domain of "
                        "at most %zu characters",
                        253 - strlen(FL_SELECTION_PREFIX));
}

bool fl_finalizer_check(const fl_finalizer *finalizer, fl_error *err)
{
    const bool narrows = finalizer->selector || finalizer->runner->when;

    if (!fl_json_first(finalizer->resources))
        return fl_bad_input(err, "resource is required, such as resource = \"services\"");
    if (!narrows && !finalizer->all)
        return fl_bad_input(err, "say which objects get the key: selector, when or all = true");
    if (narrows && finalizer->all)
        return fl_bad_input(err, "all = true cannot stand beside selector or when");
    if (finalizer->protects && finalizer->soft_delete > 0)
        return fl_bad_input(err, "soft_delete cannot go with protects, since what is protected "
                                 "would be gone before the cleanup; use delay");
    fl_json_each (name, finalizer->soft_delete > 0 ? finalizer->resources : NULL)
        if (names_claims(fl_json_string(name)))
            return fl_bad_input(err, "soft_delete cannot keep a PersistentVolumeClaim, since "
                                     "Kubernetes reclaims its volume when it goes; use delay");
    return !finalizer->on_deselect || check_deselection(finalizer, err);
}

bool fl_finalizer_watches_whole(const fl_finalizer *finalizer)
{
    return finalizer->runner->when || finalizer->protects;
}

bool fl_finalizer_keeps_like(const fl_finalizer *a, const fl_finalizer *b)
{
    return fl_json_equal(a->names, b->names) && fl_json_equal(a->after, b->after) &&
           a->soft_delete == b->soft_delete && a->copies == b->copies && a->retain == b->retain;
}

bool fl_finalizer_selects_like(const fl_finalizer *a, const fl_finalizer *b)
{
    return !fl_finalizer_watches_whole(a) && !fl_finalizer_watches_whole(b) &&
           fl_json_equal(a->namespaces, b->namespaces) && fl_finalizer_keeps_like(a, b) &&
           a->brake.max == b->brake.max && a->brake.per == b->brake.per &&
           a->verify_cascade == b->verify_cascade && a->on_deselect == b->on_deselect &&
           strcmp(fl_selector_text(a->selector), fl_selector_text(b->selector)) == 0;
}

const char *const FL_SYSTEM_NAMESPACES[] = {"kube-system", "kube-public", "kube-node-lease", NULL};

bool fl_finalizer_covers(const fl_finalizer *finalizer, const char *namespace,
                         const char *own_namespace)
{
    if (!*namespace)
        return true;
    if (finalizer->namespaces)
        return fl_json_has_string(finalizer->namespaces, namespace);
    return !fl_text_among(namespace, FL_SYSTEM_NAMESPACES) &&
           !fl_text_equal(namespace, own_namespace);
}

bool fl_finalizer_reaches(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace)
{
    const bool is_namespace = strcmp(fl_meta_string(object, FL_META_kind), "Namespace") == 0 &&
                              strcmp(fl_meta_string(object, FL_META_api_version), "v1") == 0;
    const char *namespace = fl_meta_string(object, is_namespace ? FL_META_name : FL_META_namespace);

    return fl_finalizer_covers(finalizer, namespace, own_namespace);
}

bool fl_finalizer_matches(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace)
{
    const fl_json *labels = fl_meta_get(object, FL_META_labels);
    const bool is_record = fl_json_get(labels, FL_RECORD_LABEL) &&
                           fl_text_starts(fl_meta_string(object, FL_META_name), "finlua-");

    return !finalizer->is_derived && !is_record &&
           fl_finalizer_reaches(finalizer, object, own_namespace) &&
           (!finalizer->selector || fl_selector_matches(finalizer->selector, labels));
}

bool fl_finalizer_selects(const fl_finalizer *finalizer, const fl_json *object,
                          const char *own_namespace, bool *selected, fl_error *err)
{
    *selected = fl_finalizer_matches(finalizer, object, own_namespace);
    if (!*selected || !finalizer->runner->when)
        return true;
    *selected = false;
    return finalizer->runner->when(finalizer->runner, object, selected, err);
}

bool fl_finalizer_holds(const fl_finalizer *finalizer, const fl_json *object)
{
    return fl_meta_has_any_finalizer(object, finalizer->names);
}

bool fl_finalizer_retains(const fl_finalizer *finalizer, const fl_json *object)
{
    return finalizer->retain && !finalizer->is_derived && fl_meta_is_retained(object);
}

/* Pods come and go too fast, and what `protects` would have kept may be gone. */
bool fl_finalizer_runs_late(const fl_finalizer *finalizer, const fl_kind *kind)
{
    if (finalizer->late != FL_LATE_DEFAULT)
        return finalizer->late == FL_LATE_ON;
    return !finalizer->protects && !finalizer->is_derived && strcmp(kind->name, "pods") != 0;
}

bool fl_finalizer_is_due(const fl_finalizer *finalizer, const fl_json *object)
{
    return fl_meta_is_deleting(object) && fl_finalizer_holds(finalizer, object);
}
