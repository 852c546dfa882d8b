#include "reconcile/task/add.h"

#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "core/policy.h"
#include "core/protects.h"
#include "object/names.h"
#include "reconcile/report/report.h"
#include "reconcile/task/fights.h"
#include "reconcile/task/selection.h"
#include "reconcile/watch/copies.h"
#include "reconcile/watch/missed.h"
#include "reconcile/watch/rights.h"

/* Objects of one resource that are given keys at a time, in all and in one namespace. */
enum { AT_ONCE = 64, AT_ONCE_IN_A_NAMESPACE = 16 };
enum { IDS_AT_ONCE = 4 }; /* few, so that the server stays quick for all else */

bool fl_slot_wants(fl_slot *slot, const fl_json *object, bool *later)
{
    const fl_facts facts = {.own_namespace = slot->reconciler->options.own_namespace};
    fl_runner *runner = slot->finalizer->runner;
    bool selected = true;
    fl_error err;

    if (fl_meta_is_deleting(object) ||
        fl_decide(slot->finalizer, object, &facts).need != FL_NEEDS_KEY)
        return false;
    if (!runner->when || runner->when(runner, object, &selected, &err))
        return selected;
    if (err.status == FINLUA_ERR_SCRIPT) {
        fl_slot_fault(slot, object, "key not added", &err);
        fl_slot_report(slot, object, FINLUA_FAILED, err.message);
    } else {
        *later = true;
    }
    return false;
}

bool fl_slot_wants_id(const fl_slot *slot, const fl_json *object)
{
    return fl_id_to_write(object, slot->reconciler->adoptions) && !slot->is_derived &&
           !fl_meta_is_deleting(object) && fl_finalizer_holds(slot->finalizer, object);
}

/* What adding a key needs to know, without the bulk. */
static void remember_essentials(fl_task *task, const fl_json *object)
{
    static const char *const keys[] = {"name",   "namespace", "uid", "resourceVersion",
                                       "labels", "finalizers"};
    fl_auto_json *essentials = fl_json_new_object();
    fl_json *metadata = fl_json_ensure(essentials, "metadata", FL_JSON_OBJECT);
    bool ok = fl_json_copy_member(essentials, object, "apiVersion") &&
              fl_json_copy_member(essentials, object, "kind");

    for (size_t i = 0; i < FL_COUNT(keys); i++)
        ok = ok && fl_json_copy_member(metadata, fl_json_get(object, "metadata"), keys[i]);
    fl_json_each (annotation, fl_meta_get(object, FL_META_annotations))
        if (fl_text_starts(fl_json_key(annotation), FL_ID_PREFIX) ||
            fl_is_record_of_deletion(fl_json_key(annotation)))
            ok = ok && fl_json_add(fl_json_ensure(metadata, "annotations", FL_JSON_OBJECT),
                                   fl_json_key(annotation), fl_json_copy(annotation));
    fl_task_remember(task, ok ? essentials : NULL);
}

/* The task is new, or its object has been asked about again. */
static void begin(fl_task *task, fl_source *source)
{
    const bool is_new = !task->source;

    task->source = source;
    const double delay = is_new ? fl_fight_delay(task) : 0;
    if (delay > 0)
        fl_task_rest(task, FL_REST_BACKOFF, delay, FL_PHASE_ADD);
    task->news = task->run ? FL_NEWS_OBJECT : FL_NEWS_NONE;
}

/* The id comes with the first key. On a new object, that may have been another engine's. */
static bool is_stripped(const fl_source *source, const fl_json *object)
{
    fl_list_each_of (fl_binding, in_source, binding, &source->bindings)
        if (fl_finalizer_holds(binding->slot->finalizer, object) ||
            fl_selection_read(object, binding->slot->finalizer->names).state ==
                FL_SELECTION_RELEASED)
            return false;
    return *fl_written_id(object) && (!fl_json_first(fl_meta_get(object, FL_META_finalizers)) ||
                                      !fl_missed_is_new(source, object));
}

static bool observe(fl_source *source, fl_tasks *group, const fl_json *object, bool wanted)
{
    fl_task *known = fl_task_find(group, fl_meta_string(object, FL_META_uid));

    if (known && !wanted)
        fl_task_cancel(known, FL_END_DISMISSED);
    fl_task *task = wanted ? fl_task_for_object(group, source->kind, object) : NULL;
    if (!task)
        return !wanted;
    task->is_stripped = group == &source->additions && is_stripped(source, object);
    begin(task, source);

    /* Ids take long, and must leave the room for snapshots to what is urgent. */
    if (fl_selection_is_on(object))
        fl_task_remember(task, NULL); /* the event may lack the records that go with that one */
    else if (!source->whole && !task->failures &&
             (group == &source->additions || group->by_id.count < 1000))
        remember_essentials(task, object);
    return true;
}

