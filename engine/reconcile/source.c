/* Turns what a resource's watch shows into tasks. Events only wake us: the state they carry
 * decides, and nothing is kept on an object that needs nothing. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "reconcile/work.h"

static bool observe_cleanup(fl_source *source, fl_slot *slot, const fl_json *object, bool deleted)
{
    fl_task *task = fl_task_find(source, slot, object);

    /* A DELETED event still shows the key that was removed last. */
    if (deleted || !fl_finalizer_is_due(slot->finalizer, object)) {
        if (task)
            fl_cleanup_cancel(task, deleted ? "the object is gone" : "the key is gone");
        return true;
    }
    if (!task && !(task = fl_task_new(source, slot, object)))
        return false;
    task->source = source; /* a reload may have chosen another version of the resource */
    task->listed = true;
    task->unwanted = false;
    fl_task_heed_after(task, object);
    if (!task->runs && slot->finalizer->metadata_only && !source->whole)
        fl_task_remember(task, object);
    return true;
}

/* What adding a key needs to know, without the bulk. */
static void remember_essentials(fl_task *task, const fl_json *object)
{
    static const char *const keys[] = {"name",   "namespace", "uid", "resourceVersion",
                                       "labels", "finalizers"};
    fl_json *essentials = fl_json_new_object();
    fl_json *metadata = fl_json_ensure(essentials, "metadata", FL_JSON_OBJECT);
    bool ok = fl_json_copy_member(essentials, object, "apiVersion") &&
              fl_json_copy_member(essentials, object, "kind");

    for (size_t i = 0; i < FL_COUNT(keys); i++)
        ok = ok && fl_json_copy_member(metadata, fl_json_get(object, "metadata"), keys[i]);
    fl_task_remember(task, ok ? essentials : NULL);
    fl_json_free(essentials);
}

/* Lets a run finish, since its write may have been made. */
static void drop_gently(fl_task *task)
{
    if (task->run)
        task->unwanted = true;
    else
        fl_task_free(task);
}

static bool observe_addition(fl_source *source, const fl_json *object, bool wanted)
{
    fl_task *task = fl_task_find(source, NULL, object);

    if (!wanted) {
        if (task)
            drop_gently(task);
        return true;
    }
    if (!task && !(task = fl_task_new(source, NULL, object)))
        return false;
    task->listed = true;
    task->unwanted = false;
    task->again = task->run != NULL;
    if (!source->whole && !task->failures)
        remember_essentials(task, object);
    return true;
}

/* Engines of different releases must agree on this. */
static bool is_in_shard(const fl_reconciler_options *with, const char *uid)
{
    return with->shard_count < 2 || (fl_hash(uid) >> 32) % with->shard_count == with->shard;
}

static bool on_object(fl_reflector *reflector, const fl_json *object, bool deleted)
{
    fl_source *source = reflector->context;
    const fl_reconciler_options *with = &source->reconciler->with;
    const char *uid = fl_meta_string(object, FL_META_uid);
    bool ok = true, wanted = false;

    if (!*uid || !is_in_shard(with, uid))
        return true; /* without a UID no write to it could be guarded */
    fl_list_each (at, &source->bindings) {
        fl_slot *slot = FL_OWNER(at, fl_binding, in_source)->slot;
        const bool may_add = !deleted && (!slot->finalizer->runner->when || source->whole) &&
                             FL_OWNER(at, fl_binding, in_source)->permit == FL_PERMIT_GRANTED;

        ok = observe_cleanup(source, slot, object, deleted) && ok;
        if (may_add && with->dry_run)
            slot->counts.added += !reflector->synced && fl_slot_wants(slot, object, &(bool){false});
        else if (may_add && !wanted && fl_slot_wants(slot, object, &wanted))
            wanted = true;
    }
    return observe_addition(source, object, wanted) && ok;
}

/* Whether on_object might do anything about a live object. */
static bool matters(void *context, const fl_json *object)
{
    fl_source *source = context;

    fl_list_each (at, &source->bindings) {
        fl_slot *slot = FL_OWNER(at, fl_binding, in_source)->slot;

        if (slot->finalizer->runner->when || fl_task_find(source, slot, object) ||
            fl_slot_wants(slot, object, &(bool){false}))
            return true;
    }
    return fl_task_find(source, NULL, object) != NULL;
}

typedef struct sweep {
    const fl_source *source;
    const char *namespace; /* NULL for all */
    void (*visit)(fl_task *task);
} sweep;

static void sweep_node(fl_map_node *node, void *context)
{
    const sweep *s = context;
    fl_task *task = FL_OWNER(node, fl_task, node);

    if (task->source == s->source && (!s->namespace || !strcmp(s->namespace, task->namespace)))
        s->visit(task);
}

static void each_task(fl_source *source, const char *namespace, void (*visit)(fl_task *task))
{
    sweep s = {source, namespace, visit};

    fl_map_each(&source->additions, sweep_node, &s);
    fl_list_each (at, &source->reconciler->slots)
        fl_map_each(&FL_OWNER(at, fl_slot, link)->tasks, sweep_node, &s);
}

/* The list is newer than any finished task, so no event can be late for one any more. */
static void unlist(fl_task *task)
{
    if (task->state == FL_TASK_FINISHED)
        fl_task_free(task);
    else
        task->listed = false;
}

static bool is_bound(const fl_source *source, const fl_slot *slot)
{
    fl_list_each (at, &source->bindings)
        if (!slot || FL_OWNER(at, fl_binding, in_source)->slot == slot)
            return true;
    return false;
}

static void drop_unlisted(fl_task *task)
{
    if (task->listed || task->unwanted)
        return;
    if (task->slot)
        fl_cleanup_cancel(task, "the object is gone");
    else
        drop_gently(task);
}

