#include "reconcile/watch/source.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "object/meta.h"
#include "reconcile/holds/holds.h"
#include "reconcile/holds/rivals.h"
#include "reconcile/protect/protect.h"
#include "reconcile/report/report.h"
#include "reconcile/task/add.h"
#include "reconcile/task/namesake.h"
#include "reconcile/task/selection.h"
#include "reconcile/task/stored.h"
#include "reconcile/task/tombstoned.h"
#include "reconcile/watch/copies.h"
#include "reconcile/watch/handover.h"
#include "reconcile/watch/missed.h"
#include "reconcile/watch/rights.h"
#include "reconcile/watch/strays.h"

static bool on_object(fl_reflector *reflector, const fl_json *object, bool deleted)
{
    fl_source *source = reflector->context;
    const fl_reconciler_options *options = &source->reconciler->options;
    const char *uid = fl_meta_string(object, FL_META_uid);
    const char *namespace = fl_meta_string(object, FL_META_namespace);
    bool ok = true, wanted = false, wants_id = false;
    uint32_t came_back = 0;

    if (!*uid)
        return true; /* no write to it could be guarded */
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings) {
        fl_slot *slot = binding->slot;

        if (fl_slot_yields(slot, namespace))
            continue;
        if (!fl_holds_count(slot, object))
            return false; /* no attempt may start on what the brake has not counted */
        ok = fl_protect_observe(source, slot, object, deleted, reflector->is_in_page) && ok;
    }
    if (deleted)
        fl_namesake_went(source->reconciler, source->kind, namespace,
                         fl_meta_string(object, FL_META_name), NULL);
    if (!fl_is_in_shard(options, uid))
        return ok;
    fl_tombstoned_note_retain(source->reconciler, source->kind, object);
    ok = fl_missed_observe(source, reflector, object, deleted) && ok;
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings) {
        fl_slot *slot = binding->slot;
        const bool may_add = !deleted && (!slot->finalizer->runner->when || source->whole) &&
                             fl_rights_may_add(binding, namespace);

        if (fl_slot_yields(slot, namespace))
            continue;
        fl_strays_observe(source, slot, object, deleted);
        if (may_add && options->duty == FL_WATCHES)
            came_back |= fl_slot_came_back(slot, object);
        ok = fl_copies_observe(source, slot, object, deleted) && ok;
        wants_id =
            wants_id || (may_add && options->duty == FL_WATCHES && fl_slot_wants_id(slot, object));
        ok = fl_stored_observe(source, slot, object, deleted,
                               reflector->synced && !source->must_list) &&
             ok;
        if (may_add && options->duty == FL_REHEARSES)
            slot->counts.added += !reflector->synced && fl_slot_wants(slot, object, &(bool){false});
        else if (may_add && !wanted &&
                 (fl_slot_wants(slot, object, &wanted) ||
                  fl_slot_wants_record(slot, object, &wanted)))
            wanted = true;
    }
    return fl_add_keys_observe(source, object, wanted, wants_id, came_back) && ok;
}

/* Whether on_object might do anything about a live object. */
static bool matters(void *context, const fl_json *object)
{
    fl_source *source = context;
    const char *uid = fl_meta_string(object, FL_META_uid);
    const bool has_own_id = strcmp(fl_written_id(object), uid) == 0 &&
                            !fl_has_adopted(source->reconciler->adoptions, uid);

    fl_list_each_of (fl_binding, in_source, binding, &source->bindings) {
        fl_slot *slot = binding->slot;

        if (fl_finalizer_watches_whole(slot->finalizer) || fl_protect_minds(slot, object) ||
            fl_task_find(&slot->cleanups[FL_STORED], uid) ||
            (!fl_meta_has_finalizer(object, slot->key) &&
             fl_slot_wants(slot, object, &(bool){false})) ||
            fl_selection_matters(slot->finalizer, object) ||
            fl_slot_has_spent_record(slot, object) || fl_strays_mind(slot, object) ||
            (!has_own_id && (fl_slot_wants_id(slot, object) || fl_copies_mind(slot, object))) ||
            (slot->copies.count && fl_copies_mind(slot, object)))
            return true;
    }
    return fl_task_find(&source->additions, uid) || fl_task_find(&source->stampings, uid);
}

typedef struct selection {
    const fl_source *source;
    const char *namespace; /* NULL for all */
    void (*visit)(fl_task *task);
} selection;