bool fl_add_keys_observe(fl_source *source, const fl_json *object, bool wants_key, bool wants_id,
                         uint32_t came_back)
{
    const char *uid = fl_meta_string(object, FL_META_uid);
    fl_task *task = fl_task_find(&source->additions, uid);

    came_back |= task && !fl_meta_is_deleting(object) ? task->came_back : 0;
    wants_key = wants_key || came_back;
    if (!observe(source, &source->additions, object, wants_key))
        return false;
    if ((task = fl_task_find(&source->additions, uid)))
        task->came_back = came_back;
    return observe(source, &source->stampings, object, wants_id && !wants_key);
}

static bool is_stamping(const fl_task *task)
{
    return task->group == &task->source->stampings;
}

static bool wants(fl_run *run, fl_slot *slot)
{
    const fl_editor *editor = &run->editor;

    if (is_stamping(run->task))
        return false;
    if (fl_task_slot(run->task))
        return slot == fl_task_slot(run->task) && !fl_meta_is_deleting(editor->seen) &&
               !fl_meta_has_finalizer(editor->seen, slot->key);

    /* A `when` that came with a reload waits for the list that follows it. */
    return (!slot->finalizer->runner->when || editor->seen_whole) &&
           fl_slot_wants(slot, editor->seen, &run->must_ask_again);
}

/* An adoption that has not been read yet may have another id for an object that lacks one. */
static fl_json *add_id(fl_run *run, fl_json *patch, fl_error *err)
{
    const fl_adoptions *adoptions = run->task->group->reconciler->adoptions;
    const fl_json *seen = run->editor.seen;
    const bool is_wanted = is_stamping(run->task)
                               ? !fl_meta_is_deleting(seen)
                               : fl_json_first(patch) && !fl_task_slot(run->task);

    run->writes_id = patch && is_wanted && !run->spares_id && fl_id_to_write(seen, adoptions);
    if (run->writes_id && is_stamping(run->task) && adoptions &&
        adoptions->reading == FL_READING_PENDING) {
        run->must_ask_again = true;
        return patch;
    }

    /* A copy whose annotation is dropped, as by kubectl apply, must not pass for an original. */
    const char *id = fl_copies_last_id(run->task->source, fl_meta_string(seen, FL_META_uid));
    return fl_json_keep_if(
        patch, !run->writes_id ||
                   fl_id_write(patch, seen, id ? id : fl_id_to_write(seen, adoptions)) ||
                   fl_no_memory(err));
}

static fl_json *add_records(fl_run *run, fl_json *patch, fl_error *err)
{
    const fl_editor *editor = &run->editor;
    bool ok = true;

    if (!patch || is_stamping(run->task) || fl_task_slot(run->task))
        return patch;
    fl_list_each_of (fl_binding, in_source, binding, &run->task->source->bindings) {
        fl_slot *slot = binding->slot;

        if (fl_rights_may_add(binding, run->task->namespace) &&
            (!slot->finalizer->runner->when || editor->seen_whole))
            ok = ok &&
                 fl_slot_plan_record(slot, editor->seen, fl_json_has_string(run->keys, slot->key),
                                     patch, &run->must_ask_again);
    }
    return fl_json_keep_if(patch, ok || fl_no_memory(err));
}

/* A webhook may have dropped what was written. */
static bool lacks_record(fl_run *run)
{
    fl_list_each_of (fl_binding, in_source, binding, &run->task->source->bindings)
        if (!is_stamping(run->task) && !fl_task_slot(run->task) &&
            fl_rights_may_add(binding, run->task->namespace) &&
            (!binding->slot->finalizer->runner->when || run->editor.seen_whole) &&
            fl_slot_wants_record(binding->slot, run->editor.seen, &run->must_ask_again))
            return true;
    return false;
}