static void drop_unbound(fl_task *task)
{
    if (!is_bound(task->source, task->slot))
        drop_gently(task);
}

static void on_list_begins(fl_reflector *reflector)
{
    each_task(reflector->context, reflector->scope.namespace, unlist);
}

static void announce(fl_source *source)
{
    const fl_reconciler_options *with = &source->reconciler->with;
    fl_buf where = {0};

    for (size_t i = 0; i < source->reflector_count; i++)
        if (source->reflectors[i].scope.namespace)
            fl_buf_join(&where, ", ", source->reflectors[i].scope.namespace);
    fl_list_each (at, &source->bindings)
        fl_logf(with->log, with->store->is_remote ? FINLUA_INFO : FINLUA_DEBUG,
                (fl_subject){FL_OWNER(at, fl_binding, in_source)->slot->key, NULL},
                "watching %s%s%s", source->kind->name, where.size ? " in " : "",
                fl_buf_text(&where));
    fl_buf_free(&where);
}

/* A backoff that grew while the server was away must not outlast that. */
static void revive(fl_task *task)
{
    if (!task->stumbled || task->state != FL_TASK_BUSY)
        return;
    task->failures = 0;
    if (!task->run)
        fl_ticket_schedule(&task->ticket, 0);
}

static void on_watching(fl_reflector *reflector)
{
    fl_source *source = reflector->context;

    if (source->broken)
        each_task(source, NULL, revive);
    source->broken = false;
    if (source->announced || !fl_source_is_synced(source))
        return;
    source->announced = true;
    announce(source);
}

static void on_list_ends(fl_reflector *reflector)
{
    each_task(reflector->context, reflector->scope.namespace, drop_unlisted);
}

static void on_failure(fl_reflector *reflector, const fl_error *err)
{
    fl_source *source = reflector->context;
    fl_reconciler *reconciler = source->reconciler;
    fl_clock *clock = reconciler->with.clock;

    /* A server that is down is one fault, however many watches it breaks. */
    fl_complaint *complaint =
        err->status == FINLUA_ERR_NETWORK ? &reconciler->complaint : &source->complaint;

    source->broken = true;
    if (err->status == FINLUA_ERR_UNKNOWN_KIND) {
        source->lost = true;
        fl_timer_start(clock, &reconciler->refit, 0, reconciler->refit.fire);
    } else if (fl_complaint_is_due(complaint, clock, err->message)) {
        source->announced = false;
        fl_logf(reconciler->with.log, FINLUA_ERROR, FL_NO_SUBJECT,
                "cannot watch %s, and will keep trying: %s", source->kind->name, err->message);
    }
}

static const fl_reflector_events EVENTS = {.list_begins = on_list_begins,
                                           .object = on_object,
                                           .list_ends = on_list_ends,
                                           .watching = on_watching,
                                           .fails = on_failure};

fl_source *fl_source_for(fl_reconciler *reconciler, const fl_kind *kind)
{
    fl_list_each (at, &reconciler->sources)
        if (FL_OWNER(at, fl_source, link)->kind == kind)
            return FL_OWNER(at, fl_source, link);

    fl_source *source = calloc(1, sizeof *source);
    if (!source)
        return NULL;
    source->reconciler = reconciler;
    source->kind = kind;
    fl_list_init(&source->bindings);
    fl_list_append(&reconciler->sources, &source->link);
    return source;
}

static void stop(fl_source *source)
{
    for (size_t i = 0; i < source->reflector_count; i++)
        fl_reflector_stop(&source->reflectors[i]);
    free(source->reflectors);
    source->reflectors = NULL;
    source->reflector_count = 0;
    source->announced = false;
}

static bool start(fl_source *source)
{
    const fl_reconciler_options *with = &source->reconciler->with;
    const fl_json *names = source->kind->namespaced ? with->namespaces : NULL;
    const fl_json *name = fl_json_first(names);
    const size_t count = name ? fl_json_count(names) : 1;

    if (!(source->reflectors = calloc(count, sizeof *source->reflectors)))
        return false;
    source->reflector_count = count;
    for (size_t i = 0; i < count; i++, name = fl_json_next(name)) {
        source->reflectors[i] =
            (fl_reflector){.clock = with->clock,
                           .store = with->store,
                           .scope = {.kind = source->kind,
                                     .namespace = name ? fl_json_string(name) : NULL,
                                     .skips_unusable = true,
                                     .sieve = {matters, source},
                                     .metadata_only = !source->whole,
                                     .detail = source->whole ? FL_FULL : FL_BRIEF_IF_LIVE},
                           .events = &EVENTS,
                           .context = source};
        fl_reflector_start(&source->reflectors[i]);
    }
    return true;
}

bool fl_source_refit(fl_source *source)
{
    bool whole = false;

    each_task(source, NULL, drop_unbound);
    fl_list_each (at, &source->bindings) {
        /* The list that it needs waits for the answer, which has the sources refitted. */
        if (FL_OWNER(at, fl_binding, in_source)->permit == FL_PERMIT_UNKNOWN)
            return true;
        whole = whole || FL_OWNER(at, fl_binding, in_source)->slot->finalizer->runner->when;
    }
    if (source->must_list || whole != source->whole || !is_bound(source, NULL))
        stop(source);
    source->whole = whole;
    source->must_list = false;
    return source->reflectors || !is_bound(source, NULL) || start(source);
}

bool fl_source_is_synced(const fl_source *source)
{
    for (size_t i = 0; i < source->reflector_count; i++)
        if (!source->reflectors[i].synced)
            return false;
    return true;
}

void fl_source_free(fl_source *source)
{
    stop(source);
    each_task(source, NULL, fl_task_free);
    fl_map_free(&source->additions);
    free(source);
}
