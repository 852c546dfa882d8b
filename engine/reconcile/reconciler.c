/* Binds each key's resource names to sources, and keeps them bound as scripts and kinds change. */
#include <stdlib.h>
#include <string.h>

#include "reconcile/annotation.h"
#include "reconcile/cleanup.h"
#include "reconcile/pace.h"
#include "reconcile/rbac.h"
#include "reconcile/report.h"
#include "reconcile/source.h"

static void resolve(fl_timer *timer);

static void resolve_later(fl_binding *binding)
{
    fl_clock *clock = binding->slot->reconciler->with.clock;

    fl_timer_start(clock, &binding->timer, fl_clock_backoff(clock, 0.25, 5, ++binding->failures),
                   resolve);
}

static void complain(fl_binding *binding, const fl_error *err)
{
    fl_reconciler *reconciler = binding->slot->reconciler;
    const fl_reconciler_options *with = &reconciler->with;

    if (err->status == FINLUA_ERR_UNKNOWN_KIND || err->status == FINLUA_ERR_INPUT) {
        if (fl_complaint_is_due(&binding->complaint, with->clock, err->message))
            fl_logf(with->log, FINLUA_WARN, (fl_subject){binding->slot->key, NULL}, "%s: %s%s",
                    binding->slot->finalizer->origin, err->message,
                    with->store->is_remote ? " (the key waits for it)" : "");
    } else if (fl_complaint_is_due(&reconciler->complaint, with->clock, err->message)) {
        fl_logf(with->log, FINLUA_ERROR, FL_NO_SUBJECT, "%s (will keep trying)", err->message);
    }
}

static bool is_bound_to(const fl_slot *slot, const fl_kind *kind)
{
    fl_list_each (at, &slot->bindings) {
        const fl_source *source = FL_OWNER(at, fl_binding, in_slot)->source;

        if (source && fl_kind_same_resource(source->kind, kind))
            return true;
    }
    return false;
}

static void warn_of_abandoned(fl_slot *slot)
{
    fl_list_each (at, &slot->bindings) {
        const fl_binding *binding = FL_OWNER(at, fl_binding, in_slot);

        if (binding->source)
            fl_json_remove(slot->former, binding->source->kind->name);
        else if (!binding->asked)
            return;
    }
    fl_json_each (name, slot->former)
        fl_logf(slot->reconciler->with.log, FINLUA_WARN, (fl_subject){slot->key, NULL},
                "the key has no owner on %s now that its resource has changed: those that have it "
                "keep it, and will not finish deleting",
                fl_json_key(name));
    fl_json_free(slot->former);
    slot->former = NULL;
}

static void warn_of_reach(const fl_slot *slot, const fl_kind *kind)
{
    const fl_reconciler_options *with = &slot->reconciler->with;
    const bool by_flag = fl_json_first(with->namespaces);
    const bool by_option = slot->finalizer->namespaces && strcmp(kind->name, "namespaces") != 0;

    if (!kind->namespaced && (by_flag || by_option))
        fl_logf(with->log, FINLUA_WARN, (fl_subject){slot->key, NULL},
                "%s are not in a namespace, so %s does not narrow them", kind->name,
                by_option ? "the namespaces option" : "-n");
}

static void bind_to(fl_binding *binding, const fl_error *err, const fl_kind *kind)
{
    fl_reconciler *reconciler = binding->slot->reconciler;

    if ((binding->repeats = !err && is_bound_to(binding->slot, kind)))
        return;
    if (err)
        complain(binding, err);
    if (err || !(binding->source = fl_source_for(reconciler, kind))) {
        if (!err || reconciler->with.store->is_remote)
            resolve_later(binding);
        return;
    }
    fl_list_append(&binding->source->bindings, &binding->in_source);
    binding->source->must_list = true;
    warn_of_reach(binding->slot, kind);
    fl_rbac_check(binding, NULL);
    fl_refit_later(reconciler, 0);
}

static void on_resolved(void *context, const fl_error *err, const fl_kind *kind)
{
    fl_binding *binding = context;

    binding->call = NULL;
    binding->asked = true;
    binding->unknown = err && err->status != FINLUA_ERR_NETWORK;
    bind_to(binding, err, kind);
    warn_of_abandoned(binding->slot);
}

static void resolve(fl_timer *timer)
{
    fl_binding *binding = FL_OWNER(timer, fl_binding, timer);
    fl_store *store = binding->slot->reconciler->with.store;

    if (!(binding->call = store->resolve(store, binding->name, on_resolved, binding)))
        resolve_later(binding);
}

static void unbind(fl_binding *binding)
{
    fl_call_cancel(&binding->call);
    fl_call_cancel(&binding->review);
    fl_json_free(binding->denied);
    binding->denied = NULL;
    fl_timer_stop(binding->slot->reconciler->with.clock, &binding->timer);
    fl_list_remove(&binding->in_source);
    binding->source = NULL;
}