static fl_json *plan_keys(fl_editor *editor, fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_json *wanted = fl_json_new_object();
    const fl_json *have = fl_meta_get(editor->seen, FL_META_finalizers);
    bool added,
        ok = wanted && (!have || fl_meta_set(wanted, FL_META_finalizers, fl_json_copy(have), err));

    fl_json_free(run->keys);
    run->keys = fl_json_new_array();
    run->must_ask_again = false;
    run->had_record = fl_selection_is_on(editor->seen);
    fl_list_each_of (fl_binding, in_source, binding, &run->task->source->bindings) {
        fl_slot *slot = binding->slot;

        if (!ok || !fl_rights_may_add(binding, run->task->namespace) || !wants(run, slot))
            continue;
        ok = fl_meta_add_finalizer(wanted, slot->key, &added, err) &&
             fl_json_append(run->keys, fl_json_new_string(slot->key));
    }
    fl_json *patch = fl_plan_finalizers(editor->seen, ok ? wanted : NULL, err);
    fl_json_free(wanted);
    return add_records(run, add_id(run, patch, err), err);
}

static void back_off(fl_task *task)
{
    fl_clock *clock = task->group->reconciler->options.clock;

    task->news = FL_NEWS_NONE; /* events do not cut a backoff short */
    fl_task_remember(task, NULL);
    fl_task_rest(task, FL_REST_BACKOFF, fl_clock_backoff(clock, 0.2, 60, ++task->failures),
                 FL_PHASE_ADD);
}

/* The owner hears only of the keys that it has registered. */
static void tell(const fl_run *run, const char *key, finlua_outcome outcome, const char *message)
{
    if (!fl_task_slot(run->task))
        fl_reconciler_report(run->task->group->reconciler,
                             &(fl_report){.key = key,
                                          .uid = run->task->node.key,
                                          .object = fl_buf_text(&run->label),
                                          .outcome = outcome,
                                          .message = message,
                                          .updated = outcome == FINLUA_ADDED});
}

static void fail(fl_run *run, const fl_error *err)
{
    fl_source *source = run->task->source;
    const fl_reconciler_options *options = &source->reconciler->options;
    const fl_subject about = {fl_json_string(fl_json_first(run->keys)), run->label.data,
                              fl_task_uid(run->task)};
    char cause[32];

    /* One fault tends to refuse every object with a different message, so go by its status. */
    snprintf(cause, sizeof cause, "%d %d", (int)err->status, err->code);
    const bool due = fl_complaint_is_due(&source->adding_complaint, options->clock, cause);
    fl_logf(options->log, due ? FINLUA_ERROR : FINLUA_DEBUG, about,
            "cannot %s, and will keep trying: %s",
            is_stamping(run->task) ? "write its id"
            : fl_json_first(run->keys) || !fl_selection_is_on(run->editor.seen)
                ? "add the key"
                : "note whether it is selected",
            err->message);
    fl_json_each (key, run->keys)
        tell(run, fl_json_string(key), FINLUA_FAILED, err->message);
    if (err->code == 403)
        fl_rights_doubt(source, run->task->namespace);
    run->task->cause = FL_CAUSE_STORE;
    back_off(run->task);
}

/* An event came during the write, and may have shown the key taken off again. */
static void look_again(fl_task *task)
{
    const double delay = fl_fight_delay(task);

    task->news = delay == 0 ? FL_NEWS_OBJECT : FL_NEWS_NONE;
    fl_task_rest(task, FL_REST_BACKOFF, delay, FL_PHASE_ADD);
}

/* An object that does not exist yet gets its key once its own event comes. */
static void warn_if_too_late(const fl_run *run)
{
    const fl_slot *slot = fl_task_slot(run->task);
    const fl_json *seen = run->editor.seen;

    if (slot && (seen ? fl_meta_is_deleting(seen) && !fl_finalizer_holds(slot->finalizer, seen)
                      : run->task->was_seen))
        fl_task_log(run->task, FINLUA_WARN,
                    "it was deleted before it got the key, and is needed by the cleanup of %s",
                    slot->key + strlen(FL_PROTECTED_PREFIX));
}

/* The keys matter more than the id, so they go without it. An object that lacks only its id is left
 * so until its next event. */
static void spare_id(fl_run *run, const fl_error *err)
{
    fl_task *task = run->task;
    fl_source *source = task->source;
    const fl_reconciler_options *options = fl_task_options(task);

    if (!is_stamping(task)) {
        run->spares_id = true;
        fl_task_advance(task, FL_PHASE_ADD);
        return;
    }
    fl_logf(options->log,
            fl_complaint_is_due(&source->id_complaint, options->clock, "id") ? FINLUA_WARN
                                                                             : FINLUA_DEBUG,
            (fl_subject){NULL, run->label.data, fl_task_uid(task)},
            "cannot write its id, so a copy of it will not be known as one: %s", err->message);
    fl_fight_note_added(run, NULL);
    fl_task_discard(task, FL_END_DISMISSED);
}