static void visit_if_selected(fl_map_node *node, void *context)
{
    const selection *s = context;
    fl_task *task = FL_OWNER(node, fl_task, node);

    if (task->source == s->source && (!s->namespace || !strcmp(s->namespace, task->namespace)))
        s->visit(task);
}

static void each_task(fl_source *source, const char *namespace, void (*visit)(fl_task *task))
{
    selection s = {source, namespace, visit};

    fl_map_each(&source->additions.by_id, visit_if_selected, &s);
    fl_map_each(&source->stampings.by_id, visit_if_selected, &s);
    fl_list_each_of (fl_slot, link, slot, &source->reconciler->slots)
        fl_map_each(&slot->cleanups[FL_STORED].by_id, visit_if_selected, &s);
}

static void discard(fl_task *task)
{
    fl_task_discard(task, task->ending ? task->ending : FL_END_DISMISSED);
}

/* The list will be newer than any task that is done, so no event can be late for one any more. */
static void unlist(fl_task *task)
{
    if (task->phase == FL_PHASE_DONE)
        discard(task);
    else
        task->was_seen = false;
}

static void drop_unlisted(fl_task *task)
{
    if (!task->was_seen && (!task->ending || task->phase == FL_PHASE_DONE))
        fl_task_cancel(task, FL_END_OBJECT_GONE);
}

/* A task that adds keys has no slot, and is served by any binding. */
static void drop_unserved(fl_task *task)
{
    fl_list_each_of (fl_binding, in_source, binding, &task->source->bindings)
        if (!fl_task_slot(task) || binding->slot == fl_task_slot(task))
            return;
    fl_task_dismiss(task);
}

static void on_list_begins(fl_reflector *reflector)
{
    each_task(reflector->context, reflector->scope.namespace, unlist);
    fl_missed_forget(reflector->context, reflector->scope.namespace);
    fl_copies_begin_list(reflector->context, reflector->scope.namespace);
}

static void announce(fl_source *source)
{
    const fl_reconciler_options *options = &source->reconciler->options;
    fl_auto_buf line = {0};

    fl_buf_printf(&line, "watching %s", source->kind->name);
    for (size_t i = 0; i < source->reflector_count; i++)
        if (source->reflectors[i].scope.namespace)
            fl_buf_printf(&line, "%s%s", i ? ", " : " in ", source->reflectors[i].scope.namespace);
    fl_secrets_spare(&options->log->secrets, fl_buf_text(&line), false);
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings)
        fl_logf(options->log, options->store->is_remote ? FINLUA_INFO : FINLUA_DEBUG,
                (fl_subject){.key = binding->slot->key}, "%s", fl_buf_text(&line));
}

/* The server is back, so a task that backed off because of it need not wait any longer. */
static void revive(fl_task *task)
{
    if (task->cause != FL_CAUSE_STORE && task->cause != FL_CAUSE_SAVE)
        return;
    task->failures = 0;
    if (task->rest == FL_REST_BACKOFF)
        fl_task_wake(task);
}

static void on_watching(fl_reflector *reflector)
{
    fl_source *source = reflector->context;

    if (reflector->was_broken)
        each_task(source, reflector->scope.namespace, revive);
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings)
        fl_holds_check_lane(binding->slot);
    if (source->announced || !fl_source_is_synced(source))
        return;
    source->announced = true;
    announce(source);
}

static void on_list_ends(fl_reflector *reflector)
{
    fl_source *source = reflector->context;

    each_task(source, reflector->scope.namespace, drop_unlisted);
    fl_copies_end_list(source, reflector->scope.namespace);
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings)
        fl_protect_after_list(binding->slot, reflector->scope.namespace);
}

