/* A user and what it names may come in either order, and each order has its path:
 *
 *   an event of a user         its names go into the filter, and each object gets the key
 *   an event of a named kind   if it lacks the key and is in the filter, a listing decides
 *   a list of users            only fills the filter; a scan then treats each named kind as events
 */
#include "reconcile/protect/protect.h"

#include <stdlib.h>
#include <string.h>

#include "client/pager.h"
#include "core/protects.h"
#include "object/meta.h"
#include "reconcile/protect/protection.h"
#include "reconcile/report/report.h"
#include "reconcile/task/add.h"
#include "reconcile/task/job.h"

enum {
    CLEAR_SECONDS = 3000, /* under the hour between two lists */
    MOST_REFUSALS = 10
};

static uint64_t hash_name(const char *namespace, const char *name)
{
    return fl_hash_bytes(fl_hash(namespace), name, strlen(name) + 1);
}

/* The named kinds */

static bool may_be_named(const fl_protection *p, const fl_json *object)
{
    const bool has_key = fl_meta_is_deleting(object)
                             ? fl_finalizer_holds(p->derived, object)
                             : fl_meta_has_finalizer(object, p->derived->key);

    return !has_key &&
           fl_bloom_may_have(&p->named, hash_name(fl_meta_string(object, FL_META_namespace),
                                                  fl_meta_string(object, FL_META_name)));
}

bool fl_protect_minds(const fl_slot *slot, const fl_json *object)
{
    return slot->finalizer->is_derived && may_be_named(fl_protection_of(slot->finalizer), object);
}

static bool consider(fl_protection *p, const fl_kind *kind, const fl_json *object)
{
    return !may_be_named(p, object) ||
           !fl_is_in_shard(&p->reconciler->options, fl_meta_string(object, FL_META_uid)) ||
           fl_users_consider(p, kind, object);
}

typedef struct scan {
    fl_link link;
    fl_job job;
    fl_pager pager;
    fl_protection *protection;
    bool has_failed;
    char namespace[];
} scan;

static void end_scan(scan *s)
{
    fl_call_cancel(&s->pager.call);
    fl_list_remove(&s->link);
    fl_job_end(&s->job);
    free(s);
}

static bool sift(void *protection, const fl_json *object)
{
    return may_be_named(protection, object);
}

static bool on_scanned(fl_pager *pager, const fl_json *object)
{
    scan *s = FL_OWNER(pager, scan, pager);

    s->has_failed = !consider(s->protection, pager->scope.kind, object);
    return !s->has_failed;
}

/* Where the resource or the right to it is missing, the derived key's own watch says so, and lists
 * once it can. A server that is starting seems to lack either for a while, so that is tried again.
 */
static void on_scan_ended(fl_pager *pager, const fl_error *err)
{
    scan *s = FL_OWNER(pager, scan, pager);
    const bool may_be_missing = err && (err->code == 403 || err->status == FINLUA_ERR_UNKNOWN_KIND);

    if (s->has_failed || (err && (!may_be_missing || s->job.failures < MOST_REFUSALS)))
        fl_job_retry(&s->job);
    else
        end_scan(s);
}

static void start_scan(fl_job *job)
{
    scan *s = FL_OWNER(job, scan, job);

    s->has_failed = false;
    fl_pager_start(&s->pager);
}

static bool add_scan(fl_protection *p, const fl_binding *binding, const char *namespace)
{
    const fl_reconciler_options *options = &p->reconciler->options;
    scan *s = calloc(1, sizeof *s + strlen(namespace) + 1);

    if (!s || !fl_job_begin(&s->job, p->reconciler, namespace, start_scan)) {
        free(s);
        return false;
    }
    memcpy(s->namespace, namespace, strlen(namespace) + 1);
    s->protection = p;
    s->pager = (fl_pager){.clock = options->clock,
                          .store = options->store,
                          .scope = {.resource = binding->name,
                                    .kind = binding->source->kind,
                                    .namespace = *namespace ? s->namespace : NULL,
                                    .metadata_only = true,
                                    .detail = FL_BRIEF,
                                    .sieve = {.keeps = sift, .context = p},
                                    .skips_unusable = true,
                                    .priority = FL_PRIORITY_KEYS},
                          .item = on_scanned,
                          .done = on_scan_ended};
    fl_list_append(&p->scans, &s->link);
    return true;
}

void fl_protect_after_list(fl_slot *slot, const char *namespace)
{
    fl_protection *p = slot->protection;

    if (!p || !p->named.ones)
        return;
    const double now = fl_clock_now(p->reconciler->options.clock);
    bool ok = true;

    /* The names of users that are long gone would fill the filter in the end. */
    if (p->named.ones > FL_BLOOM_BITS / 2 && now - p->cleared_at > CLEAR_SECONDS) {
        memset(&p->named, 0, sizeof p->named);
        p->cleared_at = now;
        ok = false;
    }
    fl_list_each_of (fl_binding, in_slot, binding, &p->slot->bindings)
        if (ok && binding->source)
            ok = add_scan(p, binding, namespace ? namespace : "");
    if (!ok)
        fl_slot_list_again(slot, 1);
}

/* The users */

static void wake_if_freed(fl_map_node *node, void *freed)
{
    fl_task *task = FL_OWNER(node, fl_task, node);

    if (fl_json_get(fl_json_get(freed, task->namespace), task->name))
        fl_task_hurry(task, FL_NEWS_OBJECT);
}

static void wake_freed(fl_timer *timer)
{
    fl_protection *p = FL_OWNER(timer, fl_protection, timer);

    fl_map_each(&p->slot->cleanups[FL_STORED].by_id, wake_if_freed, p->freed);
    fl_json_free(p->freed);
    p->freed = NULL;
}