static void on_added(fl_editor *editor, fl_edit result, const fl_error *err)
{
    fl_run *run = FL_OWNER(editor, fl_run, editor);
    fl_task *task = run->task;
    fl_error dropped;

    if (result == FL_EDIT_FAILED && run->writes_id && err->code != 429 &&
        (err->code / 100 == 4 || (err->code == 500 && !is_stamping(task)))) {
        spare_id(run, err);
        return;
    }
    if (result == FL_EDIT_FAILED) {
        fail(run, err);
        return;
    }
    warn_if_too_late(run);
    task->came_back = 0;

    /* A label that flaps is no fight, and its record must keep up. */
    if (result == FL_EDIT_WRITTEN &&
        (fl_json_first(run->keys) || run->writes_id || !run->had_record))
        fl_fight_note_added(run, fl_json_string(fl_json_first(run->keys)));
    fl_json_each (item, result == FL_EDIT_WRITTEN ? run->keys : NULL) {
        const char *key = fl_json_string(item);

        if (!fl_meta_has_finalizer(editor->seen, key)) {
            fl_error_set(&dropped, FINLUA_ERR_REFUSED,
                         "the server accepted it and dropped it; does a webhook remove it?");
            fail(run, &dropped);
            return;
        }
        fl_logf(task->group->reconciler->options.log, FINLUA_INFO,
                (fl_subject){key, run->label.data, fl_meta_string(editor->seen, FL_META_uid)},
                "key added");
        tell(run, key, FINLUA_ADDED, "");
        fl_list_each_of (fl_slot, link, slot, &task->group->reconciler->slots)
            slot->counts.added += strcmp(slot->key, key) == 0;
        fl_json_free(fl_json_detach(run->keys, item));
    }
    if (result != FL_EDIT_GONE && (lacks_record(run) || run->must_ask_again))
        back_off(task);
    else if ((result != FL_EDIT_GONE || !task->has_uid) && task->news)
        look_again(task);
    else
        fl_task_discard(task, result == FL_EDIT_GONE ? FL_END_OBJECT_GONE : FL_END_ADDED);
}

static void add(fl_run *run)
{
    fl_editor_write(&run->editor,
                    run->task->source->whole && !fl_task_slot(run->task) && !is_stamping(run->task),
                    NULL, plan_keys, on_added);
}

static void prepare(fl_run *run)
{
    run->editor.priority = is_stamping(run->task) ? FL_PRIORITY_SPARE : FL_PRIORITY_KEYS;
}

static const fl_task_type ADD_KEYS = {
    .first = FL_PHASE_ADD, .phases = {[FL_PHASE_ADD] = add}, .prepare = prepare};

static fl_tasks tasks_of(fl_source *source, fl_slot *slot)
{
    return (fl_tasks){
        .type = &ADD_KEYS, .reconciler = source->reconciler, .slot = slot, .lane = &source->lane};
}

void fl_add_keys_init(fl_source *source)
{
    fl_lane *lane = &source->lane;

    source->additions = tasks_of(source, NULL);
    fl_lane_init(lane, &source->reconciler->queue,
                 source->kind->namespaced ? AT_ONCE : AT_ONCE_IN_A_NAMESPACE);
    lane->spare = source->kind->namespaced ? AT_ONCE - AT_ONCE_IN_A_NAMESPACE : 0;
    lane->goes_last = true;
    source->stampings = tasks_of(source, NULL);
    source->stampings.lane = &source->stamping_lane;
    fl_lane_init(&source->stamping_lane, &source->reconciler->queue, IDS_AT_ONCE);
    source->stamping_lane.goes_last = true;
}

/* Without a binding that may add the key, nothing is done now: a list follows once there is one. */
bool fl_add_protecting_key(fl_slot *slot, const fl_kind *kind, const char *namespace,
                           const char *name, bool was_seen)
{
    if (!fl_check_path_segment("name", name, &(fl_error){0}))
        return true; /* no object can have such a name */
    fl_list_each_of (fl_binding, in_slot, binding, &slot->bindings) {
        fl_source *source = binding->source;

        if (!source || !fl_kind_same_resource(source->kind, kind) ||
            !fl_rights_may_add(binding, namespace))
            continue;
        if (!binding->additions.by_id.count) {
            fl_tasks_clear(&binding->additions);
            binding->additions = tasks_of(source, slot);
        }
        fl_task *task = fl_task_for(&binding->additions, source->kind, namespace, name, "");
        if (!task)
            return false;
        task->was_seen = task->was_seen || was_seen;
        begin(task, source);
    }
    return true;
}