static void free_bindings(fl_link *bindings)
{
    fl_list_drain (at, bindings) {
        unbind(FL_OWNER(at, fl_binding, in_slot));
        free(FL_OWNER(at, fl_binding, in_slot));
    }
}

static void free_slot(fl_slot *slot)
{
    fl_list_remove(&slot->link);
    fl_finalizer_release(slot->finalizer);
    fl_map_free(&slot->cleanups.by_uid);
    fl_lane_free(&slot->cleanups.lane);
    fl_json_free(slot->former);
    fl_call_cancel(&slot->review);
    free(slot->key);
    free(slot);
}

static void refit(fl_timer *timer)
{
    fl_reconciler *reconciler = FL_OWNER(timer, fl_reconciler, refit);

    fl_list_each (at, &reconciler->sources) {
        fl_source *source = FL_OWNER(at, fl_source, link);

        if (source->lost) {
            fl_list_drain (bound, &source->bindings) {
                unbind(FL_OWNER(bound, fl_binding, in_source));
                resolve_later(FL_OWNER(bound, fl_binding, in_source));
            }
        }
        source->lost = false;
        if (!fl_source_refit(source))
            fl_refit_later(reconciler, 1);
    }
    fl_list_each (at, &reconciler->slots) {
        fl_slot *slot = FL_OWNER(at, fl_slot, link);

        if (!slot->finalizer && !slot->cleanups.by_uid.count && slot != reconciler->loan.slot)
            free_slot(slot);
    }
}

fl_reconciler *fl_reconciler_new(const fl_reconciler_options *options)
{
    fl_reconciler *reconciler = calloc(1, sizeof *reconciler);

    if (!reconciler)
        return NULL;
    reconciler->with = *options;
    reconciler->refit.fire = refit;
    fl_list_init(&reconciler->slots);
    fl_list_init(&reconciler->sources);
    fl_list_init(&reconciler->events);
    fl_queue_init(&reconciler->queue, options->clock, fl_task_start);
    fl_annotation_init(reconciler);
    return reconciler;
}

void fl_reconciler_free(fl_reconciler *reconciler)
{
    if (!reconciler)
        return;
    fl_queue_pause(&reconciler->queue);
    fl_queue_pause(&reconciler->annotations);
    fl_list_each (at, &reconciler->slots)
        free_bindings(&FL_OWNER(at, fl_slot, link)->bindings);
    fl_list_drain (at, &reconciler->sources)
        fl_source_free(FL_OWNER(at, fl_source, link));
    fl_list_drain (at, &reconciler->slots)
        free_slot(FL_OWNER(at, fl_slot, link));
    fl_lane_free(&reconciler->annotation_lane);
    fl_reconciler_drop_events(reconciler);
    fl_timer_stop(reconciler->with.clock, &reconciler->refit);
    free(reconciler);
}

static fl_slot *find_slot(const fl_reconciler *reconciler, const char *key)
{
    fl_list_each (at, &reconciler->slots)
        if (strcmp(FL_OWNER(at, fl_slot, link)->key, key) == 0)
            return FL_OWNER(at, fl_slot, link);
    return NULL;
}

static fl_slot *add_slot(fl_reconciler *reconciler, const char *key)
{
    fl_slot *slot = calloc(1, sizeof *slot);

    if (!slot || !(slot->key = strdup(key))) {
        free(slot);
        return NULL;
    }
    slot->reconciler = reconciler;
    fl_list_init(&slot->bindings);
    slot->cleanups.kind = &FL_CLEANUP;
    fl_lane_init(&slot->cleanups.lane, &reconciler->queue, 0);
    fl_list_append(&reconciler->slots, &slot->link);
    return slot;
}

static bool make_bindings(fl_link *bindings, fl_slot *slot, const fl_json *names)
{
    fl_json_each (name, names) {
        const size_t size = strlen(fl_json_string(name)) + 1;
        fl_binding *binding = calloc(1, sizeof *binding + size);

        if (!binding)
            return false;
        binding->slot = slot;
        memcpy(binding->name, fl_json_string(name), size);
        fl_list_append(bindings, &binding->in_slot);
    }
    return true;
}

/* A name that the old version had keeps its source, whose watch then goes on undisturbed. */
static void inherit(fl_binding *binding, bool selects_alike)
{
    fl_list_each (at, &binding->slot->bindings) {
        fl_source *source = FL_OWNER(at, fl_binding, in_slot)->source;

        if (source && strcmp(FL_OWNER(at, fl_binding, in_slot)->name, binding->name) == 0) {
            binding->source = source;
            fl_list_append(&source->bindings, &binding->in_source);
            source->must_list = source->must_list || !selects_alike;
            binding->denied = fl_json_copy(FL_OWNER(at, fl_binding, in_slot)->denied);
            if (!binding->denied || fl_json_first(binding->denied))
                fl_rbac_check(binding, NULL);
            return;
        }
    }
    fl_timer_start(binding->slot->reconciler->with.clock, &binding->timer, 0, resolve);
}