static void on_failure(fl_reflector *reflector, const fl_error *err)
{
    fl_source *source = reflector->context;
    fl_reconciler *reconciler = source->reconciler;
    fl_clock *clock = reconciler->options.clock;

    /* A server that is down is one fault, however many watches it breaks. */
    fl_complaint *complaint =
        err->status == FINLUA_ERR_NETWORK ? &reconciler->complaint : &source->complaint;

    if (err->status == FINLUA_ERR_UNKNOWN_KIND) {
        source->lost = true;
        fl_refit_later(reconciler, 0);
    } else if (fl_complaint_is_due(complaint, clock, err->message)) {
        source->announced = false;
        fl_logf(reconciler->options.log, FINLUA_ERROR, FL_NO_SUBJECT,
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
    fl_list_each_of (fl_source, link, source, &reconciler->sources)
        if (source->kind == kind)
            return source;

    fl_source *source = calloc(1, sizeof *source);
    if (!source)
        return NULL;
    source->reconciler = reconciler;
    source->kind = kind;
    fl_add_keys_init(source);
    fl_list_init(&source->bindings);
    fl_list_init(&source->unkeyed_order);
    fl_list_init(&source->replays);
    fl_list_init(&source->handovers);
    fl_list_append(&reconciler->sources, &source->link);
    return source;
}

static void stop(fl_source *source)
{
    for (size_t i = 0; i < source->reflector_count; i++)
        fl_reflector_stop(&source->reflectors[i]);
    fl_text_replace(&source->settled_by, NULL);
    free(source->reflectors);
    source->reflectors = NULL;
    source->reflector_count = 0;
    source->announced = false;
}

/* The keys by which a host's store may leave settled rows out of a list. NULL if it must list them
 * all. */
static char *list_settling_keys(const fl_source *source)
{
    fl_auto_json *keys = source->reconciler->options.store->is_hosts ? fl_json_new_array() : NULL;

    fl_list_each_of (fl_binding, in_source, binding, &source->bindings) {
        const fl_slot *slot = binding->slot;

        keys = fl_json_keep_if(keys, keys && !slot->finalizer->protects && !slot->is_derived &&
                                         !slot->finalizer->on_deselect &&
                                         fl_json_append(keys, fl_json_new_string(slot->key)));
    }
    return keys ? fl_json_print(keys) : NULL;
}

/* A deselected object's annotations count as a deleted one's do. */
static bool minds_deselection(const fl_source *source)
{
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings)
        if (binding->slot->finalizer->on_deselect)
            return true;
    return false;
}

/* A cache that is behind only delays a key or a cleanup, as a late event does. But what is reported
 * as done, or is no longer protected, must rest on a list that is known to be current. */
static bool may_take_shortcut(const fl_source *source)
{
    const fl_reconciler_options *options = &source->reconciler->options;

    fl_list_each_of (fl_binding, in_source, binding, &source->bindings)
        if (binding->slot->finalizer->protects || binding->slot->is_derived)
            return false;
    return options->store->is_remote && options->duty == FL_WATCHES && !options->runs_once &&
           !source->whole;
}

static bool start(fl_source *source)
{
    const fl_reconciler_options *options = &source->reconciler->options;
    const fl_json *names = source->kind->namespaced ? options->namespaces : NULL;
    const fl_json *name = fl_json_first(names);
    const size_t count = name ? fl_json_count(names) : 1;

    if (!(source->reflectors = calloc(count, sizeof *source->reflectors)))
        return false;
    source->reflector_count = count;
    source->settled_by = list_settling_keys(source);
    for (size_t i = 0; i < count; i++, name = fl_json_next(name)) {
        source->reflectors[i] = (fl_reflector){
            .clock = options->clock,
            .store = options->store,
            .scope = {.kind = source->kind,
                      .namespace = name ? fl_json_string(name) : NULL,
                      .priority = FL_PRIORITY_WATCH,
                      .skips_unusable = true,
                      .sieve = {.keeps = matters, .context = source},
                      .settled_by = source->settled_by,
                      .metadata_only = !source->whole,
                      .detail =
                          source->whole || minds_deselection(source) ? FL_FULL : FL_BRIEF_IF_LIVE},
            .watches_ahead = options->store->is_remote && options->duty == FL_WATCHES,
            .takes_shortcut = may_take_shortcut(source),
            .events = &EVENTS,
            .context = source};
        fl_reflector_start(&source->reflectors[i]);
    }
    fl_handover_begin(source);
    return true;
}

bool fl_source_refit(fl_source *source)
{
    bool whole = false;

    each_task(source, NULL, drop_unserved);
    if (!fl_rivals_are_known(source->reconciler->rivals) && !fl_list_is_empty(&source->bindings))
        return true; /* their list brings us here again */
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings) {
        /* Do not list before the rights are known. Their answer brings us here again. */
        if (!binding->denied)
            return true;
        whole = whole || fl_finalizer_watches_whole(binding->slot->finalizer);
    }
    if (source->must_list || whole != source->whole || fl_list_is_empty(&source->bindings))
        stop(source);
    source->whole = whole;
    source->must_list = false;
    return source->reflectors || fl_list_is_empty(&source->bindings) || start(source);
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
    fl_handover_free(source);
    stop(source);
    each_task(source, NULL, discard);
    fl_map_free(&source->additions.by_id);
    fl_map_free(&source->stampings.by_id);
    fl_lane_free(&source->lane);
    fl_lane_free(&source->stamping_lane);
    free(source->recent);
    free(source);
}