/* Finding a task by its name means visiting them all, so that is done for many names at once.
 * Without memory for this, the task only waits longer. */
static void note_freed(fl_protection *p, const char *namespace, const char *name)
{
    const fl_reconciler_options *options = &p->reconciler->options;

    if (!p->freed)
        p->freed = fl_json_new_object();
    fl_json_set(fl_json_ensure(p->freed, namespace, FL_JSON_OBJECT), name, fl_json_new_null());
    if (!fl_timer_is_running(&p->timer))
        fl_timer_start(options->clock, &p->timer, options->store->is_remote ? 0.1 : 0, wake_freed);
}

static uint64_t *recent_for(fl_protection *p, const fl_json *user, const fl_json *resource)
{
    const uint64_t hash = hash_name(fl_meta_string(user, FL_META_uid), fl_json_string(resource));

    return &p->recent[(hash >> 32) % FL_RECENT_USERS];
}

/* Most events of a user leave its names as they were, and need not cost a read each. */
static bool protect_if_changed(fl_protection *p, const fl_json *resource, const fl_json *user,
                               const fl_json *names)
{
    const char *uid = fl_meta_string(user, FL_META_uid), *text = fl_json_string(resource);
    uint64_t hash = hash_name(uid, text), *recent = recent_for(p, user, resource);

    fl_json_each (name, names)
        hash = fl_hash_bytes(hash, fl_json_string(name), strlen(fl_json_string(name)) + 1);
    if (*recent == hash || !fl_is_in_shard(&p->reconciler->options, uid))
        return true;
    const fl_kind *kind =
        fl_catalog_find(p->reconciler->options.store->catalog, text, &(fl_error){0});
    *recent = 0;
    fl_json_each (name, kind ? names : NULL)
        if (!fl_add_protecting_key(p->slot, kind, fl_meta_string(user, FL_META_namespace),
                                   fl_json_string(name), false))
            return false;
    *recent = hash;
    return true;
}

static bool observe_user(fl_slot *slot, const fl_json *user, bool deleted, bool is_listed)
{
    fl_protection *p = slot->protection;
    const char *namespace = fl_meta_string(user, FL_META_namespace);
    const bool is_user = !deleted && fl_finalizer_holds(p->user, user);
    const bool may_free =
        p->slot->cleanups[FL_STORED].by_id.count && (deleted || fl_meta_is_deleting(user));
    bool ok = true;
    fl_error err;

    /* What is created while it is no user gets no key, so it must be looked at if it is one again.
     */
    fl_json_each (resource, is_user && !is_listed ? NULL : p->user->protects)
        *recent_for(p, user, resource) = 0;
    fl_json_each (resource, *namespace && (is_user || may_free) ? p->user->protects : NULL) {
        fl_auto_json *names =
            p->user->runner->needs(p->user->runner, fl_json_string(resource), user, &err);

        if (!names && is_user && err.status == FINLUA_ERR_SCRIPT)
            fl_slot_fault(slot, user, "what it needs is not protected", &err);
        else if (!names && is_user)
            ok = false;
        fl_json_each (item, names) {
            if (is_user)
                fl_bloom_add(&p->named, hash_name(namespace, fl_json_string(item)));
            else
                note_freed(p, namespace, fl_json_string(item));
        }
        if (is_user && !is_listed)
            ok = protect_if_changed(p, resource, user, names) && ok;
    }
    return ok;
}

bool fl_protect_observe(fl_source *source, fl_slot *slot, const fl_json *object, bool deleted,
                        bool is_listed)
{
    if (source->reconciler->options.duty == FL_REHEARSES)
        return true;
    if (slot->finalizer->is_derived)
        return consider(fl_protection_of(slot->finalizer), source->kind, object);
    return !slot->protection || !source->whole || observe_user(slot, object, deleted, is_listed);
}

/* Its life */

static void free_protection(fl_runner *runner)
{
    fl_protection *p = FL_OWNER(runner, fl_protection, runner);

    fl_users_free(p);
    fl_finalizer_release(p->user);
    free(p);
}

fl_finalizer *fl_protect_derive(fl_reconciler *reconciler, fl_finalizer *finalizer)
{
    fl_protection *p = calloc(1, sizeof *p);

    if (!p)
        return NULL;
    p->runner = (fl_runner){.start = fl_users_attempt, .free = free_protection};
    p->reconciler = reconciler;
    p->user = fl_finalizer_retain(finalizer);
    p->cleared_at = fl_clock_now(reconciler->options.clock);
    fl_list_init(&p->scans);

    fl_finalizer *derived = fl_protects_derive(finalizer, &p->runner);
    return derived ? p->derived = derived : NULL;
}

static void set_users_protection(const fl_protection *p, fl_protection *value)
{
    fl_list_each_of (fl_slot, link, slot, &p->reconciler->slots)
        if (value ? slot->finalizer == p->user : slot->protection == p)
            slot->protection = value;
}

void fl_protect_start(fl_slot *slot)
{
    if (!slot->finalizer->is_derived)
        return;
    fl_protection *p = fl_protection_of(slot->finalizer);
    p->slot = slot;
    set_users_protection(p, p);
}

void fl_protect_stop(fl_slot *slot)
{
    if (!slot->finalizer || !slot->finalizer->is_derived)
        return;
    fl_protection *p = fl_protection_of(slot->finalizer);
    set_users_protection(p, NULL);
    p->slot = NULL;
    fl_list_drain_of (scan, link, each, &p->scans)
        end_scan(each);
    fl_timer_stop(p->reconciler->options.clock, &p->timer);
    fl_json_free(p->freed);
    p->freed = NULL;
}