static void hurry(fl_map_node *node, void *context)
{
    (void)context;
    FL_OWNER(node, fl_task, node)->is_reloaded = true;
    fl_task_hurry(FL_OWNER(node, fl_task, node));
}

static void warn_of_excluded(const fl_reconciler_options *with, const fl_finalizer *finalizer)
{
    bool covers_any = false;

    fl_json_each (name, finalizer->namespaces ? with->namespaces : NULL)
        covers_any = covers_any || fl_json_has_string(finalizer->namespaces, fl_json_string(name));
    fl_json_each (name, covers_any ? NULL : with->namespaces)
        if (!fl_finalizer_covers(finalizer, fl_json_string(name), with->own_namespace))
            fl_logf(with->log, FINLUA_WARN, (fl_subject){finalizer->key, NULL},
                    "objects in %s get the key only if the script's namespaces option names it",
                    fl_json_string(name));
}

/* Remembers the resources that the key serves now. Without memory for that, only a warning is lost.
 */
static void note_former(fl_slot *slot)
{
    if (!slot->former)
        slot->former = fl_json_new_object();
    fl_list_each (at, &slot->bindings) {
        const fl_source *source = FL_OWNER(at, fl_binding, in_slot)->source;

        if (source)
            fl_json_set(slot->former, source->kind->name, fl_json_new_null());
    }
}

bool fl_reconciler_put(fl_reconciler *reconciler, fl_finalizer *finalizer, fl_error *err)
{
    fl_slot *slot = find_slot(reconciler, finalizer->key);
    fl_link bindings;

    if (slot && slot->finalizer == finalizer)
        return true;
    if (!slot && !(slot = add_slot(reconciler, finalizer->key)))
        return fl_no_memory(err);
    fl_list_init(&bindings);
    if (!make_bindings(&bindings, slot, finalizer->resources)) {
        free_bindings(&bindings);
        return fl_no_memory(err);
    }
    const bool alike = slot->finalizer && fl_finalizer_selects_like(slot->finalizer, finalizer);
    fl_list_each (at, &bindings)
        inherit(FL_OWNER(at, fl_binding, in_slot), alike);
    note_former(slot);
    free_bindings(&slot->bindings);
    fl_list_drain (at, &bindings)
        fl_list_append(&slot->bindings, at);

    const bool uses_alike =
        slot->finalizer && fl_json_equal(slot->finalizer->uses, finalizer->uses);
    fl_finalizer_release(slot->finalizer);
    slot->finalizer = fl_finalizer_retain(finalizer);
    if (!uses_alike)
        fl_rbac_check_uses(slot);
    fl_pace_reset(slot);
    fl_map_each(&slot->cleanups.by_uid, hurry, NULL);
    warn_of_excluded(&reconciler->with, finalizer);
    warn_of_abandoned(slot);

    /* Refit now, or a task on a resource that the key has given up could start on the new version.
     */
    refit(&reconciler->refit);
    return true;
}

void fl_reconciler_remove(fl_reconciler *reconciler, const char *key)
{
    fl_slot *slot = find_slot(reconciler, key);

    if (!slot)
        return;
    free_bindings(&slot->bindings);
    fl_finalizer_release(slot->finalizer);
    slot->finalizer = NULL;
    refit(&reconciler->refit);
}

unsigned fl_reconciler_drain(fl_reconciler *reconciler)
{
    unsigned cleanups = 0;

    fl_list_each (at, &reconciler->slots) {
        fl_lane *lane = &FL_OWNER(at, fl_slot, link)->cleanups.lane;

        if (!lane->is_paused) {
            lane->is_paused = true;
            fl_lane_refresh(lane);
        }
        cleanups += lane->running;
    }
    if (!cleanups)
        fl_queue_pause(&reconciler->queue);
    return reconciler->queue.running;
}

bool fl_reconciler_is_idle(const fl_reconciler *reconciler)
{
    fl_list_each (at, &reconciler->sources)
        if (!fl_source_is_synced(FL_OWNER(at, fl_source, link)))
            return false;
    return !reconciler->busy && !fl_timer_is_running(&reconciler->refit);
}

const char *fl_reconciler_unknown_resource(const fl_reconciler *reconciler)
{
    fl_list_each (slot, &reconciler->slots)
        fl_list_each (at, &FL_OWNER(slot, fl_slot, link)->bindings)
            if (FL_OWNER(at, fl_binding, in_slot)->unknown)
                return FL_OWNER(at, fl_binding, in_slot)->name;
    return NULL;
}

void fl_reconciler_look_again(fl_reconciler *reconciler)
{
    fl_list_each (slot, &reconciler->slots) {
        fl_list_each (at, &FL_OWNER(slot, fl_slot, link)->bindings) {
            fl_binding *binding = FL_OWNER(at, fl_binding, in_slot);

            if (binding->unknown && !binding->call)
                fl_timer_start(reconciler->with.clock, &binding->timer, 0, resolve);
        }
    }
}
